"""An installation with one of everything that must outlast a backup, a move or a change of keys."""

from decimal import Decimal

from support import archives, models
from support.api import Client
from support.batches import deploy_handler
from support.gateways import ROW, through
from support.server import flags
from support.users import new_member
from support.waiting import until
from support.workloads import job_body, new_volume, submit

PRINT_SECRET = {"script": 'echo "$WORD"', "secrets": {"WORD": "word"}}
SAY_SECRET = b"""
import os

class Model:
    def predict(self, inputs):
        return {"word": [os.environ["WORD"]]}
"""


def beside(server, *command, **settings):
    """The arguments of a command that works on a server's data."""
    return [*command, *flags(server.settings | settings)]


class Furnished:
    def __init__(self, server):
        self.tenant = tenant = server.prepaid_tenant("10")
        self.operator_key = server.operator.key
        tenant.deploy("double", models.scale(2))
        tenant.put("secrets/word", {"value": "honk"}).expect()
        # Its replica ends by itself, as a server's fixture expects.
        deploy_handler(tenant, "handled", SAY_SECRET, {"secrets": {"WORD": "word"}}, idle_timeout_seconds=1)
        self.volumes = new_volume(tenant, "data", {"kept": b"kept"})
        self.job = submit(tenant, 'echo logged; echo made >"$ANSER_OUTPUT/result"', name="first")
        self.job.reaches("succeeded")
        trial = job_body('echo anser:metric m=7; echo >"$ANSER_OUTPUT/model.onnx"')
        search = {
            "space": [{"option": "--x", "switch": True}],
            "metric": "m",
            "goal": "maximize",
            "trials": 1,
        }
        tenant.post("sweeps", {"name": "search", "job": trial} | search).expect(201)
        until(lambda: tenant.get("sweeps/search").expect()["ended_at"], "the sweep has ended")
        tenant.post("jobs/search-1/model", {"model": "trained"}).expect(201)
        self.person = new_member(tenant)
        self.token = tenant.post("tokens", {}).expect(201)["token"]
        self.revoked = tenant.new_key("revoked")
        tenant.delete("keys/revoked").expect(204)
        self.answered = 0
        self.call(tenant, 3)

    def call(self, tenant, times):
        for _ in range(times):
            assert tenant.infer("double", ROW).expect()["outputs"][0]["data"] == [2, 4]
        self.answered += times

    def check_at(self, server):
        tenant = through(server, self.tenant)
        self.call(tenant, 1)
        self.call(Client(server, self.token), 1)
        through(server, self.revoked).get("whoami").expect(401)
        through(server, self.person).get("models").expect()
        through(server, self.person).elsewhere().sign_in().expect(201)
        assert server.operator.key == self.operator_key

        assert [it["score"] for it in tenant.items("sweeps/search/trials")] == [7]
        assert tenant.get("models/trained/versions/1").expect()["lineage"]["sweep"] == "search"
        assert tenant.get("jobs/first/logs").text == "logged\n"
        assert archives.unpack(tenant.get("jobs/first/output")) == {"result": b"made\n"}
        assert submit(tenant, **PRINT_SECRET).printed() == "honk\n"
        assert tenant.infer("handled", ROW).expect()["outputs"][0]["data"] == ["honk"]
        self.answered += 1
        script = "cat /volumes/data/kept; touch /volumes/data/kept"
        assert submit(tenant, script, volumes=self.volumes).printed() == "kept"

        assert tenant.billed() == self.answered
        assert tenant.balance() == 10 - self.answered * Decimal("0.01")
        assert server.differences() == []
