"""NVIDIA's perf_analyzer must complete a run against Anser, over HTTP and over gRPC, with an API key."""

import argparse
import os
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from anser_gateway import Client, prepaid_tenant
from harness import CACHE, HOST, BenchError, log_path, run_command, verdict
from isolation import install_and_isolate
from measure import pinned_gateway
from model import Model

MODEL = "mlp"
# With many more on its one core, a run over HTTP takes far longer than its windows.
CONCURRENCY = 4
PROGRAM = CACHE / "venvs" / "perf-analyzer" / "bin" / "perf_analyzer"
# Its wheel lacks these. That of the `triton` peer has them, under other names.
LIBRARIES = {"libb64.so.0d": "libb64-*", "libcudart.so.12": "libcudart-*"}
# Three windows make a run. This tests the protocol, so a machine's noise must not fail it.
STABILITY_PERCENT = 999
TIME_LIMIT = 60  # Seconds beyond the windows.


def analyze(tenant: Client, protocol: str, seconds: float) -> str:
    """Its report."""
    port = tenant.port + 1 if protocol == "grpc" else tenant.port
    command = [str(PROGRAM), "-m", MODEL, "-i", protocol, "-u", f"{HOST}:{port}"]
    command += ["-H", f"authorization:Bearer {tenant.key}", f"--concurrency-range={CONCURRENCY}"]
    command += [f"--measurement-interval={seconds * 1000:.0f}", f"--stability-percentage={STABILITY_PERCENT}"]
    log = log_path(f"perf-analyzer-{protocol}")
    with TemporaryDirectory() as links, log.open("wb") as output:
        for name, pattern in LIBRARIES.items():
            [library] = CACHE.glob(f"venvs/triton/lib/*/site-packages/nvidia_pytriton.libs/{pattern}")
            Path(links, name).symlink_to(library)
        env = os.environ | {"LD_LIBRARY_PATH": links, "NO_PROXY": HOST, "no_proxy": HOST}
        try:
            limit = 4 * seconds + TIME_LIMIT
            subprocess.run(command, env=env, stdout=output, stderr=output, timeout=limit, check=True)
        except subprocess.SubprocessError as error:
            raise BenchError(f"it did not complete: {log.read_text()[-300:].strip()} (see {log})") from error
    return log.read_text()


def figure(report: str, label: str) -> float:
    if not (match := re.search(rf"{label}: ([\d.e+]+)", report)):
        raise BenchError(f"its report has no {label!r}:\n{report}")
    return float(match[1])


def completes(operator: Client, protocol: str, seconds: float) -> bool:
    # A tenant for each protocol, so that each has a bill of its own.
    tenant = prepaid_tenant(operator, protocol)
    tenant.deploy(Model(MODEL).dir / "model.onnx", MODEL)
    start = time.perf_counter()
    report = analyze(tenant, protocol, seconds)
    wall = time.perf_counter() - start
    counted, rate = figure(report, "Request count"), figure(report, "Throughput")
    # This line comes from Anser's statistics, so it proves that perf_analyzer could read them.
    figure(report, "Successful request count")
    billed = tenant.billed()
    # It also sends requests outside the windows that it counts, but only while it runs.
    most = 1.5 * rate * wall
    return verdict(
        0 < counted <= billed <= most,
        f"perf_analyzer completes over {protocol}: {rate:,.0f} requests/s, "
        f"p99 {figure(report, 'p99 latency') / 1e3:.2f} ms; "
        f"it counted {counted:,.0f} and {billed:,} were billed (at most {most:,.0f})",
    )


def main() -> bool:
    argparse.ArgumentParser(
        prog="perf-analyzer", description=__doc__, epilog="DURATION adjusts it."
    ).parse_args()
    seconds = float(os.environ.get("DURATION") or 2)
    install_and_isolate(["anser", "triton"], [MODEL])
    met = []
    with pinned_gateway("perf-analyzer") as gateway:
        for protocol in ["http", "grpc"]:
            try:
                met.append(completes(gateway.operator, protocol, seconds))
            except BenchError as error:
                met.append(verdict(False, f"perf_analyzer over {protocol}: {error}"))
    return all(met)


if __name__ == "__main__":
    run_command(main)
