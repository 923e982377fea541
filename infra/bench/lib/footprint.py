"""Anser alone: how long a deploy and a cold start take, and how much memory it needs."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import embedder
import large_model
import processes
from anser_gateway import Gateway, temporary
from harness import BenchError, run_command, verdict
from isolation import install_and_isolate
from load import Target
from model import EMBEDDER, Model, open_session
from processes import descendants, megabytes

ENDPOINTS = 500
MAX_TOTAL_MB = 1000
COLD_STARTS = 7
MAX_COLD_START_SECONDS = 0.15
MAX_SECONDS_OVER_LOAD = 0.2
MAX_DEPLOY_SECONDS = 1
MAX_IDLE_MB = 60
MAX_PEAK_MB = 200
SETTLE_SECONDS = 2


def idle_memory(gateway: Gateway, state: str) -> bool:
    time.sleep(SETTLE_SECONDS)
    rss = megabytes(gateway.process.pid, "VmRSS")
    return verdict(rss < MAX_IDLE_MB, f"idle gateway RSS, {state}: {rss:.1f} MB (target < {MAX_IDLE_MB} MB)")


def many_endpoints(gateway: Gateway, _scratch: Path) -> bool:
    tenant, mlp = gateway.tenant, Model("mlp")
    met = [idle_memory(gateway, "fresh")]

    names = [f"mlp-{number}" for number in range(ENDPOINTS)]
    seconds = [tenant.deploy(mlp.dir / "model.onnx", name) for name in names]
    met.append(
        verdict(
            median(seconds) < MAX_DEPLOY_SECONDS,
            f"median `anser deploy` of the MLP: {median(seconds):.3f} s (target < {MAX_DEPLOY_SECONDS} s); "
            f"first {seconds[0]:.3f} s, slowest {max(seconds):.3f} s",
        )
    )

    for name in names:
        Target(mlp, "binary", tenant.port, tenant.key, endpoint=name).check()
    workers = [megabytes(pid, "VmRSS") for pid in descendants(gateway.process.pid)]
    total = megabytes(gateway.process.pid, "VmRSS") + sum(workers)
    loaded = sum(
        item["ready_replicas"] for item in tenant.call("GET", "/api/v1/endpoints?limit=1000")["items"]
    )
    met.append(
        verdict(
            total < MAX_TOTAL_MB and loaded == ENDPOINTS,
            f"{ENDPOINTS} endpoints of one tenant answer correctly, and {loaded} are loaded in "
            f"{len(workers)} worker(s): {total:.0f} MB with the gateway (target < {MAX_TOTAL_MB} MB)",
        )
    )
    met.append(idle_memory(gateway, f"{ENDPOINTS} endpoints"))
    return all(met)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = action()
    seconds = time.perf_counter() - start
    del result  # Only now, because freeing a session is no part of loading it.
    return seconds


def cold_start(gateway: Gateway, name: str, source: Path, onnx_file: Path, ask: Callable[[], None]) -> bool:
    """From no worker at all to the answer that `ask` gets and checks."""
    gateway.tenant.deploy(source, name)
    gateway.tenant.call("PUT", f"/api/v1/endpoints/{name}", {"idle_timeout_seconds": 1})
    rounds = []
    for _ in range(COLD_STARTS):
        processes.wait_until(lambda: not descendants(gateway.process.pid), gateway.process)
        rounds.append((seconds_of(ask), seconds_of(lambda: open_session(onnx_file))))
    cold, load = map(median, zip(*rounds, strict=True))
    limit = MAX_COLD_START_SECONDS if name == "mlp" else load + MAX_SECONDS_OVER_LOAD
    message = f"median cold start of {name}: {cold:.3f} s (target < {limit:.3f} s)"
    return verdict(cold < limit, f"{message}; onnxruntime alone loads it in {load:.3f} s")


def cold_starts(gateway: Gateway, _scratch: Path) -> bool:
    tenant, met = gateway.tenant, []
    for model in map(Model, ["mlp", "minilm"]):
        path, target = model.dir / "model.onnx", Target(model, "binary", tenant.port, tenant.key)
        met.append(cold_start(gateway, model.name, path, path, target.check))

    texts = ["A model server groups small requests into one batch."]
    expected = embedder.Padded().embed(texts)

    def embed() -> None:
        embedder.check(embedder.served(tenant, texts), expected)

    met.append(cold_start(gateway, EMBEDDER, embedder.FOLDER, embedder.ONNX_FILE, embed))
    return all(met)


def large_upload(gateway: Gateway, scratch: Path) -> bool:
    path = scratch / "large.onnx"
    expected = large_model.write(path)
    seconds = gateway.tenant.deploy(path, "large")
    request = {"inputs": [{"name": "id", "datatype": "INT64", "shape": [1], "data": [large_model.ROWS - 1]}]}
    answer = np.ravel(gateway.tenant.call("POST", "/v2/models/large/infer", request)["outputs"][0]["data"])
    if answer.shape != expected.shape or not np.allclose(answer, expected):
        raise BenchError("the 1 GB model's answer is wrong")
    peak = megabytes(gateway.process.pid, "VmHWM")
    return verdict(
        peak < MAX_PEAK_MB,
        f"peak gateway RSS while deploying a 1 GB model: {peak:.1f} MB (target < {MAX_PEAK_MB} MB); "
        f"it answers correctly after {seconds:.1f} s",
    )


def on_new_gateway(part: Callable[[Gateway, Path], bool], port: int) -> bool:
    try:
        with temporary(f"footprint-{part.__name__}", port) as (gateway, scratch):
            return part(gateway, scratch)
    except BenchError as error:
        return verdict(False, str(error))


def main() -> bool:
    argparse.ArgumentParser(prog="footprint", description=__doc__).parse_args()
    install_and_isolate(["anser"], ["mlp", "minilm", EMBEDDER])
    parts = {8100: many_endpoints, 8102: cold_starts, 8104: large_upload}
    return all([on_new_gateway(part, port) for port, part in parts.items()])


if __name__ == "__main__":
    run_command(main)
