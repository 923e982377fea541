"""Vector indexes store what they are given, and find what NumPy finds."""

import base64
import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

import fetch_models
from support import encoders, models, procfs
from support.cli import Cli
from support.indexes import (
    DIMENSION,
    Index,
    entries,
    ids,
    index_workers,
    nearest,
    new_index,
    numbered,
    packed,
    random_vectors,
    unpacked,
)
from support.server import Server
from support.waiting import until

ONES = [1] * DIMENSION
SOME = numbered(random_vectors(50))
BOOKS = {
    "a": {"lang": "en", "year": 2019, "draft": False, "tags": ["x", "y"], "day": "2019-05-01"},
    "b": {"lang": "en", "year": 2020, "draft": True, "tags": ["y"], "day": "2020-01-31"},
    "c": {"lang": "de", "year": 2024.5, "draft": False, "tags": [], "serial": 2**53 + 1},
    "d": {"lang": "fr", "year": 2025, "serial": 2**53},
    "e": {"lang": None, "year": "2021"},
    "f": {},
}


@pytest.fixture(scope="module")
def books(server):
    index = new_index(server.tenant())
    index.write(dict(zip(BOOKS, random_vectors(len(BOOKS)), strict=True)), BOOKS)
    return index


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def on_each_database(request, server, executable, new_database, tmp_path_factory):
    if request.param == "sqlite":
        yield server
        return
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Server(cli, database_url=new_database(request.param)) as server:
        yield server


def test_the_three_calls_create_fill_and_search_an_index(tenant):
    a, b = random_vectors(2, dimension=384).tolist()
    items = [{"id": "a", "vector": a, "metadata": {"lang": "en"}}]
    items += [{"id": "b", "vector": b, "metadata": {"lang": "de"}}]

    made = tenant.post("indexes", {"name": "docs", "dimension": 384, "metric": "cosine"}).expect(201)
    tenant.post("indexes/docs/vectors", {"vectors": items}).expect()
    found = tenant.post("indexes/docs/search", {"vector": b, "k": 10, "filter": {"lang": "en"}}).expect()

    assert made.items() >= {"storage": "f32", "count": 0, "size_bytes": 0, "state": "idle"}.items()
    score = pytest.approx(nearest({"a": a}, b)["a"], abs=1e-6)
    assert found == {"items": [{"id": "a", "score": score, "metadata": {"lang": "en"}}]}


@pytest.mark.parametrize("storage", ["f32", "f16", "i8"])
@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
def test_each_metric_and_storage_stores_and_scores_as_the_manual_says(tenant, metric, storage):
    # An odd dimension leaves a remainder for any width of SIMD.
    given = random_vectors(203, dimension=19)
    if storage == "i8" and metric != "cosine":
        given = np.clip(np.round(given * 60), -128, 127)
    rows, queries = given[3:], given[:3]
    index = new_index(tenant, vectors=numbered(rows), dimension=19, metric=metric, storage=storage)

    kept = rows
    if storage == "f16":
        kept = np.float16(encoders.normalised(rows) if metric == "cosine" else rows)
    elif storage == "i8" and metric == "cosine":
        kept = np.round(rows * 127 / np.abs(rows).max(axis=1, keepdims=True))
    stored = index.stored()
    np.testing.assert_allclose(
        np.float32([stored[it] for it in numbered(rows)]), kept, 1e-3 * (storage == "f16")
    )

    slack = {"f32": 1e-5, "f16": 1e-2, "i8": 1e-2}[storage]
    for query in queries:
        hits, exact = index.search(query), nearest(numbered(rows), query, len(rows), metric)
        scores = [it["score"] for it in hits]
        assert scores == sorted(scores, reverse=metric != "l2")
        assert scores == pytest.approx([exact[it] for it in ids(hits)], abs=slack, rel=1e-6)
        assert scores == pytest.approx(list(exact.values())[:10], abs=slack, rel=1e-6)


