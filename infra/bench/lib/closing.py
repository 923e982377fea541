"""Closing a month on PostgreSQL, for 100 tenants with a million buckets and for 1,000 with ten million."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import processes
from anser_gateway import STOP_SECONDS, Client
from harness import CACHE, HOST, BenchError, log_path, run_command, verdict
from rounds import announced, parse_command, spread

SIZES = [100, 1000]
BUCKETS_PER_TENANT = 10_000
MAX_SECONDS, MAX_MEGABYTES, MAX_GROWTH, MAX_QUERY_MS = 60, 300, 12, 100
TIERS = [{"up_to": 1_000_000, "unit_price": "0.0001"}, {"unit_price": "0.00005"}]
RESERVED = {"form": "reserved", "reserved": 10, "unit_price": "0.02", "excess_price": "0.00002"}
PLANS: list[dict[str, object]] = [
    {"name": "graduated", "prices": [{"meter": "requests", "free": 1000, "graduated": TIERS}]},
    {"name": "reserved", "qps": RESERVED},
    {"name": "daily_peak", "qps": {"form": "daily_peak", "unit_price": "0.15"}},
    {"name": "percentile", "qps": {"form": "percentile", "unit_price": "20"}},
]
APRIL = "from=2027-04-01T00:00:00Z&to=2027-05-01T00:00:00Z"
QUERIES = {
    "the month": APRIL,
    "by day, endpoint, key and label": f"{APRIL}&group_by=day,endpoint,key,label:team",
    "from and to the middle of a day": "from=2027-04-01T00:01:00Z&to=2027-04-30T23:59:00Z&group_by=day",
}
# All that closing changes.
BOOKS = ["accounts", "periods", "ledger", "invoices", "document_counters"]


def psql(url: str, script: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--set=ON_ERROR_STOP=1", url]
    result = subprocess.run(command, input=script, capture_output=True, text=True)
    if result.returncode:
        raise BenchError(result.stderr)
    return result.stdout.strip()


def clock_at(moment: str) -> dict[str, str]:
    library = subprocess.check_output(["faketime", "-m", "now", "printenv", "LD_PRELOAD"], text=True).strip()
    offset = round(datetime.fromisoformat(moment).timestamp() - time.time())
    return {"LD_PRELOAD": library, "FAKETIME": f"{offset:+}", "DONT_FAKE_MONOTONIC": "1"}


@dataclass
class Installation:
    tenants: int
    folder: Path
    url: str = ""
    seconds: list[float] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)

    @contextmanager
    def serving(self, moment: str) -> Iterator[tuple[Client, int]]:
        command = [os.environ["ANSER_BIN"], "serve", f"--data-dir={self.folder}", f"--listen={HOST}:0"]
        env = os.environ | clock_at(moment) | {"ANSER_DATABASE_URL": self.url}
        with log_path("closing").open("ab") as log:
            server = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log)
        try:
            if not server.stdout or not (line := server.stdout.readline()):
                raise BenchError(f"the server did not start (see {log.name})")
            key = (self.folder / "operator.key").read_text().strip()
            yield Client(int(line.rsplit(b":", 1)[1]), key, timeout=10 * MAX_SECONDS), server.pid
        finally:
            processes.stop(server, STOP_SECONDS)

    def fill(self) -> None:
        admin, name = os.environ["ANSER_TEST_POSTGRES_URL"], f"closing_{self.tenants}"
        psql(admin, f"CREATE DATABASE {name}")
        self.url = urlsplit(admin)._replace(path=f"/{name}").geturl()
        # In March, so that the tenants have all of April.
        with self.serving("2027-03-31T00:00:00Z") as (operator, _):
            for plan in PLANS:
                operator.call("POST", "/api/v1/operator/plans", {"payment": "postpaid", **plan})
            for number in range(self.tenants):
                tenant = {
                    "name": f"t{number}",
                    "plan": PLANS[number % len(PLANS)]["name"],
                    "account": {"tax_percent": "20"},
                }
                operator.call("POST", "/api/v1/operator/tenants", tenant)
        with self.serving("2027-04-02T00:00:00Z") as (operator, _):
            operator.call("POST", "/api/v1/operator/billing/close", {})
        psql(self.url, Path(__file__).with_name("busy_month.sql").read_text())
        psql(self.url, "".join(f"CREATE TABLE saved_{table} AS TABLE {table};" for table in BOOKS))
        self.expect("usage_buckets", self.tenants * BUCKETS_PER_TENANT)

    def expect(self, rows: str, count: int) -> None:
        if (found := int(psql(self.url, f"SELECT count(*) FROM {rows}"))) != count:
            raise BenchError(f"{rows} has {found} rows instead of {count}")

    def close(self) -> None:
        """From the server's start until the last invoice, so no work can hide in the start."""
        restore = "".join(f"TRUNCATE {table}; INSERT INTO {table} TABLE saved_{table};" for table in BOOKS)
        psql(self.url, f"SET session_replication_role = replica; {restore} ANALYZE {', '.join(BOOKS)}")
        start = time.perf_counter()
        with self.serving("2027-05-01T07:00:00Z") as (operator, pid):
            operator.call("POST", "/api/v1/operator/billing/close", {})
            self.seconds.append(time.perf_counter() - start)
            self.megabytes.append(processes.megabytes(pid, "VmHWM"))
        self.expect("invoices WHERE closes = 2027 * 12 + 3", self.tenants)
        print(
            f"  {self.tenants:>5} tenants  {self.seconds[-1]:6.2f} s  {self.megabytes[-1]:4.0f} MB",
            flush=True,
        )


