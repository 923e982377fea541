"""Reporting from within a job. The server reads these lines from the job's log, so they need no key."""

import operator
import re
import sys
from typing import SupportsFloat, SupportsIndex

_NAME = re.compile(r"[A-Za-z0-9_./-]{1,64}")


def log_metric(name: str, value: SupportsFloat, step: SupportsIndex | None = None) -> None:
    """Report a number, which the portal plots and a sweep can optimise. Outside a job it is only printed.

    Args:
        name: Up to 64 letters, digits, `_`, `.`, `/` and `-`.
        value: Anything that `float` takes, such as a tensor of one element.
        step: Such as the epoch. By default the reports of each name are counted from 0.
    """
    if name == "step":
        raise ValueError("a metric cannot be called step; pass that as the argument `step`")
    if step is not None and operator.index(step) < 0:
        raise ValueError("a step cannot be below 0")
    _write("metric", name, repr(float(value)) + ("" if step is None else f" step={operator.index(step)}"))


def log_parameter(name: str, value: object) -> None:
    """Record up to 200 characters of a setting, with the job and with any model made from it."""
    _write("parameter", name, " ".join(str(value).split())[:200])


def _write(kind: str, name: str, text: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot name a {kind}: use up to 64 letters, digits, '_', '.', '/' and '-'"
        )
    # In one piece, so that no other thread's output comes between.
    sys.stdout.write(f"anser:{kind} {name}={text}\n")
    sys.stdout.flush()
