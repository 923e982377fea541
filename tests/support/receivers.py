"""Where alerts arrive, on loopback."""

import email
import email.policy
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from support.api import HOST


class Webhook:
    """Keeps (headers, body) pairs. It answers with `statuses` in turn, and then with 204."""

    def __enter__(self):
        self.received, self.statuses = [], []
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(webhook.statuses.pop(0) if webhook.statuses else 204)
                self.send_header("Location", f"{webhook.url}/elsewhere")
                webhook.received.append((dict(self.headers) | {"path": self.path}, body))
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((HOST, 0), Handler)
        self.port = self.server.server_port
        self.url = f"http://{HOST}:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Mailbox:
    """An SMTP server that keeps its messages. It turns the first `refusals` away for the time being."""

    def __enter__(self):
        self.received, self.refusals = [], 0
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"smtp://{HOST}:{port}"
        self.controller = Controller(self, hostname=HOST, port=port, server_hostname="localhost")
        self.controller.start()
        return self

    def __exit__(self, *_):
        self.controller.stop()

    async def handle_DATA(self, _server, _session, envelope):
        if self.refusals:
            self.refusals -= 1
            return "451 Try again later"
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
