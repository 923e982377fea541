"""Hypervisors, as their operator meets them: joining, images, failures, silence and draining."""

import base64
import json
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime

import pytest

from support import archives
from support.api import HOST, Client
from support.cli import Cli
from support.drivers import Hypervised
from support.hosts import Host, image_file, virsh
from support.networks import ip
from support.vms import TINY, new_vm, running_vm
from support.waiting import PATIENCE, until
from support.workloads import MIB, check_bill, job_body

pytestmark = pytest.mark.vm

RESET = """#!/bin/sh
echo "$1" >>"$0.calls"
while [ -e "$0.hangs" ]; do sleep 0.2; done
[ ! -e "$0.fails" ] || { echo the card is wedged >&2; exit 1; }
"""


@pytest.fixture
def reset(tmp_path):
    (program := tmp_path / "reset").write_text(RESET)
    program.chmod(0o755)
    yield program
    program.with_suffix(".hangs").unlink(missing_ok=True)


@pytest.fixture
def start_cloud(executable, tmp_path_factory):
    """No guest here has to boot, so none is given time to shut down."""
    with ExitStack() as servers:

        def start(**options):
            cli = Cli(executable, tmp_path_factory.mktemp("server"))
            return servers.enter_context(Hypervised(cli, options=options, stop_grace="0s"))

        yield start


@pytest.fixture
def cloud(start_cloud):
    return start_cloud()


def operator_of(server):
    return server.cli.acting_as(server.operator)


def test_a_token_works_once_and_a_host_obeys_only_its_own_gateway(cloud):
    host, latecomer = cloud.host, Host(cloud)
    cloud.hosts.append(latecomer)
    shown = host.show()
    assert (shown["cpu"], [gpu["state"] for gpu in shown["gpus"]]) == (64, ["offered"]) and shown[
        "numa_nodes"
    ]
    assert "1 offered" in operator_of(cloud).ok("hosts")

    def altered(token, **fields):
        prefix, encoded = token[:11], token[11:]
        fields = json.loads(base64.urlsafe_b64decode(encoded + "==")) | fields
        return prefix + base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")

    fresh = cloud.operator.post("operator/hosts", {"name": "fresh"}).expect(201)["token"]
    assert "used up" in latecomer.run("join", host.token).stderr
    assert "used up" in latecomer.run("join", altered(fresh, secret="0" * 64)).stderr
    assert "not a whole token" in latecomer.run("join", fresh[:-9]).stderr
    assert "joined already" in host.run("join", fresh).stderr
    assert "not the server" in latecomer.run("join", altered(fresh, gateway="0" * 64)).stderr
    assert "join" in latecomer.run("serve").stderr
    Client(cloud).post("hosts/join", {}).problem(400, "invalid_request")

    # The host's own certificate is one that it does not trust in a caller.
    identity, own = json.loads((host.data / "identity.json").read_text()), host.folder / "own.pem"
    own.write_text(identity["key"] + identity["certificate"])
    for certificate in [None, own]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            context.load_cert_chain(certificate)
        with context.wrap_socket(socket.create_connection((HOST, host.port), PATIENCE)) as connection:
            with pytest.raises(ssl.SSLError, match=r"CERTIFICATE_REQUIRED|UNKNOWN_CA"):
                connection.recv(1)


def test_check_names_what_a_machine_lacks(cloud):
    lacking = Host(cloud, gpu="h100=fe:1f.7", libvirt=f"qemu+unix:///system?socket={cloud.host.folder}/none")
    cloud.hosts.append(lacking)

    sound, result = cloud.host.run("check"), lacking.run("check")

    assert sound.returncode == 0 and "ok       libvirt" in sound.stdout and "KVM" in sound.stdout
    assert result.returncode == 1 and "MISSING  libvirt" in result.stdout
    assert "no GPU at that address" in result.stdout and "IOMMU" in result.stdout


