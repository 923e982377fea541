"""The contract: who gets the one GPU, and what the time costs."""

from datetime import datetime
from decimal import Decimal

import pytest

from support import archives
from support.receivers import Webhook
from support.tensors import outputs, tensor
from support.waiting import until
from support.workloads import HOLD, MIB, SMALL, Workload, check_bill, job_body, new_volume, submit

TRAIN = b"""
import os
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

rows, kinds = load_iris(return_X_y=True)
model = to_onnx(LogisticRegression(max_iter=500).fit(rows, kinds), rows[:1].astype("float32"))
with open(os.environ["ANSER_OUTPUT"] + "/model.onnx", "wb") as file:
    file.write(model.SerializeToString())
"""


def test_a_job_trains_a_model_that_is_deployed_answers_and_is_billed(anser, user):
    anser.write(".", {"train.py": TRAIN})

    anser.ok("run", "--name", "training", "--cpu", "1", "--memory", "1Gi", "--", "python3", "train.py")
    anser.ok("deploy", "job://training", "--name", "iris")

    flowers = {"inputs": [tensor([[5.1, 3.5, 1.4, 0.2], [7.7, 3.0, 6.1, 2.3]], name="X")]}
    assert outputs(user.infer("iris", flowers))["output_label"].tolist() == [0, 2]
    seconds = Workload(user, "jobs", "training")["billed_seconds"]
    assert seconds >= 1
    for meter in ["cpu_hours", "memory_gib_hours"]:
        check_bill(user, meter, seconds)
    lines = user.get("usage?group_by=endpoint").expect()["items"]
    paid = {(line.get("endpoint"), line["meter"]) for line in lines if Decimal(line["amount"])}
    assert {("training", "cpu_hours"), ("iris", "requests")} <= paid


def test_a_second_job_waits_for_the_gpu_and_pays_only_for_its_own_time(user, new_user):
    first = submit(user, HOLD, gpu=1).holds()
    second = submit(other := new_user(), "date +%s.%N; sleep 3; date +%s.%N", gpu=1)
    assert "gpu" in second.waits().lower()
    assert submit(other, "echo passed").printed() == "passed\n"

    first.do("cancel")

    began, ended = map(float, second.printed().split())
    assert datetime.fromisoformat(first["started_at"]).timestamp() < began
    assert second["billed_seconds"] == pytest.approx(ended - began, abs=2)
    for job in [first, second]:
        check_bill(job.tenant, "gpu_hours", job["billed_seconds"])


def test_the_tenant_with_less_goes_first_and_its_jobs_by_priority(user, new_user):
    holder = submit(new_user(), HOLD, gpu=1).holds()
    submit(busy := new_user(), HOLD).holds()
    oldest = submit(busy, HOLD, gpu=1, priority=100)
    low, high = (submit(user, HOLD, gpu=1, priority=priority) for priority in [-1, 1])
    assert all(job.waits() for job in [oldest, low, high])

    holder.do("cancel")

    high.holds()
    assert (oldest["state"], low["state"]) == ("queued", "queued")


def test_a_preemptible_job_yields_returns_and_has_the_discount(cloud, user, new_user):
    prices = [{"meter": "gpu_hours", "unit_price": "3600"}]
    thrifty = new_user(cloud.plan_with(prices=prices, preemptible_discount_percent=75))
    cheap = submit(thrifty, f"[ $ANSER_ATTEMPT = 1 ] || exit 0; {HOLD}", gpu=1, preemptible=True).holds()

    urgent = submit(user, HOLD, gpu=1).holds()

    assert cheap.waits() and cheap["cause"] == "preempted" and "terminated" in cheap.log
    urgent.do("cancel")
    seconds = cheap.reaches("succeeded")["billed_seconds"]
    check_bill(thrifty, "gpu_hours", seconds)
    (line,) = (it for it in thrifty.get("usage").expect()["items"] if it["meter"] == "gpu_hours")
    assert line["preemptible"] and float(line["amount"]) == pytest.approx(seconds / 4)


def test_what_no_machine_can_give_is_refused_with_the_offer(anser, user):
    (kind,) = {kind for offer in user.get("resources").expect()["items"] for kind in offer["gpus"]}
    assert kind in anser.ok("resources")

    for setup in [{"gpu": 2}, {"gpu": 1, "gpu_type": "absent"}, {"cpu": 900}, {"memory_bytes": 1 << 40}]:
        assert kind in user.post("jobs", job_body("true", **setup)).problem(400, "invalid_request"), setup
    assert user.items("jobs") == []


def test_quotas_hold_back_what_could_run_later_and_refuse_the_rest(new_user):
    tenant = new_user(cpu=SMALL["cpu"], gpu=0, workloads=2, disk_bytes=1024 * MIB)
    for setup in [{"cpu": 0.5}, {"gpu": 1}]:
        tenant.post("jobs", job_body("true", **setup)).problem(403, "quota_exceeded")
    tenant.post("volumes", {"name": "v", "size_bytes": 1025 * MIB}).problem(403, "quota_exceeded")
    first = submit(tenant, HOLD).holds()

    replies = [it.reply() for it in [tenant.send("POST", "jobs", job_body("true")) for _ in range(8)]]

    assert sorted(reply.status for reply in replies) == [201] + [403] * 7
    (name,) = {*tenant.names("jobs")} - {first.name}
    second = Workload(tenant, "jobs", name)
    assert "quota" in second.waits()
    first.do("cancel")
    assert second.ends() == ("succeeded", "exited")


@pytest.mark.parametrize("payment", ["prepaid", "postpaid"], ids=["credit", "cap"])
def test_when_the_money_runs_out_a_job_is_warned_and_stopped_and_its_volume_stays(cloud, new_user, payment):
    tenant = new_user(cloud.plan(payment, "0", cpu_hours="3600"))
    if payment == "prepaid":
        tenant.post("jobs", job_body("true")).expect(402)
        tenant.credit("0.75")
    else:
        tenant.patch("account", {"cap": "0.75"}).expect()

    with Webhook() as webhook:
        tenant.patch("alerts", {"webhook_url": webhook.url}).expect()
        script = "trap 'echo saved >/volumes/v/checkpoint; exit' TERM; sleep 600 & wait"
        job = submit(tenant, script, volumes=new_volume(tenant, "v"), retries=1)
        assert (job.ends(), job["attempts"]) == (("failed", "no_credit"), 1)
        until(lambda: any(b"workload.stopped" in body for _, body in webhook.received), "the alert arrives")

    assert "credit" in job.log or "cap" in job.log
    tenant.post("jobs", job_body("true")).expect(402)
    assert archives.unpack(tenant.get("volumes/v/files")) == {"checkpoint": b"saved\n"}
