"""Signs events and delivers them to one loopback endpoint."""

import hashlib
import hmac
import http.client
import queue
import re
import threading
from dataclasses import dataclass

from clock import Clock
from wire import ApiError, Json, encode

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class _Endpoint:
    port: int
    target: str
    secret: str
    automatic: bool


def signature(secret: str, timestamp: int, body: bytes) -> str:
    digest = hmac.new(secret.encode(), b"%d.%s" % (timestamp, body), hashlib.sha256).hexdigest()
    return f"t={timestamp},v1={digest}"


class Webhooks:
    """No lock is held during a delivery, so the receiver may call the API before it answers."""

    def __init__(self, clock: Clock) -> None:
        self.deliveries: list[Json] = []
        self._clock = clock
        self._endpoint: _Endpoint | None = None
        self._lock = threading.Lock()
        self._held: list[Json] = []
        self._outbox: queue.SimpleQueue[Json] = queue.SimpleQueue()
        threading.Thread(target=self._drain_outbox, daemon=True).start()

    def configure(self, url: str, secret: str, automatic: bool) -> None:
        match = re.fullmatch(r"http://127\.0\.0\.1:([0-9]{1,5})(/[!-~]*)?", url)
        if not match or not 0 < int(match[1]) < 65536:
            raise ApiError("The webhook URL must be http://127.0.0.1:PORT/...", param="url")
        self._endpoint = _Endpoint(int(match[1]), match[2] or "/", secret, automatic)

    def publish(self, event: Json) -> None:
        if self._endpoint is None:
            return
        if self._endpoint.automatic:
            self._outbox.put(event)
        else:
            with self._lock:
                self._held.append(event)

    def held(self) -> list[str]:
        with self._lock:
            return [event["id"] for event in self._held]

    def deliver(self, events: list[Json] | None, reverse: bool, copies: int) -> list[Json]:
        """Sends `events`, or all that are held. One that gets no 2xx is held for the next call."""
        endpoint = self._endpoint
        if endpoint is None:
            raise ApiError("No webhook endpoint has been set.")
        with self._lock:
            batch = self._held if events is None else events
            self._held = [event for event in self._held if event not in batch]
        order = batch[::-1] if reverse else batch
        results = [self._send(endpoint, event) for event in order for _ in range(copies)]
        accepted = {result["event"] for result in results if 200 <= (result["status"] or 0) < 300}
        with self._lock:
            self._held += [event for event in batch if event["id"] not in accepted]
            self.deliveries += results
        return results

    def _drain_outbox(self) -> None:
        while True:
            self.deliver([self._outbox.get()], reverse=False, copies=1)

    def _send(self, endpoint: _Endpoint, event: Json) -> Json:
        body = encode(event)
        headers = {
            "Content-Type": "application/json; charset=utf-8",
            "Stripe-Signature": signature(endpoint.secret, self._clock.now(), body),
        }
        # http.client follows no redirect and uses no proxy, so the request stays on loopback.
        connection = http.client.HTTPConnection("127.0.0.1", endpoint.port, timeout=_TIMEOUT_SECONDS)
        status: int | None
        try:
            connection.request("POST", endpoint.target, body, headers)
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            status = None
        finally:
            connection.close()
        return {"event": event["id"], "type": event["type"], "status": status}
