"""Vectors between NumPy and an index's calls, and long lists of them in parts that a server takes."""

import base64
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import params, types
from ._encoding import as_json
from .errors import ApiError

T = TypeVar("T")

Id = str | int
Ids = Sequence[Id] | NDArray[Any]
Metadata = Mapping[str, Any]

VECTORS_PER_WRITE, IDS_PER_DELETION, QUERIES_PER_CALL = 2000, 10_000, 1000
BYTES_PER_CALL = 4 << 20
# A text takes far longer to embed than a vector to store, and this many are billed as one call.
TEXTS_PER_CALL = 256
POSITION = re.compile(r"^(vectors|queries)\[(\d+)\]")


@dataclass(frozen=True, eq=False)
class StoredVector:
    id: str
    vector: NDArray[np.float32]
    metadata: dict[str, Any]
    text: str | None


def stored(item: types.VectorItem) -> StoredVector:
    values = item.vector or np.frombuffer(base64.b64decode(item.vector_base64 or ""), "<f4")
    return StoredVector(item.id, np.array(values, np.float32), item.metadata or {}, item.text)


def encode(vector: ArrayLike) -> str:
    values = np.asarray(vector, "<f4")
    if values.ndim != 1:
        raise ValueError(f"a vector has one axis, but this has the shape {values.shape}")
    return base64.b64encode(values.tobytes()).decode()


def id_of(given: object) -> str:
    if isinstance(given, str | numbers.Integral) and not isinstance(given, bool):
        return str(given)
    raise ValueError(f"the id {given!r} is neither a string nor an integer")


def items(
    ids: Ids,
    vectors: Sequence[ArrayLike] | NDArray[Any] | None,
    texts: Sequence[str | None] | None,
    metadata: Sequence[Metadata | None] | None,
) -> Iterator[params.VectorItem]:
    """Reads each list in its order, never by subscript, which on a pandas series is by label."""
    if vectors is None and texts is None:
        raise TypeError("upsert() needs vectors or texts")
    lists: dict[str, Any] = {"ids": ids, "vectors": vectors, "texts": texts, "metadata": metadata}
    for name, values in lists.items():
        if isinstance(values, str | Mapping):
            raise TypeError(f"{name} must be a list, with an entry for each vector")
        if values is not None and len(values) != len(ids):
            raise ValueError(f"there are {len(ids)} ids, but {name} has {len(values)} entries")
    rows = zip(*([None] * len(ids) if it is None else it for it in lists.values()), strict=True)
    for position, row in enumerate(rows):
        try:
            yield item(*row)
        except (TypeError, ValueError) as error:
            raise ValueError(f"vectors[{position}]: {error}") from None


def item(
    id: object, vector: ArrayLike | None, text: str | None, metadata: Metadata | None
) -> params.VectorItem:
    made: params.VectorItem = {"id": id_of(id)}
    if vector is not None:
        made["vector_base64"] = encode(vector)
    if text is not None:
        made["text"] = text
    if metadata:
        made["metadata"] = metadata
    return made


def search(
    query: str | ArrayLike, k: int | None, filter: Metadata | None, expansion: int | None
) -> params.Search:
    made: params.Search = {"text": query} if isinstance(query, str) else {"vector_base64": encode(query)}
    return made | {"k": k, "filter": filter, "expansion": expansion}


def in_parts(entries: Iterable[T], most: int) -> Iterator[list[T]]:
    if most < 1:
        raise ValueError("a call must take 1 or more")
    part: list[T] = []
    size = texts = 0
    for entry in entries:
        part.append(entry)
        size += len(as_json(entry))
        texts += isinstance(entry, dict) and "vector_base64" not in entry
        if len(part) >= most or size >= BYTES_PER_CALL or texts >= TEXTS_PER_CALL:
            yield part
            part, size, texts = [], 0, 0
    if part:
        yield part


def renumber(error: ApiError, earlier: int) -> None:
    """The server counts from the start of a part, of which the caller knows nothing."""

    def shifted(text: str) -> str:
        return POSITION.sub(lambda found: f"{found[1]}[{earlier + int(found[2])}]", text)

    error.detail, error.field = shifted(error.detail), error.field and shifted(error.field)
    error.args = (error.status, error.detail)
