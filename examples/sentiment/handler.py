from typing import Any

from transformers import pipeline


class Model:
    inputs = {"text": (str, [-1])}
    outputs = {"label": (str, [-1]), "score": ("FP32", [-1])}
    # Padding is masked, so requests can share a run.
    independent_rows = True

    def load(self) -> None:
        self.classify = pipeline("text-classification", "weights")

    def predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        found = self.classify(inputs["text"].tolist(), batch_size=32, truncation=True)
        return {"label": [it["label"] for it in found], "score": [it["score"] for it in found]}
