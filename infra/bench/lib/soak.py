"""Minutes of full load by a prepaid tenant, which must be billed exactly and leave memory flat."""

import argparse
import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from anser_gateway import Gateway
from closing import verified
from harness import BenchError, run_command, verdict
from isolation import install_and_isolate
from load import TIME_LIMIT, Target
from measure import pinned_gateway
from model import Model
from processes import descendants, megabytes

MODEL, CLIENTS = "mlp", 64
# Mostly the fastest form, and enough of the others for a leak in them to show.
TURNS = ["binary", "grpc", "binary", "json", "binary", "binary"]
FULL_SECONDS, MIN_REQUESTS = 600, 10_000_000
PERIODS = 10
MAX_TURN_SECONDS = 5
# A leak of a byte for each request is over three times this.
MAX_GROWTH_MB = 3


@dataclass(frozen=True)
class Sample:
    gateway: float
    workers: float
    files: int


def sample(gateway: Gateway) -> Sample:
    pid = gateway.process.pid
    workers = sum(megabytes(worker, "VmRSS") for worker in descendants(pid))
    return Sample(megabytes(pid, "VmRSS"), workers, len(os.listdir(f"/proc/{pid}/fd")))


def typical(samples: list[Sample]) -> Sample:
    """A connection that is still closing is no leak, so the fewest files count."""
    gateway, workers = median(it.gateway for it in samples), median(it.workers for it in samples)
    return Sample(gateway, workers, min(it.files for it in samples))


def turns(targets: dict[str, Target], seconds: float) -> Iterator[None]:
    """Each turn has new connections and a fixed number of requests, so that every answer is read."""
    rates = {form: target.run(CLIENTS, 50 * CLIENTS, TIME_LIMIT).qps for form, target in targets.items()}
    for form in itertools.cycle(TURNS):
        rates[form] = targets[form].run(CLIENTS, max(CLIENTS, round(rates[form] * seconds)), TIME_LIMIT).qps
        yield


def soak(gateway: Gateway, targets: dict[str, Target], seconds: float) -> list[Sample]:
    period = seconds / PERIODS
    load, periods = turns(targets, min(MAX_TURN_SECONDS, period / len(TURNS))), []
    print(f"{'seconds':>8}{'answered':>12}{'gateway MB':>12}{'worker MB':>11}{'files':>7}", flush=True)
    start = time.monotonic()
    for number in range(1, PERIODS + 1):
        samples: list[Sample] = []
        while not samples or time.monotonic() < start + number * period:
            next(load)
            samples.append(sample(gateway))
        periods.append(now := typical(samples))
        print(
            f"{time.monotonic() - start:>8.0f}{sum(it.answered for it in targets.values()):>12,}"
            f"{now.gateway:>12.1f}{now.workers:>11.1f}{now.files:>7}",
            flush=True,
        )
    return periods


def flat(name: str, early: float, late: float) -> bool:
    text = f"{name} grows by under {MAX_GROWTH_MB} MB: from {early:.1f} to {late:.1f}"
    return verdict(late - early < MAX_GROWTH_MB, text)


def main() -> bool:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("seconds", metavar="SECONDS", type=float, nargs="?", default=FULL_SECONDS)
    if (seconds := parser.parse_args().seconds) <= 0:
        raise BenchError("SECONDS must be above 0")
    install_and_isolate(["anser"], [MODEL])
    with pinned_gateway("soak") as gateway:
        tenant, model = gateway.tenant, Model(MODEL)
        tenant.deploy(model.dir / "model.onnx", MODEL)
        targets = {form: Target(model, form, tenant.port + (form == "grpc"), tenant.key) for form in TURNS}
        for target in targets.values():
            target.check()
        workers = descendants(gateway.process.pid)
        periods = soak(gateway, targets, seconds)
        for target in targets.values():
            target.check()
        answered, billed = sum(it.answered for it in targets.values()), tenant.billed()

        print()
        # The first period fills caches and buffers.
        early, late = typical(periods[1:4]), typical(periods[-3:])
        met = [
            verdict(billed == answered, f"billed equals answered: {billed:,} and {answered:,}"),
            verified(gateway.operator),
            flat("the gateway", early.gateway, late.gateway),
            flat("the worker", early.workers, late.workers),
            verdict(descendants(gateway.process.pid) == workers, "one worker served it all"),
        ]
    if seconds >= FULL_SECONDS:
        met.append(verdict(answered > MIN_REQUESTS, f"over {MIN_REQUESTS:,} requests were answered"))
    return all(met)


if __name__ == "__main__":
    run_command(main)
