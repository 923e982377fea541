"""Writes finished rows in order, and tells the log how the job is doing."""

import time
from typing import Protocol

from anser_recipes.batch.rows import Result
from anser_recipes.job import say

_LOGGED_ERRORS, _PROGRESS_SECONDS = 10, 10


class Writer(Protocol):
    def write(self, results: list[Result], size: int) -> None:
        """`size` is about how many bytes the results take."""

    def close(self) -> None: ...


class Report:
    def __init__(self, writer: Writer) -> None:
        self.rows = self.failed = 0
        self.first_error: str | None = None
        self._writer = writer
        self._not_run: list[Result] = []
        self._started = self._last_said = time.monotonic()

    def add(self, results: list[Result], size: int) -> None:
        """Rows that a stop kept from running are written only to hold the places before an answered one."""
        ready = []
        for result in results:
            if result.outputs is None and (result.error is None or self._not_run):
                self._not_run.append(result)
                continue
            for skipped in self._not_run:
                skipped.error = skipped.error or "the job ended before this row was run"
            ready += [*self._not_run, result]
            self._not_run = []
        self._writer.write(ready, size)
        self.rows += len(ready)
        for result in ready:
            if result.error is not None:
                self._count_failure(result.place, result.error)
        if time.monotonic() - self._last_said >= _PROGRESS_SECONDS:
            self._last_said = time.monotonic()
            say(f"So far {self.summary()}")

    def summary(self) -> str:
        seconds = time.monotonic() - self._started
        return (
            f"{self.rows} rows in {seconds:.1f} s: {self.rows - self.failed} succeeded, {self.failed} failed"
        )

    def _count_failure(self, place: str, error: str) -> None:
        self.failed += 1
        if self.failed <= _LOGGED_ERRORS:
            line = " ".join((error if error.startswith(place) else f"{place}: {error}").splitlines())
            self.first_error = self.first_error or line
            say(f"Failed: {line}".encode(errors="backslashreplace").decode())
