"""Whether a call that has failed is made again, and when."""

import random
import time

import httpx2

from ._call import Call
from .errors import AnserError, ApiError, TransportError

FIRST_WAIT = 0.5
LONGEST_BACKOFF = 8.0
# A caller would rather hear of a longer wait than sit through it.
LONGEST_RETRY_AFTER = 60.0
# How long the server may be away from one who waits for a job.
PATIENCE = 300.0

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class CutShortError(TransportError):
    """A download had begun, and has broken off."""


def is_passing(error: AnserError) -> bool:
    if isinstance(error, ApiError):
        return error.status in (408, 429, 502, 503, 504) or error.code == "request_in_progress"
    return isinstance(error.__cause__, httpx2.TransportError)


def did_nothing(error: AnserError) -> bool:
    if isinstance(error, ApiError):
        # Not 503: a proxy also says that when it loses the server in the middle of a call.
        return error.status in (408, 429)
    return isinstance(error.__cause__, NEVER_SENT)


def backoff(failures: int, error: AnserError) -> float:
    asked = error.retry_after if isinstance(error, ApiError) else None
    longest = min(FIRST_WAIT * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)
    return max(asked or 0, random.uniform(longest / 2, longest))


class Attempts:
    """Of one call."""

    def __init__(self, call: Call, max_retries: int) -> None:
        self._call, self._max_retries, self._failures = call, max_retries, 0
        self._may_be_done = False

    def wait_after(self, error: AnserError) -> float:
        """Raises the error unless there is to be another attempt."""
        self._failures += 1
        self._may_be_done |= not did_nothing(error)
        is_safe = self._call.is_repeatable or not self._may_be_done
        wait = backoff(self._failures, error)
        if (
            is_safe
            and is_passing(error)
            and self._failures <= self._max_retries
            and wait <= LONGEST_RETRY_AFTER
        ):
            return wait
        raise error

    def has_deleted(self, response: httpx2.Response) -> bool:
        """Whether this 404 only shows that an earlier attempt, whose reply was lost, has worked."""
        return self._may_be_done and self._call.method == "DELETE" and response.status_code == 404


class Outage:
    """The failures since the server last answered, for one who has to wait anyway."""

    def __init__(self) -> None:
        self._failures, self._began = 0, 0.0

    def wait_after(self, error: AnserError) -> float:
        """Raises the error unless it is worth waiting out."""
        if not self._failures:
            self._began = time.monotonic()
        self._failures += 1
        wait = backoff(self._failures, error)
        if is_passing(error) and time.monotonic() + wait < self._began + PATIENCE:
            return wait
        raise error

    def end(self) -> None:
        self._failures = 0
