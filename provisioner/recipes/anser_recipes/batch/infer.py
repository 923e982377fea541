"""Rows as requests to an endpoint that takes tensors."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from anser_recipes.batch import inputs, outputs
from anser_recipes.batch.columns import Columns
from anser_recipes.batch.gateway import Gateway, Refused
from anser_recipes.batch.inputs import VARIABLE, Input
from anser_recipes.batch.rows import Result
from anser_recipes.batch.task import Item
from anser_recipes.job import say


class Infer:
    def __init__(self, gateway: Gateway, greeting: Any) -> None:
        self._gateway, self._max_request_bytes = gateway, greeting["max_request_bytes"]
        signature = greeting["signature"]
        declared = [Input(it["name"], it["datatype"], tuple(it["shape"])) for it in signature["inputs"]]
        self._columns = Columns(None if signature.get("open_inputs") else declared)
        self.inputs, self.also_kept = [it.name for it in declared], list[str]()
        tensors = signature["inputs"] + signature["outputs"]
        self.can_join_rows = all(it["shape"][:1] == [VARIABLE] for it in tensors)

    def prepare(self, result: Result, row: Any, kept: Collection[str]) -> Item:
        tensors = [inputs.encode(*it) for it in self._columns.assign(row, kept)]
        return Item(result, tensors, sum(len(it.text) for it in tensors))

    def run(self, items: list[Item]) -> int:
        alike = defaultdict(list)
        for item in items:
            layouts = tuple(it.layout for it in item.request)
            alike[layouts if all(it.is_row for it in layouts) else id(item)].append(item)
        return sum(map(self._run_together, alike.values()))

    def _run_together(self, items: list[Item]) -> int:
        if len(items) > 1 and not self.can_join_rows:
            return self._run_halves(items)
        try:
            body = inputs.request_body([it.request for it in items])
            if len(body) > self._max_request_bytes:
                raise Refused(
                    f"the row takes {len(body)} bytes, and a request may have {self._max_request_bytes}"
                )
            reply = self._gateway.call("infer", body)
        except Refused as error:
            if len(items) > 1:
                return self._run_halves(items)
            items[0].result.error = str(error)
            return 0
        found = outputs.decode(reply)
        has_rows = any(it.layout.is_row for it in items[0].request)
        split = {name: it.rows() for name, it in found.items() if has_rows and it.shape[:1] == (len(items),)}
        if len(items) > 1 and len(split) < len(found):
            if self.can_join_rows:
                self.can_join_rows = False
                say("The model's outputs do not have a row for each row, so rows are sent one by one")
            return self._run_halves(items)
        for row, item in enumerate(items):
            item.result.outputs = {
                name: split[name][row] if name in split else it for name, it in found.items()
            }
        return reply.size

    def _run_halves(self, items: list[Item]) -> int:
        middle = len(items) // 2
        return self._run_together(items[:middle]) + self._run_together(items[middle:])
