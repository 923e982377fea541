"""A cell's value as a tensor of a request."""

import json
import math
import re
from base64 import b64encode
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any

from anser_recipes.batch.rows import BadRow
from anser_recipes.errors import quoted

Shape = tuple[int, ...]
VARIABLE = -1
_NUMBERS = (int, float, Decimal)
# Exports write 64-bit integers as text, and strict JSON has no other way to write NaN.
_NUMERAL = re.compile(r"-?\d{1,40}(\.\d+)?([eE][-+]?\d{1,3})?|NaN|-?Infinity")
_USUAL_TYPES: dict[str, set[type]] = {"BYTES": {str}, "BOOL": {bool}}


@dataclass(frozen=True)
class Input:
    """What a model takes. None stands for what it leaves open."""

    name: str
    datatype: str | None = None
    shape: Shape | None = None


@dataclass(frozen=True)
class Layout:
    name: str
    datatype: str
    # With `is_row`, without the first axis, along which rows are joined.
    shape: Shape
    is_row: bool


@dataclass(frozen=True)
class Encoded:
    layout: Layout
    # The values as JSON, without brackets.
    text: str


def encode(wanted: Input, value: Any) -> Encoded:
    shape, values = _flattened(wanted, value)
    datatype = wanted.datatype or _datatype_of(values)
    usual = _USUAL_TYPES.get(datatype, {int} if "INT" in datatype else {int, float})
    if not set(map(type, values)) <= usual:
        values = [it if type(it) in usual else _converted(it, datatype, wanted) for it in values]
    layout = Layout(wanted.name, datatype, *_placed(shape, wanted))
    return Encoded(layout, json.dumps(values, separators=(",", ":"))[1:-1])


def request_body(rows: list[list[Encoded]]) -> bytes:
    """The rows have the same layouts."""
    tensors = []
    for column in zip(*rows, strict=True):
        layout, data = column[0].layout, ",".join(it.text for it in column if it.text)
        shape = (len(rows), *layout.shape) if layout.is_row else layout.shape
        head = json.dumps({"name": layout.name, "datatype": layout.datatype, "shape": shape})
        tensors.append(f'{head[:-1]},"data":[{data}]}}')
    # In JSON, an output's bytes that are not text would be lost.
    return f'{{"inputs":[{",".join(tensors)}],"parameters":{{"binary_data_output":true}}}}'.encode()


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def is_bytes(value: Any) -> bool:
    """Also as TensorFlow Serving writes them, and as Hugging Face's data sets hold pictures and sound."""
    if isinstance(value, dict):
        return isinstance(value.get("b64"), str) or isinstance(value.get("bytes"), bytes)
    return isinstance(value, bytes)


def _flattened(wanted: Input, value: Any) -> tuple[Shape, list[Any]]:
    shape, level = list[int](), [value]
    while level and isinstance(level[0], list):
        if not all(isinstance(it, list) and len(it) == len(level[0]) for it in level):
            raise BadRow(f"the arrays for the input {quoted(wanted.name)} differ in length")
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))
    return tuple(shape), level


def _datatype_of(values: list[Any]) -> str:
    if any(isinstance(it, str | date | time) or is_bytes(it) for it in values):
        return "BYTES"
    types = set(map(type, values))
    return "BOOL" if types == {bool} else "INT64" if types == {int} else "FP32"


def _converted(value: Any, datatype: str, wanted: Input) -> Any:
    if datatype != "BYTES" and isinstance(value, str) and _NUMERAL.fullmatch(value):
        value = Decimal(value)
    if datatype == "BYTES":
        if is_bytes(value):
            raw = value if isinstance(value, bytes) else value.get("bytes")
            return {"b64": b64encode(raw).decode() if isinstance(raw, bytes) else value["b64"]}
        # A table's categories may be missing, or be numbers such as postcodes.
        if value is None or type(value) in (int, Decimal, date, time):
            return "" if value is None else str(value)
    elif datatype == "BOOL":
        if is_number(value) and value in (0, 1):
            return bool(value)
    elif "INT" in datatype:
        if is_number(value) and math.isfinite(value) and value == int(value):
            return int(value)
    elif value is None or is_number(value):
        return math.nan if value is None else float(value)
    shown = "null" if value is None else f"{'the text ' * isinstance(value, str)}{quoted(value)}"
    raise BadRow(f"the input {quoted(wanted.name)} takes {datatype}, not {shown}")


def _placed(given: Shape, wanted: Input) -> tuple[Shape, bool]:
    """The shape to send, and whether it is that of one row."""
    if wanted.shape is None:
        return given, True
    has_rows, row = wanted.shape[:1] in [(VARIABLE,), (1,)], wanted.shape[1:]
    if has_rows and _fits(given, row):
        return given, True
    if _fits(given, wanted.shape):
        return given, False
    # The protocol also writes [-1] for a tensor whose rank the model does not state.
    if wanted.shape == (VARIABLE,):
        return given, True
    target = row if has_rows else wanted.shape
    if not given and _fits(ones := (1,) * len(target), target):
        return ones, has_rows
    if len(given) == 1 and VARIABLE not in target and given[0] == math.prod(target):
        return target, has_rows
    raise BadRow(
        f"the input {quoted(wanted.name)} takes the shape {list(target)} from a row, not {list(given)}"
    )


def _fits(given: Shape, wanted: Shape) -> bool:
    return len(given) == len(wanted) and all(it in (VARIABLE, n) for n, it in zip(given, wanted, strict=True))
