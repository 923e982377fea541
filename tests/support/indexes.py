"""A vector index as its tenant calls it, and what NumPy says that it should answer."""

import base64
from urllib.parse import quote

import numpy as np

from support import procfs
from support.gateways import through
from support.tenant import HOLDS_INDEX
from support.waiting import until

DIMENSION = 8


def packed(vector):
    return base64.b64encode(np.asarray(vector, "<f4").tobytes()).decode()


def unpacked(text):
    return np.frombuffer(base64.b64decode(text), "<f4")


def random_vectors(count, seed=0, dimension=DIMENSION):
    return np.random.default_rng(seed).normal(size=(count, dimension)).astype(np.float32)


def numbered(vectors, first=0):
    """By id."""
    return {f"v{number}": vector for number, vector in enumerate(vectors, first)}


def entries(vectors, metadata=None):
    """The body of a write. Both arguments are by id."""
    items = [{"id": name, "vector_base64": packed(vector)} for name, vector in vectors.items()]
    return {"vectors": [it | {"metadata": metadata[it["id"]]} for it in items] if metadata else items}


def nearest(vectors, query, k=10, metric="cosine"):
    """The exact scores by id, the nearest first."""
    names, rows, query = list(vectors), np.float64(list(vectors.values())), np.float64(query)
    scores = np.linalg.norm(rows - query, axis=1) if metric == "l2" else rows @ query
    if metric == "cosine":
        scores /= np.linalg.norm(rows, axis=1) * np.linalg.norm(query)
    return {names[at]: scores[at] for at in np.argsort(scores if metric == "l2" else -scores)[:k]}


def ids(hits):
    return [hit["id"] for hit in hits]


def index_workers(server):
    return {pid for pid in server.workers() if HOLDS_INDEX in procfs.command_line(pid)}


def new_index(client, name="docs", vectors=None, **fields):
    client.post("indexes", {"name": name, "dimension": DIMENSION} | fields).expect(201)
    index = Index(client, name)
    if vectors:
        index.write(vectors)
    return index


class Index:
    def __init__(self, client, name="docs"):
        self.client, self.name, self.path = client, name, f"indexes/{name}"

    def __getitem__(self, field):
        return self.client.get(self.path).expect()[field]

    def at(self, server):
        return Index(through(server, self.client), self.name)

    def reaches(self, state, **fields):
        wanted = (fields | {"state": state}).items()
        until(lambda: self.client.get(self.path).expect().items() >= wanted, f"the index is {state} {fields}")

    def post(self, part, body=None, headers=None):
        return self.client.post(f"{self.path}/{part}", body, headers)

    def try_write(self, vectors, metadata=None):
        return self.post("vectors", entries(vectors, metadata))

    def write(self, vectors, metadata=None):
        assert self.try_write(vectors, metadata).expect() == {"count": len(vectors)}

    def delete(self, names):
        return self.post("delete", {"ids": list(names)}).expect()["count"]

    def path_of(self, name):
        return f"{self.path}/vectors/{quote(name, safe='')}"

    def get(self, name):
        return self.client.get(self.path_of(name))

    def stored(self):
        return {it["id"]: it["vector"] for it in self.client.items(f"{self.path}/vectors")}

    def try_search(self, vector, **terms):
        return self.post("search", {"vector_base64": packed(vector), **terms})

    def search(self, vector, **terms):
        return self.try_search(vector, **terms).expect()["items"]

    def try_batch(self, vectors, **terms):
        return self.post(
            "search/batch", {"queries": [{"vector_base64": packed(it), **terms} for it in vectors]}
        )

    def batch(self, vectors, **terms):
        return [result["items"] for result in self.try_batch(vectors, **terms).expect()["results"]]

    def check_finds(self, vectors):
        """One search of a cosine index of under 1,000 must show these, with these values, and no others."""
        (query,) = random_vectors(1, seed=99)
        scores, exact = (
            {it["id"]: it["score"] for it in self.search(query, k=1000)},
            nearest(vectors, query, 1000),
        )
        assert scores.keys() == exact.keys()
        np.testing.assert_allclose([scores[name] for name in exact], list(exact.values()), atol=1e-5)

    def check_holds(self, vectors):
        """The database, the count and a replica agree on these."""
        assert self.stored().keys() == vectors.keys() and self["count"] == len(vectors)
        assert all((np.float32(stored) == vectors[name]).all() for name, stored in self.stored().items())
        self.check_finds(vectors)
