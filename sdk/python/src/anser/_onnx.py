"""Finds the files of weights that an ONNX model names, without ONNX's library."""

import mmap
from collections.abc import Iterator
from pathlib import Path

# For each message of onnx.proto, the numbers and types of the fields that can lead to a tensor.
MESSAGES = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
# The field 1, of 8 bytes: the key of an entry that names a file.
LOCATION_ENTRY = b"\x0a\x08location"
VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def external_files(model: Path) -> list[str]:
    with model.open("rb") as file:
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                # A forest of trees has millions of fields, which would take long to walk for nothing.
                if data.find(LOCATION_ENTRY) < 0:
                    return []
                return sorted(set(_locations(data, "model", slice(0, len(data)))))
        except (ValueError, LookupError, RecursionError):
            # The server has the last word on what a model is, and gives the better reason.
            return []


def _locations(data: mmap.mmap, message: str, span: slice) -> Iterator[str]:
    if message == "entry":
        entry = {number: data[field] for number, field in _fields(data, span)}
        if entry.get(1) == b"location":
            yield entry[2].decode()
        return
    for number, field in _fields(data, span):
        if inner := MESSAGES[message].get(number):
            yield from _locations(data, inner, field)


def _fields(data: mmap.mmap, span: slice) -> Iterator[tuple[int, slice]]:
    """A message's strings and messages."""
    at = span.start
    while at < span.stop:
        tag, at = _varint(data, at)
        if tag & 7 == VARINT:
            _, at = _varint(data, at)
        elif tag & 7 == LENGTH_DELIMITED:
            length, at = _varint(data, at)
            yield tag >> 3, slice(at, at + length)
            at += length
        else:
            at += FIXED_SIZES[tag & 7]


def _varint(data: mmap.mmap, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number has no end")
