"""A tuning keeps the answers, and belongs to one endpoint, one version and one kind of hardware.

No test depends on which way is faster: `providers` and `precisions` force the choice.
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor

import fetch_models
from support import encoders, models
from support.cli import Cli
from support.load import Load
from support.models import constant, node, value
from support.server import Server
from support.tensors import answer, outputs, request, tensor
from support.waiting import until

RANDOM = np.random.default_rng(0)
# INT8 leaves products of fewer than 1,024 weights alone. These are not square, so a lost transpose shows.
WEIGHTS, BIAS, ROWS = (RANDOM.normal(size=size).astype(np.float32) for size in [(32, 48), 48, (6, 32)])
SAMPLE, TOLERANCE = request(ROWS), 0.05
UNTUNED = {"provider": "cpu", "precision": "original", "threads": None}
CPU, OPENVINO = {"providers": ["cpu"]}, {"providers": ["openvino"]}
INT8 = {"precisions": ["int8"], "tolerance": TOLERANCE, "sample": SAMPLE}
# OpenVINO's plug-in offers no device on another maker's processor, and a tuning must then say so.
ON_INTEL = "GenuineIntel" in Path("/proc/cpuinfo").read_text()
MATMUL = node("MatMul", ["x", "w"], ["y"])


def layer(*nodes, opset=17, **constants):
    """Takes 32 values and returns 48. By default y = x @ w."""
    constants = [constant(name, values) for name, values in ({"w": WEIGHTS} | constants).items()]
    built = models.build(nodes or [MATMUL], [value("x", ["rows", 32])], [value("y", ["rows", 48])], constants)
    model = onnx.load_from_string(built)
    model.opset_import[0].version = opset
    return model.SerializeToString()


DENSE = layer()


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    """With one thread, there is one way to measure for each provider and precision."""
    with Server(Cli(executable, tmp_path_factory.mktemp("server")), worker_threads=1) as server:
        yield server


def deploy(tenant, content=DENSE, name="m", **options):
    """Each batch size takes time to measure, so there is only one unless a test asks for more."""
    return tenant.deploy(name, content, **{"max_batch_rows": 1, "latency_target_ms": 30_000} | options)


def tune(tenant, body, name="m"):
    return tenant.put(f"endpoints/{name}/tuning", body)


def shown(tenant):
    return tenant.get("endpoints/m").expect()


def assert_untuned(tenant):
    assert (shown(tenant)["execution"], shown(tenant)["tuned_at"]) == (UNTUNED, None)
    assert "not tuned" in tenant.get("endpoints/m/tuning").problem(404, "not_found")


def rounded(tuning):
    """A figure's last digit does not always survive being stored as JSON."""
    return json.loads(json.dumps(tuning), parse_float=np.float32)


def assert_tuned(tenant, tuning):
    endpoint = shown(tenant)
    assert (endpoint["execution"], endpoint["tuned_at"]) == (tuning["after"]["execution"], tuning["tuned_at"])
    assert rounded(tenant.get("endpoints/m/tuning").expect()) == rounded(tuning)


def errors(replies, model=DENSE, rows=ROWS):
    """The relative error of each row's reply, against ONNX Runtime on the original file."""
    session = models.session(model)
    expected = [session.run(None, {"x": row[None]})[0] for row in rows]
    pairs = zip((outputs(reply)["y"] for reply in replies), expected, strict=True)
    return np.array([np.linalg.norm(found - right) / np.linalg.norm(right) for found, right in pairs])


def served_errors(tenant, model=DENSE, rows=ROWS):
    return errors([tenant.infer("m", request([row])) for row in rows], model, rows)


def assert_exact(tenant, model=DENSE):
    assert served_errors(tenant, model).max() < 1e-5


def assert_quantised(tenant, model=DENSE, rows=ROWS):
    found = served_errors(tenant, model, rows)
    assert 1e-3 < found.min() and found.max() <= TOLERANCE, found
    return found.max()


