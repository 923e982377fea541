"""One tenant's throughput and p99, alone and beside 10,000 idle or slow connections of each kind."""

import os
import time
from dataclasses import dataclass, field
from statistics import median

import habits
from anser_gateway import Gateway, prepaid_tenant
from crowd import Habit, gathered
from harness import BenchError, run_command, verdict
from isolation import install_and_isolate
from load import Result, Target
from measure import pinned_gateway
from model import Model
from processes import megabytes
from rounds import announced, parse_command, spread

MODEL, CLIENTS = "mlp", 64
CONNECTIONS = int(os.environ.get("CONNECTIONS") or 10_000)
MIN_THROUGHPUT, MAX_P99_GROWTH = 0.5, 5
# The gateway may take this long to close what the crowd has left, and have this many more files than before.
CLOSE_SECONDS, SPARE_FILES = 30, 20


def open_files(gateway: Gateway) -> int:
    return len(os.listdir(f"/proc/{gateway.process.pid}/fd"))


def wait_until_closed(gateway: Gateway, before: int) -> None:
    deadline = time.monotonic() + CLOSE_SECONDS
    while (extra := open_files(gateway) - before) > SPARE_FILES:
        if time.monotonic() > deadline:
            raise BenchError(f"{extra:,} connections were open {CLOSE_SECONDS} s after their clients left")
        time.sleep(0.1)


@dataclass
class Trial:
    """One kind of crowd, on the port that the tenant uses."""

    name: str
    habit: Habit
    target: Target
    alone: list[Result] = field(default_factory=list)
    crowded: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def run(self, gateway: Gateway, seconds: float) -> None:
        alone, before = self.target.measure(CLIENTS, seconds), open_files(gateway)
        try:
            with gathered(self.target.port, CONNECTIONS, self.habit) as crowd:
                crowded = self.target.measure(CLIENTS, seconds)
                held, memory = open_files(gateway) - before, megabytes(gateway.process.pid, "VmRSS")
        except BenchError as error:
            self.failures.append(str(error))
            print(f"  {self.name:<21}{error}", flush=True)
        else:
            self.alone.append(alone)
            self.crowded.append(crowded)
            print(
                f"  {self.name:<21}qps {alone.qps:>6.0f} to {crowded.qps:<6.0f}  "
                f"p99 {alone.p99:>5.1f} to {crowded.p99:<5.1f} ms  "
                f"held={max(held, 0):<6} dropped={crowd.dropped:<6} crowd={crowd.cpu:<4.0%} {memory:.0f} MB",
                flush=True,
            )
        wait_until_closed(gateway, before)

    def judge(self) -> bool:
        if self.failures:
            return verdict(False, f"{self.name:<21}{len(self.failures)} runs failed: {self.failures[0]}")
        pairs = list(zip(self.alone, self.crowded, strict=True))
        throughput = [crowded.qps / alone.qps for alone, crowded in pairs]
        p99 = [crowded.p99 / alone.p99 for alone, crowded in pairs]
        return verdict(
            median(throughput) >= MIN_THROUGHPUT and median(p99) <= MAX_P99_GROWTH,
            f"{self.name:<21}throughput {spread(throughput, '.2f')}  p99 {spread(p99, '.2f')}",
        )


def chosen(trials: list[Trial]) -> list[Trial]:
    names = [trial.name for trial in trials]
    wanted = os.environ["CROWDS"].split(",") if os.environ.get("CROWDS") else names
    if not set(wanted) <= set(names):
        raise BenchError(f"CROWDS takes {','.join(names)}")
    return [trial for trial in trials if trial.name in wanted]


def main() -> bool:
    rounds, seconds = parse_command("connections", __doc__, 3)
    install_and_isolate(["anser"], [MODEL])
    with pinned_gateway("connections") as gateway:
        tenant, other, model = gateway.tenant, prepaid_tenant(gateway.operator, "other"), Model(MODEL)
        for each in (tenant, other):
            each.deploy(model.dir / "model.onnx", MODEL)
        http = Target(model, "binary", tenant.port, tenant.key)
        grpc = Target(model, "grpc", tenant.port + 1, tenant.key)
        trials = chosen(
            [Trial(f"http-{name}", it, http) for name, it in habits.over_http(other.key, MODEL).items()]
            + [Trial(f"grpc-{name}", it, grpc) for name, it in habits.over_grpc(other.key).items()]
        )
        for target in (http, grpc):
            target.check()
        for _ in announced(rounds):
            for trial in trials:
                trial.run(gateway, seconds)

        print(
            f"\nbeside {CONNECTIONS:,} connections, as ratios to none: no failed request, "
            f"throughput at least {MIN_THROUGHPUT}, p99 at most {MAX_P99_GROWTH}"
        )
        met = [trial.judge() for trial in trials]
        tenant.check_bill(http.answered + grpc.answered)
        other.check_bill(0)
    return all(met)


if __name__ == "__main__":
    run_command(main)
