"""A balancer that checks health and retries nothing, with the clients behind it. It notes every call."""

import http.client
import json
import select
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from support.api import HOST, Client, read_reply
from support.waiting import until

CHECK_INTERVAL, CHECK_TIMEOUT = 0.1, 1
# In place of a status: the call reached no server, or it may have and no reply came.
UNSENT, LOST = "unsent", "lost"


@dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """One call, made over and over at each healthy server."""

    name: str
    client: Client
    method: str
    path: str
    body: dict | None = None
    pause: float = 0.04

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Call:
    stream: Stream
    server: object
    started: float
    ended: float
    status: int | str
    detail: str

    @property
    def succeeded(self):
        return isinstance(self.status, int) and self.status < 300


def summary(calls):
    return Counter((call.stream, call.server, call.status, call.detail) for call in calls)


class Traffic:
    def __init__(self, servers, streams):
        self.servers, self.streams, self.healthy = servers, streams, set(servers)
        self._calls, self._forced, self._ending = [], None, threading.Event()
        jobs = [(self._check, [it]) for it in servers]
        jobs += [(self._call, [it, stream]) for it in servers for stream in streams]
        self._threads = [threading.Thread(target=job, args=arguments) for job, arguments in jobs]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._ending.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def forced_to(self, server):
        """Go on calling a server even if it is not healthy."""
        self._forced = server
        try:
            yield
        finally:
            self._forced = None

    def calls(self, streams=None, servers=None, since=0):
        """Those that have ended."""
        streams, servers = streams or self.streams, servers or self.servers
        return [
            it
            for it in self._calls[:]
            if it.stream in streams and it.server in servers and it.started >= since
        ]

    def wait_for(self, streams, servers, status=None, calls=5):
        """Wait for further calls in a row that succeed, or get `status`, from each stream at each server."""
        since = time.monotonic()

        def awaited(stream, server):
            last = self.calls([stream], [server], since)[-calls:]
            return sum(it.status == status if status else it.succeeded for it in last) == calls

        for server in servers:
            for stream in streams:
                try:
                    until(lambda pair=(stream, server): awaited(*pair), f"{stream} at {server} is as awaited")
                except TimeoutError as error:
                    error.add_note(str(summary(self.calls([stream], [server], since))))
                    raise

    def _check(self, server):
        while not self._ending.wait(CHECK_INTERVAL):
            status, connection = None, http.client.HTTPConnection(HOST, server.port, timeout=CHECK_TIMEOUT)
            with closing(connection), suppress(OSError, http.client.HTTPException):
                connection.request("GET", "/healthz")
                status = read_reply(connection).status
            (self.healthy.add if status == 200 else self.healthy.discard)(server)

    def _call(self, server, stream):
        body = stream.body and json.dumps(stream.body).encode()
        with closing(Client(server).connect()) as connection:
            while not self._ending.wait(stream.pause):
                if server not in self.healthy and server is not self._forced:
                    continue
                # As every pool does, drop a connection that the server has closed meanwhile.
                if connection.sock and select.select([connection.sock], [], [], 0)[0]:
                    connection.close()
                started, status = time.monotonic(), UNSENT
                try:
                    if not connection.sock:
                        connection.connect()
                    status = LOST
                    connection.request(stream.method, stream.path, body, stream.client.authorization)
                    reply = read_reply(connection)
                    status, detail = reply.status, reply.text[:200] if reply.status >= 300 else ""
                except (OSError, http.client.HTTPException) as error:
                    detail = repr(error)
                    connection.close()
                self._calls.append(Call(stream, server, started, time.monotonic(), status, detail))
