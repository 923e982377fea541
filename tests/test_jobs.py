"""The contract: what a job is given, what it gives back, and why it ends."""

import signal

import pytest

from support.drivers import needs_root, only_on
from support.hub import Site
from support.waiting import PATIENCE
from support.workloads import HOLD, MIB, SMALL_FLAGS, Workload, job_body, submit

SECRET = "marker-5ecre7-of-the-tenant"


def test_run_uploads_the_folder_prints_the_log_and_passes_on_the_exit_code(anser, user):
    script = b"echo $PWD $ANSER_JOB $GREETING; cat data/kept; ls -A . data >&2; exit 7"
    ignored = {".git/config": b"", "data/big.bin": b"", "notes": b""}
    rules = {".gitignore": b"*.bin\n", ".anserignore": b"notes\n"}
    anser.write("project", {"main.sh": script, "data/kept": b"content\n", **rules, **ignored})
    options = ["--name", "j", "--folder", "project", "--env", "GREETING=a=b", *SMALL_FLAGS]

    result = anser.run("run", *options, "--", "sh", "main.sh")

    assert result.returncode == 7, result
    assert "/anser/work j a=b\n" in result.stdout and "content\n" in result.stdout
    listed = {*result.stdout.split()}
    assert {"main.sh", "kept"} <= listed and not {".git", "big.bin", "notes"} & listed
    job = Workload(user, "jobs", "j")
    assert (job.ends(), job["exit_code"], job["attempts"]) == (("failed", "exited"), 7, 1)
    assert user.get("jobs/j/logs?offset=7").text == job.log[7:]


@only_on("sandbox")
def test_an_ignore_file_above_the_repository_is_not_the_projects(anser):
    anser.write(".", {".gitignore": b"*\n"})
    anser.write(
        "repository", {".git/HEAD": b"", ".gitignore": b"*.bin\n", "sub/kept": b"", "sub/big.bin": b""}
    )

    assert anser.ok("run", "--folder", "repository/sub", *SMALL_FLAGS, "--", "ls").split() == ["kept"]


@only_on("sandbox")
def test_a_followed_log_breaks_off_with_its_key(anser, user):
    viewer = anser.acting_as(user.new_key("follower", role="viewer"))
    job = submit(user, "while :; do echo tick; sleep 0.2; done")

    with viewer.started("jobs", "logs", job.name, "--follow") as follower:
        assert "tick\n" in follower.stdout
        user.delete("keys/follower").expect(204)
        assert follower.wait(PATIENCE) == 1

    user.post(f"{job.path}/cancel").expect()


def test_a_detached_job_is_followed_cancelled_downloaded_and_deleted(anser, user):
    script = f'mkdir "$ANSER_OUTPUT/a"; echo partial >"$ANSER_OUTPUT/a/b"; {HOLD}'
    name = anser.ok("run", "--detach", "--no-upload", *SMALL_FLAGS, "--", "sh", "-c", script).strip()
    job = Workload(user, "jobs", name).holds()
    user.delete(job.path).problem(409, "in_use")

    with anser.started("jobs", "logs", name, "--follow") as follower:
        assert "ready\n" in follower.stdout
        anser.ok("jobs", "cancel", name)
        follower.wait(PATIENCE)
        assert "terminated" in follower.stdout.read()

    assert job.ends() == ("cancelled", "cancelled")
    anser.ok("jobs", "download", name, "--output", "got")
    assert (anser.folder / "got/a/b").read_text() == "partial\n"
    assert name in anser.ok("jobs")
    anser.ok("jobs", "delete", name)
    user.get(f"{job.path}/logs").problem(404, "not_found")


def test_ctrl_c_cancels_the_job(anser, user):
    with anser.started("run", "--name", "j", "--no-upload", *SMALL_FLAGS, "--", "sh", "-c", HOLD) as run:
        assert "ready\n" in run.stdout
        run.send_signal(signal.SIGINT)
        assert run.wait(PATIENCE) != 0

    assert Workload(user, "jobs", "j").ends() == ("cancelled", "cancelled")


def test_a_job_that_ignores_its_time_limit_is_killed_and_not_tried_again(user):
    job = submit(user, "trap '' TERM; sleep 600", time_limit_seconds=1, retries=3)

    assert (job.ends(), job["attempts"]) == (("failed", "time_limit"), 1)


def test_each_retry_starts_afresh_and_the_last_output_is_kept(user):
    script = 'ls; touch stale "$ANSER_OUTPUT/$ANSER_ATTEMPT"; echo try $ANSER_ATTEMPT; [ $ANSER_ATTEMPT = 2 ]'
    mended, hopeless = submit(user, script, retries=5), submit(user, "exit 3", retries=1)

    assert "try 1" in (log := mended.printed()) and "try 2" in log and "stale" not in log
    assert (mended["attempts"], mended.output()) == (2, {"2": b""})
    assert (hopeless.ends(), hopeless["attempts"], hopeless["exit_code"]) == (("failed", "exited"), 2, 3)


