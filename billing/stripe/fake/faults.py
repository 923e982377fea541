"""The failures that a test has asked for."""

import threading
from dataclasses import dataclass

KINDS = ("lose_reply", "rate_limit", "delay", "error_500", "error_500_after_acting")


@dataclass
class Fault:
    # None matches every method.
    method: str | None
    path: str
    kind: str
    times: int
    milliseconds: int


class Faults:
    def __init__(self) -> None:
        # None while the API is up, or else "503" or "drop".
        self.outage: str | None = None
        self._lock = threading.Lock()
        self._queue: list[Fault] = []

    def add(self, fault: Fault) -> None:
        with self._lock:
            self._queue.append(fault)

    def clear(self) -> None:
        with self._lock:
            self._queue.clear()

    def take(self, method: str, path: str) -> Fault | None:
        """Uses up one turn of the oldest fault that matches."""
        with self._lock:
            for fault in self._queue:
                if fault.times and fault.method in (None, method) and path.startswith(fault.path):
                    fault.times -= 1
                    return fault
            return None

    def put_back(self, fault: Fault) -> None:
        with self._lock:
            fault.times += 1