def test_an_image_that_names_another_file_or_has_another_digest_is_refused(cloud, tmp_path):
    tiny, operator = image_file("tiny").resolve(), operator_of(cloud)
    kinds = {
        "backing file": ["-f", "qcow2", "-F", "qcow2", "-b", tiny],
        "another file": ["-f", "qcow2", "-o", f"data_file={tmp_path}/data"],
        "not a qcow2": ["-f", "raw"],
    }
    for cause, flags in kinds.items():
        subprocess.run(["qemu-img", "create", "-q", *flags, tmp_path / "image", "1M"], check=True)
        assert cause in operator.fails("images", "add", "bad", tmp_path / "image")

    refusal = operator.fails("images", "add", "bad", tiny, "--sha256", "AB" * 32)

    assert archives.digest(tiny.read_bytes()) in refusal
    assert "user" in operator.fails("images", "add", "bad", tmp_path / "image", "--user", "a: b")
    assert (
        cloud.tenant().names("images") == ["tiny"] and len([*cloud.data.glob("blobs/vm-images/**/*.*")]) == 1
    )
    assert "anser-runner" in cloud.tenant().post("jobs", job_body("true", isolation="vm")).text


def test_a_vm_does_not_depend_on_its_image_once_it_has_a_disk(cloud):
    vm = running_vm(cloud.tenant())
    vm.do("stop")
    vm.reaches("stopped")

    operator_of(cloud).ok("images", "delete", "tiny")
    for cached in cloud.host.data.glob("images/*"):
        cached.unlink()

    vm.do("start")
    vm.reaches("running")
    assert [*cloud.data.glob("blobs/vm-images/**/*.*")] == []


@contextmanager
def damaged_image(cloud):
    (file,) = cloud.data.glob("blobs/vm-images/**/*.*")
    file.write_bytes((whole := file.read_bytes()) + b"more")
    yield {}
    file.write_bytes(whole)


@contextmanager
def volume_too_large(_):
    yield {"volumes": [{"volume": "small"}, {"volume": "vast"}]}


@contextmanager
def no_room_for_the_seed(cloud):
    (folder := cloud.host.data / "guests").rmdir()
    folder.symlink_to("absent")
    yield {}
    folder.unlink()
    folder.mkdir()


@contextmanager
def subnet_taken(cloud):
    ip(
        "link add taken type bridge",
        f"address add 10.{cloud.host.block}.0.9/24 dev taken",
        "link set taken up",
    )
    yield {}
    ip("link delete taken")


@contextmanager
def memory_too_large(_):
    yield {"memory_bytes": 1 << 47}


@pytest.mark.parametrize(
    "fault", [damaged_image, volume_too_large, no_room_for_the_seed, subnet_taken, memory_too_large]
)
def test_a_failure_at_any_step_of_creation_leaves_nothing_behind(start_cloud, fault):
    cloud = start_cloud(memory="1PiB")
    tenant = cloud.tenant(disk_bytes=1 << 51)
    for name, size in [("small", 32 * MIB), ("vast", 1 << 50)]:
        tenant.post("volumes", {"name": name, "size_bytes": size, "isolation": "vm"}).expect(201)

    with fault(cloud) as fields:
        vm = new_vm(tenant, gpu=1, **fields)
        assert (vm.ends(), vm["billed_seconds"]) == (("failed", "cannot_start"), 0)

    assert str(cloud.host.data) not in vm["reason"]
    assert (cloud.leftovers(), cloud.host.disks(), cloud.host.ledger()["leases"]) == ([], [], {})
    if not fields:
        vm.do("start")
    (running_vm(tenant, "next", gpu=1) if fields else vm).reaches("running")


