"""A network as one ONNX file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from anser_recipes.errors import BadInput, quoted
from anser_recipes.job import say
from anser_recipes.neural.fine_tuning import Inputs

# One ONNX file holds 2 GiB.
MAX_WEIGHTS = 500_000_000
_OPSET = 18


@contextmanager
def loading(base_model: str) -> Iterator[None]:
    try:
        yield
    # The hub, the formats and each architecture all have errors of their own.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"cannot use the base model {quoted(base_model)}: {cause}") from None


def check_size(network: torch.nn.Module) -> None:
    if (count := sum(it.numel() for it in network.parameters())) > MAX_WEIGHTS:
        raise BadInput(f"the base model has {count:,} weights, and may have {MAX_WEIGHTS:,}")


def save(network: torch.nn.Module, example: Inputs, free_axes: dict[int, str], path: Path) -> None:
    """The example needs over 1 along each free axis, or the exporter fixes that."""
    say("Exporting to ONNX")
    # Its remarks are for PyTorch's developers.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (),
            path,
            kwargs=example,
            dynamic_shapes=dict.fromkeys(example, free_axes),
            input_names=list(example),
            output_names=["logits"],
            opset_version=_OPSET,
            external_data=False,
            verbose=False,
        )
