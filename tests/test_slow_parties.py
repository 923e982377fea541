"""A client or a database that is slow: what it holds meanwhile, and what has changed when it goes on."""

import json
import signal
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

from support import models, procfs
from support.api import HOST, Client
from support.tensors import answer, binary_request, outputs, request
from support.waiting import PATIENCE, until

# Far more than the kernel buffers for a client that does not read.
FLOATS = 10 << 20
LARGE_ANSWER = binary_request([FLOATS], "INT64")
SMALL_ANSWER = request([1], "INT64")


def unread_answer(tenant):
    pending = tenant.send_infer("ones", *LARGE_ANSWER)
    until(pending.answered, "the answer begins")
    return pending


def test_an_answer_keeps_its_place_in_the_queue_until_it_is_read(server):
    tenant = server.tenant(concurrent_requests=1)
    tenant.deploy("ones", models.ones(summed=False))

    pending = unread_answer(tenant)
    tenant.infer("ones", SMALL_ANSWER).error(429)

    assert outputs(pending.reply())["y"].size == FLOATS
    assert answer(tenant.infer("ones", SMALL_ANSWER)) == [1]


def test_unread_answers_use_up_their_own_tenants_memory_and_the_one_too_many_is_not_billed(start_server):
    server = start_server(max_request_size="1MiB", max_reply_size="41MiB")
    tenant, neighbour = server.tenant(), server.tenant()
    for each in [tenant, neighbour]:
        each.deploy("ones", models.ones(summed=False))

    unread = [unread_answer(tenant) for _ in range(2)]
    assert "bytes" in tenant.infer("ones", *LARGE_ANSWER).error(429)
    assert outputs(neighbour.infer("ones", *LARGE_ANSWER))["y"].size == FLOATS

    assert [pending.reply().status for pending in unread] == [200, 200]
    assert tenant.billed() == 2


def test_a_stop_waits_for_an_answer_that_is_being_read(start_server):
    server = start_server()
    tenant = server.tenant()
    tenant.deploy("ones", models.ones(summed=False))
    pending = unread_answer(tenant)

    server.process.terminate()
    until(lambda: Client(server).get("/healthz").status == 503, "the server is draining")

    assert outputs(pending.reply())["y"].size == FLOATS
    server.expect_clean_exit()


def test_a_crowd_that_connects_while_the_server_is_busy_is_kept_waiting_and_then_served(start_server):
    server = start_server()
    with ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            ports = [server.grpc_port, server.port] * 300
            crowd = [stack.enter_context(socket.create_connection((HOST, port), PATIENCE)) for port in ports]
            crowd[-1].sendall(b"GET /healthz HTTP/1.1\r\nhost: anser\r\n\r\n")
        finally:
            server.process.send_signal(signal.SIGCONT)

        assert crowd[-1].recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(("meanwhile", "status"), [("revoked", 401), ("suspended", 403)])
def test_a_call_fails_if_its_right_ends_while_its_body_is_on_the_way(server, tenant, meanwhile, status):
    leaked, go_on, replies = tenant.new_key("leaked", role="owner"), threading.Event(), []

    def slow_body():
        yield b" "
        go_on.wait(PATIENCE)
        yield json.dumps({"name": "backdoor", "role": "owner"}).encode()

    before = set(procfs.tcp_backlogs())
    call = threading.Thread(target=lambda: replies.append(leaked.post("keys", slow_body())))
    call.start()
    until(lambda: any(server.port in ports for ports in set(procfs.tcp_backlogs()) - before), "it connects")
    tenant.get("keys").expect()
    if meanwhile == "revoked":
        tenant.delete("keys/leaked").expect(204)
    else:
        tenant.update(suspended=True)
    go_on.set()
    call.join()

    tenant.update(suspended=False)
    assert replies[0].status == status
    assert "backdoor" not in tenant.names("keys")


def test_while_the_database_is_locked_postpaid_requests_go_on_and_prepaid_ones_are_refused(start_server):
    server = start_server()
    postpaid, prepaid = server.tenant(), server.tenant(plan=server.plan("prepaid", "0.01"))
    prepaid.credit("1.00")
    for each in [postpaid, prepaid]:
        each.deploy("double", models.scale(2))

    with closing(sqlite3.connect(server.data / "anser.db", isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        waiting = [prepaid.send_infer("double", request([[1, 2]])) for _ in range(20)]
        assert answer(postpaid.infer("double", request([[1, 2]]))) == [[2, 4]]
        assert postpaid.get("endpoints").expect()["items"]
        for pending in waiting:
            pending.reply().error(503)

    until(lambda: prepaid.infer("double", request([[1, 2]])).status == 200, "credit can be checked again")
    assert (postpaid.billed(), prepaid.billed()) == (1, 1)


def test_an_answer_whose_form_would_dwarf_its_tensors_is_refused_and_not_billed(tenant):
    files = {"model.onnx": models.identity("UINT8", ("rows", 1)), "labels.txt": b"x" * 400_000}
    tenant.deploy_batched("labelled", files)
    tenant.deploy("empty", models.unary("Transpose", [None, None]), batching="off")
    classified = request(
        [[1]] * 16_000, "UINT8", outputs=[{"name": "y", "parameters": {"classification": 1}}]
    )
    nothing = {"dtype": "DT_FLOAT", "tensorShape": {"dim": [{}, {"size": str(1 << 40)}]}}

    tenant.infer("labelled", classified).error(429)
    tenant.post("/v1/models/empty:predict", {"inputs": {"x": nothing}}).error(429)

    assert tenant.billed() == 0
