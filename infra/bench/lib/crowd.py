"""Many clients of the benchmark's own server that are idle or slow, and come back when it drops them."""

import resource
import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness import HOST, BenchError

# A client sends a little once in this time. The crowd takes as long to arrive, and returns no faster.
PERIOD_SECONDS = 5
TICK_SECONDS = 0.01
IP_BIND_ADDRESS_NO_PORT = 24
ENDED = select.EPOLLRDHUP | select.EPOLLHUP | select.EPOLLERR


@dataclass(frozen=True)
class Habit:
    """What a client sends at first, and then once a period. None of them reads."""

    opening: bytes = b""
    drip: bytes = b""


class Crowd:
    def __init__(self, port: int, size: int, habit: Habit) -> None:
        self.port, self.size, self.habit = port, size, habit
        self.opened = self.dropped = 0
        # Its share of a core, which it takes from the load.
        self.cpu = 0.0
        self.clients: dict[int, socket.socket] = {}
        self.due: deque[tuple[float, socket.socket]] = deque()
        self.poll = select.epoll()
        self.leaving = threading.Event()

    def connect(self) -> None:
        client = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        # Small buffers at both ends, as on a poor link. Loopback's would swallow any answer whole.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        # A reset on closing, and many addresses, so that ports do not run out.
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        client.bind((f"127.0.1.{1 + self.opened % 250}", 0))
        client.connect_ex((HOST, self.port))
        self.clients[client.fileno()] = client
        self.poll.register(client, select.EPOLLOUT | ENDED)
        self.opened += 1

    def send(self, client: socket.socket, data: bytes) -> None:
        # If the server has dropped it, the poll says so.
        with suppress(OSError):
            client.send(data)
            if self.habit.drip:
                self.due.append((time.monotonic() + PERIOD_SECONDS, client))

    def tick(self, may_connect: int) -> None:
        for descriptor, events in self.poll.poll(0):
            if events & ENDED:
                self.clients.pop(descriptor).close()
                self.dropped += 1
            else:
                self.poll.modify(descriptor, ENDED)
                self.send(self.clients[descriptor], self.habit.opening)
        for _ in range(min(may_connect, self.size - len(self.clients))):
            self.connect()
        while self.due and self.due[0][0] < time.monotonic():
            self.send(self.due.popleft()[1], self.habit.drip)

    def run(self) -> None:
        start, allowed = time.monotonic(), 0
        while not self.leaving.wait(TICK_SECONDS):
            before, allowed = allowed, int((time.monotonic() - start) * self.size / PERIOD_SECONDS)
            self.tick(allowed - before)
            self.cpu = time.thread_time() / (time.monotonic() - start)


@contextmanager
def gathered(port: int, size: int, habit: Habit) -> Iterator[Crowd]:
    """Yields once all have come, and the first of them have had their second turn."""
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files < size + 1000:
        raise BenchError(f"{size:,} connections need a higher limit on open files than {files:,}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    crowd = Crowd(port, size, habit)
    thread = threading.Thread(target=crowd.run)
    thread.start()
    try:
        time.sleep(PERIOD_SECONDS + 1)
        yield crowd
        if not thread.is_alive() or crowd.opened < size:
            raise BenchError(f"the crowd failed after {crowd.opened:,} connections")
    finally:
        crowd.leaving.set()
        thread.join()
        for client in crowd.clients.values():
            client.close()
        crowd.poll.close()
