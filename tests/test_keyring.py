"""Rotating the keys that sign and encrypt, and replacing the master key."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from support.api import Client
from support.drivers import only_on
from support.installed import PRINT_SECRET, Furnished, beside
from support.receivers import Webhook
from support.waiting import until
from support.workloads import submit

pytestmark = only_on("sandbox")


def token_of(tenant):
    return Client(tenant.server, tenant.post("tokens", {}).expect(201)["token"])


def test_everything_works_through_rotations(start_cloud, database_url):
    server = start_cloud(database_url=database_url)
    furnished, anser = Furnished(server), server.cli.acting_as(server.operator)
    once = ("keys", {"name": "once"}, {"Idempotency-Key": "once"})
    first = furnished.tenant.post(*once).expect(201)

    assert [anser.json("keyring", "rotate")["generation"] for _ in range(2)] == [1, 2]

    assert furnished.tenant.post(*once).expect(201) == first
    assert "keyring.rotate" in [it["action"] for it in server.operator.items("operator/audit")]
    furnished.check_at(server)


def test_without_grace_older_tokens_end_at_once_and_for_good(start_cloud):
    server = start_cloud()
    old = token_of(tenant := server.tenant())

    server.operator.post("operator/keyring/rotate", {"grace_seconds": 0}).expect()
    new = token_of(tenant)
    server.operator.post("operator/keyring/rotate", {}).expect()

    assert [it.get("whoami").status for it in [old, new, tenant]] == [401, 200, 200]
    refusal = server.operator.post("operator/keyring/rotate", {"grace_seconds": 2**64 - 1})
    assert "an hour" in refusal.problem(400, "invalid_request")


def test_after_a_rotation_no_secret_needs_the_key_before_it(start_cloud):
    server = start_cloud()
    server.operator.post("operator/keyring/rotate", {}).expect()
    (tenant := server.tenant()).put("secrets/word", {"value": "honk"}).expect()
    with Webhook() as webhook:
        tenant.patch("alerts", {"webhook_url": webhook.url}).expect()

        server.operator.post("operator/keyring/rotate", {}).expect()
        server.stop()
        with closing(sqlite3.connect(server.data / "anser.db")) as database, database:
            assert database.execute("DELETE FROM keyring WHERE generation = 1").rowcount == 1
        server.start()

        assert submit(tenant, **PRINT_SECRET).printed() == "honk\n"
        tenant.post("alerts/test").expect(202)
        until(lambda: webhook.received, "the alert is signed and sent")


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_the_master_key_is_replaced_while_the_server_is_stopped(start_cloud, is_cut_short):
    server = start_cloud()
    furnished, cli, replace = Furnished(server), server.cli, beside(server, "keyring", "replace-master-key")
    old = shutil.copy(server.data / "master.key", cli.folder / "old.key")
    assert "stop the server" in cli.fails(*replace)
    server.stop()

    if is_cut_short:
        cli.ok(*replace, "--to", server.data / "master.key.new")
        assert "master key" in cli.fails(*beside(server, "serve"))
    cli.ok(*replace)

    assert "master key" in cli.fails(*beside(server, "serve", master_key_file=old))
    assert not (server.data / "master.key.new").exists()
    server.start()
    furnished.check_at(server)
