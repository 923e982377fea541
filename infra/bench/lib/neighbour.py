"""One tenant's p99 on the MLP, alone and while another floods the gateway at ten times its rate limit."""

from collections import defaultdict

import arrivals
from anser_gateway import Client, prepaid_tenant
from arrivals import Outcome, kept_up, on_schedule, p99
from harness import run_command, verdict
from isolation import install_and_isolate
from load import Target
from measure import pinned_gateway
from model import Model
from rounds import announced, parse_command, spread

MODEL = "mlp"
RATE = 500
RATE_LIMIT = 200
# Ten times this is about half of all that one slow core can serve.
HIGH_LIMIT = 1000
# The neighbour's limit and its rate. Only "flooded" has a target; "busy" shows what admitted requests cost.
PHASES = {
    "quiet": (RATE_LIMIT, 0),
    "flooded": (RATE_LIMIT, 10 * RATE_LIMIT),
    "busy": (HIGH_LIMIT, HIGH_LIMIT),
    "swamped": (HIGH_LIMIT, 10 * HIGH_LIMIT),
}
MAX_P99_GROWTH = 2
# The longest that Anser holds a flood's refusals.
REFUSAL_PAUSE_MS = 200


def deployed(tenant: Client) -> Target:
    model = Model(MODEL)
    tenant.deploy(model.dir / "model.onnx", MODEL)
    target = Target(model, "binary", tenant.port, tenant.key)
    target.check()
    return target


def limit_held(floods: list[Outcome], seconds: float) -> bool:
    """The flood must get its due and no more: refusing all of it would be a cheap way to pass."""
    due = RATE_LIMIT * (arrivals.WARM_UP_SECONDS + seconds)
    admitted = [flood.statuses.get("200", 0) for flood in floods]
    burst = RATE_LIMIT
    return verdict(
        kept_up(floods, REFUSAL_PAUSE_MS)
        and all(0.95 * due <= count <= 1.05 * (due + burst) for count in admitted),
        f"the flood was delivered, and {spread(admitted, ',.0f')} of it admitted in a run "
        f"(its limit gives {due:,.0f}, and a burst of {burst:,})",
    )


def main() -> bool:
    rounds, seconds = parse_command("neighbour", __doc__, 5)
    install_and_isolate(["anser"], [MODEL])
    calm: dict[str, list[Outcome]] = defaultdict(list)
    noisy: dict[str, list[Outcome]] = defaultdict(list)
    with pinned_gateway("neighbour") as gateway:
        limits = {"calm": HIGH_LIMIT, "noisy": RATE_LIMIT, "noisier": HIGH_LIMIT}
        tenants = [prepaid_tenant(gateway.operator, name, limit) for name, limit in limits.items()]
        target, *neighbours = map(deployed, tenants)
        for number in announced(rounds):
            for phase, (limit, rate) in PHASES.items():
                neighbour = neighbours[limit == HIGH_LIMIT]
                rates: dict[Target, float] = {target: RATE, neighbour: rate} if rate else {target: RATE}
                own, *others = arrivals.send(rates, seconds, number)
                print(f"  {phase:<8}{'tenant':<10}{own}", flush=True)
                own.expect("200")
                calm[phase].append(own)
                for other in others:
                    print(f"  {'':<8}{'neighbour':<10}{other}", flush=True)
                    other.expect("200", "429")
                    noisy[phase].append(other)
        for tenant, used in zip(tenants, [target, *neighbours], strict=True):
            tenant.check_bill(used.answered)
            used.check()

    print(f"\na tenant at {RATE} requests/s: median (range) over rounds, in ms")
    for phase, outcomes in calm.items():
        limit, rate = PHASES[phase]
        print(f"{phase:<8} neighbour limited to {limit:>4}/s sends {rate:>5}/s  {arrivals.summary(outcomes)}")
    print()
    quiet, flooded = p99(calm["quiet"]), p99(calm["flooded"])
    met = [
        on_schedule(calm["quiet"], calm["flooded"]),
        limit_held(noisy["flooded"], seconds),
        verdict(
            flooded <= MAX_P99_GROWTH * quiet,
            f"a flood grows another tenant's p99 at most {MAX_P99_GROWTH}x: "
            f"from {quiet:.3f} ms to {flooded:.3f} ms, or {flooded / quiet:.2f}x",
        ),
    ]
    return all(met)


if __name__ == "__main__":
    run_command(main)
