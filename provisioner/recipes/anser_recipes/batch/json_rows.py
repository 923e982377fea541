"""Rows from JSON: one on each line, or the items of one array, or objects that are spread over lines."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from anser_recipes.batch.rows import Row
from anser_recipes.errors import BadInput

MAX_ROW_CHARACTERS, MAX_DEPTH = 16 << 20, 64
_TOO_LONG = f"is longer than {MAX_ROW_CHARACTERS:,} characters"
_TOO_DEEP = f"nests more than {MAX_DEPTH} deep"
_STEP = 1 << 16
# Files that were joined with `cat` have a byte-order mark in the middle, and DOS ends a file with ^Z.
_BLANK = " \t\r\n\ufeff\x1a"
_BETWEEN_VALUES = re.compile(f"[{_BLANK},]*")


def read(path: Path) -> Iterator[Row]:
    try:
        with _open(path) as text:
            start, more = _start(text), bool(_start(text))
        with _open(path) as text:
            if _is_one_array(start, more, path):
                yield from _values(text, path.name, in_array=True)
            elif start == "{":
                yield from _values(text, path.name, in_array=False)
            else:
                yield from _lines(text, path.name)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise BadInput(f"cannot read {path.name}: {error}") from None


def _open(path: Path) -> TextIO:
    stream = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
    # A byte that is not text then spoils its own row alone.
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors="surrogateescape")


def _start(text: TextIO) -> str:
    """The next line that is not blank, or as much of it as a row may have."""
    while (line := text.readline(MAX_ROW_CHARACTERS + 1)) and not line.strip(_BLANK):
        pass
    return line.strip(_BLANK)


def _is_one_array(first_line: str, has_more: bool, path: Path) -> bool:
    """As opposed to lines that are each an array of a row's values."""
    if first_line == "[":
        return True
    holds_rows = re.match(r"\[\s*\{", first_line) or ".json" in map(str.lower, path.suffixes)
    return first_line.startswith("[") and bool(holds_rows) and not (has_more and first_line.endswith("]"))


def _lines(text: TextIO, name: str) -> Iterator[Row]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        place = f"line {number} of {name}"
        if len(line) > MAX_ROW_CHARACTERS and not line.endswith("\n"):
            while (rest := text.readline(_STEP)) and not rest.endswith("\n"):
                pass
            yield Row(place, error=f"{place} {_TOO_LONG}")
        elif line := line.strip(_BLANK):
            yield _parsed(place, line)


def _parsed(place: str, line: str) -> Row:
    try:
        return _checked(place, json.loads(line), line)
    except RecursionError:
        return Row(place, error=f"{place} {_TOO_DEEP}")
    except ValueError as error:
        return Row(place, error=f"{place} is not JSON: {_cause(error)}")


def _values(text: TextIO, name: str, in_array: bool) -> Iterator[Row]:
    """Nothing marks where the next row starts, so a fault here ends the file."""
    decode, buffer, at = json.JSONDecoder().raw_decode, "", 0

    def read_on() -> bool:
        nonlocal buffer, at
        more = text.read(max(_STEP, len(buffer) - at))
        buffer, at = buffer[at:] + more, 0
        return bool(more)

    def next_character() -> str:
        nonlocal at
        while (gap := _BETWEEN_VALUES.match(buffer, at)) and (at := gap.end()) == len(buffer) and read_on():
            pass
        return buffer[at : at + 1]

    def next_row(place: str) -> Row:
        nonlocal at
        is_all_read = False
        while True:
            try:
                value, end = decode(buffer, at)
                # A number that the buffer cuts short, as at "1e-", would parse too.
                if is_all_read or end + len("e-") < len(buffer):
                    source, at = buffer[at:end], end
                    return _checked(place, value, source)
            except RecursionError:
                raise BadInput(f"{place} {_TOO_DEEP}") from None
            except ValueError as error:
                if is_all_read:
                    raise BadInput(f"{place} is not JSON: {getattr(error, 'msg', error)}") from None
                if len(buffer) - at > MAX_ROW_CHARACTERS:
                    raise BadInput(f"{place} is not JSON, or {_TOO_LONG}") from None
            is_all_read = not read_on()

    if in_array:
        next_character()
        at += len("[")
    for number in count(1):
        if next_character() in ("", "]"):
            break
        yield next_row(f"row {number} of {name}")
    if in_array and not next_character():
        raise BadInput(f"{name} ends before its array does")
    at += len("]") if in_array else 0
    if next_character():
        raise BadInput(f"{name} goes on after its last row; save it with one row on each line")


def _checked(place: str, value: Any, source: str) -> Row:
    try:
        source.encode()
    except UnicodeError:
        return Row(place, error=f"{place} is not UTF-8 text; save the file as UTF-8")
    if source.count("[") + source.count("{") > MAX_DEPTH and _is_too_deep(value):
        return Row(place, error=f"{place} {_TOO_DEEP}")
    return Row(place, value)


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        inside = (it for each in level for it in (each.values() if isinstance(each, dict) else each))
        level = [it for it in inside if isinstance(it, list | dict)]
    return bool(level)


def _cause(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    return str(error)
