"""A vector index through the gateway: its recall and memory, and its rate against Faiss's HNSW in process."""

import json
import time
from collections.abc import Callable
from statistics import median

import faiss
import numpy as np

import corpus
import in_turn
from corpus import BUCKETS, DEFAULT_EXPANSION, DIMENSION, PATH, Corpus, K, Served, Vectors, nearest, recall
from harness import HOST, BenchError, run_command, verdict
from measure import SERVER_CPU, pinned, pinned_gateway
from rounds import announced, parse_command, spread

COUNT = 100_000
QUERIES = 1000
CLIENTS = 64
FILTERED_BUCKETS = [500, 150, 10, 1]
MIN_RECALL = 0.95
MIN_RATIO = 0.7
MAX_MEMORY = 1.5


def lowest_recall(index: Served, vectors: Vectors, queries: Vectors) -> float:
    recalls = []
    for buckets in [BUCKETS, *FILTERED_BUCKETS]:
        wanted = {"bucket": {"$lt": buckets}} if buckets < BUCKETS else None
        recalls.append(recall(index.search(queries, filter=wanted), nearest(vectors, queries, buckets)))
        print(f"  matching {buckets / BUCKETS:>6.1%}: recall {recalls[-1]:.3f}", flush=True)
    return min(recalls)


def least_expansion(recall_at: Callable[[int], float], wanted: float) -> int:
    low, high = K, 4 * DEFAULT_EXPANSION
    if recall_at(high) < wanted:
        raise BenchError(f"no expansion up to {high} gives a recall of {wanted}")
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if recall_at(middle) >= wanted else (middle + 1, high)
    return high


class Library:
    def __init__(self, vectors: Vectors) -> None:
        self.index = faiss.IndexHNSWFlat(DIMENSION, corpus.LINKS, faiss.METRIC_INNER_PRODUCT)
        self.index.hnsw.efConstruction = corpus.BUILD_EXPANSION
        self.index.add(vectors)

    def search(self, queries: Vectors, expansion: int) -> list[list[int]]:
        self.index.hnsw.efSearch = expansion
        return self.index.search(queries, K)[1]

    def rate(self, queries: Vectors, expansion: int, seconds: float) -> float:
        """With all the queries in one call, so that Python costs it nothing."""
        start, count = time.perf_counter(), 0
        with pinned(SERVER_CPU):
            while time.perf_counter() < start + seconds:
                count += len(self.search(queries, expansion))
        return count / (time.perf_counter() - start)


def served_rate(index: Served, queries: Vectors, expansion: int, seconds: float) -> float:
    """One search in each request, with its vector as JSON numbers."""
    bodies = [json.dumps({"vector": query.tolist(), "k": K, "expansion": expansion}) for query in queries]
    length = max(map(len, bodies))
    head = f"POST {PATH}/search HTTP/1.1\r\nhost: {HOST}\r\nauthorization: Bearer {index.tenant.key}\r\n"
    request = f"{head}content-length: {length}\r\n\r\nKEY".encode()
    answered, rate = in_turn.send(
        index.tenant.port, request, (it.ljust(length) for it in bodies), CLIENTS, seconds
    )
    index.searches += answered
    return rate


def compare(index: Served, vectors: Vectors, queries: Vectors, rounds: int, seconds: float) -> bool:
    library, truth, met = Library(vectors), nearest(vectors, queries), True

    def ours_at(expansion: int) -> float:
        return recall(index.search(queries, expansion=expansion), truth)

    def theirs_at(expansion: int) -> float:
        return recall(library.search(queries, expansion), truth)

    for ours in [least_expansion(ours_at, MIN_RECALL), DEFAULT_EXPANSION]:
        reached = ours_at(ours)
        theirs, served, bare = least_expansion(theirs_at, reached), [], []
        print(
            f"expansion {ours} gives {reached:.3f}; Faiss's efSearch {theirs} gives {theirs_at(theirs):.3f}"
        )
        for _ in announced(rounds):
            served.append(served_rate(index, queries, ours, seconds))
            bare.append(library.rate(queries, theirs, seconds))
            print(f"  anser {served[-1]:.0f}/s, faiss {bare[-1]:.0f}/s", flush=True)
        ratio = median(served) / median(bare)
        figures = f"{ratio:.2f}x, {spread(served, '.0f')} against {spread(bare, '.0f')}"
        met &= verdict(
            ratio >= MIN_RATIO, f"at least {MIN_RATIO}x Faiss's rate at a recall of {reached:.3f}: {figures}"
        )
    return met


def main() -> bool:
    rounds, seconds = parse_command("search", __doc__, 3)
    source = Corpus()
    vectors, queries = source.draw(COUNT), source.draw(QUERIES)
    with pinned_gateway("search") as gateway:
        index = Served(gateway)
        index.write(vectors, range(COUNT))
        index.wait_for_graph()
        fresh = lowest_recall(index, vectors, queries)
        is_fast = compare(index, vectors, queries, rounds, seconds)

        print("after half are replaced")
        replaced = source.random.permutation(COUNT)[: COUNT // 2]
        vectors[replaced] = source.draw(len(replaced))
        index.write(vectors, replaced.tolist())
        index.wait_for_graph()
        lowest = min(fresh, lowest_recall(index, vectors, queries))
        held, peak = np.array([index.worker_megabytes(it) for it in ["VmRSS", "VmHWM"]]) / (
            vectors.nbytes / 1e6
        )
        # wrk leaves its clients' last answers unread.
        if not 0 <= (unread := index.tenant.billed() - index.searches) <= 2 * rounds * CLIENTS:
            raise BenchError(f"the bill is {unread} off the {index.searches} searches that were answered")

    is_right = verdict(lowest >= MIN_RECALL, f"recall@{K} is at least {MIN_RECALL} throughout: {lowest:.3f}")
    text = f"the worker takes under {MAX_MEMORY}x the raw vectors: {held:.2f}x, and {peak:.2f}x at its peak"
    return verdict(peak < MAX_MEMORY, text) and is_right and is_fast


if __name__ == "__main__":
    run_command(main)