@pytest.mark.parametrize(("fault", "reason"), [("fails", "the card is wedged"), ("hangs", "did not end")])
def test_case_31_a_gpu_whose_reset_goes_wrong_is_quarantined_and_all_else_goes_on(
    start_cloud, reset, fault, reason
):
    cloud = start_cloud(reset_command=reset, reset_timeout="8s")
    first, second = running_vm(cloud.tenant(), gpu=1), new_vm(cloud.tenant(), gpu=1)
    reset.with_suffix(f".{fault}").touch()

    billed = first.do("stop")["billed_seconds"]
    until(reset.with_suffix(".calls").exists, "the reset has begun")

    running_vm(first.tenant, "meanwhile", memory_bytes=128 * MIB)
    assert first.ends() == ("stopped", "cancelled") and first["billed_seconds"] <= billed + 2
    check_bill(first.tenant, "gpu_hours", first["billed_seconds"])
    cloud.host.kill()
    cloud.host.start()
    (gpu,) = cloud.host.show()["gpus"]
    assert gpu["state"] == "quarantined" and reason in gpu["reason"] and "GPU" in second.waits()
    assert "stays quarantined" in operator_of(cloud).fails("hosts", "release", cloud.host.name, "pretend")

    reset.with_suffix(f".{fault}").unlink()
    assert "offered" in operator_of(cloud).ok("hosts", "release", cloud.host.name, "pretend")
    assert second.reaches("running")["attempts"] == 1
    assert reset.with_suffix(".calls").read_text() == "pretend\n" * 3


def test_a_silent_hosts_vm_is_unknown_keeps_its_gpu_and_is_billed_until_it_was_last_seen(cloud):
    vm, waiting = running_vm(cloud.tenant(), gpu=1), new_vm(cloud.tenant(), gpu=1)
    billed = until(lambda: vm["billed_seconds"], "it has been billed")

    cloud.host.process.send_signal(signal.SIGSTOP)
    frozen_at = time.time()

    shown = vm.reaches("unknown")
    assert (
        billed
        <= shown["billed_seconds"]
        <= frozen_at - datetime.fromisoformat(shown["started_at"]).timestamp() + 2
    )
    assert cloud.host.show()["state"] == "silent" and waiting.waits()
    vm.do("stop")
    cloud.kill()
    cloud.start()
    assert vm.reaches("stopping") and waiting.waits()
    assert "force" in operator_of(cloud).fails("hosts", "delete", cloud.host.name)

    cloud.host.revive()

    waiting.reaches("running")
    assert vm.ends() == ("stopped", "cancelled")
    check_bill(vm.tenant, "gpu_hours", shown["billed_seconds"])


def test_a_vm_that_is_lost_starts_again_unless_its_host_has_been_given_up(cloud):
    vm = running_vm(cloud.tenant())

    cloud.lose_workloads()

    until(lambda: (vm["attempts"], vm["state"]) == (2, "running"), "it runs again")
    cloud.host.kill()
    operator_of(cloud).ok("hosts", "delete", cloud.host.name, "--force")
    assert vm.ends() == ("failed", "cannot_start") and "removed" in vm["reason"]
    vm.delete()
    assert "no host" in vm.tenant.post("vms", TINY).problem(400, "invalid_request")
    cloud.hosts.pop().remove()


def test_a_cordoned_host_takes_nothing_new_and_a_drained_one_gets_its_vms_back(cloud):
    first, operator, tenant = cloud.host, operator_of(cloud), cloud.tenant()
    old = running_vm(tenant, "old")

    operator.ok("hosts", "cordon", first.name)

    new = new_vm(tenant, "new")
    assert new.waits() and old["state"] == "running"
    second = cloud.add_host()
    assert new.reaches("running") and len(second.guests()) == 1

    operator.ok("hosts", "drain", first.name)

    assert first.domains() == [] and "drained" in old.log
    until(lambda: "has its disks" in (old["reason"] or ""), "it waits for its own host")
    operator.ok("hosts", "uncordon", first.name)
    assert old.reaches("running") and len(first.guests()) == len(second.guests()) == 1


def test_a_vm_that_an_agent_left_paused_is_resumed(cloud):
    running_vm(cloud.tenant())
    (domain,) = cloud.host.domains()
    cloud.host.kill()
    virsh("suspend", domain)
    assert virsh("domstate", domain).strip() == "paused"

    cloud.host.start()

    assert until(lambda: virsh("domstate", domain).strip() == "running", "it runs")
