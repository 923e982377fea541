"""Features that give each row one of `size` codes. Each computes it twice: for training, and in the graph."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from onnx import TensorProto
from sklearn.utils import murmurhash3_32

from anser_recipes.tabular.graph import MICROSOFT, ML, Graph, axes

# By name: a column of numbers as an array of NumPy's, and any other as an array of Arrow's strings.
Columns = Mapping[str, np.ndarray | pa.Array]


class Coded(Protocol):
    @property
    def size(self) -> int: ...

    def codes(self, columns: Columns) -> np.ndarray: ...

    def add_to(self, graph: Graph) -> str: ...


@dataclass(frozen=True)
class Listed:
    """A category that training never saw gets the code 0, which no model gives any weight."""

    column: str
    categories: list[str]

    @property
    def size(self) -> int:
        return len(self.categories) + 1

    def codes(self, columns: Columns) -> np.ndarray:
        positions = pc.index_in(columns[self.column], pa.array(self.categories))
        return positions.fill_null(-1).to_numpy().astype(np.int64) + 1

    def add_to(self, graph: Graph) -> str:
        table = {"keys_strings": self.categories, "values_int64s": range(1, self.size), "default_int64": 0}
        return graph.op("LabelEncoder", self.column, domain=ML, **table)


@dataclass(frozen=True)
class Hashed:
    column: str
    size: int

    def codes(self, columns: Columns) -> np.ndarray:
        distinct = pc.dictionary_encode(columns[self.column])
        hashes = [murmurhash3_32(it, positive=True) for it in distinct.dictionary.to_pylist()]
        return np.array(hashes, np.int64)[distinct.indices.to_numpy()] % self.size

    def add_to(self, graph: Graph) -> str:
        hashes = graph.op("MurmurHash3", self.column, domain=MICROSOFT, seed=0, positive=1)
        return graph.op("Mod", graph.op("Cast", hashes, to=TensorProto.INT64), np.int64(self.size))


@dataclass(frozen=True)
class Bucketed:
    """The code is how many edges a number has reached. The first is -inf, so NaN alone gets 0."""

    column: str
    edges: np.ndarray

    @classmethod
    def of(cls, column: str, sample: np.ndarray, buckets: int) -> "Bucketed":
        present = sample[~np.isnan(sample)]
        inner = np.quantile(present, np.arange(1, buckets) / buckets, method="higher") if len(present) else []
        # With an edge above the least value too, a column that is mostly that value still has two buckets.
        return cls(column, np.unique([-np.inf, *(_above_least(present, it) for it in inner)]))

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def codes(self, columns: Columns) -> np.ndarray:
        numbers = columns[self.column]
        return np.where(np.isnan(numbers), 0, np.searchsorted(self.edges, numbers, side="right"))

    def add_to(self, graph: Graph) -> str:
        reached = graph.op("GreaterOrEqual", graph.op("Unsqueeze", self.column, axes(1)), self.edges)
        return graph.op("ReduceSum", graph.op("Cast", reached, to=TensorProto.INT64), axes(1), keepdims=0)


def _above_least(numbers: np.ndarray, edge: float) -> float:
    return edge if edge > numbers.min() else numbers[numbers > edge].min(initial=np.inf)


@dataclass(frozen=True)
class Cross:
    """Every combination has a code of its own if `max_size` allows, and else they are hashed."""

    parts: list[Coded]
    max_size: int

    _MULTIPLIER, _PRIME = 1_103_515_245, 2**31 - 1

    @property
    def size(self) -> int:
        return min(math.prod(it.size for it in self.parts), self.max_size)

    def _factor(self, part: Coded) -> np.int64:
        is_exact = math.prod(it.size for it in self.parts) <= self.max_size
        return np.int64(part.size if is_exact else self._MULTIPLIER)

    def codes(self, columns: Columns) -> np.ndarray:
        codes = self.parts[0].codes(columns)
        for part in self.parts[1:]:
            codes = (codes * self._factor(part) + part.codes(columns)) % self._PRIME
        return codes % self.size

    def add_to(self, graph: Graph) -> str:
        codes = self.parts[0].add_to(graph)
        for part in self.parts[1:]:
            combined = graph.op("Add", graph.op("Mul", codes, self._factor(part)), part.add_to(graph))
            codes = graph.op("Mod", combined, np.int64(self._PRIME))
        return graph.op("Mod", codes, np.int64(self.size))
