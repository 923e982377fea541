"""Held-out metrics. Each function takes batches of truths and predictions, and keeps a few numbers a row."""

from collections.abc import Iterable

import numpy as np
from sklearn import metrics

from anser_recipes.errors import BadInput

Batches = Iterable[tuple[np.ndarray, np.ndarray]]


def _finite(predictions: np.ndarray) -> np.ndarray:
    if not np.isfinite(predictions).all():
        raise BadInput("training diverged; lower the option learning-rate, or scale the values down")
    return predictions


def classification(batches: Batches) -> dict[str, float]:
    parts = []
    for classes, probabilities in batches:
        given_to_truth = _finite(probabilities)[np.arange(len(classes)), classes.astype(int)]
        parts.append((classes, probabilities.argmax(1), given_to_truth, probabilities[:, -1].copy()))
    truth, chosen, given_to_truth, given_to_last = map(np.concatenate, zip(*parts, strict=True))
    scores = {
        "accuracy": float(np.mean(truth == chosen)),
        "macro_f1": float(metrics.f1_score(truth, chosen, average="macro")),
        "log_loss": float(-np.log(given_to_truth.clip(1e-15)).mean(dtype=float)),
    }
    if probabilities.shape[1] == 2 and truth.min() < truth.max():
        scores["auc"] = float(metrics.roc_auc_score(truth, given_to_last))
    return scores


def regression(batches: Batches) -> dict[str, float]:
    truth, predicted = map(np.concatenate, zip(*batches, strict=True))
    scores = {
        "rmse": float(metrics.root_mean_squared_error(truth, _finite(predicted))),
        "mae": float(metrics.mean_absolute_error(truth, predicted)),
    }
    if truth.min() < truth.max():
        scores["r2"] = float(metrics.r2_score(truth, predicted))
    return scores


def answer(labels: list[str], probabilities: np.ndarray) -> dict:
    """What an endpoint should give for one row."""
    return {"label": labels[probabilities.argmax()], "probabilities": probabilities.tolist()}
