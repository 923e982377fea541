"""Which rows are kept from training."""

import numpy as np

from anser_recipes.errors import BadInput
from anser_recipes.options import Common


class Holdout:
    """A row's lot depends on the seed and its position alone, however the rows are batched."""

    def __init__(self, options: Common) -> None:
        self._share, self._random = options.holdout, np.random.default_rng(options.seed)

    def next(self, rows: int) -> np.ndarray:
        return self._random.random(rows) < self._share


def check_sizes(training_rows: int, held_out_rows: int) -> None:
    if training_rows < 2 or held_out_rows < 1:
        raise BadInput(
            f"there are too few rows: {training_rows} to train on and {held_out_rows} held out; "
            "add rows, or change the option holdout"
        )
