"""Schemathesis makes up calls from the OpenAPI document, and holds each reply against it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import models
from support.drivers import only_on
from support.indexes import new_index
from support.users import new_member
from support.workloads import new_volume, new_workspace, submit

NAME = "known"
# A vector's, in the form that other ids must have.
ID = "00000000-0000-4000-8000-000000000000"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def furnish(server):
    """Makes one of most things, all with the same name. Returns what the hooks need."""
    server.plan_with(name=NAME, prices=[{"meter": "requests", "unit_price": "0.5"}], monthly_fee="10")
    tenant, other = server.tenant(NAME, cpu=2), server.tenant(NAME, NAME)
    other.credit("5")
    tenant.deploy(NAME, models.scale(2))
    tenant.spend(3)
    new_index(tenant, NAME, {ID: [1]}, dimension=1)
    tenant.new_key(NAME)
    tenant.put(f"secrets/{NAME}", {"value": "a"}).expect()
    new_volume(tenant, NAME, {"a": b"a"})
    submit(tenant, 'echo a | tee "$ANSER_OUTPUT/a"', name=NAME).printed()
    new_workspace(tenant, NAME).do("stop")
    person, colleague = new_member(tenant), new_member(tenant, "viewer")
    server.restart_at("2026-11-02T09:00:00Z")
    (invoice,) = tenant.items("invoices")
    return {
        "keys": {"tenant": tenant.key, "operator": server.operator.key, "user": person.secret},
        "path": {
            "name": NAME,
            "id": ID,
            "version": 1,
            "number": invoice["number"],
            "line": 1,
            "email": colleague.email,
        },
    }


@pytest.mark.schema
@only_on("sandbox")
def test_no_call_gets_a_server_error_or_a_reply_that_breaks_the_schema(start_cloud, stripe, tmp_path):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs infra/scripts/with-loopback")
    server = start_cloud(sign_up="open", **stripe.settings)
    server.restart_at("2026-10-20T09:00:00Z")
    (given := tmp_path / "given.json").write_text(json.dumps(furnish(server)))
    stripe.follow(server)
    environment = {"PYTHONPATH": Path(__file__).parent, "SCHEMATHESIS_HOOKS": "support.schema_hooks"}
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json"]
    command += ["--checks", ",".join(CHECKS), "--phases=coverage,fuzzing", "--seed=1", "--warnings=off"]
    command += [f"--max-examples={os.environ.get('SCHEMA_EXAMPLES', 5)}", "--suppress-health-check=all"]
    command += ["--generation-with-security-parameters=false", "--generation-database=none", "--no-shrink"]

    # Reading comes first and deleting last, so that each finds something.
    for methods in ["GET", "POST|PUT|PATCH", "DELETE"]:
        run = [*command, f"--include-method-regex={methods}"]
        result = subprocess.run(run, cwd=tmp_path, env=environment, capture_output=True, text=True)
        server.operator.key = json.loads(given.read_text())["keys"]["operator"]
        assert result.returncode == 0, result.stdout + result.stderr

    operations = [
        it for path in server.operator.get("openapi.json").expect()["paths"].values() for it in path
    ]
    assert len({*(tmp_path / "succeeded").read_text().splitlines()}) > len(operations) / 2
    assert server.differences() == []
