"""How many rounds a command runs, and how their figures are shown."""

import argparse
import os
from collections.abc import Iterable, Iterator
from statistics import median

from harness import BenchError

DEFAULT_ROUNDS = 5


def parse_command(name: str, description: str | None, default_seconds: float) -> tuple[int, float]:
    """Answer --help; return the number of rounds and the seconds of one measured run."""
    epilog = "ROUNDS and DURATION adjust it; see README.md."
    argparse.ArgumentParser(prog=name, description=description, epilog=epilog).parse_args()
    rounds = int(os.environ.get("ROUNDS") or DEFAULT_ROUNDS)
    seconds = float(os.environ.get("DURATION") or default_seconds)
    if rounds < 1 or seconds <= 0:
        raise BenchError("ROUNDS and DURATION must be above 0")
    return rounds, seconds


def announced(rounds: int) -> Iterator[int]:
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", flush=True)
        yield number


def spread(figures: Iterable[float], style: str) -> str:
    """The median, and the range in brackets."""
    values = list(figures)
    return f"{median(values):{style}} ({min(values):{style}}-{max(values):{style}})"
