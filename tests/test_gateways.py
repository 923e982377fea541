"""Two gateways on PostgreSQL, Redis and S3 act as one server. `test_drills.py` breaks them."""

import http.client
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from decimal import Decimal
from pathlib import Path

import pytest

from support import models, rpc, servers
from support.api import HOST, Client
from support.cli import Cli
from support.gateways import ROW, Installation, admitted, core_seconds, frozen, through
from support.indexes import index_workers, new_index, numbered, packed, random_vectors
from support.load import Load
from support.server import flags
from support.services import S3, Redis
from support.tensors import answer, request
from support.users import PASSWORD, Person, new_member
from support.variables import variable
from support.waiting import PATIENCE, until
from support.workloads import job_body, submit

MIB = 1 << 20


@pytest.fixture(scope="module")
def s3():
    with S3() as s3:
        yield s3


@pytest.fixture(scope="module")
def installation(executable, new_database, s3, tmp_path_factory):
    settings = s3.new_prefix() | {"database_url": new_database("postgresql")}
    folder = tmp_path_factory.mktemp("gateways")
    with Redis() as redis, Installation(executable, folder, **settings, **redis.settings) as installation:
        for _ in range(2):
            installation.add().start()
        yield installation


@pytest.fixture
def empty_installation(executable, new_database, s3, tmp_path):
    settings = s3.new_prefix() | {"database_url": new_database("postgresql")}
    with Redis() as redis, Installation(executable, tmp_path, **settings, **redis.settings) as installation:
        yield installation


@pytest.fixture
def leader(installation):
    return installation.roles()[0]


@pytest.fixture
def follower(installation):
    return installation.roles()[1]


@pytest.fixture(params=["leader to follower", "follower to leader"])
def pair(request, leader, follower):
    """The gateway that is given a change, and the one that must have it when the call returns."""
    return (leader, follower) if request.param.startswith("leader") else (follower, leader)


def statuses(client, calls):
    return [client.infer("double", ROW).status for _ in range(calls)]


def refusal(installation, folder, **changes):
    """What a further server says when it does not start."""
    settings = installation.settings | {"data_dir": folder / "refused", "listen": f"{HOST}:0"} | changes
    message = Cli(installation.executable, folder).fails("serve", *flags(settings))
    assert installation.settings["s3_secret_key"] not in message
    return message


def test_exactly_one_gateway_leads_and_both_say_which(cli, leader, follower):
    roles = {leader.settings["peer_listen"]: True, follower.settings["peer_listen"]: False}

    for gateway in [leader, follower]:
        listed = cli.acting_as(gateway.operator).json("gateways")["items"]
        assert len(listed) == 2 and {it["address"]: it["is_leader"] for it in listed} == roles

    follower.tenant().get("operator/gateways").expect(403)


def test_a_tenant_its_keys_and_its_suspension_hold_on_the_other_at_once(pair):
    one, other = pair
    tenant = one.tenant()
    assert through(other, tenant).post("/v2/repository/index", {}).expect() == []
    tenant.deploy("double", models.scale(2))

    # Several times, since a change that is merely quick would win the race now and then.
    for number in range(5):
        key = tenant.new_key(f"key-{number}")
        token = Client(other, key.post("tokens", {}).expect(201)["token"])
        assert statuses(through(other, key), 1) + statuses(token, 1) == [200, 200]

        tenant.update(suspended=True)
        assert "suspended" in token.infer("double", ROW).error(403)
        tenant.update(suspended=False)
        assert statuses(token, 1) == [200]

        tenant.delete(f"keys/key-{number}").expect(204)
        assert statuses(through(other, key), 1) + statuses(token, 1) == [401, 401]


def test_deploys_rollouts_and_deletions_hold_on_the_other_at_once(pair):
    one, other = pair
    tenant = one.tenant()

    def factors(calls=3):
        return {answer(through(other, tenant).infer("m", ROW))[0][0] for _ in range(calls)}

    for factor in [1, 2]:
        tenant.deploy("m", models.scale(factor))
        assert factors() == {factor}
    tenant.deploy("m", models.scale(3), canary_percent=50)
    assert factors(40) == {2, 3}
    tenant.post("endpoints/m/promote").expect()
    assert factors(10) == {3}
    tenant.post("endpoints/m/rollback").expect()
    assert factors(10) == {2}
    tenant.try_deploy("m", models.NOT_A_MODEL).problem(422, "deploy_failed")
    assert factors() == {2}

    tenant.delete("endpoints/m").expect(204)
    through(other, tenant).infer("m", ROW).error(404)
    tenant.put("endpoints/m", {"model": "m", "version": 1}).expect()
    assert factors() == {1}


