"""Works out which columns a fitted scikit-learn estimator reads, and of what types."""

from __future__ import annotations

from typing import Any

import numpy as np

NUMBER = 1.0
TEXT = "text"


class UnknownTypes(Exception):
    """Code other than scikit-learn's sees the columns first."""


def sample_values(estimator: Any, columns: list[str]) -> dict[str, Any]:
    """A value that `estimator` accepts for each of `columns`, less those that it drops."""
    if hasattr(estimator, "best_estimator_"):
        return sample_values(estimator.best_estimator_, columns)
    if hasattr(estimator, "steps"):
        step = next((step for _, step in estimator.steps if not _keeps_types(step)), None)
        return sample_values(step, columns)
    if hasattr(estimator, "transformers_"):
        return {
            name: value
            for _, transformer, selection in estimator.transformers_
            if transformer != "drop" and (selected := _select(columns, selection))
            for name, value in sample_values(transformer, selected).items()
        }
    if hasattr(estimator, "categories_"):
        return {name: categories[0] for name, categories in zip(columns, estimator.categories_)}
    if hasattr(estimator, "build_analyzer"):
        return dict.fromkeys(columns, TEXT)
    if _keeps_types(estimator) or _takes_numbers(estimator):
        return dict.fromkeys(columns, NUMBER)
    raise UnknownTypes


def _keeps_types(step: Any) -> bool:
    kind = type(step).__name__
    if kind == "FunctionTransformer":
        return step.func is None
    return step is None or step == "passthrough" or kind == "SimpleImputer"


def _takes_numbers(estimator: Any) -> bool:
    """Whether it is scikit-learn's own, and holds nothing that might read text."""
    nested = [estimator, *estimator.get_params().values()]
    return getattr(estimator, "is_categorical_", None) is None and all(
        type(part).__module__.startswith("sklearn.")
        and not any(hasattr(part, name) for name in ("func", "categories", "build_analyzer"))
        for part in nested
        if hasattr(part, "fit")
    )


def _select(columns: list[str], selection: Any) -> list[str]:
    """A ColumnTransformer selects by names, positions, a slice or a mask."""
    import pandas
    from sklearn.utils import _safe_indexing

    return np.ravel(_safe_indexing(pandas.DataFrame([columns], columns=columns), selection, axis=1)).tolist()
