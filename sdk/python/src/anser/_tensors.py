"""NumPy arrays as the binary tensors of the Open Inference Protocol."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx2
import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._call import Call, segment
from .errors import TransportError

JSON_LENGTH = "Inference-Header-Content-Length"
STRING_LENGTH = struct.Struct("<I")
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}
STRING_KINDS = "OSUT"


def request(
    endpoint: str, version: int | None, inputs: Mapping[str, ArrayLike], outputs: Sequence[str] | None
) -> Call:
    tensors, contents = [], []
    for name, value in inputs.items():
        array = np.asarray(value)
        datatype, content = _pack(name, array)
        size = {"binary_data_size": len(content)}
        tensors.append({"name": name, "datatype": datatype, "shape": array.shape, "parameters": size})
        contents.append(content)
    fields: dict[str, object] = {"inputs": tensors, "parameters": {"binary_data_output": True}}
    if outputs is not None:
        names = [outputs] if isinstance(outputs, str) else outputs
        fields["outputs"] = [{"name": name, "parameters": {"binary_data": True}} for name in names]
    head = json.dumps(fields).encode()
    model = segment(endpoint) + ("" if version is None else f"/versions/{segment(version)}")
    headers = {JSON_LENGTH: str(len(head)), "Content-Type": "application/octet-stream"}
    return Call("POST", f"/v2/models/{model}/infer", content=b"".join([head, *contents]), headers=headers)


def answer(response: httpx2.Response) -> dict[str, NDArray[Any]]:
    arrays, body = {}, memoryview(response.content)
    try:
        end = int(response.headers.get(JSON_LENGTH, len(body)))
        for output in json.loads(bytes(body[:end]))["outputs"]:
            start, end = end, end + output["parameters"]["binary_data_size"]
            arrays[output["name"]] = _unpack(output["datatype"], body[start:end]).reshape(output["shape"])
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise TransportError(f"the answer is not what an Anser server sends: {error!r}") from error
    return arrays


def _pack(name: str, array: NDArray[Any]) -> tuple[str, bytes]:
    if array.dtype.kind in STRING_KINDS:
        strings = [it.encode() if isinstance(it, str) else it for it in array.flat]
        if not all(isinstance(it, bytes) for it in strings):
            raise TypeError(f"the input '{name}' holds objects that are not strings")
        return "BYTES", b"".join(STRING_LENGTH.pack(len(it)) + it for it in strings)
    datatype = DATATYPES.get(array.dtype) or DATATYPES.get(array.dtype.newbyteorder("<"))
    if datatype is None:
        raise TypeError(f"the input '{name}' is of the type {array.dtype}, which no tensor can have")
    return datatype, array.astype(DTYPES[datatype], copy=False).tobytes()


def _unpack(datatype: str, content: memoryview) -> NDArray[Any]:
    if datatype == "BYTES":
        strings = [*_strings(content)]
        try:
            return np.array([it.decode() for it in strings], object)
        except UnicodeDecodeError:
            return np.array(strings, object)
    # A copy is aligned and writable.
    return np.frombuffer(content, DTYPES[datatype]).copy()


def _strings(content: memoryview) -> Iterator[bytes]:
    end = 0
    while end < len(content):
        start = end + STRING_LENGTH.size
        end = start + STRING_LENGTH.unpack_from(content, end)[0]
        yield bytes(content[start:end])
