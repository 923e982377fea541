"""The protocol's element types, and the NumPy types that stand for them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Datatype:
    name: str
    # Its number in frames.
    code: int
    # How an array holds it on its way to or from a frame.
    dtype: np.dtype


NUMBERS = [
    Datatype("BOOL", 1, np.dtype("?")),
    Datatype("UINT8", 2, np.dtype("u1")),
    Datatype("UINT16", 3, np.dtype("<u2")),
    Datatype("UINT32", 4, np.dtype("<u4")),
    Datatype("UINT64", 5, np.dtype("<u8")),
    Datatype("INT8", 6, np.dtype("i1")),
    Datatype("INT16", 7, np.dtype("<i2")),
    Datatype("INT32", 8, np.dtype("<i4")),
    Datatype("INT64", 9, np.dtype("<i8")),
    Datatype("FP16", 10, np.dtype("<f2")),
    Datatype("FP32", 11, np.dtype("<f4")),
    Datatype("FP64", 12, np.dtype("<f8")),
]
BYTES = Datatype("BYTES", 13, np.dtype(object))
# NumPy has no such type. Handlers see float32, of which it is the upper half.
BF16 = Datatype("BF16", 14, np.dtype("<u2"))

BY_CODE = {datatype.code: datatype for datatype in [*NUMBERS, BYTES, BF16]}
BY_NAME = {datatype.name: datatype for datatype in BY_CODE.values()}
BY_DTYPE = {datatype.dtype: datatype for datatype in [*NUMBERS, BYTES]}


def widen_bf16(halves: np.ndarray) -> np.ndarray:
    bits = halves.astype("<u4")
    bits <<= 16
    return bits.view("<f4")


def round_to_bf16(numbers: np.ndarray) -> np.ndarray:
    """To the nearest, and ties to even."""
    floats = numbers.astype("<f4").reshape(-1)
    bits = floats.view("<u4")
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(floats), 0x7FC0, rounded).astype(BF16.dtype).reshape(numbers.shape)
