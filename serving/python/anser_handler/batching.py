"""Running a batch so that each request gets the outcome that it would have had alone."""

from __future__ import annotations

import itertools
import struct
import time

from anser_handler import failures, uniform, wire
from anser_handler.failures import HandlerError
from anser_handler.model import Model
from anser_handler.wire import RUN_HEAD, U32, Placed, Tensor

# Runs, nanoseconds, number of outcomes.
REPLY_HEAD = struct.Struct("<IQI")
# An answer's status is followed by its tokens, of which there are none here.
ANSWERED, REFUSED, NO_ROOM = b"\0" + U32.pack(0), b"\1", b"\2"


class Batcher:
    def __init__(self, model: Model, reply_bytes: int) -> None:
        self.model = model
        self._reply_bytes = reply_bytes
        self._layout: uniform.Layout | None = None
        self._has_warned = False

    def answer(self, payload: memoryview) -> bytes:
        """From the payload of a batch's frame to that of its reply."""
        started = time.perf_counter_ns()
        _, count = RUN_HEAD.unpack_from(payload)
        batch = Batch(self.model, payload, self._reply_bytes)
        inputs = self._merge_if_uniform(payload, count)
        if inputs is None:
            batch.run(wire.read_requests(payload))
        elif count == 1:
            batch.run_alone(inputs)
        elif not batch.run_together(inputs, [len(inputs[0].array) // count] * count):
            batch.run_halves(wire.read_requests(payload))
        if batch.unexplained_failure and not self._has_warned:
            self._has_warned = True
            failures.log(f"A batch failed, yet its requests succeeded apart:\n{batch.unexplained_failure}")
        return b"".join(
            [REPLY_HEAD.pack(batch.runs, time.perf_counter_ns() - started, count), *batch.outcomes]
        )

    def _merge_if_uniform(self, payload: memoryview, count: int) -> list[Tensor] | None:
        inputs = self._layout.merge(payload, count) if self._layout else None
        if inputs is None and count:
            self._layout = uniform.Layout(payload)
            inputs = self._layout.merge(payload, count)
        return inputs


class Batch:
    """Every run gets new copies of its inputs, so one that alters them cannot spoil the next."""

    def __init__(self, model: Model, payload: memoryview, reply_bytes: int) -> None:
        self._model = model
        self._payload = payload
        self._reply_bytes = self._room = reply_bytes
        self.runs = 0
        self.outcomes: list[bytes] = []
        # Why requests failed together, while none of them has failed alone.
        self.unexplained_failure: str | None = None

    def run(self, requests: list[list[Placed]]) -> None:
        if len(requests) == 1:
            try:
                inputs = wire.merge(self._payload, requests)
            except ValueError as error:
                self._refuse(f"NumPy cannot hold the inputs: {error}")
            else:
                self.run_alone(inputs)
        elif requests:
            rows = [wire.rows_of([tensor.shape for tensor in request]) for request in requests]
            if not (all(rows) and self.run_together(wire.merge(self._payload, requests), rows)):
                self.run_halves(requests)

    def run_halves(self, requests: list[list[Placed]]) -> None:
        """Until each failure has one request to blame."""
        self.run(requests[: len(requests) // 2])
        self.run(requests[len(requests) // 2 :])

    def run_alone(self, inputs: list[Tensor]) -> None:
        self.runs += 1
        try:
            outputs = self._model.run(inputs)
        except BaseException as error:
            failures.log(failures.explanation(error))
            self._refuse(failures.reason(error))
        else:
            self._answer(outputs)

    def run_together(self, inputs: list[Tensor], rows: list[int]) -> bool:
        self.runs += 1
        try:
            outputs = self._model.run(inputs)
            _check_rows(outputs, sum(rows))
        except BaseException as error:
            if self.runs == 1:
                self.unexplained_failure = failures.explanation(error)
            return False
        are_equal = rows.count(rows[0]) == len(rows)
        table = uniform.split(outputs, len(rows), ANSWERED, self._room) if are_equal else None
        if table is not None:
            self._room -= table.size
            self.outcomes.append(table.tobytes())
            return True
        for count, end in zip(rows, itertools.accumulate(rows)):
            self._answer(
                [Tensor(name, datatype, array[end - count : end]) for name, datatype, array in outputs]
            )
        return True

    def _answer(self, outputs: list[Tensor]) -> None:
        size = wire.size_of(outputs)
        if size > self._reply_bytes:
            self._refuse(f"the answer has {size} bytes, over the limit of {self._reply_bytes}")
        elif size > self._room:
            self.outcomes.append(NO_ROOM)
        else:
            self._room -= size
            self.outcomes += ANSWERED, *wire.write(outputs)

    def _refuse(self, reason: str) -> None:
        self.unexplained_failure = None
        text = failures.start_of(reason)
        self.outcomes += REFUSED, U32.pack(len(text)), text


def _check_rows(outputs: list[Tensor], rows: int) -> None:
    for _, _, array in outputs:
        if array.shape[:1] != (rows,):
            raise HandlerError(f"an output has the shape {list(array.shape)} for {rows} rows of input")
