"""Searches are admitted and billed as requests are, and an index's bytes as a model's."""

import json
import time
from collections import Counter
from decimal import Decimal

import pytest

from support import calendar, encoders, models
from support.indexes import DIMENSION, Index, ids, index_workers, new_index, numbered, packed, random_vectors
from support.waiting import until

ONES, MIB = [1] * DIMENSION, 1 << 20
SOME = numbered(random_vectors(5))


def test_each_answered_search_is_a_request_and_refusals_writes_and_reads_are_free(server):
    tenant = server.tenant(server.plan("postpaid", "0.01", inference_seconds="1"))
    index = new_index(tenant, vectors=SOME, labels={"team": "geese"})
    index.check_holds(SOME)
    index.batch([ONES] * 7)
    index.search(ONES, filter={"matches": "nothing"})

    index.delete(["v0"])
    index.post("rebuild").expect()
    index.try_search(ONES[1:]).problem(400, "invalid_request")
    index.try_batch([ONES, [0] * DIMENSION]).problem(400, "invalid_request")
    Index(tenant, "absent").try_search(ONES).problem(404, "not_found")
    Index(tenant.new_key(role="viewer")).try_search(ONES).problem(403, "forbidden")
    tenant.update(suspended=True)
    assert index.try_search(ONES).status == 403
    tenant.update(suspended=False)

    assert tenant.meters()["inference_seconds"] > 0 and tenant.usage() == (9, Decimal("0.09"))
    for group, owner in [("endpoint", {"endpoint": "docs"}), ("label:team", {"labels": {"team": "geese"}})]:
        lines = tenant.get(f"usage?group_by={group}").expect()["items"]
        assert owner | {"meter": "requests", "quantity": "9", "amount": "0.09"} in lines
    assert server.differences() == []


def test_an_answer_over_the_size_limit_is_refused_unbilled(start_server):
    tenant = start_server(max_reply_size="1KiB").tenant()
    index = new_index(tenant, vectors=numbered(random_vectors(100)))

    assert "lower k" in index.try_search(ONES, k=100).problem(400, "invalid_request")

    assert len(index.search(ONES, k=2)) == 2 and tenant.billed() == 1


def test_texts_are_billed_as_one_call_of_their_endpoint_for_each_256(tenant):
    tenant.deploy("tiny", encoders.tiny())
    index = new_index(tenant, embeddings_endpoint="tiny")

    index.post("vectors", {"vectors": [{"id": str(it), "text": "a goose"} for it in range(257)]}).expect()
    index.post("search/batch", {"queries": [{"text": "a goose"}] * 3}).expect()
    index.post("search", {"text": "a goose", "k": 0}).problem(400, "invalid_request")

    assert tenant.bill() == {"requests": 6, "tokens": 260 * 4}
    lines = tenant.get("usage?group_by=endpoint").expect()["items"]
    assert {it["endpoint"]: it["quantity"] for it in lines if it["meter"] == "requests"} == {
        "docs": "3",
        "tiny": "3",
    }


def test_each_search_of_a_batch_draws_on_the_rate_limit(server):
    tenant = server.tenant(requests_per_second=1, burst=50)
    index, started = new_index(tenant, vectors=SOME), time.monotonic()

    index.batch([ONES] * 40)
    refusal = index.try_batch([ONES] * 40)
    assert "burst" in index.try_batch([ONES] * 51).problem(400, "invalid_request")
    statuses = [index.try_search(ONES).status for _ in range(40)]

    assert refusal.problem(429, "rate_limited") and int(refusal.headers["Retry-After"]) >= 1
    assert {*statuses} == {200, 429} and statuses.count(200) <= 10 + time.monotonic() - started
    assert tenant.billed() == 40 + statuses.count(200)


def test_a_batch_as_large_as_the_burst_is_admitted(server):
    index = new_index(server.tenant(requests_per_second=1, burst=5))

    assert index.batch([ONES] * 5) == [[]] * 5


