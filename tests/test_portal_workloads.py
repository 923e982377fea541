"""The portal's jobs, workspaces, VMs, volumes and secrets, in Chromium against real workloads."""

import re
import tarfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import archives
from support.browser import look, sign_in
from support.cli import Cli
from support.drivers import Hypervised, Sandbox
from support.pages import button, download, expect_error, field, fill, press, submit_dialog, visit
from support.vms import Vm, new_key
from support.waiting import until
from support.workloads import HOLD, MIB, Workload, new_volume, submit

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# It goes on as the test puts files into its volume.
TRAINING = f"""after() {{ until [ -e /data/$1 ]; do sleep 0.1; done; }}
echo '{MARKUP}'
printf '10%%\\r\\033[32m100%%\\033[0m\\n'
echo "token $TOKEN, rate $RATE, $(cat /data/rows.csv)"
after first; seq -f 'step %g' 6000
after second; echo finished; echo weights >$ANSER_OUTPUT/model.txt"""
AT_END = "it => it.scrollHeight - it.scrollTop - it.clientHeight < 2"


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server"))) as server:
        yield server


@pytest.fixture
def hypervised(executable, tmp_path):
    with Hypervised(Cli(executable, tmp_path), stop_grace="10s") as server:
        yield server


def follow(page, name):
    press(page.get_by_role("main"), name, "link")


def confirm_by_typing(page, verb, name):
    submit_dialog(page, verb, {f"Type {name} to confirm": name})


def expect_state(page, state):
    expect(page.locator("h1 + .status")).to_have_text(state)


def files_in(archive):
    with tarfile.open(archive) as tar:
        return {it.name.removeprefix("./"): tar.extractfile(it).read() for it in tar if it.isfile()}


