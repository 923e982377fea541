"""What tensor endpoints and OpenAI endpoints have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol

from anser_recipes.batch.rows import Result


@dataclass(frozen=True)
class Item:
    """A row that is ready to be sent, and the result that it is to fill."""

    result: Result
    request: Any
    size: int


class Task(Protocol):
    # The columns that the endpoint is known to read.
    inputs: list[str]
    # The columns that are kept without being asked for, where a row has them.
    also_kept: list[str]
    can_join_rows: bool

    def prepare(self, result: Result, row: Any, kept: Collection[str]) -> Item:
        """Raises BadRow."""

    def run(self, items: list[Item]) -> int:
        """Fills the items' results, and returns how many bytes the replies had. Raises Stopped."""
