"""One `anser serve` on a free loopback port, with its own data folder."""

import itertools
import os
import re
import select
import subprocess

from support import calendar, models, procfs
from support.api import HOST, Client
from support.tenant import Tenant
from support.tensors import request
from support.waiting import PATIENCE, until


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value is not None]


class Server:
    running = []

    def __init__(self, cli, **settings):
        self.cli, self.data, self.log_file = cli, cli.folder / "data", cli.folder / "server.log"
        self.settings = {"data_dir": self.data, "listen": f"{HOST}:0"} | settings
        self.settings.setdefault("portal_dir", os.environ.get("ANSER_TEST_PORTAL_DIR"))
        self.process = self.port = self.grpc_port = self.operator = self._pacer = None
        self._numbers = itertools.count(1)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self in Server.running:
            self.stop()
        assert "panicked" not in self.log

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    @property
    def grpc_address(self):
        return f"{HOST}:{self.grpc_port}"

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def start(self):
        """Start, or start again. Clients follow the server to its new port."""
        self.launch()
        self.wait_until_listening()

    def launch(self):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [self.cli.executable, "serve", *flags(self.settings)],
                env=self.cli.environment,
                cwd=self.cli.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                # Unbuffered, so that reading one line leaves the next for `select` to see.
                bufsize=0,
            )
        Server.running.append(self)

    def wait_until_listening(self):
        try:
            self.port = self._port_after("Listening on http://")
            self.grpc_port = self._port_after("Listening for gRPC on ")
            self.operator = Client(self, self.operator_key())
        except BaseException:
            self.kill()
            raise

    def operator_key(self):
        return (self.data / "operator.key").read_text().strip()

    def _port_after(self, words):
        spoke, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
        line = self.process.stdout.readline().decode() if spoke else ""
        listening = re.fullmatch(rf"{words}127\.0\.0\.1:(\d+)\n", line)
        assert listening, f"the server printed {line!r} and logged:\n{self.log}"
        return int(listening[1])

    def stop(self):
        self.process.terminate()
        self.expect_clean_exit()

    def restart_at(self, time):
        """Start again with the clock at an RFC 3339 time, and issue the invoices that are due."""
        self.stop()
        self.cli = self.cli.with_variables(**calendar.clock_at(time))
        self.start()
        self.operator.post("operator/billing/close").expect()

    def expect_clean_exit(self):
        try:
            assert self.process.wait(PATIENCE) == 0, self.log[-4000:]
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        Server.running.remove(self)

    def workers(self):
        return {pid for pid in procfs.children(self.process.pid) if " worker " in procfs.command_line(pid)}

    def unique(self, stem):
        return f"{stem}-{next(self._numbers)}"

    def plan(self, payment, price, **other_meters):
        meters = {"requests": price} | other_meters
        prices = [{"meter": meter, "unit_price": unit_price} for meter, unit_price in meters.items()]
        return self.plan_with(payment=payment, prices=prices)

    def plan_with(self, **terms):
        plan = {"name": self.unique("plan"), "payment": "postpaid", **terms}
        return self.operator.post("operator/plans", plan).expect(201)["name"]

    def tenant(self, plan=None, name=None, **limits):
        body = {"name": name or self.unique("tenant"), "limits": limits} | ({"plan": plan} if plan else {})
        return Tenant(self, body["name"], self.operator.post("operator/tenants", body).expect(201)["api_key"])

    def prepaid_tenant(self, credit, price="0.01", **other_meters):
        tenant = self.tenant(self.plan("prepaid", price, **other_meters))
        tenant.credit(credit)
        return tenant

    def differences(self):
        return [
            it
            for verdict in self.operator.items("operator/billing/verification")
            for it in verdict["differences"]
        ]

    def settle(self):
        """Wait until every request so far is on its bill.

        Usage is settled in order, so a later request by another tenant marks the moment. Waiting
        for the expected figure instead would miss a bill that goes on to be too high.
        """
        if self._pacer is None:
            self._pacer = self.tenant()
            self._pacer.deploy("pace", models.scale(1))
        before = self._pacer.usage()
        self._pacer.infer("pace", request([[0, 0]])).expect()
        until(lambda: self._pacer.usage() != before, "usage is settled")