def test_a_rollout_under_load_on_both_loses_no_request(leader, follower):
    tenant = leader.tenant()
    tenant.deploy("m", models.scale(2))

    with Load(tenant, "m", ROW, clients=1) as near, Load(through(follower, tenant), "m", ROW, 1) as far:
        far.wait_for(10)
        tenant.deploy("m", models.scale(3))
        for load in [near, far]:
            load.wait_for(10)

    for load in [near, far]:
        assert not load.failures and answer(load.replies[-1]) == [[3, 6]]
    assert tenant.billed() == near.answered + far.answered


def test_credit_and_caps_hold_on_the_other_at_once(pair):
    one, other = pair
    tenant = one.prepaid_tenant("0.02")
    tenant.deploy("double", models.scale(2))
    there = through(other, tenant)
    assert statuses(there, 3) == [200, 200, 402]

    tenant.credit("100")
    assert statuses(there, 2) == [200, 200]
    # The other gateway holds a lease far above this cap, and usage that is not settled yet.
    tenant.patch("account", {"cap": "0.06"}).expect()
    assert statuses(there, 2) == [200, 200]
    assert "cap" in there.infer("double", ROW).error(402)
    assert statuses(tenant, 1) == [402]

    tenant.patch("account", {"cap": None}).expect()
    assert statuses(there, 1) == [200]
    assert (tenant.billed(), tenant.balance()) == (7, Decimal("99.95"))


def test_a_gateway_that_never_saw_the_upload_has_the_files_from_s3(installation, s3, leader, follower):
    tenant, url = leader.tenant(), installation.settings["s3_url"]
    files = {"model.onnx": models.external("data/w"), "data/w": models.WEIGHTS.tobytes()}
    # Large enough to be uploaded in parts.
    files["ballast"] = bytes(range(256)) * (11 * MIB // 256)
    before = s3.objects(url)

    tenant.deploy("m", files)

    stored = {key: size for key, size in s3.objects(url).items() if key not in before}
    assert sorted(stored.values()) == sorted(map(len, files.values()))
    assert answer(through(follower, tenant).infer("m", ROW)) == [[7, 10]]

    for path in ["endpoints/m", "models/m"]:
        through(follower, tenant).delete(path).expect(204)
    until(lambda: not stored.keys() & s3.objects(url).keys(), "the objects are deleted")


def test_a_rate_limit_holds_for_the_sum(installation, leader):
    rate, burst = 20, 5
    tenant = leader.tenant()
    tenant.deploy("double", models.scale(2))
    assert [statuses(through(it, tenant), 1) for it in installation.gateways] == [[200], [200]]
    tenant.update(limits={"requests_per_second": rate, "burst": burst})

    answers, seconds = admitted(tenant, installation.gateways, 3)

    # Each hears of the other a moment late. Alone, they would admit twice the rate.
    assert burst < sum(answers) <= 2 * burst + rate * (seconds + 0.5)


def test_credit_is_spent_to_the_last_cent_and_no_further_through_both_at_once(installation, leader):
    tenant = leader.prepaid_tenant("3.00")
    tenant.deploy("double", models.scale(2))

    def spend_it_all(gateway):
        for answered in range(400):
            if (reply := through(gateway, tenant).infer("double", ROW)).status != 200:
                reply.error(402)
                return answered
        pytest.fail("the credit does not end")

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend_it_all, installation.gateways * 4)) == 300

    assert (tenant.billed(), tenant.balance()) == (300, 0)
    assert leader.differences() == []


def test_credit_in_an_idle_gateways_lease_can_be_spent_through_the_other(pair):
    idle, busy = pair
    tenant = idle.prepaid_tenant("0.40")
    tenant.deploy("double", models.scale(2))
    assert statuses(tenant, 1) == [200]

    assert statuses(through(busy, tenant), 41) == [200] * 39 + [402] * 2

    assert statuses(tenant, 1) == [402]
    assert (tenant.billed(), tenant.balance()) == (40, 0)


