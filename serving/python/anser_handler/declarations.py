"""Reads a handler's `inputs` and `outputs`, such as `{"x": ("FP32", [-1, 784])}`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from anser_handler.datatypes import BF16, BY_DTYPE, BY_NAME, BYTES, Datatype
from anser_handler.failures import HandlerError
from anser_handler.wire import MAX_NAME_BYTES, MAX_RANK, MAX_TENSORS

EXAMPLE = '{"x": ("FP32", [-1, 784])}'
VARIABLE = -1


@dataclass(frozen=True)
class Spec:
    name: str
    datatype: Datatype
    # None where not even the rank is stated.
    shape: tuple[int, ...] | None
    # Whether the handler wants `str` in place of `bytes`.
    is_text: bool

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(a in (VARIABLE, b) for a, b in zip(self.shape, shape))

    def has_fixed_rows(self) -> bool:
        return self.shape is not None and self.shape[:1] != (VARIABLE,)

    def to_json(self) -> dict[str, object]:
        dims = None if self.shape is None else ["" if size == VARIABLE else size for size in self.shape]
        return {"name": self.name, "datatype": self.datatype.name, "dims": dims}


def read(kind: str, declared: object) -> list[Spec] | None:
    """`kind` is "input" or "output". None stands for tensors of any names and types."""
    if declared is None:
        return None
    if not isinstance(declared, Mapping) or not 0 < len(declared) <= MAX_TENSORS:
        raise HandlerError(f"Model.{kind}s must be a dict of 1 to {MAX_TENSORS} tensors, such as {EXAMPLE}")
    return [_spec(kind, name, declaration) for name, declaration in declared.items()]


def check_name(kind: str, name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise HandlerError(f"an {kind}'s name must be text of 1 to {MAX_NAME_BYTES} bytes, not {name!r:.60}")
    return name


def _spec(kind: str, name: object, declaration: Any) -> Spec:
    name = check_name(kind, name)
    subject = f"{kind} '{name}'"
    if not isinstance(declaration, (tuple, list)):
        declaration = (declaration, None)
    if len(declaration) != 2:
        raise HandlerError(f"{subject} must be declared by a type and a shape, as in {EXAMPLE}")
    element, shape = declaration
    return Spec(name, _datatype(subject, element), _shape(subject, shape), element in (str, "str", np.str_))


def _datatype(subject: str, element: Any) -> Datatype:
    if isinstance(element, str) and element.upper() in BY_NAME:
        return BY_NAME[element.upper()]
    if str(element) == "bfloat16":
        return BF16
    try:
        dtype = np.dtype("unknown" if element is None else element)
        return BYTES if dtype.kind in "SUT" else BY_DTYPE[dtype]
    except (TypeError, ValueError, KeyError):
        known = ", ".join(BY_NAME)
        raise HandlerError(f"{subject} has the type {element!r}; use one of {known}, or str") from None


def _shape(subject: str, shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if isinstance(shape, (tuple, list)) and len(shape) <= MAX_RANK:
        sizes: list[Any] = [VARIABLE if size is None else size for size in shape]
        if all(isinstance(size, numbers.Integral) and VARIABLE <= int(size) < 1 << 48 for size in sizes):
            return tuple(map(int, sizes))
    raise HandlerError(f"{subject} has the shape {shape!r}; use a list of sizes, with -1 for any size")
