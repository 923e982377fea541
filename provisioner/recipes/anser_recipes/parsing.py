"""Options as fields of dataclasses, each with its help, its default and its limits."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from anser_recipes.errors import BadInput, listed, quoted

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    help: str
    default: str | None
    parse: Callable[[str], object]
    expected: str


def _field(help: str, default: str | None, parse: Callable[[str], object], expected: str) -> Any:
    return dataclasses.field(metadata={"option": Option(help, default, parse, expected)})


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise ValueError
        return value

    return parse


def whole(help: str, default: int | None, low: int, high: int) -> Any:
    shown = None if default is None else str(default)
    return _field(help, shown, _within(int, low, high), f"a whole number from {low} to {high}")


def number(help: str, default: float, low: float, high: float) -> Any:
    return _field(help, f"{default:g}", _within(float, low, high), f"a number from {low:g} to {high:g}")


def choice(help: str, default: str | None, *values: str) -> Any:
    return _field(help, default, lambda given: values[values.index(given)], f"one of {listed(values)}")


def text(help: str, default: str | None) -> Any:
    return _field(help, default, str, "text")


def names(help: str, default: str | None = None) -> Any:
    def parse(given: str) -> tuple[str, ...]:
        return tuple(name.strip() for name in given.split(",") if name.strip())

    return _field(help, default or "", parse, "a list with commas")


def declared(kind: Any) -> dict[str, Option]:
    """By their names on the command line, a recipe's own before those it inherits."""
    fields = {field.name: field.metadata["option"] for field in dataclasses.fields(kind)}
    order = [name for base in kind.__mro__ for name in vars(base).get("__annotations__", ())]
    return {name.replace("_", "-"): fields[name] for name in order}


def effective(kind: type, given: Mapping[str, str]) -> dict[str, str | None]:
    """An empty value stands for the default, as a form's empty field does."""
    options = declared(kind)
    if unknown := given.keys() - options.keys():
        raise BadInput(f"there is no option {listed(sorted(unknown))}; the options are {listed(options)}")
    return {name: given.get(name) or option.default for name, option in options.items()}


def parse(kind: type[T], values: Mapping[str, str | None]) -> T:
    parsed = {}
    for name, option in declared(kind).items():
        try:
            parsed[name.replace("-", "_")] = None if (value := values[name]) is None else option.parse(value)
        except ValueError:
            raise BadInput(f"the option {name} must be {option.expected}, not {quoted(value)}") from None
    return kind(**parsed)