def query_ms(operator: Client, query: str) -> list[float]:
    """Each tenant is asked for once, so its rows are not fresh in PostgreSQL's cache."""
    times = []
    for number in range(0, SIZES[-1], 19):
        start = time.perf_counter()
        usage = operator.call("GET", f"/api/v1/operator/tenants/t{number}/usage?{query}")
        times.append((time.perf_counter() - start) * 1000)
        if not any(float(item["amount"]) for item in usage["items"]):
            raise BenchError(f"t{number} has no usage")
    return times


def verified(operator: Client) -> bool:
    env = os.environ | {"ANSER_URL": f"http://{HOST}:{operator.port}", "ANSER_API_KEY": operator.key}
    start = time.perf_counter()
    command = [os.environ["ANSER_BIN"], "billing", "verify"]
    result = subprocess.run(command, env=env | {"NO_PROXY": HOST}, capture_output=True, text=True)
    report = (result.stdout + result.stderr).strip()[-500:]
    return verdict(result.returncode == 0, f"verify, in {time.perf_counter() - start:.0f} s: {report}")


def main() -> bool:
    rounds, _ = parse_command("closing", __doc__, 1)
    with TemporaryDirectory(dir=CACHE) as scratch:
        small, large = (Installation(size, Path(scratch, str(size))) for size in SIZES)
        for installation in (small, large):
            print(f"filling in a month of {installation.tenants} tenants", flush=True)
            installation.fill()
        for _ in announced(rounds):
            small.close()
            large.close()
        growth = median(large.seconds) / median(small.seconds)
        met = [
            verdict(median(large.seconds) < MAX_SECONDS, f"closing takes {spread(large.seconds, '.1f')} s"),
            verdict(max(large.megabytes) < MAX_MEGABYTES, f"the peak is {spread(large.megabytes, '.0f')} MB"),
            verdict(growth <= MAX_GROWTH, f"ten times the data takes {growth:.1f} times as long"),
        ]
        with large.serving("2027-05-01T08:00:00Z") as (operator, _):
            for name, query in QUERIES.items():
                times = query_ms(operator, query)
                met.append(verdict(median(times) < MAX_QUERY_MS, f"usage, {name}: {spread(times, '.1f')} ms"))
            met.append(verified(operator))
    return all(met)


if __name__ == "__main__":
    run_command(main)