def test_an_endpoint_with_resources_has_one_worker_and_one_bill_and_answers_on_both(leader, follower):
    memory, started = 601 * MIB, time.monotonic()
    tenant = follower.tenant()
    tenant.deploy("own", models.scale(2), cpu=1, memory_bytes=memory, min_replicas=1)

    for client in [tenant, through(leader, tenant)]:
        assert answer(client.infer("own", ROW)) == [[2, 4]]
        assert client.predict("own", {"instances": [[1, 2]]}).expect() == {"predictions": [[2, 4]]}
        client.infer("own", request([[1, 2, 3]])).error(400)
        with rpc.Rpc(client) as caller:
            message = rpc.request("own", [[1, 2]])
            assert rpc.answer(caller.infer(message)) == [[2, 4]]
            assert [rpc.answer(it.infer_response) for it in caller.stream([message] * 2)] == [[[2, 4]]] * 2
            rpc.refusal(400, caller.infer, rpc.request("own", [[1, 2, 3]]))

    assert [len(it.workers_with(memory)) for it in [leader, follower]] == [1, 0]
    # Long enough that a second bill could not hide in the time that the deploy took.
    until(lambda: core_seconds(tenant) >= 4, "four seconds are billed")
    tenant.delete("endpoints/own").expect(204)
    lifetime = time.monotonic() - started
    until(lambda: not leader.workers_with(memory), "its worker has ended")
    meters = tenant.meters()
    assert meters["requests"] == 10 and "inference_seconds" not in meters
    assert core_seconds(tenant) <= lifetime + 1


def test_an_endpoint_with_resources_grows_on_load_that_comes_only_through_the_follower(leader, follower):
    memory, tenant = 602 * MIB, follower.tenant()
    options = {"batching": "off", "max_replicas": 2, "latency_target_ms": 1}
    tenant.deploy("slow", models.busy(), cpu=0.5, memory_bytes=memory, **options)

    with Load(tenant, "slow", request([20_000], "INT64")) as load:
        until(lambda: tenant.get("endpoints/slow").expect()["ready_replicas"] == 2, "there are two replicas")

    assert not load.failures
    assert [len(it.workers_with(memory)) for it in [leader, follower]] == [2, 0]
    tenant.delete("endpoints/slow").expect(204)


def test_an_endpoints_metrics_count_each_request_to_either_gateway_once(leader, follower):
    tenant, kinds = leader.tenant(), {"shared": {}, "own": {"cpu": 0.25}}
    for name, options in kinds.items():
        tenant.deploy(name, models.scale(2), **options)
        for gateway in [leader] * 3 + [follower] * 4:
            through(gateway, tenant).infer(name, request([[1, 2], [3, 4]])).expect()

    until(lambda: all(tenant.metrics(name)["requests"] >= 7 for name in kinds), "both have been counted")
    assert tenant.billed() == 14
    for name in kinds:
        metrics = through(follower, tenant).metrics(name)
        assert (name, metrics["requests"], metrics["rows"]) == (name, 7, 14)
    tenant.delete("endpoints/own").expect(204)


def test_a_write_to_an_index_is_found_by_the_next_search_through_the_other(pair, follower):
    one, other = pair
    index, vectors = new_index(tenant := one.tenant()), {}

    for number in range(5):
        index.write(change := numbered(random_vectors(3, number), 2 * number))
        index.at(other).check_finds(vectors := vectors | change)
        index.delete([gone := f"v{2 * number}"])
        del vectors[gone]
        index.at(other).check_finds(vectors)

    assert len(index.at(other).batch(random_vectors(7))) == 7 and not index_workers(follower)
    index.at(other).try_search([1]).problem(400, "invalid_request")
    tenant.delete(index.path).expect(204)
    index.at(other).try_search(vectors["v1"]).problem(404, "not_found")
    assert tenant.billed() == 17


def test_an_index_outlasts_its_leaders_and_one_that_thaws_gives_no_stale_answer(empty_installation):
    for _ in range(2):
        empty_installation.add().start()
    old, new = empty_installation.roles()
    stale, fresh = numbered(random_vectors(20, 1)), numbered(random_vectors(20, 2), 10)
    index = new_index(old.tenant(), vectors=stale, min_replicas=1)
    index.check_finds(stale)
    search = {"vector_base64": packed(stale["v0"]), "k": 100}

    with frozen(old):
        until(lambda: new.metric("anser_leader"), "the follower has taken over")
        index.at(new).write(fresh)
        index.at(new).delete(stale.keys() - fresh.keys())
        expected = index.at(new).post("search", search).expect()
        # These are the first that it sees, while it still takes itself for the leader.
        sent = [index.client.send("POST", f"{index.path}/search", search) for _ in range(20)]

    for reply in (it.reply() for it in sent):
        assert reply.status == 503 or reply.expect() == expected
    assert empty_installation.roles() == (new, old)
    until(lambda: not index_workers(old), "the old leader's worker has ended")
    index.check_holds(fresh)

    index.write(last := numbered(random_vectors(5, 3), 28))
    new.kill()
    until(lambda: old.metric("anser_leader"), "the first leads again")
    index.reaches("ready", replicas=1)
    index.check_holds(fresh | last)


