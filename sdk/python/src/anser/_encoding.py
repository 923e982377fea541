"""Python's values as a request carries them."""

import datetime
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from ._reply import Reply


def as_json(value: object) -> bytes:
    return json.dumps(value, default=as_plain).encode()


def as_plain(value: object) -> object:
    match value:
        case datetime.datetime():
            # As elsewhere in Python, a time with no zone is local.
            return value.astimezone(datetime.timezone.utc).isoformat().replace("+00:00", "Z")
        case datetime.date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case np.ndarray() | np.number() | np.bool_():
            return value.tolist()
        case Reply():
            return value.model_dump(by_alias=True, exclude_unset=True)
        case Mapping():
            return dict(value)
        case Sequence() if not isinstance(value, bytes | bytearray):
            return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
