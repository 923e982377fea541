"""The recipe factorisation-machine: Rendle's model of degree two, fitted by AdaGrad on shuffled batches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from anser_recipes.job import Job, log_metrics
from anser_recipes.options import FactorisationMachine
from anser_recipes.tabular import steps
from anser_recipes.tabular.dataset import Dataset, check_weights
from anser_recipes.tabular.graph import Graph, axes
from anser_recipes.tabular.linear import Linear
from anser_recipes.tabular.spool import Spool

# An ONNX file holds 2 GiB.
MAX_WEIGHTS = 400_000_000
_INITIAL_DEVIATION = 0.01


@dataclass(frozen=True)
class Machine:
    linear: Linear
    # [features, margins, factors]
    vectors: np.ndarray

    def margins_and_sums(self, matrix: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The sum over all pairs is half of the sum's square less the sum of squares."""
        sums = (matrix @ self.vectors.reshape(len(self.vectors), -1)).reshape(-1, *self.vectors.shape[1:])
        squares = _squared(matrix) @ np.einsum("imf,imf->im", self.vectors, self.vectors)
        return self.linear.margins(matrix) + (np.square(sums).sum(2) - squares) / 2, sums

    def margins(self, matrix: csr_array) -> np.ndarray:
        return self.margins_and_sums(matrix)[0]

    def add_to(self, graph: Graph, indices: str, values: str) -> str:
        terms = graph.op(
            "Mul", graph.op("Gather", self.vectors, indices), graph.op("Unsqueeze", values, axes(2, 3))
        )
        sums = graph.op("ReduceSum", terms, axes(1), keepdims=0)
        squares = graph.op("ReduceSumSquare", terms, axes(1, 3), keepdims=0)
        twice = graph.op("Sub", graph.op("ReduceSumSquare", sums, axes(2), keepdims=0), squares)
        return graph.op(
            "Add", self.linear.add_to(graph, indices, values), graph.op("Div", twice, np.float32(2))
        )


def _squared(matrix: csr_array) -> csr_array:
    return csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)


class _Descent:
    def __init__(self, data: Dataset, options: FactorisationMachine) -> None:
        self._target, self._options = data.target, options
        shape = (data.features.width, data.target.margins, options.factors)
        check_weights(shape[0] * shape[1] * (shape[2] + 1), MAX_WEIGHTS)
        vectors = np.random.default_rng(options.seed).standard_normal(shape, np.float32)
        # A feature that training never meets must count for nothing.
        vectors *= _INITIAL_DEVIATION * _occurring(data.training)[:, None, None]
        weights, bias = np.zeros(shape[:2], np.float32), np.zeros(shape[1], np.float32)
        self.state = {"weights": weights, "bias": bias, "vectors": vectors}
        self.state |= {f"{name}_history": np.ones_like(it) for name, it in self.state.items()}

    def step(self, matrix: csr_array, truth: np.ndarray) -> float:
        """Touches only the features that these rows have."""
        used, positions, counts = np.unique(matrix.indices, return_inverse=True, return_counts=True)
        if not len(used):
            return 0
        matrix = csr_array((matrix.data, positions, matrix.indptr), shape=(len(truth), len(used)))
        weights, vectors = self.state["weights"][used], self.state["vectors"][used]
        margins, sums = Machine(Linear(weights, self.state["bias"]), vectors).margins_and_sums(matrix)
        loss, slopes = self._target.loss(margins, truth)
        by_feature, penalty = matrix.T, self._options.l2 * counts[:, None]
        pulls = (by_feature @ (slopes[:, :, None] * sums).reshape(len(truth), -1)).reshape(vectors.shape)
        self._descend("vectors", used, pulls + (penalty - _squared(matrix).T @ slopes)[:, :, None] * vectors)
        self._descend("weights", used, by_feature @ slopes + penalty * weights)
        self._descend("bias", slice(None), slopes.sum(0))
        return loss

    def _descend(self, name: str, rows: np.ndarray | slice, gradient: np.ndarray) -> None:
        history = self.state[f"{name}_history"]
        history[rows] = summed = history[rows] + np.square(gradient)
        self.state[name][rows] -= self._options.learning_rate * gradient / np.sqrt(summed)

    def machine(self, mean: float, deviation: float) -> Machine:
        """For the target in its own units. Pairs multiply two vectors, so each takes the root."""
        linear = Linear(self.state["weights"] * deviation, self.state["bias"] * deviation + mean)
        return Machine(linear, self.state["vectors"] * np.float32(deviation**0.5))


def _occurring(rows: Spool) -> np.ndarray:
    occurs = np.zeros(rows.width, bool)
    for matrix, _ in rows:
        occurs[matrix.indices] = True
    return occurs


def _mean_and_deviation(rows: Spool) -> tuple[float, float]:
    mean = sum(float(truth.sum()) for _, truth in rows) / rows.rows
    variance = sum(float(np.square(truth - mean).sum()) for _, truth in rows) / rows.rows
    return mean, variance**0.5 or 1


# An overflow ends in one message, when the predictions are scored.
@np.errstate(over="ignore", invalid="ignore")
def train(job: Job, options: FactorisationMachine) -> None:
    data = steps.load(job, options, options.task)
    mean, deviation = (0, 1) if data.target.labels else _mean_and_deviation(data.training)
    descent, checkpoint, done = _Descent(data, options), job.checkpoint("machine.npz"), 0
    if saved := checkpoint.saved():
        with np.load(saved) as state:
            descent.state, done = {name: state[name] for name in descent.state}, int(state["done"])
    for epoch in range(done + 1, options.epochs + 1):
        loss = 0.0
        for matrix, truth in data.training.shuffled(np.random.default_rng([options.seed, epoch])):
            for start in range(0, len(truth), options.batch_size):
                batch = slice(start, start + options.batch_size)
                loss += descent.step(matrix[batch], (truth[batch] - mean) / deviation)
        checkpoint.save(partial(np.savez, done=epoch, **descent.state))
        log_metrics({"training_loss": loss / data.training.rows}, epoch)
    steps.publish(job, data, descent.machine(mean, deviation))
