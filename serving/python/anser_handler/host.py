"""Answers the gateway's commands, one at a time."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from anser_handler import failures, numpy_supply
from anser_handler.link import BATCH, Link

if TYPE_CHECKING:
    from anser_handler.batching import Batcher

GREETING = 0
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


def main(engine: str, reply_bytes: int) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    link = Link.accept()
    threading.Thread(target=_exit_with_gateway, args=[link], daemon=True).start()
    with contextlib.suppress(ConnectionError):
        numpy_supply.ensure(link)
        Host(link, engine, reply_bytes).serve()
    # Not sys.exit(), which would wait for a handler's threads.
    os._exit(0)


def _exit_with_gateway(link: Link) -> NoReturn:
    """Even while a handler hangs."""
    link.wait_for_hang_up()
    os._exit(0)


class Host:
    def __init__(self, link: Link, engine: str, reply_bytes: int) -> None:
        self._link = link
        self._engine = engine
        self._reply_bytes = reply_bytes
        self._batcher: Batcher | None = None

    def serve(self) -> NoReturn:
        link = self._link
        link.send_report(GREETING, "Done")
        while True:
            kind, frame_id, payload = link.receive_frame()
            if kind != BATCH:
                link.send_report(frame_id, self._control(json.loads(bytes(payload))))
            elif self._batcher:
                link.send_frame(BATCH, frame_id, self._batcher.answer(payload))
            else:
                link.send_report(frame_id, {"Failed": "the model is not loaded"})

    def _control(self, command: dict[str, Any]) -> object:
        if "Load" in command:
            return self._load(command["Load"]["file"], command["Load"]["execution"])
        if "Probe" in command:
            return (
                self._batcher.model.independence() if self._batcher else {"Failed": "the model is not loaded"}
            )
        return "Done"

    def _load(self, file: str, execution: dict[str, Any]) -> object:
        try:
            if not self._batcher:
                from anser_handler.batching import Batcher
                from anser_handler.model import Model

                model = Model.load(self._engine, Path(file).absolute(), execution["provider"] == "cuda")
                self._batcher = Batcher(model, self._reply_bytes)
            return {"Loaded": self._batcher.model.signature}
        except BaseException as error:
            explanation = failures.explanation(error)
            failures.log(explanation)
            return {"Failed": failures.end_of(explanation)}