def test_by_default_both_providers_are_tried_with_each_count_of_threads(start_server):
    tenant = start_server(worker_threads=2).tenant()
    deploy(tenant, max_batch_rows=4)
    assert_untuned(tenant)

    tuning = tune(tenant, {}).expect()

    tried = [attempt["execution"] for attempt in tuning["attempts"]]
    assert tried == [UNTUNED | {"provider": p, "threads": n} for p in ["cpu", "openvino"] for n in [None, 1]]
    assert tuning["before"]["execution"] == UNTUNED and tuning["after"]["execution"] in tried
    assert (tuning["tolerance"], tuning["own_sample"]) == (None, False)
    for attempt in [*tuning["attempts"], tuning["before"], tuning["after"]]:
        measured = attempt["measurement"]
        if attempt["execution"]["provider"] == "openvino" and not ON_INTEL:
            assert measured is None and "Intel" in attempt["failure"]
            continue
        assert attempt["failure"] is None
        assert measured["batch_rows"] in {1, 2, 4} and measured["relative_error"] < 1e-4
        assert measured["rows_per_second"] > 0 and measured["one_row_ms"] > 0
    assert_tuned(tenant, tuning)
    assert_exact(tenant)


def test_a_tuning_gives_the_answers_after_a_restart_and_after_scaling_to_zero(start_server, database_url):
    server = start_server(worker_threads=1, database_url=database_url)
    tenant = server.tenant()
    deploy(tenant)

    def check():
        (assert_exact if ON_INTEL else assert_quantised)(tenant)
        assert_tuned(tenant, tuning)

    tuning = tune(tenant, OPENVINO if ON_INTEL else INT8).expect()
    assert tuning["after"]["execution"]["provider"] == ("openvino" if ON_INTEL else "cpu")
    check()

    server.stop()
    server.start()
    check()

    tenant.put("endpoints/m", {"idle_timeout_seconds": 1}).expect()
    until(lambda: not server.workers(), "the endpoint has scaled to zero")
    check()


def test_openvino_is_refused_with_its_reason_for_a_tree_ensemble(tenant):
    forest = RandomForestRegressor(3, max_depth=3, random_state=0).fit(ROWS, ROWS[:, 0])
    model = to_onnx(forest, ROWS[:1]).SerializeToString()
    deploy(tenant, model)

    detail = tune(tenant, OPENVINO).problem(422, "deploy_failed")
    assert "openvino" in detail and ("operators" if ON_INTEL else "Intel") in detail
    assert_untuned(tenant)

    tuning = tune(tenant, {}).expect()
    _, refused = tuning["attempts"]
    assert refused["measurement"] is None and refused["failure"] in detail
    assert tuning["after"]["execution"] == UNTUNED
    (found,) = outputs(tenant.infer("m", {"inputs": [tensor(ROWS, name="X")]})).values()
    np.testing.assert_allclose(found, models.session(model).run(None, {"X": ROWS})[0], atol=1e-6)


QUANTISABLE = {
    "MatMul, opset 11": layer(opset=11),
    "MatMul, opset 18": layer(opset=18),
    "Gemm with a bias": layer(node("Gemm", ["x", "w", "b"], ["y"], alpha=1.0, beta=1.0), b=BIAS * 5),
    "Gemm transposed, opset 21": layer(
        node("Gemm", ["x", "w", "b"], ["y"], transB=1), opset=21, w=WEIGHTS.T, b=BIAS * 5
    ),
    "shared weights": layer(
        node("MatMul", ["x", "w"], ["wide"]),
        node("Gemm", ["wide", "w"], ["narrow"], transB=1),
        node("Gemm", ["narrow", "w"], ["plain"]),
        # This one cannot be rewritten, and still needs the original.
        node("Gemm", ["x", "w", "plain"], ["y"], alpha=40.0, beta=0.5),
    ),
}


@pytest.mark.parametrize("kind", QUANTISABLE)
def test_int8_changes_the_answers_within_the_tolerance_and_reports_the_error(tenant, kind):
    deploy(tenant, QUANTISABLE[kind])

    tuning = tune(tenant, INT8).expect()

    assert tuning["after"]["execution"] == UNTUNED | {"precision": "int8"}
    assert (tuning["tolerance"], tuning["own_sample"]) == (TOLERANCE, True)
    worst = assert_quantised(tenant, QUANTISABLE[kind])
    assert tuning["after"]["measurement"]["relative_error"] == pytest.approx(worst, rel=1e-2)


