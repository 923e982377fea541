"""Client for the Anser ML cloud."""

from . import errors, params, types
from ._async.client import AsyncClient
from ._sync.client import Client

__all__ = ["AsyncClient", "Client", "errors", "params", "types"]
