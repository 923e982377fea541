"""One call to the server, apart from how it is sent."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from ._encoding import as_json, as_plain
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
        return {name: value if isinstance(value, plain) else as_plain(value) for name, value in given.items()}

    def encoded_body(self) -> bytes | None:
        return self.content if self.json is None else as_json(self.json)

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
