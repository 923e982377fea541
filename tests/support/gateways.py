"""Many gateways that make one installation. Each keeps its data folder and its ports when it restarts."""

import copy
import http.client
import itertools
import re
import secrets
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal

from support import models, procfs
from support.api import HOST, read_reply
from support.cli import Cli
from support.load import Load
from support.server import Server
from support.services import free_port
from support.tenant import Tenant
from support.tensors import request
from support.waiting import PATIENCE, until

ROW = request([[1, 2]])


def through(gateway, client):
    """The same credential at another gateway."""
    moved = copy.copy(client)
    moved.server = gateway
    return moved


@contextmanager
def frozen(gateway):
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: procfs.stopped(gateway.process.pid), "the gateway is frozen")
        yield
    finally:
        gateway.process.send_signal(signal.SIGCONT)


def core_seconds(tenant):
    lines = tenant.get("usage").expect()["items"]
    return float(sum(Decimal(line["quantity"]) for line in lines if line["meter"] == "cpu_hours") * 3600)


def admitted(tenant, gateways, seconds):
    """Call `double` through each gateway faster than the tenant's rate. Returns the answers, and the time."""
    started = time.monotonic()
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(through(it, tenant), "double", ROW, clients=1)) for it in gateways]
        time.sleep(seconds)
        for load in loads:
            until(lambda load=load: load.failures, "the rate is passed")
    for load in loads:
        assert not load.broken and {reply.status for reply in load.failures} == {429}
    return [load.answered for load in loads], time.monotonic() - started


class RoamingTenant(Tenant):
    """It keeps no track of its worker, as it has one on each gateway."""

    def try_deploy(self, name, content, **options):
        version = self.upload(name, content).expect(201)["version"]
        return self.put(f"endpoints/{name}", {"model": name, "version": version, **options})


class Gateway(Server):
    def __init__(self, installation, cli, **settings):
        ports = {name: free_port() for name in ["listen", "grpc_listen", "peer_listen", "metrics_listen"]}
        super().__init__(cli, **{name: f"{HOST}:{port}" for name, port in ports.items()} | settings)
        self.installation, self._numbers = installation, installation.numbers
        self.port, self.metrics_port = ports["listen"], ports["metrics_listen"]

    def __repr__(self):
        return self.cli.folder.name

    def operator_key(self):
        return until(self.installation.operator_key, "there is an operator key")

    def tenant(self, *arguments, **limits):
        made = super().tenant(*arguments, **limits)
        return RoamingTenant(self, made.name, made.key)

    def settle(self):
        self.installation.settle()

    def metric(self, series):
        with closing(http.client.HTTPConnection(HOST, self.metrics_port, timeout=PATIENCE)) as connection:
            connection.request("GET", "/metrics")
            text = read_reply(connection).text
        assert (found := re.search(rf"^{re.escape(series)} (\S+)$", text, re.MULTILINE)), text
        return float(found[1])

    def workers_with(self, memory_bytes):
        """An endpoint's own workers are known by their limit."""

        def limit(pid):
            try:
                return procfs.memory_limit(pid)
            except ProcessLookupError:
                return None

        return {pid for pid in self.workers() if limit(pid) == memory_bytes}


class Installation:
    """`settings` are every gateway's. Leaving it stops those that run."""

    def __init__(self, executable, folder, **settings):
        self.executable, self.folder, self.gateways = executable, folder, []
        (master_key := folder / "master.key").write_bytes(secrets.token_bytes(32))
        master_key.chmod(0o600)
        self.settings = {"master_key_file": master_key, "worker_threads": 2, "http_threads": 2} | settings
        self.numbers, self._stack, self._pacer = itertools.count(1), ExitStack(), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add(self, variables=None, **settings):
        """Another gateway, which is not started yet."""
        (folder := self.folder / f"gateway-{len(self.gateways) + 1}").mkdir()
        gateway = Gateway(self, Cli(self.executable, folder, **variables or {}), **self.settings | settings)
        self.gateways.append(gateway)
        self._stack.callback(lambda: gateway.process and gateway.__exit__())
        return gateway

    def operator_key(self):
        files = [it.data / "operator.key" for it in self.gateways]
        return next((file.read_text().strip() for file in files if file.exists()), None)

    def roles(self):
        """The leader and the follower of two gateways, once both agree on that."""

        def agreed():
            leading = [it for it in self.gateways if it.metric("anser_leader")]
            return len(leading) == 1 and leading[0]

        leader = until(agreed, "exactly one gateway leads")
        (follower,) = (it for it in self.gateways if it is not leader)
        return leader, follower

    def settle(self):
        """As `Server.settle`, for the journal of each gateway that runs."""
        running = [it for it in self.gateways if it in Server.running]
        if self._pacer is None:
            self._pacer = running[0].tenant()
            self._pacer.deploy("pace", models.scale(1))
        pacer = through(running[0], self._pacer)
        goal = pacer.usage()[0] + len(running)
        for gateway in running:
            through(gateway, pacer).infer("pace", ROW).expect()
        until(lambda: pacer.usage()[0] >= goal, "usage is settled")
