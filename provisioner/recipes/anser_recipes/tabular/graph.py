"""A small builder of ONNX graphs."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
_OPSETS, _IR_VERSION = {"": 18, ML: 3, MICROSOFT: 1}, 8

# The name of a tensor in the graph, or a constant.
Operand: TypeAlias = str | np.ndarray | np.generic


def axes(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


class Graph:
    """Every input and output has the rows as its first axis."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="recipe")

    def input(self, name: str, kind: int, *shape: str) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def output(self, name: str, tensor: str, kind: int, *shape: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def op(self, kind: str, *operands: Operand, domain: str = "", **attributes: object) -> str:
        # A column's name is trimmed, so it cannot clash with one that starts with a space.
        name = f" {kind}{len(self._graph.node)}"
        inputs = [it if isinstance(it, str) else self._constant(it) for it in operands]
        self._graph.node.append(helper.make_node(kind, inputs, [name], domain=domain, **attributes))
        return name

    def columns(self, tensors: list[str]) -> str:
        """Sets tensors of shape [rows] side by side."""
        return self.op("Concat", *(self.op("Unsqueeze", it, axes(1)) for it in tensors), axis=1)

    def save(self, path: Path) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)
        onnx.save(model, path)

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f" constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
