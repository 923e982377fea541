"""Results as JSON Lines."""

import json
from array import array
from base64 import b64encode
from pathlib import Path
from typing import Any

from anser_recipes.batch.chat import Verbatim
from anser_recipes.batch.outputs import Output
from anser_recipes.batch.rows import Result


class JsonResults:
    def __init__(self, path: Path) -> None:
        # Half of a surrogate pair is written as its escape, which is how the data had it.
        self._file = path.open("w", encoding="utf-8", errors="backslashreplace")

    def write(self, results: list[Result], size: int) -> None:
        self._file.writelines(f"{as_json(it.cells())}\n" for it in results)
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _plain(value: Any) -> Any:
    if isinstance(value, Output):
        return value.value(_shortened) if value.datatype in ("FP32", "FP16", "BF16") else value.value()
    if isinstance(value, Verbatim):
        return value.content
    return {"b64": b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def _shortened(values: list[float]) -> list[float]:
    """With no more digits than it takes to get the same FP32 back: 0.1, not 0.10000000149011612."""
    short, pending = list(values), list(range(len(values)))
    for digits in (".7g", ".8g", ".9g"):
        for index in pending:
            short[index] = float(format(values[index], digits))
        narrowed = array("f", short)
        pending = [it for it in pending if narrowed[it] != values[it]]
    return short


as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
