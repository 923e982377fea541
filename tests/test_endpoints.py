"""Deploying, rolling out, rolling back and deleting."""

import pytest

from support import models
from support.load import Load
from support.tensors import answer, request

ROW = request([[1, 2]])
DEFAULTS = {
    "batching": "auto",
    "max_batch_rows": 1024,
    "latency_target_ms": 100,
    "timeout_ms": 60_000,
    "max_queue": 2048,
    "max_wait_ms": 10_000,
    "resources": None,
    "tuned_at": None,
}


def test_a_new_endpoint_serves_the_latest_version_of_its_namesake_with_the_defaults(tenant):
    for factor in [2, 3]:
        tenant.upload("m", models.scale(factor)).expect(201)

    endpoint = tenant.put("endpoints/m", {}).expect()

    expected = DEFAULTS | {"name": "m", "model": "m", "version": 2, "state": "ready", "batched": True}
    assert {field: endpoint[field] for field in expected} == expected
    assert tenant.items("endpoints") == [tenant.get("endpoints/m").expect()] == [endpoint]
    assert answer(tenant.infer("m", ROW)) == [[3, 6]]


def test_an_update_changes_only_what_it_names(tenant):
    tenant.deploy("m", models.scale(2), max_batch_rows=7)
    tenant.upload("m", models.scale(3)).expect(201)

    endpoint = tenant.put("endpoints/m", {"max_queue": 9}).expect()

    assert {field: endpoint[field] for field in DEFAULTS} == DEFAULTS | {"max_batch_rows": 7, "max_queue": 9}
    assert answer(tenant.infer("m", ROW)) == [[2, 4]]


def test_an_endpoint_can_roll_back_or_move_to_another_model(tenant):
    for factor in [2, 3]:
        tenant.deploy("m", models.scale(factor))
    tenant.upload("table", models.lookup()).expect(201)

    tenant.put("endpoints/m", {"version": 1}).expect()
    assert answer(tenant.infer("m/versions/1", ROW)) == [[2, 4]]
    tenant.infer("m/versions/2", ROW).error(404)

    tenant.put("endpoints/m", {"model": "table"}).expect()
    assert answer(tenant.infer("m", request([4], "INT64"))) == [40]


def test_redeploys_under_load_lose_no_request_and_mix_up_no_version(tenant):
    # Version n multiplies by n.
    tenant.deploy("m", models.scale(1))

    with Load(tenant, "m", ROW) as load:
        for version in [2, 3, 4]:
            load.wait_for(50)
            tenant.deploy("m", models.scale(version))
            assert answer(tenant.infer("m", ROW)) == [[version, 2 * version]]
        load.wait_for(50)

    assert not load.failures
    seen = {(reply.expect()["model_version"], answer(reply)[0][0]) for reply in load.replies}
    assert seen == {("1", 1), ("2", 2), ("3", 3), ("4", 4)}
    assert tenant.billed() == load.answered + 3


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        pytest.param(models.NOT_A_MODEL, "ONNX", id="not a model"),
        pytest.param(models.scale(3)[:40], "ONNX", id="cut off"),
        pytest.param(models.unknown_operator(), "Frobnicate", id="unknown operator"),
    ],
)
def test_a_broken_model_fails_with_the_reason_and_the_old_version_keeps_serving(
    server, tenant, content, reason
):
    tenant.deploy("m", models.scale(2))

    with Load(tenant, "m", ROW, clients=2) as load:
        detail = tenant.try_deploy("m", content, max_queue=5).problem(422, "deploy_failed")
        load.wait_for(10)

    assert reason in detail and str(server.data) not in detail
    assert not load.failures and answer(load.replies[-1]) == [[2, 4]]
    endpoint = tenant.get("endpoints/m").expect()
    assert (endpoint["version"], endpoint["state"], endpoint["max_queue"]) == (1, "ready", 2048)


def test_a_failed_first_deploy_leaves_no_endpoint(tenant):
    tenant.try_deploy("m", models.NOT_A_MODEL).problem(422, "deploy_failed")

    assert tenant.items("endpoints") == []
    tenant.infer("m", ROW).error(404)
    tenant.delete("models/m").expect(204)


def test_after_simultaneous_deploys_the_endpoint_serves_the_version_that_it_shows(tenant):
    for version in range(1, 7):
        tenant.upload("m", models.scale(version)).expect(201)

    sent = [tenant.send("PUT", "endpoints/m", {"version": version}) for version in range(1, 7)]

    statuses = {pending.reply().status for pending in sent}
    assert 200 in statuses and statuses <= {200, 409}
    (endpoint,) = tenant.items("endpoints")
    assert answer(tenant.infer("m", ROW))[0][0] == endpoint["version"]


def test_a_deleted_endpoint_stops_answering_and_its_usage_stays_on_the_bill(tenant):
    tenant.deploy("m", models.scale(2))
    tenant.infer("m", ROW).expect()

    tenant.delete("endpoints/m").expect(204)

    tenant.infer("m", ROW).error(404)
    tenant.delete("endpoints/m").problem(404, "not_found")
    tenant.deploy("m", models.scale(3))
    assert answer(tenant.infer("m", ROW)) == [[3, 6]]
    assert tenant.billed() == 2


@pytest.mark.parametrize(
    "field", ["max_batch_rows", "latency_target_ms", "timeout_ms", "max_queue", "max_wait_ms"]
)
def test_a_setting_of_zero_is_refused_by_name(tenant, field):
    assert field in tenant.try_deploy("m", models.scale(2), **{field: 0}).problem(400, "invalid_request")


def test_the_name_stats_is_reserved(tenant):
    tenant.upload("m", models.scale(2)).expect(201)

    assert "stats" in tenant.put("endpoints/stats", {"model": "m"}).problem(400, "invalid_request")


def test_one_tenant_runs_100_endpoints_in_one_worker(server, tenant):
    others = server.workers()

    for n in range(100):
        tenant.upload(f"times-{n}", models.scale(n)).expect(201)
        tenant.put(f"endpoints/times-{n}", {}).expect()

    sent = [tenant.send_infer(f"times-{n}", ROW) for n in range(100)]
    assert [answer(pending.reply()) for pending in sent] == [[[n, 2 * n]] for n in range(100)]
    assert len(server.workers() - others) == 1
    assert tenant.billed() == len(tenant.items("endpoints")) == 100
