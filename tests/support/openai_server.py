"""A stand-in for an LLM server, to be deployed with `openai: true`. It needs only the standard library.

A word is a token. It answers with the words of the last message or of the prompt, up to `max_tokens`, and
counts the words of all messages as its input. The request's field `fake` makes it behave otherwise:

    {"events": [...]}   send these as they are, and nothing else
    {"status": 503}     answer with this error
    {"plain": true}     answer in one piece of JSON, though a stream was asked for
    {"usage": false}    count nothing; "running" counts in every chunk; a dict is sent as the count
    {"endless": true}   ignore `max_tokens`, and repeat the words until the caller hangs up
    {"flood": true}     send one event that never ends
    {"break_after": 2}  drop the connection after this many words
    {"hold_after": 2}   after this many words, wait for the caller to hang up
    {"show": true}      answer with the request and its headers, as JSON
"""

import itertools
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def usage(read, written):
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.reply(200, {})

    def do_POST(self):
        self.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.fake, self.is_chat = self.asked.get("fake", {}), "chat" in self.path
        try:
            if status := self.fake.get("status"):
                self.reply(status, {"error": {"message": "the fake refuses", "code": status}})
            elif self.fake.get("plain") or not self.asked.get("stream"):
                self.reply(200, self.whole())
            else:
                self.stream(self.fake["events"] if "events" in self.fake else self.events())
        except ConnectionError:
            self.close_connection = True
            print("hung up on", self.asked.get("user"), flush=True)

    def reply(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while self.fake.get("flood"):
            self.send_piece("data: " * 10_000)
        for event in events:
            self.send_piece(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
        self.send_piece("")

    def send_piece(self, text):
        piece = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def answers(self):
        """The count of the input, and each choice's tokens and reason to finish."""
        if self.is_chat:
            texts = [text_of(message) for message in self.asked["messages"]]
            prompts = texts[-1:]
        else:
            prompt = self.asked["prompt"]
            texts = prompts = [prompt] if isinstance(prompt, str) else prompt
        most = self.asked.get("max_completion_tokens") or self.asked.get("max_tokens")
        choices = []
        for prompt in prompts:
            tokens = [f" {word}" if at else word for at, word in enumerate(prompt.split())]
            if self.fake.get("show"):
                tokens = [json.dumps({"request": self.asked, "headers": dict(self.headers)})]
            kept = itertools.cycle(tokens) if self.fake.get("endless") else tokens[:most]
            choices += [(kept, "stop" if kept == tokens else "length")] * (self.asked.get("n") or 1)
        return sum(len(text.split()) for text in texts), choices

    def envelope(self, kind, choices):
        kind = kind if self.is_chat else "text_completion"
        return {"id": "fake-1", "object": kind, "created": 1, "model": "inner-name", "choices": choices}

    def whole(self):
        read, answers = self.answers()
        choices = []
        for index, (tokens, reason) in enumerate(answers):
            text = "".join(tokens)
            said = {"message": {"role": "assistant", "content": text}} if self.is_chat else {"text": text}
            choices.append({"index": index, "finish_reason": reason, **said})
        written = sum(len(tokens) for tokens, _ in answers)
        return self.envelope("chat.completion", choices) | {"usage": usage(read, written)}

    def chunk(self, index, delta, reason=None):
        said = {"delta": delta} if self.is_chat else {"text": delta.get("content", "")}
        return self.envelope("chat.completion.chunk", [{"index": index, "finish_reason": reason, **said}])

    def events(self):
        read, answers = self.answers()
        counting, written = self.fake.get("usage", True), 0
        for index, (tokens, reason) in enumerate(answers):
            if self.is_chat:
                yield self.chunk(index, {"role": "assistant", "content": ""})
            for count, token in enumerate(tokens, 1):
                if written == self.fake.get("hold_after"):
                    print("holding", self.asked.get("user"), flush=True)
                    self.rfile.read(1)
                if written in [self.fake.get("hold_after"), self.fake.get("break_after")]:
                    raise ConnectionError
                written += 1
                running = {"usage": usage(read, count)} if counting == "running" else {}
                yield self.chunk(index, {"content": token}) | running
            yield self.chunk(index, {}, reason)
        if counting and (self.asked.get("stream_options") or {}).get("include_usage"):
            total = counting if isinstance(counting, dict) else usage(read, written)
            yield self.envelope("chat.completion.chunk", []) | {"usage": total}
        yield "[DONE]"


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
