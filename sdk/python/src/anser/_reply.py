"""Reading what the server sends."""

import functools
from typing import Any, Generic, TypeVar, cast

import pydantic

from .errors import TransportError

T = TypeVar("T")


class Reply(pydantic.BaseModel):
    """A field from a later server is kept, in `model_extra`."""

    model_config = pydantic.ConfigDict(extra="allow", frozen=True, defer_build=True, protected_namespaces=())


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None = None


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def parse(content: bytes, kind: type[T]) -> T:
    try:
        return cast(T, _adapter(cast(Any, kind)).validate_json(content))
    except pydantic.ValidationError as error:
        # The whole error quotes the reply, which may hold a key.
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the body"
        raise TransportError(
            f"the reply is not what an Anser server sends: {place}: {fault['msg']}"
        ) from None


def parse_page(content: bytes, item: type[T]) -> Page[T]:
    return cast(Page[T], parse(content, cast(Any, Page)[item]))
