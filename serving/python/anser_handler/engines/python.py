"""The user's own class, in handler.py."""

from __future__ import annotations

import importlib
import inspect
from pathlib import Path

from anser_handler.failures import HandlerError


def load(file: Path, on_gpu: bool) -> object:
    # By its name, so that pickle and multiprocessing can find its classes again.
    model_class = getattr(importlib.import_module(file.stem), "Model", None)
    if not inspect.isclass(model_class):
        raise HandlerError(f"{file.name} has no class Model")
    model = model_class()
    if not callable(getattr(model, "predict", None)):
        raise HandlerError("the class Model has no method predict(self, inputs)")
    for name in ("load", "predict"):
        if inspect.iscoroutinefunction(getattr(model, name, None)):
            raise HandlerError(f"Model.{name} must be an ordinary method, not an async one")
    if hasattr(model, "load"):
        model.load()
    return model
