"""A tenant's owner, with the steps that most tests take."""

import os
import signal
from contextlib import contextmanager, suppress
from decimal import Decimal

from support import models, procfs
from support.api import Client, multipart
from support.tensors import request
from support.waiting import until

HOLDS_INDEX = '"holds_index":true'


class Tenant(Client):
    def __init__(self, server, name, key):
        super().__init__(server, key)
        self.name = name
        self.worker = self.can_spend = None

    def upload(self, name, content):
        """`content` is one ONNX file's bytes, or a dict of files by path."""
        body, headers = multipart(content.items()) if isinstance(content, dict) else (content, None)
        return self.post(f"models/{name}/versions", body, headers)

    def try_deploy(self, name, content, **options):
        version = self.upload(name, content).expect(201)["version"]
        others = self.server.workers()
        reply = self.put(f"endpoints/{name}", {"model": name, "version": version, **options})
        # An index's worker may start at any moment.
        if started := {
            it for it in self.server.workers() - others if HOLDS_INDEX not in procfs.command_line(it)
        }:
            (self.worker,) = started
        return reply

    def deploy(self, name, content, **options):
        return self.try_deploy(name, content, **options).expect()

    def deploy_batched(self, name, content, **options):
        """With a target so lax that a slow moment during the deploy cannot shrink the batches."""
        endpoint = self.deploy(name, content, latency_target_ms=30_000, **options)
        assert endpoint["batched"], endpoint["unbatched_reason"]
        return endpoint

    def metrics(self, endpoint):
        return self.get(f"endpoints/{endpoint}").expect()["metrics"]

    def new_key(self, name=None, **fields):
        body = {"name": name or self.server.unique("key"), **fields}
        return Client(self.server, self.post("keys", body).expect(201)["api_key"])

    def update(self, **fields):
        return self.server.operator.patch(f"operator/tenants/{self.name}", fields).expect()

    def credit(self, amount):
        self.server.operator.post(f"operator/tenants/{self.name}/credits", {"amount": amount}).expect(201)

    def balance(self):
        return Decimal(self.get("balance").expect()["amount"])

    def usage(self):
        """The requests on the bill at this moment, and their cost."""
        (line,) = (line for line in self.get("usage").expect()["items"] if line["meter"] == "requests")
        return int(line["quantity"]), Decimal(line["amount"])

    def billed(self):
        self.server.settle()
        return self.usage()[0]

    def bill(self):
        """The requests and the tokens, once they have stopped changing."""
        return {meter: count for meter, count in self.meters().items() if meter in ["requests", "tokens"]}

    def meters(self):
        self.server.settle()
        return {line["meter"]: Decimal(line["quantity"]) for line in self.get("usage").expect()["items"]}

    def account(self):
        return self.get("account").expect()

    def spend(self, calls):
        """Call a small model, and return the statuses."""
        if not self.can_spend:
            self.can_spend = self.deploy("double", models.scale(2))
        return [self.infer("double", request([[1, 2]])).status for _ in range(calls)]

    @contextmanager
    def worker_held(self):
        """Freeze the worker, so that requests queue."""
        worker = self.worker
        os.kill(worker, signal.SIGSTOP)
        try:
            until(lambda: procfs.stopped(worker), "the worker is stopped")
            yield
        finally:
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGCONT)

    def queue(self, endpoint, requests, path=None):
        """Send bodies, or (body, headers) pairs, and return once the gateway has read them all."""
        path = path or f"/v2/models/{endpoint}/infer"
        sent = [self.send("POST", path, *(r if isinstance(r, tuple) else (r,))) for r in requests]

        def all_read():
            backlogs, port = procfs.tcp_backlogs(), self.server.port
            unsent = (backlogs.get((pending.port, port), (0, 0))[0] for pending in sent)
            unread = (backlogs.get((port, pending.port), (0, 0))[1] for pending in sent)
            return not any(unsent) and not any(unread)

        until(all_read, "the gateway has read the requests")
        # Reading comes just before queueing. A call that visits the database outlasts the gap.
        self.get(f"endpoints/{endpoint}").expect()
        return sent

    def infer_together(self, endpoint, requests, path=None):
        """The first request occupies the frozen worker, and the rest queue to form the next batch."""
        with self.worker_held():
            sent = self.queue(endpoint, requests[:1], path) + self.queue(endpoint, requests[1:], path)
        return [pending.reply() for pending in sent]
