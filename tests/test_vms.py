"""A tenant's own VM, on real libvirtd and QEMU: its life, its ways in, its network and its bill."""

import socket
import struct
import subprocess
from contextlib import contextmanager, suppress

import pytest

from support.api import HOST
from support.cli import Cli
from support.drivers import Hypervised
from support.hosts import free_port, virsh
from support.networks import ip
from support.vms import TINY, TINY_FLAGS, Vm, new_key, new_vm, running_vm
from support.waiting import PATIENCE, until
from support.workloads import MIB, check_bill

pytestmark = pytest.mark.vm

# The tiny guest runs from memory, so these use its disk beyond the partition.
WRITE = "echo {} | dd of=/dev/vda bs=1M seek=100 conv=fsync 2>/dev/null"
READ = "dd if=/dev/vda bs=1M skip=100 count=1 2>/dev/null | head -n 1"
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
PUBLIC, PRIVATE, ALLOWED = "11.0.0.2", "192.168.77.2", "192.168.78.2"


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    settings = {"workload_outbound": "public", "outbound_allow": "192.168.78.0/24", "stop_grace": "10s"}
    with Hypervised(Cli(executable, tmp_path_factory.mktemp("server")), **settings) as server:
        yield server


def test_a_vm_boots_lets_in_its_tenants_key_keeps_its_disk_and_is_billed_while_it_runs(cloud, anser, user):
    vm = Vm(user, "Trial_1")
    created = anser.ok("vm", "create", vm.name, "--gpu", "1", "--ssh-key", f"{vm.key}.pub", *TINY_FLAGS)

    assert "anser ssh Trial_1" in created and "running" in anser.ok("vm")
    assert vm.sh("hostname") == "trial-1" and "GUEST-READY" in vm.says("GUEST-READY").log
    assert vm.ssh("exit 9").returncode == 9
    assert "Permission denied" in vm.ssh("true", key=new_key(anser.folder, "other")).stderr
    (domain,) = cloud.host.domains()
    (anser.folder / "domain.xml").write_text(virsh("dumpxml", "--inactive", domain))
    subprocess.run(["virt-xml-validate", anser.folder / "domain.xml"], check=True, timeout=PATIENCE)

    vm.sh(WRITE.format("first"))
    anser.ok("vm", "snapshots", "create", vm.name, "before")
    vm.sh(WRITE.format("second"))
    assert "stop it first" in anser.fails("vm", "snapshots", "restore", vm.name, "before")
    address = vm.address
    anser.ok("vm", "stop", vm.name)

    assert vm.ends() == ("stopped", "cancelled") and "reboot: Power down" in vm.log
    assert cloud.leftovers() == [] and len(cloud.host.disks()) == 2
    assert (seconds := vm["billed_seconds"]) > 1
    for meter, share in [("gpu_hours", 1), ("cpu_hours", 1), ("memory_gib_hours", 0.25)]:
        check_bill(user, meter, seconds * share)
    assert until(lambda: "storage_gib_months" in user.meters(), "its disk is billed")

    anser.ok("vm", "start", vm.name)
    assert (vm.sh(READ), vm.address) == ("second", address)
    assert vm.ssh("poweroff -f").returncode == 255
    assert vm.ends() == ("stopped", "exited") and "powered itself off" in vm["reason"]

    anser.ok("vm", "snapshots", "restore", vm.name, "before")
    anser.ok("vm", "start", vm.name)
    assert vm.sh(READ) == "first" and "before" in anser.ok("vm", "snapshots", "list", vm.name)

    user.delete(vm.path).problem(409, "in_use")
    vm.delete()
    until(lambda: not cloud.host.disks() and not cloud.leftovers(), "nothing is left of it")
    assert cloud.host.ledger()["leases"] == {}


def test_a_vm_has_a_console_and_a_screen_reboots_and_outlives_the_agent_and_the_gateway(cloud, user):
    vm = running_vm(user).says("GUEST-READY")
    first_boot, port = vm.sh(BOOT_ID), free_port()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "errors": "replace"}
    command = [vm.anser.executable, "vm", "console", vm.name]
    with subprocess.Popen(command, env=vm.anser.environment, **pipes) as console:
        print("echo $((6 * 7))th", file=console.stdin, flush=True)
        assert any("42th" in line for line in console.stdout)

    def connect():
        with suppress(ConnectionRefusedError):
            return socket.create_connection((HOST, port), PATIENCE)

    with (
        vm.anser.started("vm", "vnc", vm.name, "--listen", f"{HOST}:{port}"),
        until(connect, "the tunnel listens") as viewer,
        viewer.makefile("rb") as screen,
    ):
        # RFC 6143: the version, no security, and a shared session.
        assert screen.read(12) == b"RFB 003.008\n"
        viewer.sendall(b"RFB 003.008\n\1\1")
        assert screen.read(6) == b"\1\1\0\0\0\0"
        assert struct.unpack(">HH", screen.read(4)) >= (640, 400)

    cloud.host.kill()
    cloud.kill()
    cloud.start()
    assert vm.reaches("unknown")["reason"]
    cloud.host.start()
    vm = Vm(user, vm.name)
    assert (vm.reaches("running")["attempts"], vm.sh(BOOT_ID)) == (1, first_boot)

    for boots, flags in enumerate([[], ["--hard"]], 2):
        vm.anser.ok("vm", "reboot", vm.name, *flags)
        until(lambda boots=boots: vm.log.count("GUEST-READY") == boots, "it has booted again")
    assert vm.sh(BOOT_ID) != first_boot and vm["attempts"] == 1


