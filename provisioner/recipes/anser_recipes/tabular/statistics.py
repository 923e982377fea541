"""What feature engineering learns from the training rows, in one pass and in bounded memory."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from anser_recipes.options import Tabular
from anser_recipes.tabular.codes import Bucketed, Coded, Columns, Hashed, Listed
from anser_recipes.tabular.features import Scaling

QUANTILE_SAMPLE_ROWS = 100_000


class Statistics:
    def __init__(
        self, scaled: list[str], bucketed: list[str], listed: Collection[str], options: Tabular
    ) -> None:
        self._scaled, self._bucketed, self._options = scaled, bucketed, options
        self._categories = {name: set[str]() for name in listed}
        self._counts, self._means, self._squared_deviations = np.zeros((3, len(scaled)))
        # The rows with the lowest random keys are an even sample. The key is the last column.
        self._sample, self._random = (
            np.empty((0, len(bucketed) + 1)),
            np.random.default_rng([options.seed, 1]),
        )

    def add(self, columns: Columns, rows: int) -> None:
        if self._scaled:
            self._add_moments(np.column_stack([columns[name] for name in self._scaled]))
        if self._bucketed:
            keyed = np.column_stack([*(columns[name] for name in self._bucketed), self._random.random(rows)])
            both = np.vstack([self._sample, keyed])
            self._sample = both[both[:, -1].argsort()[:QUANTILE_SAMPLE_ROWS]]
        for name, seen in list(self._categories.items()):
            seen.update(pc.unique(columns[name]).to_pylist())
            if len(seen) > self._options.max_categories:
                del self._categories[name]

    def _add_moments(self, numbers: np.ndarray) -> None:
        """Welford's update, over the numbers that are present."""
        counts = (~np.isnan(numbers)).sum(0)
        # Starting from 0 would lose the digits of a column that varies little, such as timestamps.
        self._means = np.where(self._counts, self._means, np.nansum(numbers, 0) / counts.clip(1))
        self._counts += counts
        from_old_mean = numbers - self._means
        self._means += np.nansum(from_old_mean, 0) / self._counts.clip(1)
        self._squared_deviations += np.nansum(from_old_mean * (numbers - self._means), 0)

    def scaling(self) -> Scaling | None:
        if not self._scaled:
            return None
        deviations = np.sqrt(self._squared_deviations.clip(0) / self._counts.clip(1))
        return Scaling(self._means, np.where(deviations > 1e-12 * np.abs(self._means), deviations, 1))

    def coded(self, name: str) -> Coded:
        if name in self._bucketed:
            return Bucketed.of(name, self._sample[:, self._bucketed.index(name)], self._options.buckets)
        if name in self._categories:
            return Listed(name, sorted(self._categories[name]))
        return Hashed(name, self._options.hash_buckets)
