"""MiniLM as a Hugging Face folder: its vectors from plain padded batching, and from Anser."""

import base64
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from anser_gateway import Client
from harness import BenchError
from model import EMBEDDER, MODELS_DIR, open_session

FOLDER = MODELS_DIR / EMBEDDER
ONNX_FILE = FOLDER / "onnx" / "model.onnx"

Vectors: TypeAlias = NDArray[np.float32]


class Padded:
    """What a program without a server does: pad a batch to its longest text, run it, and pool."""

    def __init__(self) -> None:
        self.session = open_session(ONNX_FILE)
        self.tokenizer = Tokenizer.from_file(str(FOLDER / "tokenizer.json"))
        # The file asks for a fixed length of 128, which would make this baseline far slower.
        self.tokenizer.enable_padding()

    def embed(self, texts: Sequence[str]) -> Vectors:
        encodings = self.tokenizer.encode_batch_fast(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        # Normalising a sum gives the same vector as normalising the mean.
        sums = (mask.astype(np.float32)[:, None] @ self.session.run(None, feeds)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def served(tenant: Client, texts: Sequence[str]) -> Vectors:
    """In base64, which OpenAI's own clients ask for by default."""
    request = {"model": EMBEDDER, "input": texts, "encoding_format": "base64"}
    items = tenant.call("POST", "/openai/v1/embeddings", request)["data"]
    return np.array([np.frombuffer(base64.b64decode(item["embedding"]), np.float32) for item in items])


def check(got: Vectors, expected: Vectors) -> None:
    if got.shape != expected.shape or not np.allclose(got, expected, rtol=0, atol=1e-4):
        raise BenchError("Anser's embeddings differ from those of tokenizers and onnxruntime")
