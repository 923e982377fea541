"""The tensors of a reply, which stay packed until their row is written."""

import math
import struct
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anser_recipes.batch.gateway import Reply

_CODES = {"BOOL": "?", "FP16": "e", "FP32": "f", "FP64": "d"}
_CODES |= {"INT8": "b", "INT16": "h", "INT32": "i", "INT64": "q"}
_CODES |= {"UINT8": "B", "UINT16": "H", "UINT32": "I", "UINT64": "Q"}


@dataclass(frozen=True)
class Output:
    datatype: str
    shape: tuple[int, ...]
    data: memoryview | list[bytes]

    def rows(self) -> list["Output"]:
        step = len(self.data) // self.shape[0]
        parts = (self.data[row * step : (row + 1) * step] for row in range(self.shape[0]))
        return [Output(self.datatype, self.shape[1:], it) for it in parts]

    def value(self, adjust: Callable[[list[Any]], list[Any]] = list) -> Any:
        """Nested lists, or one element. Bytes that are all text become text."""
        values = adjust(self._elements())
        for axis in reversed(range(len(self.shape))):
            step = self.shape[axis]
            values = [values[it * step : (it + 1) * step] for it in range(math.prod(self.shape[:axis]))]
        return values[0]

    def _elements(self) -> list[Any]:
        count = math.prod(self.shape)
        if isinstance(self.data, list):
            try:
                return [it.decode() for it in self.data]
            except UnicodeError:
                return self.data
        if self.datatype == "BF16":
            upper_halves = array("I", (it << 16 for it in struct.unpack(f"<{count}H", self.data)))
            return array("f", upper_halves.tobytes()).tolist()
        return list(struct.unpack(f"<{count}{_CODES[self.datatype]}", self.data))


def decode(reply: Reply) -> dict[str, Output]:
    outputs, rest = {}, reply.binary
    for it in reply.content["outputs"]:
        size = it["parameters"]["binary_data_size"]
        data, rest = rest[:size], rest[size:]
        elements = _strings(data) if it["datatype"] == "BYTES" else data
        outputs[it["name"]] = Output(it["datatype"], tuple(it["shape"]), elements)
    return outputs


def _strings(data: memoryview) -> list[bytes]:
    strings = []
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        strings.append(bytes(data[4:end]))
        data = data[end:]
    return strings
