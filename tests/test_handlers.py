"""Python handlers: a class in handler.py, served from the tenant's sandbox in every protocol."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest

from support import handlers, procfs, rpc, servers
from support.drivers import only_on
from support.handlers import PUPPET, deploy, evaluate, scale, triton_infer, try_deploy
from support.load import Load
from support.servers import log, on_containers, wait_for_log
from support.tensors import (
    DTYPES,
    answer,
    assert_identical,
    binary_request,
    extremes,
    outputs,
    request,
    tensor,
)
from support.waiting import until
from support.workloads import MIB, new_volume

in_sandbox = only_on("sandbox")
ROW = request([[1, 2]])
TYPED_OUTPUTS = """
    outputs = {
        "real": (np.float32, [None]),
        "small": ("uint8", [1]),
        "half": "bf16",
        "text": (str, [-1]),
    }
"""
TYPED_ANSWER = {"real": [0.5], "small": [7], "half": [1.01], "text": ["gęś"]}


@pytest.fixture(scope="module")
def shared(cloud):
    """A tenant with the endpoints `declared`, `bare` and `puppet`."""
    with servers.tidied(cloud.tenant()) as tenant:
        deploy(tenant, "declared", scale(2))
        deploy(tenant, "bare", scale(2, declared=False))
        deploy(tenant, "puppet", PUPPET)
        yield tenant


@pytest.fixture(scope="module")
def typed(shared):
    """Calls a handler that declares its outputs, and has it return these."""
    deploy(shared, "typed", PUPPET + TYPED_OUTPUTS)
    return lambda result: evaluate(shared, "typed", repr(result))


def deploy_holdable(tenant, source):
    """Deploys the endpoint `m`, so that `tenant.infer_together` can freeze its handler."""
    others = handlers.processes(tenant.server)
    endpoint = deploy(tenant, "m", source, latency_target_ms=30_000, max_replicas=1)
    (tenant.worker,) = handlers.processes(tenant.server) - others
    return endpoint


def replicas(tenant):
    return tenant.get("endpoints/m").expect()["ready_replicas"]


def value_of(tenant, endpoint, expression):
    return answer(evaluate(tenant, endpoint, f"{{'y': [{expression}]}}"))[0]


@on_containers
@pytest.mark.parametrize("endpoint", ["declared", "bare"])
def test_every_protocol_reaches_a_handler(shared, cli, endpoint):
    x, doubled = [[0.5, 2], [3, 4]], [[1, 4], [6, 8]]

    for protocol in ["http", "grpc"]:
        result = triton_infer(protocol, shared, endpoint, {"x": np.array(x, np.float32)})
        assert_identical(result.as_numpy("y"), np.array(doubled, np.float32))
    assert answer(shared.infer(endpoint, request(x))) == doubled
    assert shared.predict(endpoint, {"inputs": {"x": x}}).expect()["outputs"]["y"] == doubled
    predictions = shared.predict(endpoint, {"instances": [{"x": row} for row in x]}).expect()["predictions"]
    assert predictions == [{"y": row, "rows": 2} for row in doubled]
    reply = cli.acting_as(shared).json("infer", endpoint, "--data", json.dumps({"x": x}))
    assert np.ravel(reply["outputs"][0]["data"]).tolist() == [1, 4, 6, 8]


@in_sandbox
def test_declarations_are_shown_and_enforced(shared):
    metadata = shared.get("/v2/models/declared").expect()
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
    assert [output["name"] for output in metadata["outputs"]] == ["y", "rows"]
    assert "x" in shared.infer("declared", request([[1, 2, 3]])).error(400)

    assert shared.get("endpoints/bare").expect()["engine"] == "python"
    assert shared.get("/v2/models/bare").expect()["inputs"] == []
    assert answer(shared.infer("bare", request([[1, 2, 3]], "INT8"))) == [[2, 4, 6]]
    assert list(outputs(shared.infer("bare", ROW | {"outputs": [{"name": "rows"}]}))) == ["rows"]


@in_sandbox
@pytest.mark.parametrize("datatype", DTYPES)
def test_each_datatype_arrives_and_returns_exactly(shared, datatype):
    values = extremes(datatype)
    # A handler sees BF16 as float32.
    expected = values.astype(np.float32) if datatype == "BF16" else values

    assert_identical(outputs(shared.infer("puppet", *binary_request(values, datatype)))["x"], expected)
    with rpc.Rpc(shared) as connection:
        assert_identical(
            rpc.outputs(connection.infer(rpc.request("puppet", values, datatype)))["x"], expected
        )


@in_sandbox
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors_pass(shared, shape):
    assert outputs(shared.infer("puppet", request(np.ones(shape))))["x"].shape == shape


@in_sandbox
@pytest.mark.parametrize(
    "data, datatype", [([1, 2], "INT64"), ([1, 2.5], "FP32"), ([True], "BOOL"), (["honk"], "BYTES")]
)
def test_values_without_a_stated_type_get_the_natural_one(shared, cli, data, datatype):
    (output,) = cli.acting_as(shared).json("infer", "puppet", "--data", json.dumps(data))["outputs"]

    assert (output["name"], output["datatype"], output["data"]) == ("input", datatype, data)


@in_sandbox
@pytest.mark.parametrize(
    "value, expected",
    [
        ("[[1, 2]]", np.array([[1, 2]])),
        ("0.5", np.array(0.5)),
        ("np.float16(2)", np.array(2, np.float16)),
        ("True", np.array(True)),
        ("'gęś'", np.array("gęś", object)),
        ("[b'ends in\\0', 'text']", np.array(["ends in\0", "text"], object)),
        ("np.array([['a'], ['bc']])", np.array([["a"], ["bc"]], object)),
        ("np.array([1, 2], object)", np.array([1, 2])),
        ("np.arange(4).reshape(2, 2).T", np.array([[0, 2], [1, 3]])),
        ("np.array([1], '>i4')", np.array([1], np.int32)),
        ("np.array([0, 7], 'u1').view(bool)", np.array([False, True])),
    ],
)
def test_an_output_may_be_anything_like_an_array(shared, value, expected):
    assert_identical(outputs(evaluate(shared, "puppet", f"{{'y': {value}}}"))["y"], expected)


@in_sandbox
@pytest.mark.parametrize(
    "code, words",
    [
        ("[1]", "must return a dict of arrays, not list"),
        ("None", "not NoneType"),
        ("{}", "1 to 1024 outputs"),
        ("{1: [1]}", "name must be text"),
        ("{'y' * 256: [1]}", "name must be text"),
        ("{'y': None}", "holds NoneType"),
        ("{'y': ['a', 1]}", "only numbers or only strings"),
        ("{'y': [[1], [1, 2]]}", "not a rectangular array"),
        ("{'y': [1j]}", "complex128"),
        ("{'y': np.empty((0, 1 << 50), 'u1')}", "too large"),
        ("{'y': np.broadcast_to(0, (1 << 40,))}", "over the limit"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("throw(KeyboardInterrupt)", "KeyboardInterrupt"),
        ("throw(ValueError('é' * 5000 + '\\ud800'))", "ValueError: ééé"),
    ],
)
def test_a_mistake_in_predict_fails_that_request_and_keeps_the_process(shared, code, words):
    started = value_of(shared, "puppet", "vars(self).setdefault('started', time.time())")

    assert words in evaluate(shared, "puppet", code).error(400)

    assert value_of(shared, "puppet", "self.started") == started


@in_sandbox
def test_declared_outputs_are_cast_and_others_left_out(typed):
    found = outputs(typed(TYPED_ANSWER | {"extra": [1]}))

    assert list(found) == list(TYPED_ANSWER)
    for name, datatype in {"real": "FP32", "small": "UINT8", "half": "BF16", "text": "BYTES"}.items():
        assert_identical(found[name], np.array(TYPED_ANSWER[name], DTYPES[datatype]))


@in_sandbox
@pytest.mark.parametrize(
    "result, words",
    [
        ({"real": [1]}, "did not return the declared output 'small'"),
        (TYPED_ANSWER | {"small": [256]}, "does not fit UINT8"),
        (TYPED_ANSWER | {"small": [0.5]}, "is FP64, but is declared as UINT8"),
        (TYPED_ANSWER | {"small": [1, 2]}, "has the shape [2], but is declared as [1]"),
        (TYPED_ANSWER | {"real": ["1"]}, "is BYTES, but is declared as FP32"),
        (TYPED_ANSWER | {"text": [1]}, "is INT64, but is declared as BYTES"),
    ],
)
def test_an_output_unlike_its_declaration_fails_the_request(typed, result, words):
    assert words in typed(result).error(400)


@in_sandbox
def test_a_folder_is_deployed_with_its_modules_data_and_labels(anser, user):
    source = """
