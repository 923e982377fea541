"""What a job reports in its log, and what a model remembers of its job."""

from pathlib import Path

import pytest

from support import archives, models
from support.drivers import only_on
from support.tensors import answer, request
from support.workloads import HOLD, SMALL_FLAGS, job_body, new_volume, submit

pytestmark = only_on("sandbox")
TRACKING = Path(__file__).parents[1] / "sdk/python/src/anser/_tracking.py"
TRAIN = b"""
import os, shutil
from tracking import log_metric, log_parameter

log_parameter("optimiser", "adam\\nw")
for epoch in [1, 2, 3]:
    log_metric("loss", 1 / epoch, step=epoch)
    print(f"validation accuracy: {epoch / 4}")
os.mkdir(folder := os.environ["ANSER_OUTPUT"] + "/models")
shutil.copy("double.onnx", folder + "/best.onnx")
shutil.copy("triple.onnx", folder + "/last.onnx")
"""


def test_a_model_remembers_its_job_with_the_metrics_from_lines_and_patterns(anser, user):
    files = {"double.onnx": models.scale(2), "triple.onnx": models.scale(3), "train.py": TRAIN}
    anser.write(".", files | {"tracking.py": TRACKING.read_bytes()})
    new_volume(user, "images")
    command = ["python3", "train.py", "--lr", "0.1", "--depth=3", "--amp"]
    options = ["--name", "fit", "--volume", "images", "--metric", r"accuracy=accuracy: (\S+)", *SMALL_FLAGS]

    anser.ok("run", *options, "--", *command)

    reported = anser.json("jobs", "metrics", "fit")
    curves = {it["name"]: [tuple(point.values()) for point in it["points"]] for it in reported["metrics"]}
    assert curves == {"loss": [(1, 1), (2, 0.5), (3, 1 / 3)], "accuracy": [(0, 0.25), (1, 0.5), (2, 0.75)]}
    assert "several models" in anser.fails("deploy", "job://fit")
    assert "no files at 'absent'" in anser.fails("deploy", "job://fit/absent")
    assert "outside" in anser.fails("deploy", "job://fit/../log", "--name", "x")

    anser.ok("deploy", "job://fit/models/best.onnx")
    job_id = anser.json("jobs", "show", "fit")["id"]
    anser.ok("jobs", "delete", "fit")

    assert answer(user.infer("best", request([[1, 2]]))) == [[2, 4]]
    lineage = anser.json("models", "show", "best", "--version", "1")["lineage"]
    assert (lineage["job"], lineage["job_id"], lineage["command"]) == ("fit", job_id, command)
    assert lineage["data"] == ["volume:images"] and lineage["metrics"] == {"accuracy": 0.75, "loss": 1 / 3}
    assert lineage["parameters"] == {"lr": "0.1", "depth": "3", "amp": "true", "optimiser": "adam w"}
    again = submit(user, "cat train.py", archive=lineage["code"].removeprefix("sha256:"))
    assert again.printed() == TRAIN.decode()
    assert "optimiser=adam w" in anser.ok("models", "show", "best", "--version", "1")


def test_a_running_job_shows_its_metrics_so_far_and_has_no_model_yet(user):
    job = submit(user, f"echo anser:metric loss=2; echo anser:metric loss=nan; {HOLD}").holds()

    (loss,) = user.get(f"{job.path}/metrics").expect()["metrics"]
    assert loss == {"name": "loss", "last": None, "points": [{"step": 0, "value": 2}]}
    user.post(f"{job.path}/model", {"model": "early"}).problem(409, "in_use")


def test_a_flood_of_metrics_is_held_to_its_limits(user):
    script = "seq -f 'anser:metric loss=%g' 20000; seq -f 'anser:metric m%g=1' 500"
    (job := submit(user, script)).reaches("succeeded")

    metrics = user.get(f"{job.path}/metrics").expect()["metrics"]
    assert len(metrics) == 100 and metrics[0]["last"] == 20000 and 500 <= len(metrics[0]["points"]) <= 1000


def test_a_file_with_holes_becomes_a_model_whole(user):
    script = 'cd "$ANSER_OUTPUT"; truncate -s 3M model.onnx; printf end >>model.onnx'
    (job := submit(user, script)).reaches("succeeded")

    (file,) = user.post(f"{job.path}/model", {"model": "holes"}).expect(201)["files"]
    assert file["sha256"] == archives.digest(bytes(3 << 20) + b"end")


def test_an_output_with_a_vast_hole_is_refused_and_not_read(user):
    (job := submit(user, 'cd "$ANSER_OUTPUT"; truncate -s 900G .hole; echo >model.onnx')).reaches("succeeded")

    assert "holes" in user.post(f"{job.path}/model", {"model": "vast"}).problem(400, "invalid_request")


@pytest.mark.parametrize(
    "patterns, words",
    [
        ({"loss": "loss"}, "one group"),
        ({"loss": "(unclosed"}, "the pattern for loss"),
        ({"loss": r"((\w{99}){99})"}, "size limit"),
        ({"a b": "(.)"}, "cannot name a metric"),
        ({f"m{number}": "(.)" for number in range(9)}, "8 patterns"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(user, patterns, words):
    reply = user.post("jobs", job_body("true", metric_patterns=patterns))
    assert words in reply.problem(400, "invalid_request")
