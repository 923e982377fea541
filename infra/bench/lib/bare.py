"""bare [MODEL...]: inferences/s of onnxruntime alone (called from Python), the limit for any server."""

import sys
import time

from model import NAMES, Model

BATCHES = [1, 8, 32, 64]
SECONDS = 0.5


def rate(model: Model, batch: int, seconds: float = SECONDS) -> float:
    feeds = model.feeds([(model.dir / "request.raw").read_bytes()] * batch)
    start = time.perf_counter()
    model.run(feeds)
    if (first := time.perf_counter() - start) > seconds:
        return batch / first  # Too slow to repeat; warm-up is a small share of such a run.
    runs, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        model.run(feeds)
        runs += 1
    return runs * batch / elapsed


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        model = Model(name).open()
        print(f"{'bare':<11}{name:<9}", *(f"batch{b}={rate(model, b):.1f}/s" for b in BATCHES), flush=True)
