"""A pickled estimator or pipeline with scikit-learn's methods."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from anser_handler import outputs
from anser_handler.engines import sklearn_columns
from anser_handler.failures import HandlerError
from anser_handler.model import decode

INPUT = "input"
MAX_LABELS = 10_000


class Estimator:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        if on_gpu:
            raise HandlerError("joblib models run only on the CPU")
        self._estimator = estimator = joblib.load(file)
        methods = ("predict", "predict_proba") if hasattr(estimator, "predict") else ("transform",)
        self._methods = [method for method in methods if hasattr(estimator, method)]
        if not self._methods:
            raise HandlerError(
                f"{file.name} holds a {type(estimator).__name__}, which has no method predict or transform; "
                "deploy a folder with a handler.py that uses it"
            )
        self._columns = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
        classes = getattr(estimator, "classes_", None)
        if isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) <= MAX_LABELS:
            self.labels = [str(label) for label in classes]
        # An estimator states no types. Where a guess at them does not run, it takes whatever it is sent.
        with contextlib.suppress(Exception):
            self._declare(self._sample())

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        features = self._features({name: _as_text(name, array) for name, array in inputs.items()})
        results = {}
        for method in self._methods:
            result = getattr(self._estimator, method)(features)
            if method == "predict_proba" and isinstance(result, list):
                results.update({f"{method}_{target}": part for target, part in enumerate(result)})
            else:
                results[method] = result.toarray() if hasattr(result, "toarray") else result
        return results

    def _features(self, inputs: dict[str, np.ndarray]) -> Any:
        if not self._columns:
            if len(inputs) != 1:
                raise HandlerError(f"the model takes one input, not {list(inputs)}")
            return next(iter(inputs.values()))
        import pandas

        if unknown := [name for name in inputs if name not in self._columns]:
            raise HandlerError(
                f"the model has no columns {unknown}; it takes an input for each of {self._columns}"
            )
        return pandas.DataFrame({name: inputs[name].reshape(-1) for name in self._columns if name in inputs})

    def _sample(self) -> dict[str, np.ndarray]:
        """One row that the estimator should accept."""
        if self._columns:
            values = sklearn_columns.sample_values(self._estimator, self._columns)
            return {name: _array([values[name]]) for name in self._columns if name in values}
        positions = [str(index) for index in range(getattr(self._estimator, "n_features_in_", 0))]
        values = sklearn_columns.sample_values(self._estimator, positions or [INPUT])
        row = [values.get(position, sklearn_columns.NUMBER) for position in positions]
        return {INPUT: _array(row)[np.newaxis] if positions else _array([values[INPUT]])}

    def _declare(self, sample: dict[str, np.ndarray]) -> None:
        results = {name: outputs.to_array(name, result) for name, result in self.predict(sample).items()}
        self.inputs, self.outputs = (
            {name: (array.dtype, [-1, *array.shape[1:]]) for name, array in arrays.items()}
            for arrays in (sample, results)
        )


def _array(values: list[Any]) -> np.ndarray:
    if any(isinstance(value, str) for value in values):
        # Fails on a row of both text and numbers, which no one tensor can hold.
        return np.array([value.encode() for value in values], object)
    return np.array(values)


def _as_text(name: str, array: np.ndarray) -> np.ndarray:
    return decode(name, array) if array.dtype == object else array


load = Estimator
