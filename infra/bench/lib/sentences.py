"""Seeded sentences of mixed length. Only their lengths affect an encoder's speed, so the words are random."""

import numpy as np
from tokenizers import Tokenizer

# Log-normal, as sentence lengths in prose roughly are: 20 words on average, and nine in ten have 8 to 41.
MEDIAN_WORDS, SIGMA = 18, 0.5
MIN_WORDS, MAX_WORDS = 3, 100


def generate(tokenizer: Tokenizer, count: int, seed: int) -> list[str]:
    """Each word is one token of the vocabulary."""
    words = np.array(sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha()))
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(np.log(MEDIAN_WORDS), SIGMA, count).round().clip(MIN_WORDS, MAX_WORDS)
    return [" ".join(rng.choice(words, int(length))).capitalize() + "." for length in lengths]
