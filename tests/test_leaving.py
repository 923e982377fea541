"""A tenant's export and deletion, and retention."""

import csv
import io
import json
import os
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

from support import calendar, models
from support.api import Client
from support.cli import Cli
from support.drivers import Sandbox, only_on
from support.gateways import ROW
from support.indexes import index_workers, new_index, numbered, random_vectors
from support.installed import Furnished
from support.server import Server
from support.waiting import PATIENCE, until
from support.workloads import HOLD, submit


def opened(reply):
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/zip")
    archive = zipfile.ZipFile(io.BytesIO(reply.body))
    assert archive.testzip() is None
    return archive


def records(archive, name):
    return [json.loads(line) for line in archive.read(f"{name}.jsonl").splitlines()]


def untarred(archive, name):
    with tarfile.open(fileobj=io.BytesIO(archive.read(name))) as inner:
        return {os.path.basename(it.name): inner.extractfile(it).read() for it in inner if it.isfile()}


def files_of(server):
    folders = [server.data / "blobs", server.data / "sandbox/volumes"]
    return {it for folder in folders for it in folder.rglob("*") if it.is_file()}


def vector_rows(server):
    query = "SELECT count(*) FROM vectors"
    if url := server.settings["database_url"]:
        return int(subprocess.check_output(["psql", "-XAt", url, "-c", query], timeout=PATIENCE))
    with closing(sqlite3.connect(server.data / "anser.db")) as database:
        return database.execute(query).fetchone()[0]


@only_on("sandbox")
def test_an_export_has_what_the_tenant_has_and_no_secret_or_stranger(cloud, cli):
    cloud.tenant(name="stranger").deploy("strange", models.scale(3))
    tenant = Furnished(cloud).tenant
    cloud.settle()
    lists = ["models", "jobs", "sweeps", "sweeps/search/trials", "volumes", "keys", "members", "ledger"]
    shown = {name: tenant.items(name) for name in lists}

    cli.acting_as(tenant).ok("export", "all.zip")

    with zipfile.ZipFile(cli.folder / "all.zip") as archive:
        assert {name: records(archive, name) for name in shown} == shown
        assert archive.read("models/double/1/model.onnx") == models.scale(2)
        assert archive.read("jobs/first/log.txt") == b"logged\n"
        assert untarred(archive, "jobs/first/output.tar") == {"result": b"made\n"}
        assert untarred(archive, "volumes/data.tar") == {"kept": b"kept"}
        assert json.loads(archive.read("tenant.json"))["name"] == tenant.name
        assert records(archive, "audit")[0]["action"] == "tenant.export"
        (usage,) = (name for name in archive.namelist() if name.startswith("usage/"))
        lines = csv.DictReader(io.StringIO(archive.read(usage).decode("utf-8-sig")))
        assert sum(int(it["quantity"]) for it in lines if it["meter"] == "requests") == 3
        everything = b"".join(map(archive.read, archive.namelist()))
    assert not [it for it in ["honk", "strange", tenant.key] if it.encode() in everything]
    assert "volumes/data.tar" not in opened(tenant.get("export?volumes=false")).namelist()


def test_an_export_has_each_index_with_all_its_vectors(server, tenant):
    new_index(server.tenant(), "strange", numbered(random_vectors(1)))
    # More than a page.
    index, empty = new_index(tenant, vectors=numbered(random_vectors(1100))), new_index(tenant, "empty")
    item = {"id": "gęś/鹅", "vector": [1] * 8, "metadata": {"lang": "pl"}, "text": "a\ngoose"}
    index.post("vectors", {"vectors": [item]}).expect()

    archive = opened(tenant.get("export"))

    listed = [(it["name"], it["dimension"], it["count"]) for it in records(archive, "indexes")]
    assert listed == [("docs", 8, 1101), ("empty", 8, 0)]
    vectors = records(archive, f"{index.path}/vectors")
    assert vectors == tenant.items(f"{index.path}/vectors") and len(vectors) == 1101 and item in vectors
    assert records(archive, f"{empty.path}/vectors") == []


def test_a_tenant_has_one_export_at_a_time_and_one_that_fails_is_not_saved(server, tenant, cli):
    files = {"model.onnx": models.scale(2), "weights": os.urandom(48 << 20)}
    tenant.upload("large", files).expect(201)

    with closing(tenant.send("GET", "export").connection) as unread:
        assert unread.getresponse().status == 200
        tenant.get("export").problem(429, "rate_limited")
        opened(server.tenant().get("export"))
        assert "export" in server.operator.delete(f"operator/tenants/{tenant.name}").problem(409, "in_use")
    archive = opened(until(lambda: (it := tenant.get("export")).status != 429 and it, "the first has ended"))
    assert archive.read("models/large/1/weights") == files["weights"]

    next(server.data.rglob("weights")).unlink()
    assert "broke off" in cli.acting_as(tenant).fails("export", "all.zip")
    assert not list(cli.folder.iterdir()) and f"the export of the tenant {tenant.name} failed" in server.log


