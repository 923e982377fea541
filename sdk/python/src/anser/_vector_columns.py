"""Which of a table's columns is the id, the vector and the text, as for `anser indexes import`."""

import base64
import datetime
import json
import math
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from . import _vectors, params

USUAL_NAMES = {
    "id": ["id", "_id"],
    "vector": ["vector", "vector_base64", "vectors", "embedding", "embeddings", "emb", "values"],
    "text": ["text"],
    "metadata": ["metadata"],
}
# Where pandas keeps the labels of a frame's rows.
PANDAS_INDEX = "__index_level_"


@dataclass(frozen=True)
class Columns:
    id: str | None
    vector: str | None
    text: str | None
    metadata: str | None
    others: list[str]

    @classmethod
    def among(cls, names: list[str], chosen: dict[str, str | None]) -> "Columns":
        others = [it for it in names if not it.startswith(PANDAS_INDEX) or it in chosen.values()]

        def take(role: str) -> str | None:
            name = chosen.get(role)
            wanted = [name.lower()] if name else USUAL_NAMES[role]
            found = (
                [name] if name and name in others else [it for it in others if it.strip().lower() in wanted]
            )
            if len(found) > 1:
                advice = f"; say which with {role}_column" if role in chosen else ""
                raise ValueError(f"both {found[0]!r} and {found[1]!r} could be the {role}{advice}")
            if name and not found:
                raise ValueError(f"the file has no column {name!r}, only {names}")
            return others.pop(others.index(found[0])) if found else None

        columns = cls(take("id"), take("vector"), take("text"), take("metadata"), others)
        if columns.vector is None and columns.text is None:
            raise ValueError(f"the file has only {names}; name its vector_column or text_column")
        return columns

    def item(self, row: dict[Any, Any], default_id: int | None) -> params.VectorItem:
        id, vector, text = row.get(self.id), row.get(self.vector), row.get(self.text)
        if id is None and default_id is None:
            raise ValueError("it has no id; give id_column, row_ids or ids")
        # pandas makes floats of a column of integers that has a gap.
        if isinstance(id, float) and id.is_integer() and abs(id) < 2**53:
            id = int(id)
        if isinstance(vector, str):
            is_list = vector.lstrip().startswith("[")
            vector = json.loads(vector) if is_list else np.frombuffer(base64.b64decode(vector), "<f4")
        fields = _fields(row.get(self.metadata)) | {name: row[name] for name in self.others}
        # A table has every column in every row.
        metadata = {name: _plain(value) for name, value in fields.items() if not _is_gap(value)}
        return _vectors.item(default_id if id is None else _plain(id), vector, text or None, metadata)


def _fields(cell: Any) -> dict[str, Any]:
    if isinstance(cell, str):
        cell = json.loads(cell.strip() or "{}")
    # A Parquet map is read as a list of pairs.
    is_map = isinstance(cell, list) and all(isinstance(it, tuple) for it in cell)
    if not (cell is None or is_map or isinstance(cell, dict)):
        raise ValueError("its column 'metadata' holds no JSON object")
    return dict(cell or {})


def _is_gap(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def _plain(value: object) -> object:
    """A request would take a time with no zone as local, and a file must read the same everywhere."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | uuid.UUID) else value
