"""A tenant's own VMs, made from the tiny image."""

import subprocess
from pathlib import Path

from support.waiting import PATIENCE
from support.workloads import MIB, Workload

TINY = {"image": "tiny", "memory_bytes": 256 * MIB, "disk_bytes": 128 * MIB}
TINY_FLAGS = ["--image", "tiny", "--memory", "256Mi", "--disk", "128Mi"]


def new_key(folder, name="key"):
    """Returns the private key's file."""
    if not (file := Path(folder, name)).exists():
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file], check=True, timeout=PATIENCE)
    return file


class Vm(Workload):
    def __init__(self, tenant, name):
        super().__init__(tenant, "vms", name)
        self.anser = tenant.server.cli.acting_as(tenant)
        self.key = new_key(tenant.server.cli.folder)

    @property
    def address(self):
        return self["vm"]["address"]

    def ssh(self, script, key=None):
        options = [
            "-F",
            "/dev/null",
            "-i",
            key or self.key,
            "-o",
            "IdentitiesOnly=yes",
            "-o",
            "BatchMode=yes",
        ]
        return self.anser.run("ssh", self.name, *options, script)

    def sh(self, script):
        assert (result := self.ssh(script)).returncode == 0, (result, self.log[-2000:])
        return result.stdout.strip()

    def reaches_address(self, address):
        return self.sh(f"ping -c 2 -W 3 {address} >/dev/null 2>&1; echo $?") == "0"

    def delete(self):
        self.anser.ok("vm", "delete", self.name)


def new_vm(tenant, name="v", **fields):
    vm = Vm(tenant, name)
    keys = [vm.key.with_suffix(".pub").read_text()]
    tenant.post("vms", TINY | {"name": name, "ssh_keys": keys} | fields).expect(201)
    return vm


def running_vm(tenant, name="v", **fields):
    """Its domain runs, but has yet to boot."""
    (vm := new_vm(tenant, name, **fields)).reaches("running")
    return vm