def test_deleting_a_tenant_removes_what_it_had_and_keeps_its_books(executable, tmp_path, database_url):
    cli = Cli(executable, tmp_path, **calendar.clock_at("2027-01-10T00:00:00Z"))
    with Sandbox(cli, database_url=database_url, sandbox_paths=None) as server:
        (other := server.tenant()).spend(1)
        server.settle()
        others_files, furnished = files_of(server), Furnished(server)
        tenant, anser = furnished.tenant, cli.acting_as(server.operator)
        submit(tenant, HOLD).holds()
        others_index = new_index(other, vectors=(others_vectors := numbered(random_vectors(3))))
        new_index(tenant, vectors=numbered(random_vectors(20, 1)), min_replicas=1)
        assert "suspend" in anser.fails("tenants", "delete", tenant.name)
        tenant.post("environments", {"name": "offered"}).expect(201)
        anser.ok("environments", "share", tenant.name, "offered")
        anser.ok("tenants", "suspend", tenant.name)
        assert "unshare" in anser.fails("tenants", "delete", tenant.name)
        anser.ok("environments", "unshare", tenant.name, "offered")
        anser.ok("tenants", "export", tenant.name, "before.zip")

        anser.ok("tenants", "delete", tenant.name)

        assert [it.get("balance").status for it in [tenant, Client(server, furnished.token)]] == [401, 401]
        assert furnished.person.get("balance").status in [403, 404]
        until(lambda: "tenant.emptied" in anser.ok("audit"), "it has been emptied")
        assert files_of(server) == others_files and not server.operator.items("operator/workloads")
        assert other.infer("double", ROW).status == 200
        until(lambda: vector_rows(server) == len(others_vectors), "only the other's vectors are left")
        others_index.check_holds(others_vectors)
        assert len(index_workers(server)) == 1
        for command in [["resume"], ["delete"], ["create"], ["key"]]:
            anser.fails("tenants", *command, tenant.name, *["new"] * (command == ["key"]))
        assert "deleted" in anser.ok("tenants", "show", tenant.name)

        server.restart_at("2027-02-02T00:00:00Z")
        with zipfile.ZipFile(tmp_path / "before.zip") as before:
            assert "volumes/data.tar" in before.namelist()
        after = opened(server.operator.get(f"operator/tenants/{tenant.name}/export"))
        (invoice,) = records(after, "invoices")
        assert invoice["total"] == "0.03" and after.read(f"invoices/{invoice['number']}.pdf")[:4] == b"%PDF"
        assert records(after, "ledger") and records(after, "audit")
        assert not [
            name
            for name in ["models", "indexes", "jobs", "sweeps", "volumes", "secrets", "members"]
            if records(after, name)
        ]
        assert server.differences() == []


def test_old_logs_and_events_go_and_the_newer_ones_and_outputs_stay(executable, tmp_path, database_url):
    cli = Cli(executable, tmp_path, **calendar.clock_at("2027-01-01T00:00:00Z"))
    settings = {"log_retention": "30d", "audit_retention": "30d", "sandbox_paths": None}
    with Sandbox(cli, database_url=database_url, **settings) as server:
        tenant, script = server.tenant(), 'echo logged; echo made >"$ANSER_OUTPUT/result"'
        (old := submit(tenant, script, name="old")).reaches("succeeded")
        server.restart_at("2027-01-20T00:00:00Z")
        (new := submit(tenant, script, name="new")).reaches("succeeded")
        assert old.log == "logged\n"

        server.restart_at("2027-02-05T00:00:00Z")

        until(lambda: old.log == "", "the old log is gone")
        assert (new.log, old.output()) == ("logged\n", {"result": b"made\n"})
        subjects = {it["subject"] for it in tenant.items("audit")}
        assert "new" in subjects and "old" not in subjects


def test_old_usage_is_kept_by_the_day_with_the_same_sums(executable, tmp_path):
    def buckets_within_days():
        with closing(sqlite3.connect(server.data / "anser.db")) as database:
            query = (
                "SELECT count(*) FROM usage_buckets WHERE minute % 1440 > 0 AND minute < unixepoch(?) / 60"
            )
            return database.execute(query, ["2027-01-29"]).fetchone()[0]

    cli = Cli(executable, tmp_path, **calendar.clock_at("2027-01-05T10:00:00Z"))
    with Server(cli, usage_retention="62d") as server:
        tenant, january = server.prepaid_tenant("10"), "usage?from=2027-01-01T00:00:00Z&group_by=day"
        for time in ["2027-01-05T11:00:00Z", "2027-01-06T12:00:00Z", "2027-02-02T00:00:00Z"]:
            tenant.spend(2)
            server.restart_at(time)
        requests = f"{january}&to=2027-02-01T00:00:00Z"
        usage = tenant.get(requests).expect()
        assert buckets_within_days() >= 3

        server.restart_at("2027-04-01T00:00:00Z")

        until(lambda: buckets_within_days() == 0, "buckets are merged")
        assert tenant.get(requests).expect() == usage and server.differences() == []
    assert "62d" in cli.fails("serve", "--usage-retention", "30d")
