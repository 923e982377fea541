"""A loaded handler, as a function from tensors to tensors."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from anser_handler import declarations, outputs
from anser_handler.datatypes import BF16, widen_bf16
from anser_handler.failures import HandlerError
from anser_handler.wire import Tensor

MAX_LABELS_BYTES = 512 << 10
NO_TIME = {"secs": 0, "nanos": 0}


class Model:
    def __init__(self, handler: Any, is_built_in: bool, labels: list[str]) -> None:
        self._handler = handler
        self._is_built_in = is_built_in
        self._inputs = declarations.read("input", getattr(handler, "inputs", None))
        self._outputs = declarations.read("output", getattr(handler, "outputs", None))
        self.signature = {
            "inputs": [spec.to_json() for spec in self._inputs or []],
            "outputs": [spec.to_json() for spec in self._outputs or []],
            "open_inputs": self._inputs is None,
            "open_outputs": self._outputs is None,
            "labels": labels,
        }

    @classmethod
    def load(cls, engine: str, file: Path, on_gpu: bool) -> Model:
        module = importlib.import_module(f"anser_handler.engines.{engine}")
        # As if it had been run by itself: it can import its neighbours, and our arguments are not for it.
        sys.path.insert(0, str(Path.cwd()))
        sys.argv = [str(file)]
        handler, is_built_in = module.load(file, on_gpu), engine != "python"
        own_labels = getattr(handler, "labels", []) if is_built_in else []
        return cls(handler, is_built_in, _read_labels(file.with_name("labels.txt")) or own_labels)

    def independence(self) -> object:
        """The report that says whether requests may share a batch."""
        if self._is_built_in:
            if self._inputs is None or self._outputs is None:
                return {"Failed": "the model's file does not state its inputs, so its rows cannot be checked"}
            return "Undecided"
        if getattr(self._handler, "independent_rows", False) is not True:
            return {"Failed": "the class Model does not declare independent_rows = True"}
        for spec in (self._inputs or []) + (self._outputs or []):
            if spec.has_fixed_rows():
                return {"Failed": f"'{spec.name}' is declared with no variable first axis to batch on"}
        return {"Independent": {"single": NO_TIME, "rows": 1, "batch": NO_TIME}}

    def run(self, tensors: list[Tensor]) -> list[Tensor]:
        inputs = {}
        for index, (name, datatype, array) in enumerate(tensors):
            if self._inputs:
                spec = self._inputs[index]
                name = spec.name
                if spec.is_text:
                    array = decode(name, array)
            inputs[name] = widen_bf16(array) if datatype is BF16 else array
        return outputs.convert(self._handler.predict(inputs), self._outputs)


def decode(name: str, strings: np.ndarray) -> np.ndarray:
    try:
        return np.array([string.decode() for string in strings.flat], object).reshape(strings.shape)
    except UnicodeDecodeError:
        raise HandlerError(f"input '{name}' is not UTF-8 text") from None


def _read_labels(file: Path) -> list[str]:
    if not file.is_file():
        return []
    if file.stat().st_size > MAX_LABELS_BYTES:
        raise HandlerError(f"{file.name} is over the limit of {MAX_LABELS_BYTES} bytes")
    try:
        text = file.read_text("utf-8-sig").rstrip()
    except UnicodeDecodeError:
        raise HandlerError(f"{file.name} is not UTF-8 text") from None
    return [label.strip() for label in text.split("\n")] if text else []
