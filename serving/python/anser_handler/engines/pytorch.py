"""A program saved by `torch.export.save`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.export.passes import move_to_device_pass

from anser_handler.engines import torch_support
from anser_handler.failures import HandlerError


class ExportedProgram:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        self._device = torch_support.device(on_gpu)
        program = move_to_device_pass(torch.export.load(file), self._device)
        self._module = program.module()
        self._nesting = program.call_spec.in_spec

        traced = {node.name: node.meta.get("val") for node in program.graph.nodes}

        def example(argument: Any) -> Any:
            return argument.value if isinstance(argument, ConstantArgument) else traced[argument.name]

        signature = program.graph_signature
        arguments = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
        results = [
            example(spec.arg) for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT
        ]
        self._examples = [(argument.name, example(argument)) for argument in arguments]
        self.inputs = {name: _declare(name, value) for name, value in self._examples if _varies(value)}
        named_results = torch_support.name_outputs(program.call_spec.out_spec.unflatten(results))
        self.outputs = {
            name: _declare(name, value) for name, value in named_results.items() if _varies(value)
        }

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        flat = [self._argument(inputs[name], it) if _varies(it) else it for name, it in self._examples]
        positional, named = self._nesting.unflatten(flat)
        with torch.inference_mode():
            return torch_support.name_outputs(self._module(*positional, **named))

    def _argument(self, array: np.ndarray, example: Any) -> Any:
        if isinstance(example, torch.SymInt):
            return array.item()
        return torch.from_numpy(array).to(self._device, example.dtype)


def _varies(example: object) -> bool:
    """The export made constants of all other arguments."""
    return isinstance(example, (torch.Tensor, torch.SymInt))


def _declare(name: str, example: Any) -> tuple[str, list[int]]:
    if isinstance(example, torch.SymInt):
        return "INT64", []
    if example.is_complex():
        raise HandlerError(f"'{name}' is of type {example.dtype}, which the protocol cannot carry")
    shape = [size if isinstance(size, int) else -1 for size in example.shape]
    return torch_support.type_name(example.dtype), shape


load = ExportedProgram
