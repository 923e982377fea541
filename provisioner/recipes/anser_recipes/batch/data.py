"""The files that --data names, as one sequence of rows."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from anser_recipes.batch import json_rows
from anser_recipes.batch.rows import Row, find_column
from anser_recipes.errors import BadInput, listed, no_such_column, quoted
from anser_recipes.job import say
from anser_recipes.source import Source

# How many rows are searched for a column that is to be kept, before the name is taken for a mistake.
_SEARCHED_ROWS = 1000
_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


def _format(file: Path) -> str | None:
    return _FORMATS.get(Path(file.name.lower().removesuffix(".gz")).suffix)


class Data:
    def __init__(self, source: Source) -> None:
        self._files = [it for it in source.files if _format(it)]
        if not self._files:
            raise BadInput(
                f"{quoted(source.files[0].name)} is not named as JSON Lines (.jsonl, .ndjson or .json, "
                "perhaps with .gz) or Parquet (.parquet); save the data as one of those"
            )
        if others := [it.name for it in source.files if not _format(it)]:
            say(f"Left out, as they are neither JSON Lines nor Parquet: {listed(others)}")
        self.format = _format(self._files[0])

    def rows(self, inputs: Collection[str] = (), kept: Collection[str] = ()) -> Iterator[Row]:
        for file in self._files:
            if _format(file) == "parquet":
                from anser_recipes.batch import parquet_rows

                yield from parquet_rows.read(file, inputs, kept)
            else:
                yield from json_rows.read(file)

    def check_columns(self, names: Collection[str]) -> None:
        missing, seen = list(names), dict[str, None]()
        for row in islice(self.rows(inputs=names), _SEARCHED_ROWS if names else 0):
            if isinstance(row.value, dict):
                seen |= dict.fromkeys(row.value)
                if not (missing := [it for it in missing if not find_column(it, row.value)]):
                    return
        if seen:
            raise no_such_column(missing[0], seen)

    def column_types(self) -> dict[str, Any]:
        if self.format != "parquet":
            return {}
        from anser_recipes.batch import parquet_rows

        return parquet_rows.column_types(self._files[0])
