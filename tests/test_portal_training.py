"""The portal's metrics, comparisons, sweeps, lineage and recipes, in Chromium against real jobs."""

import random
import re

import pytest
from playwright.sync_api import expect

from support import archives, models
from support import recipes_data as data
from support.browser import look, sign_in
from support.cli import Cli
from support.drivers import Sandbox
from support.pages import (
    button,
    expect_error,
    field,
    figure,
    fill,
    part,
    press,
    row,
    submit_dialog,
    try_dialog,
    visit,
)
from support.recipes import TRAINING_PATIENCE, environment, predict
from support.tensors import answer, request
from support.workloads import HOLD, MIB, Workload, job_body, new_volume, submit

MARKUP = "<img src=x onerror=alert(1)>"
SMALL = {"Cores": "0.25", "Memory": "128 MiB", "Scratch disk": "64 MiB"}
# It needs a retry and a small checkpoint folder. Its second half waits for the test.
TWO_HALVES = f"""[ $NODE_RANK = 0 ] || exit 0
mkdir $ANSER_CHECKPOINT/tried && exit 1
[ $(df -m --output=size $ANSER_CHECKPOINT | tail -1) -le 32 ] || exit 1
echo 'anser:parameter note={MARKUP}'; echo anser:parameter rate=0.1
echo loss: 8; echo loss: 4
until [ -e /volumes/gate/open ]; do sleep 0.1; done
echo loss: 0.002; echo anser:metric accuracy=0.75"""
# Its option is the error, and names its model.
TRIAL = """x=${0#--x=}; until [ -e /volumes/models/open ]; do sleep 0.1; done
echo anser:metric error=9; echo anser:metric error=$x
cp /volumes/models/$x.onnx $ANSER_OUTPUT/model.onnx; echo junk >$ANSER_OUTPUT/broken.onnx"""


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server"))) as server:
        yield server


def expect_state(page, state, **options):
    expect(page.locator("h1 + .status")).to_have_text(state, **options)


def open_gate(user, volume):
    user.put(f"volumes/{volume}/files", archives.pack({"open": b""})).expect(204)


def corners(curve):
    """Of a plotted line, in pixels from the top left."""
    return [(float(x), float(y)) for x, y in re.findall(r"([\d.]+),([\d.]+)", curve.get_attribute("d") or "")]


def choose(page, label, path):
    with page.expect_file_chooser() as chooser:
        press(page, label)
    chooser.value.set_files(path)