def test_credit_ends_at_the_first_search_or_batch_that_it_cannot_cover(server):
    tenant = server.prepaid_tenant("0.06")
    index = new_index(tenant, vectors=SOME)

    statuses = [index.try_batch([ONES] * count).status for count in [4, 3, 1]]
    statuses += [index.try_search(ONES).status for _ in range(2)]

    assert statuses == [200, 402, 200, 200, 402]
    assert (tenant.billed(), tenant.balance()) == (6, 0)
    tenant.credit("0.01")
    index.check_holds(SOME)


def test_credit_buys_exactly_its_worth_of_simultaneous_searches(server):
    tenant = server.prepaid_tenant("0.20")
    index = new_index(tenant)

    sent = [tenant.send("POST", f"{index.path}/search", {"vector": ONES}) for _ in range(60)]

    assert Counter(it.reply().status for it in sent) == {200: 20, 402: 40}
    assert (tenant.billed(), tenant.balance()) == (20, 0)


def test_qps_plans_price_searches_and_stored_bytes_are_billed_until_they_are_deleted(start_server):
    server = start_server(calendar.clock_at("2027-04-01T00:00:00Z"))
    peak = {"form": "daily_peak", "unit_price": "3"}
    reserved = {"form": "reserved", "unit_price": "0", "reserved": 1, "excess_price": "0.01"}
    searchers = [server.tenant(server.plan_with(qps=it)) for it in [peak, reserved]]
    for tenant in searchers:
        new_index(tenant).batch([ONES] * 120)
    # 2 MiB cost 1 a month. Each of these rows has 4 KiB: 3,992 of values, 4 of id, and 100.
    keepers = [server.tenant(server.plan("postpaid", "0", storage_gib_months="512")) for _ in range(3)]
    vectors = numbered(random_vectors(512, dimension=998), 100)
    kept, halved, deleted = (new_index(it, vectors=vectors, dimension=998) for it in keepers)
    assert kept["size_bytes"] == 2 * MIB

    server.restart_at("2027-04-16T00:00:00Z")
    halved.delete(list(vectors)[:256])
    deleted.client.delete(deleted.path).expect(204)
    server.restart_at("2027-05-02T00:00:00Z")

    totals = [[it["total"] for it in tenant.items("invoices")] for tenant in searchers + keepers]
    assert totals == [["6.00"], ["0.60"], ["1.00"], ["0.75"], ["0.50"]]
    assert keepers[2].account()["spent"] == "0.00" and server.differences() == []


@pytest.mark.parametrize(("storage", "width"), [("f32", 4), ("f16", 2), ("i8", 1)])
def test_the_size_counts_values_id_metadata_and_text_and_follows_each_change(tenant, storage, width):
    index, bare = new_index(tenant, storage=storage), 100 + width * DIMENSION + len("gęś".encode())
    item = {"id": "gęś", "vector_base64": packed(ONES), "metadata": {"a": 1}, "text": "鹅"}

    index.post("vectors", {"vectors": [item]}).expect()
    assert index["size_bytes"] == bare + len(json.dumps({"a": 1}, separators=",:")) + 3
    index.write({"gęś": ONES})
    assert index["size_bytes"] == bare
    index.delete(["gęś", "gęś"])
    assert index["size_bytes"] == 0


