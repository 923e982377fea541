"""A proxy on loopback, in front of a test's server, that fails as it is told to."""

import http.client
import json
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.api import HOST
from support.waiting import PATIENCE


class Exchange(BaseHTTPRequestHandler):
    """One request. A fault is a function that deals with it."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        proxy, self.close_connection = self.server.proxy, True
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(self)
        line = f"{self.command} {self.path}"
        faults = next((it for words, it in proxy.faults.items() if words in line and it), [pass_on])
        with suppress(ConnectionError):
            faults.pop(0)(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def ask_server(self):
        port = self.server.proxy.behind.port
        with closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE)) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()

    def answer(self, status, headers, body, cut_at=None):
        self.send_response_only(status)
        own = {"content-length": len(body), "connection": "close"}
        for name, value in ({name.lower(): value for name, value in headers.items()} | own).items():
            if name != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_at])


def pass_on(exchange):
    exchange.answer(*exchange.ask_server())


def lose_request(exchange):
    pass


def lose_reply(exchange):
    exchange.ask_server()


def stay_silent(exchange):
    """Until the client hangs up."""
    exchange.rfile.read()


def cut_reply(length):
    return lambda exchange: exchange.answer(*exchange.ask_server(), cut_at=length)


def refuse(status, code=None, retry_after=None):
    body = json.dumps({"code": code, "detail": "refused"}).encode() if code else b"<html>Sorry</html>"
    headers = {"Retry-After": retry_after} if retry_after else {}
    return lambda exchange: exchange.answer(status, headers, body)


def add_fields(**fields):
    def fault(exchange):
        status, headers, body = exchange.ask_server()
        exchange.answer(status, headers, json.dumps(json.loads(body) | fields).encode())

    return fault


class Proxy:
    def __init__(self, behind):
        self.behind, self.faults, self.requests = behind, {}, []
        # Until it listens, its port refuses connections.
        self.http = ThreadingHTTPServer((HOST, 0), Exchange, bind_and_activate=False)
        self.http.proxy, self.is_open = self, False
        self.http.server_bind()
        self.url = f"http://{HOST}:{self.http.server_port}"

    def open(self):
        self.http.server_activate()
        threading.Thread(target=self.http.serve_forever, args=[0.01]).start()
        self.is_open = True
        return self

    def close(self):
        if self.is_open:
            self.http.shutdown()
        self.http.server_close()

    def fail(self, words, *faults):
        """The next requests whose method and path hold the words meet these faults, in turn."""
        self.faults[words] = [*faults]

    def seen(self, words):
        return [it for it in self.requests if words in f"{it.command} {it.path}"]
