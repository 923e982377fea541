"""Queues are bounded, and run nothing that nobody is waiting for."""

import pytest

from support import models, procfs
from support.tensors import answer, request
from support.waiting import until

ROW = request([[1, 2]])


def test_a_request_that_expires_in_the_queue_never_runs_and_is_not_billed(tenant):
    tenant.deploy("double", models.scale(2))

    with tenant.worker_held():
        (running,) = tenant.queue("double", [ROW])
        tenant.infer("double", request([[0, 0]] * 50, parameters={"timeout": 50_000})).error(504)

    assert answer(running.reply()) == [[2, 4]]
    assert answer(tenant.infer("double", ROW)) == [[2, 4]]
    assert tenant.metrics("double")["rows"] == 2
    assert tenant.billed() == 2


def test_the_endpoints_timeout_ends_a_running_request_which_is_not_billed(tenant):
    tenant.deploy("double", models.scale(2), timeout_ms=1000)

    with tenant.worker_held():
        tenant.infer("double", ROW).error(504)

    # This one runs after the late answer, which must be thrown away.
    assert answer(tenant.infer("double", request([[3, 4]]))) == [[6, 8]]
    assert tenant.billed() == 1


def test_a_request_abandoned_in_the_queue_never_runs_and_is_not_billed(server, tenant):
    tenant.deploy("double", models.scale(2))

    with tenant.worker_held():
        (running,) = tenant.queue("double", [ROW])
        abandoned, patient = tenant.queue("double", [request([[0, 0]] * 50), ROW])
        abandoned.connection.close()
        until(lambda: (server.port, abandoned.port) not in procfs.tcp_backlogs(), "the gateway hangs up too")

    assert answer(running.reply()) == answer(patient.reply()) == [[2, 4]]
    assert tenant.metrics("double")["rows"] == 2
    assert tenant.billed() == 2


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        pytest.param({}, {"max_queue": 4}, id="endpoint"),
        pytest.param({"concurrent_requests": 4}, {}, id="tenant"),
    ],
)
def test_a_full_queue_refuses_the_excess_and_leaves_another_tenant_alone(server, limits, options):
    tenant, neighbour = server.tenant(**limits), server.tenant(**limits)
    for each in [tenant, neighbour]:
        each.deploy("double", models.scale(2), **options)

    with tenant.worker_held():
        sent = tenant.queue("double", [ROW] * 10)
        until(lambda: sum(pending.answered() for pending in sent) >= 6, "the excess is refused")
        assert answer(neighbour.infer("double", ROW)) == [[2, 4]]

    replies = sorted((pending.reply() for pending in sent), key=lambda reply: reply.status)
    assert [answer(reply) for reply in replies[:4]] == [[[2, 4]]] * 4
    for reply in replies[4:]:
        reply.error(429)
        assert int(reply.headers["Retry-After"]) >= 1
    assert answer(tenant.infer("double", ROW)) == [[2, 4]]
    assert tenant.billed() == 5


def test_a_tenants_concurrency_limit_spans_its_endpoints(server):
    tenant = server.tenant(concurrent_requests=2)
    for name in ["first", "second"]:
        tenant.deploy(name, models.scale(2))

    with tenant.worker_held():
        sent = tenant.queue("first", [ROW] * 2) + tenant.queue("second", [ROW])
        until(lambda: any(pending.answered() for pending in sent), "one request is refused")

    assert sorted(pending.reply().status for pending in sent) == [200, 200, 429]


def test_failed_requests_give_their_places_in_the_queue_back(server):
    tenant = server.tenant(concurrent_requests=2)
    tenant.deploy("table", models.lookup(), max_queue=2)

    for _ in range(5):
        tenant.infer("table", request([999], "INT64")).error(400)
        tenant.infer("table", request([1], "FP32")).error(400)

    assert answer(tenant.infer("table", request([1], "INT64"))) == [10]


def test_deleting_an_endpoint_leaves_no_queued_request_hanging(tenant):
    tenant.deploy("double", models.scale(2))

    with tenant.worker_held():
        sent = tenant.queue("double", [ROW] * 4)
        deletion = tenant.send("DELETE", "endpoints/double")
        until(lambda: tenant.get("endpoints/double").status == 404, "the endpoint is gone")

    deletion.reply().expect(204)
    statuses = [pending.reply().status for pending in sent]
    assert set(statuses) <= {200, 404, 503}
    assert tenant.billed() == statuses.count(200)


def test_a_flood_that_would_wait_too_long_is_refused_at_once_and_not_billed(tenant):
    tenant.deploy("slow", models.busy(20_000), batching="off", max_replicas=1, max_wait_ms=20)
    slow = request([7], "INT64")
    # The wait is estimated from what requests have cost.
    for _ in range(3):
        tenant.infer("slow", slow).expect()

    with tenant.worker_held():
        sent = tenant.queue("slow", [slow] * 100)
        until(lambda: any(pending.answered() for pending in sent), "a request is refused without waiting")

    replies = [pending.reply() for pending in sent]
    assert {reply.status for reply in replies} == {200, 429}
    for reply in replies:
        if reply.status == 200:
            assert answer(reply) == [7]
        else:
            assert "overloaded" in reply.error(429) and int(reply.headers["Retry-After"]) >= 1
    assert answer(tenant.infer("slow", slow)) == [7]
    assert tenant.billed() == 4 + sum(reply.status == 200 for reply in replies)
