"""A CSV file's cells, as text. Its header is the first line that names the target."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from anser_recipes.errors import BadInput, no_such_column, quoted
from anser_recipes.options import Tables

MAX_LINES_ABOVE_HEADER = 50
MAX_ROW_BYTES = 4 << 20
_DELIMITER = "[,;\t|]"


class CsvFile:
    def __init__(self, path: Path, target: str, options: Tables) -> None:
        self._path, self._encoding = path, options.encoding
        # The numbers of the rows that `batches` has left out.
        self.skipped: set[int] = set()
        lines_above, self.delimiter = self._find_header(target, options.skip_rows)
        self._lines_above, self.first_row_number = lines_above, lines_above + 2
        with self._open() as reader:
            self.names: list[str] = reader.schema.names

    def batches(self) -> Iterator[pa.RecordBatch]:
        last_cell = ""
        with self._open() as reader:
            for batch in filter(len, reader):
                last_cell = batch.columns[-1][-1].as_py()
                yield batch
        # The reader takes the end of the file for a closing quotation mark.
        if self.delimiter in last_cell and last_cell.endswith("\n"):
            raise BadInput(f"{self._path.name} never closes the quotation mark before {quoted(last_cell)}")

    def _find_header(self, target: str, skipped: int) -> tuple[int, str]:
        try:
            text = io.TextIOWrapper(pa.input_stream(self._path), self._encoding)
        except LookupError:
            raise BadInput(f"there is no encoding {quoted(self._encoding)}") from None
        with text:
            every = iter(lambda: text.readline(MAX_ROW_BYTES), "")
            lines = [
                it.lstrip("\ufeff") for it in islice(every, skipped, skipped + MAX_LINES_ABOVE_HEADER + 1)
            ]
        if not "".join(lines).strip():
            raise BadInput(f"{self._path.name} is empty")
        name = rf'[ \xa0]*"?[ \xa0]*{re.escape(target)}[ \xa0]*"?[ \xa0]*'
        cell = re.compile(f"^{name}({_DELIMITER})|({_DELIMITER}){name}(?:\\2|$)", re.IGNORECASE)
        for number, line in enumerate(lines, skipped):
            if found := cell.search(line):
                return number, found[1] or found[2]
        rows = ([it.strip().strip('"') for it in re.split(_DELIMITER, line)] for line in lines)
        wordiest = max(rows, key=lambda cells: sum(any(map(str.isalpha, it)) for it in cells))
        if [it.casefold() for it in wordiest] == [target.casefold()]:
            raise BadInput(f"{self._path.name} has no column but the target")
        raise no_such_column(target, wordiest)

    def _on_uneven_row(self, row: csv.InvalidRow) -> str:
        """A lone cell is a note, or just spaces, unless an open quote has swallowed lines."""
        if row.actual_columns > 1 or "\n" in row.text:
            return "error"
        self.skipped.add(row.number)
        return "skip"

    def _open(self) -> csv.CSVStreamingReader:
        return csv.open_csv(
            self._path,
            csv.ReadOptions(
                skip_rows=self._lines_above,
                encoding=self._encoding,
                block_size=MAX_ROW_BYTES,
                # With threads, its errors lack the row's number.
                use_threads=False,
            ),
            csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                # So that rows keep their numbers.
                ignore_empty_lines=False,
                invalid_row_handler=self._on_uneven_row,
            ),
            csv.ConvertOptions(default_column_type=pa.string()),
        )
