"""XGBoost's trees in an ONNX graph, with whatever values their leaves are to have."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import xgboost

from anser_recipes.tabular.graph import ML, Graph, axes

# From the numbers of a tree and of its leaf, to what that adds to which margins.
LeafValues = Callable[[int, int], Iterable[tuple[int, float]]]
_NO_CHILD = -1


class Forest:
    def __init__(self, booster: xgboost.Booster) -> None:
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        self._trees, self._margin_of_tree = model["trees"], model["tree_info"]

    @property
    def sizes(self) -> list[int]:
        """The nodes of each tree."""
        return [len(tree["left_children"]) for tree in self._trees]

    def own_values(self, tree: int, leaf: int) -> list[tuple[int, float]]:
        return [(self._margin_of_tree[tree], self._trees[tree]["split_conditions"][leaf])]

    def add_to(
        self, graph: Graph, indices: str, values: str, leaf_values: LeafValues, bias: np.ndarray
    ) -> str:
        # The trees see only the features that they split on. Any other goes to column 0.
        columns: dict[int, int] = {-1: 0}
        lists: dict[str, list] = defaultdict(list)

        def append(prefix: str, **fields: object) -> None:
            for name, value in fields.items():
                lists[f"{prefix}_{name}"].append(value)

        for number, tree in enumerate(self._trees):
            for node, left in enumerate(tree["left_children"]):
                is_leaf = left == _NO_CHILD
                append(
                    "nodes",
                    treeids=number,
                    nodeids=node,
                    modes="LEAF" if is_leaf else "BRANCH_LT",
                    featureids=0
                    if is_leaf
                    else columns.setdefault(tree["split_indices"][node], len(columns)),
                    values=float(tree["split_conditions"][node]),
                    truenodeids=max(left, 0),
                    falsenodeids=max(tree["right_children"][node], 0),
                    missing_value_tracks_true=tree["default_left"][node],
                )
                for margin, value in leaf_values(number, node) if is_leaf else []:
                    append("target", treeids=number, nodeids=node, ids=margin, weights=float(value))

        dense = _dense(graph, indices, values, columns)
        return graph.op(
            "TreeEnsembleRegressor", dense, domain=ML, n_targets=len(bias), base_values=bias.tolist(), **lists
        )


def _dense(graph: Graph, indices: str, values: str, columns: dict[int, int]) -> str:
    table = {"keys_int64s": list(columns), "values_int64s": list(columns.values()), "default_int64": 0}
    places = graph.op("LabelEncoder", indices, domain=ML, **table)
    # Padding may repeat the index of a real entry, which it must not overwrite.
    places = graph.op("Where", graph.op("IsNaN", values), np.int64(0), places)
    shape = graph.op("Concat", graph.op("Shape", values, end=1), axes(len(columns)), axis=0)
    return graph.op("ScatterElements", graph.op("Expand", np.float32(np.nan), shape), places, values, axis=1)
