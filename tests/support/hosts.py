"""One `anser-host` on the tests' libvirtd, with a folder and a range of addresses of its own."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

from support.api import HOST
from support.variables import variable
from support.waiting import PATIENCE, until

# Two runs at once seldom start at the same one.
BLOCKS = ((os.getpid() * 40 + number) % 250 for number in itertools.count())
# The tiny image has no cloud-init, and only root. BIOS is the quicker to emulate.
IMAGE_FLAGS = {
    "tiny": ["--firmware", "bios", "--user", "root"],
    "cloud": [],
    "anser-runner": ["--firmware", "bios"],
}


def image_file(name):
    return Path(variable("ANSER_TEST_IMAGES"), f"{name}.qcow2")


def add_image(server, name):
    server.cli.acting_as(server.operator).ok("images", "add", name, image_file(name), *IMAGE_FLAGS[name])


def virsh(*arguments):
    command = ["virsh", "--quiet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class Host:
    def __init__(self, server, **options):
        self.server, self.name, self.block = server, server.unique("host"), next(BLOCKS)
        # A socket's path has room for 107 bytes.
        self.folder = Path(tempfile.mkdtemp(dir=variable("TEST_HYPERVISOR_DIR")))
        self.data, self.port, self.process = self.folder / "data", free_port(), None
        self.path = f"operator/hosts/{self.name}"
        given = {
            "data_dir": self.data,
            "listen": f"{HOST}:{self.port}",
            "libvirt": variable("LIBVIRT_DEFAULT_URI"),
            "domain_type": "qemu",
            "network": f"10.{self.block}.0.0/16",
            "cpu": 64,
            "memory": "64GiB",
        } | options
        self.flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value]

    def command(self, *arguments):
        return [variable("ANSER_HOST_BIN"), *arguments, *self.flags]

    def run(self, *arguments):
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=PATIENCE)

    def join(self):
        self.token = self.server.cli.acting_as(self.server.operator).ok("hosts", "add", self.name).strip()
        assert (result := self.run("join", self.token)).returncode == 0, result

    def show(self):
        return self.server.operator.get(self.path).expect()

    def start(self):
        with self.server.log_file.open("ab") as log:
            self.process = subprocess.Popen(self.command("serve"), stdout=log, stderr=log)
        until(lambda: self.process.poll() is not None or self.show()["state"] == "ready", "the host answers")
        assert self.process.poll() is None, self.server.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def revive(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
        elif self.process and self.server.operator.get(self.path).status == 200:
            self.start()

    def ledger(self):
        file = self.data / "ledger.json"
        return json.loads(file.read_text()) if file.exists() else {"guests": {}, "leases": {}}

    def guests(self):
        return list(self.ledger()["guests"])

    def disks(self):
        return [it.name for it in self.data.glob("disks/*")]

    def domains(self):
        """Found by their files, and not by the agent's own word."""
        names = virsh("list", "--all", "--name").split()
        return [name for name in names if f"{self.data}/" in virsh("dumpxml", name)]

    def networks(self):
        return [it for it in virsh("net-list", "--name").split() if it.startswith(f"anb0a{self.block:02x}")]

    def leftovers(self):
        files = [*self.data.glob("guests/*"), *self.data.glob("unfinished/*")]
        return self.guests() or [*files, *self.domains(), *self.networks()]

    def keeper_says(self, guest):
        """The phase that a runner is in, asked with the token in its seed."""
        token = re.search(rb'"token":"(\w+)"', (self.data / f"guests/{guest}/seed.iso").read_bytes())[1]
        greeting = json.dumps({"token": token.decode(), "request": "Watch"}).encode()
        lease = self.ledger()["guests"][guest]["lease"]
        address = f"10.{self.block}.{lease['subnet']}.{lease['number']}"
        with socket.create_connection((address, 7600), PATIENCE) as keeper, keeper.makefile("rb") as answers:
            keeper.sendall(struct.pack(">I", len(greeting)) + greeting)
            return next(iter(json.loads(answers.read(*struct.unpack(">I", answers.read(4))))["Ok"]))

    def destroy_guests(self):
        for name in self.domains():
            virsh("destroy", name)

    def remove(self):
        if self.process:
            self.kill()
        for name in self.domains():
            virsh("destroy", name)
            virsh("undefine", "--nvram", name)
        for name in self.networks():
            virsh("net-destroy", name)
        shutil.rmtree(self.folder)
