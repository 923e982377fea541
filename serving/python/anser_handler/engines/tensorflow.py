"""A TensorFlow SavedModel."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from anser_handler.failures import HandlerError

DEFAULT_SIGNATURE = "serving_default"


class SavedModel:
    def __init__(self, file: Path, on_gpu: bool) -> None:
        if not on_gpu:
            tf.config.set_visible_devices([], "GPU")
        elif not tf.config.list_physical_devices("GPU"):
            raise HandlerError(f"the endpoint has a GPU, but TensorFlow {tf.__version__} cannot use it")
        # The function holds its variables only weakly.
        self._model = tf.saved_model.load(str(file.parent), tags=[tf.saved_model.SERVING])
        names = list(self._model.signatures)
        if DEFAULT_SIGNATURE not in names and len(names) != 1:
            raise HandlerError(f"the SavedModel needs a signature named {DEFAULT_SIGNATURE}, but has {names}")
        self._function = self._model.signatures[DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in names else names[0]]
        _, self._specs = self._function.structured_input_signature
        self.inputs = _declare(self._specs)
        self.outputs = _declare(self._function.structured_outputs)

    def predict(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        tensors = {name: tf.constant(array, self._specs[name].dtype) for name, array in inputs.items()}
        return {name: tensor.numpy() for name, tensor in self._function(**tensors).items()}


def _declare(specs: dict[str, Any]) -> dict[str, tuple[str, list[int | None] | None]]:
    return {
        name: (
            "BYTES" if spec.dtype == tf.string else spec.dtype.name,
            None if spec.shape.rank is None else spec.shape.as_list(),
        )
        for name, spec in sorted(specs.items())
    }


load = SavedModel
