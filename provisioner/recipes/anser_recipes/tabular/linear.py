"""A linear model, fitted by L-BFGS with one pass over the rows for each step.

Unlike stochastic descent it needs no step size, and the order of the rows does not matter.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.sparse import csr_array

from anser_recipes.job import Checkpoint, log_metrics
from anser_recipes.tabular.dataset import check_weights
from anser_recipes.tabular.graph import Graph, axes
from anser_recipes.tabular.spool import Spool
from anser_recipes.tabular.target import Target

# L-BFGS keeps about 300 bytes for each.
MAX_WEIGHTS = 1 << 26
# It stops once a step lowers the loss by less than this share.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Linear:
    # [features, margins] and [margins]
    weights: np.ndarray
    bias: np.ndarray

    def margins(self, matrix: csr_array) -> np.ndarray:
        return matrix @ self.weights + self.bias

    def add_to(self, graph: Graph, indices: str, values: str) -> str:
        weights = graph.op("Gather", self.weights.astype(np.float32), indices)
        terms = graph.op("Mul", weights, graph.op("Unsqueeze", values, axes(2)))
        return graph.op(
            "Add", graph.op("ReduceSum", terms, axes(1), keepdims=0), self.bias.astype(np.float32)
        )


def fit(rows: Spool, target: Target, l2: float, iterations: int, checkpoint: Checkpoint) -> Linear:
    check_weights(rows.width * target.margins, MAX_WEIGHTS)
    units = _units(rows, l2)

    def model_at(point: np.ndarray) -> Linear:
        both = point.reshape(-1, target.margins) * units
        return Linear(both[:-1], both[-1])

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        model = model_at(point)
        total = l2 / 2 * float(np.square(model.weights).sum())
        gradient = np.vstack([l2 * model.weights, np.zeros(target.margins)])
        for matrix, truth in rows:
            loss, slopes = target.loss(model.margins(matrix), truth)
            total += loss
            gradient[:-1] += matrix.T @ slopes
            gradient[-1] += slopes.sum(0)
        return total, (gradient * units).ravel()

    point, done = np.zeros((rows.width + 1) * target.margins), 0
    if saved := checkpoint.saved():
        with np.load(saved) as state:
            point, done = state["point"], int(state["done"])
    steps = count(done + 1)

    def after_step(intermediate_result: OptimizeResult) -> None:
        step = next(steps)
        checkpoint.save(lambda path: np.savez(path, point=intermediate_result.x, done=step))
        log_metrics({"penalised_loss": intermediate_result.fun / rows.rows}, step)

    if done < iterations:
        limits = {"maxiter": iterations - done, "ftol": _TOLERANCE}
        point = minimize(objective, point, method="L-BFGS-B", jac=True, callback=after_step, options=limits).x
    return model_at(point)


def _units(rows: Spool, l2: float) -> np.ndarray:
    """In these units the loss bends alike along rare and common features, which saves most of the steps."""
    squares = np.zeros(rows.width)
    for matrix, _ in rows:
        squares += np.bincount(matrix.indices, np.square(matrix.data, dtype=float), rows.width)
    curvatures = np.append(squares / 4 + l2, rows.rows / 4)
    return 1 / np.sqrt(np.where(curvatures > 0, curvatures, 1))[:, None]
