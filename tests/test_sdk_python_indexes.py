"""The Python clients' `indexes`, against the real server. Parquet is in test_sdk_python_package.py."""

import json
import pickle
import sys
from contextlib import closing

import numpy as np
import pytest

from support import encoders, sdk_python
from support.sdk_python import Blocking, errors
from support.sdk_python_proxy import Proxy, add_fields, lose_reply, refuse

connect, waits = sdk_python.connect, sdk_python.waits
VECTORS = np.random.default_rng(0).normal(size=(1100, 4)).astype(np.float32)
AWKWARD_IDS = ["a/b", "/", "../1", "100%", "%2F", "a?b=c", "#", " a b ", "a+b", "a\\b", "gęś 🪿"]


def indexes_of(client):
    return Blocking(client.target.indexes, client.runner) if isinstance(client, Blocking) else client.indexes


def ids_of(found):
    return [it.id for it in found]


@pytest.fixture
def indexes(connect, tenant):
    indexes = indexes_of(connect(tenant))
    indexes.create(name="docs", dimension=4, metric="l2")
    return indexes


@pytest.fixture
def proxy(server, waits):
    with closing(Proxy(server).open()) as proxy:
        yield proxy


@pytest.fixture
def proxied(connect, tenant, proxy, indexes):
    return indexes_of(connect(tenant, proxy))


def test_an_index_is_changed_rebuilt_awaited_and_deleted(indexes):
    assert indexes.wait("docs").state == "idle"
    assert indexes.update("docs", labels={"team": "search"}).labels == {"team": "search"}
    indexes.upsert("docs", range(50), VECTORS[:50])
    indexes.rebuild("docs")

    ready = indexes.wait("docs")
    assert (ready.state, ready.count, ready.pending_count) == ("ready", 50, 0)
    assert [it.name for it in indexes.list()] == ["docs"]
    indexes.delete("docs")
    with pytest.raises(errors.NotFoundError):
        indexes.get("docs")


def test_a_wait_outlasts_loading_and_ends_at_a_failure_or_its_timeout(proxied, proxy):
    states = [add_fields(state="loading"), add_fields(state="building")]
    proxy.fail("GET", *states, add_fields(state="failed", failure="no memory"), *states)

    with pytest.raises(errors.IndexFailedError, match="docs has failed: no memory"):
        proxied.wait("docs")
    with pytest.raises(TimeoutError):
        proxied.wait("docs", timeout=0)


def test_vectors_are_written_in_parts_read_back_exactly_and_deleted(indexes):
    metadata, seen = [{"row": it, "pair": np.array([it, 0])} for it in np.arange(1100)], []
    options = {"metadata": metadata, "vectors_per_write": 500, "progress": lambda *it: seen.append(it)}

    assert indexes.upsert("docs", np.arange(1100), np.asfortranarray(VECTORS, ">f8"), **options) == 1100

    assert seen == [(500, 1100), (1000, 1100), (1100, 1100)]
    stored = sorted(indexes.vectors("docs"), key=lambda it: int(it.id))
    assert np.array_equal([it.vector for it in stored], VECTORS)
    one = indexes.get_vector("docs", 7)
    assert (one.vector.tobytes(), one.metadata) == (VECTORS[7].tobytes(), {"row": 7, "pair": [7, 0]})
    assert indexes.delete_vectors("docs", "12") == 1
    assert indexes.delete_vectors("docs", range(10_050, 1, -1)) == 1097
    assert ids_of(indexes.vectors("docs")) == ["0", "1"]


def test_a_write_ends_at_its_bytes(proxied, proxy):
    assert proxied.upsert("docs", range(140), VECTORS[:140], texts=["x" * 32_000] * 140) == 140

    first, second = proxy.seen("/vectors")
    assert len(second.body) < len(first.body) < (4 << 20) + 40_000
    assert json.loads(first.body)["vectors"][0].keys() == {"id", "vector_base64", "text"}


def test_searches_find_what_numpy_does(indexes, tenant):
    indexes.upsert("docs", range(200), VECTORS[:200], metadata=[{"odd": it % 2 == 1} for it in range(200)])
    queries = VECTORS[200:205]
    distances = np.linalg.norm(queries[:, None] - VECTORS[:200], axis=2)
    nearest = distances.argsort().astype(str).tolist()

    hits = indexes.search("docs", queries[0].tolist())
    assert ids_of(hits) == nearest[0][:10] and hits[0].score == pytest.approx(distances[0].min())
    batch = indexes.search_batch("docs", queries, k=3, filter={"odd": np.True_}, queries_per_call=2)
    assert [*map(ids_of, batch)] == [[it for it in row if int(it) % 2][:3] for row in nearest]
    assert indexes.search_batch("docs", []) == [] and tenant.billed() == 6


def test_texts_are_embedded_for_writes_and_searches(indexes, tenant):
    tenant.deploy_batched("tiny", encoders.tiny())
    indexes.create(name="faq", embeddings_endpoint="tiny")
    indexes.upsert("faq", [*"abcd"], texts=np.array(encoders.TEXTS))

    (hit,) = indexes.search("faq", encoders.TEXTS[2], k=1)
    assert (hit.id, hit.text) == ("c", encoders.TEXTS[2])
    assert [*map(ids_of, indexes.search_batch("faq", encoders.TEXTS, k=1))] == [[it] for it in "abcd"]


