"""The connection to the gateway, and the messages and frames on it."""

from __future__ import annotations

import json
import os
import select
import socket
import struct

ADDRESS = "\0anser-handler"
VERSION = 1
CONTROL, BATCH = 0, 1
# Version, kind, payload length, id.
HEADER = struct.Struct("<HHIQ")
CHUNK_LENGTH = struct.Struct(">I")
# One frame that is larger than this does not keep its memory.
KEPT_BUFFER_BYTES = 8 << 20


class Link:
    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._buffer = memoryview(bytearray(HEADER.size))

    @classmethod
    def accept(cls) -> Link:
        """Waits to be handed a socket whose other end is the gateway."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(ADDRESS)
            listener.listen(1)
            with listener.accept()[0] as courier:
                _, [descriptor], _, _ = socket.recv_fds(courier, 1, 1)
        stream = socket.socket(fileno=descriptor)
        stream.setblocking(True)
        if stream.family != socket.AF_UNIX:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A child that held it open would hide our death from the gateway.
        stream.set_inheritable(False)
        os.register_at_fork(after_in_child=stream.close)
        return cls(stream)

    def wait_for_hang_up(self) -> None:
        watch = select.poll()
        watch.register(self._stream, select.POLLRDHUP)
        watch.poll()

    def send_message(self, message: object) -> None:
        body = json.dumps(message).encode()
        self._stream.sendall(CHUNK_LENGTH.pack(len(body)) + body)

    def receive_chunk(self) -> memoryview:
        """What it returns is valid until the next read."""
        return self._receive(*CHUNK_LENGTH.unpack(self._receive(CHUNK_LENGTH.size)))

    def receive_frame(self) -> tuple[int, int, memoryview]:
        """Returns the kind, the id, and a payload that is valid until the next read."""
        version, kind, length, frame_id = HEADER.unpack(self._receive(HEADER.size))
        if version != VERSION:
            raise ValueError(f"frame version {version} is not the supported {VERSION}")
        return kind, frame_id, self._receive(length)

    def send_frame(self, kind: int, frame_id: int, payload: bytes) -> None:
        self._stream.sendall(HEADER.pack(VERSION, kind, len(payload), frame_id) + payload)

    def send_report(self, frame_id: int, report: object) -> None:
        self.send_frame(CONTROL, frame_id, json.dumps(report, ensure_ascii=False).encode(errors="replace"))

    def _receive(self, length: int) -> memoryview:
        if length <= len(self._buffer):
            whole = self._buffer[:length]
        else:
            whole = memoryview(bytearray(length))
            if length <= KEPT_BUFFER_BYTES:
                self._buffer = whole
        rest = whole
        while rest:
            received = self._stream.recv_into(rest, 0, socket.MSG_WAITALL)
            if not received:
                raise ConnectionError("the gateway hung up")
            rest = rest[received:]
        return whole
