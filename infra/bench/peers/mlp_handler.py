"""The MLP as a tenant's handler.py, with the session that `model.open_session` gives every peer."""

from typing import Any

import onnxruntime as ort


class Model:
    inputs = {"input": ("FP32", [-1, 784])}
    outputs = {"logits": ("FP32", [-1, 10])}
    independent_rows = True

    def load(self) -> None:
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = ort.InferenceSession("model.onnx", options, providers=["CPUExecutionProvider"])

    def predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"logits": self.session.run(None, inputs)[0]}
