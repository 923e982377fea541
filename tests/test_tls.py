"""HTTPS and gRPC over TLS from certificate files, which are renewed while the server runs."""

import http.client
import re
import select
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import grpc
import numpy as np
import openai
import pytest
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http

from support import encoders, models, rpc
from support.api import HOST, Client, read_reply
from support.cli import Cli
from support.sdk_python import anser, forget_settings
from support.tensors import answer, binary_request, outputs, request
from support.tls import Authority, TlsServer, files_in
from support.waiting import PATIENCE, until

ROW = np.float32([[1, 2]])
# The head of a record, and the first byte of its ClientHello.
HALF_A_HELLO = bytes.fromhex("160301020001")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def server(executable, authority, tmp_path_factory):
    """It has one thread, so that whatever holds a thread up holds up everyone."""
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with TlsServer(cli, authority, http_threads=1, **authority.issue().write(cli.folder)) as server:
        yield server


@pytest.fixture(scope="module")
def shared(server):
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2))
    return tenant


@pytest.fixture(scope="module", autouse=True)
def stalled_since_the_start(server):
    """The other tests use up the time that these are given."""
    with ExitStack() as stack:
        yield stall(stack, server, 2)


def stall(stack, server, count):
    """Connections to each port, of which every other has begun its handshake."""
    ports = [server.port] * count + [server.grpc_port] * count
    clients = [stack.enter_context(socket.create_connection((HOST, port), PATIENCE)) for port in ports]
    for client in clients[::2]:
        client.sendall(HALF_A_HELLO)
    return clients


def dropped(clients):
    poll = select.poll()
    for client in clients:
        poll.register(client, select.POLLRDHUP)
    return len(poll.poll(0))


def double_over_grpc(tenant):
    trust = {"ssl": True, "root_certificates": str(tenant.server.authority.file)}
    own_connection = [("grpc.use_local_subchannel_pool", 1)]
    address = tenant.server.grpc_address
    with triton_grpc.InferenceServerClient(address, channel_args=own_connection, **trust) as client:
        inputs, headers = rpc.inputs_of({"x": ROW}), rpc.headers(tenant)
        return client.infer("double", inputs, headers=headers, client_timeout=PATIENCE).as_numpy("y").tolist()


def test_nvidias_clients_are_served_and_billed(server, authority, tenant):
    tenant.deploy("double", models.scale(2))
    x = triton_http.InferInput("x", [1, 2], "FP32").set_data_from_numpy(ROW)
    trust = {"ssl": True, "ssl_context_factory": ssl.create_default_context}
    trust["ssl_options"] = {"ca_certs": str(authority.file)}

    with triton_http.InferenceServerClient(f"{HOST}:{server.port}", **trust) as client:
        assert client.infer("double", [x], headers=tenant.authorization).as_numpy("y").tolist() == [[2, 4]]
    assert double_over_grpc(tenant) == [[2, 4]]

    assert tenant.billed() == 2


def test_openais_client_is_served(server, authority, shared):
    shared.deploy("tiny", files := encoders.tiny())
    transport = openai.DefaultHttpxClient(trust_env=False, verify=authority.context())

    with openai.OpenAI(
        base_url=f"{server.url}/openai/v1", api_key=shared.key, http_client=transport
    ) as client:
        (embedding,) = client.embeddings.create(model="tiny", input=encoders.words(3)).data

    encoders.Judge(files).check([embedding.embedding], [encoders.words(3)])


def test_the_python_client_trusts_ssl_cert_file(server, authority, shared, monkeypatch, tmp_path):
    forget_settings(monkeypatch, tmp_path)
    with anser.Client(url=server.url, api_key=shared.key, max_retries=0) as client:
        with pytest.raises(anser.errors.AnserError, match="(?i)certificate"):
            client.infer("double", {"x": ROW})

    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    with anser.Client(url=server.url, api_key=shared.key) as client:
        assert client.infer("double", {"x": ROW})["y"].tolist() == [[2, 4]]


def test_the_command_line_trusts_ssl_cert_file(cli, authority, tenant):
    cli.write(".", {"triple.onnx": models.scale(3)})
    doubting = cli.acting_as(tenant)
    trusting = doubting.with_variables(SSL_CERT_FILE=str(authority.file))

    assert "certificate" in doubting.fails("whoami")
    trusting.ok("deploy", "triple.onnx", "--name", "triple")
    assert trusting.json("infer", "triple", "--data", "[1, 2]")["outputs"][0]["data"] == [3, 6]


