"""What holds across the management API: names, strict bodies, pages and repeated calls."""

import json
from datetime import datetime, timedelta

import pytest

from support import models
from support.indexes import Index, new_index

ONCE = {"Idempotency-Key": "once"}


@pytest.mark.parametrize("name", ["7", "ResNet-50_v1.5", "a" * 128])
def test_a_valid_name_works_everywhere(tenant, name):
    tenant.new_key(name)
    tenant.deploy(name, models.scale(2))
    index = new_index(tenant, name, dimension=1)

    assert tenant.get(f"/v2/models/{name}").expect()["name"] == index["name"] == name
    assert index.search([1]) == []


@pytest.mark.parametrize("name", ["", "..", "-a", "a/b", "a b", "gęś", "a" * 129])
def test_an_invalid_name_is_refused(server, tenant, name):
    tenant.post("keys", {"name": name}).problem(400, "invalid_request")
    tenant.post("indexes", {"name": name, "dimension": 1}).problem(400, "invalid_request")
    server.operator.post("operator/tenants", {"name": name}).problem(400, "invalid_request")


def test_a_name_is_taken_once(server, tenant):
    server.operator.post("operator/tenants", {"name": tenant.name}).problem(409, "already_exists")
    plan = {"name": "standard", "payment": "prepaid"}
    server.operator.post("operator/plans", plan).problem(409, "already_exists")


def test_a_misspelt_field_or_parameter_is_named(server, tenant):
    replies = {
        "scope": tenant.post("keys", {"name": "k", "scope": ["read"]}),
        "max_rows": tenant.put("endpoints/m", {"max_rows": 4}),
        "rps": server.operator.post("operator/tenants", {"name": "t", "limits": {"rps": 1}}),
        "dimensions": tenant.post("indexes", {"name": "i", "dimensions": 4}),
        "top_k": tenant.post("indexes/i/search?top_k=1", {"vector": [1]}),
        "page": tenant.get("models?page=2"),
        "since": tenant.get("usage?since=2030-01-01T00:00:00Z"),
    }

    for word, reply in replies.items():
        assert word in reply.problem(400, "invalid_request")


def test_a_route_that_takes_no_parameters_refuses_them(tenant):
    for _ in range(2):
        tenant.upload("m", models.scale(2)).expect(201)

    # Ignoring this one would delete every version.
    assert "version" in tenant.delete("models/m?version=1").problem(400, "invalid_request")
    assert "currency" in tenant.get("balance?currency=EUR").problem(400, "invalid_request")

    assert tenant.get("models/m").expect()["version_count"] == 2


@pytest.mark.parametrize("body", [b"", b"{", b"null", b"name=k", b'{"name": 5}', b'{"name": "\xff"}'])
def test_a_body_that_is_not_the_expected_json_is_a_400(tenant, body):
    tenant.post("keys", body).problem(400, "invalid_request")


def test_a_json_body_may_have_any_content_type_and_up_to_1_mib(tenant):
    body, form = json.dumps({"name": "k"}).encode(), {"Content-Type": "application/x-www-form-urlencoded"}

    tenant.post("keys", body.ljust((1 << 20) + 1), form).problem(413, "too_large")
    tenant.post("keys", body.ljust(1 << 20), form).expect(201)


def test_times_are_rfc_3339_in_utc(tenant):
    key = tenant.post("keys", {"name": "k", "expires_at": "2999-01-01T02:00:00+02:00"}).expect(201)

    assert key["expires_at"] == "2999-01-01T00:00:00Z"
    assert datetime.fromisoformat(key["created_at"]).utcoffset() == timedelta(0)


