"""Anser's throughput on MiniLM and ResNet-50, against onnxruntime alone on the same core."""

from statistics import median

import bare
from harness import BenchError, run_command, verdict
from isolation import install_and_isolate
from measure import SERVER_CPU, pinned, targets
from model import Model
from rounds import announced, parse_command, spread

# Anser's clients, and the batch sizes that onnxruntime alone may choose from.
CASES = {"minilm": (64, [1, 8, 16, 32, 64]), "resnet50": (8, [1, 2, 4, 8])}
MIN_RATIO = 0.95


def compare(name: str, rounds: int, seconds: float) -> bool:
    clients, batches = CASES[name]
    model = Model(name).open()
    served: list[float] = []
    alone: dict[int, list[float]] = {batch: [] for batch in batches}
    with targets("anser", name, ["binary"], "engine") as [target]:
        for _ in announced(rounds):
            result = target.measure(clients, seconds)
            served.append(result.qps)
            print(f"  anser  {result}", flush=True)
            with pinned(SERVER_CPU):
                for batch, rates in alone.items():
                    rates.append(bare.rate(model, batch, seconds))
            print(f"  bare   {name:<9}", *(f"batch{b}={r[-1]:.1f}/s" for b, r in alone.items()), flush=True)
    batch, best = max(alone.items(), key=lambda item: median(item[1]))
    ratio = median(served) / median(best)
    return verdict(
        ratio >= MIN_RATIO,
        f"on {name}, Anser has at least {MIN_RATIO}x the throughput of onnxruntime alone: {ratio:.3f}x, "
        f"{spread(served, '.1f')}/s against {spread(best, '.1f')}/s at batch {batch}",
    )


def main() -> bool:
    rounds, seconds = parse_command("engine", __doc__, 2)
    install_and_isolate(["anser"], CASES)
    met = []
    for name in CASES:
        try:
            met.append(compare(name, rounds, seconds))
        except BenchError as error:
            met.append(verdict(False, str(error)))
    return all(met)


if __name__ == "__main__":
    run_command(main)
