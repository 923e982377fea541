"""Requests, replies and Stripe's error shape."""

import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    body: bytes
    authorization: str
    idempotency_key: str | None


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


def encode(value: Json) -> bytes:
    return json.dumps(value, indent=2).encode()


class ApiError(Exception):
    """A refusal that came before anything was done, so an idempotency key does not record it."""

    def __init__(
        self, message: str, *, status: int = 400, type: str = "invalid_request_error", **details: object
    ) -> None:
        super().__init__(message)
        self.status = status
        self.error: Json = {"type": type, "message": message, **details}

    def reply(self, headers: dict[str, str] | None = None) -> Reply:
        return Reply(self.status, encode({"error": self.error}), headers or {})


class Failed(ApiError):
    """A valid request that was tried and failed. An idempotency key replays it."""


def unknown_route(request: Request) -> ApiError:
    return ApiError(f"Unrecognized request URL ({request.method}: {request.path}).", status=404)