def test_indexes_and_models_share_the_quota_and_a_deletion_frees_it(start_server, database_url):
    tenant = start_server(database_url=database_url).tenant(storage_bytes=10_000)
    model = {"model.onnx": models.scale(2), "ballast": bytes(6000)}
    # 135 bytes each.
    index, vectors = new_index(tenant), numbered(random_vectors(40), 10)

    tenant.upload("m", model).expect(201)
    assert "quota" in index.try_write(vectors).problem(403, "quota_exceeded")
    assert (index["count"], index["size_bytes"], index.search(ONES)) == (0, 0, [])

    tenant.delete("models/m").expect(204)
    index.write(vectors)
    tenant.upload("m", model).problem(403, "quota_exceeded")
    new_index(tenant, "other").try_write(vectors).problem(403, "quota_exceeded")

    # Over its quota, a tenant can still do what takes no more room.
    tenant.update(limits={"storage_bytes": 1})
    index.write(vectors)
    assert index.delete(["v10"]) == 1
    tenant.update(limits={"storage_bytes": 10_000})
    tenant.delete(index.path).expect(204)
    tenant.upload("m", model).expect(201)


def test_an_index_stops_growing_while_a_worker_can_still_load_it(start_server):
    server = start_server(worker_memory="128MiB")
    index = new_index(server.tenant())

    def part(number):
        """About 12 MB in memory, where metadata is also indexed."""
        vectors = numbered(random_vectors(200, number), 200 * number)
        return vectors, {name: {"note": name.ljust(30_000)} for name in vectors}

    for number in range(4):
        index.write(*part(number))

    assert "memory" in index.try_write(*part(4)).problem(403, "quota_exceeded")
    server.stop()
    server.start()
    assert index["count"] == 800 and index.search(part(3)[0]["v799"], k=1)[0]["id"] == "v799"
    index.delete(part(0)[0])
    index.write(*part(4))
    index.reaches("ready", failure=None)


def test_fields_that_no_two_items_share_count_as_memory_and_a_replica_that_cannot_load_says_so(start_server):
    server = start_server(worker_memory="512MiB")
    index = new_index(server.tenant())

    def write(first):
        vectors = numbered(random_vectors(1500), first)
        return index.try_write(vectors, {name: {f"{name}-{n}": True for n in range(64)} for name in vectors})

    refusal = next(reply for first in range(0, 30_000, 1500) if (reply := write(first)).status != 200)

    assert "memory" in refusal.problem(403, "quota_exceeded")
    assert ids(index.search(ONES, filter={"v7000-63": True})) == ["v7000"]
    server.stop()
    server.settings["worker_memory"] = "128MiB"
    server.start()
    index.try_search(ONES).problem(500, "worker_failed")
    assert index["state"] == "failed" and "worker has ended" in index["failure"]


def test_answers_that_nobody_reads_fill_only_their_tenants_memory_and_the_rest_are_unbilled(start_server):
    server = start_server(max_request_size="4MiB", max_reply_size="16MiB")
    index = new_index(tenant := server.tenant())
    items = [{"id": str(it), "vector": ONES, "text": "a" * 32_000} for it in range(450)]
    index.post("vectors", {"vectors": items}).expect()
    index.reaches("ready")
    page = tenant.get(f"{index.path}/vectors?limit=1000").expect()
    assert len(page["items"]) == 130 and page["next"]
    tenant.deploy("m", models.scale(2))
    (tenant.worker,) = index_workers(server)

    with tenant.worker_held():
        sent = tenant.queue("m", [{"vector": ONES, "k": 1000}] * 8, f"/api/v1/{index.path}/search")
    until(lambda: all(it.answered() for it in sent), "each has its answer")

    # Four answers of 14 MB fit in 64 MiB.
    assert Counter(it.reply().status for it in sent) == {200: 4, 429: 4} and tenant.billed() == 4


def test_a_text_takes_one_place_and_is_not_embedded_if_it_cannot_be_stored(server):
    tenant = server.tenant(concurrent_requests=1)
    tenant.deploy("tiny", encoders.tiny())
    index = new_index(tenant, embeddings_endpoint="tiny")
    assert index.post("search", {"text": "a goose"}).expect() == {"items": []}
    tenant.update(limits={"storage_bytes": 1})

    index.post("vectors", {"vectors": [{"id": "a", "text": "a goose"}]}).problem(403, "quota_exceeded")

    assert tenant.billed() == 2