def test_int8_reads_external_weights_and_scales_each_column_by_itself(tenant, tmp_path):
    weights = WEIGHTS * np.float32([0, 1e-4] + [1] * 46)
    model = layer(w=weights)
    onnx.save(
        onnx.load_from_string(model), tmp_path / "model.onnx", save_as_external_data=True, location="w.bin"
    )
    files = {f"onnx/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    assert len(files["onnx/w.bin"]) == weights.nbytes
    deploy(tenant, files)

    tune(tenant, INT8).expect()

    assert_quantised(tenant, model)
    found, expected = outputs(tenant.infer("m", SAMPLE))["y"], ROWS @ weights
    assert not found[:, 0].any()
    assert np.linalg.norm(found[:, 1] - expected[:, 1]) < TOLERANCE * np.linalg.norm(expected[:, 1])


@pytest.mark.parametrize(
    ("model", "tolerance", "reason"),
    [
        pytest.param(DENSE, 1e-4, "more than the tolerance", id="too tight a tolerance"),
        pytest.param(layer(opset=10), TOLERANCE, "opset 11", id="old opset"),
        pytest.param(models.scale(2, ["rows", 32]), TOLERANCE, "no matrix product", id="nothing to round"),
    ],
)
def test_int8_that_cannot_be_had_is_explained_and_changes_nothing(tenant, model, tolerance, reason):
    before = deploy(tenant, model)

    assert reason in tune(tenant, INT8 | {"tolerance": tolerance}).problem(422, "deploy_failed")

    assert shown(tenant) == before
    assert_untuned(tenant)
    assert_exact(tenant, model)


@pytest.mark.parametrize("batching", ["auto", "off"])
def test_one_row_of_the_sample_beyond_the_tolerance_rules_int8_out(tenant, batching):
    # The last row uses only the weights that round to zero. Its answer is small, and wholly wrong.
    weights, rows = WEIGHTS * np.float32([[1e-3]] + [[1]] * 31), np.vstack([ROWS, np.eye(1, 32)])
    deploy(tenant, layer(w=weights), batching=batching)

    assert "tolerance" in tune(tenant, INT8 | {"sample": request(rows)}).problem(422, "deploy_failed")


def test_int8_stops_batching_where_a_loud_row_would_spoil_a_quiet_one(tenant):
    assert deploy(tenant, max_batch_rows=8)["batched"]
    rows = ROWS * np.float32([[1], [1e4], [1e-2], [1], [1e3], [1]])

    tuning = tune(tenant, INT8).expect()

    endpoint = shown(tenant)
    assert not endpoint["batched"] and endpoint["unbatched_reason"]
    assert tuning["after"]["measurement"]["batch_rows"] == endpoint["batch_size"] == 1
    assert errors(tenant.infer_together("m", [request([row]) for row in rows]), rows=rows).max() <= TOLERANCE

    tenant.delete("endpoints/m/tuning").expect(204)
    assert shown(tenant)["batched"]


def test_minilm_in_int8_stays_batched_and_within_the_cosine(cli, tenant):
    if not (snapshot := fetch_models.minilm()):
        pytest.skip("the Hugging Face cache has no MiniLM; tests/fetch_models.py fetches it")
    cli = cli.acting_as(tenant)
    cli.ok("deploy", snapshot, "--name", "m", "--max-batch-rows", "4", "--latency-target", "30s")
    judge = encoders.Judge({path: (snapshot / path).read_bytes() for path in fetch_models.FILES})
    texts = ["A goose flies south.", "Geese migrate when it gets cold.", "The invoice is due.", "Hello"]
    (cli.folder / "texts.json").write_text(json.dumps(texts))

    tuning = cli.json("tune", "m", "--sample", "texts.json", "--int8=only", "--min-cosine", "0.98")

    assert tuning["tolerance"] == pytest.approx((1 - 0.98**2) ** 0.5)
    endpoint = shown(tenant)
    assert endpoint["execution"]["precision"] == "int8"
    assert endpoint["batched"], endpoint["unbatched_reason"]
    together = encoders.vectors(tenant.embed("m", texts))
    alone = [vector for text in texts for vector in encoders.vectors(tenant.embed("m", text))]
    for vectors in [together, alone]:
        cosines = (np.array(vectors) * [judge.vector(text) for text in texts]).sum(axis=1)
        assert 0.98 <= cosines.min() and cosines.max() < 0.99999, cosines


def test_each_kind_of_hardware_has_a_tuning_of_its_own(start_server):
    server = start_server(worker_threads=1)
    tenant = server.tenant()
    deploy(tenant)
    first = tune(tenant, INT8).expect()

    def restart(threads):
        server.stop()
        server.settings["worker_threads"] = threads
        server.start()

    restart(2)
    assert_exact(tenant)
    assert_untuned(tenant)
    assert tune(tenant, CPU).expect()["hardware"] != first["hardware"]
    tenant.delete("endpoints/m/tuning").expect(204)

    restart(1)
    assert_quantised(tenant)
    assert_tuned(tenant, first)


def test_a_new_version_starts_untuned_and_a_rollback_regains_the_tuning(tenant):
    deploy(tenant)
    tuning, other = tune(tenant, INT8).expect(), layer(w=-WEIGHTS)

    deploy(tenant, other)
    assert_untuned(tenant)
    assert_exact(tenant, other)

    tenant.post("endpoints/m/rollback").expect()
    assert_tuned(tenant, tuning)
    assert_quantised(tenant)

    assert tenant.put("endpoints/twin", {"model": "m", "version": 1}).expect()["tuned_at"] is None


def test_a_tuning_goes_with_its_endpoint_or_its_version(start_server, database_url):
    tenant = start_server(worker_threads=1, database_url=database_url).tenant()
    deploy(tenant)
    tune(tenant, CPU).expect()

    tenant.delete("endpoints/m").expect(204)
    tenant.get("endpoints/m/tuning").problem(404, "not_found")
    tenant.put("endpoints/m", {"max_batch_rows": 1}).expect()
    assert_untuned(tenant)

    tune(tenant, CPU).expect()
    tenant.upload("other", DENSE).expect(201)
    tenant.put("endpoints/m", {"model": "other"}).expect()
    tenant.delete("models/m/versions/1").expect(204)
    deploy(tenant)
    assert_untuned(tenant)


def test_a_dry_run_neither_tunes_nor_replaces_a_tuning(tenant):
    before = deploy(tenant)

    assert tune(tenant, INT8 | {"dry_run": True}).expect()["after"]["execution"]["precision"] == "int8"
    assert shown(tenant) == before
    assert_exact(tenant)

    tuning = tune(tenant, CPU).expect()
    tune(tenant, CPU | {"dry_run": True, "tolerance": 0.5}).expect()
    assert_tuned(tenant, tuning)


def test_requests_during_a_tuning_are_answered_and_only_they_are_billed(tenant):
    deploy(tenant)

    with Load(tenant, "m", request(ROWS[:1]), clients=2) as load:
        load.wait_for(10)
        tune(tenant, INT8).expect()
        load.wait_for(10)

    assert not load.failures
    found = errors(load.replies, rows=[ROWS[0]] * load.answered)
    assert found[0] < 1e-5 and 1e-3 < found[-1] and found.max() <= TOLERANCE
    assert tenant.bill() == {"requests": load.answered}


def test_a_tenant_tunes_one_endpoint_at_a_time(server, tenant):
    neighbour = server.tenant()
    deploy(neighbour)
    for name in ["m", "other"]:
        deploy(tenant, name=name)
    serving = server.workers()

    # The tuning cannot end before the frozen worker has loaded its result.
    with tenant.worker_held():
        first = tenant.send("PUT", "endpoints/m/tuning", INT8)
        until(lambda: server.workers() - serving, "the tuning has begun")
        for name in ["m", "other"]:
            assert "being tuned" in tune(tenant, CPU, name).problem(409, "request_in_progress")
        tune(neighbour, CPU).expect()

    first.reply().expect()
    tune(tenant, CPU, "other").expect()
    until(lambda: server.workers() <= serving, "the measuring workers have ended")


def test_xgboost_is_tuned_on_the_cpu_alone(tenant):
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(ROWS, ROWS[:, 0], nthread=1), 3)
    deploy(tenant, {"model.json": bytes(booster.save_raw("json"))}, max_batch_rows=2)

    for body in [OPENVINO, {"precisions": ["int8"], "tolerance": TOLERANCE}]:
        tune(tenant, body).problem(400, "invalid_request")
    tuning = tune(tenant, {}).expect()

    assert [attempt["execution"] for attempt in tuning["attempts"]] == [UNTUNED]
    assert_tuned(tenant, tuning)
    found = outputs(tenant.infer("m", {"inputs": [tensor(ROWS, name="input")]}))["output"]
    np.testing.assert_allclose(found, booster.predict(xgboost.DMatrix(ROWS, nthread=1)), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        pytest.param(models.total(), [[1, 2], [3, 4]], id="a scalar output"),
        pytest.param(models.scale(2, []), 3, id="a scalar input"),
        pytest.param(models.scale(2, [2, 2]), [[1, 2], [3, 4]], id="a fixed first axis"),
    ],
)
def test_a_model_that_cannot_batch_is_tuned_and_still_does_not(tenant, model, given):
    reason = deploy(tenant, model, max_batch_rows=8)["unbatched_reason"]
    assert reason

    for sample in [None, request(given)]:
        tuning = tune(tenant, CPU | {"sample": sample}).expect()

        assert tuning["after"]["measurement"]["batch_rows"] == 1
        assert shown(tenant)["unbatched_reason"] == reason
    (expected,) = models.session(model).run(None, {"x": np.array(given, np.float32)})
    assert answer(tenant.infer("m", request(given))) == expected.tolist()


