"""The memory that the recipe logistic-regression takes for 10 million sparse rows with a million features."""

import json
import os
import resource
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import CACHE, HARNESS, BenchError, log_path, run_command, verdict

ROWS = int(os.environ.get("ROWS", 10_000_000))
FEATURES, FIELDS = 1_000_000, 10
BLOCK_ROWS = 50_000
MAX_PEAK_MB = 2000


def lines(labels: np.ndarray, entries: np.ndarray) -> bytes:
    """libsvm's text. Entries of a fixed width let NumPy write it."""
    columns = [labels + ord("0"), entries.view(np.uint8), np.full(len(labels), ord("\n"))]
    return np.column_stack([it.astype(np.uint8) for it in columns]).tobytes()


def generate(path: Path) -> tuple[float, float]:
    """Each row has one value of each field, some far more often than others, as in a log of clicks.

    Returns the accuracy of always guessing one class, and that of the weights behind the labels.
    """
    random, values = np.random.default_rng(0), FEATURES // FIELDS
    weights, ones, right = random.normal(0, 0.5, FEATURES), 0, 0
    entries = np.array([b" %06d:1" % it for it in range(FEATURES)])
    with path.open("wb") as file:
        for start in range(0, ROWS, BLOCK_ROWS):
            skewed = random.random((min(BLOCK_ROWS, ROWS - start), FIELDS)) ** 4
            indices = (skewed * values).astype(int) + np.arange(FIELDS) * values
            margins = weights[indices].sum(1)
            labels = margins > random.logistic(size=len(margins))
            ones, right = ones + labels.sum(), right + (labels == (margins > 0)).sum()
            file.write(lines(labels, entries[indices]))
    return max(ones, ROWS - ones) / ROWS, right / ROWS


def train(data: Path, folder: Path) -> dict:
    python = Path(os.environ["ANSER_TEST_TRAINING_ENV"], "bin/python")
    variables = {"PYTHONPATH": str(HARNESS.parents[1] / "provisioner/recipes"), "OMP_NUM_THREADS": "1"}
    variables |= {"ANSER_OUTPUT": str(folder), "TMPDIR": str(folder)}
    command = [str(python), "-m", "anser_recipes", "logistic-regression", f"--data={data}"]
    with log_path("sparse").open("w") as log:
        if subprocess.run(command, env=os.environ | variables, stdout=log, stderr=log).returncode:
            raise BenchError(f"the recipe failed; see {log.name}")
    return json.loads((folder / "report.json").read_text())


def main() -> bool:
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder:
        guessing, best = generate(data := Path(folder, "clicks.libsvm"))
        print(f"{ROWS:,} rows of {FIELDS} among {FEATURES:,} features: {data.stat().st_size / 1e6:,.0f} MB")
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        accuracy = train(data, Path(folder))["metrics"]["accuracy"]
        seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"trained in {seconds:.0f} s, with {cpu_seconds:.0f} s of CPU")
    peak_mb = after.ru_maxrss * 1024 / 1e6
    fits = verdict(peak_mb < MAX_PEAK_MB, f"peak RSS {peak_mb:,.0f} MB, of at most {MAX_PEAK_MB:,}")
    # Only a check that it has learnt. How near it comes depends on the number of rows.
    learns = verdict(
        accuracy > guessing + (best - guessing) / 4,
        f"held-out accuracy {accuracy:.3f}, where guessing has {guessing:.3f} and the truth {best:.3f}",
    )
    return fits and learns


if __name__ == "__main__":
    run_command(main)
