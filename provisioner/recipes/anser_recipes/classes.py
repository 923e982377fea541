"""The labels that a classifier chooses from."""

from collections.abc import Iterable

from anser_recipes.errors import BadInput, listed

MAX_CLASSES = 1000


def checked(labels: Iterable[str], what: str) -> list[str]:
    every = list(labels)
    if len(every) < 2:
        raise BadInput(f"{what} must have at least two classes, but has {listed(every) or 'none'}")
    if len(every) > MAX_CLASSES:
        raise BadInput(f"{what} has over {MAX_CLASSES} classes, such as {listed(every[:3])}")
    spellings: dict[str, str] = {}
    for label in every:
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise BadInput(f"{what} spells one class in two ways: {listed([first, label])}")
    return every
