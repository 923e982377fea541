"""What a tabular model predicts: a class, or a number."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from anser_recipes import classes

MAX_CLASSES_GUESSED = 20


@dataclass(frozen=True)
class Target:
    # None for regression.
    labels: list[str] | None

    @property
    def margins(self) -> int:
        """How many numbers a model computes for a row. Two classes need just one."""
        return len(self.labels) if self.labels and len(self.labels) > 2 else 1

    @property
    def outputs(self) -> list[str]:
        return ["label", "probabilities"] if self.labels else ["prediction"]

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        if not self.labels:
            return margins[:, 0]
        return softmax(margins, axis=1) if self.margins > 1 else expit(np.hstack([-margins, margins]))

    def loss(self, margins: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
        """Summed over the rows, and its gradient for each margin."""
        if not self.labels:
            errors = margins - truth[:, None]
            return float(np.square(errors).sum() / 2), errors
        if self.margins == 1:
            signs = 1 - 2 * truth[:, None]
            return float(np.logaddexp(0, signs * margins).sum()), signs * expit(signs * margins)
        gradient, right = softmax(margins, axis=1), (np.arange(len(truth)), truth.astype(int))
        loss = -np.log(gradient[right].clip(1e-30)).sum()
        gradient[right] -= 1
        return float(loss), gradient


class NumericTarget:
    """Collects a target's distinct numbers, as far as they could be classes."""

    def __init__(self) -> None:
        self._values = np.empty(0)

    def add(self, numbers: np.ndarray) -> None:
        self._values = np.union1d(self._values, numbers)[: classes.MAX_CLASSES + 1]

    def settle(self, task: str | None, what: str) -> Target:
        look_like_classes = len(self._values) <= MAX_CLASSES_GUESSED and not (self._values % 1).any()
        if task == "regression" or not (task or look_like_classes):
            return Target(None)
        return Target(
            classes.checked((np.format_float_positional(it, trim="-") for it in self._values), what)
        )

    def encode(self, target: Target, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._values, numbers) if target.labels else numbers
