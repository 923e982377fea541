"""Turns what `predict` returns into tensors that the gateway will accept."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from anser_handler.datatypes import BF16, BY_DTYPE, BYTES, round_to_bf16
from anser_handler.declarations import Spec, check_name
from anser_handler.failures import HandlerError
from anser_handler.wire import MAX_RANK, MAX_TENSORS, Tensor

# The gateway bounds even the shapes of empty tensors.
MAX_EXTENT = 1 << 48


def convert(result: object, specs: list[Spec] | None) -> list[Tensor]:
    if not isinstance(result, (dict, Mapping)):
        raise HandlerError(f"predict must return a dict of arrays, not {type(result).__name__}")
    if specs is not None:
        return [_declared(spec, result) for spec in specs]
    if not 0 < len(result) <= MAX_TENSORS:
        raise HandlerError(f"predict must return 1 to {MAX_TENSORS} outputs, not {len(result)}")
    arrays = {name: to_array(check_name("output", name), value) for name, value in result.items()}
    return [Tensor(name, BY_DTYPE[array.dtype], array) for name, array in arrays.items()]


def to_array(name: str, value: Any) -> np.ndarray:
    """An array of one of the protocol's types, in which strings are `bytes`."""
    array = value if type(value) is np.ndarray else _from_other(name, value)
    if array.ndim > MAX_RANK or (not array.size and math.prod(filter(None, array.shape)) > MAX_EXTENT):
        raise HandlerError(f"output '{name}' has a shape too large for the protocol")
    kind = array.dtype.kind
    if kind in "OSUT":
        return _from_objects(name, array)
    if kind == "b":
        # A view of other bytes can hold more than 0 and 1.
        return array.view(np.uint8).astype(bool)
    if array.dtype in BY_DTYPE:
        return array
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.newbyteorder() in BY_DTYPE:
        return array.astype(array.dtype.newbyteorder())
    raise HandlerError(f"output '{name}' is of type {array.dtype}, which the protocol cannot carry")


def _from_other(name: str, value: Any) -> np.ndarray:
    if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    if isinstance(value, (str, bytes)):
        return np.array(value, object)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise HandlerError(f"output '{name}' is not a rectangular array: {error}") from None
    # NumPy's own strings lose their trailing NULs, and make text of numbers among them.
    return np.array(value, object) if array.dtype.kind in "SU" else array


def _from_objects(name: str, array: np.ndarray) -> np.ndarray:
    items = array.reshape(-1).tolist()
    if items and all(isinstance(item, (int, float, np.number, np.bool_)) for item in items):
        numbers = np.array(items)
        if numbers.dtype != object:
            return to_array(name, numbers.reshape(array.shape))
    strings = np.empty(len(items), object)
    for index, item in enumerate(items):
        if not isinstance(item, (str, bytes)):
            found = type(item).__name__
            raise HandlerError(f"output '{name}' must hold only numbers or only strings, but holds {found}")
        strings[index] = item.encode() if isinstance(item, str) else item
    return strings.reshape(array.shape)


def _declared(spec: Spec, result: Mapping[str, Any]) -> Tensor:
    if spec.name not in result:
        raise HandlerError(f"predict did not return the declared output '{spec.name}', only {list(result)}")
    array = to_array(spec.name, result[spec.name])
    if not spec.accepts(array.shape):
        found, declared = list(array.shape), list(spec.shape or ())
        raise HandlerError(f"output '{spec.name}' has the shape {found}, but is declared as {declared}")
    if array.dtype != spec.datatype.dtype or spec.datatype is BF16:
        array = _cast(spec, array)
    return Tensor(None, spec.datatype, array)


def _cast(spec: Spec, array: np.ndarray) -> np.ndarray:
    source, target = array.dtype.kind, spec.datatype.dtype
    if not array.size:
        return np.empty(array.shape, target)
    if source != "O" and spec.datatype is not BYTES:
        if spec.datatype is BF16:
            return round_to_bf16(array)
        if target.kind == "f":
            return array.astype(target)
        if source in "biu" and target.kind in "iu":
            limits = np.iinfo(target)
            if int(array.min()) < limits.min or int(array.max()) > limits.max:
                raise HandlerError(f"output '{spec.name}' has a value that does not fit {spec.datatype.name}")
            return array.astype(target)
    found = BY_DTYPE[array.dtype].name
    raise HandlerError(f"output '{spec.name}' is {found}, but is declared as {spec.datatype.name}")