def test_a_refusal_names_the_item_by_its_place_in_the_whole_list(indexes):
    vectors = VECTORS[:30].copy()
    vectors[27, 1] = np.nan

    with pytest.raises(errors.InvalidRequestError, match=r'^vectors\[27\], with the id "127"') as caught:
        indexes.upsert("docs", range(100, 130), vectors, vectors_per_write=10)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.written == indexes.get("docs").count == 20 and str(error) == str(caught.value)
    with pytest.raises(errors.InvalidRequestError, match=r"^queries\[27\]"):
        indexes.search_batch("docs", vectors, queries_per_call=10)
    for wrong in [{"a": np.nan}, {"a": {"nested": 1}}]:
        with pytest.raises(errors.InvalidRequestError, match=r"^vectors\[1\]"):
            indexes.upsert("docs", ["a", "b"], VECTORS[:2], metadata=[None, wrong], vectors_per_write=1)


def test_a_large_write_is_told_why_it_is_refused(connect, tenant, indexes):
    large = {"ids": range(140), "vectors": VECTORS[:140], "texts": ["x" * 32_000] * 140}
    with pytest.raises(errors.NotFoundError):
        indexes.upsert("absent", **large)
    with pytest.raises(errors.UnauthenticatedError):
        indexes_of(connect(tenant, api_key=tenant.key[:-4] + "AAAA", max_retries=0)).upsert("docs", **large)


def test_arguments_that_do_not_fit_are_refused_before_any_call(proxied, proxy):
    for kind, words, arguments in [
        (TypeError, "needs vectors or texts", {"ids": ["a"]}),
        (TypeError, "ids must be a list", {"ids": "abcd", "vectors": VECTORS[:4]}),
        (TypeError, "metadata must be a list", {"ids": ["a"], "texts": ["a"], "metadata": {"a": 1}}),
        (ValueError, "1 ids, but vectors has 4", {"ids": ["a"], "vectors": VECTORS[0]}),
        (ValueError, r"vectors\[0\]: a vector has one axis", {"ids": range(4), "vectors": VECTORS[0]}),
        (ValueError, r"vectors\[1\]: the id 1.5", {"ids": [1, 1.5], "vectors": VECTORS[:2]}),
    ]:
        with pytest.raises(kind, match=words):
            proxied.upsert("docs", **arguments)
    with pytest.raises(TypeError, match="takes a list"):
        proxied.search_batch("docs", "one text")
    assert not proxy.requests


def test_any_id_survives_in_a_path_and_in_a_cursor(connect, tenant, indexes):
    api = connect(tenant).api
    indexes.upsert("docs", AWKWARD_IDS, VECTORS[: len(AWKWARD_IDS)])

    assert sorted(ids_of(api.list_vectors("docs", page_size=1))) == sorted(AWKWARD_IDS)
    for each in AWKWARD_IDS:
        assert indexes.get_vector("docs", each).id == each
        api.delete_vector("docs", each)
    assert indexes.get("docs").count == 0


def test_a_write_is_repeated_but_not_a_search_that_may_have_been_billed(proxied, proxy, tenant):
    proxy.fail("/vectors", lose_reply, refuse(503))
    assert proxied.upsert("docs", ["a"], VECTORS[:1]) == 1

    for search, query in [(proxied.search, VECTORS[0]), (proxied.search_batch, VECTORS[:1])]:
        proxy.fail("/search", lose_reply, refuse(503), refuse(429))
        for kind in [errors.TransportError, errors.ServerError]:
            with pytest.raises(kind):
                search("docs", query)
        assert len(search("docs", query)) == 1
    assert not any("Idempotency-Key" in it.headers for it in proxy.seen("/search"))
    assert tenant.billed() == 4


def test_an_array_goes_from_a_file_to_an_index_and_back(indexes, tmp_path):
    np.save(tmp_path / "in.npy", VECTORS.T.copy().T.astype(np.float16))
    seen, saved = [], tmp_path / "out.npy"

    assert indexes.import_file("docs", tmp_path / "in.npy", progress=lambda *it: seen.append(it)) == 1100
    assert indexes.export_file("docs", saved, progress=lambda *it: seen.append(it)) == 1100

    assert seen == [(1100, 1100), (1000, 1100), (1100, 1100)]
    rows = np.loadtxt(tmp_path / "out.ids.txt", int)
    assert np.array_equal(np.load(saved), VECTORS.astype(np.float16)[rows])
    indexes.create(name="copy", dimension=4)
    indexes.import_file("copy", saved, ids=tmp_path / "out.ids.txt")
    assert np.array_equal(indexes.get_vector("copy", 9).vector, VECTORS[9].astype(np.float16))


def test_a_file_that_cannot_be_used_says_why(indexes, tmp_path, monkeypatch):
    np.save(tmp_path / "flat.npy", VECTORS[0])
    np.save(tmp_path / "two.npy", VECTORS[:2])
    (tmp_path / "rows.csv").write_text("id,vector")
    for name, words in {"flat.npy": r"shape \(4,\)", "two.npy": "2 rows, but", "rows.csv": "neither"}.items():
        with pytest.raises(ValueError, match=words):
            indexes.import_file("docs", tmp_path / name, ids=["a"])
    with pytest.raises(ValueError, match="must end in"):
        indexes.export_file("docs", tmp_path / "rows.csv")

    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        indexes.export_file("docs", tmp_path / "docs.parquet")


def test_an_export_that_fails_leaves_the_older_file(proxied, proxy, tmp_path):
    (tmp_path / "out.npy").write_text("older")
    proxy.fail("/vectors", refuse(403))

    with pytest.raises(errors.ForbiddenError):
        proxied.export_file("docs", tmp_path / "out.npy")
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {"out.npy": "older"}
