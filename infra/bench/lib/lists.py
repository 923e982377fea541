"""How long a page of each long list takes with 10,000 rows, against the same page with 100."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from anser_gateway import Client, Gateway, temporary
from harness import HARNESS, BenchError, run_command, verdict
from processes import wait_until

FEW, MANY = 100, 10_000
ROUNDS = 21
# What the portal asks for.
PAGE_ROWS = 50
MAX_PAGE_SECONDS = 0.1
# A tenant may make 200 calls a second.
CALL_SECONDS = 1 / 200
MODEL = (HARNESS / "../../gateway/demo/digits.onnx").read_bytes()
# Its fee gives each tenant a line of revenue.
PLAN = {"name": "monthly", "payment": "postpaid", "monthly_fee": "10000"}
LISTS = [
    "models",
    "jobs",
    "ledger",
    "audit",
    "operator/tenants",
    "operator/workloads",
    "operator/billing/revenue",
    "operator/audit",
]


def allow_cores(gateway: Gateway, cores: int) -> None:
    gateway.operator.call("PATCH", "/api/v1/operator/tenants/bench", {"limits": {"cpu": cores}})


def fill(gateway: Gateway, rows: int) -> None:
    operator, tenant = gateway.operator, gateway.tenant
    # One job runs, and the rest wait for its core.
    allow_cores(gateway, 1)
    operator.call("POST", "/api/v1/operator/plans", PLAN)
    for number in range(rows):
        name, start = f"row-{number}", time.perf_counter()
        operator.call("POST", "/api/v1/operator/tenants", {"name": name, "plan": PLAN["name"]})
        operator.call("POST", "/api/v1/operator/tenants/bench/credits", {"amount": "1.00"})
        tenant.call("POST", f"/api/v1/models/{name}/versions", MODEL)
        tenant.call("POST", "/api/v1/jobs", {"name": name, "command": ["sleep", "infinity"]})
        time.sleep(max(0, start + 2 * CALL_SECONDS - time.perf_counter()))


@contextmanager
def filled(rows: int, port: int) -> Iterator[Gateway]:
    with temporary(f"lists-{rows}", port) as (gateway, _):
        try:
            fill(gateway, rows)
            yield gateway
        finally:
            # The job that runs would outlive the gateway, and no other may take its place.
            allow_cores(gateway, 0)
            gateway.tenant.call("POST", "/api/v1/jobs/row-0/cancel")
            wait_until(
                lambda: gateway.tenant.call("GET", "/api/v1/jobs/row-0")["state"] == "cancelled",
                gateway.process,
            )


def page(gateway: Gateway, path: str, cursor: str | None = None) -> tuple[float, int, str | None]:
    """Its time, its number of rows, and the next one's cursor."""
    client: Client = gateway.operator if path.startswith("operator/") else gateway.tenant
    query = f"limit={PAGE_ROWS}" + (f"&cursor={cursor}" if cursor else "")
    time.sleep(CALL_SECONDS)
    start = time.perf_counter()
    reply = client.call("GET", f"/api/v1/{path}?{query}")
    return time.perf_counter() - start, len(reply["items"]), reply["next"]


def measure(few: Gateway, many: Gateway, path: str) -> bool:
    pages = [page(many, path)]
    while cursor := pages[-1][2]:
        pages.append(page(many, path, cursor))
    if (rows := sum(count for _, count, _ in pages)) < MANY:
        raise BenchError(f"{path} has only {rows} rows")
    rounds = [
        (page(few, path)[0], page(many, path)[0], page(many, path, pages[-2][2])[0]) for _ in range(ROUNDS)
    ]
    base, first, last = map(median, zip(*rounds, strict=True))
    return verdict(
        max(first, last) < MAX_PAGE_SECONDS,
        f"{path}, {rows} rows: the first page takes {first * 1000:.1f} ms, {first / base:.2f}x that of "
        f"a short list, and the last {last * 1000:.1f} ms (target < {MAX_PAGE_SECONDS * 1000:.0f} ms)",
    )


def main() -> bool:
    argparse.ArgumentParser(prog="lists", description=__doc__).parse_args()
    with filled(FEW, 8110) as few, filled(MANY, 8112) as many:
        return all([measure(few, many, path) for path in LISTS])


if __name__ == "__main__":
    run_command(main)
