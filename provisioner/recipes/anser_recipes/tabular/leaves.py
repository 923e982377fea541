"""The recipe xgboost-lr: the leaves that a row reaches are the features of a logistic regression."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from anser_recipes.job import Job
from anser_recipes.options import XgboostLr
from anser_recipes.tabular import linear, steps
from anser_recipes.tabular.boosting import Boosted, boost
from anser_recipes.tabular.cluster import Cluster
from anser_recipes.tabular.dataset import check_weights
from anser_recipes.tabular.forest import Forest
from anser_recipes.tabular.graph import Graph
from anser_recipes.tabular.spool import CHUNK_ENTRIES, MAX_FEATURES, Spool


class Leaves:
    def __init__(self, trees: Boosted) -> None:
        self._trees, self.forest = trees, Forest(trees.booster)
        self.starts = np.cumsum([0, *self.forest.sizes])
        self.width = int(self.starts[-1])

    def one_hot(self, matrix: csr_array) -> csr_array:
        hot = self._trees.leaves(matrix) + self.starts[:-1]
        row_starts = np.arange(len(hot) + 1) * hot.shape[1]
        return csr_array(
            (np.ones(hot.size, np.float32), hot.ravel(), row_starts), shape=(len(hot), self.width)
        )

    def pieces(self, rows: int) -> list[slice]:
        """A row has an entry for each tree, so a chunk's leaves can be far larger than the chunk."""
        step = max(CHUNK_ENTRIES // len(self.starts), 1)
        return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Stacked:
    leaves: Leaves
    top: linear.Linear

    def margins(self, matrix: csr_array) -> np.ndarray:
        pieces = self.leaves.pieces(matrix.shape[0])
        return np.vstack([self.top.margins(self.leaves.one_hot(matrix[it])) for it in pieces])

    def add_to(self, graph: Graph, indices: str, values: str) -> str:
        """The regression adds a weight for each tree's leaf. So it is the same forest, with other leaves."""

        def weights(tree: int, leaf: int) -> enumerate[float]:
            return enumerate(self.top.weights[self.leaves.starts[tree] + leaf])

        return self.leaves.forest.add_to(graph, indices, values, weights, self.top.bias)


def train(job: Job, options: XgboostLr) -> None:
    data = steps.load(job, options, "classification", for_trees=True)
    leaves, rows = Leaves(boost(job, data, options, Cluster())), Spool(job.scratch / "leaves")
    check_weights(leaves.width * data.target.margins, MAX_FEATURES)
    for matrix, truth in data.training:
        for piece in leaves.pieces(len(truth)):
            rows.add(leaves.one_hot(matrix[piece]), truth[piece])
    rows.finish(leaves.width)
    top = linear.fit(rows, data.target, options.leaf_l2, options.iterations, job.checkpoint("linear.npz"))
    steps.publish(job, data, Stacked(leaves, top))
