"""Throughput and start-up with 10,000 tenants and 100,000 keys, against one of each."""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from uuid import uuid4

import in_turn
import processes
from anser_gateway import PLAN, STOP_SECONDS, Client, healthy, prepaid_tenant
from arrivals import request_bytes
from closing import psql, verified
from harness import CACHE, HOST, BenchError, log_path, run_command, verdict
from load import Target
from measure import LOAD_CPU, SERVER_CPU, pinned
from model import Model
from population import Database, populate
from rounds import announced, parse_command, spread

MODEL, CLIENTS = "mlp", 64
TENANTS, KEYS = 10_000, 100_000
# The busy tenant's, and a tenant's default quota.
BUSY_KEYS = 1000
MIN_THROUGHPUT, MAX_START_SECONDS = 0.9, 5
WARM_UP_SECONDS = 1


def wrk(port: int, keys: list[str], seconds: float) -> tuple[int, float]:
    return in_turn.send(
        port, request_bytes(Target(Model(MODEL), "binary", port, "KEY")), keys, CLIENTS, seconds
    )


@dataclass
class Installation:
    name: str
    database: Database
    keys: list[str] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    # By the number of keys in use.
    rates: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))

    @contextmanager
    def serving(self) -> Iterator[tuple[Client, int, float]]:
        """The operator, the process id, and the seconds until /healthz answered."""
        folder, url = self.database.folder, self.database.url
        command = [os.environ["ANSER_BIN"], "serve", f"--data-dir={folder}", f"--listen={HOST}:0"]
        env = os.environ | ({"ANSER_DATABASE_URL": url} if url else {})
        with pinned(SERVER_CPU), log_path(f"tenants-{self.name}").open("wb") as log:
            start = time.perf_counter()
            server = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log)
        try:
            if not server.stdout or not (line := server.stdout.readline()):
                raise BenchError(f"the server did not start (see {log.name})")
            port = int(line.rsplit(b":", 1)[1])
            processes.wait_until(lambda: healthy(port), server)
            seconds = time.perf_counter() - start
            yield Client(port, (folder / "operator.key").read_text().strip()), server.pid, seconds
        finally:
            processes.stop(server, STOP_SECONDS)

    def found(self) -> None:
        with self.serving() as (operator, _, _):
            operator.call("POST", "/api/v1/operator/plans", PLAN)
            tenant = prepaid_tenant(operator, "bench")
            tenant.deploy(Model(MODEL).dir / "model.onnx", MODEL)
            self.keys = [tenant.key]

    def grow(self) -> None:
        own, *others = populate(self.database, "bench", TENANTS, KEYS, BUSY_KEYS)
        self.keys += own
        # The copies count only if the server takes them for real tenants.
        with self.serving() as (operator, _, _):
            for keys in others[::100]:
                if not float(Client(operator.port, keys[-1]).call("GET", "/api/v1/balance")["amount"]):
                    raise BenchError("a copied tenant has no credit")

    def measure(self, seconds: float) -> None:
        """Only one server runs at a time, so that the larger one's chores cannot slow the smaller."""
        with self.serving() as (operator, pid, start):
            self.starts.append(start)
            tenant = Client(operator.port, self.keys[0])
            before = tenant.billed()
            Target(Model(MODEL), "binary", tenant.port, tenant.key).check()
            answered, unread = 1, 0
            for count in sorted({1, len(self.keys)}):
                for duration in (WARM_UP_SECONDS, seconds):
                    requests, rate = wrk(tenant.port, self.keys[:count], duration)
                    answered, unread = answered + requests, unread + CLIENTS
                self.rates[count].append(rate)
            rates = "  ".join(f"{rates[-1]:.0f} qps on {count:,}" for count, rates in self.rates.items())
            memory = processes.megabytes(pid, "VmRSS")
            print(f"  {self.name:<16}start {start:.2f} s  {memory:4.0f} MB  {rates}", flush=True)
            if not answered <= (billed := tenant.billed() - before) <= answered + unread:
                raise BenchError(f"{answered} requests were answered but {billed} were billed")


@contextmanager
def new_database(admin: str | None) -> Iterator[Database]:
    with TemporaryDirectory(dir=CACHE) as scratch, ExitStack() as stack:
        url, name = None, f"tenants_{uuid4().hex}"
        if admin:
            psql(admin, f"CREATE DATABASE {name}")
            stack.callback(psql, admin, f"DROP DATABASE {name} WITH (FORCE)")
            url = urlsplit(admin)._replace(path=f"/{name}").geturl()
        yield Database(Path(scratch, "data"), url)


def compare(kind: str, admin: str | None, rounds: int, seconds: float) -> bool:
    print(f"{kind}: making {TENANTS:,} tenants and {KEYS:,} keys", flush=True)
    with new_database(admin) as small, new_database(admin) as large:
        one, many = Installation(f"{kind}-one", small), Installation(f"{kind}-many", large)
        one.found()
        many.found()
        many.grow()
        for _ in announced(rounds):
            one.measure(seconds)
            many.measure(seconds)
        with many.serving() as (operator, _, _):
            met = [verified(operator)]

    starts = f"{spread(many.starts, '.2f')} s, against {spread(one.starts, '.2f')}"
    text = f"{kind}: start-up takes under {MAX_START_SECONDS} s: {starts}"
    met.append(verdict(median(many.starts) < MAX_START_SECONDS, text))
    for count, rates in many.rates.items():
        ratios = [rate / alone for rate, alone in zip(rates, one.rates[1], strict=True)]
        text = f"{kind}: throughput on {count:,} of the keys is at least {MIN_THROUGHPUT}x"
        met.append(verdict(median(ratios) >= MIN_THROUGHPUT, f"{text}: {spread(ratios, '.2f')}"))
    return all(met)


def main() -> bool:
    rounds, seconds = parse_command("tenants", __doc__, 5)
    with pinned(LOAD_CPU):
        met = compare("sqlite", None, rounds, seconds)
        if admin := os.environ.get("ANSER_TEST_POSTGRES_URL"):
            return compare("postgresql", admin, rounds, seconds) and met
    print("PostgreSQL is left out, as ANSER_TEST_POSTGRES_URL is not set")
    return met


if __name__ == "__main__":
    run_command(main)
