"""Seeded vectors of MiniLM's size, and an index of Anser's that holds them."""

import base64
import time
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import processes
from anser_gateway import Client, Gateway
from harness import BenchError

Vectors: TypeAlias = NDArray[np.float32]

DIMENSION = 384
TOPICS = 100
AXES = 32
K = 10
# Anser's own, which the libraries get too.
LINKS, BUILD_EXPANSION, DEFAULT_EXPANSION = 16, 128, 96
# A vector's `bucket` is its number modulo this.
BUCKETS = 1000
PER_WRITE = 10_000
PATH = "/api/v1/indexes/bench"


def unit(vectors: Vectors) -> Vectors:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class Corpus:
    """As sentences' vectors do, these fall into topics of unequal size, and vary along a topic's own axes."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(1)
        self.centres, self.axes = (
            unit(self.normal(TOPICS, DIMENSION)),
            unit(self.normal(TOPICS, AXES, DIMENSION)),
        )

    def normal(self, *shape: int) -> Vectors:
        return self.random.standard_normal(shape, np.float32)

    def draw(self, count: int) -> Vectors:
        topics, vectors = (
            (self.random.random(count) ** 2 * TOPICS).astype(int),
            0.02 * self.normal(count, DIMENSION),
        )
        for topic in range(TOPICS):
            rows = topics == topic
            vectors[rows] += self.centres[topic] + 0.2 * self.normal(rows.sum(), AXES) @ self.axes[topic]
        return unit(vectors)


def nearest(vectors: Vectors, queries: Vectors, buckets: int = BUCKETS) -> NDArray[np.int64]:
    """By exact search, among those whose bucket is below `buckets`."""
    numbers = np.flatnonzero(np.arange(len(vectors)) % BUCKETS < buckets)
    among = vectors if buckets == BUCKETS else vectors[numbers]
    parts = np.array_split(queries, max(1, len(queries) // 50))
    return numbers[np.concatenate([np.argpartition(-part @ among.T, K)[:, :K] for part in parts])]


def recall(found: Iterable[Iterable[int]], truth: NDArray[np.int64]) -> float:
    return sum(len(set(got) & set(right)) for got, right in zip(found, truth, strict=True)) / truth.size


def packed(vector: Vectors) -> str:
    return base64.b64encode(vector.tobytes()).decode()


class Served:
    """One replica, under cosine."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.searches = gateway, 0
        self.tenant = Client(gateway.tenant.port, gateway.tenant.key, timeout=300)
        new = {"name": "bench", "dimension": DIMENSION, "min_replicas": 1, "max_replicas": 1}
        self.tenant.call("POST", "/api/v1/indexes", new)

    def write(self, vectors: Vectors, numbers: Sequence[int]) -> None:
        for first in range(0, len(numbers), PER_WRITE):
            items = [
                {"id": str(n), "vector_base64": packed(vectors[n]), "metadata": {"bucket": n % BUCKETS}}
                for n in numbers[first : first + PER_WRITE]
            ]
            self.tenant.call("POST", f"{PATH}/vectors", {"vectors": items})

    def wait_for_graph(self) -> None:
        while (index := self.tenant.call("GET", PATH))["state"] != "ready":
            if index["failure"]:
                raise BenchError(index["failure"])
            time.sleep(0.2)

    def search(self, queries: Vectors, **terms: Any) -> list[list[int]]:
        batch = [{"vector_base64": packed(query), "k": K, **terms} for query in queries]
        results = self.tenant.call("POST", f"{PATH}/search/batch", {"queries": batch})["results"]
        self.searches += len(batch)
        return [[int(hit["id"]) for hit in result["items"]] for result in results]

    def worker_megabytes(self, field: str) -> float:
        [worker] = processes.descendants(self.gateway.process.pid)
        return processes.megabytes(worker, field)
