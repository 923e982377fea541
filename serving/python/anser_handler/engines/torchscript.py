"""A module saved by `torch.jit.save`."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from anser_handler.engines import torch_support
from anser_handler.failures import HandlerError
from anser_handler.model import decode

NOT_A_PROGRAM = (
    "{} is not TorchScript. A state_dict or other checkpoint from torch.save holds weights but no program. "
    "Save the model with torch.export.save as a .pt2 file, or deploy a folder with a handler.py that builds "
    "the model and loads these weights"
)


class ScriptModule:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        records = _records(file)
        if "constants.pkl" not in records:
            raise HandlerError(NOT_A_PROGRAM.format(file.name))
        self._device = torch_support.device(on_gpu)
        is_traced = "traced_inputs.pkl" in records
        # Older versions of PyTorch have neither the record nor the option.
        options = {"_restore_shapes": True} if is_traced else {}
        self._module = torch.jit.load(file, map_location=self._device, **options).eval()
        self._parameters = {
            parameter.name: parameter for parameter in self._module.forward.schema.arguments[1:]
        }
        self._dtypes: dict[str, torch.dtype] = {}
        if is_traced:
            self._declare_from_trace()

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        required = [name for name, parameter in self._parameters.items() if not parameter.has_default_value()]
        if len(inputs) == 1 == len(required):
            inputs = dict(zip(required, inputs.values()))
        if not set(required) <= set(inputs) <= set(self._parameters):
            raise HandlerError(f"the model takes the inputs {list(self._parameters)}, not {list(inputs)}")
        return self._call({name: self._argument(name, array) for name, array in inputs.items()})

    def _argument(self, name: str, array: np.ndarray) -> Any:
        annotation = str(self._parameters[name].type)
        if "Tensor" in annotation:
            return torch.from_numpy(array).to(self._device, self._dtypes.get(name))
        values = decode(name, array) if array.dtype == object else array
        return values.tolist() if "List" in annotation else values.item()

    def _call(self, arguments: dict[str, Any]) -> dict[str, Any]:
        with torch.no_grad():
            return torch_support.name_outputs(self._module(**arguments))

    def _declare_from_trace(self) -> None:
        """A trace records one example's types and shapes. Trials show which axes may differ from it."""
        types = dict(zip(self._parameters, [value.type() for value in self._module.graph.inputs()][1:]))
        if not all(isinstance(it, torch.TensorType) and it.sizes() is not None for it in types.values()):
            return
        shapes = {name: it.sizes() for name, it in types.items()}
        self._dtypes = {name: it.dtype() for name, it in types.items()}
        results = self._try(shapes)
        if not results or not all(isinstance(result, torch.Tensor) for result in results.values()):
            return
        axes = {axis for shape in shapes.values() for axis in enumerate(shape)}
        variable = {axis for axis in axes if self._can_vary(shapes, axis, _rows(results))}
        self.inputs = {
            name: (
                torch_support.type_name(self._dtypes[name]),
                [-1 if axis in variable else axis[1] for axis in enumerate(shape)],
            )
            for name, shape in shapes.items()
        }
        self.outputs = {
            name: (torch_support.type_name(it.dtype), [-1] * it.dim()) for name, it in results.items()
        }

    def _can_vary(self, shapes: dict[str, list[int]], axis: tuple[int, int], rows: list[Any]) -> bool:
        """`axis` is a position and a size. Inputs that agree on both change together, like ids and masks."""
        position, traced = axis
        # A size of 1 might be broadcast to fit anything.
        for size in [traced * 2, traced // 2] if traced > 3 else [traced * 2]:
            results = self._try(
                {name: [size if it == axis else it[1] for it in enumerate(shapes[name])] for name in shapes}
            )
            # Longer rows that give more rows have only been reshaped.
            if results and (position == 0 or _rows(results) == rows):
                return True
        return False

    def _try(self, shapes: dict[str, list[int]]) -> dict[str, Any] | None:
        ones = {
            name: torch.ones(shapes[name], dtype=self._dtypes[name], device=self._device) for name in shapes
        }
        try:
            with torch.jit.optimized_execution(False):
                return self._call(ones)
        except (RuntimeError, torch.jit.Error):
            return None


def _rows(results: dict[str, Any]) -> list[Any]:
    return [result.shape[:1] for result in results.values()]


def _records(file: Path) -> set[str]:
    if not zipfile.is_zipfile(file):
        return set()
    with zipfile.ZipFile(file) as archive:
        return {name.partition("/")[2] for name in archive.namelist()}


load = ScriptModule
