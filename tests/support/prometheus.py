"""A server that shows its metrics, and real Prometheus to scrape it."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from support.api import HOST, Client
from support.server import Server
from support.waiting import PATIENCE, until

MONITORING = Path(__file__).resolve().parents[2] / "infra/monitoring"


def at(port):
    return Client(SimpleNamespace(port=port))


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}, which Debian's prometheus package has")


def promtool(*arguments, stdin=b""):
    command = [program("promtool"), *arguments]
    return subprocess.run(command, cwd=MONITORING, input=stdin, capture_output=True, timeout=PATIENCE)


class Monitored(Server):
    def __init__(self, cli, **settings):
        super().__init__(cli, metrics_listen=f"{HOST}:0", **settings)

    def start(self):
        super().start()
        self.metrics_port = self._port_after("Listening for metrics on ")

    def exposition(self):
        reply = at(self.metrics_port).get("/metrics")
        assert reply.status == 200, reply
        return reply

    def samples(self):
        """(name, labels, value) triples."""
        lines = re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", self.exposition().text, re.MULTILINE)
        return [(name, dict(re.findall(r'(\w+)="(.*?)"', labels)), float(n)) for name, labels, n in lines]

    def total(self, name, **labels):
        return sum(n for found, has, n in self.samples() if found == name and labels.items() <= has.items())


class Prometheus:
    """With the rules that Anser ships."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    def __enter__(self):
        target = {"targets": [f"{HOST}:{self.server.metrics_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [{"job_name": "anser", "static_configs": [target]}],
        }
        (self.folder / "prometheus.yaml").write_text(json.dumps(config))
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        command = [program("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={HOST}:{port}")
        self.client, self.process = at(port), subprocess.Popen(command, cwd=self.folder, env={})
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def wait_for_scrapes(self, count):
        def ready():
            assert self.process.poll() is None, "Prometheus has exited"
            with suppress(ConnectionError):
                return self.client.get("/-/ready").status == 200

        until(ready, "Prometheus is ready")
        until(lambda: self.query(f"count_over_time(up[1h]) >= {count}"), "Prometheus has scraped")

    def get(self, path, **parameters):
        return self.client.get(f"{path}?{urlencode(parameters)}").expect()["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]