def test_a_write_takes_10000_vectors_and_a_deletion_as_many_ids(on_each_database):
    vectors = numbered(random_vectors(10_001, dimension=4))
    index = new_index(on_each_database.tenant(), dimension=4, metric="l2")
    assert "10000" in index.try_write(vectors).problem(400, "invalid_request")
    index.post("delete", {"ids": list(vectors)}).problem(400, "invalid_request")
    del vectors["v10000"]

    index.write(vectors)

    assert index["count"] == 10_000
    assert ids(index.search(vectors["v9999"], k=1, expansion=4096)) == ["v9999"]
    assert index.delete(vectors) == 10_000
    assert (index["count"], index["size_bytes"], index.search(vectors["v0"])) == (0, 0, [])


BAD_ITEMS = {
    "too short": ({"vector": ONES[1:]}, "dimension"),
    "too long": ({"vector_base64": packed([*ONES, 1])}, "dimension"),
    "empty, beside a text": ({"vector": [], "text": "a"}, "dimension"),
    "bare NaN": ({"vector": [*ONES[1:], math.nan]}, "NaN"),
    "packed NaN": ({"vector_base64": packed([*ONES[1:], math.nan])}, "NaN"),
    "bare infinity": ({"vector": [*ONES[1:], -math.inf]}, "inf"),
    "beyond f32": ({"vector": [*ONES[1:], 1e39]}, "vector"),
    "null value": ({"vector": [*ONES[1:], None]}, "vector"),
    "null vector": ({"vector": None}, "vector"),
    "zero": ({"vector": [0, -0.0] * (DIMENSION // 2)}, "zeros"),
    "not base64": ({"vector_base64": "%%%%"}, "vector_base64"),
    "part of a value": ({"vector_base64": base64.b64encode(b"abcde").decode()}, "four bytes"),
    "misspelt": ({"values": ONES}, "values"),
    "nested metadata": ({"vector": ONES, "metadata": {"a": {"b": 1}}}, "metadata"),
    "NaN in metadata": ({"vector": ONES, "metadata": {"a": math.nan}}, ""),
    "65 fields": ({"vector": ONES, "metadata": dict.fromkeys(map(str, range(65)), 1)}, "64"),
    "large metadata": ({"vector": ONES, "metadata": {"a": "a" * (32 << 10)}}, "metadata"),
    "long text": ({"vector": ONES, "text": "a" * ((32 << 10) + 1)}, "text"),
}


@pytest.mark.parametrize(("item", "cause"), BAD_ITEMS.values(), ids=BAD_ITEMS)
def test_a_bad_item_refuses_the_whole_write_and_is_named(books, item, cause):
    before = books.stored(), books.search(ONES)
    items = [{"id": "a", "vector": ONES}, {"id": "new", "vector": ONES}, {"id": "culprit", **item}]

    detail = books.post("vectors", {"vectors": items}).problem(400, "invalid_request")

    assert "vectors[2]" in detail and "culprit" in detail and cause in detail
    assert (books.stored(), books.search(ONES)) == before


@pytest.mark.parametrize("name", ["", ".", "..", "a\nb", "a\0", "é" * 257, 7], ids=lambda it: ascii(it)[:9])
def test_a_bad_id_is_refused(books, name):
    assert "vectors[0]" in books.try_write({name: ONES}).problem(400, "invalid_request")


@pytest.mark.parametrize(("storage", "value"), [("i8", 0.5), ("i8", 128), ("f16", 70_000), ("f32", 1e30)])
def test_a_value_that_the_storage_cannot_compare_is_refused_but_zero_is_taken(tenant, storage, value):
    index = new_index(tenant, vectors={"zero": [0, 0]}, dimension=2, metric="l2", storage=storage)

    assert "culprit" in index.try_write({"culprit": [1, value]}).problem(400, "invalid_request")
    index.try_search([1, value]).problem(400, "invalid_request")
    assert index.search([3, -4]) == [{"id": "zero", "score": 5, "metadata": {}}]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"vector": ONES[1:]}, "dimension"),
        ({"vector": [0] * DIMENSION}, "zeros"),
        ({"vector": [math.nan] * DIMENSION}, "NaN"),
        ({"k": 0}, "k must"),
        ({"k": 1001}, "k must"),
        ({"expansion": 4097}, "expansion"),
        ({"text": "both"}, "either"),
        ({"top_k": 1}, "top_k"),
        ({"filter": "lang"}, "filter"),
        ({"filter": {"lang": {"$like": "e"}}}, "$like"),
        ({"filter": {"year": {"$gt": 1, "$lt": "9"}}}, "year"),
        ({"filter": {"$or": [{"year": 1}] * 101}}, "100 conditions"),
        ({"filter": {"year": list(range(10_001))}}, "10000 values"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause_and_its_place_in_a_batch(books, terms, cause):
    good = {"vector": ONES}

    assert cause in books.post("search", good | terms).problem(400, "invalid_request")
    detail = books.post("search/batch", {"queries": [good, good | terms]}).problem(400, "invalid_request")
    assert cause in detail and "queries[1]" in detail


@pytest.mark.parametrize(
    "fields",
    [{"dimension": 0}, {"dimension": 8193}, {"dimension": None}, {"metric": "cos"}, {"storage": "f64"}]
    + [{"embeddings_endpoint": "absent"}, {"min_replicas": 3, "max_replicas": 2}, {"name": "a/b"}],
    ids=str,
)
def test_a_bad_definition_makes_no_index(tenant, fields):
    tenant.post("indexes", {"name": "docs", "dimension": 2} | fields).problem(400, "invalid_request")

    assert tenant.items("indexes") == []


def test_only_scaling_and_labels_can_change_and_a_name_is_taken_once(tenant):
    index = new_index(tenant, labels={"team": "a", "old": "b"})

    tenant.patch(index.path, {"idle_timeout_seconds": 7, "labels": {"old": "", "new": "c"}}).expect()

    assert (index["idle_timeout_seconds"], index["labels"]) == (7, {"team": "a", "new": "c"})
    for change in [{"dimension": 2}, {"metric": "l2"}, {"storage": "i8"}, {"embeddings_endpoint": "e"}]:
        tenant.patch(index.path, change).problem(400, "invalid_request")
    tenant.post("indexes", {"name": "docs", "dimension": 2}).problem(409, "already_exists")


def test_a_write_replaces_the_vector_the_metadata_and_the_text_of_its_id(on_each_database):
    index = new_index(on_each_database.tenant(), dimension=2, metric="dot")
    old = {"id": "a", "vector": [1, 0], "metadata": {"lang": "en", "year": 1}, "text": "words"}
    index.post("vectors", {"vectors": [old]}).expect()
    assert index.get("a").expect() == old and index.search([1, 0])[0]["text"] == "words"
    new = {"id": "a", "vector": [0, 2], "metadata": {"lang": "de"}}

    assert index.post("vectors", {"vectors": [old, new]}).expect() == {"count": 1}

    assert index.get("a").expect() == new and index["count"] == 1
    assert index.search([1, 1]) == [{"id": "a", "score": 2, "metadata": {"lang": "de"}}]
    assert index.search([1, 1], filter={"$or": [{"lang": "en"}, {"year": 1}]}) == []


def test_metadata_and_text_come_back_as_they_were_written(on_each_database):
    index = new_index(on_each_database.tenant())
    metadata = {'"\\\0鹅': "\0\n🪿</script>", "": None, "big": [2**64 - 1, -(2**63)]}
    item = {"id": "a", "vector": ONES, "metadata": metadata, "text": ' "gęś"\\\r\n\x1b🪿 '}

    index.post("vectors", {"vectors": [item]}).expect()

    (hit,) = index.search(ONES, filter={"big": 2**64 - 1})
    assert index.get("a").expect() == item and (hit["metadata"], hit["text"]) == (metadata, item["text"])


def test_a_fraction_in_the_metadata_keeps_its_last_digit_and_matches_itself(tenant):
    index, fractions = new_index(tenant), np.random.default_rng(0).random(200).tolist()

    index.write({"a": ONES}, {"a": {"x": fractions}})

    queries = [{"vector": ONES, "filter": {"x": it}} for it in fractions]
    results = index.post("search/batch", {"queries": queries}).expect()["results"]
    assert [it for it, result in zip(fractions, results, strict=True) if not result["items"]] == []
    assert index.get("a").expect()["metadata"] == index.search(ONES)[0]["metadata"] == {"x": fractions}


def test_any_id_can_be_read_paged_and_deleted_by_its_path(on_each_database):
    names = ["a/b", "/", "../a", "a b", " a", "a ", "a+b", "100%", "%2F", "%252F", "a?b=c#d", "a;b", "..."]
    names += [
        "search",
        "search/batch",
        "a",
        "A",
        "a\\b",
        "'\"",
        "{id}",
        "gęś 鹅 🪿",
        "é",
        "e\u0301",
        "é" * 256,
    ]
    vectors = dict(zip(names, random_vectors(len(names)), strict=True))
    index = new_index(tenant := on_each_database.tenant(), vectors=vectors)

    index.check_holds(vectors)
    paged = [it["id"] for page in tenant.pages(f"{index.path}/vectors", 1) for it in page]
    assert sorted(paged) == sorted(names)
    for name in names:
        assert index.get(name).expect()["id"] == name
        tenant.delete(index.path_of(name)).expect(204)
        index.get(name).problem(404, "not_found")
        tenant.delete(index.path_of(name)).problem(404, "not_found")
    index.get("\0").problem(404, "not_found")
    assert index.search(ONES) == []


def test_vectors_are_listed_in_the_order_of_their_ids_and_deleting_between_pages_skips_none(tenant):
    index, seen = new_index(tenant, vectors=SOME), []
    (first,) = tenant.get(f"{index.path}/vectors?limit=1&base64=true").expect()["items"]
    assert "vector" not in first and (unpacked(first["vector_base64"]) == SOME["v0"]).all()

    for page in tenant.pages(f"{index.path}/vectors", 20):
        seen += ids(page)
        assert index.delete([*ids(page), *ids(page), "absent", ""]) == len(page)

    assert seen == sorted(SOME) and index["count"] == 0


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ({}, "abcdef"),
        ({"lang": "en"}, "ab"),
        ({"lang": "en", "draft": False}, "a"),
        ({"lang": ["en", "de"]}, "abc"),
        ({"lang": {"$in": ["fr", "pl"]}}, "d"),
        ({"lang": []}, ""),
        ({"lang": "EN"}, ""),
        ({"absent": 1}, ""),
        ({"year": 2020.0}, "b"),
        ({"draft": 1}, ""),
        ({"serial": 2**53 + 1}, "c"),
        ({"year": {"$gte": 2020, "$lt": 2025}}, "bc"),
        ({"year": {"$gt": 2020, "$lte": 2025}}, "cd"),
        ({"year": {"$gt": 2024}}, "cd"),
        ({"year": {"$lt": "3"}}, "e"),
        ({"year": {"$gt": 2025, "$lt": 2019}}, ""),
        ({"day": {"$gte": "2020-01-01"}}, "b"),
        ({"lang": {"$ne": "en"}}, "cdef"),
        ({"lang": {"$nin": ["en", "de"]}}, "def"),
        ({"lang": {"$exists": True}}, "abcd"),
        ({"lang": {"$exists": False}}, "ef"),
        ({"tags": "y"}, "ab"),
        ({"tags": ["x", "z"]}, "a"),
        ({"$or": [{"lang": "fr"}, {"$and": [{"tags": "y"}, {"$not": {"draft": True}}]}]}, "ad"),
    ],
    ids=str,
)
def test_a_filter_that_matches_fewer_than_k_returns_exactly_those(books, condition, matches):
    hits = books.search(ONES, filter=condition)

    assert ids(hits) == [it for it in ids(books.search(ONES)) if it in matches] and len(hits) == len(matches)
    assert all(hit["metadata"] == BOOKS[hit["id"]] for hit in hits)


