"""Anser's OpenAI embeddings on sentences of mixed length, against plain padded batching on the same core."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np

import embedder
import sentences
from embedder import Padded, Vectors
from harness import run_command, verdict
from isolation import install_and_isolate
from measure import SERVER_CPU, pinned, pinned_gateway
from model import EMBEDDER
from rounds import announced, parse_command, spread

BATCH = 32
# The fewest that keep the server busy while a client reads an answer.
CLIENTS = 2
# Both sides must get the same sentences, so DURATION sets their number and not a deadline.
BATCHES_PER_SECOND = 4
MIN_RATIO = 1.5


def timed(start: float, batches: Iterable[Vectors]) -> tuple[Vectors, float]:
    """All the vectors, and how many came each second since `start`."""
    vectors = np.concatenate(list(batches))
    return vectors, len(vectors) / (time.perf_counter() - start)


def padding_share(padded: Padded, batches: list[list[str]]) -> float:
    masks = [
        encoding.attention_mask for batch in batches for encoding in padded.tokenizer.encode_batch(batch)
    ]
    return 1 - sum(map(sum, masks)) / sum(map(len, masks))


def main() -> bool:
    rounds, seconds = parse_command("embeddings", __doc__, 5)
    install_and_isolate(["anser"], [EMBEDDER])
    # A pool of tokenising threads would not stay on the baseline's core.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    padded, count = Padded(), max(CLIENTS, round(seconds * BATCHES_PER_SECOND))
    anser, plain = [], []
    with pinned_gateway("embeddings") as gateway, ThreadPoolExecutor(CLIENTS) as clients:
        gateway.tenant.deploy(embedder.FOLDER, EMBEDDER)
        served = partial(embedder.served, gateway.tenant)
        warm_up = sentences.generate(padded.tokenizer, BATCH, 0)
        embedder.check(served(warm_up), padded.embed(warm_up))
        for number in announced(rounds):
            texts = sentences.generate(padded.tokenizer, count * BATCH, number)
            batches = [texts[first : first + BATCH] for first in range(0, len(texts), BATCH)]
            got, rate = timed(time.perf_counter(), clients.map(served, batches))
            anser.append(rate)
            with pinned(SERVER_CPU):
                expected, rate = timed(time.perf_counter(), map(padded.embed, batches))
            plain.append(rate)
            embedder.check(got, expected)
            print(
                f"  {len(texts)} sentences: anser {anser[-1]:.1f}/s, padded {plain[-1]:.1f}/s "
                f"({padding_share(padded, batches):.0%} of its tokens are padding)",
                flush=True,
            )
        gateway.tenant.check_bill(1 + rounds * count)

    print()
    verdict(True, "every vector matched the baseline's, and Anser billed each request once")
    ratio = median(anser) / median(plain)
    return verdict(
        ratio >= MIN_RATIO,
        f"Anser embeds at least {MIN_RATIO}x the sentences/s of padded batches of {BATCH}: {ratio:.2f}x, "
        f"{spread(anser, '.1f')} against {spread(plain, '.1f')}",
    )


if __name__ == "__main__":
    run_command(main)
