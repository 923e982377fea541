"""The gateway's instructions for each request, with and without spending caps, counted by Callgrind."""

import re
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from anser_gateway import PLAN, Client, serve
from harness import CACHE, BenchError, log_path, run_command, verdict
from isolation import install_and_isolate
from load import TIME_LIMIT, Target
from measure import ports
from model import Model
from rounds import announced, parse_command, spread

MODEL, CLIENTS, REQUESTS = "mlp", 64, 12_800
MAX_EXTRA_PERCENT = 3


def postpaid_tenant(operator: Client, name: str) -> Client:
    created = operator.call("POST", "/api/v1/operator/tenants", {"name": name, "plan": "postpaid"})
    tenant = Client(operator.port, created["api_key"])
    tenant.deploy(Model(MODEL).dir / "model.onnx", MODEL)
    return tenant


def instructions_per_request(target: Target, pid: int, dumps: Path) -> float:
    subprocess.run(["callgrind_control", "--zero", str(pid)], check=True, capture_output=True)
    target.run(CLIENTS, REQUESTS, 5 * TIME_LIMIT)
    subprocess.run(["callgrind_control", "--dump", str(pid)], check=True, capture_output=True)
    newest = max(dumps.glob("counts.*"), key=lambda path: int(path.suffix[1:]))
    if not (total := re.search(r"^totals: (\d+)$", newest.read_text(), re.MULTILINE)):
        raise BenchError(f"{newest} has no total")
    return int(total[1]) / REQUESTS


def main() -> bool:
    rounds, _ = parse_command("caps", __doc__, 1)
    install_and_isolate(["anser"], [MODEL])
    with TemporaryDirectory(dir=CACHE) as scratch, log_path("caps").open("wb") as log:
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={scratch}/counts"]
        with serve(Path(scratch, "data"), next(ports), log, under=callgrind) as gateway:
            postpaid = PLAN | {"name": "postpaid", "payment": "postpaid"}
            gateway.operator.call("POST", "/api/v1/operator/plans", postpaid)
            tenants = {name: postpaid_tenant(gateway.operator, name) for name in ["free", "capped"]}
            tenants["capped"].call("PATCH", "/api/v1/account", {"cap": "1000"})
            tenants["capped"].call("PUT", "/api/v1/account/key-caps/owner", {"cap": "500"})
            targets = {name: Target(Model(MODEL), "binary", it.port, it.key) for name, it in tenants.items()}
            counts: dict[str, list[float]] = {name: [] for name in targets}
            for target in targets.values():
                target.check()
                target.run(CLIENTS, 10 * CLIENTS, TIME_LIMIT)
            for _ in announced(rounds):
                for name, target in targets.items():
                    counts[name].append(instructions_per_request(target, gateway.process.pid, Path(scratch)))
                    print(f"  {name:<7}{counts[name][-1]:,.0f}", flush=True)
            for name, tenant in tenants.items():
                tenant.check_bill(targets[name].answered)

    extra = 100 * (median(counts["capped"]) / median(counts["free"]) - 1)
    return verdict(
        extra < MAX_EXTRA_PERCENT,
        f"caps on the tenant and its key add under {MAX_EXTRA_PERCENT}%: {extra:.1f}%, "
        f"from {spread(counts['free'], ',.0f')} to {spread(counts['capped'], ',.0f')} instructions a request",
    )


if __name__ == "__main__":
    run_command(main)
