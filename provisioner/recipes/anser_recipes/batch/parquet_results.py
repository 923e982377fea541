"""Results as Parquet. A column's type may only show in later rows, and the file is then written again."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from anser_recipes.batch.chat import Verbatim
from anser_recipes.batch.json_results import as_json
from anser_recipes.batch.outputs import Output
from anser_recipes.batch.rows import Result, find_column

_GROUP_ROWS, _GROUP_BYTES = 65_536, 16 << 20
_MISMATCH = (pa.ArrowException, TypeError, ValueError, OverflowError)
# Few readers know 16-bit floats.
_ALIASES = {"FP16": "float32", "BF16": "float32", "FP32": "float32", "FP64": "float64"}


class ParquetResults:
    def __init__(self, path: Path, data_types: Mapping[str, pa.DataType]) -> None:
        self._path, self._data_types = path, data_types
        self._writer: parquet.ParquetWriter | None = None
        self._waiting: list[Result] = []
        self._waiting_bytes = 0

    def write(self, results: list[Result], size: int) -> None:
        self._waiting += results
        self._waiting_bytes += size
        if len(self._waiting) >= _GROUP_ROWS or self._waiting_bytes >= _GROUP_BYTES:
            self._write_group()

    def close(self) -> None:
        if self._waiting or not self._writer:
            self._write_group()
        if self._writer:
            self._writer.close()

    def _write_group(self) -> None:
        rows = [it.cells() for it in self._waiting]
        kept = {name for it in self._waiting for name in it.kept}
        names = dict.fromkeys(name for row in rows for name in row if name != "error")
        columns = {it: _column([row.get(it) for row in rows], self._data_type(it, kept)) for it in names}
        table = pa.table(columns | {"error": _as_text([row.get("error") for row in rows])})
        self._waiting, self._waiting_bytes = [], 0
        if not self._writer:
            self._writer = parquet.ParquetWriter(self._path, table.schema)
        elif (schema := _covering(self._writer.schema, table.schema)) != self._writer.schema:
            self._writer.close()
            earlier = self._path.rename(self._path.with_suffix(".earlier"))
            self._writer = parquet.ParquetWriter(self._path, schema)
            with parquet.ParquetFile(earlier) as file:
                for group in range(file.num_row_groups):
                    self._writer.write_table(_conformed(file.read_row_group(group), schema))
            earlier.unlink()
        self._writer.write_table(_conformed(table, self._writer.schema))

    def _data_type(self, name: str, kept: set[str]) -> pa.DataType | None:
        return self._data_types.get(find_column(name, self._data_types) or "") if name in kept else None


def _column(cells: list[Any], data_type: pa.DataType | None) -> pa.Array:
    kinds = {(it.datatype, len(it.shape)) for it in cells if isinstance(it, Output)}
    if any(isinstance(it, Verbatim) for it in cells):
        return _as_text(cells)
    values = [it.value() if isinstance(it, Output) else it for it in cells]
    with suppress(*_MISMATCH):
        if data_type is not None and pa.types.is_timestamp(data_type):
            return pa.array(values, pa.string()).cast(data_type)
        column = pa.array(values, _output_type(*kinds.pop()) if len(kinds) == 1 else data_type)
        # Parquet cannot hold an object that has no fields.
        if "struct<>" not in str(column.type):
            return column
    return _as_text(values)


def _output_type(datatype: str, rank: int) -> pa.DataType | None:
    """Whether BYTES are text shows in their values."""
    if datatype == "BYTES":
        return None
    element = pa.type_for_alias(_ALIASES.get(datatype, datatype.lower()))
    for _ in range(rank):
        element = pa.list_(element)
    return element


def _as_text(values: list[Any]) -> pa.Array:
    """For values that have no type in common."""
    texts = (it if it is None or isinstance(it, str) else as_json(it) for it in values)
    return pa.array([it and it.encode(errors="backslashreplace") for it in texts], pa.string())


def _covering(old: pa.Schema, new: pa.Schema) -> pa.Schema:
    fields = {}
    for name in sorted(dict.fromkeys(old.names + new.names), key=lambda it: it == "error"):
        both = [pa.schema([it.field(name)]) for it in (old, new) if name in it.names]
        try:
            fields[name] = pa.unify_schemas(both, promote_options="permissive").field(0).type
        except _MISMATCH:
            fields[name] = pa.string()
    return pa.schema(fields)


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    def conformed(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name not in table.column_names:
            return pa.nulls(len(table), field.type)
        if (column := table[field.name]).type != field.type and field.type == pa.string():
            return _as_text(column.to_pylist())
        return column.cast(field.type, safe=False)

    return pa.table(list(map(conformed, schema)), schema)
