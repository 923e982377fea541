"""The connections that the gateway keeps to this job, over which it takes requests."""

import json
import random
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from threading import Condition, Thread, Timer
from typing import Any

ADDRESS, CONNECTIONS = ("127.0.0.1", 7601), 8
# For how long one request is tried again. It is longer than any reply may take.
PATIENCE_SECONDS = 600
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 5
_LAST_MOMENT_SECONDS = 0.5
# No other row would fare better: the key, the credit or the endpoint is gone.
_FINAL_STATUSES, _PASSING_STATUSES = (401, 402, 403, 404), (429, 503)
_LENGTH = struct.Struct(">I")


class Stopped(Exception):
    """No further request is sent. `Gateway.stop_cause` says why."""


class Refused(Exception):
    """This request failed, and was not billed."""


@dataclass(frozen=True)
class Reply:
    content: Any
    binary: memoryview
    size: int


class _Connection:
    def __init__(self, stream: socket.socket) -> None:
        stream.settimeout(PATIENCE_SECONDS)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._stream, self._reader = stream, stream.makefile("rb")

    def message(self) -> Any:
        return json.loads(self._read(*_LENGTH.unpack(self._read(_LENGTH.size))))

    def exchange(self, route: str, body: bytes) -> tuple[Any, bytes]:
        head = json.dumps({"length": len(body), "json_length": None, "route": route}).encode()
        self._stream.sendall(_LENGTH.pack(len(head)) + head + body)
        answer = self.message()
        return answer, self._read(answer["length"])

    def interrupt(self) -> None:
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self._stream.close()

    def _read(self, length: int) -> bytes:
        if len(data := self._reader.read(length)) < length:
            raise ConnectionError("the gateway hung up")
        return data


class Gateway:
    def __init__(self) -> None:
        self.stop_cause: str | None = None
        self._greeting: Any = None
        self._idle: list[_Connection] = []
        self._busy: set[_Connection] = set()
        self._changed = Condition()
        Thread(target=self._accept, args=[socket.create_server(ADDRESS)], daemon=True).start()

    def greeting(self) -> Any:
        """What the gateway says about the endpoint."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._greeting or self.stop_cause, PATIENCE_SECONDS):
                self.stop(f"the gateway did not connect within {PATIENCE_SECONDS} s")
        if self.stop_cause:
            raise Stopped
        return self._greeting

    def call(self, route: str, body: bytes) -> Reply:
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
        while True:
            try:
                answer, data = self._exchange(route, body, deadline)
            except OSError as error:
                answer = {"status": 503, "error": str(error)}
            if (status := answer["status"]) == 200:
                length = answer.get("json_length") or len(data)
                return Reply(json.loads(data[:length]), memoryview(data)[length:], len(data))
            if status in _FINAL_STATUSES:
                self.stop(answer["error"])
            elif status not in _PASSING_STATUSES:
                raise Refused(answer["error"])
            elif time.monotonic() > deadline:
                self.stop(f"a request was tried for {PATIENCE_SECONDS} s: {answer['error']}")
            # Spread out, or the connections would come back together and all but one be refused again.
            wait = max(answer.get("retry_after") or pause, _FIRST_PAUSE_SECONDS) * random.uniform(1, 2)
            with self._changed:
                if self._changed.wait_for(lambda: self.stop_cause, min(wait, deadline - time.monotonic())):
                    raise Stopped
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def stop(self, cause: str) -> None:
        """Requests under way are still answered, since they may have been billed."""
        with self._changed:
            self.stop_cause = self.stop_cause or cause
            self._changed.notify_all()

    def abandon(self, cause: str) -> None:
        """Requests under way get only a moment, as the results must be written before the job is killed."""
        self.stop(cause)
        timer = Timer(_LAST_MOMENT_SECONDS, self._interrupt)
        timer.daemon = True
        timer.start()

    def _interrupt(self) -> None:
        with self._changed:
            for connection in self._busy:
                connection.interrupt()

    def _exchange(self, route: str, body: bytes, deadline: float) -> tuple[Any, bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._idle or self.stop_cause, deadline - time.monotonic())
            if self.stop_cause:
                raise Stopped
            if not self._idle:
                raise TimeoutError("the gateway is not connected")
            self._busy.add(connection := self._idle.pop(0))
        try:
            answer = connection.exchange(route, body)
        except OSError:
            with self._changed:
                self._busy.remove(connection)
            connection.close()
            raise
        self._offer(connection)
        return answer

    def _offer(self, connection: _Connection) -> None:
        with self._changed:
            self._busy.discard(connection)
            self._idle.append(connection)
            self._changed.notify_all()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            with suppress(ConnectionError):
                Thread(target=self._greet, args=[_Connection(listener.accept()[0])], daemon=True).start()

    def _greet(self, connection: _Connection) -> None:
        try:
            greeting = connection.message()
        except OSError:
            return connection.close()
        if "refusal" in greeting:
            self.stop(greeting["refusal"])
            return connection.close()
        self._greeting = self._greeting or greeting
        self._offer(connection)
