"""Every operation in the OpenAPI document, called by everyone who should be refused.

A new route fails here until it has a line in OPERATIONS.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import archives, calendar, encoders, models
from support.api import HOST, Client
from support.cli import Cli
from support.drivers import Hypervised, Sandbox
from support.hosts import image_file
from support.indexes import new_index
from support.receivers import Webhook
from support.servers import deploy_fake_llm
from support.stripe import FakeStripe
from support.tensors import request
from support.users import PASSWORD, Person, invite, new_member, new_operator, token_of
from support.vms import TINY, running_vm
from support.waiting import until
from support.workloads import HOLD, MIB, SMALL, job_body, new_volume, new_workspace, submit, workspace_body

ROLES = {
    "owner": {"infer", "read", "deploy", "run", "billing", "keys", "members", "audit"},
    "developer": {"infer", "read", "deploy", "run"},
    "viewer": {"read"},
    "billing": {"billing"},
}
PUBLIC, ANYONE, MEMBER, OPERATOR = "no key", "any credential", "any tenant's credential", "the operator"
# What a signature admits is in test_payments.py and test_hosts.py.
SIGNED = "Stripe's signature, or a host's"
USER = "a sign-in"
OWNER = "every scope that shows something"
TRAINER, BATCHER = "both run and deploy", "both run and infer"
PAIRS = {TRAINER: {"run", "deploy"}, BATCHER: {"run", "infer"}}
# What these admit is in test_users.py and test_portal_accounts.py.
PROOF = "a password, a link or a provider's word"
UNGUARDED = [PUBLIC, SIGNED, PROOF]
# In every name of the tenant under test, so that a leak is easy to see.
MARK = "private"


@dataclass
class Operation:
    method: str
    # Braces hold the values of its parameters.
    path: str
    # A kind of caller, or a set of scopes of which any will do.
    needs: object
    body: object = None
    success: int = 200
    # What a tenant gets who has every scope but none of the resources.
    stranger: int = 404
    # Whether a key for some other endpoint gets a list without the rest, instead of a refusal.
    filtered: bool = False

    @property
    def admitted(self):
        """What a caller who is let in gets. No call here asks to become a WebSocket."""
        return 400 if self.success == 101 else self.success

    def __str__(self):
        return f"{self.method} {template(self.path)}"

    def call(self, client):
        def made(found):
            return getattr(client.server, found[0].lower(), "unknown")

        path = re.sub("PAYMENT|WORKLOAD|INVITATION|WITHDRAWN|SIGN_IN", made, self.path)
        body = self.body(client.server) if callable(self.body) else self.body
        if "DIGEST" in path:
            path, body = path.replace("DIGEST", archives.digest(client.server.image)), client.server.image
        return client.call(self.method, re.sub("[{}]", "", path), body)

    def check_refused(self, client, status):
        code = {401: "unauthenticated", 403: "forbidden", 404: "not_found"}[status]
        reply = self.call(client)
        if self.path.startswith("/openai"):
            reply.openai_error(status)
        elif self.path.startswith(("/v1", "/v2")):
            reply.error(status)
        else:
            reply.problem(status, code)
        return reply


def template(path):
    path = path.partition("?")[0]
    return re.sub(r"\{.*?\}", "{}", path if path.startswith("/") else f"/api/v1/{path}")


SERVED = "/v2/models/{private-endpoint}"
TF_SERVED = "/v1/models/{private-endpoint}"
TENANT = "operator/tenants/{private-1}"
INVOICE = "invoices/{INV-000001}"
QUICK_TUNING = {"providers": ["cpu"]}
WORKSPACE = "workspaces/{private-workspace}"
INDEX = "indexes/{private-index}"
SEARCH = {"vector": [1, 2]}
ARCHIVE = archives.pack({"file": b"content"})
TRAINING = {"data": "absent.csv", "target": "y", "install": False, "job": {"setup": SMALL}}
BATCH = {"data": "absent.jsonl", "job": {"setup": SMALL}}
CHAT = {"model": "private-llm", "messages": [{"role": "user", "content": "a goose"}]}
SWEEP = {
    "job": job_body("echo anser:metric loss=1"),
    "space": [{"option": "--fast", "switch": True}],
    "metric": "loss",
    "goal": "minimize",
    "trials": 1,
}
OPERATIONS = [
    Operation("GET", "/healthz", PUBLIC),
    Operation("GET", "/v2/health/live", PUBLIC),
    Operation("GET", "/v2/health/ready", PUBLIC),
    Operation("GET", "openapi.json", PUBLIC),
    Operation("GET", "whoami", ANYONE, stranger=200),
    Operation("GET", "/v2", MEMBER, stranger=200),
    Operation("POST", "tokens", MEMBER, {}, 201, stranger=201),
    Operation("GET", "keys", {"keys"}, stranger=200),
    Operation(
        "POST", "keys", {"keys"}, {"name": "new", "role": "owner", "scopes": ["keys"]}, 201, stranger=201
    ),
    Operation("DELETE", "keys/{private-spare}", {"keys"}, success=204),
    Operation("GET", "server", PUBLIC),
    *(
        Operation("POST", f"auth/{way}", PROOF, success=201)
        for way in ["sign-up", "sign-in", "link", "reset-password", "sso"]
    ),
    Operation("POST", "auth/invitation", PROOF),
    Operation("POST", "auth/forgot-password", PROOF, success=202),
    Operation("GET", "auth/sso/callback", PROOF, success=303),
    *(Operation("GET", path, USER) for path in ["user", "user/sign-ins"]),
    Operation("PATCH", "user", USER, {"name": "New"}),
    Operation("POST", "user/sign-ins", USER, {"sha256": "0" * 64, "device": ""}, 201),
    Operation("DELETE", "user/sign-ins/{SIGN_IN}", USER, success=204),
    Operation("PUT", "user/password", USER, {"current_password": PASSWORD, "password": PASSWORD}, 204),
    Operation("POST", "user/tenants", USER, {"name": "own"}, 201),
    Operation("DELETE", "user/tenants/{left}", USER, success=204),
    Operation("POST", "user/invitations", USER, lambda server: {"token": getattr(server, "token", "")}),
    *(Operation("GET", path, {"members"}, stranger=200) for path in ["members", "invitations"]),
    Operation("PATCH", "members/{private-changed@example.com}", {"members"}, {"role": "viewer"}),
    Operation("DELETE", "members/{private-spare@example.com}", {"members"}, success=204),
    Operation(
        "POST", "invitations", {"members"}, {"email": "new@example.com", "role": "viewer"}, 201, stranger=201
    ),
    Operation("DELETE", "invitations/{INVITATION}", {"members"}, success=204),
    *(Operation("GET", f"operator/{path}", OPERATOR) for path in ["users", "invitations", "machines"]),
    Operation("POST", "operator/users/{spare@example.com}/password-reset", OPERATOR, success=201),
    Operation("DELETE", "operator/users/{dismissed@example.com}/operator", OPERATOR, success=204),
    Operation("DELETE", "operator/users/{spare@example.com}", OPERATOR, success=204),
    Operation("POST", "operator/invitations", OPERATOR, {"email": "new@example.com"}, 201),
    Operation("DELETE", "operator/invitations/{WITHDRAWN}", OPERATOR, success=204),
    Operation("GET", f"{TENANT}/members", OPERATOR),
    Operation("POST", f"{TENANT}/invitations", OPERATOR, {"email": "first@example.com"}, 201),
    Operation("GET", "prices", {"read"}, stranger=200),
    Operation("GET", "audit", {"audit"}, stranger=200),
    Operation("GET", "balance", {"billing"}, stranger=200),
    Operation("GET", "usage", {"billing"}, stranger=200),
    Operation("GET", "ledger", {"billing"}, stranger=200),
    Operation("GET", "checkouts/done", PUBLIC),
    Operation("POST", "stripe/webhook", SIGNED, {}, 204),
    Operation("POST", "hosts/join", SIGNED, {}),
    *(
        Operation("GET", path, {"billing"}, stranger=200)
        for path in ["account", "account/key-caps", "alerts", "alerts/deliveries"]
        + ["invoices", "payments", "plans", "usage/export"]
    ),
    Operation("PATCH", "account", {"billing"}, {}, stranger=200),
    Operation("PUT", "account/key-caps/{private-capped}", {"billing"}, {"cap": "5"}),
    Operation("DELETE", "account/key-caps/{private-capped}", {"billing"}, success=204),
    Operation("DELETE", "account/card", {"billing"}, success=204),
    Operation("PATCH", "alerts", {"billing"}, {}, stranger=200),
    Operation("POST", "alerts/test", {"billing"}, success=202, stranger=400),
    Operation("POST", "checkouts", {"billing"}, {"amount": "5"}, 201, stranger=201),
    Operation("POST", "estimates", {"billing"}, {}, stranger=200),
    *(Operation("GET", f"{INVOICE}{part}", {"billing"}) for part in ["", "/file", "/lines/{1}"]),
    Operation("GET", "models", {"read"}, stranger=200),
    Operation("GET", "models/{private-model}", {"read"}),
    Operation("DELETE", "models/{private-spare}", {"deploy"}, success=204),
    Operation("GET", "models/{private-model}/versions", {"read"}),
    Operation("POST", "models/{shared-name}/versions", {"deploy"}, models.scale(2), 201, stranger=201),
    Operation("GET", "models/{private-model}/versions/{1}", {"read"}),
    Operation("DELETE", "models/{private-model}/versions/{2}", {"deploy"}, success=204),
    Operation("GET", "endpoints", {"read"}, stranger=200),
    Operation("GET", "endpoints/{private-endpoint}", {"read"}),
    Operation("PUT", "endpoints/{private-endpoint}", {"deploy"}, {"model": "private-model", "version": 1}),
    Operation("GET", "endpoints/{private-endpoint}/metrics", {"read"}),
    Operation("GET", "endpoints/{private-llm}/logs", {"read"}),
    Operation("POST", "endpoints/{private-endpoint}/batches", BATCHER, BATCH, 201),
    Operation("PUT", "endpoints/{private-tuned}/tuning", {"deploy"}, QUICK_TUNING),
    Operation("GET", "endpoints/{private-tuned}/tuning", {"read"}),
    Operation("DELETE", "endpoints/{private-untuned}/tuning", {"deploy"}, success=204),
    Operation("POST", "endpoints/{private-promoted}/promote", {"deploy"}),
    Operation("POST", "endpoints/{private-withdrawn}/rollback", {"deploy"}),
    Operation("DELETE", "endpoints/{private-spare}", {"deploy"}, success=204),
    Operation("GET", "indexes", {"read"}, stranger=200),
    Operation("POST", "indexes", {"deploy"}, {"name": "new", "dimension": 2}, 201, stranger=201),
    *(Operation("GET", f"{INDEX}{part}", {"read"}) for part in ["", "/vectors", "/vectors/{private-vector}"]),
    Operation("PATCH", INDEX, {"deploy"}, {"idle_timeout_seconds": 600}),
    Operation("POST", f"{INDEX}/rebuild", {"deploy"}),
    Operation("POST", f"{INDEX}/vectors", {"deploy"}, {"vectors": [{"id": "new", "vector": [1, 2]}]}),
    Operation("POST", f"{INDEX}/delete", {"deploy"}, {"ids": ["private-listed"]}),
    Operation("DELETE", f"{INDEX}/vectors/{{private-spare}}", {"deploy"}, success=204),
    Operation("POST", f"{INDEX}/search", {"infer"}, SEARCH),
    Operation("POST", f"{INDEX}/search/batch", {"infer"}, {"queries": [SEARCH]}),
    Operation("DELETE", "indexes/{private-spare}", {"deploy"}, success=204),
    *(
        Operation("GET", f"{SERVED}{version}{suffix}", {"infer", "read"})
        for version in ["", "/versions/{1}"]
        for suffix in ["", "/ready", "/config", "/stats"]
    ),
    Operation("POST", f"{SERVED}/infer", {"infer"}, request([[1, 2]])),
    Operation("POST", f"{SERVED}/versions/{{1}}/infer", {"infer"}, request([[1, 2]])),
    Operation("GET", "/v2/models/stats", {"infer", "read"}, stranger=200, filtered=True),
    Operation("POST", "/v2/repository/index", {"infer", "read"}, stranger=200, filtered=True),
    *(
        Operation("GET", f"{TF_SERVED}{version}{suffix}", {"infer", "read"})
        for version in ["", "/versions/{1}"]
        for suffix in ["", "/metadata"]
    ),
    Operation("POST", f"{TF_SERVED}:predict", {"infer"}, {"instances": [[1, 2]]}),
    Operation("POST", f"{TF_SERVED}/versions/{{1}}:predict", {"infer"}, {"instances": [[1, 2]]}),
    Operation("POST", "/openai/v1/embeddings", {"infer"}, {"model": "private-encoder", "input": "a goose"}),
    Operation("POST", "/openai/v1/chat/completions", {"infer"}, CHAT),
    Operation("POST", "/openai/v1/completions", {"infer"}, {"model": "private-llm", "prompt": "a goose"}),
    Operation("GET", "/openai/v1/models", {"infer", "read"}, stranger=200, filtered=True),
    Operation("GET", "/openai/v1/models/{private-encoder}", {"infer", "read"}),
    *(
        Operation("GET", path, {"read"}, stranger=200)
        for path in ["resources", "jobs", "workspaces", "volumes", "secrets", "environments"]
    ),
    *(Operation("GET", path, {"read"}, stranger=200) for path in ["sweeps", "recipes"]),
    *(
        Operation("GET", f"{path}{part}", {"read"})
        for path in ["jobs/{private-job}", WORKSPACE, "environments/{private-environment}"]
        for part in ["", "/logs"]
    ),
    *(
        Operation("DELETE", f"{kind}/{{private-spare}}", {"run"}, success=204)
        for kind in ["jobs", "workspaces", "volumes", "secrets", "environments"]
    ),
    Operation("PUT", f"archives/{{{archives.digest(ARCHIVE)}}}", {"run"}, ARCHIVE, stranger=200),
    Operation("POST", "jobs", {"run"}, job_body("true"), 201, stranger=201),
    Operation("POST", "jobs/{private-cancelled}/cancel", {"run"}),
    Operation("GET", "jobs/{private-job}/output", {"run"}),
    Operation("GET", "jobs/{private-job}/metrics", {"read"}),
    Operation("POST", "jobs/{private-job}/model", TRAINER, {"model": "trained"}, 201),
    Operation("POST", "recipes/{xgboost}/jobs", {"run"}, TRAINING, 201, stranger=201),
    Operation("POST", "sweeps", {"run"}, SWEEP, 201, stranger=201),
    *(Operation("GET", f"sweeps/{{private-sweep}}{part}", {"read"}) for part in ["", "/trials"]),
    Operation("POST", "sweeps/{private-sweep}/cancel", {"run"}),
    Operation("DELETE", "sweeps/{private-spare}", {"run"}, success=204),
    Operation("POST", "workspaces", {"run"}, workspace_body("new"), 201, stranger=201),
    Operation("POST", "workspaces/{private-stopped}/stop", {"run"}),
    Operation("POST", "workspaces/{private-resumed}/start", {"run"}),
    Operation("POST", f"{WORKSPACE}/tickets", {"run"}, success=201),
    Operation("GET", f"{WORKSPACE}/tunnels/{{ssh}}", {"run"}, success=101),
    Operation("POST", "volumes", {"run"}, {"name": "new", "size_bytes": 32 * MIB}, 201, stranger=201),
    Operation("GET", "volumes/{private-volume}", {"read"}),
    Operation("PUT", "volumes/{private-volume}/files", {"run"}, ARCHIVE, 204),
    Operation("GET", "volumes/{private-volume}/files", {"run"}),
    Operation("PUT", "secrets/{shared-name}", {"run"}, {"value": "v"}, stranger=200),
    Operation("POST", "environments", {"run"}, {"name": "new"}, 201, stranger=201),
    Operation("GET", "operator/workloads", OPERATOR),
    Operation("POST", "operator/workloads/{WORKLOAD}/stop", OPERATOR),
    Operation("PUT", f"{TENANT}/environments/{{offered}}/shared", OPERATOR),
    Operation("DELETE", f"{TENANT}/environments/{{withdrawn}}/shared", OPERATOR, success=204),
    Operation("GET", "operator/plans", OPERATOR),
    Operation("POST", "operator/plans", OPERATOR, {"name": "new", "payment": "postpaid"}, 201),
    Operation("GET", "operator/plans/{standard}", OPERATOR),
    Operation("PUT", "operator/plans/{private-plan}", OPERATOR, {"payment": "postpaid"}),
    Operation("GET", "operator/plans/{standard}/versions", OPERATOR),
    Operation("POST", "operator/estimates", OPERATOR, {"qps": [{"qps": 1}]}),
    Operation("GET", "operator/invoices", OPERATOR),
    *(Operation("GET", f"operator/{INVOICE}{part}", OPERATOR) for part in ["", "/file", "/lines/{1}"]),
    Operation("POST", f"operator/{INVOICE}/credit-notes", OPERATOR, {"amount": "1", "reason": "r"}, 201),
    Operation("POST", "operator/billing/close", OPERATOR),
    Operation("GET", "operator/billing/revenue", OPERATOR),
    Operation("GET", "operator/billing/verification", OPERATOR),
    *(Operation("GET", f"{TENANT}/{part}", OPERATOR) for part in ["ledger", "payments", "usage/export"]),
    Operation("POST", f"{TENANT}/payments", OPERATOR, {"amount": "1.00"}, 201),
    Operation("PUT", f"{TENANT}/payments/{{PAYMENT}}/refund", OPERATOR, {}),
    Operation("GET", "operator/tenants", OPERATOR),
    Operation("POST", "operator/tenants", OPERATOR, {"name": "new"}, 201),
    Operation("GET", TENANT, OPERATOR),
    Operation("PATCH", TENANT, OPERATOR, {"limits": {"endpoints": 50}}),
    Operation("POST", f"{TENANT}/credits", OPERATOR, {"amount": "1.00"}, 201),
    Operation("POST", f"{TENANT}/keys", OPERATOR, {"name": "recovery"}, 201),
    Operation("GET", f"{TENANT}/usage", OPERATOR),
    Operation("GET", "operator/keys", OPERATOR),
    Operation("POST", "operator/keys", OPERATOR, {"grace_seconds": 3600}, 201),
    Operation("GET", "operator/audit", OPERATOR),
    Operation("GET", "operator/gateways", OPERATOR),
    Operation("POST", "operator/keyring/rotate", OPERATOR, {}),
    Operation("GET", "export", OWNER, stranger=200),
    Operation("GET", f"{TENANT}/export", OPERATOR),
    Operation("DELETE", "operator/tenants/{leaving}", OPERATOR, success=204),
]
GUARDED = [operation for operation in OPERATIONS if operation.needs not in UNGUARDED]
VM = "vms/{private-vm}"
HYPERVISOR = "operator/hosts/{host-1}"
# These need a hypervisor.
VM_OPERATIONS = [
    *(Operation("GET", path, {"read"}, stranger=200) for path in ["vms", "images"]),
    Operation("POST", "vms", {"run"}, TINY | {"cpu": 64}, 201, stranger=201),
    *(Operation("GET", f"{VM}{part}", {"read"}) for part in ["", "/logs", "/snapshots"]),
    Operation("POST", f"{VM}/reboot", {"run"}, {"hard": True}),
    Operation("GET", f"{VM}/tunnels/{{console}}", {"run"}, success=101),
    Operation("POST", f"{VM}/snapshots", {"run"}, {"name": "new"}, 201),
    Operation("POST", "vms/{private-stopped}/snapshots/{private-snapshot}/restore", {"run"}),
    Operation("DELETE", "vms/{private-stopped}/snapshots/{private-spare}", {"run"}, success=204),
    Operation("POST", "vms/{private-stopped}/stop", {"run"}),
    Operation("POST", f"{VM}/start", {"run"}),
    Operation("DELETE", "vms/{private-spare}", {"run"}, success=204),
    *(Operation("GET", path, OPERATOR) for path in ["operator/images", "operator/hosts", HYPERVISOR]),
    Operation("PUT", "operator/images/{new}?sha256=DIGEST", OPERATOR),
    Operation("DELETE", "operator/images/{spare}", OPERATOR, success=204),
    Operation("POST", "operator/hosts", OPERATOR, {"name": "new"}, 201),
    Operation("PATCH", HYPERVISOR, OPERATOR, {"scheduling": "open"}),
    Operation("POST", f"{HYPERVISOR}/gpus/{{pretend}}/release", OPERATOR),
    Operation("DELETE", "operator/hosts/{spare}", OPERATOR, success=204),
]


class Callers:
    """Credentials of every strength, for the tenant `owner`."""

    def issue_keys(self):
        server, owner = self.server, self.owner
        self.members = [(owner.new_key(role=role), scopes) for role, scopes in ROLES.items()]
        self.only = {scope: owner.new_key(role="owner", scopes=[scope]) for scope in ROLES["owner"]}
        for scope, key in self.only.items():
            token = owner.post("tokens", {"scopes": [scope]}).expect(201)["token"]
            self.members += [(key, {scope}), (Client(server, token), {scope})]
        self.narrow = owner.new_key(scopes=["infer:another-endpoint"])
        people = {role: new_member(owner, role) for role in ROLES}
        self.members += [(people[role], scopes) for role, scopes in ROLES.items()]
        self.members.append((self.narrow, set()))
        self.outsider = new_member(server.tenant()).acting_for(owner)
        # With this scope alone, a key can give no role.
        self.only["members"] = owner.new_key(role="owner", scopes=["members", "read"])
        (gone := people["owner"].elsewhere()).sign_in().expect(201)
        gone.acting_for(owner).delete("user/sign-ins/current").expect(204)

        revoked = owner.new_key("revoked", role="owner")
        orphan = revoked.post("tokens", {}).expect(201)["token"]
        owner.delete("keys/revoked").expect(204)
        near_misses = [
            key[:-1] + ("0" if key[-1] != "0" else "1") for key in [owner.key, server.operator.key]
        ]
        self.nobodies = [Client(server, key) for key in [None, "nonsense", revoked.key, orphan, *near_misses]]
        self.nobodies.append(gone)

    def too_weak(self, needs):
        if needs == OPERATOR:
            return [client for client, _ in self.members]
        if needs == USER:
            return [self.server.operator, *(client for client, _ in self.members if client.key)]
        if needs == ANYONE:
            return []
        if needs == OWNER:
            return [self.server.operator, *(it for it, scopes in self.members if scopes != ROLES["owner"])]
        if needs in [TRAINER, BATCHER]:
            return [self.server.operator, *(it for it, scopes in self.members if not scopes >= PAIRS[needs])]
        weak = [] if needs == MEMBER else [client for client, scopes in self.members if not scopes & needs]
        return [self.server.operator, self.outsider, *weak]

    def just_enough(self, needs):
        if isinstance(needs, set):
            return [self.only[scope] for scope in needs]
        if needs == USER:
            return [self.user]
        if needs in [TRAINER, BATCHER]:
            return [next(it for it, scopes in self.members if scopes == ROLES["developer"])]
        operator, member = self.server.operator, self.only["audit"]
        return {OPERATOR: [operator], OWNER: [self.owner], MEMBER: [member], ANYONE: [operator, member]}[
            needs
        ]


class World(Callers):
    """A tenant that has one of everything."""

    def __init__(self, server, stripe, webhook):
        plan = server.plan_with(name="private-plan", monthly_fee="31", private=True)
        self.server, self.owner = server, server.tenant(plan, name=f"{MARK}-1")
        owner = self.owner
        payment = server.operator.post(
            f"operator/tenants/{owner.name}/payments", {"amount": "40", "note": MARK}
        )
        server.payment = payment.expect(201)["id"]
        server.restart_at("2027-02-02T00:00:00Z")
        stripe.check_out(owner)
        owner.new_key("private-capped")
        owner.put("account/key-caps/private-capped", {"cap": "1"}).expect()
        owner.patch("alerts", {"webhook_url": f"{webhook.url}/{MARK}"}).expect()
        for name in ["private-model", "private-model", "private-spare", "shared-name"]:
            owner.upload(name, models.scale(2)).expect(201)
        for name in ["private-endpoint", "private-spare"]:
            owner.put(f"endpoints/{name}", {"model": "private-model", "version": 1}).expect()
        for name in ["private-promoted", "private-withdrawn"]:
            owner.deploy(name, models.scale(2))
            owner.deploy(name, models.scale(3), canary_percent=50)
        for name in ["private-tuned", "private-untuned"]:
            owner.deploy(name, models.scale(2), cpu=1, max_batch_rows=1)
            owner.put(f"endpoints/{name}/tuning", QUICK_TUNING).expect()
        owner.deploy("private-encoder", encoders.tiny())
        deploy_fake_llm(owner, "private-llm", min_replicas=1)
        vectors = dict.fromkeys(["private-vector", "private-listed", "private-spare"], [1, 2])
        new_index(owner, "private-index", vectors, dimension=2)
        new_index(owner, "private-spare")
        server.operator.post(f"operator/tenants/{owner.name}/credits", {"amount": "7", "note": MARK}).expect(
            201
        )
        owner.new_key("private-spare")
        server.tenant(name="leaving").update(suspended=True)
        self.add_workloads()
        self.add_people()
        self.issue_keys()

    def add_people(self):
        server, owner = self.server, self.owner
        for name in ["private-changed", "private-spare", "spare"]:
            new_member(owner, "viewer", f"{name}@example.com")
        new_operator(server, "dismissed@example.com")
        server.invitation, server.withdrawn = (
            invite(owner, Person(server, f"{MARK}-{number}@example.com"), "viewer").expect(201)["id"]
            for number in [1, 2]
        )
        self.user = new_member(server.tenant(name="left"), "viewer")
        self.user.elsewhere().sign_in().expect(201)
        server.sign_in = self.user.items("user/sign-ins")[0]["id"]
        server.token = token_of(invite(server.tenant(), self.user).expect(201))

    def add_workloads(self):
        server, owner = self.server, self.owner
        empty = {"name": "private-environment", "requirements": "--no-index\n", "size_bytes": 64 * MIB}
        for body in [empty, *({"name": name} for name in ["private-spare", "offered", "withdrawn"])]:
            owner.post("environments", body).expect(201)
        server.operator.put(f"operator/tenants/{owner.name}/environments/withdrawn/shared", None).expect()
        owner.put("secrets/private-spare", {"value": MARK}).expect()
        for name in ["private-volume", "private-spare"]:
            new_volume(owner, name)
        for name in ["private-job", "private-spare"]:
            submit(owner, 'echo >"$ANSER_OUTPUT/file"', name=name).reaches("succeeded")
        for name in ["private-sweep", "private-spare"]:
            owner.post("sweeps", SWEEP | {"name": name}).expect(201)
        until(lambda: {it["state"] for it in owner.items("sweeps")} == {"succeeded"}, "the sweeps have ended")
        submit(owner, HOLD, name="private-cancelled")
        server.workload = submit(owner, HOLD, name="private-held")["id"]
        for name in ["private-workspace", "private-stopped"]:
            new_workspace(owner, name)
        for name in ["private-resumed", "private-spare"]:
            (workspace := new_workspace(owner, name)).do("stop")
            workspace.reaches("stopped")
        until(lambda: "building" not in [it["state"] for it in owner.items("environments")], "it is built")

    def belongings(self):
        steady = ["keys", "models", "endpoints", "audit", "invoices", "volumes", "secrets", "environments"]
        steady += ["members", "invitations", "indexes/private-index/vectors"]
        changing = ["jobs", "workspaces", "sweeps", "indexes"]
        found = [*map(self.owner.items, steady), *map(self.owner.names, changing)]
        # A server's busy time is added up some time after its calls.
        for endpoint in found[steady.index("endpoints")]:
            del endpoint["metrics"]["run_seconds"]
        return found


class VmWorld(Callers):
    def __init__(self, server, broken):
        self.server, self.owner = server, server.tenant(name=f"{MARK}-1")
        self.issue_keys()
        broken.touch()
        for name, gpu in [("private-stopped", 0), ("private-spare", 1)]:
            (vm := running_vm(self.owner, name, gpu=gpu)).do("stop")
            vm.reaches("stopped")
        broken.unlink()
        for name in ["private-snapshot", "private-spare"]:
            self.owner.post("vms/private-stopped/snapshots", {"name": name}).expect(201)
        running_vm(self.owner, "private-vm")
        # Only the start of an image is looked at.
        server.image = image_file("tiny").read_bytes()[:512]
        Operation("PUT", "operator/images/spare?sha256=DIGEST", OPERATOR).call(server.operator).expect()
        server.operator.post("operator/hosts", {"name": "spare"}).expect(201)

    def belongings(self):
        theirs = map(self.owner.names, ["vms", "images", "vms/private-stopped/snapshots"])
        return [*theirs, self.owner.items("audit"), self.server.operator.names("operator/hosts")]


@pytest.fixture(scope="module")
def vm_world(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    (reset := cli.folder / "reset").write_text('#!/bin/sh\n[ ! -e "$0.broken" ]\n')
    reset.chmod(0o755)
    with Hypervised(cli, options={"reset_command": reset}, stop_grace="0s") as server:
        yield VmWorld(server, reset.with_suffix(".broken"))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def world(request, executable, new_database, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"), **calendar.clock_at("2027-01-01T00:00:00Z"))
    settings = {"database_url": new_database(request.param), "outbound_allow": HOST, "sandbox_paths": None}
    settings["sign_up"] = "open"
    with FakeStripe() as stripe, Webhook() as webhook, Sandbox(cli, **settings, **stripe.settings) as server:
        yield (world := World(server, stripe, webhook))
        world.owner.delete("endpoints/private-llm").expect(204)


@pytest.fixture(scope="module")
def document(server):
    return Client(server).get("openapi.json").expect()


def documented(document):
    methods = {"get", "put", "post", "delete", "options", "head", "patch", "trace"}
    paths = document["paths"].items()
    return {f"{m.upper()} {template(path)}": item[m] for path, item in paths for m in methods & item.keys()}


def test_the_served_document_is_the_committed_one(document):
    assert document == json.loads((Path(__file__).parents[1] / "sdk/openapi.json").read_text())


def test_every_documented_operation_is_in_the_table(document):
    assert sorted(documented(document)) == sorted(map(str, OPERATIONS + VM_OPERATIONS))


def test_every_operation_states_its_security_and_its_success(document):
    schemes, operations = document["components"]["securitySchemes"].keys(), documented(document)
    for operation in OPERATIONS + VM_OPERATIONS:
        described = operations[str(operation)]
        assert "security" in described, operation
        named = {scheme for requirement in described["security"] for scheme in requirement}
        assert named <= schemes, operation
        assert (not named or {} in described["security"]) == (operation.needs in UNGUARDED), operation
        assert str(operation.success) in described["responses"], operation


@pytest.mark.parametrize("operation", [o for o in OPERATIONS if o.needs == PUBLIC], ids=str)
def test_a_public_operation_needs_no_key(server, operation):
    assert operation.call(Client(server)).status == 200


@pytest.mark.parametrize("operation", GUARDED, ids=str)
def test_an_operation_admits_only_those_it_should(world, operation):
    check_admission(world, operation)


@pytest.mark.vm
@pytest.mark.parametrize("operation", VM_OPERATIONS, ids=str)
def test_an_operation_on_vms_admits_only_those_it_should(vm_world, operation):
    check_admission(vm_world, operation)


def check_admission(world, operation):
    before = world.belongings()

    for nobody in world.nobodies:
        assert "Bearer" in operation.check_refused(nobody, 401).headers["WWW-Authenticate"]
    for weak in world.too_weak(operation.needs):
        if operation.filtered and weak is world.narrow:
            assert MARK not in json.dumps(operation.call(weak).expect())
        else:
            operation.check_refused(weak, 403)
    stranger = world.server.tenant()
    if operation.needs in [OPERATOR, USER]:
        operation.check_refused(stranger, 403)
    elif operation.stranger == 404:
        operation.check_refused(stranger, 404)
    else:
        reply = operation.call(stranger)
        assert reply.status == operation.stranger and not re.search(f'{MARK}(?!":)', reply.text), reply

    assert world.belongings() == before
    # The control: the refusals above were not for a wrong path or body.
    for client in world.just_enough(operation.needs):
        assert (reply := operation.call(client)).status == operation.admitted, reply


def test_a_refused_caller_learns_nothing_of_the_body_or_the_resource(world):
    for known in GUARDED:
        absent = Operation(known.method, known.path.replace(MARK, "absent"), known.needs, known.body and b"{")
        absent.check_refused(world.nobodies[0], 401)
        weak_ones = world.too_weak(known.needs)
        # A key for one endpoint can be refused by the path only if the path names an endpoint.
        if known.filtered or known.path.endswith(("/embeddings", "/completions")):
            weak_ones.remove(world.narrow)
        for weak in weak_ones[-1:]:
            absent.check_refused(weak, 403)


def test_each_role_can_do_what_its_scopes_allow(world):
    harmless = [
        o for o in GUARDED if isinstance(o.needs, set) and (o.method == "GET" or o.needs == {"infer"})
    ]

    for client, scopes in world.members:
        allowed = [operation for operation in harmless if operation.needs & scopes]
        assert [it.call(client).status for it in allowed] == [it.admitted for it in allowed], scopes
