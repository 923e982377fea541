"""The labels that a classifier chooses from."""

import unicodedata
from collections.abc import Iterable

from anser_recipes.errors import BadInput, listed

MAX_CLASSES = 1000


def checked(labels: Iterable[str], what: str) -> list[str]:
    every = list(labels)
    if len(every) < 2:
        raise BadInput(f"{what} must have at least two classes, but has {listed(every) or 'none'}")
    if len(every) > MAX_CLASSES:
        raise BadInput(f"{what} has over {MAX_CLASSES} classes, such as {listed(every[:3])}")
    if alike := look_alikes(every):
        raise BadInput(f"{what} spells one class in two ways: {listed(alike)}")
    return every


def look_alikes(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two that differ only in case, in how Unicode writes them, or by a full stop at the end."""
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold()
        if (first := spellings.setdefault(plain.removesuffix(".") or plain, name)) != name:
            return first, name
    return None