def test_a_job_gets_a_secret_and_a_volume_and_its_log_arrives_as_text(page, cloud, new_user):
    prices = [{"meter": "cpu_hours", "unit_price": "0.40"}, {"meter": "gpu_hours", "unit_price": "3"}]
    user = new_user(cloud.plan_with(payment="postpaid", prices=prices, preemptible_discount_percent=50))
    sign_in(page, cloud, user, "developer")
    dialog = page.get_by_role("dialog")

    visit(page, user, "secrets")
    press(page, "Add secret")
    fill(dialog, {"Name": "tracker", "Value": "outdated"})
    look(page, "secret-add")
    submit_dialog(page, "Add secret")
    press(page.get_by_role("row", name="tracker"), "Replace")
    expect(field(dialog, "Value")).to_have_value("")
    fill(dialog, {"Value": "hunter2"})
    submit_dialog(page, "Replace")
    look(page, "secrets")
    assert "hunter2" not in page.content()
    press(page, "Add secret")
    fill(dialog, {"Name": "tracker", "Value": "by mistake"})
    press(dialog, "Add secret")
    expect_error(field(dialog, "Name"), "There is one of this name")

    visit(page, user, "volumes")
    press(page, "Create volume")
    fill(dialog, {"Name": "datasets", "Size": "32 MiB"})
    look(page, "volume-create")
    submit_dialog(page, "Create volume")
    expect(page.get_by_role("row", name="datasets")).to_contain_text("32 MiB")
    look(page, "volumes")

    def put(name, content=b""):
        user.put("volumes/datasets/files", archives.pack({name: content})).expect(204)

    put("rows.csv", b"1,2,3")
    visit(page, user, "jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    follow(page, "Run a job")
    fill(page, {"Command": TRAINING, "Name": "churn", "Cores": "0.5", "Memory": "1 TiB"})
    field(page, "GPU type").select_option("pretend")
    fill(page, {"GPUs": "0.5", "Scratch disk": "64 MiB", "Time limit": "30", "Image": "no image"})
    price = page.get_by_role("group", name="Price")
    expect(price).to_contain_text("$1.70 per hour")
    field(page, "Preemptible").check()
    expect(price).to_contain_text("$0.85 per hour")
    for noun in ["variable", "secret", "volume"]:
        press(page, f"Add {noun}")
    fill(page, {"Name of variable 1": "RATE", "Value of variable 1": "0.01"})
    fill(page, {"Name of secret 1": "TOKEN", "Path of volume 1": "/data"})
    press(page, "Run job")
    expect_error(field(page, "Memory"), "No machine has that much")
    fill(page, {"Memory": "128 MiB"})
    press(page, "Run job")
    expect_error(field(page, "Image"), "Write an image as")
    look(page, "job-submit")
    fill(page, {"Image": ""})
    press(page, "Run job")

    log = page.get_by_role("log")
    expect(log).to_contain_text("token hunter2, rate 0.01, 1,2,3")
    assert log.text_content().splitlines()[:2] == [MARKUP, "100%"]
    expect(log.locator("*")).to_have_count(0)
    expect_state(page, "Running")
    look(page, "job-running")
    job = Workload(user, "jobs", "churn").show()
    assert (job["preemptible"], job["setup"]["gpu"], job["setup"]["memory_bytes"]) == (True, 0.5, 128 * MIB)

    put("first")
    expect(log).to_contain_text("step 6000")
    assert log.evaluate(AT_END) and MARKUP not in log.text_content()
    log.evaluate("it => it.scrollTo(0, 100)")
    expect(button(page, "Go to the end")).to_be_visible()
    put("second")
    expect(button(page, "Show new lines")).to_be_visible()
    assert log.evaluate("it => it.scrollTop") == 100
    press(page, "Show new lines")
    expect(log).to_contain_text("finished")
    assert log.evaluate(AT_END)
    expect_state(page, "Succeeded")
    assert MARKUP in download(page, "Download log").path().read_text()
    assert files_in(download(page, "Download output").path()) == {"model.txt": b"weights\n"}

    visit(page, user, "volumes")
    press(page, "Download")
    fill(dialog, {"File or folder": "absent"})
    press(dialog, "Download")
    expect_error(field(dialog, "File or folder"), "Cannot read 'absent'")
    fill(dialog, {"File or folder": "rows.csv"})
    assert files_in(download(page, "Download", dialog).path()) == {"rows.csv": b"1,2,3"}
    press(page, "Delete")
    confirm_by_typing(page, "Delete", "datasets")
    expect(page.get_by_text("No volumes yet")).to_be_visible()
    visit(page, user, "secrets")
    press(page, "Delete")
    submit_dialog(page, "Delete")
    expect(page.get_by_text("No secrets yet")).to_be_visible()


def test_a_job_says_why_it_waits_or_ended_and_only_a_developer_cancels_it(page, new_page, cloud, user):
    failed = submit(user, "echo 'no such column: age' >&2; exit 3", name="features").reaches("failed")
    holder = submit(user, HOLD, name="finetune", gpu=1, volumes=new_volume(user, "checkpoints")).holds()
    reason = submit(user, "python3 evaluate.py --split test", name="evaluate", gpu=1).waits()
    user.put("secrets/tracker", {"value": "hunter2"}).expect()

    viewer = new_page()
    sign_in(viewer, cloud, user, "viewer")
    for path, words in [("jobs/finetune", "ready"), ("volumes", "checkpoints"), ("secrets", "tracker")]:
        visit(viewer, user, path)
        expect(viewer.get_by_role("main")).to_contain_text(words)
        changes = re.compile("Cancel|Create|Add|Replace|Delete")
        expect(viewer.get_by_role("main").get_by_role("button", name=changes)).to_have_count(0)
    visit(viewer, user, "jobs/_new")
    expect(viewer.get_by_role("heading", name="Page not found")).to_be_visible()
    viewer.close()

    sign_in(page, cloud, user, "developer")
    visit(page, user, "jobs")
    expect(page.get_by_role("row", name="finetune")).to_contain_text("Running")
    look(page, "jobs")
    follow(page, "evaluate")
    expect(page.get_by_role("status").filter(has_text="Waiting in the queue")).to_contain_text(reason[1:])
    follow(page, "Jobs")
    follow(page, "features")
    expect(page.get_by_role("alert")).to_contain_text(failed["reason"][1:])
    expect(page.get_by_role("log")).to_contain_text("no such column: age")
    look(page, "job-failed")

    follow(page, "Jobs")
    follow(page, "finetune")
    press(page, "Cancel job")
    submit_dialog(page, "Cancel job")
    expect_state(page, "Cancelled")
    expect(page.get_by_role("log")).to_contain_text("terminated")
    press(page, "Delete")
    submit_dialog(page, "Delete")
    expect(page.get_by_role("row", name="features")).to_be_visible()
    expect(page.get_by_role("row", name="finetune")).to_have_count(0)
    user.get(holder.path).problem(404, "not_found")

    visit(page, user, "jobs/finetune")
    expect(page.get_by_role("alert")).to_contain_text("There is no job named")
    visit(page, user, "vms/_new")
    expect(page.get_by_text("This server offers no virtual machines")).to_be_visible()


def test_a_workspace_with_a_new_environment_opens_jupyterlab_in_a_tab_of_its_own(page, cloud, user):
    sign_in(page, cloud, user, "developer")
    dialog = page.get_by_role("dialog")
    visit(page, user, "workspaces")
    follow(page, "Create workspace")
    fill(page, {"Name": "lab", "Home folder": "64 MiB", "Memory": "1 GiB", "Scratch disk": "64 MiB"})

    press(page, "New environment")
    requirements = f"--no-index\n--find-links {cloud.wheels}\ngosling"
    fill(dialog, {"Name": "birds", "Requirements": requirements, "Size": "128 MiB"})
    look(page, "environment-create")
    press(dialog, "Build environment")
    expect(dialog.get_by_role("log")).to_contain_text("Successfully installed gosling")
    expect(dialog).to_contain_text("Ready to use")
    look(page, "environment-build")
    submit_dialog(page, "Done")
    expect(field(page, "Environment").locator(":checked")).to_have_text("birds")
    look(page, "workspace-create")
    press(page, "Create workspace")

    expect_state(page, "Running")
    workspace = Workload(user, "workspaces", "lab")
    assert workspace["setup"]["environment"] == "birds"
    with page.context.expect_page() as opened:
        press(page, "Open JupyterLab")
    lab = opened.value
    expect(lab.locator(".jp-Launcher")).to_be_visible()
    assert urlsplit(lab.url).hostname.endswith(".localhost") and lab.evaluate("window.opener") is None
    lab.close()
    expect(page.get_by_text("anser ssh lab")).to_be_visible()
    look(page, "workspace")

    def stop():
        press(page, "Stop")
        submit_dialog(page, "Stop")
        expect(button(page, "Start")).to_be_visible()

    stop()
    press(page, "Start")
    expect(dialog.get_by_role("group", name="Price")).to_contain_text("per hour")
    look(page, "workspace-start")
    submit_dialog(page, "Start")
    expect_state(page, "Running")
    log = page.get_by_role("log")
    until(lambda: log.text_content().count("is running at") == 2, "the log has the second start")
    follow(page, "Workspaces")
    expect(page.get_by_role("row", name="lab")).to_contain_text("birds")
    look(page, "workspaces")
    stop()
    press(page, "Delete")
    confirm_by_typing(page, "Delete", "lab")
    expect(page.get_by_text("No workspaces yet")).to_be_visible()

    page.get_by_role("tab", name="Environments").click()
    expect(page.get_by_role("row", name="birds")).to_contain_text("Ready")
    look(page, "environments")
    press(page, "Delete")
    submit_dialog(page, "Delete")
    expect(page.get_by_text("No environments yet")).to_be_visible()


@pytest.mark.vm
def test_a_vm_is_created_and_takes_a_command_at_its_console(page, hypervised, tmp_path):
    user, key = hypervised.tenant(), new_key(tmp_path)
    sign_in(page, hypervised, user, "developer")
    visit(page, user, "vms")
    follow(page, "Create VM")
    fill(page, {"Name": "trial", "Disk": "128 MiB", "Memory": "256 MiB", "SSH public keys": key.read_text()})
    press(page, "Create VM")
    expect_error(field(page, "SSH public keys"), "That is a private key")
    fill(page, {"SSH public keys": key.with_suffix(".pub").read_text()})
    look(page, "vm-create")
    press(page, "Create VM")
    expect_state(page, "Running")
    look(page, "vm")

    press(page, "Boot log", "tab")
    expect(page.get_by_role("log")).to_contain_text("GUEST-READY")
    look(page, "vm-log")
    press(page, "Console", "tab")
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    page.locator(".xterm").click()
    page.keyboard.type("printf '\\033[38;2;255;200;0m%sth\\033[0m\\n' $((6 * 7))\n")
    expect(page.locator(".xterm-rows").get_by_text("42th")).to_have_css("color", "rgb(255, 200, 0)")
    look(page, "vm-console")
    vm = Vm(user, "trial")
    assert vm.sh("hostname") == "trial"

    press(page, "Snapshots", "tab")
    press(page, "Take snapshot")
    fill(page.get_by_role("dialog"), {"Name": "fresh"})
    submit_dialog(page, "Take snapshot")
    snapshot = page.get_by_role("row", name="fresh")
    expect(snapshot).to_contain_text("128 MiB")
    press(page, "Reboot")
    submit_dialog(page, "Reboot")
    until(lambda: vm.log.count("GUEST-READY") == 2, "it has booted again")
    press(page, "Stop")
    submit_dialog(page, "Stop")
    press(snapshot, "Restore")
    confirm_by_typing(page, "Restore", "trial")
    expect(page.get_by_text("Its disk was restored from fresh")).to_be_visible()
    look(page, "vm-snapshots")
    press(snapshot, "Delete")
    submit_dialog(page, "Delete")
    expect(page.get_by_text("No snapshots yet")).to_be_visible()

    follow(page, "Virtual machines")
    expect(page.get_by_role("row", name="trial")).to_contain_text("Stopped")
    look(page, "vms")
    press(page, "Delete")
    confirm_by_typing(page, "Delete", "trial")
    expect(page.get_by_text("No virtual machines yet")).to_be_visible()
