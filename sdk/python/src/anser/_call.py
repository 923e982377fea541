"""One call to the server, apart from how it is sent."""

import datetime
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from ._reply import Reply
from ._upload import Upload


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    json: object = None
    content: bytes | None = None
    upload: Upload | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    idempotency_key: str | None = None
    only_reads: bool = False

    @property
    def is_repeatable(self) -> bool:
        """Whether making it twice does no more than making it once."""
        return self.method != "POST" or self.only_reads or self.idempotency_key is not None

    def encoded_query(self) -> dict[str, Any]:
        plain = (str, int, float)
        given = {name: value for name, value in self.query.items() if value is not None}
        return {name: value if isinstance(value, plain) else _encode(value) for name, value in given.items()}

    def encoded_body(self) -> bytes | None:
        return self.content if self.json is None else json.dumps(self.json, default=_encode).encode()

    def all_headers(self) -> dict[str, str]:
        headers = dict(self.headers)
        if self.json is not None:
            headers["Content-Type"] = "application/json"
        if self.upload:
            headers |= {"Content-Type": self.upload.content_type, "Content-Length": str(self.upload.size)}
        if self.idempotency_key:
            headers["Idempotency-Key"] = self.idempotency_key
        return headers


def new_key() -> str:
    return str(uuid.uuid4())


def segment(name: str | int) -> str:
    """A name as one segment of a path, from which it cannot reach another route."""
    if name == "":
        raise ValueError("a name cannot be empty")
    return {".": "%2E", "..": "%2E%2E"}.get(str(name)) or quote(str(name), safe="")


def _encode(value: object) -> object:
    match value:
        case datetime.datetime():
            # As elsewhere in Python, a time with no zone is local.
            return value.astimezone(datetime.timezone.utc).isoformat().replace("+00:00", "Z")
        case datetime.date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case Reply():
            return value.model_dump(by_alias=True, exclude_unset=True)
        case Mapping():
            return dict(value)
        case Sequence() if not isinstance(value, bytes | bytearray):
            return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
