"""Sweeps: proposing a space, searching it, and keeping to a budget."""

import time
from decimal import Decimal

import pytest

from support import models
from support.drivers import only_on
from support.tensors import answer, request
from support.waiting import until
from support.workloads import HOLD, SMALL_FLAGS, job_body, submit

pytestmark = only_on("sandbox")
# Gradient descent on a line, by a script that knows nothing of Anser but where its model goes.
TRAIN = b"""
import argparse, os, shutil

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.002, help="learning rate")
parser.add_argument("--momentum", type=float, default=0.8)
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--out", default=".")
arguments = parser.parse_args()
open("it-has-run", "w").close()

weight = speed = 0
for epoch in range(arguments.epochs):
    speed = arguments.momentum * speed - arguments.lr * sum(2 * x * (weight * x - 2 * x) for x in [0.5, 1])
    weight += speed
    print(f"epoch {epoch}, loss {(weight - 2) ** 2:.6f}")
shutil.copy("double.onnx", arguments.out + "/model.onnx")
"""
LOSS = ["--minimize", "loss", "--metric", r"loss=loss (\S+)"]
# A quarter of a core then costs 1.00 a second.
PRICES = {"cpu_hours": "14400"}


def sweep_body(script, space, **fields):
    """The script has its options as `$0`, `$1` and so on."""
    return {"name": "s", "job": job_body(script), "space": space, "metric": "m", "goal": "maximize"} | fields


def values(*choices):
    return [{"option": "--x", "values": [*map(str, choices)]}]


def ended(tenant, name="s"):
    def progress():
        sweep = tenant.get(f"sweeps/{name}").expect()
        return sweep["ended_at"] or sweep["ended_trials"]

    while not isinstance(so_far := progress(), str):
        until(lambda: progress() != so_far, "another trial has ended")
    return tenant.get(f"sweeps/{name}").expect(), tenant.items(f"sweeps/{name}/trials")


def charged(tenant):
    tenant.server.settle()
    return sum(Decimal(line["amount"]) for line in tenant.get("usage").expect()["items"])


def test_a_space_is_proposed_without_a_server_or_a_run_and_an_edited_one_is_kept(cli, driver):
    cli.write(".", {"train.py": TRAIN, "plain.py": b"print(1)"})

    proposed = cli.json("sweep", "train.py")["space"]

    assert [(it["option"], it["low"], it["high"], it["log"]) for it in proposed] == [
        ("--lr", 0.0002, 0.02, True),
        ("--momentum", 0.6, 0.98, False),
    ]
    assert not (cli.folder / "it-has-run").exists()
    edited = '\ufeffepochs = {Low = 2, High = 9}\r\n\r\n"-o" = ["a", 1.5]\r\nfast = "Switch"\r\n'
    cli.write(".", {"train.sweep.toml": edited.encode()})
    space = {it["option"]: it for it in cli.json("sweep", "train.py")["space"]}
    assert (
        space["--epochs"]["integer"] and space["-o"]["values"] == ["a", "1.5"] and space["--fast"]["switch"]
    )
    cli.write(".", {"train.sweep.toml": b"lr = {min = 1, high = 2}"})
    assert "--lr: a range has low, high and log, and no min" in cli.fails("sweep", "train.py")
    assert "no argparse or click options" in cli.fails("sweep", "plain.py")


def test_twenty_trials_of_an_unmodified_script_beat_its_defaults_within_the_budget(cli, cloud, new_user):
    tenant = new_user(cloud.plan("postpaid", "0", **PRICES))
    anser = cli.acting_as(tenant)
    anser.write(".", {"train.py": TRAIN, "double.onnx": models.scale(2)})
    limits = ["--trials", "20", "--parallel", "4", "--budget", "150", "--seed", "1", *SMALL_FLAGS]

    anser.ok("sweep", "train.py", "--name", "s", "-d", *LOSS, *limits, "--", "--out", "/anser/output")

    sweep, (defaults, *others) = ended(tenant)
    assert (sweep["state"], len(others), defaults["values"]) == ("succeeded", 19, {})
    assert sweep["best"]["score"] == min(it["score"] for it in others if it["state"] == "succeeded")
    assert sweep["best"]["score"] < defaults["score"] / 10
    assert 20 <= charged(tenant) == Decimal(sweep["spent"]) <= 150
    assert sweep["best"]["job"] in anser.ok("sweeps", "show", "s", "--follow")

    anser.ok("deploy", "sweep://s")
    assert answer(tenant.infer("s", request([[1, 2]]))) == [[2, 4]]
    lineage = tenant.get("models/s/versions/1").expect()["lineage"]
    assert (lineage["sweep"], lineage["parameters"]["lr"]) == ("s", sweep["best"]["values"]["--lr"])
    anser.ok("sweeps", "delete", "s")
    assert tenant.items("jobs") == tenant.items("sweeps") == []


