"""The usual batch: requests of numbers, all of one size.

Such a frame is a table of bytes with a row for each request, and so is its reply. NumPy copies whole columns
of those, so the work in Python does not grow with the number of requests.
"""

from __future__ import annotations

import numpy as np

from anser_handler import wire
from anser_handler.datatypes import BYTES
from anser_handler.wire import RUN_HEAD, U32, Tensor


class Layout:
    """Where the tensors lie in the first request of a frame. It serves for later frames that are like it."""

    def __init__(self, payload: memoryview) -> None:
        request = payload[RUN_HEAD.size :]
        self._tensors, self._width = wire.read_request(request, 0)
        starts = [0, *(tensor.end for tensor in self._tensors)]
        self._heads = [(start, bytes(request[start : it.start])) for start, it in zip(starts, self._tensors)]
        self._is_numbers = all(tensor.datatype is not BYTES for tensor in self._tensors)
        self.rows = wire.rows_of([tensor.shape for tensor in self._tensors])

    def merge(self, payload: memoryview, count: int) -> list[Tensor] | None:
        """Copies the rows into arrays of their own, if every request has this layout."""
        if len(payload) != RUN_HEAD.size + count * self._width or not (self._is_numbers and self.rows):
            return None
        table = np.ndarray((count, self._width), np.uint8, payload, RUN_HEAD.size)
        for start, head in self._heads:
            if table[:, start : start + len(head)].tobytes() != head * count:
                return None
        rows, tensors = count * self.rows, []
        for name, datatype, shape, start, end in self._tensors:
            array = np.ndarray((rows, *shape[1:]), datatype.dtype, table[:, start:end].copy())
            tensors.append(Tensor(name, datatype, array))
        return tensors


def split(outputs: list[Tensor], count: int, prefix: bytes, room: int) -> np.ndarray | None:
    """Writes `count` equal shares of the rows, each after `prefix`, if they are numbers and fit in `room`."""
    pieces, columns = [prefix, U32.pack(len(outputs))], []
    width = len(prefix) + U32.size
    for name, datatype, array in outputs:
        length = array.nbytes // count
        if datatype is BYTES or array.nbytes > room:
            return None
        head = wire.head(name, datatype, (len(array) // count, *array.shape[1:]), length)
        pieces += head, bytes(length)
        width += len(head) + length
        columns.append((width - length, width, array))
    if count * width > room:
        return None
    table = np.ndarray((count, width), np.uint8, bytearray().join(pieces) * count)
    for start, end, array in columns:
        table[:, start:end] = np.ndarray((count, end - start), np.uint8, np.ascontiguousarray(array))
    return table
