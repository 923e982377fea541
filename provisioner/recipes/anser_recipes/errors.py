"""The failure that a user can mend, and helpers for wording it."""

from collections.abc import Iterable

MAX_LISTED, MAX_QUOTED_CHARACTERS = 50, 60


class BadInput(Exception):
    """The data or an option is at fault. The message names the cause, and ends the job with code 2."""


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}...")


def listed(values: Iterable[object]) -> str:
    every = list(values)
    more = f" and {len(every) - MAX_LISTED} more" if len(every) > MAX_LISTED else ""
    return ", ".join(map(quoted, every[:MAX_LISTED])) + more


def no_such_column(name: str, columns: Iterable[str]) -> BadInput:
    return BadInput(f"there is no column {quoted(name)}; the columns are {listed(columns)}")