def test_a_sign_in_through_the_follower_records_the_clients_own_address(leader, follower):
    class Neighbour(Person):
        def connect(self):
            return http.client.HTTPConnection(HOST, self.server.port, PATIENCE, ("127.0.0.9", 0))

    member = new_member(follower.tenant())
    person = Neighbour(follower, member.email, member.tenant)

    person.sign_in(PASSWORD, {"X-Forwarded-For": "192.0.2.1"}).expect(201)

    (current,) = (it for it in through(leader, person).items("user/sign-ins") if it["current"])
    assert current["address"] == "127.0.0.9"
    assert through(leader, person).post("/v2/repository/index", {}).status == 200


@pytest.mark.parametrize("caller", ["plain", "no certificate", "a stranger's certificate"])
def test_the_peer_port_serves_nobody_without_the_peers_certificate(leader, tmp_path, caller):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if caller == "a stranger's certificate":
        options = "-x509 -newkey ed25519 -nodes -subj /CN=anser -keyout key -out certificate"
        subprocess.run(["openssl", "req", *options.split()], cwd=tmp_path, check=True, capture_output=True)
        context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    port = int(leader.settings["peer_listen"].rpartition(":")[2])
    headers = f"Host: {HOST}\r\nAuthorization: Bearer {leader.operator.key}\r\n\r\n"
    received = b""

    connection = socket.create_connection((HOST, port), PATIENCE)
    with suppress(ssl.SSLError, ConnectionError):
        if caller != "plain":
            connection = context.wrap_socket(connection)
        connection.sendall(f"GET /api/v1/operator/tenants HTTP/1.1\r\n{headers}".encode())
        received = connection.recv(4096)
    connection.close()

    tls_alert = b"\x15\x03"
    assert received == b"" or (caller == "plain" and received.startswith(tls_alert))


def test_silent_connections_to_the_peer_port_keep_no_gateway_out_and_are_closed(leader, follower):
    address = (HOST, int(leader.settings["peer_listen"].rpartition(":")[2]))
    tenant = leader.tenant()
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(600)]

        through(follower, tenant).deploy("double", models.scale(2), cpu=0.5, memory_bytes=603 * MIB)
        assert answer(through(follower, tenant).infer("double", ROW)) == [[2, 4]]
        assert {connection.recv(1) for connection in silent} == {b""}
    tenant.delete("endpoints/double").expect(204)


@pytest.fixture
def on_cluster(empty_installation):
    cluster = {"driver": "kubernetes", "kubernetes_image": variable("ANSER_TEST_SERVER_IMAGE")}
    cluster |= {"default_image": variable("ANSER_TEST_WORKLOAD_IMAGE"), "workload_outbound": "none"}
    kubeconfig = str(Path(variable("ANSER_TEST_KUBECONFIG")).resolve())
    for _ in range(2):
        empty_installation.add({"KUBECONFIG": kubeconfig}, **cluster).start()
    return empty_installation


@pytest.mark.kubernetes
def test_servers_run_on_the_leader_and_stream_through_the_follower(on_cluster):
    leader, follower = on_cluster.roles()
    with servers.tidied(follower.tenant()) as tenant:
        servers.deploy_echo(tenant, "echo")
        servers.deploy_fake_llm(tenant, "llm")
        asked = {
            "model": "llm",
            "prompt": "a b c",
            "stream": True,
            "fake": {"hold_after": 1, "usage": "running"},
        }

        boots = {through(it, tenant).get("/servers/echo/").expect()["boot"] for it in [leader, follower]}
        with servers.streamed(tenant, "POST", "/openai/v1/completions", asked) as response:
            assert b'"a"' in response.readline()

        servers.wait_for_log(tenant, "llm", "hung up")
        assert len(boots) == 1 and servers.token_bill(tenant) == (3, 3, 1)


