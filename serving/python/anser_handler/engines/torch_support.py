"""What PyTorch's two formats share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from anser_handler.failures import HandlerError


def device(on_gpu: bool) -> torch.device:
    if on_gpu and not torch.cuda.is_available():
        raise HandlerError(f"the endpoint has a GPU, but PyTorch {torch.__version__} cannot use it")
    return torch.device("cuda" if on_gpu else "cpu")


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def name_outputs(result: Any, name: str = "") -> dict[str, Any]:
    """Flattens a module's result. Its parts go by their keys or fields, or else `output_0` and so on."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        parts = {f"{name}_{key}" if name else str(key): part for key, part in result.items()}
    elif isinstance(result, (tuple, list)):
        parts = {f"{name or 'output'}_{index}": part for index, part in enumerate(result)}
    else:
        return {} if result is None else {name or "output": result}
    return {full: leaf for key, part in parts.items() for full, leaf in name_outputs(part, key).items()}
