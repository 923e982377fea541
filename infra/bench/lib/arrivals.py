"""Open-loop load on 127.0.0.1, from the generator in ../arrivals."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import CACHE, HOST, BenchError, verdict
from load import Target
from rounds import spread

PROGRAM = CACHE / "bin" / "arrivals"
# Far more than a server that keeps up has under way, so that the pool does not close the loop.
CONNECTIONS = 256
WARM_UP_SECONDS = 1
MAX_LAG_SHARE = 0.25
MAX_DRAIN_MS = 100
MAX_WAITED = 0.5


@dataclass(frozen=True)
class Outcome:
    """One stream of one run. Times are in milliseconds, and latencies count from when a request fell due."""

    statuses: dict[str, int]  # With the warm-up.
    p50: float
    p99: float
    lag: float  # The p99 of the generator's own delay in sending.
    drain: float  # From the last arrival to the last answer.
    waited: float  # The share of requests that fell due while every connection was busy.
    closed: int  # Answers that ended their connection, which the generator then opened again.

    def expect(self, *statuses: str) -> None:
        if set(self.statuses) - set(statuses):
            raise BenchError(f"requests failed; statuses: {self.statuses}")

    def __str__(self) -> str:
        statuses = " ".join(f"{status}:{count}" for status, count in self.statuses.items())
        return (
            f"p50={self.p50:<8.3f} p99={self.p99:<8.3f} lag={self.lag:<7.3f} drain={self.drain:<7.1f} "
            f"waited={self.waited:<5.0%} closed={self.closed:<6} {statuses}"
        )


def request_bytes(target: Target) -> bytes:
    body = target.body.read_bytes()
    headers = {"host": f"{HOST}:{target.port}", "content-length": str(len(body))} | target.headers
    lines = [f"POST {target.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def send(rates: dict[Target, float], seconds: float, seed: int) -> list[Outcome]:
    """Load targets of one server at once, each at its rate a second. The seed fixes the arrival times."""
    [port] = {target.port for target in rates}
    command = [PROGRAM, f"{HOST}:{port}", WARM_UP_SECONDS, seconds, seed]
    with TemporaryDirectory() as scratch:
        for number, (target, rate) in enumerate(rates.items()):
            request = Path(scratch, str(number))
            request.write_bytes(request_bytes(target))
            command += [rate, CONNECTIONS, request]
        result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if result.returncode:
        raise BenchError(f"arrivals: {result.stderr.strip()}")
    outcomes = [Outcome(**json.loads(line)) for line in result.stdout.splitlines()]
    for target, outcome in zip(rates, outcomes, strict=True):
        target.answered += outcome.statuses.get("200", 0)
    return outcomes


def p99(rounds: Sequence[Outcome]) -> float:
    return median(outcome.p99 for outcome in rounds)


def summary(rounds: Sequence[Outcome]) -> str:
    return f"p50 {spread((o.p50 for o in rounds), '.3f')}  p99 {spread((o.p99 for o in rounds), '.3f')}"


def kept_up(rounds: Sequence[Outcome], pause_ms: float = 0) -> bool:
    """A server that cannot sustain the rate has a backlog for most of a run, or when the arrivals end."""
    waited, drain = median(o.waited for o in rounds), median(o.drain for o in rounds)
    return waited <= MAX_WAITED and drain <= MAX_DRAIN_MS + pause_ms


def on_schedule(*series: Sequence[Outcome]) -> bool:
    """Latencies include the generator's own delay, so they describe the server only while that is small."""
    share = max(median(outcome.lag / outcome.p99 for outcome in rounds) for rounds in series)
    text = f"the generator kept its schedule: its lag is {share:.0%} of a p99 (at most {MAX_LAG_SHARE:.0%})"
    return verdict(share <= MAX_LAG_SHARE, text)