def test_a_request_and_an_answer_of_many_records_arrive_whole(shared):
    rows = np.arange(1 << 20, dtype=np.float32).reshape(-1, 2)

    assert np.array_equal(outputs(shared.infer("double", *binary_request(rows)))["y"], 2 * rows)


def test_neither_port_serves_in_the_clear(server, shared):
    with suppress(ConnectionError, http.client.HTTPException):
        assert Client(server, shared.key).get("endpoints").status == 400
    with rpc.Rpc(shared) as plain, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        plain.infer(rpc.request("double", ROW))

    assert shared.get("endpoints").expect()["items"]


def test_clients_that_stall_in_the_handshake_hold_nobody_up(server, shared):
    with ExitStack() as stack:
        # More than the 256 handshakes at once that TLS acceptors commonly allow a thread.
        stalled = stall(stack, server, 300)

        assert answer(shared.infer("double", request(ROW))) == [[2, 4]]
        assert double_over_grpc(shared) == [[2, 4]]
        assert dropped(stalled) == 0


def test_a_renewed_certificate_is_served_and_open_connections_go_on(server, authority, shared):
    with closing(shared.connect()) as connection:
        connection.connect()
        (renewed := authority.issue("rsa")).write(server.cli.folder)

        until(lambda: server.names_served() == {renewed.name}, "the new certificate is served")

        connection.request("GET", "/healthz")
        assert read_reply(connection).status == 200
    assert double_over_grpc(shared) == [[2, 4]]


def test_a_secret_that_kubernetes_swaps_is_followed(cli, authority):
    def project(pair):
        """As the kubelet does it: the files' links stay, and the link that they go through is replaced."""
        pair.write(cli.folder / f"..{pair.name}")
        (cli.folder / "..data_tmp").symlink_to(f"..{pair.name}")
        (cli.folder / "..data_tmp").replace(cli.folder / "..data")

    first, second, files = authority.issue(), authority.issue(), files_in(cli.folder)
    project(first)
    for file in files.values():
        file.symlink_to(f"..data/{file.name}")

    with TlsServer(cli, authority, **files) as server:
        assert server.names_served() == {first.name}
        project(second)
        until(lambda: server.names_served() == {second.name}, "the new certificate is served")


def test_a_bad_renewal_is_logged_and_leaves_the_old_certificate_until_it_is_mended(server, authority):
    def complaints():
        return len(re.findall(r"(WARN|ERROR).*(certificate|tls\.crt|tls\.key)", server.log))

    def renew_badly(pair):
        before = complaints()
        pair.write(server.cli.folder)
        until(lambda: complaints() > before, "the server complains")
        return server.names_served()

    old, new = server.names_served(), authority.issue()

    assert renew_badly(replace(new, cert=new.cert[:200])) == old
    assert renew_badly(replace(new, key=authority.issue().key)) == old

    new.write(server.cli.folder)
    until(lambda: server.names_served() == {new.name}, "the mended certificate is served")


@pytest.mark.parametrize(
    ("cert", "key", "message"),
    [
        ("absent.crt", "tls.key", r"absent\.crt"),
        ("tls.crt", "absent.key", r"absent\.key"),
        ("empty.pem", "tls.key", r"empty\.pem"),
        ("tls.crt", "empty.pem", r"empty\.pem"),
        ("tls.key", "tls.crt", r"tls\.(key|crt)"),
        ("tls.crt", "other.key", r"other\.key"),
        ("tls.crt", None, "tls.key"),
        (None, "tls.key", "tls.cert"),
    ],
)
def test_bad_files_stop_the_start_and_are_named(cli, authority, cert, key, message):
    (pair := authority.issue()).write(cli.folder)
    cli.write(".", {"empty.pem": b"", "other.key": authority.issue().key})
    flags = [f"--tls-{name}={file}" for name, file in {"cert": cert, "key": key}.items() if file]

    cause = cli.fails("serve", f"--listen={HOST}:0", *flags)

    assert re.search(message, cause), cause
    assert pair.key.decode().splitlines()[1] not in cause


def test_a_stalled_handshake_is_dropped_in_the_end(stalled_since_the_start):
    until(lambda: dropped(stalled_since_the_start) == len(stalled_since_the_start), "the server hangs up")
