"""The time that the gateway adds to a chat's first token, against calling the same server directly."""

import http.client
import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import processes
from anser_gateway import Client, prepaid_tenant
from harness import HARNESS, HOST, BenchError, run_command, verdict
from measure import SERVER_CPU, listening, pinned, pinned_gateway, ports
from rounds import announced, parse_command, spread

MAX_ADDED_MS = 1
WARM_UP_CALLS = 50
PYTHON = "/usr/bin/python3"
MOCK = HARNESS / "peers/mock_llm.py"
PRICES = [{"meter": it, "unit_price": "0.000001"} for it in ["requests", "input_tokens", "output_tokens"]]
CHAT = {"model": "mock", "messages": [{"role": "user", "content": "word " * 200}], "stream": True}


class Caller:
    """One connection that is kept open."""

    def __init__(self, port: int, path: str, key: str) -> None:
        self.connection = http.client.HTTPConnection(HOST, port, timeout=30)
        self.path, self.body = path, json.dumps(CHAT).encode()
        self.headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}

    def first_token_ms(self) -> float:
        start = time.perf_counter()
        self.connection.request("POST", self.path, self.body, self.headers)
        response = self.connection.getresponse()
        first = response.readline()
        elapsed = time.perf_counter() - start
        rest = response.read()
        if b"Hello" not in first or b"[DONE]" not in rest:
            raise BenchError(f"{self.path}: HTTP {response.status}: {(first + rest)[:300]!r}")
        return elapsed * 1e3

    def close(self) -> None:
        self.connection.close()


@contextmanager
def bare_mock() -> Iterator[int]:
    port = next(ports)
    with pinned(SERVER_CPU):
        mock = subprocess.Popen([PYTHON, MOCK], env={"PORT": str(port)})
    try:
        processes.wait_until(lambda: listening(port), mock)
        yield port
    finally:
        processes.stop(mock, 2)


def tenant_with_mock(operator: Client) -> Client:
    operator.call(
        "POST", "/api/v1/operator/plans", {"name": "tokens", "payment": "prepaid", "prices": PRICES}
    )
    tenant = prepaid_tenant(operator, "chat", plan="tokens")
    with TemporaryDirectory() as folder:
        shutil.copy(MOCK, folder)
        tenant.deploy(Path(folder), "mock", "--openai", "--", PYTHON, MOCK.name)
    return tenant


def main() -> bool:
    rounds, seconds = parse_command("first-token", __doc__, 3)
    medians, tails, calls = [], [], WARM_UP_CALLS
    with pinned_gateway("first-token") as gateway, bare_mock() as port:
        tenant = tenant_with_mock(gateway.operator)
        with (
            closing(Caller(port, "/v1/chat/completions", tenant.key)) as direct,
            closing(Caller(tenant.port, "/openai/v1/chat/completions", tenant.key)) as proxied,
        ):

            def pair() -> tuple[float, float]:
                return direct.first_token_ms(), proxied.first_token_ms()

            for _ in range(WARM_UP_CALLS):
                pair()
            for _ in announced(rounds):
                end, pairs = time.monotonic() + seconds, []
                while time.monotonic() < end:
                    pairs.append(pair())
                calls += len(pairs)
                p50, p99 = np.percentile(pairs, [50, 99], axis=0)
                medians.append(p50[1] - p50[0])
                tails.append(p99[1] - p99[0])
                for name, middle, tail in zip(["direct", "gateway"], p50, p99, strict=True):
                    print(f"  {name:<8}p50={middle:<7.3f} p99={tail:<7.3f} n={len(pairs)}", flush=True)
        tenant.check_bill(calls)

    print(f"\n      it adds {spread(tails, '.3f')} ms to the p99, and billed each stream once")
    text = f"the gateway adds under {MAX_ADDED_MS} ms to the first token: {spread(medians, '.3f')} ms"
    return verdict(median(medians) < MAX_ADDED_MS, text)


if __name__ == "__main__":
    run_command(main)
