"""Vector indexes, with NumPy arrays and with lists of any length."""

import builtins
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray
from typing_extensions import Unpack

from .. import _async_tools as tools
from .. import _vector_files, _vectors, params, types
from .._retries import Outage
from .._upload import Progress
from .._vectors import Id, Ids, Metadata, StoredVector
from ..errors import AnserError, ApiError, IndexFailedError
from .api import AsyncApi

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.1, 2.0
VECTORS_PER_PAGE = 1000


class AsyncIndexes:
    """A client's `indexes`. Each `progress` is called with the vectors done so far and the vectors in all."""

    def __init__(self, api: AsyncApi) -> None:
        self._api = api

    async def create(self, **fields: Unpack[params.NewIndex]) -> types.Index:
        """It needs a `name`, and a `dimension` or an `embeddings_endpoint`."""
        return await self._api.create_index(**fields)

    def list(self) -> AsyncIterator[types.Index]:
        return self._api.list_indexes()

    async def get(self, index: str, /) -> types.Index:
        return await self._api.get_index(index)

    async def update(self, index: str, /, **fields: Unpack[params.IndexChange]) -> types.Index:
        """Change how an index scales, or its labels."""
        return await self._api.update_index(index, **fields)

    async def rebuild(self, index: str, /) -> types.Index:
        """Begin to make the graph anew. The old one answers until `wait` would return."""
        return await self._api.rebuild_index(index)

    async def delete(self, index: str, /) -> None:
        """Delete an index and all its vectors."""
        await self._api.delete_index(index)

    async def wait(self, index: str, /, *, timeout: float | None = None) -> types.Index:
        """Return an index once it is ready, or idle, as waiting does not wake it.

        Raises `IndexFailedError` if no replica can start, and `TimeoutError` after `timeout` seconds.
        """
        outage, pause, began = Outage(), FIRST_POLL_SECONDS, time.monotonic()
        while True:
            try:
                found = await self.get(index)
            except AnserError as error:
                seconds = outage.wait_after(error)
            else:
                if found.state == "failed":
                    raise IndexFailedError(found)
                if found.state in ("ready", "idle"):
                    return found
                outage.end()
                seconds, pause = pause, min(pause * 1.25, LONGEST_POLL_SECONDS)
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"the index {index} is not ready after {timeout} s")
            await tools.sleep(seconds)

    async def upsert(
        self,
        index: str,
        /,
        ids: Ids,
        vectors: Sequence[ArrayLike] | NDArray[Any] | None = None,
        *,
        texts: Sequence[str | None] | None = None,
        metadata: Sequence[Metadata | None] | None = None,
        vectors_per_write: int = _vectors.VECTORS_PER_WRITE,
        progress: Progress | None = None,
    ) -> int:
        """Add or replace vectors, in as many writes as they need, and return how many were sent.

        If a write fails, those before it stay, and the error's `written` counts their vectors.

        Args:
            ids: Strings, or integers, which are stored as strings.
            vectors: A row for each id.
            texts: Without `vectors`, the index's endpoint embeds them. Beside those, they are only stored.
        """
        items = _vectors.items(ids, vectors, texts, metadata)
        return await self._write(index, items, len(ids), vectors_per_write, progress)

    async def get_vector(self, index: str, id: Id, /) -> StoredVector:
        return _vectors.stored(await self._api.get_vector(index, _vectors.id_of(id)))

    async def vectors(self, index: str, /) -> AsyncIterator[StoredVector]:
        """Yield them all, in the order of their ids."""
        async for item in self._api.list_vectors(index, base64=True, page_size=VECTORS_PER_PAGE):
            yield _vectors.stored(item)

    async def delete_vectors(self, index: str, ids: Ids, /) -> int:
        """Return how many of them there were."""
        deleted, names = 0, [ids] if isinstance(ids, str) else [_vectors.id_of(it) for it in ids]
        for part in _vectors.in_parts(names, _vectors.IDS_PER_DELETION):
            reply = await self._api.delete_vectors(index, ids=part)
            deleted += reply.count
        return deleted

    async def search(
        self,
        index: str,
        query: str | ArrayLike,
        /,
        *,
        k: int | None = None,
        filter: Metadata | None = None,
        expansion: int | None = None,
    ) -> builtins.list[types.SearchHit]:
        """Find the `k` nearest to a vector or a text. What may have been billed is never repeated."""
        reply = await self._api.search_index(index, **_vectors.search(query, k, filter, expansion))
        return reply.items

    async def search_batch(
        self,
        index: str,
        queries: Sequence[str | ArrayLike] | NDArray[Any],
        /,
        *,
        k: int | None = None,
        filter: Metadata | None = None,
        expansion: int | None = None,
        queries_per_call: int = _vectors.QUERIES_PER_CALL,
    ) -> builtins.list[builtins.list[types.SearchHit]]:
        """As `search`, for each text or row. `queries_per_call` must be within any rate limit's burst."""
        if isinstance(queries, str):
            raise TypeError("search_batch() takes a list; search() takes one text")
        results: builtins.list[builtins.list[types.SearchHit]] = []
        searches = (_vectors.search(it, k, filter, expansion) for it in queries)
        parts = _vectors.in_parts(searches, queries_per_call)
        while part := await tools.to_thread(next, parts, None):
            try:
                reply = await self._api.search_index_batch(index, queries=part)
            except ApiError as error:
                _vectors.renumber(error, len(results))
                raise
            results += [it.items for it in reply.results]
        return results

    async def import_file(
        self,
        index: str,
        path: str | os.PathLike[str],
        /,
        *,
        ids: Ids | str | os.PathLike[str] | None = None,
        row_ids: bool = False,
        id_column: str | None = None,
        vector_column: str | None = None,
        text_column: str | None = None,
        vectors_per_write: int = _vectors.VECTORS_PER_WRITE,
        progress: Progress | None = None,
    ) -> int:
        """Write the rows of a .npy or Parquet file, as `upsert` does. Other columns become metadata.

        Args:
            ids: One for each row, or a text file with one on each line. By default an array's rows
                are numbered from 0.
            row_ids: Give a table's row that has no id its number, from 0.
        """
        chosen = {"id": id_column, "vector": vector_column, "text": text_column}
        given = Path(ids) if isinstance(ids, str | os.PathLike) else ids
        count, items = await tools.to_thread(_vector_files.read, Path(path), given, row_ids, chosen)
        return await self._write(index, items, count, vectors_per_write, progress)

    async def export_file(
        self, index: str, path: str | os.PathLike[str], /, *, progress: Progress | None = None
    ) -> int:
        """Save an index as .parquet, or its vectors as .npy with a .ids.txt beside it. Return how many."""
        found, saved = await self.get(index), 0
        with _vector_files.writing(Path(path), found.dimension) as write:
            async for page in self._pages(index):
                await tools.to_thread(write, page)
                saved += len(page)
                if progress:
                    progress(saved, max(saved, found.count))
        return saved

    async def _pages(self, index: str) -> AsyncIterator[Sequence[StoredVector]]:
        page = []
        async for vector in self.vectors(index):
            page.append(vector)
            if len(page) == VECTORS_PER_PAGE:
                yield page
                page = []
        if page:
            yield page

    async def _write(
        self, index: str, items: Iterator[params.VectorItem], total: int, most: int, progress: Progress | None
    ) -> int:
        written, parts = 0, _vectors.in_parts(items, most)
        while part := await tools.to_thread(next, parts, None):
            try:
                await self._api.write_vectors(index, vectors=part)
            except AnserError as error:
                error.written = written
                if isinstance(error, ApiError):
                    _vectors.renumber(error, written)
                raise
            written += len(part)
            if progress:
                progress(written, total)
        return written
