"""CSV or Parquet files as one table, which is read in batches as often as needed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from anser_recipes.csv_file import CsvFile
from anser_recipes.errors import BadInput, listed, no_such_column, quoted
from anser_recipes.job import Job, say
from anser_recipes.options import Tables

MAX_COLUMNS = 10_000
_CELLS_IN_A_BATCH = 1 << 20


@dataclass(frozen=True)
class Batch:
    cells: dict[str, pa.Array]
    file: Path
    row_numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.row_numbers)

    def where(self, wanted: np.ndarray) -> "Batch":
        mask = pa.array(wanted)
        return Batch(
            {name: it.filter(mask) for name, it in self.cells.items()}, self.file, self.row_numbers[wanted]
        )

    def text(self, column: str) -> pa.Array:
        """Trimmed, and empty where it is missing."""
        try:
            return pc.utf8_trim_whitespace(self.cells[column].cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            kind = self.cells[column].type
            raise BadInput(f"the column {quoted(column)} holds {kind}, not numbers or text") from None

    def describe(self, column: str, row: int) -> str:
        value, number = self.cells[column][row].as_py(), self.row_numbers[row]
        return f"row {number} of {self.file.name} has {quoted(value)} in the column {quoted(column)}"


class ParquetFile:
    delimiter, first_row_number, skipped = None, 1, frozenset[int]()

    def __init__(self, path: Path) -> None:
        self._path = path
        self.names: list[str] = parquet.read_schema(path).names

    def batches(self) -> Iterator[pa.RecordBatch]:
        with parquet.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield from file.iter_batches(_CELLS_IN_A_BATCH // len(self.names))


class Table:
    """Without its unnamed columns, and the rows that have no target: blank ones, and notes below the data."""

    def __init__(self, job: Job, options: Tables) -> None:
        kind = options.format or job.data.format()
        if kind not in ("csv", "parquet"):
            raise BadInput(f"this recipe reads CSV and Parquet, not {kind}")
        if not job.target:
            raise BadInput("name the column to predict with --target")
        self._encoding, self._has_been_read = options.encoding, False
        self._files: dict[Path, CsvFile | ParquetFile] = {}
        for path in job.data.files:
            with self._reading(path):
                self._files[path] = CsvFile(path, job.target, options) if kind == "csv" else ParquetFile(path)
        (first_path, first), *others = self._files.items()
        self.delimiter, self.columns = first.delimiter, _named(first.names)
        for path, other in others:
            if differing := sorted(set(_named(other.names)) ^ set(self.columns)):
                raise BadInput(f"{first_path.name} and {path.name} do not both have {listed(differing)}")
        self.target = self.column(job.target)

    def column(self, name: str) -> str:
        """The table's own spelling of a name."""
        alike = [it for it in self.columns if it.casefold() == name.casefold()]
        if name in alike or len(alike) == 1:
            return name if name in alike else alike[0]
        raise no_such_column(name, self.columns)

    def batches(self) -> Iterator[Batch]:
        without_target = 0
        for path, file in self._files.items():
            numbers = (it for it in count(file.first_row_number) if it not in file.skipped)
            with self._reading(path):
                for read in file.batches():
                    cells = dict(zip(map(str.strip, file.names), read.columns, strict=True))
                    batch = Batch(cells, path, np.fromiter(numbers, int, len(read)))
                    has_target = pc.not_equal(batch.text(self.target), "").to_numpy(zero_copy_only=False)
                    without_target += int((~has_target).sum())
                    if has_target.any():
                        yield batch if has_target.all() else batch.where(has_target)
            without_target += len(file.skipped)
        if without_target and not self._has_been_read:
            say(f"Rows left out, as they are blank or have no {quoted(self.target)}: {without_target}")
        self._has_been_read = True

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, OSError, pa.ArrowException) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise not_in_encoding(path, self._encoding) from None
            raise BadInput(f"cannot read {path.name}: {error}") from None


def not_in_encoding(path: Path, encoding: str) -> BadInput:
    return BadInput(
        f"{path.name} is not {encoding} text; set the option encoding, such as to utf-16 or cp1252"
    )


def _named(names: list[str]) -> list[str]:
    # pandas writes its index under no name to CSV, and under this one to Parquet.
    named = [it.strip() for it in names if it.strip() and not it.startswith("__index_level_")]
    if len(names) > MAX_COLUMNS:
        raise BadInput(f"the table has {len(names)} columns, and may have {MAX_COLUMNS}")
    if repeated := [name for name, times in Counter(named).items() if times > 1]:
        raise BadInput(f"several columns are named {listed(repeated)}")
    return named