def test_a_secret_reaches_the_job_and_nothing_else(cloud, anser, user, new_user):
    anser.ok("secrets", "set", "token", stdin=SECRET)

    job = submit(user, 'echo "$KEY" | tr a-z A-Z', secrets={"KEY": "token"})

    assert SECRET.upper() in job.printed()
    replies = [user.get(path).text for path in ["secrets", "jobs", job.path, "audit"]]
    assert SECRET not in "".join([*replies, job.log, cloud.log])
    cloud.stop_workloads(user)
    assert not [it for it in cloud.data.glob("*") if it.is_file() and SECRET.encode() in it.read_bytes()]
    refusal = new_user().post("jobs", job_body("true", secrets={"KEY": "token"}))
    assert refusal.status in [400, 404] and "token" in refusal.text


def test_what_cannot_start_says_why_and_costs_nothing(anser, user):
    registry = Site(lambda *_: (404, {}, b"{}"))
    try:
        job = submit(user, "true", image=f"{registry.url.removeprefix('http://')}/absent:1")
        assert (job.ends(), job["billed_seconds"]) == (("failed", "cannot_start"), 0)
    finally:
        registry.close()

    assert "absent" in job["reason"]
    result = anser.run("run", "--no-upload", *SMALL_FLAGS, "--", "no-such-program")
    assert result.returncode > 0 and "no-such-program" in result.stdout + result.stderr


def test_the_operator_sees_and_stops_any_job(cloud, cli, user):
    job, operator = submit(user, HOLD).holds(), cli.acting_as(cloud.operator)
    assert job["id"] in operator.ok("workloads")

    operator.ok("workloads", "stop", job["id"])

    assert job.ends()[1] == "operator" and "terminated" in job.log
    assert job["id"] not in operator.ok("workloads")


def test_a_job_is_an_ordinary_user_on_a_system_that_it_cannot_change(user):
    script = "id -u; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; touch /tmp/a && ! touch /usr/a"

    uid, *status = submit(user, script).printed().split()

    assert uid != "0" and status[:6] == ["CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]


def test_case_28_a_job_cannot_ask_for_gpus_through_its_variables(user):
    user.put("secrets/all", {"value": "all"}).expect()
    names = ["NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]

    for given in ["variables", "secrets"]:
        log = submit(user, "env; ls /dev", **{given: dict.fromkeys([*names, "CONTROL"], "all")}).printed()
        assert [line for line in log.split() if line.endswith("=all")] == ["CONTROL=all"]
        assert not [line for line in log.split() if line.startswith("nvidia")]


@needs_root
def test_a_memory_hog_and_a_fork_bomb_hurt_only_themselves(user):
    neighbour = submit(user, HOLD).holds()

    hog = submit(user, "exec python3 -c \"b'x' * (1 << 30)\"")
    # It has an end of its own, so that a missing limit fails the test and not the machine.
    script = "for n in $(seq 3000); do sleep 600 & done; echo unlimited"
    bomb = submit(user, script, cpu=1, memory_bytes=1024 * MIB)

    assert hog.ends() == ("failed", "out_of_memory") and "memory" in hog["reason"]
    assert bomb.ends() == ("failed", "exited") and "fork" in bomb.log
    assert neighbour["state"] == "running"


def test_a_flood_of_output_is_cut_off_and_the_job_goes_on(user):
    job = submit(user, 'yes "$(seq -s , 200)" | head -c 8M; touch "$ANSER_OUTPUT/done"')

    assert MIB / 2 < len(job.printed()) < MIB + 1000
    assert job.output() == {"done": b""}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": []}, "command"),
        ({"command": ["x" * (129 << 10)]}, "KiB"),
        ({"priority": 101}, "priority"),
        ({"retries": 101}, "retries"),
        ({"setup": {"cpu": -1}}, "cpu"),
        ({"setup": {"gpu": 1.5}}, "gpu"),
        ({"setup": {"variables": {"A=B": ""}}}, "A=B"),
        ({"setup": {"privileged": True}}, "privileged"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_job_is_refused_with_the_cause(user, change, cause):
    detail = user.post("jobs", job_body("true") | change).problem(400, "invalid_request")

    assert cause.lower() in detail.lower() and user.items("jobs") == []


def test_too_small_a_share_of_a_gpu_is_refused_with_the_smallest_on_offer(user, driver):
    detail = user.post("jobs", job_body("true", gpu=0.001)).problem(400, "invalid_request")

    assert ("whole GPUs" if driver == "libvirt" else "smallest") in detail and user.items("jobs") == []
