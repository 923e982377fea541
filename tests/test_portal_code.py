"""The portal's pages for models that run code: handlers, servers, the chat and batches."""

import json
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import look, sign_in
from support.cli import Cli
from support.drivers import Sandbox
from support.pages import (
    button,
    choose,
    detail,
    expect_error,
    field,
    figure,
    fill,
    output,
    part,
    press,
    run,
    snippet,
    submit_dialog,
    try_dialog,
    visit,
)
from support.waiting import until
from support.workloads import Workload, new_volume

MARKUP = "<img src=x onerror=alert(1)>"
HANDLER = f"""
import os

class Model:
    def load(self):
        print("loaded {MARKUP}", flush=True)

    def predict(self, inputs):
        print("got", *(f"{{name}}:{{it.dtype}}" for name, it in inputs.items()), flush=True)
        return inputs | {{"y": inputs["x"] * int(os.environ["FACTOR"])}}
"""
BROKEN_HANDLER = f"def check():\n    raise ValueError('{MARKUP}')\n\ncheck()\n"
# The portal sends no field of the fake's own, so a system prompt carries it.
CHAT_SERVER = """
import json, os
import openai_server

class Handler(openai_server.Handler):
    def stream(self, events):
        first = self.asked["messages"][0]["content"]
        self.fake = json.loads(first) if first.startswith("{") else {}
        super().stream(events)

openai_server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server"))) as server:
        yield server


@pytest.fixture
def user(page, cloud, new_user):
    user = new_user(cloud.plan("prepaid", "0", input_tokens="0.000002", output_tokens="0.00001"))
    user.credit("1")
    sign_in(page, cloud, user)
    visit(page, user, "models")
    yield user
    for name in user.names("endpoints"):
        user.delete(f"endpoints/{name}").expect(204)


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def test_a_handler_is_deployed_called_followed_and_run_over_a_file(page, user, tmp_path):
    local = dict.fromkeys([".env", "__pycache__/handler.pyc", "env/pyvenv.cfg", "env/lib/site.py"], "")
    folder = write(tmp_path / "triple", {"handler.py": HANDLER, "data/notes.txt": "kept"} | local)
    dialog = page.get_by_role("dialog")
    choose(page, "Choose a folder", folder)
    expect(field(dialog, "Engine")).to_contain_text("Python handler")
    press(dialog, "Environment, variables and volumes")
    press(dialog, "Add variable")
    fill(dialog, {"Name of variable 1": "FACTOR", "Value of variable 1": "3"})
    press(dialog, "Upload")
    submit_dialog(page, "Deploy")
    (version,) = user.items("models/triple/versions")
    assert {file["path"] for file in version["files"]} == {"handler.py", "data/notes.txt"}
    expect(detail(page, "Engine")).to_have_text("Python handler")
    expect(page.get_by_role("tab")).to_have_text(["Overview", "Playground", "Code", "Log", "Rollout"])

    press(page, "Playground", "tab")
    inputs = field(page, "Inputs")
    for text, error in [
        ("[1, 2]", "Write a JSON object"),
        ('{"x": [1, "two"]}', 'In "x": Each value must be a number'),
        ('{"x": {"datatype": "REAL", "data": [1]}}', "REAL is not a datatype"),
    ]:
        inputs.fill(text)
        press(page, "Run")
        expect_error(inputs, error)
    inputs.fill('{"z": [1]}')
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("KeyError")
    small = {"datatype": "UINT8", "data": [7]}
    inputs.fill(json.dumps({"x": [[2**53 + 1]], "f": [1.0], "b": [True], "s": ["a: {b}"], "u": small}))
    press(page, "Run")
    expect(output(page, "y")).to_have_text(f"[[{3 * (2**53 + 1)}]]")
    expect(output(page, "s")).to_have_text('["a: {b}"]')
    look(page, "handler-playground")

    press(page, "Log", "tab")
    log = page.get_by_role("log")
    expect(log).to_contain_text(f"loaded {MARKUP}")
    expect(log).to_contain_text("got x:int64 f:float32 b:bool s:object u:uint8")
    user.predict("triple", {"inputs": {"x": [1], "later": [2]}}).expect()
    expect(log).to_contain_text("later:int64")

    press(page, "Run a batch", "link")
    rows = "".join(json.dumps({"id": f"row-{x}", "x": x}) + "\n" for x in range(3))
    choose(page, "Choose a file", write(tmp_path, {"rows.jsonl": rows}) / "rows.jsonl")
    fill(page, {"Columns to keep": "id", "Job's name": "scores", "Scratch disk": "64 MiB"})
    look(page, "batch-form")
    press(page, "Run batch")
    expect(page.locator("h1")).to_have_text("scores")
    (job := Workload(user, "jobs", "scores")).reaches("succeeded")
    results = map(json.loads, job.output()["results.jsonl"].splitlines())
    assert [(it["id"], it["y"]) for it in results] == [("row-0", 0), ("row-1", 3), ("row-2", 6)]

    visit(page, user, "models/triple")
    choose(page, "Choose files", write(tmp_path, {"handler.py": BROKEN_HANDLER}) / "handler.py")
    expect(field(dialog, "Value of variable 1")).to_have_value("3")
    press(dialog, "Upload")
    press(dialog, "Deploy")
    traceback = dialog.get_by_role("alert").locator("pre")
    expect(traceback).to_contain_text(f"ValueError: {MARKUP}")
    assert "in check\n    raise ValueError" in traceback.inner_text()
    look(page, "handler-refused")


def test_a_chat_streams_stops_and_explains_refusals(page, user, tmp_path):
    fake = Path(__file__).parent / "support/openai_server.py"
    dialog = page.get_by_role("dialog")
    choose(page, "Choose files", [write(tmp_path, {"chat.py": CHAT_SERVER}) / "chat.py", fake])
    field(dialog, "Engine").select_option("own")
    field(dialog, "It speaks OpenAI's protocol").check()
    try_dialog(page, "Upload", {"Name": "parrot", "Command": "python3 chat.py"})
    expect(field(dialog, "Price")).to_contain_text("$2.00 per million input tokens")
    expect(field(dialog, "Price")).to_contain_text("$10.00 per million output tokens")
    submit_dialog(page, "Deploy")
    press(page, "Playground", "tab")
    message, reply, alert = field(page, "Message"), figure(page, "Reply").last, page.get_by_role("alert")

    def say(text, **options):
        expect(button(page, "Send")).to_be_enabled()
        fill(page, {name.replace("_", " ").capitalize(): value for name, value in options.items()})
        message.fill(text)
        message.press("Enter")

    say(MARKUP, system_prompt="Be brief.")
    expect(reply).to_have_text(f"{MARKUP}5 input tokens, 3 output tokens.")
    say("one two three four", max_tokens="2")
    expect(reply).to_have_text(
        "one two12 input tokens, 2 output tokens. It was cut at the most tokens allowed."
    )
    look(page, "chat")
    meters = user.meters()
    assert (meters["input_tokens"], meters["output_tokens"]) == (17, 5)

    press(page, "New chat")
    say("hello", system_prompt='{"show": true}', temperature="0.5")
    expect(reply).to_contain_text("1 output token.")
    asked = json.loads(reply.locator("p").first.text_content())["request"]
    assert ([it["role"] for it in asked["messages"]], asked["temperature"]) == (["system", "user"], 0.5)

    say("one two three four", system_prompt='{"hold_after": 2}', max_tokens="50")
    expect(reply).to_have_text("one twoWriting…")
    press(page, "Stop")
    expect(reply).to_contain_text("one twoStopped.")
    until(lambda: "hung up on" in user.get("endpoints/parrot/logs").text, "the server is hung up on")
    say("five six seven", system_prompt='{"break_after": 1}')
    expect(reply).to_have_text("fiveThis reply is not whole.")
    expect(alert).to_be_visible()

    press(page, "Code", "tab")
    assert run(user, sys.executable, "-c", snippet(page, "Python")) == "Why do geese fly in a V?"
    assert json.loads(run(user, "bash", "-c", snippet(page, "curl")))["usage"]["completion_tokens"] == 7

    press(page, "Playground", "tab")
    say("too dear", max_tokens="200000")
    expect(alert).to_contain_text("This cannot be paid for")
    expect(message).to_have_value("too dear")
    look(page, "chat-refused")
    user.update(limits={"tokens_per_minute": 1})
    say("this empties the bucket", max_tokens="50")
    expect(reply).to_contain_text("4 output tokens.")
    say("too soon")
    expect(alert).to_contain_text(re.compile(r"A limit has been reached.*Try again in \d"))
    expect(figure(page, "Reply")).to_have_count(1)


def test_a_server_needs_no_files_and_shows_how_it_is_called(page, user):
    new_volume(user, "site", {"up.txt": b"all is well"})
    user.put("secrets/folder", {"value": "/volumes/site"}).expect()
    dialog = page.get_by_role("dialog")
    press(page, "Add a server")
    field(dialog, "Engine").select_option("vLLM")
    try_dialog(page, "Add", {"Name": "site", "Arguments": "owner/model --chat-template 'a b"})
    expect_error(field(dialog, "Arguments"), "is not closed")
    try_dialog(page, "Add", {"Arguments": """owner/model --x='{"a": 1}' "b \\"c\\"" d\\ e"""})
    expect(button(dialog, "Deploy")).to_be_visible()
    (preset,) = user.items("models/site/versions")
    assert preset["program"]["command"] == ["owner/model", '--x={"a": 1}', 'b "c"', "d e"]

    visit(page, user, "models/site")
    press(page, "Add a server")
    expect(field(dialog, "Arguments")).to_have_value("""owner/model '--x={"a": 1}' 'b "c"' 'd e'""")
    field(dialog, "Engine").select_option("own")
    press(dialog, "Add")
    expect_error(field(dialog, "Command"), "required")
    for step in ["Environment, variables and volumes", "Add secret", "Add volume"]:
        press(dialog, step)
    command = "python3 -m http.server $PORT --bind 127.0.0.1 --directory $FOLDER"
    fill(dialog, {"Command": command, "Port": "8123", "Health path": "/up.txt", "Name of secret 1": "FOLDER"})
    look(page, "server-add")
    press(dialog, "Add")
    expect(detail(part(page, "Program"), "Command")).to_have_text(command)
    press(dialog, "Limits and labels")
    expect(field(dialog, "Request timeout")).to_be_visible()
    expect(field(dialog, "Batch requests")).to_have_count(0)
    submit_dialog(page, "Deploy")

    expect(page.get_by_role("tab")).to_have_text(["Overview", "Code", "Log", "Rollout"])
    expect(page.get_by_role("main")).not_to_contain_text(re.compile("batch", re.IGNORECASE))
    press(page, "Code", "tab")
    expect(page.get_by_text("/servers/site/up.txt")).not_to_have_count(0)
    assert run(user, "bash", "-c", snippet(page, "curl")) == "all is well"
    assert run(user, sys.executable, "-c", snippet(page, "Python")) == "200 all is well\n"
    look(page, "server-code")
    visit(page, user, "models/site/versions/2")
    expect(detail(page, "Secrets")).to_have_text("FOLDER from folder")
    look(page, "server-version")
