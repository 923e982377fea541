"""Keys, tokens and the operator's key: what they allow, how they end, and where they never appear."""

import base64
import json
import stat
import time
from datetime import UTC, datetime, timedelta

import pytest

from support import models
from support.api import Client
from support.tensors import request

ROW = request([[1, 2]])


def from_now(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


def sleep_past(moment):
    time.sleep(max(0, datetime.fromisoformat(moment).timestamp() - time.time()) + 0.05)


def token_of(client, **fields):
    return Client(client.server, client.post("tokens", fields).expect(201)["token"])


def test_a_new_key_is_shown_once_and_is_a_developers_by_default(server, tenant):
    created = tenant.post("keys", {"name": "ci"}).expect(201)

    secret = created.pop("api_key")
    assert created in tenant.items("keys")
    assert secret.startswith(created["hint"]) and secret not in tenant.get("keys").text
    identity = Client(server, secret).get("whoami").expect()
    assert (identity["tenant"], identity["key"], identity["role"]) == (tenant.name, "ci", "developer")
    assert sorted(identity["scopes"]) == ["deploy", "infer", "read", "run"]
    tenant.post("keys", {"name": "ci"}).problem(409, "already_exists")


def test_a_key_scoped_to_one_endpoint_reaches_nothing_else(tenant):
    for name in ["double", "double-2"]:
        tenant.deploy(name, models.scale(2))

    narrow = tenant.new_key(scopes=["infer:double"])

    narrow.infer("double", ROW).expect()
    narrow.get("/v2/models/double").expect()
    narrow.infer("double-2", ROW).error(403)
    narrow.get("/v2/models/double-2").error(403)
    narrow.get("endpoints/double").problem(403, "forbidden")


@pytest.mark.parametrize(
    "fields",
    [
        {"scopes": []},
        {"scopes": ["everything"]},
        {"scopes": ["read:double"]},
        {"role": "viewer", "scopes": ["deploy"]},
        {"role": "emperor"},
        {"expires_at": "2020-01-01T00:00:00Z"},
    ],
    ids=json.dumps,
)
def test_a_key_that_makes_no_sense_is_refused(tenant, fields):
    tenant.post("keys", {"name": "odd", **fields}).problem(400, "invalid_request")

    assert tenant.names("keys") == ["owner"]


def test_a_key_cannot_make_a_stronger_or_longer_lived_one(tenant):
    limited = tenant.new_key(
        "limited", role="owner", scopes=["keys", "read"], expires_at=from_now(minutes=10)
    )
    (expiry,) = (key["expires_at"] for key in tenant.items("keys") if key["name"] == "limited")

    limited.post("keys", {"name": "stronger", "role": "owner"}).problem(403, "forbidden")
    limited.post("tokens", {"scopes": ["deploy"]}).problem(403, "forbidden")

    assert limited.post("keys", {"name": "child", "role": "viewer"}).expect(201)["expires_at"] == expiry
    token_expiry = limited.post("tokens", {"expires_in": 3600}).expect(201)["expires_at"]
    assert datetime.fromisoformat(token_expiry) <= datetime.fromisoformat(expiry)


def test_keys_and_tokens_end_when_they_expire(server, tenant):
    key = tenant.post("keys", {"name": "brief", "expires_at": from_now(seconds=3)}).expect(201)
    token = tenant.post("tokens", {"expires_in": 3}).expect(201)
    clients = [Client(server, key["api_key"]), Client(server, token["token"])]
    assert [client.get("models").status for client in clients] == [200, 200]

    sleep_past(key["expires_at"])
    sleep_past(token["expires_at"])

    for client in clients:
        assert "expired" in client.get("models").problem(401, "unauthenticated")


def test_revoking_a_key_ends_it_and_its_tokens_even_if_its_name_is_used_again(tenant):
    tenant.deploy("double", models.scale(2))
    key = tenant.new_key("ci")
    clients = [key, token_of(key)]
    assert [client.infer("double", ROW).status for client in clients] == [200, 200]

    tenant.delete("keys/ci").expect(204)
    successor = tenant.new_key("ci")

    assert [client.infer("double", ROW).status for client in clients] == [401, 401]
    successor.infer("double", ROW).expect()


def test_a_token_cannot_renew_itself_or_make_a_key(tenant):
    token = token_of(tenant)

    token.get("keys").expect()
    token.post("tokens", {}).problem(403, "forbidden")
    token.post("keys", {"name": "lasting"}).problem(403, "forbidden")


@pytest.mark.parametrize("seconds", [0, 3601, -1])
def test_a_token_lives_from_a_second_to_an_hour(tenant, seconds):
    tenant.post("tokens", {"expires_in": seconds}).problem(400, "invalid_request")


def test_an_altered_or_unsigned_token_is_refused(server, tenant):
    def encode(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    header, _, signature = token_of(tenant, scopes=["read"]).key.split(".")
    _, wider, _ = token_of(tenant).key.split(".")

    for forged in [f"{header}.{wider}.{signature}", f"{encode({'alg': 'none', 'typ': 'JWT'})}.{wider}."]:
        Client(server, forged).get("whoami").problem(401, "unauthenticated")


def test_one_installations_credentials_mean_nothing_to_another(start_server, server, tenant):
    other = start_server()

    for key in [tenant.key, token_of(tenant).key, server.operator.key]:
        Client(other, key).get("whoami").problem(401, "unauthenticated")


def test_the_operator_can_give_a_locked_out_tenant_a_new_key(server, tenant):
    tenant.delete("keys/owner").expect(204)
    body = {"name": "recovery", "role": "owner"}

    created = server.operator.post(f"operator/tenants/{tenant.name}/keys", body).expect(201)

    assert Client(server, created["api_key"]).names("keys") == ["recovery"]


def test_rotating_the_operators_key_ends_the_old_one_after_its_grace(start_server):
    server = start_server()
    key_file, first = server.data / "operator.key", server.operator

    def rotate(client, **fields):
        return Client(server, client.post("operator/keys", fields).expect(201)["api_key"])

    second = rotate(first, grace_seconds=3600)
    assert [client.get("whoami").expect()["kind"] for client in [first, second]] == ["operator"] * 2
    assert len(second.items("operator/keys")) == 2

    third = rotate(second)
    assert [client.get("whoami").status for client in [first, second, third]] == [401, 401, 200]
    assert key_file.read_text().strip() == third.key
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


def test_whoever_reads_the_data_folder_can_issue_a_new_operator_key(start_server, cli):
    server = start_server()
    lost = server.operator
    server.stop()
    (server.data / "operator.key").unlink()

    printed = cli.ok("operator-key", "issue", "--data-dir", server.data)
    server.start()

    assert server.operator.key in printed
    assert [client.get("whoami").status for client in [lost, server.operator]] == [401, 200]


def test_no_secret_reaches_the_log_the_stored_files_or_a_later_reply(start_server):
    server = start_server(log="trace")
    operator = server.operator
    # With an Idempotency-Key, the reply that holds the secret is itself stored.
    owner = operator.post("operator/tenants", {"name": "findable"}, {"Idempotency-Key": "a"}).expect(201)
    tenant = Client(server, owner["api_key"])
    key = tenant.post("keys", {"name": "ci"}, {"Idempotency-Key": "b"}).expect(201)["api_key"]
    token = tenant.post("tokens", {}, {"Idempotency-Key": "c"}).expect(201)["token"]
    rotation = operator.post("operator/keys", {"grace_seconds": 60}, {"Idempotency-Key": "d"}).expect(201)
    secrets = [operator.key, rotation["api_key"], tenant.key, key, token, "ansr_" + "5ec2e7" * 7]
    tenant.post("models/m/versions", models.scale(2)).expect(201)
    tenant.put("endpoints/m", {}).expect()

    replies = []
    for client in (Client(server, secret) for secret in secrets):
        replies += [client.infer("m", ROW), client.infer("m", b"{"), client.post("keys", b"{")]
        replies += map(client.get, ["whoami", "keys", "audit", "operator/keys", "operator/audit"])
    # Unlike a clean stop, this leaves the write-ahead log to be searched.
    server.kill()

    files = [path for path in server.data.rglob("*") if path.is_file() and path.name != "operator.key"]
    places = {path.name: path.read_bytes() for path in [*files, server.log_file]}
    assert server.log and any(b"findable" in path.read_bytes() for path in files)
    places["replies"] = b"".join(reply.body for reply in replies)
    # A key's first characters are its public hint.
    tails = [secret[-24:].encode() for secret in secrets]
    assert [name for name, content in places.items() if any(tail in content for tail in tails)] == []
