"""Stripe's bracketed form encoding, and typed access to the parameters of a request."""

import re
from collections.abc import Collection
from urllib.parse import parse_qsl

from wire import ApiError, Json

_KEY = re.compile(r"([^\[\]]+)((?:\[[^\[\]]*\])*)")


def parse_form(encoded: bytes) -> Json:
    """Decodes `a[b][0]=c` to nested dicts. An array becomes a dict keyed by its indexes."""
    try:
        pairs = parse_qsl(encoded.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise ApiError("Invalid request: the parameters are not valid UTF-8.") from None
    tree: Json = {}
    for key, value in pairs:
        match = _KEY.fullmatch(key)
        if not match:
            raise ApiError(f"Invalid parameter name: {key}")
        *parents, leaf = [match[1], *re.findall(r"\[(.*?)\]", match[2])]
        node = tree
        for parent in parents:
            node = node.setdefault(parent or str(len(node)), {})
            if not isinstance(node, dict):
                raise ApiError(f"Invalid object: {key}", param=key)
        node[leaf or str(len(node))] = value
    return tree


class Params:
    """One level of a decoded form or JSON body. Names outside `known` (space-separated) are refused."""

    def __init__(self, values: Json, known: str, prefix: str = "") -> None:
        self._values = values
        self._prefix = prefix
        for key in values:
            if key not in known.split():
                name = self.name(key)
                raise ApiError(f"Received unknown parameter: {name}", code="parameter_unknown", param=name)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def name(self, key: str) -> str:
        return f"{self._prefix}[{key}]" if self._prefix else key

    def invalid(self, key: str, expected: str, code: str | None = None) -> ApiError:
        return ApiError(f"Invalid {self.name(key)}: must be {expected}.", param=self.name(key), code=code)

    def require(self, key: str) -> None:
        if key not in self:
            name = self.name(key)
            raise ApiError(f"Missing required param: {name}.", code="parameter_missing", param=name)

    def is_object(self, key: str) -> bool:
        return isinstance(self._values.get(key), dict)

    def text(self, key: str, limit: int = 5000) -> str:
        self.require(key)
        value = self._values[key]
        if value == "":
            raise self.invalid(key, "a non-empty string", "parameter_invalid_empty")
        if not isinstance(value, str) or len(value) > limit:
            raise self.invalid(key, f"a string of at most {limit} characters")
        return value

    def optional_text(self, key: str, limit: int = 5000) -> str | None:
        return None if self._values.get(key, "") == "" else self.text(key, limit)

    def choice(self, key: str, options: Collection[str], default: str | None = None) -> str:
        value = default if default is not None and key not in self else self.text(key)
        if value not in options:
            raise self.invalid(key, "one of " + ", ".join(options))
        return value

    def optional_choice(self, key: str, options: Collection[str]) -> str | None:
        return self.choice(key, options) if key in self else None

    def integer(self, key: str, least: int = 0, most: int | None = None, default: int | None = None) -> int:
        if default is not None and key not in self:
            return default
        self.require(key)
        digits = str(self._values[key])
        if not re.fullmatch(r"-?[0-9]{1,19}", digits):
            raise self.invalid(key, "an integer", "parameter_invalid_integer")
        value = int(digits)
        if value < least or (most is not None and value > most):
            bounds = f"at least {least}" if most is None else f"between {least} and {most}"
            raise self.invalid(key, bounds, "parameter_invalid_integer")
        return value

    def optional_integer(self, key: str, least: int = 0) -> int | None:
        return self.integer(key, least) if key in self else None

    def boolean(self, key: str, default: bool | None = None) -> bool:
        if default is not None and key not in self:
            return default
        self.require(key)
        value = self._values[key]
        return value if isinstance(value, bool) else self.choice(key, ("true", "false")) == "true"

    def child(self, key: str, known: str) -> "Params":
        """The object under `key`, empty if there is none."""
        value = self._values.get(key, {})
        if not isinstance(value, dict):
            raise self.invalid(key, "an object")
        return Params(value, known, self.name(key))

    def children(self, key: str, known: str) -> list["Params"]:
        items, indexes = self._array(key)
        return [items.child(index, known) for index in indexes]

    def texts(self, key: str) -> list[str]:
        items, indexes = self._array(key)
        return [items.text(index) for index in indexes]

    def metadata(self) -> dict[str, str]:
        value = self._values.get("metadata") or {}
        if not isinstance(value, dict) or len(value) > 50 or any(len(key) > 40 for key in value):
            raise self.invalid("metadata", "an object of at most 50 keys, each of at most 40 characters")
        if any(not isinstance(text, str) or len(text) > 500 for text in value.values()):
            raise self.invalid("metadata", "an object whose values are strings of at most 500 characters")
        return {key: text for key, text in value.items() if text}

    def _array(self, key: str) -> tuple["Params", list[str]]:
        value = self._values.get(key, {})
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if not isinstance(value, dict) or set(value) != {str(index) for index in range(len(value))}:
            raise self.invalid(key, "an array")
        indexes = sorted(value, key=int)
        return Params(value, " ".join(indexes), self.name(key)), indexes