def test_metrics_are_plotted_as_they_come_and_compared(page, cloud, new_user):
    user = new_user(cloud.plan("postpaid", "0", cpu_hours="4"))
    new_volume(user, "gate")
    reports = "echo anser:metric loss=6 step=0; echo anser:metric loss=5 accuracy=0.75 step=4"
    submit(user, f"{reports}; echo anser:parameter rate=0.1", name="short")
    sign_in(page, cloud, user, "developer")

    visit(page, user, "jobs/_new")
    press(page, "Add volume")
    press(page, "Add pattern")
    fill(page, SMALL | {"Command": TWO_HALVES, "Name": "pair", "Nodes": "2", "Checkpoint folder": "32 MiB"})
    fill(page, {"Name of pattern 1": "loss", "Value of pattern 1": r"loss: \S+"})
    expect(figure(page, "Price")).to_contain_text("$2.00 per hour")
    press(page, "Run job")
    expect(part(page, "Metrics")).to_contain_text("must have one group")
    fill(page, {"Value of pattern 1": r"loss: (\S+)"})
    press(page, "Run job")

    loss = figure(page, "loss")
    expect(loss).to_contain_text("last: 4")
    expect(part(page, "Setup")).to_contain_text("2 nodes")
    expect(part(page, "Parameters")).to_contain_text(MARKUP)
    open_gate(user, "gate")
    expect_state(page, "Succeeded")
    expect(figure(page, "accuracy")).to_contain_text("0.75")

    def falls():
        first, second, third = (y for _, y in corners(loss.locator(".curve path")))
        return (third - second) / (second - first)

    assert falls() == pytest.approx(1, abs=0.01)
    field(loss, "Log scale").check()
    assert falls() == pytest.approx(10.97, abs=0.01)
    look(page, "job-metrics")

    press(page.get_by_role("main"), "Jobs", "link")
    field(page, "Compare pair").check()
    expect(button(page, "Compare 1")).to_be_disabled()
    field(page, "Compare short").check()
    press(page, "Compare 2")
    expect(page).to_have_url(re.compile(r"/jobs/_compare\?jobs=pair,short$"))
    page.goto(f"{page.url},deleted")
    expect(page.get_by_text("There is no job named deleted")).to_be_visible()
    expect(loss.locator(".curve path")).to_have_count(2)
    expect(row(page, "loss", "Last values").get_by_role("cell")).to_have_text(["lossDiffers", "0.002", "5"])
    expect(row(page, "accuracy").get_by_role("cell")).to_have_text(["accuracy", "0.75", "0.75"])
    expect(row(page, "note").get_by_role("cell")).to_have_text(["noteDiffers", MARKUP, "—"])
    expect(row(page, "rate").get_by_role("cell")).to_have_text(["rate", "0.1", "0.1"])
    look(page, "jobs-compared")
    pair, short = (corners(it) for it in loss.locator(".curve path").all())
    # Step 2 of one lies halfway to step 4 of the other.
    assert pair[2][0] == pytest.approx((short[0][0] + short[1][0]) / 2)
    loss.get_by_role("img").first.hover(position={"x": pair[0][0], "y": 50})
    expect(page.get_by_text("short: 6")).to_be_visible()


def test_a_sweep_is_followed_and_its_best_trial_deployed_with_its_lineage(page, cloud, user):
    sign_in(page, cloud, user, "developer")
    visit(page, user, "sweeps")
    expect(page.get_by_text("anser sweep train.py")).to_be_visible()
    volumes = new_volume(user, "models", {f"{it}.onnx": models.scale(it) for it in [2, 3, 5]})
    sweep = {"name": "tune", "job": job_body(TRIAL, volumes=volumes), "metric": "error", "goal": "minimize"}
    sweep |= {"space": [{"option": "--x", "values": ["5", "2", "3"]}], "method": "grid", "baseline": False}
    user.post("sweeps", sweep | {"parallel": 3, "budget": "25"}).expect(201)

    press(page, "tune", "link")
    expect(figure(page, "Trials ended")).to_contain_text("0 of 3")
    expect(figure(page, "Spent")).to_contain_text("of a budget of $25.00")
    expect(part(page, "Space")).to_contain_text("--x5, 2, 3")
    expect(button(page, "Deploy")).to_have_count(0)
    open_gate(user, "models")
    expect_state(page, "Succeeded")
    expect(figure(page, "Trials ended")).to_contain_text("3 of 3")
    expect(figure(page, "Score by trial").locator("circle")).to_have_count(3)
    field(page, "Order").select_option("Best first")
    expect(page.locator("td[data-label=Score]")).to_have_text(["2", "3", "5"])
    expect(row(page, "--x=2")).to_contain_text("Best")
    look(page, "sweep")
    best = user.get("sweeps/tune").expect()["best"]["job"]
    for trial in ["tune-1", "tune-3"]:
        field(page, f"Compare {trial}").check()
    press(page, "Compare 2")
    expect(figure(page, "error").locator(".curve path")).to_have_count(2)
    press(page, "tune-3", "link")
    press(page, "tune", "link")

    dialog = page.get_by_role("dialog")
    press(part(page, "Best trial"), "Deploy")
    try_dialog(page, "Deploy", {"File or folder": "absent"})
    expect_error(field(dialog, "File or folder"), "has no files at 'absent'")
    look(page, "job-deploy")
    with page.expect_response(lambda it: it.request.method == "DELETE"):
        try_dialog(page, "Deploy", {"File or folder": "broken.onnx"})
    expect(dialog.get_by_role("alert")).to_be_visible()
    submit_dialog(page, "Deploy", {"File or folder": "model.onnx"})
    expect(page).to_have_url(re.compile("/endpoints/tune$"))
    assert answer(user.infer("tune", request([[1, 2]]))) == [[2, 4]]
    [version] = user.items("models/tune/versions")

    visit(page, user, f"models/tune/versions/{version['version']}")
    lineage = part(page, "Lineage")
    expect(lineage.get_by_role("link")).to_have_text([best, "tune"])
    expect(lineage).to_contain_text("volume:models")
    expect(lineage).to_contain_text("--x=2")
    expect(part(page, "Parameters").locator("dl")).to_have_text("x2")
    expect(part(page, "Metrics").locator("dl")).to_have_text("error2")
    look(page, "version-lineage")
    press(lineage, "tune", "link")
    # The version's page has such a button too, and stays until the sweep's has loaded.
    expect(page.locator("h1")).to_have_text("tune")
    press(page, "Delete")
    submit_dialog(page, "Delete", {"Type tune to confirm": "tune"})
    expect(page.get_by_text("No sweeps yet")).to_be_visible()
    submit(user, "true", name=best)
    visit(page, user, f"models/tune/versions/{version['version']}")
    expect(lineage).to_contain_text(f"{best}, since deleted")
    expect(lineage.get_by_role("link")).to_have_count(0)


