"""A row of the data, and what becomes of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


class BadRow(Exception):
    """This row cannot be run. The message becomes its result, and the job goes on."""


@dataclass(frozen=True)
class Row:
    place: str
    # An object's keys are its columns. Any other value is a model's only input.
    value: Any = None
    error: str | None = None


@dataclass
class Result:
    """With neither outputs nor an error, the row has not been run."""

    place: str
    kept: dict[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, Any] | None = None
    error: str | None = None

    def cells(self) -> dict[str, Any]:
        cells = dict(self.kept)
        for name, value in (self.outputs or {}).items():
            # The true `label` is often kept beside the predicted one.
            while name in cells or name == "error":
                name = f"output_{name}"
            cells[name] = value
        return cells if self.error is None else cells | {"error": self.error}


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The data's own spelling of a name."""
    if name in columns:
        return name
    alike = [it for it in columns if it.strip().casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None
