"""Jobs and endpoints with `--isolation vm`, and a VM with real cloud-init that shares a volume with them."""

import os

import pytest

from support import archives, models
from support.cli import Cli
from support.drivers import Hypervised
from support.tensors import outputs, request
from support.vms import Vm
from support.waiting import until
from support.workloads import SMALL_FLAGS, Workload, check_bill, submit

pytestmark = pytest.mark.libvirt

# It would be markup in XML, and more than one value in YAML.
AWKWARD = """</name>&amp; "a": [b] # 'c'\nruncmd: [poweroff]"""


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Hypervised(cli, ["cloud", "anser-runner"], stop_grace="0s") as server:
        yield server


def test_a_job_runs_on_a_kernel_of_its_own_and_cloud_init_mounts_the_volume_that_it_wrote(cloud, anser, user):
    anser.ok("volumes", "create", "data", "--size", "32Mi", "--isolation", "vm")
    anser.ok("secrets", "set", "word", stdin="honk")
    script = b'uname -r; echo $word >/data/said; cp main.sh "$ANSER_OUTPUT"; exit 7'
    anser.write("project", {"main.sh": script})
    options = ["--name", "j", "--folder", "project", "--gpu", "1", "--secret", "word", "-v", "data:/data"]

    result = anser.run("run", "--isolation", "vm", *options, *SMALL_FLAGS, "--", "sh", "main.sh")

    assert result.returncode == 7, result
    assert result.stdout.strip().endswith("-cloud-amd64") and os.uname().release not in result.stdout
    job = Workload(user, "jobs", "j")
    assert job.output() == {"main.sh": script} and job["setup"]["isolation"] == "vm"
    check_bill(user, "gpu_hours", job["billed_seconds"])
    assert cloud.leftovers() == [] and len(cloud.host.disks()) == 1

    vm = Vm(user, "1.5")
    user_data = f"#!/bin/sh\r\ncat >/var/tmp/told <<'END'\r\n{AWKWARD}\r\nEND\r\n"
    key = vm.key.with_suffix(".pub").read_text().strip() + " " + AWKWARD.replace("\n", " ")
    anser.write(".", {"user-data": user_data.encode("utf-8-sig"), "key.pub": key.encode()})
    options = ["--ssh-key", "key.pub", "--user-data", "user-data", "-v", "data", "--disk", "2Gi"]
    anser.ok("vm", "create", vm.name, "--image", "cloud", "--memory", "512Mi", *options)

    waiting = submit(user, "true", isolation="vm", volumes=[{"volume": "data"}])
    until(lambda: "let go of the volume data" in waiting.waits(), "it waits for the volume")
    waiting.do("cancel")
    vm.says("finished at")
    facts = "hostname; sudo -n id -un; ls -d /sys/firmware/efi; cat /volumes/data/said /var/tmp/told"
    assert vm.sh(f"id -un; {facts}") == f"anser\n1-5\nroot\n/sys/firmware/efi\nhonk\n{AWKWARD}"
    assert int(vm.sh("df -m --output=size / | tail -n 1")) > 1800
    assert not [it for it in cloud.data.glob("*") if it.is_file() and b"var/tmp/told" in it.read_bytes()]

    vm.sh("echo back >/volumes/data/reply; sync")
    vm.delete()
    assert archives.unpack(user.get("volumes/data/files")) == {"said": b"honk\n", "reply": b"back\n"}


def test_an_endpoint_answers_from_a_vm_and_pays_for_its_time(cloud, anser, user):
    anser.write(".", {"double.onnx": models.scale(2)})
    in_containers = cloud.workers()

    anser.ok("deploy", "double.onnx", "--name", "m", "--isolation", "vm", "--memory", "512Mi")

    assert [it.tolist() for it in outputs(user.infer("m", request([[1, 2]]))).values()] == [[[2, 4]]]
    assert "in VMs" in anser.ok("endpoints", "show", "m") and cloud.workers() <= in_containers
    until(lambda: len(cloud.host.domains()) == 1, "only its worker's VM is there")
    assert until(lambda: {"requests", "cpu_hours"} <= {*user.meters()}, "it is billed")
    anser.ok("endpoints", "delete", "m")
    until(lambda: not cloud.leftovers(), "its VM is gone")
