"""How much longer a training script takes as a job in the sandbox than when it is run bare."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from anser_gateway import serve
from harness import CACHE, BenchError, log_path, run_command, verdict
from measure import ports
from rounds import announced, parse_command, spread
from workloads import anser, run

MAX_EXTRA_PERCENT = 3
PYTHON = "/usr/bin/python3"
# It computes, reports a metric and saves a checkpoint in each epoch, and needs no library.
SCRIPT = """
import math, pickle, random, sys, tempfile
random.seed(0)
weights = [0.0] * 100_000
for epoch in range(int(sys.argv[1])):
    loss = 0.0
    for _ in range(10_000):
        row = [random.randrange(len(weights)) for _ in range(10)]
        error = 1 / (1 + math.exp(-sum(weights[it] for it in row))) - row[0] % 2
        loss += error * error
        for it in row:
            weights[it] -= 0.1 * error
    print(f"anser:metric loss={loss} step={epoch}", flush=True)
    with tempfile.TemporaryFile() as checkpoint:
        pickle.dump(weights, checkpoint)
"""
EPOCHS = 200


def timed(command: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = run(command)
    return time.perf_counter() - start, output


def main() -> bool:
    rounds, _ = parse_command("overhead", __doc__, 1)
    bare: list[float] = []
    start_ups: list[float] = []
    extras: list[float] = []
    with (
        TemporaryDirectory(dir=CACHE) as scratch,
        log_path("overhead").open("wb") as log,
        serve(Path(scratch, "data"), next(ports), log, []) as gateway,
    ):
        (project := Path(scratch, "project")).mkdir()
        (script := project / "train.py").write_text(SCRIPT)
        job = anser(gateway.tenant, "run", "--folder", str(project), "--", PYTHON, "train.py")
        for _ in announced(rounds):
            start_up = timed([*job, "0"])[0] - timed([PYTHON, str(script), "0"])[0]
            alone, expected = timed([PYTHON, str(script), str(EPOCHS)])
            as_job, output = timed([*job, str(EPOCHS)])
            if output != expected:
                raise BenchError("the job printed something else than the bare script")
            bare.append(alone)
            start_ups.append(start_up)
            extras.append(100 * ((as_job - start_up) / alone - 1))

    print(f"      bare {spread(bare, '.1f')} s; a job's start and end add {spread(start_ups, '.2f')} s")
    text = f"beyond that a job takes at most {MAX_EXTRA_PERCENT}% longer: {spread(extras, '+.1f')}%"
    return verdict(median(extras) <= MAX_EXTRA_PERCENT, text)


if __name__ == "__main__":
    run_command(main)
