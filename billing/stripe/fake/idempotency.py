"""Idempotency keys: the first outcome under a key is replayed until the key is a day old."""

import threading
from dataclasses import dataclass

from clock import DAY, Clock
from wire import ApiError, Json, Reply


@dataclass
class _Use:
    path: str
    form: Json
    created: int
    # None while the first request is in progress.
    reply: Reply | None = None


class Keys:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._uses: dict[str, _Use] = {}

    def claim(self, key: str, path: str, form: Json) -> Reply | None:
        """The reply to replay, or None if the caller now holds the key and must `release` it."""
        if not 1 <= len(key) <= 255:
            raise ApiError("An idempotency key must be between 1 and 255 characters long.")
        with self._lock:
            now = self._clock.now()
            use = self._uses.get(key)
            if use is None or (use.reply is not None and now - use.created >= DAY):
                self._uses[key] = _Use(path, form, now)
                return None
            if use.reply is None:
                raise ApiError(
                    f"There is currently another in-progress request using this idempotency key: {key}.",
                    status=409,
                    code="idempotency_key_in_use",
                )
            if (use.path, use.form) != (path, form):
                raise ApiError(
                    "Keys for idempotent requests can only be used with the same endpoint and parameters "
                    f"they were first used with. Try using a key other than '{key}'.",
                    type="idempotency_error",
                )
            return use.reply

    def release(self, key: str, outcome: Reply | None) -> None:
        """Records the outcome, or frees the key if there is none to record."""
        with self._lock:
            if outcome is None:
                del self._uses[key]
            else:
                self._uses[key].reply = outcome
