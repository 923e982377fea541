"""A tenant's own server, which answers with what it was sent and with who it is: `echo_server.py LABEL`.

/status/N answers with that status, /exit ends the process, /sicken makes /health fail, and /silent never
answers. Until the caller hangs up, /clock streams the time, and /steps a line and then another for each call
of /step.
"""

import itertools
import json
import os
import select
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOOT = uuid.uuid4().hex
steps = threading.Semaphore(0)
sick = threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        if self.path != "/health":
            sys.stdout.write(f"asked for {self.path}\n")

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match self.path.split("/")[1:]:
            case ["exit"]:
                os._exit(3)
            case ["sicken"]:
                sick.set()
                self.describe(body)
            case ["health"] if sick.is_set():
                self.describe(body, 503)
            case ["silent"]:
                self.rfile.read(1)
            case ["steps"]:
                self.stream(itertools.count(), lambda: steps.acquire(timeout=0.02))
            case ["clock"]:
                self.stream(iter(time.time, None), lambda: not time.sleep(0.05))
            case ["step"]:
                steps.release()
                self.describe(body)
            case ["status", status]:
                self.describe(body, int(status))
            case _:
                self.describe(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def describe(self, body, status=200):
        seen = {"method": self.command, "path": self.path, "body": body.hex()}
        seen["headers"] = {name.lower(): value for name, value in self.headers.items()}
        own = {"label": sys.argv[1], "boot": BOOT, "variables": dict(os.environ), "folder": os.getcwd()}
        content = json.dumps(seen | own).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Set-Cookie", "planted=1")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("X-Bird", "goose")
        self.end_headers()
        self.wfile.write(content)

    def stream(self, values, may_go_on):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for value in values:
            line = f"{value}\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            while not may_go_on():
                if select.select([self.connection], [], [], 0)[0]:
                    self.close_connection = True
                    sys.stdout.write("hung up on\n")
                    return


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
