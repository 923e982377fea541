"""Which columns of a table hold numbers, and what those are. Where that is in doubt, the user is asked."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anser_recipes.errors import BadInput
from anser_recipes.options import Tabular
from anser_recipes.table import Batch, Table

# The models compute in 32 bits.
MAX_MAGNITUDE = 1e30
_MARKS = {"point": ".", "comma": ","}
_NUMBER = r"^[-+]?(\d+[{0}]?\d*|[{0}]\d+)([eE][-+]?\d+)?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d?\d?[{0}]\d\d\d$"
# A number with separators, a currency, a per cent sign or an accountant's minus.
_DRESSED_NUMBER = r"^['(+\-−]?\p{Sc}?\pZ?[+\-−]?[.,]?\d[\d.,'’\pZ]*([eE][-+]?\d+)?[%\p{Sc}]?[)\-]?$"


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


@dataclass
class _Reading:
    """How a column's cells look to one who takes this for the decimal mark."""

    mark: str
    numbers: int = 0
    first_other: str | None = None
    first_in_doubt: str | None = None
    shows_mark: bool = False

    def add(self, batch: Batch, column: str, cells: pa.Array, present: np.ndarray) -> None:
        is_number = _matching(cells, _NUMBER.format(self.mark))
        self.numbers += int(is_number.sum())
        if not self.first_other and (others := present & ~is_number).any():
            self.first_other = batch.describe(column, int(others.argmax()))
        if not self.first_other and not self.shows_mark:
            in_doubt = _matching(cells, _MAYBE_THOUSANDS.format(self.mark))
            self.shows_mark = bool((is_number & ~in_doubt & _matching(cells, f"[{self.mark}]")).any())
            if not self.first_in_doubt and in_doubt.any():
                self.first_in_doubt = batch.describe(column, int(in_doubt.argmax()))


@dataclass
class _Survey:
    readings: list[_Reading] = field(default_factory=list)
    present: int = 0
    number_like: int = 0
    is_typed_number: bool = False

    @property
    def best(self) -> _Reading:
        return max(self.readings, key=lambda it: it.numbers)


class Numerals:
    """Reads the table once, to settle which of `candidates` hold numbers and which nothing at all."""

    def __init__(self, table: Table, candidates: Collection[str], options: Tabular) -> None:
        self._missing = pa.array(["", *(it.lower() for it in options.missing)])
        self._is_csv = table.delimiter is not None
        marks = [_MARKS[options.decimal]] if options.decimal else [*_MARKS.values()]
        surveys = {name: _Survey([_Reading(mark) for mark in marks]) for name in candidates}
        for batch in table.batches():
            for name, survey in surveys.items():
                self._add(survey, batch, name)
        self.empty = {name for name, it in surveys.items() if not it.present}
        written = {name: it.best for name, it in surveys.items() if 2 * it.number_like > it.present}
        self.columns = {name for name, it in surveys.items() if it.is_typed_number} | written.keys()
        self._marks = {name: it.mark for name, it in written.items()}
        _refuse_strays(written.values())
        if not options.decimal:
            _refuse_doubt(written.values(), table.delimiter)

    def _add(self, survey: _Survey, batch: Batch, name: str) -> None:
        if not self._is_csv:
            kind = batch.cells[name].type
            survey.is_typed_number = any(
                is_kind(kind) for is_kind in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
            )
            survey.present += len(batch) - batch.cells[name].null_count
            return
        cells = batch.text(name)
        present = ~self._is_missing(cells).to_numpy(zero_copy_only=False)
        survey.present += int(present.sum())
        survey.number_like += int(_matching(cells, _DRESSED_NUMBER).sum())
        for reading in survey.readings:
            reading.add(batch, name, cells, present)

    def _is_missing(self, cells: pa.Array) -> pa.Array:
        return pc.is_in(pc.utf8_lower(cells), self._missing)

    def read(self, batch: Batch, name: str) -> np.ndarray:
        """With NaN for what is missing."""
        cells = batch.cells[name]
        if self._is_csv:
            cells = batch.text(name)
            cells = pc.if_else(
                self._is_missing(cells), None, pc.replace_substring(cells, self._marks[name], ".")
            )
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
            raise BadInput(f"{batch.describe(name, int(huge.argmax()))}, which is beyond {MAX_MAGNITUDE:g}")
        return numbers


def _refuse_strays(readings: Collection[_Reading]) -> None:
    for reading in readings:
        if reading.first_other:
            raise BadInput(
                f"{reading.first_other}, which otherwise holds numbers; write them without units or "
                "thousands separators, add the value to the option missing, or the column to categorical"
            )


def _refuse_doubt(readings: Collection[_Reading], delimiter: str | None) -> None:
    shown = {it.mark for it in readings if it.shows_mark}
    # Semicolons are what spreadsheets write where a point separates thousands.
    trusted = shown or (set() if delimiter == ";" else {"."})
    for reading in readings:
        if reading.first_in_doubt and not reading.shows_mark and trusted != {reading.mark}:
            raise BadInput(
                f"{reading.first_in_doubt}, where {reading.mark!r} may separate thousands; "
                "if so remove it, and if not set the option decimal to point or comma"
            )