@pytest.fixture(scope="module")
def refusing(server):
    tenant = server.tenant()
    deploy(tenant)
    return tenant


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"precisions": ["int8"]}, "needs a tolerance"),
        ({"tolerance": 0}, "above 0"),
        ({"tolerance": 1.5}, "at most 1"),
        ({"providers": ["cuda"]}, "without a GPU"),
        ({"providers": ["abacus"]}, "abacus"),
        ({"tolerence": 0.1}, "tolerence"),
        (INT8 | OPENVINO, "provider cpu"),
        ({"sample": request([[1, 2]])}, "shape"),
        ({"sample": request(np.ones((1, 32)), "INT64")}, "INT64"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_senseless_request_is_refused_with_its_cause(refusing, body, cause):
    assert cause in tune(refusing, body).problem(400, "invalid_request")

    assert_untuned(refusing)


@pytest.mark.parametrize("batching", ["auto", "off"])
def test_a_sample_of_257_rows_is_refused(tenant, batching):
    deploy(tenant, batching=batching)

    assert "256" in tune(tenant, CPU | {"sample": request(np.ones((257, 32)))}).problem(
        400, "invalid_request"
    )


def test_a_sample_of_no_rows_vouches_for_nothing(tenant):
    deploy(tenant)

    reply = tune(tenant, INT8 | {"tolerance": 1e-4, "sample": request(np.ones((0, 32)))})

    assert "sample" in reply.problem(400, "invalid_request")


def test_a_sample_can_have_256_rows_but_not_16_mib(cli, refusing):
    tune(refusing, CPU | {"sample": request(np.ones((256, 32))), "dry_run": True}).expect()

    padded = json.dumps({"sample": SAMPLE}).encode().ljust((16 << 20) + 1)
    tune(refusing, padded).expect(413)
    (cli.folder / "large.json").write_bytes(padded)
    assert "large.json" in cli.acting_as(refusing).fails("tune", "m", "--sample", "large.json")


def test_a_sample_that_the_model_refuses_is_the_callers_mistake(tenant):
    deploy(tenant, models.lookup())

    assert "sample" in tune(tenant, {"sample": request([1, 999], "INT64")}).problem(400, "invalid_request")


def test_the_command_line_tunes_shows_and_resets(cli, tenant):
    cli = cli.acting_as(tenant)
    deploy(tenant)
    (cli.folder / "rows.json").write_text(json.dumps(ROWS.tolist()))

    table = cli.ok("tune", "m", "--sample", "rows.json", "--int8=only", "--tolerance", TOLERANCE)

    assert "your sample" in table and "ROWS/S" in table and "m runs on cpu in INT8" in table
    for label, precision in [("tried", "int8"), ("before", "original"), ("after", "int8")]:
        assert re.search(rf"^ *{label} +cpu +{precision} +all +1 +\d", table, re.MULTILINE), table
    assert cli.ok("tune", "m", "--show") == table
    assert_tuned(tenant, cli.json("tune", "m", "--show"))
    assert "INT8" in cli.ok("endpoints", "show", "m")
    assert_quantised(tenant)

    assert "untuned" in cli.ok("tune", "m", "--reset")
    assert_untuned(tenant)
    assert_exact(tenant)
    for flag in ["--show", "--reset"]:
        assert "not tuned" in cli.fails("tune", "m", flag)


def test_the_command_line_lists_what_it_could_not_use(cli, refusing):
    flags = ["--provider", "cpu", "--int8", "--tolerance", "0.0001", "--dry-run"]

    table = cli.acting_as(refusing).ok("tune", "m", *flags)

    assert "made-up inputs" in table and "Not used: cpu in INT8" in table and "m would run on cpu," in table
    assert_untuned(refusing)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--int8", "--tolerance"),
        ("--tolerance 0.1 --min-cosine 0.9", "--min-cosine"),
        ("--min-cosine 1", "below 1"),
        ("--provider abacus", "abacus"),
        ("--show --reset", "--reset"),
        ("--sample absent.json", "absent.json"),
    ],
)
def test_the_command_line_names_a_senseless_flag(cli, refusing, flags, cause):
    assert cause in cli.acting_as(refusing).fails("tune", "m", *flags.split())
