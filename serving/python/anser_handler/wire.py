"""Tensors as they lie in frames. The format is that of serving/tensor/src/frame.rs."""

from __future__ import annotations

import functools
import math
import struct
from typing import NamedTuple

import numpy as np

from anser_handler.datatypes import BY_CODE, BYTES, Datatype

MAX_TENSORS = 1024
MAX_RANK = 32
MAX_NAME_BYTES = 255
# Set in a datatype's byte where the tensor's name follows.
NAMED = 0x80
U32 = struct.Struct("<I")
# Slot, number of requests.
RUN_HEAD = struct.Struct("<QI")


class Tensor(NamedTuple):
    # None where the signature gives it.
    name: str | None
    datatype: Datatype
    array: np.ndarray


class Placed(NamedTuple):
    """A tensor whose data is still in its frame, from `start` up to `end`."""

    name: str | None
    datatype: Datatype
    shape: tuple[int, ...]
    start: int
    end: int


def read_requests(payload: memoryview) -> list[list[Placed]]:
    requests, offset = [], RUN_HEAD.size
    for _ in range(RUN_HEAD.unpack_from(payload)[1]):
        request, offset = read_request(payload, offset)
        requests.append(request)
    return requests


def read_request(payload: memoryview, offset: int) -> tuple[list[Placed], int]:
    """Also returns where the next request starts."""
    [count] = U32.unpack_from(payload, offset)
    offset += 4
    tensors = []
    for _ in range(count):
        name, code = None, payload[offset]
        offset += 1
        if code & NAMED:
            end = offset + 4 + U32.unpack_from(payload, offset)[0]
            name, offset = str(payload[offset + 4 : end], "utf-8"), end
        [rank] = U32.unpack_from(payload, offset)
        *shape, length = struct.unpack_from(f"<{rank}QI", payload, offset + 4)
        start = offset + 8 + 8 * rank
        offset = start + length
        tensors.append(Placed(name, BY_CODE[code & ~NAMED], tuple(shape), start, offset))
    return tensors, offset


def rows_of(shapes: list[tuple[int, ...]]) -> int:
    """The size of the first axis if all have the same one, or else 0."""
    firsts = {shape[0] if shape else 0 for shape in shapes}
    return firsts.pop() if len(firsts) == 1 else 0


def merge(payload: memoryview, requests: list[list[Placed]]) -> list[Tensor]:
    """Copies the requests' rows into arrays of their own."""
    tensors = []
    for parts in zip(*requests):
        name, datatype, shape, _, _ = parts[0]
        if len(parts) > 1:
            shape = (sum(part.shape[0] for part in parts), *shape[1:])
        data = np.concatenate([np.frombuffer(payload[part.start : part.end], np.uint8) for part in parts])
        array = (
            _read_strings(data.tobytes(), math.prod(shape))
            if datatype is BYTES
            else data.view(datatype.dtype)
        )
        tensors.append(Tensor(name, datatype, array.reshape(shape)))
    return tensors


def _read_strings(data: bytes, count: int) -> np.ndarray:
    strings, end = np.empty(count, object), 0
    for index in range(count):
        start = end + 4
        end = start + U32.unpack_from(data, end)[0]
        strings[index] = data[start:end]
    return strings


@functools.lru_cache(maxsize=256)
def head(name: str | None, datatype: Datatype, shape: tuple[int, ...], length: int) -> bytes:
    """What goes before a tensor's data."""
    layout = struct.pack(f"<I{len(shape)}QI", len(shape), *shape, length)
    if name is None:
        return bytes([datatype.code]) + layout
    encoded = name.encode()
    return bytes([datatype.code | NAMED]) + U32.pack(len(encoded)) + encoded + layout


def size_of(tensors: list[Tensor]) -> int:
    """What they would take up in a frame."""
    size = 0
    for name, datatype, array in tensors:
        size += len(head(name, datatype, array.shape, 0))
        size += 4 * array.size + sum(map(len, array.flat)) if datatype is BYTES else array.nbytes
    return size


def write(tensors: list[Tensor]) -> list[bytes]:
    pieces = [U32.pack(len(tensors))]
    for name, datatype, array in tensors:
        if datatype is BYTES:
            data = b"".join([U32.pack(len(string)) + string for string in array.flat])
        else:
            data = array.tobytes()
        pieces += head(name, datatype, array.shape, len(data)), data
    return pieces
