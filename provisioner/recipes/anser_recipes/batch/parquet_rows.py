"""Rows from a Parquet file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from anser_recipes.batch.rows import Row, find_column
from anser_recipes.errors import BadInput, quoted

_BYTES_AT_ONCE, _ROWS_AT_ONCE = 4 << 20, 1024


def column_types(path: Path) -> dict[str, pa.DataType]:
    with _reading(path.name):
        return {it.name: it.type for it in parquet.read_schema(path)}


def read(path: Path, inputs: Collection[str], kept: Collection[str]) -> Iterator[Row]:
    """If the file has a column for each of `inputs`, only those and `kept` are read."""
    names, numbers = column_types(path), count(1)
    wanted = {find_column(it, names) for it in [*inputs, *kept]}
    suffices = inputs and all(find_column(it, names) for it in inputs)
    # pandas writes its index as a column.
    columns = [it for it in names if it in wanted or not (suffices or it.startswith("__index_level_"))]
    with _reading(path.name), parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        for group in range(file.num_row_groups):
            size = file.metadata.row_group(group)
            rows = _BYTES_AT_ONCE * size.num_rows // max(size.total_byte_size, 1)
            for batch in file.iter_batches(min(max(rows, 1), _ROWS_AT_ONCE), [group], columns):
                for cells in zip(*(_values(batch[it], it, path) for it in columns), strict=True):
                    yield Row(f"row {next(numbers)} of {path.name}", dict(zip(columns, cells, strict=True)))


def _values(column: pa.Array, name: str, path: Path) -> list[Any]:
    with _reading(f"the column {quoted(name)} of {path.name}"):
        # As text, because Python's times lack nanoseconds and the image may lack time zones.
        if pa.types.is_timestamp(column.type):
            text = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
            text = pc.replace_substring(text, " ", "T")
            column = pc.binary_join_element_wise(text, "Z", "") if column.type.tz else text
        values: list[Any] = column.to_pylist()
        return values


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        raise BadInput(f"cannot read {what}: {error}") from None
