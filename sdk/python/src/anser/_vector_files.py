"""Vectors in NumPy's and Parquet's files, laid out as `anser indexes` reads and writes them."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from . import _vectors, params
from ._vector_columns import Columns
from ._vectors import Ids, StoredVector

Items = Iterator[params.VectorItem]
Write = Callable[[Sequence[StoredVector]], None]

ROWS_AT_ONCE = 1000


def read(
    path: Path, ids: Ids | Path | None, row_ids: bool, chosen: dict[str, str | None]
) -> tuple[int, Items]:
    """How many rows there are, and their items, which are read as they are asked for."""
    with path.open("rb") as file:
        start = file.read(6)
    if start == np.lib.format.MAGIC_PREFIX:
        count, items = _read_array(path)
    elif start.startswith(b"PAR1"):
        count, items = _read_table(path, row_ids or ids is not None, chosen)
    else:
        raise ValueError(f"{path} is neither a .npy file nor Parquet")
    if ids is None:
        return count, items
    if isinstance(ids, Path):
        ids = [it for it in ids.read_text("utf-8-sig").split("\n") if it.strip()]
    if len(ids) != count:
        raise ValueError(f"{path} has {count} rows, but there are {len(ids)} ids")
    return count, (item | {"id": _vectors.id_of(id)} for item, id in zip(items, ids, strict=True))


def _read_array(path: Path) -> tuple[int, Items]:
    array = np.load(path, mmap_mode="r")
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise ValueError(
            f"{path} has {array.dtype} of the shape {array.shape}, not a row of numbers for each vector"
        )
    return len(array), _vectors.items(range(len(array)), array, None, None)


def _read_table(path: Path, numbers_rows: bool, chosen: dict[str, str | None]) -> tuple[int, Items]:
    parquet = _pyarrow().parquet
    columns = Columns.among(parquet.read_schema(path).names, chosen)

    def items() -> Items:
        with parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(ROWS_AT_ONCE) for row in batch.to_pylist())
            for number, row in enumerate(rows):
                try:
                    yield columns.item(row, number if numbers_rows else None)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"row {number} of {path}: {error}") from None

    return parquet.read_metadata(path).num_rows, items()


@contextmanager
def writing(path: Path, dimension: int) -> Iterator[Write]:
    """The file appears only when it is whole."""
    kind = path.suffix.lower()
    if kind not in (".npy", ".parquet"):
        raise ValueError("the file's name must end in .parquet or .npy")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        with _writing_array(draft, dimension) if kind == ".npy" else _writing_table(draft) as write:
            yield write
        for file in [*Path(scratch).iterdir()]:
            file.replace(path.with_name(file.name))


@contextmanager
def _writing_array(path: Path, dimension: int) -> Iterator[Write]:
    with path.open("wb") as file, path.with_suffix(".ids.txt").open("wb") as ids:

        def write_header(count: int) -> None:
            """NumPy pads it, so that it has one length for any count."""
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, dimension)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        def write(vectors: Sequence[StoredVector]) -> None:
            file.writelines(it.vector.astype("<f4").tobytes() for it in vectors)
            ids.writelines(f"{it.id}\n".encode() for it in vectors)

        write_header(0)
        start = file.tell()
        yield write
        write_header((file.tell() - start) // (4 * dimension))


@contextmanager
def _writing_table(path: Path) -> Iterator[Write]:
    arrow = _pyarrow()
    string, floats = arrow.string(), arrow.list_(arrow.float32())
    schema = arrow.schema({"id": string, "vector": floats, "text": string, "metadata": string})
    with arrow.parquet.ParquetWriter(path, schema) as file:

        def write(vectors: Sequence[StoredVector]) -> None:
            rows = [vars(it) | {"metadata": json.dumps(it.metadata, ensure_ascii=False)} for it in vectors]
            file.write_table(arrow.Table.from_pylist(rows, schema))

        yield write


def _pyarrow() -> Any:
    try:
        import_module("pyarrow.parquet")
    except ImportError as error:
        raise ImportError("a Parquet file needs pyarrow; run: pip install pyarrow") from error
    return import_module("pyarrow")
