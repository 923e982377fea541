"""Sends calls, and repeats those that fail if that is safe."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from typing import TypeVar

import httpx2
from httpx2.websockets import AsyncWebSocketSession, WebSocketUpgradeError

from .. import _async_tools as tools
from .._call import Call
from .._refusal import refusal
from .._reply import parse, parse_page
from .._retries import Attempts, CutShortError
from .._settings import Settings
from .._upload import Upload
from ..errors import AnserError, TransportError

T = TypeVar("T")

CONNECT_SECONDS = 10.0


class AsyncTransport:
    def __init__(self, settings: Settings, timeout: float | None, max_retries: int) -> None:
        self._settings, self._max_retries = settings, max_retries
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(timeout, connect=min(timeout or CONNECT_SECONDS, CONNECT_SECONDS)),
            verify=httpx2.create_ssl_context(),
            # A proxy's loopback is not ours, and it has no business seeing the key.
            trust_env=not settings.is_local,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def send(self, call: Call, *, stream: bool = False) -> httpx2.Response:
        attempts = Attempts(call, self._max_retries)
        while True:
            try:
                with self._own_errors():
                    response = await self._http.send(self._request(call), stream=stream)
                    if response.is_success or attempts.has_deleted(response):
                        return response
                    async with aclosing(response):
                        await response.aread()
                raise refusal(response)
            except AnserError as error:
                wait = attempts.wait_after(error)
            await tools.sleep(wait)

    async def call(self, call: Call, reply: type[T]) -> T:
        response = await self.send(call)
        return parse(response.content, reply)

    async def items(self, call: Call, item: type[T]) -> AsyncIterator[T]:
        """Fetches each page when its first item is asked for."""
        while True:
            response = await self.send(call)
            page = parse_page(response.content, item)
            for found in page.items:
                yield found
            if page.next is None:
                return
            call = replace(call, query={**call.query, "cursor": page.next})

    async def download(
        self, call: Call, on_headers: Callable[[Mapping[str, str]], object] | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Ends with an error unless the body is whole."""
        async with aclosing(await self.send(call, stream=True)) as response:
            if on_headers:
                on_headers(response.headers)
            try:
                async for chunk in response.aiter_bytes():
                    yield chunk
            except httpx2.RequestError as error:
                raise CutShortError(f"the reply from {self._settings.url} has broken off") from error

    @asynccontextmanager
    async def connect(self, call: Call) -> AsyncGenerator[AsyncWebSocketSession, None]:
        url, query = self._settings.url + call.path, call.encoded_query()
        try:
            with self._own_errors():
                async with self._http.websocket(url, params=query, headers=self._headers(call)) as session:
                    yield session
        except WebSocketUpgradeError as error:
            raise refusal(error.response) from None

    def _request(self, call: Call) -> httpx2.Request:
        # Not the client's `build_request`, which would add cookies and have the server compress tensors.
        return httpx2.Request(
            call.method,
            self._settings.url + call.path,
            params=call.encoded_query(),
            headers=self._headers(call),
            content=_body(call.upload) if call.upload else call.encoded_body(),
            extensions={"timeout": self._http.timeout.as_dict()},
        )

    def _headers(self, call: Call) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self._settings.api_key}", "User-Agent": "anser-python"}
        if self._settings.tenant and not call.path.startswith("/api/v1/operator/"):
            headers["Anser-Tenant"] = self._settings.tenant
        return headers | call.all_headers()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise TransportError(f"no answer from {self._settings.url}: {cause}") from error


async def _body(upload: Upload) -> AsyncIterator[bytes]:
    sent, chunks = 0, upload.chunks()
    while chunk := await tools.to_thread(next, chunks, b""):
        yield chunk
        sent += len(chunk)
        if upload.progress:
            upload.progress(sent, upload.size)
