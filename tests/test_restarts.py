"""The gateway may stop at any moment. Bills stay right, and endpoints come back."""

from decimal import Decimal

from support import models, procfs
from support.api import Client
from support.load import Load
from support.tensors import answer, request
from support.waiting import until

ROW = request([[1, 2]])


def wait_until_gone(workers):
    assert workers
    until(lambda: not any(map(procfs.alive, workers)), "no worker is left behind")


def test_a_server_can_be_stopped_as_soon_as_it_listens(start_server):
    server = start_server()

    for _ in range(10):
        server.stop()
        server.start()

    assert "panicked" not in server.log


def test_kill_9_under_load_changes_the_bill_by_no_more_than_the_requests_in_flight(
    start_server, database_url
):
    server = start_server(database_url=database_url)
    tenant = server.prepaid_tenant("10000.00")
    tenant.deploy("double", models.scale(2))
    billed = 0

    # Twice, since the second start must not count again what the first recovered.
    for _ in range(2):
        with Load(tenant, "double", ROW) as load:
            # Some usage is in the database by then, and some only in the journal.
            until(lambda before=billed: tenant.usage()[0] > before + 1, "usage is being settled")
            load.wait_for(100)
            workers = server.workers()
            server.kill()
        wait_until_gone(workers)
        server.start()

        assert answer(tenant.infer("double", ROW)) == [[2, 4]]
        before, billed = billed, tenant.billed()
        assert abs(billed - before - (load.answered + 1)) <= load.clients
        assert tenant.balance() == 10000 - Decimal("0.01") * billed


def test_credit_held_by_a_killed_gateway_can_all_be_spent_after_the_restart(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.prepaid_tenant("0.20")
    tenant.deploy("double", models.scale(2))
    assert [tenant.infer("double", ROW).status for _ in range(5)] == [200] * 5

    server.kill()
    server.start()

    assert [tenant.infer("double", ROW).status for _ in range(20)] == [200] * 15 + [402] * 5
    assert (tenant.billed(), tenant.balance()) == (20, 0)


def test_a_worker_stuck_in_a_model_ends_with_its_killed_gateway(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("busy", models.busy())
    stuck = tenant.send_infer("busy", request([models.ENDLESS], "INT64"))
    until(lambda: procfs.cpu_seconds(tenant.worker) > 0.5, "the worker is busy")

    server.kill()

    wait_until_gone({tenant.worker})
    stuck.connection.close()


def test_sigterm_under_load_bills_exactly_the_requests_that_were_answered(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2))
    # The last settlement must work even when handlers have opened most of the pool's connections.
    for pending in [tenant.send("GET", "usage") for _ in range(32)]:
        pending.reply().expect()

    with Load(tenant, "double", ROW) as load:
        load.wait_for(200)
        workers = server.workers()
        server.stop()
    wait_until_gone(workers)
    server.start()

    assert {reply.status for reply in load.replies} <= {200, 503}
    assert tenant.billed() == load.answered


def test_sigterm_lets_queued_requests_finish(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2))

    def closed():
        try:
            return Client(server).get("/healthz").status != 200
        except ConnectionError:
            return True

    with tenant.worker_held():
        sent = tenant.queue("double", [ROW] * 8)
        server.process.terminate()
        until(closed, "the server takes no new calls")

    assert [answer(pending.reply()) for pending in sent] == [[[2, 4]]] * 8
    server.expect_clean_exit()
    server.start()
    assert tenant.billed() == 8


def test_everything_that_was_set_up_survives_a_restart(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant, suspended, operator_key = server.tenant(endpoints=7), server.tenant(), server.operator.key
    tenant.deploy("scale", models.scale(2))
    tenant.deploy("scale", models.scale(3), max_batch_rows=5, timeout_ms=20_000)
    tenant.upload("scale", models.scale(4)).expect(201)
    tenant.deploy("quantised", models.dynamically_quantised())
    tenant.deploy("deleted", models.scale(1))
    tenant.delete("endpoints/deleted").expect(204)
    revoked = tenant.new_key("revoked")
    tenant.delete("keys/revoked").expect(204)
    token = Client(server, tenant.post("tokens", {}).expect(201)["token"])
    suspended.update(suspended=True)

    def state():
        endpoints = [endpoint | {"metrics": None} for endpoint in tenant.items("endpoints")]
        return endpoints, tenant.items("models"), tenant.items("keys"), tenant.get("whoami").expect()

    before = state()
    server.kill()
    server.start()

    assert answer(token.infer("scale", ROW)) == [[3, 6]]
    until(lambda: {e["state"] for e in tenant.items("endpoints")} == {"ready"}, "every endpoint is back")
    assert state() == before
    assert server.operator.key == operator_key
    revoked.get("whoami").problem(401, "unauthenticated")
    suspended.get("models").problem(403, "tenant_suspended")


def test_an_ordinary_start_and_stop_log_no_error(start_server):
    server = start_server()
    server.tenant().spend(1)
    server.stop()

    assert "ERROR" not in server.log
