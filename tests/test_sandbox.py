"""What only the sandbox does: walls, disks, images, device files, and doing without root."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import archives
from support.api import HOST
from support.cli import Cli
from support.drivers import Sandbox, needs_root, only_on
from support.registry import LOGIN, Registry
from support.waiting import PATIENCE, until
from support.workloads import GREET_ALL, HOLD, MIB, Workload, job_body, new_volume, submit

pytestmark = only_on("sandbox")


def test_a_job_sees_nothing_of_the_host_or_of_its_neighbours(cloud, user, new_user, tmp_path):
    submit(new_user(), f"touch /tmp/neighbour /dev/shm/neighbour; {HOLD}").holds()
    (tmp_path / "file").touch()
    hidden = [cloud.data, tmp_path / "file", "/etc/shadow", "/tmp/neighbour", "/dev/shm/neighbour"]
    script = f"ls -d /usr {' '.join(map(str, hidden))} 2>/dev/null; cat /proc/[0-9]*/cmdline >/tmp/seen"

    found = submit(user, f"{script}; grep -caE 'slee[p]|serv[e] --' /tmp/seen; env").printed()

    assert found.split()[:2] == ["/usr", "0"]
    assert str(cloud.cli.folder / "config") not in found


def test_a_job_has_its_own_loopback_and_makes_no_namespace(user):
    with socket.create_server((HOST, 0)) as service:
        address = service.getsockname()
        code = f"from socket import *; print(socket().connect_ex({address}) != 0); create_server({address})"

        log = submit(user, f'python3 -c "{code}" && ! unshare --user true').printed()

    assert log.startswith("True\n") and "unshare failed" in log


@needs_root
@pytest.mark.parametrize("place", ["/tmp", "$ANSER_OUTPUT", "/volumes/v"])
def test_a_full_disk_hurts_only_that_job(user, place):
    neighbour = submit(user, HOLD).holds()

    job = submit(user, f"head -c 200M /dev/zero >{place}/large", volumes=new_volume(user, "v"))

    assert job.ends() == ("failed", "out_of_disk")
    assert neighbour["state"] == "running"


@needs_root
def test_a_job_that_would_fill_the_hosts_disk_is_stopped_first(driver, executable, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2G", "small", tmp_path], check=True)
    try:
        subprocess.run(["fallocate", "-l", "1800M", tmp_path / "ballast"], check=True)
        with Sandbox(Cli(executable, tmp_path)) as server:
            neighbour = submit(tenant := server.tenant(), HOLD).holds()
            script = "while head -c 4M /dev/zero >>large; do sync large; sleep 0.1; done"

            job = submit(tenant, script, scratch_bytes=1024 * MIB, memory_bytes=1024 * MIB)

            assert job.ends() == ("failed", "out_of_disk") and "machine's disk" in job["reason"]
            assert neighbour["state"] == "running"
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_an_upload_cannot_pass_a_volumes_size(user):
    new_volume(user, "v")

    reply = user.put("volumes/v/files", archives.pack({"large": bytes(40 * MIB)}))

    assert 400 <= reply.status < 500 and "volume" in reply.text


@pytest.mark.parametrize("private", [False, True], ids=["public", "private"])
def test_an_image_is_pulled_and_kept_for_its_tenant_alone(cloud, user, new_user, tmp_path, private):
    if not (shutil.which("docker-registry") and shutil.which("busybox")):
        pytest.skip("needs docker-registry and a static busybox")
    script = "echo $BIRD $PWD; ls /notes; cat /notes/kept; ! [ -e /usr/bin/python3 ]"
    user.put("secrets/login", {"value": LOGIN}).expect()

    with Registry(tmp_path, private) as registry:
        job = submit(user, script, image=registry.image, image_secret="login" if private else None)
        assert job.printed().split() == ["goose", "/anser/work", "kept", "new"]
        inside = [new_volume(user, "v", {"file": b""})[0] | {"path": "/notes/mine"}]
        job = submit(
            user, "ls /notes /notes/mine", image=registry.image, image_secret="login", volumes=inside
        )
        assert job.printed().split() == ["/notes:", "kept", "mine", "/notes/mine:", "file"]
        other = submit(new_user(), script, image=registry.image)
        assert other.ends() == (("failed", "cannot_start") if private else ("succeeded", "exited"))

    assert LOGIN.partition(":")[2] not in cloud.log


def test_a_sandbox_that_a_crash_left_half_made_is_made_again_as_the_same_attempt(cloud, user):
    with socket.create_server((HOST, 0)) as registry:
        job = submit(user, "true", image=f"{HOST}:{registry.getsockname()[1]}/slow:1")
        registry.settimeout(PATIENCE)
        with registry.accept()[0]:
            cloud.kill()
        cloud.start()

        with registry.accept()[0]:
            assert (job["state"], job["attempts"], job.log) == ("starting", 1, "")


def test_images_are_pulled_under_the_outbound_rule(start_cloud):
    tenant = start_cloud(outbound_allow=None).tenant()

    with socket.create_server((HOST, 0)) as registry:
        image = f"{HOST}:{registry.getsockname()[1]}/private:1"
        if (reply := tenant.post("jobs", job_body("true", name="j", image=image))).status != 400:
            assert Workload(tenant, "jobs", reply.expect(201)["name"]).ends() == ("failed", "cannot_start")

        registry.setblocking(False)
        with pytest.raises(BlockingIOError):
            registry.accept()


def test_case_28_a_job_has_only_its_own_device_and_fractions_are_packed(start_cloud, tmp_path):
    cards = [tmp_path / f"card{n}" for n in range(2)]
    for card in cards:
        card.touch()
    server = start_cloud(gpus=",".join(f"h100={card}" for card in cards))
    tenant = server.tenant()

    def devices(gpu, owner=tenant):
        script = f"ls {cards[0]} {cards[1]} 2>/dev/null; {HOLD}"
        job = submit(owner, script, gpu=gpu, variables={"NVIDIA_VISIBLE_DEVICES": "all"}).holds()
        return job.log.split()[:-1]

    none, half, quarter, whole = map(devices, [None, 0.5, 0.25, 1])

    assert none == [] and half == quarter and sorted(half + whole) == [*map(str, cards)]
    assert submit(server.tenant(), "true", gpu=0.25).waits()


def test_a_gpu_whose_reset_fails_does_not_pass_to_another_tenant(start_cloud, tmp_path):
    (reset := tmp_path / "reset").write_text("#!/bin/sh\n")
    reset.chmod(0o755)
    server = start_cloud(gpu_reset_command=reset)
    first, second = server.tenant(), server.tenant()
    submit(first, "true", gpu=1).reaches("succeeded")
    reset.write_text(f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\nexit 1\n')

    job = submit(second, "echo ran", gpu=1)

    until(
        lambda: not any(offer["gpus"].get("pretend") for offer in second.get("resources").expect()["items"]),
        "it is withdrawn",
    )
    assert (tmp_path / "calls").read_text() == f"{server.cli.folder / 'card'}\n" and "ran\n" not in job.log


def test_a_gpu_is_reset_even_if_the_first_to_be_placed_on_it_is_slow_to_start(start_cloud, tmp_path):
    (reset := tmp_path / "reset").write_text(f"#!/bin/sh\necho >>{tmp_path}/calls\n")
    reset.chmod(0o755)
    server = start_cloud(gpu_reset_command=reset)
    submit(server.tenant(), "true", gpu=1).reaches("succeeded")

    with socket.create_server((HOST, 0)) as silent:
        image = f"{HOST}:{silent.getsockname()[1]}/slow:1"
        submit(tenant := server.tenant(), "true", gpu=0.5, image=image).reaches("starting")
        submit(tenant, "true", gpu=0.5).reaches("succeeded")

    assert (tmp_path / "calls").read_text() == "\n" * 2


@pytest.fixture
def unprivileged(executable, cli, driver):
    """A server of the user nobody, with copies of what is under root's home."""
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        os.chown(folder := Path(name), nobody.pw_uid, nobody.pw_gid)
        become = f"setpriv --reuid {nobody.pw_uid} --regid {nobody.pw_gid} --clear-groups"
        (launcher := folder / "launcher").write_text(f'#!/bin/sh\nexec {become} {folder}/anser "$@"\n')
        launcher.chmod(0o755)
        shutil.copy(executable, folder / "anser")
        library = shutil.copy(cli.ok("runtime").strip(), folder)
        os.chmod(library, 0o755)
        with Sandbox(
            Cli(launcher, folder, HOME=name), onnxruntime_library=library, sandbox_paths=None
        ) as server:
            yield server


@needs_root
def test_a_server_without_root_connects_a_jobs_nodes(unprivileged):
    job = submit(unprivileged.tenant(), f"exec python3 -c '{GREET_ALL}'", nodes=3, checkpoint_bytes=0)

    assert "[node-2] heard from [0, 1, 2]" in job.printed()


@needs_root
def test_a_server_without_root_runs_jobs_and_says_what_it_cannot_enforce(unprivileged):
    tenant = unprivileged.tenant()
    volumes = new_volume(tenant, "v", {"in": b"honk"})

    job = submit(tenant, f'cp /volumes/v/in "$ANSER_OUTPUT"; ! ls {unprivileged.data}', volumes=volumes)
    filler = submit(tenant, "head -c 100M /dev/zero >large; sleep 600")
    hog = submit(tenant, "exec python3 -c \"b'x' * (1 << 30)\"")

    assert (job.ends(), job.output()) == (("succeeded", "exited"), {"in": b"honk"})
    assert filler.ends() == ("failed", "out_of_disk") and hog.ends()[0] == "failed"
    assert all(word in unprivileged.log.lower() for word in ["cgroup", "disk"])
