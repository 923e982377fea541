"""The fake's time: real time plus an offset that tests move."""

import time

DAY = 24 * 3600


class Clock:
    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> int:
        return int(time.time() + self._offset)

    def set(self, now: int) -> None:
        self._offset = now - time.time()

    def advance(self, seconds: int) -> None:
        self._offset += seconds
