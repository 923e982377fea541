"""Tenants that keep calling while something is broken, and the check of their bills afterwards."""

import time
from decimal import Decimal

from support import models
from support.gateways import ROW, core_seconds, through
from support.traffic import LOST, Stream, Traffic, summary

PRICE, PLENTY = Decimal("0.01"), 10_000
# In requests. It runs out a few seconds into the drill, while the fault lasts.
LITTLE = 60
OWN_MEMORY = 600 << 20


def inference(name, tenant, endpoint, **options):
    return Stream(f"{name} on {endpoint}", tenant, "POST", f"/v2/models/{endpoint}/infer", ROW, **options)


class Drill:
    """A prepaid and a postpaid tenant, each with both kinds of endpoint, and one with little credit."""

    def __init__(self, servers):
        self.servers, first = servers, servers[0]
        self.prepaid = first.prepaid_tenant(str(PLENTY), cpu_hours="36")
        self.postpaid = first.tenant(first.plan("postpaid", str(PRICE), cpu_hours="36"))
        self.poor = first.prepaid_tenant(str(LITTLE * PRICE))
        self.poor.deploy("shared", models.scale(2))
        self.shared, self.own, self.deployed = [], [], {}
        for name, tenant in [("prepaid", self.prepaid), ("postpaid", self.postpaid)]:
            tenant.deploy("shared", models.scale(2))
            self.deployed[tenant] = time.monotonic()
            tenant.deploy("own", models.scale(2), cpu=1, memory_bytes=OWN_MEMORY, min_replicas=1)
            self.shared.append(inference(name, tenant, "shared"))
            self.own.append(inference(name, tenant, "own"))
        self.management = [
            Stream("a read", self.prepaid, "GET", "/api/v1/endpoints", pause=0.2),
            Stream("a change", self.postpaid, "PUT", "/api/v1/secrets/drill", {"value": "x"}, pause=0.2),
        ]
        self.inference = self.shared + self.own
        self.steady = self.inference + self.management
        self.running_dry = inference("poor", self.poor, "shared", pause=0.2)
        self.traffic = Traffic(servers, [*self.steady, self.running_dry])

    def __enter__(self):
        self.traffic.__enter__()
        try:
            self.all_is_served()
        except BaseException:
            self.traffic.stop()
            raise
        return self

    def __exit__(self, *_):
        self.traffic.stop()

    def all_is_served(self, *servers):
        self.traffic.wait_for(self.steady, servers or self.servers)

    def failures(self, streams=None, servers=None, since=0, but=()):
        """Those of the tenants that can pay, unless `streams` says otherwise."""
        calls = self.traffic.calls(streams or self.steady, servers, since)
        return summary(it for it in calls if not it.succeeded and it.status not in but)

    def finish(self, killed=None):
        """Stop the load and check the books. Only a `killed` server may bill what it did not answer."""
        self.all_is_served()
        self.traffic.stop()
        first = self.servers[0]
        lost = [it for it in self.traffic.calls() if it.status == LOST]
        assert all(it.server is killed for it in lost), summary(lost)

        answered = {
            tenant: sum(it.stream.client is tenant and it.status == 200 for it in self._inferences())
            for tenant in [self.prepaid, self.postpaid, self.poor]
        }
        answered[self.poor] += self._spend_the_rest()
        first.settle()
        for tenant, answers in answered.items():
            in_flight = sum(it.stream.client is tenant and it.status == LOST for it in self._inferences())
            billed, cost = tenant.usage()
            assert answers <= billed <= answers + in_flight and cost == billed * PRICE, tenant.name

        assert (self.poor.usage()[0], self.poor.balance()) == (LITTLE, 0)
        assert 0 < self.prepaid.balance() <= PLENTY - self.prepaid.usage()[1]
        for tenant, since in self.deployed.items():
            assert 0 < core_seconds(tenant) <= time.monotonic() - since + 1
        first.cli.acting_as(first.operator).ok("billing", "verify")

    def _inferences(self):
        return self.traffic.calls([*self.inference, self.running_dry])

    def _spend_the_rest(self):
        """No credit may be stuck in a lease that the fault has left behind."""
        replies = [
            through(it, self.poor).infer("shared", ROW) for it in self.servers for _ in range(LITTLE + 1)
        ]
        assert {it.status for it in replies} <= {200, 402} and replies[-1].status == 402, replies[-1]
        return sum(it.status == 200 for it in replies)
