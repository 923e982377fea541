"""What a call can raise. A refusal has the class of its problem's `code`, or else that of its status."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .types import Index, Workload


class AnserError(Exception):
    """The base of all the others."""

    job_name: str | None = None
    """Set when `run` has lost sight of a job, which may still be running."""
    written: int | None = None
    """Set when a write to an index fails: how many vectors the writes before it have stored."""


class ConfigurationError(AnserError):
    """There is no usable address or key."""


class TransportError(AnserError):
    """No whole, readable reply came. The call may have been made all the same."""


class JobFailedError(AnserError):
    """A job has ended, and has not succeeded."""

    def __init__(self, job: Workload) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"the job {self.job.name} has not succeeded: {self.job.reason or self.job.state}"


class IndexFailedError(AnserError):
    """No replica of an index could start."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.index = index

    def __str__(self) -> str:
        return f"the index {self.index.name} has failed: {self.index.failure}"


class ApiError(AnserError):
    """The server, or a proxy in front of it, has answered with an error."""

    def __init__(
        self,
        status: int,
        detail: str,
        code: str | None = None,
        field: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        """What went wrong, for people."""
        self.code = code
        """What went wrong, for programs. A proxy gives none."""
        self.field = field
        """The path of the request's field at fault, such as `setup.cpu`, if the server says."""
        self.retry_after = retry_after
        """How many seconds the server asks the caller to wait."""

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class InvalidRequestError(ApiError):
    """400."""


class UnauthenticatedError(ApiError):
    """401: the key is wrong, revoked or expired."""


class PaymentRequiredError(ApiError):
    """402."""


class NoCreditError(PaymentRequiredError):
    """`no_credit`."""


class SpendCapReachedError(PaymentRequiredError):
    """`spend_cap_reached`."""


class ForbiddenError(ApiError):
    """403."""


class TenantSuspendedError(ForbiddenError):
    """`tenant_suspended`."""


class QuotaExceededError(ForbiddenError):
    """`quota_exceeded`."""


class NotFoundError(ApiError):
    """404."""


class ConflictError(ApiError):
    """409."""


class AlreadyExistsError(ConflictError):
    """`already_exists`."""


class InUseError(ConflictError):
    """`in_use`."""


class TooLargeError(ApiError):
    """413."""


class DeployFailedError(ApiError):
    """`deploy_failed`: the model cannot be served."""


class RateLimitedError(ApiError):
    """429: over the tenant's rate, or a queue is full."""


class ServerError(ApiError):
    """500 and above."""
