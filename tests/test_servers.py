"""Endpoints that are a tenant's own HTTP server, behind /servers/NAME/."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from support import echo_server, models
from support.api import Client
from support.drivers import only_on
from support.registry import Registry
from support.servers import (
    deploy_echo,
    log,
    on_containers,
    streamed,
    tidied,
    try_deploy,
    upload,
    wait_for_log,
)
from support.tensors import request
from support.users import new_member
from support.waiting import until
from support.workloads import MIB, new_volume

in_sandbox = only_on("sandbox")


@pytest.fixture(scope="module")
def shared(cloud):
    """A tenant with the endpoint `echo`."""
    with tidied(cloud.tenant()) as tenant:
        deploy_echo(tenant, "echo")
        yield tenant


@pytest.fixture
def owner(user):
    with tidied(user):
        yield user


def labels(tenant, calls, headers=None):
    return Counter(tenant.get("/servers/echo/", headers).expect()["label"] for _ in range(calls))


def replicas(tenant):
    return tenant.get("endpoints/echo").expect()["ready_replicas"]


@on_containers
def test_the_method_path_query_and_body_reach_the_server_as_they_were_sent(shared):
    body, path = bytes(range(256)) * 1000, "/a%2Fb/c%20d/?x=1&y=%26"

    for method in ["GET", "POST", "PUT", "PATCH", "DELETE"]:
        reply = shared.call(method, f"/servers/echo{path}", body, {"X-Asked": "yes"})

        seen = reply.expect()
        assert (seen["method"], seen["path"], bytes.fromhex(seen["body"])) == (method, path, body)
        assert (seen["headers"]["x-asked"], reply.headers["X-Bird"]) == ("yes", "goose")
    assert seen["folder"] == seen["variables"]["ANSER_MODEL"] == "/anser/work"
    assert shared.get("endpoints/echo").expect()["engine"] == "server"
    assert shared.names("jobs") == []


@on_containers
def test_each_piece_of_a_reply_arrives_before_the_next_is_made_and_a_hang_up_is_passed_on(shared):
    with streamed(shared, "GET", "/servers/echo/steps", headers={"Accept-Encoding": "gzip"}) as response:
        assert response.readline() == b"0\n"
        for number in [1, 2, 3]:
            shared.post("/servers/echo/step").expect()
            assert response.readline() == b"%d\n" % number

    wait_for_log(shared, "echo", "hung up on")


@on_containers
def test_the_server_gets_no_credential_and_cannot_act_in_the_gateways_name(shared):
    private = ["Cookie", "Proxy-Authorization", "Anser-Other", "Forwarded", "X-Forwarded-For"]

    reply = shared.get("/servers/echo/", dict.fromkeys([*private, "X-Forwarded-Prefix"], "private"))

    assert shared.key not in reply.text and "private" not in json.dumps(reply.expect()["headers"])
    assert reply.expect()["headers"]["x-forwarded-prefix"] == "/servers/echo"
    assert "Set-Cookie" not in reply.headers and "Access-Control-Allow-Origin" not in reply.headers
    assert "sandbox" in reply.headers["Content-Security-Policy"]


@in_sandbox
def test_only_a_key_that_may_call_the_endpoint_reaches_its_server(cloud, shared):
    refused = {
        Client(cloud): 401,
        new_member(shared, "developer"): 401,
        shared.new_key(role="viewer"): 403,
        shared.new_key(scopes=["infer:another"]): 403,
        cloud.operator: 403,
        cloud.tenant(): 404,
    }
    for caller, status in refused.items():
        caller.get("/servers/echo/refused").error(status)

    shared.new_key(scopes=["infer:echo"]).get("/servers/echo/admitted").expect()
    wait_for_log(shared, "echo", "asked for /admitted")
    assert "/refused" not in log(shared, "echo")


@in_sandbox
def test_a_server_and_a_model_each_refuse_the_others_calls(shared):
    shared.deploy("double", models.scale(2))

    shared.get("/servers/double/").error(400)
    shared.infer("echo", request([[1, 2]])).error(400)
    shared.predict("echo", {"instances": [1]}).error(400)
    shared.post("/openai/v1/completions", {"model": "echo", "prompt": "a"}).openai_error(400)


@on_containers
def test_a_reply_under_400_is_billed_and_any_other_is_passed_on_free(shared):
    before = shared.billed()

    for status in [200, 201, 302, 400, 404, 500, 503]:
        assert shared.get(f"/servers/echo/status/{status}").expect(status)["label"] == "first"

    assert shared.billed() == before + 3


@in_sandbox
def test_prepaid_credit_buys_as_many_calls_as_it_covers(cloud):
    with tidied(cloud.prepaid_tenant("0.03")) as tenant:
        deploy_echo(tenant, "echo")

        assert [tenant.get("/servers/echo/").status for _ in range(4)] == [200, 200, 200, 402]
        assert (tenant.billed(), tenant.balance()) == (3, 0)


@in_sandbox
def test_a_server_pays_by_time_only_if_it_asks_for_resources(shared, owner):
    deploy_echo(owner, "echo", cpu=0.25, memory_bytes=128 * MIB)
    for tenant in [shared, owner]:
        tenant.get("/servers/echo/").expect()

    until(lambda: "cpu_hours" in owner.meters(), "its time is billed")
    assert "inference_seconds" not in owner.meters()
    assert "inference_seconds" in (meters := shared.meters()) and "cpu_hours" not in meters


@in_sandbox
def test_an_image_with_a_port_runs_its_own_entry_point_in_its_own_folder(owner, tmp_path):
    config = {"Entrypoint": ["busybox", "httpd"], "Cmd": ["-f", "-p", "8123"], "WorkingDir": "/notes"}
    with Registry(tmp_path, **config) as registry:
        try_deploy(owner, "notes", {"image": registry.image, "port": 8123, "health_path": "/kept"}).expect()

    assert owner.get("/servers/notes/kept").text == "new\n"
    assert owner.get("/servers/notes/gone").status == 404


@in_sandbox
def test_the_command_line_deploys_a_folder_with_its_variables_secrets_and_volumes(anser, owner):
    anser.write("site", {"serve.py": Path(echo_server.__file__).read_bytes()})
    owner.put("secrets/token", {"value": "sesame"}).expect()
    new_volume(owner, "data", {"label": b"from-a-volume"})
    options = "--port 8123 --env BIRD=goose --secret TOKEN=token --volume data:/volumes/data:ro".split()
    script = "python3 -u serve.py $(cat /volumes/data/label)"

    anser.ok("deploy", "site", "--name", "echo", *options, "--", "sh", "-c", script)

    seen = owner.get("/servers/echo/hello").expect()
    assert seen["label"] == "from-a-volume"
    assert seen["variables"].items() >= {"PORT": "8123", "BIRD": "goose", "TOKEN": "sesame"}.items()
    until(lambda: "] asked for /hello\n" in anser.ok("endpoints", "logs", "echo"), "the call is logged")
    owner.delete("volumes/data").problem(409, "in_use")


@in_sandbox
@pytest.mark.parametrize(
    "program",
    [
        {"command": ["serve"], "port": 7600},
        {"command": ["serve"], "port": 0},
        {"command": ["serve"], "health_path": "health check"},
        {"command": ["serve"], "concurrency": 0},
        {"command": ["serve"], "openai": True, "max_tokens": 0},
        {"command": ["serve"], "prot": 80},
        {"command": "serve"},
        {"preset": "other"},
    ],
    ids=json.dumps,
)
def test_a_senseless_program_is_refused(user, program):
    upload(user, "m", program).problem(400, "invalid_request")

    assert user.names("models") == []


@in_sandbox
def test_a_key_that_may_only_deploy_cannot_hand_a_server_a_secret_or_an_environment(user):
    user.put("secrets/token", {"value": "sesame"}).expect()
    deployer, program = user.new_key(scopes=["deploy"]), {"command": ["serve"]}

    upload(deployer, "m", program | {"secrets": {"TOKEN": "token"}}).problem(403, "forbidden")
    upload(deployer, "m", program | {"environment": "theirs"}).problem(403, "forbidden")
    upload(deployer, "m", program).expect(201)


@in_sandbox
def test_replicas_are_held_to_the_quota_together(cloud):
    with tidied(cloud.tenant(memory_bytes=3072 * MIB)) as tenant:
        deploy_echo(tenant, "first", min_replicas=1)

        reply = try_deploy(tenant, "second", {"command": ["sleep", "60"]})

        assert reply.status >= 400 and "quota of memory" in reply.text
        tenant.delete("endpoints/first").expect(204)
        deploy_echo(tenant, "second")


@on_containers
def test_a_server_that_exits_at_its_start_fails_the_deploy_and_the_old_one_goes_on(shared):
    # On one stream, as Kubernetes keeps no order between the two.
    program = {"command": ["sh", "-c", "exec >&2; seq 5000; echo no such model; exit 3"]}

    assert "no such model" in try_deploy(shared, "echo", program).problem(422, "deploy_failed")

    assert labels(shared, 1) == {"first": 1}


@in_sandbox
def test_an_error_after_much_output_on_the_other_stream_ends_the_failed_deploys_message(shared):
    program = {"command": ["sh", "-c", "seq 5000; echo no such model >&2; exit 3"]}

    assert "no such model" in try_deploy(shared, "echo", program).problem(422, "deploy_failed")


@in_sandbox
def test_a_server_that_never_turns_healthy_fails_with_its_last_log_lines(start_cloud):
    tenant = start_cloud(load_timeout="3s").tenant()
    program = {
        "command": ["sh", "-c", "echo still loading; python3 serve.py a"],
        "health_path": "/status/503",
    }

    reply = try_deploy(tenant, "sick", program, {"serve.py": Path(echo_server.__file__).read_bytes()})

    assert "still loading" in reply.problem(422, "deploy_failed")
    assert tenant.names("endpoints") == []


@on_containers
def test_a_server_that_crashes_is_replaced_and_that_call_is_free(owner):
    deploy_echo(owner, "echo", min_replicas=1)
    first = owner.get("/servers/echo/").expect()["boot"]

    assert owner.post("/servers/echo/exit").status >= 500

    def answered():
        return (reply := owner.get("/servers/echo/")).status == 200 and reply.expect()

    assert until(answered, "another replica answers")["boot"] != first
    assert owner.billed() == 2


@in_sandbox
def test_a_server_that_stays_sick_is_replaced(owner):
    deploy_echo(owner, "echo", min_replicas=1)

    first = owner.post("/servers/echo/sicken").expect()["boot"]

    def is_replaced():
        return (reply := owner.get("/servers/echo/")).status == 200 and reply.expect()["boot"] != first

    until(is_replaced, "another replica answers")


@in_sandbox
def test_a_silence_is_cut_at_the_timeout_before_the_reply_or_within_it(owner):
    deploy_echo(owner, "echo", timeout_ms=1000)

    owner.get("/servers/echo/silent").error(504)
    assert owner.billed() == 0
    with streamed(owner, "GET", "/servers/echo/steps") as response:
        assert response.readline() == b"0\n"
        wait_for_log(owner, "echo", "hung up on")


@in_sandbox
def test_an_idle_server_is_ended_but_not_under_a_stream_and_the_next_call_starts_another(owner):
    deploy_echo(owner, "echo", idle_timeout_seconds=1)
    with streamed(owner, "GET", "/servers/echo/steps") as response:
        deploy_echo(owner, "clock", idle_timeout_seconds=2)
        until(lambda: owner.get("endpoints/clock").expect()["state"] == "idle", "the idle timeout has passed")
        first = owner.post("/servers/echo/step").expect()["boot"]
        assert [response.readline() for _ in range(2)] == [b"0\n", b"1\n"]

    until(lambda: replicas(owner) == 0, "it has scaled to zero")

    assert owner.get("/servers/echo/").expect()["boot"] != first


@in_sandbox
def test_calls_beyond_the_concurrency_wait_and_those_beyond_the_queue_are_refused(owner):
    deploy_echo(owner, "echo", program={"concurrency": 2}, max_queue=3)

    with streamed(owner, "GET", "/servers/echo/steps"):
        with streamed(owner, "GET", "/servers/echo/steps"):
            (third,) = owner.queue("echo", [b""], "/servers/echo/third")
            owner.get("/servers/echo/fourth").error(429)
            assert not third.answered() and "/third" not in log(owner, "echo")

        assert third.reply().expect()["path"] == "/third"


@in_sandbox
def test_a_call_that_waits_brings_a_further_replica(owner):
    deploy_echo(owner, "echo", program={"concurrency": 1}, max_replicas=2)

    with streamed(owner, "GET", "/servers/echo/steps"):
        owner.get("/servers/echo/").expect()

        assert replicas(owner) == 2


@in_sandbox
def test_a_canary_answers_its_share_and_is_promoted_and_rolled_back(owner):
    deploy_echo(owner, "echo", "old")
    deploy_echo(owner, "echo", "new", canary_percent=25)

    assert labels(owner, 8) == {"old": 6, "new": 2}
    assert labels(owner, 4, {"Anser-Version": "2"}) == {"new": 4}
    owner.get("/servers/echo/", {"Anser-Version": "9"}).error(404)
    owner.post("endpoints/echo/promote").expect()
    assert labels(owner, 4) == {"new": 4}
    owner.post("endpoints/echo/rollback").expect()
    assert labels(owner, 4) == {"old": 4}
    assert owner.billed() == 20


@in_sandbox
def test_a_shadow_gets_copies_that_are_neither_answered_nor_billed(owner):
    deploy_echo(owner, "echo", "old")
    deploy_echo(owner, "echo", "new", shadow_percent=100)

    assert labels(owner, 3) == {"old": 3}

    def copies():
        return sum(it.startswith("[v2/") and "asked for /" in it for it in log(owner, "echo").splitlines())

    until(lambda: copies() == 3, "the shadow has had each call")
    assert owner.billed() == 3


@in_sandbox
def test_a_stream_outlasts_the_deploy_that_replaces_its_version(owner):
    deploy_echo(owner, "echo", "old")

    with streamed(owner, "GET", "/servers/echo/clock") as response:
        deploy_echo(owner, "echo", "new")
        later = time.time() + 1

        assert labels(owner, 2) == {"new": 2}
        assert any(float(line) > later for line in response)


@in_sandbox
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_server_comes_back_with_the_gateway_and_leaves_no_replica_behind(start_cloud, ending):
    cloud = start_cloud()
    with tidied(cloud.tenant()) as tenant:
        deploy_echo(tenant, "echo")
        first = tenant.get("/servers/echo/").expect()["boot"]

        getattr(cloud, ending)()
        cloud.start()

        assert tenant.get("/servers/echo/").expect()["boot"] != first
        until(lambda: len(list(cloud.runs.iterdir())) == 1, "only the new replica is left")
