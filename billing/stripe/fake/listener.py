"""The HTTP server, on a free loopback port."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from account import Account
from clock import Clock
from controls import Controls
from faults import Faults
from objects import API_VERSION
from pipeline import Pipeline
from webhooks import Webhooks
from wire import ApiError, Reply, Request


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        clock, faults = Clock(), Faults()
        webhooks = Webhooks(clock)
        account = Account(clock, webhooks.publish)
        self.pipeline = Pipeline(account, faults)
        self.controls = Controls(account, faults, webhooks, self.pipeline.log)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that times out or is killed hangs up, which is no fault of the fake's.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _serve(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            self._write(ApiError("Send a Content-Length.", status=411).reply({"Connection": "close"}))
            return
        path, _, query = self.path.partition("?")
        request = Request(
            method=self.command,
            path=path,
            query=query,
            body=self.rfile.read(int(length)),
            authorization=self.headers.get("Authorization", ""),
            idempotency_key=self.headers.get("Idempotency-Key"),
        )
        if len(request.body) < int(length):
            # The client hung up part-way: do not act on half of its parameters.
            self.close_connection = True
        elif path.startswith("/_fake/"):
            self._write(self.server.controls.handle(request))
        elif reply := self.server.pipeline.handle(request):
            self._write(reply)
        else:
            self.close_connection = True

    do_GET = do_POST = do_DELETE = _serve

    def _write(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Stripe-Version", API_VERSION)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are logged in /_fake/state instead."""
