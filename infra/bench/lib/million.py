"""How an index's build time and latency grow from 100,000 vectors to a million, against usearch's own."""

import http.client
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from statistics import median

import numpy as np
from usearch.index import Index

import corpus
import processes
from corpus import DIMENSION, PATH, Corpus, K, Served, Vectors, nearest, packed, recall
from harness import HOST, BenchError, run_command, verdict
from measure import SERVER_CPU, pinned, pinned_gateway
from rounds import parse_command

SIZES = [100_000, 1_000_000]
QUERIES = 500
MAX_EXCESS = 1.25
MAX_MEMORY = 1.5


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def served_latency(index: Served, queries: Vectors) -> float:
    with closing(http.client.HTTPConnection(HOST, index.tenant.port, timeout=60)) as connection:

        def call(body: bytes) -> None:
            connection.request(
                "POST", f"{PATH}/search", body, {"authorization": f"Bearer {index.tenant.key}"}
            )
            if (response := connection.getresponse()).status != 200:
                raise BenchError(f"a search got HTTP {response.status}")
            response.read()

        bodies = [json.dumps({"vector_base64": packed(query), "k": K}).encode() for query in queries]
        return median(seconds_of(partial(call, body)) for body in bodies)


def library_latency(library: Index, queries: Vectors) -> float:
    with pinned(SERVER_CPU):
        return median(seconds_of(partial(library.search, query, K, threads=1)) for query in queries)


def grow(index: Served, library: Index, vectors: Vectors, new: range) -> list[float]:
    """Side by side, each on its core. Returns the processor time of Anser's processes, and the library's."""

    def fill_library() -> float:
        start = time.thread_time()
        library.add(np.array(new), vectors[new.start : new.stop], threads=1)
        return time.thread_time() - start

    def fill_index() -> float:
        start = processes.cpu_seconds(index.gateway.process.pid)
        index.write(vectors, new)
        index.wait_for_graph()
        return processes.cpu_seconds(index.gateway.process.pid) - start

    with ThreadPoolExecutor(1) as thread:
        theirs = thread.submit(fill_library)
        return [fill_index(), theirs.result()]


def main() -> bool:
    rounds, _ = parse_command("million", __doc__, 1)
    source = Corpus()
    vectors, queries = source.draw(SIZES[-1]), source.draw(QUERIES)
    library = Index(
        ndim=DIMENSION,
        metric="ip",
        dtype="f32",
        connectivity=corpus.LINKS,
        expansion_add=corpus.BUILD_EXPANSION,
        expansion_search=corpus.DEFAULT_EXPANSION,
    )
    builds, latencies = [np.zeros(2)], []
    with pinned_gateway("million") as gateway:
        index = Served(gateway)
        for first, size in zip([0, *SIZES], SIZES, strict=False):
            builds.append(builds[-1] + grow(index, library, vectors, range(first, size)))
            pairs = [
                (served_latency(index, queries), library_latency(library, queries)) for _ in range(rounds)
            ]
            latencies.append(np.median(pairs, axis=0) * 1e3)
            truth = nearest(vectors[:size], queries)
            recalls = (
                recall(index.search(queries), truth),
                recall(library.search(queries, K, threads=1).keys, truth),
            )
            for name, build, latency, found in zip(
                ["anser", "usearch"], builds[-1], latencies[-1], recalls, strict=True
            ):
                print(
                    f"{size:>9,} {name:<8}built in {build:.0f} s, p50 {latency:.2f} ms, recall {found:.3f}",
                    flush=True,
                )
        peak = index.worker_megabytes("VmHWM") / (vectors.nbytes / 1e6)

    met = verdict(peak < MAX_MEMORY, f"the worker's peak is under {MAX_MEMORY}x the raw vectors: {peak:.2f}x")
    for name, (ours, theirs) in {
        "build time": builds[2] / builds[1],
        "latency": latencies[1] / latencies[0],
    }.items():
        text = (
            f"{name} grows at most {MAX_EXCESS}x as much as the library's: {ours:.2f}x against {theirs:.2f}x"
        )
        met &= verdict(ours <= MAX_EXCESS * theirs, text)
    return met


if __name__ == "__main__":
    run_command(main)
