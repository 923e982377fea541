"""From tagged words to entities, by the endpoint's rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

OUTSIDE = "O"


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    tag: str
    probability: float = 1


def kind(tag: str) -> str:
    return tag[2:] if tag.startswith(("B-", "I-")) else tag


def entities(text: str, words: Iterable[Word]) -> list[dict]:
    groups: list[list[Word]] = []
    previous = OUTSIDE
    for word in words:
        if word.tag != OUTSIDE:
            if word.tag.startswith("B-") or previous == OUTSIDE or kind(previous) != kind(word.tag):
                groups.append([])
            groups[-1].append(word)
        previous = word.tag
    return [
        {
            "label": kind(group[0].tag),
            "start": group[0].start,
            "end": group[-1].end,
            "text": text[group[0].start : group[-1].end],
            "score": fmean(it.probability for it in group),
        }
        for group in groups
    ]


def scores(truth: list[list[dict]], found: list[list[dict]]) -> dict[str, float]:
    """An entity is right only if its label and both its ends are."""
    wanted, given = (
        {(row, it["label"], it["start"], it["end"]) for row, of_row in enumerate(rows) for it in of_row}
        for rows in [truth, found]
    )
    right = len(wanted & given)
    return {
        "precision": right / max(len(given), 1),
        "recall": right / max(len(wanted), 1),
        "f1": 2 * right / max(len(wanted) + len(given), 1),
    }
