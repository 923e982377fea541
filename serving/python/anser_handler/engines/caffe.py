"""A Caffe model, run by OpenCV."""

from __future__ import annotations

import re
from pathlib import Path

import cv2
import numpy as np

from anser_handler.failures import HandlerError


class Network:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        if on_gpu and not cv2.cuda.getCudaEnabledDeviceCount():
            raise HandlerError(f"the endpoint has a GPU, but OpenCV {cv2.__version__} cannot use it")
        definition = _definition_of(file)
        self._network = cv2.dnn.readNetFromCaffe(str(definition), str(file))
        if on_gpu:
            self._network.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)
            self._network.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)
        self._output_names = list(self._network.getUnconnectedOutLayersNames())
        shapes = _input_shapes(definition.read_text(errors="replace"))
        if not shapes:
            raise HandlerError(f"{definition.name} states no input and its shape, as one for deployment does")
        results = self.predict(
            {name: np.zeros([1, *shape[1:]], np.float32) for name, shape in shapes.items()}
        )
        self.inputs = {name: ("FP32", [-1, *shape[1:]]) for name, shape in shapes.items()}
        # A detector's shapes depend on what it finds.
        self.outputs = {name: ("FP32", [-1] * result.ndim) for name, result in results.items()}

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name, array in inputs.items():
            self._network.setInput(array, name)
        return dict(zip(self._output_names, self._network.forward(self._output_names)))


def _definition_of(weights: Path) -> Path:
    beside = sorted(weights.parent.glob("*.prototxt"))
    preferred = [weights.with_suffix(".prototxt"), weights.with_name("deploy.prototxt")]
    for candidate in preferred + (beside if len(beside) == 1 else []):
        if candidate in beside:
            return candidate
    raise HandlerError(f"{weights.name} needs {preferred[0].name} or deploy.prototxt beside it")


def _input_shapes(prototxt: str) -> dict[str, list[int]]:
    """OpenCV does not tell them. They are in Input layers, or in older fields before all layers."""
    preamble, *layers = re.split(r"\blayers?\s*:?\s*\{", re.sub(r"#.*", "", prototxt))
    sizes = _sizes(preamble, "input_dim")
    shapes = _shapes(preamble) or [sizes[start : start + 4] for start in range(0, len(sizes), 4)]
    inputs = dict(zip(_strings(preamble, "input"), shapes))
    for layer in layers:
        if "Input" in _strings(layer, "type"):
            names = _strings(layer, "top")
            # One shape may stand for all.
            inputs.update(zip(names, _shapes(layer) * len(names)))
    return inputs


def _strings(text: str, field: str) -> list[str]:
    return re.findall(rf"""\b{field}\s*:\s*["']([^"']*)""", text)


def _sizes(text: str, field: str) -> list[int]:
    values = re.findall(rf"\b{field}\s*:\s*(\d+|\[[^]]*)", text)
    return [int(size) for size in re.findall(r"\d+", " ".join(values))]


def _shapes(text: str) -> list[list[int]]:
    return [_sizes(shape, "dim") for shape in re.findall(r"shape\s*:?\s*\{([^}]*)", text)]


load = Network
