"""Which columns of a row go to which inputs of a model."""

from collections.abc import Collection
from typing import Any

from anser_recipes.batch.inputs import VARIABLE, Input, is_bytes, is_number
from anser_recipes.batch.rows import BadRow, find_column
from anser_recipes.errors import listed, quoted
from anser_recipes.job import say


class Columns:
    """By name, if the names match. Otherwise the first row that can settles it for a model's only input."""

    def __init__(self, inputs: list[Input] | None) -> None:
        self._inputs = inputs
        self._stand_ins: list[str] | None = None

    def assign(self, row: Any, kept: Collection[str]) -> list[tuple[Input, Any]]:
        pairs = self._pairs(row, kept)
        if all(value is None for _, value in pairs):
            raise BadRow("the row has no value for any input")
        return pairs

    def _pairs(self, row: Any, kept: Collection[str]) -> list[tuple[Input, Any]]:
        if not isinstance(row, dict) or (len(row) == 1 and "b64" in row):
            if self._inputs is not None and len(self._inputs) != 1:
                raise BadRow(f"the row must be an object with {listed(it.name for it in self._inputs)}")
            return [(self._inputs[0] if self._inputs else Input("input"), row)]
        free = {name: value for name, value in row.items() if name not in kept} or row
        if self._inputs is None:
            return [(Input(name), value) for name, value in free.items()]
        if len(self._inputs) == 1 and not find_column(self._inputs[0].name, row):
            return [(self._inputs[0], self._stood_in(self._inputs[0], row, free))]
        pairs = [(it, _cell(row, it.name)) for it in self._inputs]
        self._stand_ins = self._stand_ins or []
        return pairs

    def _stood_in(self, only: Input, row: dict[str, Any], free: dict[str, Any]) -> Any:
        if self._stand_ins is None and (found := _stand_ins(only, free)):
            self._stand_ins = found
            say(f"The input {quoted(only.name)} is read from {listed(found)}")
        if self._stand_ins is None:
            raise BadRow(
                f"it is not clear which of {listed(row)} is for the input {quoted(only.name)} "
                f"({only.datatype} {list(only.shape or [])}); "
                "give the column that name, or set the others aside with --keep"
            )
        values = [_cell(row, it) for it in self._stand_ins or [only.name]]
        return values if len(values) > 1 and any(it is not None for it in values) else values[0]


def _cell(row: dict[str, Any], name: str) -> Any:
    if (column := find_column(name, row)) is None:
        raise BadRow(f"the row has no column {quoted(name)}; it has {listed(row) or 'none'}")
    return row[column]


def _stand_ins(only: Input, row: dict[str, Any]) -> list[str]:
    """The one column that suits the input, or a column for each of its numbers."""
    if len(row) == 1:
        return list(row)
    if only.datatype == "BYTES":
        texts = [name for name, it in row.items() if isinstance(it, str | list | None) or is_bytes(it)]
        return texts if len(texts) == 1 else []
    arrays = [name for name, it in row.items() if isinstance(it, list)]
    numbers = [name for name, it in row.items() if it is None or it == "NaN" or is_number(it)]
    width = (only.shape or (VARIABLE,))[1:] or (1,)
    if arrays:
        return arrays if len(arrays) == 1 else []
    return numbers if width in [(len(numbers),), (VARIABLE,)] else []
