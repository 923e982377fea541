"""CoNLL files: a word on each line with its tag last, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from anser_recipes.errors import BadInput, quoted
from anser_recipes.table import not_in_encoding

# The schemes BIOES and BILOU say no more than BIO does.
_PREFIXES = {"S-": "B-", "U-": "B-", "E-": "I-", "L-": "I-"}
_NO_WORD = re.compile(r"\s*$|-DOCSTART-|# \S+ = ")


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    tags: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.words)


def sentences(path: Path, encoding: str) -> Iterator[Sentence]:
    try:
        with path.open(encoding=encoding) as file:
            lines = ((number, line.lstrip("\ufeff")) for number, line in enumerate(file, 1))
            for has_words, group in groupby(lines, lambda it: not _NO_WORD.match(it[1])):
                if has_words:
                    pairs = [_word_and_tag(path, number, line) for number, line in group]
                    yield Sentence([word for word, _ in pairs], [tag for _, tag in pairs])
    except UnicodeError:
        raise not_in_encoding(path, encoding) from None
    except LookupError:
        raise BadInput(f"there is no encoding {quoted(encoding)}") from None


def _word_and_tag(path: Path, number: int, line: str) -> tuple[str, str]:
    if len(fields := line.split()) < 2:
        raise BadInput(
            f"line {number} of {path.name}, {quoted(line.strip())}, is not a word, a space and a tag"
        )
    tag = fields[-1]
    return fields[0], _PREFIXES.get(tag[:2], tag[:2]) + tag[2:]