def test_a_trial_that_would_never_end_costs_no_more_than_the_budget_though_the_server_is_away(start_cloud):
    server = start_cloud()
    tenant = server.tenant(server.plan("postpaid", "0", **PRICES))
    tenant.post("sweeps", sweep_body(HOLD, values(*range(9)), budget="5.5", baseline=False)).expect(201)
    until(lambda: [it["state"] for it in tenant.items("jobs")] == ["running"], "a trial runs")

    server.kill()
    # Longer than the budget pays for.
    time.sleep(6)
    server.start()

    sweep, trials = ended(tenant)
    assert sweep["state"] == "failed" and "budget" in sweep["reason"] and "budget" in trials[0]["reason"]
    assert charged(tenant) == Decimal(sweep["spent"]) == 5


def test_a_grid_goes_on_after_a_crash_and_runs_each_point_once(start_cloud, new_database):
    server = start_cloud(database_url=new_database("postgresql"))
    tenant = server.tenant()
    space = [*values(1, 3, 2), {"option": "--twice", "switch": True}]
    script = 'sleep 0.5; x=${0#*=}; [ -z "$1" ] || x=$((2 * x)); echo anser:metric m=$x'
    tenant.post("sweeps", sweep_body(script, space, method="grid", baseline=False)).expect(201)
    until(lambda: tenant.get("sweeps/s").expect()["ended_trials"], "a trial has ended")

    server.kill()
    server.start()

    sweep, trials = ended(tenant)
    assert [it["score"] for it in trials] == [1, 3, 2, 2, 6, 4] and len(tenant.items("jobs")) == 6
    assert sweep["best"]["values"] == {"--x": "3", "--twice": "true"}


def test_a_weak_trial_is_stopped_early(user):
    script = (
        "x=${0#*=}; for step in 1 2 3 4; do echo anser:metric m=$x; [ $x$step = 12 ] && sleep 600; done; true"
    )
    body = sweep_body(script, values(5, 6, 7, 1, 8), method="grid", baseline=False, parallel=1)
    user.post("sweeps", body).expect(201)

    sweep, trials = ended(user)

    assert [it["state"] for it in trials] == ["succeeded"] * 3 + ["pruned", "succeeded"]
    assert sweep["best"]["score"] == 8


def test_a_cancel_stops_the_trials_and_only_then_can_it_be_deleted(anser, user):
    user.post("sweeps", sweep_body(HOLD, values(*range(9)), parallel=3)).expect(201)
    until(lambda: [it["state"] for it in user.items("jobs")] == ["running"] * 3, "three trials run")
    assert "cancel it first" in anser.fails("sweeps", "delete", "s")

    anser.ok("sweeps", "cancel", "s")

    sweep, trials = ended(user)
    assert [sweep["state"], *(it["state"] for it in trials)] == ["cancelled"] * 4
    assert "no trial" in anser.fails("deploy", "sweep://s")


def test_a_sweep_whose_metric_never_comes_gives_up_and_names_those_that_do(user):
    user.post("sweeps", sweep_body("echo anser:metric loss=1", values(*range(50)), parallel=5)).expect(201)

    sweep, trials = ended(user)

    assert sweep["state"] == "failed" and "no number for m; its metrics are loss" in sweep["reason"]
    assert len(trials) < 10


def test_a_sweep_waits_out_a_full_quota_and_takes_no_name_of_another_job(new_user):
    tenant = new_user(workloads=2)
    submit(tenant, HOLD, name="taken-2")
    body = sweep_body("sleep 1; echo anser:metric m=1", values(1), parallel=1)
    assert "taken-2" in tenant.post("sweeps", body | {"name": "taken"}).problem(409, "already_exists")
    tenant.post("sweeps", body).expect(201)

    tenant.update(limits={"workloads": 1})
    until(lambda: "quota" in (tenant.get("sweeps/s").expect()["reason"] or ""), "it says what it waits for")
    tenant.post("jobs/taken-2/cancel").expect()

    sweep, trials = ended(tenant)
    assert (sweep["state"], len(trials)) == ("succeeded", 2)


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"space": []}, "from 1 to 32 options"),
        ({"space": values(1) * 2}, "given twice"),
        ({"space": [{"option": "x; rm", "switch": True}]}, "is no option"),
        ({"space": [{"option": "--x", "low": 1}]}, "needs low and high"),
        ({"space": [{"option": "--x", "low": 2, "high": 1}]}, "low below its high"),
        ({"space": [{"option": "--x", "low": 0, "high": 1, "log": True}]}, "above 0"),
        ({"space": [{"option": "--x", "low": 0.5, "high": 2, "integer": True}]}, "must be whole"),
        ({"method": "grid", "trials": 2}, "the grid needs 3 trials"),
        ({"trials": 1001}, "from 1 to 1000 trials"),
        ({"parallel": 0}, "from 1 to 64 at once"),
        ({"budget": "0"}, "a budget must be above 0"),
        ({"budget": "0.000000000001"}, "does not pay for one second"),
        ({"job": job_body("true", environment="absent")}, "absent"),
        ({"job": {}}, "the command is empty"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause_and_leaves_nothing(user, fields, words):
    reply = user.post("sweeps", sweep_body("true", values(1, 2)) | fields)

    assert words in reply.problem(400, "invalid_request")
    assert user.items("sweeps") == user.items("jobs") == []
