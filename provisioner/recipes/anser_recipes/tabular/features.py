"""From raw inputs to sparse rows: for training as a matrix, and in the graph as indices and values."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from onnx import TensorProto
from scipy.sparse import csr_array

from anser_recipes.tabular.codes import Coded, Columns
from anser_recipes.tabular.graph import Graph, axes


class Features(Protocol):
    @property
    def width(self) -> int: ...

    def add_to(self, graph: Graph) -> tuple[str, str]:
        """Adds the inputs. Returns INT64 indices below `width`, and FP32 values, both [rows, entries]."""


@dataclass(frozen=True)
class Scaling:
    """For models that cannot take NaN: a missing number becomes the mean, and sets a flag of its own."""

    means: np.ndarray
    deviations: np.ndarray

    def apply(self, numbers: np.ndarray) -> np.ndarray:
        missing = np.isnan(numbers)
        return np.hstack([np.where(missing, 0, (numbers - self.means) / self.deviations), missing])

    def add_to(self, graph: Graph, numbers: str) -> str:
        missing = graph.op("IsNaN", numbers)
        scaled = graph.op("Div", graph.op("Sub", numbers, self.means), self.deviations)
        flags = graph.op("Cast", missing, to=TensorProto.DOUBLE)
        return graph.op("Concat", graph.op("Where", missing, np.float64(0), scaled), flags, axis=1)


@dataclass(frozen=True)
class TableFeatures:
    """The numbers come first, and then a range of one-hot features for each of `coded`."""

    # Whether each input holds numbers, by its name.
    inputs: dict[str, bool]
    numbers: list[str]
    scaling: Scaling | None
    coded: list[Coded]

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum([len(self.numbers) * (2 if self.scaling else 1), *(it.size for it in self.coded)])

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    def matrix(self, columns: Columns, rows: int) -> csr_array:
        values = np.array([columns[name] for name in self.numbers]).reshape(-1, rows).T
        if self.scaling:
            values = self.scaling.apply(values)
        hot = np.array([it.codes(columns) for it in self.coded], np.int64).reshape(-1, rows).T
        indices = np.hstack([np.indices(values.shape)[1], hot + self._starts[:-1]])
        values = np.hstack([values, np.ones(hot.shape)], dtype=np.float32)
        starts = np.arange(rows + 1) * values.shape[1]
        matrix = csr_array((values.ravel(), indices.ravel(), starts), shape=(rows, self.width))
        if self.scaling:
            # Not for trees, to which an absent entry is a missing one.
            matrix.eliminate_zeros()
        return matrix

    def add_to(self, graph: Graph) -> tuple[str, str]:
        for name, holds_numbers in self.inputs.items():
            graph.input(name, TensorProto.DOUBLE if holds_numbers else TensorProto.STRING)
        indices, values = [], []
        if self.numbers:
            numbers = graph.columns(self.numbers)
            if self.scaling:
                numbers = self.scaling.add_to(graph, numbers)
            indices.append(graph.op("Expand", axes(*range(self._starts[0])), graph.op("Shape", numbers)))
            values.append(graph.op("Cast", numbers, to=TensorProto.FLOAT))
        if self.coded:
            codes = graph.columns([it.add_to(graph) for it in self.coded])
            indices.append(graph.op("Add", codes, self._starts[:-1]))
            values.append(graph.op("Expand", np.float32(1), graph.op("Shape", codes)))
        return graph.op("Concat", *indices, axis=1), graph.op("Concat", *values, axis=1)


@dataclass(frozen=True)
class SparseFeatures:
    """libsvm's rows. An entry is absent if its value is 0, or its index is beyond those in training."""

    width: int
    # What stands for an absent entry: NaN for trees, and else 0.
    absent: float

    def add_to(self, graph: Graph) -> tuple[str, str]:
        indices = graph.input("indices", TensorProto.INT64, "entries")
        values = graph.input("values", TensorProto.FLOAT, "entries")
        clipped = graph.op("Clip", indices, np.int64(0), np.int64(self.width - 1))
        is_value = graph.op("Greater", graph.op("Abs", values), np.float32(0))
        present = graph.op("And", graph.op("Equal", clipped, indices), is_value)
        return clipped, graph.op("Where", present, values, np.float32(self.absent))