def test_only_a_developer_cancels_a_sweep_or_deploys_a_job(page, new_page, cloud, user):
    sweep = {"name": "slow", "job": job_body(HOLD), "metric": "m", "goal": "maximize", "parallel": 1}
    user.post("sweeps", sweep | {"space": [{"option": "--lr", "low": 0.1, "high": 1, "log": True}]}).expect(
        201
    )
    submit(user, "echo weights >$ANSER_OUTPUT/model.onnx", name="done").reaches("succeeded")

    viewer = new_page()
    sign_in(viewer, cloud, user, "viewer")
    for path, words in [("sweeps/slow", "0.1 to 1, on a log scale"), ("jobs/done", "Succeeded")]:
        visit(viewer, user, path)
        expect(viewer.get_by_role("main")).to_contain_text(words)
        expect(viewer.get_by_role("button", name=re.compile("Cancel|Deploy|Delete"))).to_have_count(0)
    expect(viewer.get_by_role("link", name="Train")).to_have_count(0)
    viewer.close()

    sign_in(page, cloud, user, "developer")
    visit(page, user, "jobs/done")
    expect(button(page, "Deploy")).to_be_visible()
    press(page, "Sweeps", "link")
    expect(row(page, "slow")).to_contain_text("Running")
    look(page, "sweeps")
    press(page, "slow", "link")
    press(page, "Cancel sweep")
    submit_dialog(page, "Cancel sweep")
    expect_state(page, "Cancelled")
    expect(row(page, "The script's defaults")).to_contain_text("Cancelled")


