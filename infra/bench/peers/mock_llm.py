"""A chat server on $PORT whose first token takes no time, so that all of the wait for it is transport."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Between tokens, as a model would, it leaves the core to others.
TOKEN_SECONDS = 0.002


def event(data: str) -> bytes:
    line = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


def chunk(**fields: object) -> bytes:
    return event(json.dumps({"id": "1", "object": "chat.completion.chunk", "model": "mock", **fields}))


HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
FIRST = chunk(choices=[{"index": 0, "delta": {"role": "assistant", "content": "Hello"}}])
REST = (
    chunk(choices=[{"index": 0, "delta": {"content": "!"}, "finish_reason": "stop"}])
    + chunk(choices=[], usage={"prompt_tokens": 200, "completion_tokens": 2, "total_tokens": 202})
    + event("[DONE]")
    + b"0\r\n\r\n"
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(HEAD + FIRST)
        time.sleep(TOKEN_SECONDS)
        self.wfile.write(REST)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
