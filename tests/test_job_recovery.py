"""The contract: whatever dies, nothing leaks, runs twice or is billed twice."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from support import calendar
from support.hub import Site
from support.waiting import PATIENCE, until
from support.workloads import HOLD, check_bill, submit

ONCE = 'echo began; sleep 2; echo ended; touch "$ANSER_OUTPUT/done"'


def crash(server, meanwhile=lambda: None):
    server.kill()
    try:
        meanwhile()
    finally:
        server.start()


def check_all_is_given_back(tenant, *jobs):
    until(lambda: not tenant.server.leftovers(), "nothing is left behind")
    jobs += (submit(tenant, "true", gpu=1),)
    check_bill(
        tenant,
        "gpu_hours",
        sum(job.reaches("succeeded", "failed", "cancelled")["billed_seconds"] for job in jobs),
    )
    assert jobs[-1]["state"] == "succeeded"


@pytest.mark.parametrize("step", ["queued", "submitted", "starting", "running", "ending", "ended"])
def test_a_job_outlives_a_gateway_that_is_killed_when_it_is(cloud, new_user, step):
    tenant = new_user(gpu=1)
    ahead = [submit(tenant, HOLD, gpu=1).holds()] if step == "queued" else []
    job = submit(tenant, ONCE, gpu=1)
    steps = {
        "queued": job.waits,
        "starting": lambda: until(cloud.leftovers, "the driver has begun"),
        "running": lambda: job.says("began"),
        "ending": lambda: job.says("began"),
        "ended": lambda: job.says("ended"),
    }
    steps.get(step, lambda: None)()

    crash(cloud, lambda: until(lambda: step != "ending" or not cloud.commands_run(), "the command ends"))

    for holder in ahead:
        holder.do("cancel")
    assert (job.printed(), job["attempts"], job.output()) == ("began\nended\n", 1, {"done": b""})
    began, ended = (datetime.fromisoformat(job[field]) for field in ["started_at", "ended_at"])
    assert 1 <= job["billed_seconds"] <= (ended - began).total_seconds() + 1
    check_all_is_given_back(tenant, job, *ahead)


def test_a_stop_is_finished_after_a_crash_and_the_wait_is_free(cloud, new_user):
    tenant = new_user(gpu=1)
    job = submit(tenant, "trap '' TERM; echo ready; sleep 600", gpu=1).holds()
    billed = job.do("cancel")["billed_seconds"]

    crash(cloud)

    assert job.ends() == ("cancelled", "cancelled") and job["billed_seconds"] <= billed + 1
    check_all_is_given_back(tenant, job)


def test_case_27_cancelling_during_a_slow_start_gives_back_the_quota_and_the_gpu(driver, new_user):
    tenant, released = new_user(gpu=1, workloads=1), threading.Event()
    registry = Site(lambda *_: (released.wait(2 * PATIENCE), (404, {}, b""))[1])
    try:
        job = submit(tenant, "echo ran", gpu=1, image=f"{registry.url.removeprefix('http://')}/slow:1")
        job.reaches("starting")
        # A node or a guest has a loopback of its own.
        until(lambda: registry.calls or driver != "sandbox", "the pull has begun")

        job.do("cancel")

        assert (job.ends(), job["billed_seconds"]) == (("cancelled", "cancelled"), 0)
    finally:
        released.set()
        registry.close()
    check_all_is_given_back(tenant, job)


def test_a_lost_attempt_is_tried_again(cloud, new_user):
    tenant = new_user(gpu=1)
    job = submit(tenant, f"[ $ANSER_ATTEMPT = 1 ] || exit 0; {HOLD}", gpu=1, retries=1).holds()

    cloud.lose_workloads()

    assert job.reaches("succeeded")["attempts"] == 2
    check_all_is_given_back(tenant, job)


def test_case_27_a_job_that_vanishes_has_failed_and_is_billed_until_it_was_last_seen(start_cloud):
    server = start_cloud()
    job = submit(server.tenant(), HOLD, gpu=1).holds()
    until(lambda: job["billed_seconds"], "it has been billed")
    server.cli = server.cli.with_variables(
        **calendar.clock_at((datetime.now(UTC) + timedelta(hours=1)).isoformat())
    )

    crash(server, server.lose_workloads)

    assert job.ends() == ("failed", "lost")
    assert 1 <= job["billed_seconds"] < 600
    assert until(lambda: not server.leftovers(), "nothing is left behind")
    assert submit(job.tenant, "true", gpu=1).ends() == ("succeeded", "exited")


def test_a_running_job_and_the_queue_outlast_an_orderly_restart(start_cloud, driver, new_database):
    # The other tests are on SQLite, which those on Kubernetes read.
    server = start_cloud(database_url=new_database("postgresql" if driver == "sandbox" else "sqlite"))
    tenant = server.tenant()
    running = submit(tenant, HOLD, gpu=1).holds()
    queued = submit(tenant, "true", gpu=1)

    server.stop()
    server.start()

    assert queued.waits() and running["state"] == "running"
    running.do("cancel")
    assert queued.ends() == ("succeeded", "exited") and "terminated" in running.log
    check_all_is_given_back(tenant, running, queued)
