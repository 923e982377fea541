"""Rows as requests to an endpoint that speaks OpenAI's protocol."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from anser_recipes.batch.gateway import Gateway, Refused
from anser_recipes.batch.rows import BadRow, Result, find_column
from anser_recipes.batch.task import Item
from anser_recipes.errors import listed

_ROUTES = {"messages": "chat", "prompt": "completions"}
_NOT_PASSED_ON = ("custom_id", "stream", "stream_options")


@dataclass(frozen=True)
class Verbatim:
    """JSON whose fields differ from row to row, so that Parquet holds it as text."""

    content: Any


class Chat:
    def __init__(self, gateway: Gateway, greeting: Any) -> None:
        self._gateway, self._model = gateway, greeting["model"]
        self._max_request_bytes = greeting["max_request_bytes"]
        self.inputs, self.also_kept, self.can_join_rows = list[str](), ["custom_id"], False

    def prepare(self, result: Result, row: Any, kept: Collection[str]) -> Item:
        fields = _fields(row, kept)
        if not (key := next((it for it in _ROUTES if it in fields), None)):
            raise BadRow(
                f"the row has neither 'messages' nor 'prompt'; it has {listed(fields) or 'no column'}"
            )
        if key == "messages":
            fields.pop("prompt", None)
            fields[key] = _messages(fields[key])
        try:
            body = json.dumps(fields | {"model": self._model}).encode()
        except TypeError as error:
            raise BadRow(
                f"the row cannot be sent as JSON: {error}; set that column aside with --keep"
            ) from None
        if len(body) > self._max_request_bytes:
            raise BadRow(f"the row takes {len(body)} bytes, and a request may have {self._max_request_bytes}")
        return Item(result, (_ROUTES[key], body), len(body))

    def run(self, items: list[Item]) -> int:
        return sum(map(self._run, items))

    def _run(self, item: Item) -> int:
        try:
            reply = self._gateway.call(*item.request)
        except Refused as error:
            item.result.error = str(error)
            return 0
        choice, usage = (reply.content.get("choices") or [{}])[0], reply.content.get("usage") or {}
        item.result.outputs = {
            "text": (choice.get("message") or {}).get("content", choice.get("text")),
            "finish_reason": choice.get("finish_reason"),
            "input_tokens": usage.get("prompt_tokens"),
            "output_tokens": usage.get("completion_tokens"),
            # As in the results of OpenAI's own batches.
            "response": Verbatim({"status_code": 200, "body": reply.content}),
        }
        return reply.size


def _fields(row: Any, kept: Collection[str]) -> dict[str, Any]:
    if not isinstance(row, dict):
        return _without_nulls({"messages": row})
    if isinstance(row.get("body"), dict):
        row, kept = row["body"], ()
    requested = {column: it for it in _ROUTES if (column := find_column(it, row))}
    passed_on = (it for it in row if it in requested or not (it in kept or it in _NOT_PASSED_ON))
    return _without_nulls({requested.get(it, it): row[it] for it in passed_on})


def _messages(given: Any) -> Any:
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if isinstance(given, list):
        return [_without_nulls(it) if isinstance(it, dict) else it for it in given]
    return given


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """In Parquet, a row has a null for each field that only other rows use."""
    return {name: value for name, value in fields.items() if value is not None}