def test_a_batch_answers_each_search_in_order_with_its_own_terms(books):
    terms = [{}, {"k": 1}, {"filter": {"lang": "pl"}}, {"k": 1, "filter": {"lang": "en"}}]
    queries = [{"vector": it.tolist(), **own} for it, own in zip(random_vectors(4, 1), terms, strict=True)]

    results = books.post("search/batch", {"queries": queries}).expect()["results"]

    assert results == [books.post("search", query).expect() for query in queries]
    assert [len(it["items"]) for it in results] == [6, 1, 0, 1]
    assert [len(books.batch([ONES] * count, k=1)) for count in [1, 1000]] == [1, 1000]
    for count in [0, 1001]:
        books.try_batch([ONES] * count).problem(400, "invalid_request")


def test_the_graph_finds_the_nearest_also_under_filters_and_after_half_is_replaced(tenant):
    count, centres = 3000, 2 * random_vectors(30, dimension=16)

    def clustered(count, seed):
        return centres[np.arange(count) % len(centres)] + random_vectors(count, seed, 16)

    vectors, queries = numbered(clustered(count, 1)), clustered(40, 2)
    ranks = dict(zip(vectors, np.random.default_rng(3).permutation(count).tolist(), strict=True))
    metadata = {name: {"rank": rank} for name, rank in ranks.items()}
    index = new_index(tenant, dimension=16)

    def check_recall():
        index.reaches("ready", pending_count=0)
        # With these few candidates, half of so small an index is still worth a walk.
        for share, terms in [(1, {}), (0.5, {"expansion": 32}), (0.01, {}), (0.001, {})]:
            among = {name: it for name, it in vectors.items() if ranks[name] < share * count}
            terms |= {"filter": {"rank": {"$lt": share * count}}} if share < 1 else {}
            recalls = []
            for query, hits in zip(queries, index.batch(queries, **terms), strict=True):
                exact = nearest(among, query, count)
                assert len({*ids(hits)}) == min(10, len(among))
                assert [it["score"] for it in hits] == pytest.approx(
                    [exact[it] for it in ids(hits)], abs=1e-5
                )
                recalls.append(len({*ids(hits)} & {*list(exact)[:10]}) / len(hits))
            assert np.mean(recalls) >= 0.95, share

    index.write(vectors, metadata)
    check_recall()

    replaced = dict(zip(list(vectors)[::2], clustered(count // 2, 4), strict=True))
    index.write(replaced, metadata)
    vectors |= replaced
    check_recall()
    tenant.delete(index.path).expect(204)


def test_a_repeated_write_or_deletion_of_over_1_mib_does_nothing_more(tenant):
    vectors = {name.ljust(500, "-"): it for name, it in numbered(random_vectors(2200)).items()}
    index, write, deletion = new_index(tenant), entries(vectors), {"ids": list(vectors)}
    writing, deleting, first = {"Idempotency-Key": "write"}, {"Idempotency-Key": "delete"}, min(vectors)
    assert len(json.dumps(deletion)) > 1 << 20

    replies = [index.post("vectors", write, writing), index.post("delete", deletion, deleting)]
    index.write({first: ONES})
    replies += [index.post("vectors", write, writing), index.post("delete", deletion, deleting)]

    assert [reply.expect() for reply in replies] == [{"count": 2200}] * 4
    index.check_holds({first: ONES})
    write["vectors"].pop()
    index.post("vectors", write, writing).problem(422, "idempotency_key_reused")


def test_a_write_may_be_four_times_as_large_as_a_search(start_server):
    index = new_index(start_server(max_request_size="1KiB").tenant())
    write, search = (json.dumps(it).encode() for it in [entries({"a": ONES}), {"vector": ONES}])

    for part, body, limit in [("vectors", write, 4096), ("search", search, 1024)]:
        index.post(part, body.ljust(limit + 1)).problem(413, "too_large")
        index.post(part, body.ljust(limit)).expect()


def test_tenants_and_indexes_are_kept_apart_and_a_deleted_name_starts_empty(server, tenant):
    contents = [numbered(random_vectors(5 + seed, seed)) for seed in range(3)]
    places = [(tenant, "docs"), (tenant, "other"), (server.tenant(), "docs")]
    first, *others = (new_index(*place, it) for place, it in zip(places, contents, strict=True))
    first.check_holds(contents[0])

    first.delete(["v0"])
    tenant.delete(first.path).expect(204)

    for reply in [first.try_search(ONES), first.try_write(SOME), first.get("v1"), tenant.get(first.path)]:
        reply.problem(404, "not_found")
    assert new_index(tenant, dimension=2).search([1, 1]) == [] and first.stored() == {}
    for index, vectors in zip(others, contents[1:], strict=True):
        index.check_holds(vectors)


def test_a_key_for_one_name_searches_only_that_index(tenant):
    for name in ["docs", "other"]:
        new_index(tenant, name)
    key = tenant.new_key(scopes=["infer:docs"])

    assert Index(key).search(ONES) == [] and Index(key).batch([ONES]) == [[]]
    for reply in [Index(key, "other").try_search(ONES), Index(key).try_write(SOME), Index(key).get("v0")]:
        reply.problem(403, "forbidden")


def test_an_idle_index_sleeps_and_a_search_or_a_write_wakes_it(start_server):
    server = start_server()
    index, vectors = new_index(server.tenant(), vectors=SOME, idle_timeout_seconds=1), dict(SOME)

    def sleeps():
        index.reaches("idle", replicas=0)
        until(lambda: not index_workers(server), "its worker has ended")

    index.check_finds(vectors)
    sleeps()
    assert index.stored().keys() == vectors.keys() and index["state"] == "idle"
    index.delete(["v0"])
    del vectors["v0"]
    index.check_finds(vectors)
    sleeps()

    index.client.patch(index.path, {"idle_timeout_seconds": 300}).expect()
    index.write({"new": ONES})
    index.reaches("ready", replicas=1)
    index.check_finds(vectors | {"new": ONES})
    index.client.delete(index.path).expect(204)
    until(lambda: not index_workers(server), "its worker has ended")


def test_a_rebuild_replaces_the_worker_while_searches_and_writes_go_on(server, tenant):
    others, vectors, ending = index_workers(server), numbered(random_vectors(700)), Event()
    index = new_index(tenant, vectors=vectors, max_replicas=1)
    index.reaches("ready")
    (old,) = index_workers(server) - others

    def search_throughout():
        while not ending.wait(0.01):
            assert ids(index.search(vectors["v699"], k=1)) == ["v699"]

    def change_and_look():
        number = next(rounds)
        change = {f"v{number % 600}": random_vectors(1, 100 + number)[0]}
        index.write(change)
        vectors.update(change)
        index.delete([gone := f"v{(number + 300) % 600}"])
        vectors.pop(gone, None)
        index.check_finds(vectors)
        return not procfs.alive(old)

    with ThreadPoolExecutor() as pool:
        searches, rounds = pool.submit(search_throughout), itertools.count()
        try:
            assert index.post("rebuild").expect()["state"] == "building"
            until(change_and_look, "the old worker has ended")
        finally:
            ending.set()
        searches.result()

    index.reaches("ready", replicas=1, failure=None)
    index.check_holds(vectors)


def test_a_busy_index_gets_a_second_replica_that_finds_the_same(start_server):
    server, vectors, ending = start_server(), numbered(random_vectors(2000, dimension=512)), Event()
    index = new_index(server.tenant(), vectors=vectors, dimension=512, max_replicas=2)
    index.reaches("ready", replicas=1)
    names = list(vectors)[::20]

    def search_throughout():
        while not ending.is_set():
            # So large an expansion makes each a scan, which keeps the worker busier than the gateway.
            found = index.batch([vectors[name] for name in names], k=1, expansion=4096)
            assert [hits[0]["id"] for hits in found] == names

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(search_throughout) for _ in range(6)]
        try:
            index.reaches("ready", replicas=2)
        finally:
            ending.set()
    assert [client.result() for client in clients] == [None] * 6 and len(index_workers(server)) == 2


def test_waking_a_33rd_replica_puts_the_least_used_index_to_sleep(start_server):
    tenant = (server := start_server()).tenant()
    indexes = [new_index(tenant, f"i{number:02}", {f"v{number}": ONES}) for number in range(32)]
    for index in indexes:
        index.reaches("ready")
    for index in [*indexes, indexes[0]]:
        index.search(ONES)

    new_index(tenant, "last").search(ONES)

    assert [it["name"] for it in tenant.items("indexes") if it["state"] == "idle"] == ["i01"]
    assert ids(indexes[1].search(ONES)) == ["v1"] and indexes[2]["state"] == "idle"
    new_index(tenant, "standing", min_replicas=1).reaches("ready")
    assert indexes[3]["state"] == "idle"
    until(lambda: len(index_workers(server)) == 32, "there are 32 workers")


def test_the_minimums_of_a_tenants_indexes_add_up_to_16_at_most(tenant):
    index = new_index(tenant, min_replicas=1)
    other = new_index(tenant, "other")

    tenant.post("indexes", {"name": "new", "dimension": 2, "min_replicas": 16}).problem(403, "quota_exceeded")
    tenant.patch(other.path, {"min_replicas": 16}).problem(403, "quota_exceeded")

    assert tenant.names("indexes") == ["docs", "other"] and other["min_replicas"] == 0
    tenant.delete(index.path).expect(204)


def test_a_paraphrase_finds_its_sentence_through_minilm(cli, tenant):
    if not (snapshot := fetch_models.minilm()):
        pytest.skip("the Hugging Face cache has no MiniLM; tests/fetch_models.py fetches it")
    paraphrases = {
        "How to reset your password": "I forgot my login",
        "Geese migrate when it gets cold": "Birds fly south for the winter",
        "The invoice is due on Friday": "When must I pay the bill?",
        "Bake the dough until its crust is golden": "making bread in an oven",
        "The train to Berlin was an hour late": "railway delays in Germany",
    }
    cli.acting_as(tenant).ok("deploy", snapshot, "--name", "minilm")
    index = new_index(tenant, dimension=None, embeddings_endpoint="minilm")

    index.post("vectors", {"vectors": [{"id": it[:9], "text": it} for it in paraphrases]}).expect()

    assert index["dimension"] == 384
    for sentence, paraphrase in paraphrases.items():
        (hit,) = index.post("search", {"text": paraphrase, "k": 1}).expect()["items"]
        assert (hit["id"], hit["text"]) == (sentence[:9], sentence)


def test_texts_get_the_vectors_of_the_stable_version_and_never_of_a_canary(tenant):
    tenant.deploy("tiny", stable := encoders.tiny())
    tenant.deploy("tiny", encoders.tiny(seed=1), canary_percent=99)
    index, judge = new_index(tenant, embeddings_endpoint="tiny"), encoders.Judge(stable)
    own = {"id": "own", "vector": ONES, "text": "a goose", "metadata": {}}

    index.post("vectors", {"vectors": [own, *({"id": it, "text": it} for it in encoders.TEXTS)]}).expect()

    judge.check([index.get(it).expect()["vector"] for it in encoders.TEXTS], encoders.TEXTS)
    assert index.get("own").expect()["vector"] == ONES
    queries = [{"text": "south", "k": 1}, {"vector": ONES, "k": 1}, {"text": "a goose", "k": 1}]
    results = index.post("search/batch", {"queries": queries}).expect()["results"]
    assert [ids(it["items"]) for it in results] == [["south"], ["own"], ["a goose"]]


def test_texts_need_an_embeddings_endpoint_of_the_same_dimension(tenant):
    tenant.deploy("tiny", encoders.tiny())
    tenant.deploy("double", models.scale(2))
    for fields in [{"embeddings_endpoint": "tiny", "dimension": 3}, {"embeddings_endpoint": "double"}]:
        tenant.post("indexes", {"name": "docs", **fields}).problem(400, "invalid_request")
    plain, orphan = new_index(tenant, "plain"), new_index(tenant, embeddings_endpoint="tiny")

    tenant.delete("endpoints/tiny").expect(204)

    for index in [plain, orphan]:
        write = {"vectors": [{"id": "a", "vector": ONES}, {"id": "b", "text": "a goose"}]}
        for reply in [index.post("vectors", write), index.post("search", {"text": "a goose"})]:
            assert "endpoint" in reply.problem(400, "invalid_request")
        assert index.search(ONES) == []
