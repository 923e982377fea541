"""Replicas come and go with the load, and no request notices."""

import json
import os
import signal

import pytest

from support import models
from support.load import Load
from support.tensors import answer, request
from support.waiting import until

ROW = request([[1, 2]])


def settled(tenant, name, replicas):
    def endpoint():
        shown = tenant.get(f"endpoints/{name}").expect()
        return shown["ready_replicas"] == replicas and shown

    return until(endpoint, f"{name} has {replicas} replicas")


def test_an_idle_endpoint_gives_up_its_worker_and_its_next_calls_wait_and_are_answered(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2), idle_timeout_seconds=1)

    endpoint = settled(tenant, "double", 0)
    assert endpoint["state"] == "idle" and "zero" in endpoint["scaling_reason"]
    until(lambda: not server.workers(), "the worker has ended")
    tenant.get("/v2/models/double/ready").expect()

    sent = [tenant.send_infer("double", request([[value, 0]])) for value in range(50)]
    assert [answer(pending.reply()) for pending in sent] == [[[2 * value, 0]] for value in range(50)]
    assert tenant.billed() == 50


def test_a_minimum_keeps_an_endpoint_loaded_while_its_neighbour_sleeps(tenant):
    tenant.deploy("kept", models.scale(2), min_replicas=1, idle_timeout_seconds=1)
    tenant.deploy("idle", models.scale(3), idle_timeout_seconds=1)

    settled(tenant, "idle", 0)

    assert tenant.get("endpoints/kept").expect()["ready_replicas"] == 1
    assert answer(tenant.infer("idle", ROW)) == [[3, 6]]


def test_case_16_three_replicas_to_one_and_then_a_stop_answer_and_bill_each_call_once(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2), min_replicas=3, max_replicas=3)
    settled(tenant, "double", 3)
    assert len(server.workers()) == 3

    with Load(tenant, "double", ROW) as load:
        load.wait_for(200)
        tenant.put("endpoints/double", {"min_replicas": 1, "max_replicas": 1}).expect()
        until(lambda: len(server.workers()) == 1, "two workers have ended")
        load.wait_for(200)
        assert not load.failures
        server.stop()

    assert {reply.status for reply in load.replies} <= {200, 503}
    server.start()
    assert tenant.billed() == load.answered


def test_a_new_version_takes_over_with_as_many_replicas_as_the_old_one_had(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("m", models.scale(2), min_replicas=2)
    settled(tenant, "m", 2)
    tenant.upload("m", models.scale(3)).expect(201)

    with Load(tenant, "m", ROW, clients=2) as load:
        for change in [{"version": 2}, {"max_queue": 100}]:
            assert tenant.put("endpoints/m", change).expect()["ready_replicas"] == 2
            load.wait_for(10)

    assert not load.failures and answer(load.replies[-1]) == [[3, 6]]
    until(lambda: len(server.workers()) == 2, "the old replicas have ended")


def test_requests_go_round_a_replica_that_is_stuck_or_has_died(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2))
    tenant.put("endpoints/double", {"min_replicas": 2}).expect()
    settled(tenant, "double", 2)
    (further,) = server.workers() - {tenant.worker}

    # A request that lands on the frozen replica stays there, and so sends the later ones to the other.
    with tenant.worker_held():
        sent = []

        def one_is_answered():
            sent.extend(tenant.queue("double", [ROW]))
            return any(pending.answered() for pending in sent)

        until(one_is_answered, "the further replica answers")
    os.kill(further, signal.SIGKILL)
    sent += [tenant.send_infer("double", ROW) for _ in range(20)]

    assert all(answer(pending.reply()) == [[2, 4]] for pending in sent)
    until(lambda: len(server.workers() - {further}) == 2, "the worker is replaced")


def test_an_endpoint_whose_requests_wait_gets_a_further_replica(tenant):
    tenant.deploy("slow", models.busy(), batching="off", max_replicas=2, latency_target_ms=1)

    with Load(tenant, "slow", request([20_000], "INT64")) as load:
        endpoint = settled(tenant, "slow", 2)

    assert "busy" in endpoint["scaling_reason"] and endpoint["batch_size"] == 1
    assert not load.failures


def test_the_least_recently_used_model_makes_way_in_a_full_worker(start_server):
    tenant = start_server(worker_memory="512MiB").tenant()
    # The budget goes by the size of the files: half of 512 MiB holds two of these.
    files = {"model.onnx": models.scale(2), "ballast": bytes(70 << 20)}
    for name in "abc":
        tenant.deploy(name, files)

    def loaded():
        return [endpoint["name"] for endpoint in tenant.items("endpoints") if endpoint["ready_replicas"]]

    assert loaded() == ["b", "c"]
    assert "least recently used" in tenant.get("endpoints/a").expect()["scaling_reason"]
    for name in "ba":
        assert answer(tenant.infer(name, ROW)) == [[2, 4]]
    assert loaded() == ["a", "b"]


@pytest.mark.parametrize(
    "options",
    [
        {"min_replicas": 17},
        {"max_replicas": 0},
        {"min_replicas": 3, "max_replicas": 2},
        {"idle_timeout_seconds": 0},
    ],
)
def test_a_senseless_range_of_replicas_is_refused_by_name(tenant, options):
    detail = tenant.try_deploy("double", models.scale(2), **options).problem(400, "invalid_request")

    assert list(options)[-1] in detail


def test_the_command_line_sets_and_shows_scaling(cli, tenant):
    cli = cli.acting_as(tenant)
    (cli.folder / "m.onnx").write_bytes(models.scale(2))

    flags = ["--min-replicas", "1", "--max-replicas", "3", "--idle-timeout", "10m"]
    endpoint = json.loads(cli.ok("deploy", "m.onnx", *flags, "--json"))

    assert [endpoint[key] for key in ["min_replicas", "max_replicas", "idle_timeout_seconds"]] == [1, 3, 600]
    assert "1 ready" in cli.ok("endpoints", "show", "m")


def test_a_first_replica_that_fell_asleep_beside_a_further_one_wakes_for_new_load(tenant):
    options = {"batching": "off", "max_replicas": 2, "latency_target_ms": 1, "idle_timeout_seconds": 1}
    tenant.deploy("slow", models.busy(), **options)

    for _ in range(2):
        with Load(tenant, "slow", request([20_000], "INT64")):
            settled(tenant, "slow", 2)
        settled(tenant, "slow", 1)