def test_the_train_form_sends_a_folder_or_names_a_volume_or_a_bucket(page, cloud, user, cli):
    """These jobs are only submitted. They fail for want of the recipes' libraries."""
    pictures = {"cat/ü.png": random.Random(1).randbytes(3 * MIB + 1), f"dog/{'long' * 30}.png": b"bark"}
    cli.write("pets", pictures | {".DS_Store": b"hidden"})
    new_volume(user, "tables")
    user.put("secrets/aws", {"value": "made up"}).expect()
    sign_in(page, cloud, user, "developer")
    # As on plain HTTP, away from localhost.
    page.add_init_script("delete Crypto.prototype.subtle")
    visit(page, user, "jobs")

    def begin(name):
        press(page, "Train", "link")
        fill(page, SMALL | {"Job's name": name})
        field(page, "Install the recipe's libraries").uncheck()

    def submitted(name):
        press(page, "Train")
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        job = Workload(user, "jobs", name).show()
        return job["command"][3:], job["nodes"], job["setup"]

    begin("pets")
    expect(field(page, "rounds")).to_have_attribute("placeholder", "100")
    expect(field(page, "rounds")).to_have_accessible_description("Rounds of boosting")
    fill(page, {"Nodes": "2", "Target column": "left over", "learning-rate": "0.5"})
    press(page, "Train")
    expect(page.get_by_text("This is required")).to_be_in_viewport()
    field(page, "Recipe").select_option("image-classification")
    choose(page, "Choose a folder", cli.folder / "pets")
    fill(page, {"epochs": "2"})
    look(page, "train")
    with page.expect_request("**/api/v1/archives/*") as upload:
        command, nodes, setup = submitted("pets")
    assert (command, nodes) == (["image-classification", "--data=data/pets", "--epochs=2"], None)
    assert not setup.get("environment")
    copy = submit(user, "cp -r data $ANSER_OUTPUT", archive=upload.value.url.rpartition("/")[2])
    copy.reaches("succeeded")
    assert copy.output() == {f"data/pets/{path}": content for path, content in pictures.items()}

    begin("mounted")
    field(page, "Source").select_option("A volume")
    field(page, "Volume").select_option("tables")
    fill(page, {"File or folder": "/2026/churn.csv", "Nodes": "2", "Checkpoint folder": "0", "Retries": "0"})
    press(page, "Train")
    expect_error(field(page, "Target column"), "This is required")
    fill(page, {"Target column": "churn"})
    command, nodes, setup = submitted("mounted")
    assert (command, nodes) == (["xgboost", "--data=/volumes/tables/2026/churn.csv", "--target=churn"], 2)
    assert [(it["volume"], it["read_only"]) for it in setup["volumes"]] == [("tables", True)]

    begin("fetched")
    field(page, "Source").select_option("S3")
    field(page, "Secret access key").select_option("aws")
    fill(page, {"Address": "s3://ours/clicks.libsvm", "Endpoint URL": cloud.url})
    command, _, setup = submitted("fetched")
    assert command == ["xgboost", "--data=s3://ours/clicks.libsvm"]
    assert setup["secrets"] == {"AWS_SECRET_ACCESS_KEY": "aws"}
    assert setup["variables"] == {"AWS_ENDPOINT_URL": cloud.url}


@pytest.mark.training
def test_a_table_becomes_an_endpoint(page, executable, tmp_path):
    (table := tmp_path / "churn.csv").write_text(data.as_csv(data.customers()))
    with Sandbox(Cli(executable, tmp_path), sandbox_paths=environment()) as server:
        user = server.tenant()
        sign_in(page, server, user, "developer")
        visit(page, user, "train")
        choose(page, "Choose a file", table)
        fill(page, {"Target column": "churn", "Job's name": "churn", "ignore": "id", "rounds": "20"})
        field(page, "Install the recipe's libraries").uncheck()
        press(page, "Train")

        expect_state(page, re.compile("Succeeded|Failed"), timeout=TRAINING_PATIENCE * 1000)
        Workload(user, "jobs", "churn").reaches("succeeded")
        expect(figure(page, "auc")).to_contain_text("0.9")
        expect(part(page, "Metrics").locator(".curve path").first).to_be_visible()
        look(page, "job-trained")
        press(page, "Deploy")
        submit_dialog(page, "Deploy")
        young = {"age": 19, "spend": 1900, "city": "Oslo", "plan": "basic"}
        found = predict(user, "churn", [young, young | {"age": 79, "spend": 10}])
        assert [it["label"] for it in found] == ["yes", "no"]

        visit(page, user, "models/churn/versions/1")
        expect(part(page, "Lineage")).to_contain_text(re.compile("recipe:xgboost@.*data/churn.csv.*sha256:"))
