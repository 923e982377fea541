"""Batch jobs, and endpoints to run them on."""

import json

from support import archives
from support.servers import try_deploy
from support.workloads import SMALL, Workload

DOUBLING = b"""
class Model:
    def predict(self, inputs):
        return {"y": 2 * inputs.popitem()[1]}
"""
GREETER = b"""
import os

class Model:
    def load(self):
        print("loaded", flush=True)

    def predict(self, inputs):
        names = [it.decode() if isinstance(it, bytes) else it for it in inputs["name"]]
        return {"greeting": [f"{os.environ['GREETING']}, {it}" for it in names]}
"""
# What the examples of the SDKs' manuals use.
GREETER_PROJECT = {"greeter/handler.py": GREETER, "names.jsonl": b'{"id": 7, "name": "Bo"}\n'}


def lines(rows):
    """Bytes stand for themselves."""
    return b"".join((it if isinstance(it, bytes) else json.dumps(it).encode()) + b"\n" for it in rows)


def parsed(content):
    return [json.loads(it) for it in content.splitlines()]


def deploy_handler(tenant, name, source, program=None, **options):
    return try_deploy(tenant, name, program or {}, {"handler.py": source}, **options).expect()


class Batch(Workload):
    """`content` is a list of rows, the bytes of the file `data`, or a dict of the files in that folder."""

    def __init__(self, tenant, endpoint, content, data="rows.jsonl", setup=None, **fields):
        content = lines(content) if isinstance(content, list) else content
        files = (
            {f"{data}/{it}": content[it] for it in content} if isinstance(content, dict) else {data: content}
        )
        archive = archives.pack(files)
        tenant.put(f"archives/{archives.digest(archive)}", archive).expect()
        job = {"archive": archives.digest(archive), "setup": SMALL | {"cpu": 1} | (setup or {})}
        reply = tenant.post(f"endpoints/{endpoint}/batches", {"data": data, "job": job, **fields})
        super().__init__(tenant, "jobs", reply.expect(201)["name"])

    def results(self, state="succeeded"):
        self.reaches(state)
        return parsed(self.output()["results.jsonl"])

    def failure(self):
        """Check that it fails, and return the last line of its log."""
        self.reaches("failed")
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]
