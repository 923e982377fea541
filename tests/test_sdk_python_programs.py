"""The Python clients' handlers, framework files, servers and batches."""

from contextlib import closing

import numpy as np
import pytest

from support import sdk_python
from support.batches import deploy_handler, lines, parsed
from support.drivers import only_on
from support.sdk_python import errors
from support.sdk_python_proxy import Proxy, cut_reply
from support.servers import log, tidied, wait_for_log
from support.workloads import SMALL, new_volume

pytestmark = only_on("sandbox")
connect = sdk_python.connect
ECHO = b"""
class Model:
    def predict(self, inputs):
        if "lines" in inputs:
            print("\\n".join(map(str, range(inputs["lines"][0]))), flush=True)
        return inputs
"""


@pytest.fixture
def client(connect, user):
    with tidied(user):
        yield connect(user)


def sent(client, model):
    (version,) = client.api.list_versions(model)
    return version.engine, {it.path: it.sha256 for it in version.files}


def test_a_handlers_folder_goes_as_the_command_line_sends_it(client, anser):
    kept = {"handler.py": ECHO, "model.onnx": b"", "tokenizer.json": b"{}", "lib/more.py": b""}
    local = dict.fromkeys([".env", "lib/__pycache__/more.pyc", "env/pyvenv.cfg", "env/bin/python"], b"")
    anser.write("ours", kept | local)
    anser.ok("deploy", "ours", "--name", "theirs")

    endpoint = client.deploy(anser.folder / "ours")

    assert sent(client, "ours") == sent(client, "theirs") and sent(client, "ours")[1].keys() == kept.keys()
    assert endpoint.engine == "python" and endpoint.signature.open_inputs
    inputs = {"n": np.array([[1, 2]], np.uint8), "text": ["żółć"], "raw": np.array([b"\xff\0"], object)}
    answer = client.infer("ours", inputs)
    assert answer["n"].dtype == np.uint8
    assert [it.tolist() for it in answer.values()] == [[[1, 2]], ["żółć"], [b"\xff\0"]]


def test_a_frameworks_file_keeps_its_ending_and_brings_its_partner(client, cli):
    names = [
        "a.PT2",
        "b.caffemodel",
        "deploy.prototxt",
        "c.pdmodel",
        "c.pdiparams",
        "d.py",
        "requirements.txt",
    ]
    names += ["tf/saved_model.pb", "tf/variables/v"]
    cli.write(".", dict.fromkeys(names, b"x"))

    def uploaded(name):
        files = sdk_python.anser._model_files.find(cli.folder / name)
        version = client.api.upload_version("framework", files, program={"install": False})
        assert version.program.install is False
        return [version.engine, *sorted(it.path for it in version.files)]

    assert uploaded("a.PT2") == ["pytorch", "model.pt2"]
    assert uploaded("b.caffemodel") == ["caffe", "model.caffemodel", "model.prototxt"]
    assert uploaded("c.pdmodel") == ["paddle", "model.pdiparams", "model.pdmodel"]
    assert uploaded("d.py") == ["python", "handler.py", "requirements.txt"]
    assert uploaded("tf/saved_model.pb") == ["tensorflow", "saved_model.pb", "variables/v"]


def test_a_server_needs_no_files_and_a_commands_file_keeps_its_name(client, user, tmp_path):
    (tmp_path / "page.html").write_text("served")
    program = {"command": ["sh", "-c", "exec python3 -m http.server $PORT"], "health_path": "/"}

    assert client.deploy(name="bare", program=program).engine == "server"
    client.deploy(tmp_path / "page.html", program=program)

    assert user.get("/servers/page/page.html").text == "served"
    with pytest.raises(TypeError, match="a name"):
        client.deploy(program=program)


def test_an_endpoints_log_that_has_lost_its_start_goes_on_at_the_same_byte(client, connect, user):
    deploy_handler(user, "echo", ECHO)
    client.infer("echo", {"lines": [100_000]})
    wait_for_log(user, "echo", "99999")

    with closing(Proxy(user.server).open()) as proxy:
        proxy.fail("logs", cut_reply(5000))
        resumed = "".join(connect(user, proxy).logs("echo", kind="endpoint"))

    assert "] 0\n" not in resumed and resumed == log(user, "echo")


def test_a_batch_takes_a_file_a_folder_or_a_volume_though_git_ignores_them(client, user, cli):
    deploy_handler(user, "echo", ECHO)
    rows, output = [{"id": 1, "text": "é"}, {"id": 2, "text": ""}], cli.folder / "out.jsonl"
    cli.write("rows", {".gitignore": b"*", "a.jsonl": lines(rows), "b/c.jsonl": lines(rows)})
    volumes = new_volume(user, "rows", {"a.jsonl": lines(rows[:1])})

    def results(data, **setup):
        job = client.batch("echo", data, keep=["id"], output=output, install=False, setup=SMALL | setup)
        assert job.state == "succeeded"
        return parsed(output.read_bytes())

    assert results(cli.folder / "rows/a.jsonl") == rows
    assert results(cli.folder / "rows") == 2 * rows
    assert results("/volumes/rows/a.jsonl", volumes=volumes) == rows[:1]
    with pytest.raises(FileNotFoundError):
        results(cli.folder / "missing.jsonl")


def test_a_batch_that_fails_still_saves_its_results(client, user, tmp_path):
    deploy_handler(user, "echo", ECHO)
    (tmp_path / "bad.jsonl").write_text("nonsense")

    with pytest.raises(errors.JobFailedError):
        client.batch("echo", tmp_path / "bad.jsonl", output=tmp_path / "out.jsonl", setup=SMALL)

    assert "not JSON" in parsed((tmp_path / "out.jsonl").read_bytes())[0]["error"]
