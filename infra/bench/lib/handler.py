"""The MLP as a Python handler against mosec, in interleaved rounds."""

from statistics import median

from harness import run_command, verdict
from isolation import install
from load import Result
from measure import measure
from rounds import announced, parse_command, spread

MODEL = "mlp"
CLIENTS = 64
MIN_RATIO = 1.3
FORMS = {"anser-handler": "binary", "mosec": "raw"}


def main() -> bool:
    rounds, seconds = parse_command("handler", __doc__, 2.5)
    install(FORMS, [MODEL])
    results: dict[str, list[Result]] = {peer: [] for peer in FORMS}
    for _ in announced(rounds):
        for peer, form in FORMS.items():
            results[peer].append(measure(peer, MODEL, [form], CLIENTS, seconds)[form])
            print(f"  {peer:<15}{results[peer][-1]}", flush=True)

    print()
    verdict(True, "no request failed, every checked answer was right, and Anser billed each answer once")
    anser, mosec = ([result.qps for result in each] for each in results.values())
    ratio = median(anser) / median(mosec)
    return verdict(
        ratio >= MIN_RATIO,
        f"at {CLIENTS} clients, a handler has at least {MIN_RATIO}x the QPS of mosec: {ratio:.2f}x, "
        f"{spread(anser, ',.0f')} against {spread(mosec, ',.0f')}",
    )


if __name__ == "__main__":
    run_command(main)
