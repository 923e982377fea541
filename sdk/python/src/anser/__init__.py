"""Client for the Anser ML cloud."""

from . import errors, params, types
from ._async.client import AsyncClient
from ._sync.client import Client
from ._tracking import log_metric, log_parameter
from ._vectors import StoredVector

__all__ = [
    "AsyncClient",
    "Client",
    "StoredVector",
    "errors",
    "log_metric",
    "log_parameter",
    "params",
    "types",
]