def test_every_list_comes_in_pages_that_hold_each_item_once(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant, operator = server.tenant(), server.operator
    # Databases disagree on how these sort.
    for name in ["b", "A", "a-1", "a.1", "Z"]:
        tenant.new_key(name)
        tenant.deploy(name, models.scale(2))
        tenant.upload("b", models.scale(2)).expect(201)
        new_index(tenant, name, dimension=1)
        Index(tenant, "b").write({name: [1]})
        tenant.credit("1.00")
        server.tenant(server.plan("postpaid", "1"), name)
        operator.post("operator/keys", {"grace_seconds": 3600}).expect(201)
    Index(tenant, "b").reaches("ready")
    lists = [
        (tenant, path) for path in ["keys", "models", "models/b/versions", "endpoints", "ledger", "audit"]
    ]
    lists += [(tenant, path) for path in ["indexes", "indexes/b/vectors"]]
    lists += [(operator, f"operator/{path}") for path in ["tenants", "plans", "keys", "audit"]]

    for client, path in lists:
        pages, whole = list(client.pages(path, 2)), client.items(path)
        assert len(whole) >= 5, path
        assert pages == [whole[at : at + 2] for at in range(0, len(whole), 2)], path


def test_deleting_between_pages_skips_nothing(tenant):
    for name in "abcde":
        tenant.new_key(name)

    for page in tenant.pages("keys", 2):
        for key in page:
            if key["name"] != "owner":
                tenant.delete(f"keys/{key['name']}").expect(204)

    assert tenant.names("keys") == ["owner"]


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=many", "cursor=%21"])
def test_a_bad_page_is_a_400(tenant, query):
    tenant.get(f"audit?{query}").problem(400, "invalid_request")


def test_a_repeated_post_gets_the_first_reply_and_does_nothing_more(tenant):
    for path, body in [("keys", {"name": "ci"}), ("models/m/versions", models.scale(2))]:
        first, again = (tenant.post(path, body, {"Idempotency-Key": path}).expect(201) for _ in range(2))
        assert again == first

    assert tenant.names("keys") == ["ci", "owner"]
    assert len(tenant.items("models/m/versions")) == 1


def test_an_idempotency_key_cannot_be_used_for_a_different_call(tenant):
    tenant.post("keys", {"name": "first"}, ONCE).expect(201)

    tenant.post("keys", {"name": "second"}, ONCE).problem(422, "idempotency_key_reused")
    tenant.post("tokens", {}, ONCE).problem(422, "idempotency_key_reused")


def test_an_idempotency_key_cannot_be_used_for_a_different_upload(tenant):
    tenant.post("models/m/versions", models.scale(2), ONCE).expect(201)

    # With the first reply, the caller would go on to deploy the wrong model.
    tenant.post("models/m/versions", models.scale(3), ONCE).problem(422, "idempotency_key_reused")


def test_an_idempotency_key_replays_only_to_its_own_caller(server, tenant):
    colleague, stranger = tenant.new_key(role="owner"), server.tenant()
    first = tenant.post("keys", {"name": "ci"}, ONCE).expect(201)

    colleague.post("keys", {"name": "ci"}, ONCE).problem(409, "already_exists")
    assert stranger.post("keys", {"name": "ci"}, ONCE).expect(201)["api_key"] != first["api_key"]


def test_a_refused_post_can_be_tried_again_with_the_same_idempotency_key(server):
    tenant = server.tenant(keys=1)
    tenant.post("keys", {"name": "ci"}, ONCE).problem(403, "quota_exceeded")

    tenant.update(limits={"keys": 2})

    tenant.post("keys", {"name": "ci"}, ONCE).expect(201)


def test_a_credit_sent_many_times_at_once_and_after_a_crash_is_added_once(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.tenant()
    credit = ("POST", f"operator/tenants/{tenant.name}/credits", {"amount": "10.00"}, ONCE)

    replies = [pending.reply() for pending in [server.operator.send(*credit) for _ in range(10)]]
    server.kill()
    server.start()
    late = server.operator.call(*credit)

    assert {reply.status for reply in replies} <= {201, 409}
    assert {reply.body for reply in replies if reply.status == 201} == {late.body}
    assert tenant.balance() == 10
