"""Anser's p99 against mosec's on the MLP, at a fixed arrival rate of 80% of mosec's peak."""

from statistics import median

import arrivals
from arrivals import Outcome, kept_up, on_schedule, p99
from harness import run_command, verdict
from isolation import install_and_isolate
from measure import FASTEST_FORM, Batching, measure, targets
from rounds import announced, parse_command, spread

MODEL = "mlp"
PEAK_CLIENTS = 64
SHARE_OF_PEAK = 0.8
MIN_P99_RATIO = 3
# Its best setting for latency depends on the rate, and so on the machine.
MOSEC_SWEEP = [Batching(size, 1) for size in [8, 16, 24, 32, 64]]
MOSEC_SWEEP += [Batching(16, 0), Batching(32, 0), Batching(32, 10)]
# One run of each is a noisy guide, so several go on to the rounds.
FINALISTS = 3


def mosec_peak(rounds: int, seconds: float) -> float:
    form = FASTEST_FORM["mosec"]
    runs = [measure("mosec", MODEL, [form], PEAK_CLIENTS, seconds)[form].qps for _ in range(rounds)]
    print(f"mosec's peak, with {PEAK_CLIENTS} clients: {spread(runs, ',.0f')} requests/s", flush=True)
    return median(runs)


def at_rate(peer: str, batching: Batching | None, rate: float, seconds: float, seed: int) -> Outcome:
    with targets(peer, MODEL, [FASTEST_FORM[peer]], "arrivals", batching) as [target]:
        [outcome] = arrivals.send({target: rate}, seconds, seed)
        print(f"  {peer:<6}{batching or 'defaults'!s:<22}{outcome}", flush=True)
        outcome.expect("200")
        target.check()
    return outcome


def rank(rounds: list[Outcome]) -> tuple[bool, float]:
    return not kept_up(rounds), p99(rounds)


def main() -> bool:
    rounds, seconds = parse_command("latency", __doc__, 2.5)
    install_and_isolate(["anser", "mosec"], [MODEL])
    rate = SHARE_OF_PEAK * mosec_peak(rounds, seconds)

    print(f"mosec's settings at {rate:,.0f} requests/s", flush=True)
    swept = sorted(MOSEC_SWEEP, key=lambda batching: rank([at_rate("mosec", batching, rate, seconds, 0)]))
    anser: list[Outcome] = []
    finalists: dict[Batching, list[Outcome]] = {batching: [] for batching in swept[:FINALISTS]}
    for number in announced(rounds):
        anser.append(at_rate("anser", None, rate, seconds, number))
        for batching, outcomes in finalists.items():
            outcomes.append(at_rate("mosec", batching, rate, seconds, number))
    best, mosec = min(finalists.items(), key=lambda finalist: rank(finalist[1]))

    print(f"\n{rate:,.0f} requests/s: median (range) over rounds, in ms")
    for name, outcomes in {"anser": anser, f"mosec, {best}": mosec}.items():
        print(f"{name:<30}{arrivals.summary(outcomes)}")
    print()
    ratio = p99(mosec) / p99(anser)
    met = [
        on_schedule(anser, mosec),
        # The p99 of an overloaded server only says how long the run was.
        verdict(kept_up(anser) and kept_up(mosec), "both servers sustained the rate"),
        verdict(
            ratio >= MIN_P99_RATIO,
            f"at {SHARE_OF_PEAK:.0%} of mosec's peak, Anser's p99 is at most 1/{MIN_P99_RATIO} of mosec's: "
            f"{p99(anser):.3f} ms against {p99(mosec):.3f} ms, or 1/{ratio:.2f}",
        ),
    ]
    return all(met)


if __name__ == "__main__":
    run_command(main)