@pytest.mark.kubernetes
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_running_jobs_log_is_whole_after_a_change_of_leader(on_cluster, ending):
    leader, follower = on_cluster.roles()
    script = "trap 'echo last; exit 0' TERM; seq 1000; echo ready; sleep 600 & wait"
    job = submit(through(follower, leader.tenant()), script).holds()

    getattr(leader, ending)()
    until(lambda: follower.metric("anser_leader"), "the follower leads")
    job.says("ready").do("cancel")

    assert job.ends() == ("cancelled", "cancelled")
    stopping = "anser: stopping, as it was told to stop"
    assert job.log.splitlines() == [*map(str, range(1, 1001)), "ready", stopping, "last"]


@pytest.mark.kubernetes
def test_a_sweep_goes_on_under_the_next_leader_and_repeats_no_trial(on_cluster):
    leader, follower = on_cluster.roles()
    tenant, job = through(follower, leader.tenant()), job_body("echo anser:metric m=${0#*=}")
    search = {"space": [{"option": "--x", "values": ["1", "2"]}], "method": "grid", "baseline": False}
    sweep = {"name": "s", "job": job, "metric": "m", "goal": "maximize", "parallel": 1} | search
    tenant.post("sweeps", sweep).expect(201)

    leader.kill()

    until(lambda: follower.metric("anser_leader"), "the follower leads")
    until(lambda: tenant.get("sweeps/s").expect()["ended_at"], "the sweep has ended")
    assert [it["score"] for it in tenant.items("sweeps/s/trials")] == [1, 2] and len(
        tenant.items("jobs")
    ) == 2


def test_two_gateways_that_start_at_once_on_an_empty_database_make_one_installation(empty_installation):
    gateways = [empty_installation.add(peer_listen=None) for _ in range(2)]

    for gateway in gateways:
        gateway.launch()
    for gateway in gateways:
        gateway.wait_until_listening()

    leader, follower = empty_installation.roles()
    assert sum((it.data / "operator.key").exists() for it in gateways) == 1
    assert sorted(it["is_leader"] for it in follower.operator.items("operator/gateways")) == [False, True]
    assert follower.operator.names("operator/plans").count("standard") == 1
    tenant = follower.tenant()
    tenant.deploy("double", models.scale(2))
    assert statuses(tenant, 1) + statuses(through(leader, tenant), 1) == [200, 200]


def test_a_gateway_with_another_master_key_is_refused(installation, leader, tmp_path):
    (another := tmp_path / "another.key").write_bytes(bytes(range(32)))

    # Without the setting it makes a key of its own.
    for file in [another, None]:
        assert "master_key_file" in refusal(installation, tmp_path, master_key_file=file)

    assert len(leader.operator.items("operator/gateways")) == 2


@pytest.mark.parametrize("missing", ["database_url", "s3_url"])
def test_a_gateway_that_lacks_a_shared_store_is_told_which(installation, tmp_path, missing):
    assert missing in refusal(installation, tmp_path, **{missing: None})


def test_a_server_without_redis_cannot_join_the_gateways(installation, leader, tmp_path):
    assert "redis_url" in refusal(installation, tmp_path, redis_url=None)

    assert installation.roles()[0] is leader
    assert len(leader.operator.items("operator/gateways")) == 2


def test_a_server_without_redis_has_its_database_to_itself(empty_installation, tmp_path):
    (alone := empty_installation.add(redis_url=None, peer_listen=None)).start()

    assert "redis_url" in refusal(empty_installation, tmp_path, redis_url=None)

    assert alone.tenant().spend(1) == [200]


def test_a_copy_of_a_running_gateways_data_folder_is_refused(installation, leader, tmp_path):
    (tmp_path / "copy/journal").mkdir(parents=True)
    (tmp_path / "copy/journal/gateway-id").write_bytes((leader.data / "journal/gateway-id").read_bytes())

    assert "copy of this data folder" in refusal(installation, tmp_path, data_dir=tmp_path / "copy")

    assert installation.roles()[0] is leader


def test_a_gateway_with_another_bucket_is_refused(installation, tmp_path):
    assert "s3_url" in refusal(installation, tmp_path, s3_url="s3://anser/mistyped")


def test_a_frozen_server_that_was_replaced_changes_nothing_when_it_thaws(empty_installation):
    old, new = (empty_installation.add(redis_url=None, peer_listen=None) for _ in range(2))
    old.start()
    tenant = old.prepaid_tenant("1")

    with frozen(old):
        new.start()

    old.operator.post(f"operator/tenants/{tenant.name}/credits", {"amount": "1"}).problem(503, "unavailable")
    assert through(new, tenant).balance() == 1