@contextmanager
def outside_world():
    """A namespace beyond the host, which knows no way to the guests but through its NAT."""
    with subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"], stdout=-1) as holder:
        try:
            holder.stdout.readline()
            ip(f"link add uplink type veth peer name world netns {holder.pid}", "link set uplink up")
            ip(*(f"address add {it[:-1]}1/24 dev uplink" for it in [PUBLIC, PRIVATE, ALLOWED]))
            commands = [f"address add {it}/24 dev world" for it in [PUBLIC, PRIVATE, ALLOWED]]
            enter = ["nsenter", "--net", f"--target={holder.pid}"]
            batch = "\n".join([*commands, "link set world up"])
            subprocess.run([*enter, "ip", "-batch", "-"], input=batch, text=True, check=True)
            yield enter
        finally:
            ip("link delete uplink")
            holder.kill()


def test_a_guest_reaches_its_own_tenant_and_what_is_allowed_and_cannot_pose_as_another(cloud, user, new_user):
    one, two, other = running_vm(user, "one"), running_vm(user, "two"), running_vm(new_user(), "other")
    router = one.address.rpartition(".")[0] + ".1"
    for vm in [one, two, other]:
        vm.sh("true")

    assert one.reaches_address(two.address)
    assert not one.reaches_address(other.address) and not other.reaches_address(one.address)

    with outside_world() as outside, socket.create_server(("", 0)) as service:
        # The control: it does listen at those addresses.
        for address in [router, "11.0.0.1"]:
            socket.create_connection((address, port := service.getsockname()[1])).close()
            assert "refused" in one.ssh(f"nc -w 5 {address} {port} </dev/null").stderr
        assert [one.reaches_address(it) for it in [PUBLIC, ALLOWED, PRIVATE]] == [True, True, False]
        subprocess.run([*outside, "ip", "route", "add", "default", "via", "11.0.0.1"], check=True)
        knock = [*outside, "busybox", "nc", "-w", "2", one.address, "22"]
        assert b"SSH" not in subprocess.run(knock, input=b"", capture_output=True, timeout=PATIENCE).stdout

        cloud.stop()
        cloud.settings["workload_outbound"] = "none"
        cloud.start()
        one, two = Vm(user, "one"), Vm(user, "two")
        assert [one.reaches_address(it) for it in [PUBLIC, ALLOWED, two.address]] == [False, False, True]

    # What counts is whether a packet arrives, as an answer to a forged sender would go astray anyway.
    def arrive(send):
        count = "awk '/^Icmp: [0-9]/ { print $10 }' /proc/net/snmp"
        before = int(two.sh(count))
        one.ssh(send)
        return int(two.sh(count)) - before

    forged, ping = router[:-1] + "200", f"ping -c 1 -W 2 {two.address}"
    one.sh(f"arp -s {two.address} {two.sh('cat /sys/class/net/eth0/address')}")
    assert arrive(ping) == 1
    assert arrive(f"ip address add {forged}/24 dev eth0; {ping} -I {forged}") == 0
    assert "Received 0" in one.ssh(f"arping -c 1 -w 2 -I eth0 -s {forged} {two.address}").stdout
    card = f"ip link set eth0 address 52:54:00:11:22:33; {ping}; ip link set eth0 address $mac"
    assert arrive(f"mac=$(cat /sys/class/net/eth0/address); {card}") == 0


def test_with_no_free_gpu_a_vm_waits_and_a_stopped_one_frees_it(user, new_user):
    first, second = running_vm(user, gpu=1), new_vm(new_user(), gpu=1)
    assert "GPU" in second.waits() and second["billed_seconds"] == 0

    first.do("stop")

    second.reaches("running")
    assert first["state"] == "stopped" and first.do("start")["state"] == "queued" and "GPU" in first.waits()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": "absent"}, "no image absent"),
        ({"image": ""}, "needs an image"),
        ({"name": "a'><b"}, "name"),
        ({"gpu": 0.5}, "whole GPUs"),
        ({"gpu": 2}, "1 whole GPU of the type pretend"),
        ({"cpu": 1.5}, "whole cores"),
        ({"memory_bytes": MIB}, "128 MiB"),
        ({"disk_bytes": 32 * MIB}, "needs a disk"),
        ({"ssh_keys": ['ssh-ed25519 AAAA"]\nruncmd: [reboot]']}, "SSH key"),
        ({"user_data": "x" * 65537}, "64 KiB"),
        ({"volumes": [{"volume": "plain"}]}, "isolation container"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_vm_is_refused_with_the_cause(user, change, cause):
    user.post("volumes", {"name": "plain", "size_bytes": 32 * MIB}).expect(201)

    assert cause in user.post("vms", TINY | change).problem(400, "invalid_request")
    assert user.items("vms") == []


def test_a_private_key_does_not_leave_its_machine(anser):
    assert ".pub" in anser.fails("vm", "create", "--ssh-key", new_key(anser.folder), *TINY_FLAGS)


def test_vms_and_their_disks_are_under_the_quota(new_user):
    tenant = new_user(gpu=0, cpu=1, disk_bytes=300 * MIB)
    for change in [{"gpu": 1}, {"cpu": 2}, {"disk_bytes": 301 * MIB}]:
        tenant.post("vms", TINY | change).problem(403, "quota_exceeded")

    first = running_vm(tenant, "first")

    assert "quota" in new_vm(tenant, "second").waits()
    tenant.post(f"{first.path}/snapshots", {"name": "s"}).problem(403, "quota_exceeded")
