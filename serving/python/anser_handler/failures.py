"""Turns exceptions into words for a model's owner and its callers."""

from __future__ import annotations

import contextlib
import importlib
import os
import traceback

MAX_REASON_BYTES = 2000
OUR_FILES = (os.path.dirname(__file__) + os.sep, importlib.__file__, "<frozen importlib")


class HandlerError(Exception):
    """A mistake that its message explains in full."""


def reason(error: BaseException) -> str:
    """One line or so, for the caller."""
    if isinstance(error, HandlerError):
        return str(error)
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def explanation(error: BaseException) -> str:
    """The traceback, less the frames that are ours."""
    if isinstance(error, HandlerError):
        return str(error)
    summary = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = summary
    while link:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(OUR_FILES)]
        link = link.__cause__ or link.__context__
    return "".join(summary.format()).strip()


def start_of(text: str) -> bytes:
    return text.encode(errors="replace")[:MAX_REASON_BYTES].decode(errors="ignore").encode()


def end_of(text: str) -> str:
    return text.encode(errors="replace")[-MAX_REASON_BYTES:].decode(errors="ignore")


def log(text: str) -> None:
    # Not through sys.stderr, which a handler may have replaced or closed.
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(text.encode(errors="replace") + b"\n")
