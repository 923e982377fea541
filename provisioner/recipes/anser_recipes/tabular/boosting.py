"""The recipe xgboost, on one node or several."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import xgboost
from scipy.sparse import csr_array

from anser_recipes.errors import BadInput
from anser_recipes.job import Checkpoint, Job, is_first_node, log_metrics
from anser_recipes.options import Trees, Xgboost
from anser_recipes.tabular import steps
from anser_recipes.tabular.cluster import Cluster
from anser_recipes.tabular.dataset import Dataset
from anser_recipes.tabular.forest import Forest
from anser_recipes.tabular.graph import Graph
from anser_recipes.tabular.spool import Spool
from anser_recipes.tabular.target import Target

CUT_SAMPLE_ROWS = 500_000
_SECONDS_BETWEEN_CHECKPOINTS = 10


@dataclass(frozen=True)
class Boosted:
    booster: xgboost.Booster

    def margins(self, matrix: csr_array) -> np.ndarray:
        return self.booster.predict(xgboost.DMatrix(matrix), output_margin=True, strict_shape=True)

    def leaves(self, matrix: csr_array) -> np.ndarray:
        """[rows, trees]"""
        return (
            self.booster.predict(xgboost.DMatrix(matrix), pred_leaf=True)
            .reshape(matrix.shape[0], -1)
            .astype(int)
        )

    def add_to(self, graph: Graph, indices: str, values: str) -> str:
        forest, any_row = (
            Forest(self.booster),
            csr_array(([1.0], [0], [0, 1]), (1, self.booster.num_features())),
        )
        # The intercept is what a row's margins hold beyond its leaves.
        bias = self.margins(any_row)[0].astype(float)
        for tree, leaf in enumerate(self.leaves(any_row)[0]):
            for margin, value in forest.own_values(tree, leaf):
                bias[margin] -= value
        return forest.add_to(graph, indices, values, forest.own_values, bias)


class _EveryNth(xgboost.DataIter):
    def __init__(self, rows: Spool, first: int, stride: int) -> None:
        super().__init__()
        self._rows, self._wanted = rows, slice(first, None, stride)
        self.reset()

    def reset(self) -> None:
        chunks = ((matrix[self._wanted], truth[self._wanted]) for matrix, truth in self._rows)
        self._chunks: Iterator = (it for it in chunks if len(it[1]))

    def next(self, input_data: Callable) -> bool:
        if chunk := next(self._chunks, None):
            input_data(data=chunk[0], label=chunk[1])
        return chunk is not None


class _Progress(xgboost.callback.TrainingCallback):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self._checkpoint, self._next_save = checkpoint, 0.0

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: dict) -> bool:
        if time.monotonic() >= self._next_save:
            self._checkpoint.save(model.save_model)
            self._next_save = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
        losses = {
            f"{rows}_loss": curve[-1] for rows, curves in evals_log.items() for curve in curves.values()
        }
        log_metrics(losses, model.num_boosted_rounds())
        return False


def _objective(target: Target) -> dict:
    if not target.labels:
        return {"objective": "reg:squarederror"}
    if target.margins == 1:
        return {"objective": "binary:logistic"}
    return {"objective": "multi:softprob", "num_class": target.margins}


def boost(job: Job, data: Dataset, options: Trees, cluster: Cluster) -> Boosted:
    if min(data.training.rows, data.held_out.rows) < cluster.nodes:
        raise BadInput(f"there are too few rows to share among {cluster.nodes} nodes")
    settings = _objective(data.target) | {
        "max_depth": options.max_depth,
        "learning_rate": options.learning_rate,
        "min_child_weight": options.min_child_weight,
        "lambda": options.l2,
        "seed": options.seed,
    }
    # Every node finds the histograms' cuts by itself, from the same rows. Cuts merged from the nodes'
    # shares would depend on how many nodes there are, and so would the trees.
    cuts = xgboost.QuantileDMatrix(_EveryNth(data.training, 0, -(-data.training.rows // CUT_SAMPLE_ROWS)))
    checkpoint = job.checkpoint("trees.ubj")
    earlier = xgboost.Booster(model_file=saved) if (saved := checkpoint.saved()) else None
    with cluster.joined():
        training = xgboost.QuantileDMatrix(_EveryNth(data.training, cluster.rank, cluster.nodes), ref=cuts)
        held_out = xgboost.QuantileDMatrix(
            _EveryNth(data.held_out, cluster.rank, cluster.nodes), ref=training
        )
        booster = xgboost.train(
            settings,
            training,
            options.rounds - (earlier.num_boosted_rounds() if earlier else 0),
            evals=[(training, "training"), (held_out, "held_out")],
            verbose_eval=False,
            xgb_model=earlier,
            callbacks=[_Progress(checkpoint)],
        )
    checkpoint.save(booster.save_model)
    return Boosted(booster)


def train(job: Job, options: Xgboost) -> None:
    data = steps.load(job, options, options.task, for_trees=True)
    model = boost(job, data, options, Cluster.of_this_job())
    if is_first_node():
        steps.publish(job, data, model)
