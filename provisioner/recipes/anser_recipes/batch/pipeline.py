"""Keeps every connection busy, with a bounded number of rows between the reader and the writer."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from anser_recipes.batch.gateway import CONNECTIONS, Gateway, Stopped
from anser_recipes.batch.report import Report
from anser_recipes.batch.rows import BadRow, Result, Row, find_column
from anser_recipes.batch.task import Item, Task

_REQUEST_BYTES = 4 << 20
# Far more than the connections, so that one slow request does not leave the others idle.
_MAX_PARCELS, _MAX_ROWS, _MAX_BYTES = 64 * CONNECTIONS, 65_536, 128 << 20


@dataclass
class _Parcel:
    """Consecutive rows, which go in one request if they are alike."""

    results: list[Result] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    size: int = 0


class Pipeline:
    def __init__(self, gateway: Gateway, task: Task, report: Report, keep: list[str], rows_per_request: int):
        self._gateway, self._task, self._report, self._keep = gateway, task, report, keep
        self._rows_per_request = rows_per_request
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        self._under_way: deque[tuple[_Parcel, Future[int]]] = deque()
        self._rows_under_way = self._bytes_under_way = 0
        self._reply_bytes_per_row: int | None = None

    def run(self, rows: Iterable[Row]) -> None:
        """If reading fails, the rows before that are still run and written."""
        parcel = _Parcel()
        try:
            for row in rows:
                if self._gateway.stop_cause:
                    break
                self._add(row, parcel)
                if self._is_full(parcel):
                    full, parcel = parcel, _Parcel()
                    self._send(full)
        finally:
            self._send(parcel)
            while self._under_way:
                self._finish_oldest()

    def _add(self, row: Row, parcel: _Parcel) -> None:
        cells = row.value if isinstance(row.value, dict) else {}
        columns = {it: find_column(it, cells) for it in self._keep}
        columns |= {it: it for it in self._task.also_kept if it in cells}
        kept = {name: None if column is None else cells[column] for name, column in columns.items()}
        parcel.results.append(result := Result(row.place, kept, error=row.error))
        parcel.size += len(repr(kept))
        if row.error is None:
            try:
                parcel.items.append(
                    self._task.prepare(result, row.value, {it for it in columns.values() if it})
                )
                parcel.size += parcel.items[-1].size + (self._reply_bytes_per_row or 0)
            except BadRow as error:
                result.error = str(error)

    def _is_full(self, parcel: _Parcel) -> bool:
        # The first row goes alone: its reply shows how many fit in memory.
        joins = self._task.can_join_rows and self._reply_bytes_per_row is not None
        rows = self._rows_per_request if joins else 1
        return len(parcel.results) >= rows or parcel.size >= _REQUEST_BYTES

    def _send(self, parcel: _Parcel) -> None:
        self._under_way.append((parcel, self._pool.submit(self._run, parcel.items)))
        self._rows_under_way += len(parcel.results)
        self._bytes_under_way += parcel.size
        while self._under_way and (self._under_way[0][1].done() or self._is_crowded()):
            self._finish_oldest()

    def _is_crowded(self) -> bool:
        if self._reply_bytes_per_row is None:
            return self._task.can_join_rows or len(self._under_way) >= CONNECTIONS
        has_many = len(self._under_way) >= _MAX_PARCELS or self._bytes_under_way >= _MAX_BYTES
        return has_many or (self._rows_under_way >= _MAX_ROWS and len(self._under_way) > CONNECTIONS)

    def _run(self, items: list[Item]) -> int:
        with suppress(Stopped):
            return self._task.run(items)
        return 0

    def _finish_oldest(self) -> None:
        parcel, reply = self._under_way.popleft()
        reply_bytes = reply.result()
        if parcel.items:
            self._reply_bytes_per_row = reply_bytes // len(parcel.items) or self._reply_bytes_per_row or 0
        self._rows_under_way -= len(parcel.results)
        self._bytes_under_way -= parcel.size
        self._report.add(parcel.results, parcel.size)
