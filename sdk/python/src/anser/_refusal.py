"""The exception for a reply that is an error."""

import datetime
import email.utils
from contextlib import suppress
from typing import Any

import httpx2

from . import errors

BY_CODE: dict[str | None, type[errors.ApiError]] = {
    "no_credit": errors.NoCreditError,
    "spend_cap_reached": errors.SpendCapReachedError,
    "tenant_suspended": errors.TenantSuspendedError,
    "quota_exceeded": errors.QuotaExceededError,
    "already_exists": errors.AlreadyExistsError,
    "in_use": errors.InUseError,
    "deploy_failed": errors.DeployFailedError,
}
BY_STATUS: dict[int, type[errors.ApiError]] = {
    400: errors.InvalidRequestError,
    401: errors.UnauthenticatedError,
    402: errors.PaymentRequiredError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.TooLargeError,
    429: errors.RateLimitedError,
}


def refusal(response: httpx2.Response) -> errors.ApiError:
    status = response.status_code
    detail, code, field = _explanation(response)
    kind = BY_CODE.get(code) or BY_STATUS.get(
        status, errors.ServerError if status >= 500 else errors.ApiError
    )
    return kind(status, detail, code, field, _seconds(response.headers.get("Retry-After", "")))


def _explanation(response: httpx2.Response) -> tuple[str, str | None, str | None]:
    body: Any = None
    with suppress(ValueError, httpx2.ResponseNotRead):
        body = response.json()
    match body:
        case {"detail": str(detail), "code": str(code)}:
            return detail, code, body.get("field")
        case {"error": {"message": str(detail), "code": str(code)}}:
            return detail, code, body["error"].get("param")
        case {"error": str(detail)}:
            return detail, body.get("code"), None
    return response.reason_phrase or "refused", None, None


def _seconds(retry_after: str) -> float | None:
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        wait = email.utils.parsedate_to_datetime(retry_after) - datetime.datetime.now(datetime.timezone.utc)
        return max(wait.total_seconds(), 0)
    return None
