"""Tabular data, encoded and split, whatever its format was."""

from dataclasses import dataclass

from anser_recipes.errors import BadInput
from anser_recipes.tabular.features import Features
from anser_recipes.tabular.spool import Spool
from anser_recipes.tabular.target import Target


@dataclass(frozen=True)
class Dataset:
    features: Features
    target: Target
    training: Spool
    held_out: Spool
    # The first held-out rows, as an endpoint takes them.
    examples: list[dict]


def check_weights(count: int, limit: int) -> None:
    if count > limit:
        raise BadInput(f"the model would have {count:,} weights, and may have {limit:,}; use fewer features")
