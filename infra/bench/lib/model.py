"""One benchmark model on disk, and the onnxruntime session that every peer runs it with."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harness import CACHE

MODELS_DIR = CACHE / "models"
NAMES = ["mlp", "cnn", "minilm", "resnet50"]
# MiniLM as it is published, with its tokenizer. It takes text, so it is no `Model`.
EMBEDDER = "minilm-folder"
DTYPES = {"FP32": np.float32, "INT64": np.int64}
THREADS = int(os.environ.get("ORT_THREADS", 1))

Feeds = dict[str, NDArray[Any]]


def open_session(path: Path) -> Any:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.inter_op_num_threads = 1
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Model:
    """A model has one or more inputs and one FP32 output; shapes exclude the batch axis."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.dir = MODELS_DIR / name
        spec = json.loads((self.dir / "spec.json").read_text())
        self.inputs, self.output = spec["inputs"], spec["output"]
        self.input_names = [t["name"] for t in self.inputs]
        self.row = np.dtype([(t["name"], DTYPES[t["datatype"]], t["shape"]) for t in self.inputs])

    def open(self) -> Self:
        self.session = open_session(self.dir / "model.onnx")
        return self

    def run(self, feeds: Feeds) -> NDArray[np.float32]:
        return self.session.run(None, feeds)[0]

    def feeds(self, rows: Iterable[bytes]) -> Feeds:
        """Batch raw rows, each the little-endian bytes of one request's inputs in order."""
        batch = np.frombuffer(b"".join(rows), self.row)
        return {name: np.ascontiguousarray(batch[name]) for name in self.input_names}

    def run_rows(self, rows: Iterable[bytes]) -> list[bytes]:
        return [out.tobytes() for out in self.run(self.feeds(rows))]