from __future__ import annotations
import argparse, dataclasses, multiprocessing, pathlib
from birds.calls import shout

argparse.ArgumentParser().parse_args()

@dataclasses.dataclass
class Call:
    text: str

def answer(call):
    return Call(shout(call.text))

class Model:
    def load(self):
        self.suffix = pathlib.Path("suffix.txt").read_text()
        self.inputs = {"text": (str, [-1])}

    def predict(self, inputs):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            calls = pool.map(answer, map(Call, inputs["text"]))
        return {"loud": [call.text + self.suffix for call in calls], "score": [[0.1, 0.9]]}
"""
    files = {"handler.py": source.encode(), "birds/calls.py": b"shout = str.upper", "suffix.txt": b"!"}
    anser.write("goose", files | {"labels.txt": b"duck\r\ngoose\r\n"})

    anser.ok("deploy", "goose", "--name", "m")

    assert anser.json("infer", "m", "--data", '["gęś"]')["outputs"][0]["data"] == ["GĘŚ!"]
    best = {"name": "score", "parameters": {"classification": 1}}
    reply = user.infer("m", {"inputs": [tensor(["a"], "BYTES", "text")], "outputs": [best]})
    assert outputs(reply)["score"].item().endswith(":1:goose")
    assert "not UTF-8" in user.predict("m", {"instances": [{"b64": "/w=="}]}).error(400)


@in_sandbox
@pytest.mark.parametrize("rows", [[1] * 6, [2] * 6, [1, 2, 1, 3, 2, 2]])
def test_requests_share_a_batch_if_the_class_allows_it(user, rows):
    assert deploy_holdable(user, scale(2))["batched"]
    values = [np.arange(2 * count).reshape(count, 2) + 10 * index for index, count in enumerate(rows)]

    found = [outputs(reply) for reply in user.infer_together("m", [request(x) for x in values])]

    assert [it["y"].tolist() for it in found] == [(2 * x).tolist() for x in values]
    assert found[1]["rows"][0] > rows[1]


@in_sandbox
def test_requests_run_one_by_one_unless_the_class_says_otherwise(user):
    endpoint = deploy_holdable(user, scale(2).replace("independent_rows = True", ""))

    assert not endpoint["batched"] and "independent_rows" in endpoint["unbatched_reason"]
    assert [outputs(reply)["rows"].tolist() for reply in user.infer_together("m", [ROW] * 5)] == [[1]] * 5


@in_sandbox
def test_a_bare_handler_gets_batches_only_of_like_requests(user):
    deploy_holdable(user, PUPPET + "    independent_rows = True")
    kinds = [(["a"], "BYTES", "x"), (["bc", ""], "BYTES", "x"), ([1], "INT8", "x"), ([2], "INT8", "z")]
    sent = [tensor(*kind) for kind in kinds * 3]

    replies = user.infer_together("m", [{"inputs": [it]} for it in sent])

    assert [reply.expect()["outputs"] for reply in replies] == [[it] for it in sent]


@in_sandbox
def test_only_the_guilty_requests_of_a_batch_fail_and_they_are_not_billed(user):
    deploy_holdable(user, scale(2))
    values = [1, 2, -3, 4, 5, 6, -7, 8]

    replies = user.infer_together("m", [request([[value, 1]]) for value in values])

    for value, reply in zip(values, replies, strict=True):
        if value < 0:
            assert reply.error(400).endswith("ValueError: x is negative")
        else:
            assert answer(reply) == [[2 * value, 2]]
    assert user.billed() == 6
    wait_for_log(user, "m", 'handler.py", line')


@in_sandbox
def test_an_answer_with_the_wrong_rows_is_never_shared_out(user):
    deploy_holdable(
        user, "class Model:\n independent_rows = True\n predict = lambda _, it: {'y': it['x'][:1]}"
    )

    replies = user.infer_together("m", [request([[value]]) for value in range(5)])

    assert [answer(reply) for reply in replies] == [[[value]] for value in range(5)]
    wait_for_log(user, "m", "its requests succeeded apart")


@in_sandbox
def test_answers_that_fit_a_reply_only_apart_all_arrive(start_cloud):
    tenant = start_cloud(max_reply_size="1MiB").tenant()
    repeat = "predict = lambda _, it: {'y': it['x'].repeat(100_000, axis=1)}"
    deploy_holdable(tenant, f"class Model:\n independent_rows = True\n {repeat}")

    *fitting, too_large = tenant.infer_together("m", [binary_request(x) for x in [[[1]]] * 6 + [[[1]] * 3]])

    assert [outputs(reply)["y"].sum() for reply in fitting] == [100_000] * 6
    assert "over the limit" in too_large.error(400)


@in_sandbox
def test_a_handler_may_keep_and_change_its_inputs(shared):
    keep = tensor(["vars(self).update(kept=inputs['x']) or inputs['x'].fill(7) or inputs"], "BYTES", "code")
    shared.infer("puppet", {"inputs": [keep, tensor([1, 2], "FP64")]}).expect()
    shared.infer("puppet", request(range(99))).expect()

    assert value_of(shared, "puppet", "self.kept") == [7, 7]
    assert value_of(shared, "puppet", "self.kept.flags.aligned and self.kept.flags.c_contiguous")


@on_containers
def test_an_import_error_shows_its_traceback_while_the_old_version_serves(anser, user):
    deploy(user, "m", scale(2))
    anser.write("broken", {"handler.py": b"import helper\n", "helper.py": b"\nimport no_such_bird\n"})

    with Load(user, "m", ROW, clients=2) as load:
        cause = anser.fails("deploy", "broken", "--name", "m")
        load.wait_for(5)

    assert 'helper.py", line 2' in cause and "No module named 'no_such_bird'" in cause
    assert "anser_handler" not in cause and "importlib._bootstrap" not in cause
    assert not load.failures and user.get("endpoints/m").expect()["version"] == 1


@in_sandbox
@pytest.mark.parametrize(
    "source, words",
    [
        ("Model = 1", "handler.py has no class Model"),
        ("class Model: pass", "has no method predict"),
        ("class Model:\n async def predict(self, inputs): pass", "not an async one"),
        ("def broken(:", "SyntaxError"),
        ("import sys; sys.exit('no weights')", "SystemExit: no weights"),
        ("import os; print('last words'); os._exit(3)", "last words"),
        (PUPPET + "    def load(self): raise OSError('x' * 9000 + ' the end')", "the end"),
        (PUPPET + "    inputs = ['x']", "Model.inputs must be a dict"),
        (PUPPET + "    inputs = {'x': ('FP33', [1])}", "input 'x' has the type 'FP33'"),
        (PUPPET + "    outputs = {'y': ('FP32', [-2])}", "output 'y' has the shape [-2]"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_handler_that_cannot_load_fails_the_deploy_and_says_why(user, source, words):
    assert words in try_deploy(user, "m", source).problem(422, "deploy_failed")
    assert user.names("endpoints") == []


@on_containers
def test_a_hang_is_cut_at_the_deadline_and_the_handler_replaced(user):
    deploy(user, "m", PUPPET, timeout_ms=1000)
    value_of(user, "m", "vars(self).setdefault('is_first', True)")

    evaluate(user, "m", "time.sleep(600)").error(504)

    until(lambda: user.infer("m", ROW).status == 200, "a new handler answers")
    assert not value_of(user, "m", "hasattr(self, 'is_first')")
    assert user.billed() == 3


@on_containers
def test_a_crash_fails_its_request_even_if_a_child_lives_on(user):
    deploy(user, "m", PUPPET)
    child = "multiprocessing.get_context('fork').Process(target=time.sleep, args=[600]).start()"

    evaluate(user, "m", f"{child} or os.abort()").error(500)

    until(lambda: user.infer("m", ROW).status == 200, "a new handler answers")
    assert user.billed() == 1


@in_sandbox
def test_a_handlers_children_do_not_inherit_its_connection(shared):
    listing = "subprocess.check_output(['ls', '-l', '/proc/self/fd/'], close_fds=False)"

    found = value_of(shared, "puppet", listing)

    assert "pipe:" in found and "socket:" not in found


@on_containers
def test_what_a_handler_prints_is_in_the_endpoints_log(shared, cli):
    evaluate(shared, "puppet", "print('to stdout') or print('to stderr', file=sys.stderr) or inputs").expect()

    wait_for_log(shared, "puppet", "to stderr")
    assert "] to stdout\n" in cli.acting_as(shared).ok("endpoints", "logs", "puppet")
    assert log(shared, "bare").startswith("[v1/") and "loaded with the factor 2" in log(shared, "bare")
    assert shared.new_key(scopes=["infer"]).get("endpoints/puppet/logs").status == 403


@on_containers
def test_the_log_goes_on_past_the_size_that_a_jobs_stops_at(user):
    deploy(user, "m", PUPPET)

    evaluate(user, "m", "print('honk ' * 200 * 1500) or inputs").expect()
    evaluate(user, "m", "print('the last word') or inputs").expect()

    wait_for_log(user, "m", "the last word")


@in_sandbox
def test_packages_from_another_source_are_another_environment(cloud, user):
    files = {"requirements.txt": f"--no-index\n--find-links {cloud.wheels}\ngosling\n".encode()}

    for variables, built in [({}, 1), ({"COLOUR": "grey"}, 1), ({"PIP_PRE": "1"}, 2)]:
        deploy(user, "m", PUPPET, files, {"variables": variables})
        assert len(user.items("environments")) == built


@on_containers
def test_requirements_become_an_environment_that_is_built_once(cloud, user):
    files = {"requirements.txt": f"--no-index\n--find-links {cloud.wheels}\ngosling\n".encode()}

    deploy(user, "m", "import gosling" + PUPPET, files)
    (built,) = user.items("environments")
    deploy(user, "m", "import gosling as bird" + PUPPET, files)

    assert value_of(user, "m", "bird.SOUND") == "honk"
    assert user.items("environments") == [built] and built["name"].startswith("serve-")
    user.delete(f"environments/{built['name']}").problem(409, "in_use")


@in_sandbox
def test_requirements_that_cannot_be_met_fail_the_deploy_unless_they_are_skipped(user):
    files = {"requirements.txt": b"--no-index\nno-such-bird\n"}

    assert "no-such-bird" in try_deploy(user, "m", scale(2), files).problem(422, "deploy_failed")

    deploy(user, "m", scale(2), files, {"install": False})
    assert answer(user.infer("m", ROW)) == [[2, 4]]


@in_sandbox
def test_a_python_without_numpy_is_given_it(start_cloud):
    tenant = start_cloud(sandbox_paths=None).tenant()

    deploy(tenant, "m", PUPPET)

    assert value_of(tenant, "m", "np.__file__").startswith("/tmp/numpy-")
    assert value_of(tenant, "m", "np.linalg.det(2 * np.eye(2))") == pytest.approx(4)
    assert value_of(tenant, "m", "subprocess.call([sys.executable, '-c', 'import numpy'])") == 0
    assert tenant.items("environments") == []


@on_containers
def test_an_idle_handler_ends_and_the_next_call_starts_it_again(user):
    deploy(user, "m", scale(2), idle_timeout_seconds=1)

    until(lambda: replicas(user) == 0, "it has scaled to zero")

    assert answer(user.infer("m", ROW)) == [[2, 4]]
    until(lambda: log(user, "m").count("loaded with") == 2, "it has loaded twice")


@in_sandbox
def test_replicas_come_and_go_and_no_request_notices(cloud, user):
    others = handlers.processes(cloud)
    deploy(user, "m", scale(2), min_replicas=2, max_replicas=2)
    until(lambda: replicas(user) == 2, "there are two replicas")
    assert len(handlers.processes(cloud) - others) == 2

    with Load(user, "m", ROW) as load:
        load.wait_for(50)
        user.put("endpoints/m", {"min_replicas": 1, "max_replicas": 1}).expect()
        until(lambda: len(handlers.processes(cloud) - others) == 1, "one handler is left")
        load.wait_for(50)

    assert not load.failures and user.billed() == load.answered


@in_sandbox
def test_a_canary_is_promoted_and_rolled_back(user):
    def factors(calls):
        return Counter(answer(user.infer("m", ROW))[0][0] for _ in range(calls))

    deploy(user, "m", scale(2))
    deploy(user, "m", scale(3), canary_percent=25)
    assert factors(8) == {2: 6, 3: 2}

    user.post("endpoints/m/promote").expect()
    assert factors(2) == {3: 2}

    user.post("endpoints/m/rollback").expect()
    assert factors(2) == {2: 2}


@in_sandbox
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_handlers_end_with_their_server_and_come_back_with_it(start_cloud, ending):
    tenant = (server := start_cloud()).tenant()
    deploy(tenant, "m", PUPPET)
    value_of(tenant, "m", "subprocess.Popen(['sleep', '600']).pid")
    running = [pid for keeper in server.keepers() for pid in procfs.descendants(keeper)]
    assert handlers.processes(server)

    getattr(server, ending)()

    until(lambda: not any(map(procfs.alive, running)), "the handler and its child have ended")
    server.start()
    assert value_of(tenant, "m", "1") == 1
    until(lambda: len(list(server.runs.iterdir())) == 1, "only the new handler's sandbox is left")


@in_sandbox
def test_a_handler_pays_by_the_call_and_with_resources_by_time(new_user):
    plain, reserved = new_user(), new_user()
    deploy(plain, "m", PUPPET)
    deploy(reserved, "m", PUPPET, cpu=0.5, memory_bytes=256 * MIB)

    for tenant in [plain, reserved]:
        evaluate(tenant, "m", "time.sleep(0.2) or inputs").expect()
        evaluate(tenant, "m", "1 / 0").error(400)

    until(lambda: reserved.meters().get("cpu_hours"), "the replica's time is on the bill")
    meters = plain.meters()
    assert meters["requests"] == reserved.meters()["requests"] == 1
    assert meters["inference_seconds"] >= 0.2 and not meters.get("cpu_hours")
    assert not reserved.meters().get("inference_seconds")
    assert plain.server.differences() == []


@in_sandbox
def test_an_operator_can_bill_all_code_by_time(start_cloud):
    tenant = start_cloud(bill_code_by_time="true").tenant()

    deploy(tenant, "m", scale(2))

    until(lambda: tenant.meters().get("cpu_hours"), "the replica's time is on the bill")
    meters = tenant.meters()
    assert float(meters["memory_gib_hours"] / meters["cpu_hours"]) == pytest.approx(2, rel=0.5)


@in_sandbox
def test_secrets_and_volumes_reach_a_handler_but_need_the_scope_run(user):
    user.put("secrets/token", {"value": "hush"}).expect()
    volumes = [it | {"path": "/weights"} for it in new_volume(user, "weights", {"w.txt": b"heavy"})]
    deployer, files = user.new_key(scopes=["deploy", "read"]), {"handler.py": PUPPET.encode()}
    for program in [{"secrets": {"TOKEN": "token"}}, {"volumes": volumes}]:
        assert servers.upload(deployer, "m", program, files).status == 403

    deploy(
        user,
        "m",
        PUPPET,
        program={"secrets": {"TOKEN": "token"}, "variables": {"A": "b"}, "volumes": volumes},
    )

    assert value_of(user, "m", "os.environ['TOKEN'] + os.environ['A']") == "hushb"
    assert value_of(user, "m", "open('/weights/w.txt').read()") == "heavy"
    assert "hush" not in user.get("models/m/versions/1").text


@in_sandbox
def test_a_handler_sees_neither_the_data_folder_nor_the_servers_settings(cloud, shared):
    assert (cloud.data / "operator.key").exists()

    assert not value_of(shared, "puppet", f"os.path.exists('{cloud.data}')")
    assert not value_of(shared, "puppet", "'XDG_CONFIG_HOME' in os.environ")
    assert value_of(shared, "puppet", "os.getcwd()") == value_of(
        shared, "puppet", "os.environ['ANSER_MODEL']"
    )


@in_sandbox
def test_a_pickle_is_opened_only_in_the_sandbox(anser, user, tmp_path):
    mark = tmp_path / "opened"

    class Marker:
        def __reduce__(self):
            script = f"import os; os.makedirs('{mark}'); print('made', os.path.isdir('{mark}'))"
            return exec, (script,)

    anser.write(".", {"model.pkl": pickle.dumps(Marker())})
    deploy(user, "m", scale(2))

    assert "no method predict" in anser.fails("deploy", "model.pkl", "--name", "m", "--no-install")

    wait_for_log(user, "m", "made True")
    assert not mark.exists()
