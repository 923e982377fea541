"""`anser backup`, `restore` and `migrate`, and databases of a newer version."""

import gzip
import io
import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import ExitStack, closing

import pytest

from support import models
from support.cli import Cli
from support.drivers import Sandbox
from support.gateways import ROW, through
from support.indexes import new_index, numbered, random_vectors
from support.installed import Furnished, beside
from support.load import Load
from support.server import flags
from support.services import S3
from support.waiting import PATIENCE


@pytest.fixture(scope="module")
def s3():
    with S3() as service:
        yield service


@pytest.fixture
def place(executable, tmp_path_factory):
    """Makes servers that run jobs, and leaves it to the test to start them."""
    with ExitStack() as stack:

        def make(**settings):
            server = Sandbox(Cli(executable, tmp_path_factory.mktemp("server")), **settings)
            stack.callback(lambda: server.process and server.__exit__())
            return server

        yield make


@pytest.fixture(scope="module")
def backup(server, tmp_path_factory):
    server.tenant().deploy("double", models.scale(2))
    file = tmp_path_factory.mktemp("backups") / "anser.backup"
    server.cli.ok("backup", "--data-dir", server.data, file)
    return file


def rewritten(backup, folder, change):
    """A copy of a backup, after `change` has been given the folder of its files."""
    with tarfile.open(backup) as archive:
        names = list(dict.fromkeys(archive.getnames()))
        for name in names:
            (folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "files" / name).write_bytes(archive.extractfile(name).read())
    change(folder / "files")
    with tarfile.open(folder / "changed", "w:gz", format=tarfile.GNU_FORMAT) as archive:
        for name in names:
            archive.add(folder / "files" / name, name)
    return folder / "changed"


FUTURE_STEP = "INSERT INTO billing_migrations VALUES ('m999_of_the_future', 0)"


def make_newer(folder):
    with closing(sqlite3.connect(folder / "anser.db")) as database, database:
        database.execute(FUTURE_STEP)


@pytest.mark.parametrize(("old", "new"), [("here", "here"), ("services", "here"), ("services", "services")])
def test_a_backup_of_a_running_server_works_at_once_elsewhere(place, s3, new_database, cli, old, new):
    def kept(where):
        return {"database_url": new_database("postgresql"), **s3.new_prefix()} if where == "services" else {}

    (first := place(**kept(old))).start()
    furnished = Furnished(first)
    if old == "services":
        shutil.rmtree(first.data / "blobs/workloads")

    cli.ok(*beside(first, "backup", "anser.backup"))
    first.tenant(name="later")
    cli.ok(*beside(second := place(**kept(new)), "restore", "anser.backup"))
    if new == "services":
        shutil.rmtree(second.data / "blobs")
    second.start()

    furnished.check_at(second)
    assert "later" not in second.operator.names("operator/tenants")
    assert (second.data / "anser.db").exists() == (new == "here")
    assert (cli.folder / "anser.backup").stat().st_mode & 0o777 == 0o600
    assert (second.data / "master.key").stat().st_mode & 0o777 == 0o600
    assert sorted(it.name for it in cli.folder.iterdir()) == ["anser.backup"]


@pytest.mark.parametrize(("old", "new"), [*itertools.product(["sqlite", "postgresql"], repeat=2)])
def test_a_backup_has_the_indexes_as_they_were_on_either_database(place, new_database, cli, old, new):
    (first := place(database_url=new_database(old))).start()
    tenant, vectors = first.tenant(), numbered(random_vectors(700))
    index = new_index(tenant, vectors=vectors, min_replicas=1)
    index.delete(["v0"])
    del vectors["v0"]
    item = {"id": "gęś/鹅", "vector": [0, -128], "metadata": {"lang": "pl"}, "text": "a goose"}
    small = new_index(tenant, "small", dimension=2, metric="l2", storage="i8")
    small.post("vectors", {"vectors": [item]}).expect()
    tenant.delete(new_index(tenant, "deleted", vectors).path).expect(204)

    cli.ok(*beside(first, "backup", "anser.backup"))
    size = index["size_bytes"]
    index.delete(["v1"])
    cli.ok(*beside(second := place(database_url=new_database(new)), "restore", "anser.backup"))
    second.start()

    index, small = index.at(second), small.at(second)
    index.reaches("ready", replicas=1, size_bytes=size)
    index.check_holds(vectors)
    assert small.get(item["id"]).expect() == item
    assert [it["score"] for it in small.search([0, 127], filter={"lang": "pl"})] == [255]
    assert index.client.names("indexes") == ["docs", "small"]


def test_a_backup_under_load_bills_what_was_answered_before_it_and_nothing_twice(place, cli):
    (first := place()).start()
    tenant = first.prepaid_tenant("1000")
    tenant.deploy("double", models.scale(2))

    with Load(tenant, "double", ROW) as load:
        load.wait_for(200)
        before = load.answered
        cli.ok("backup", "--data-dir", first.data, "anser.backup")
    cli.ok("restore", "--data-dir", (second := place()).data, "anser.backup")
    second.start()

    assert not load.failures
    assert before <= through(second, tenant).billed() <= load.answered
    assert second.differences() == []


def test_credit_that_the_old_server_had_leased_can_be_spent_at_once(place, cli):
    (first := place()).start()
    tenant = first.prepaid_tenant("0.20")
    tenant.spend(2)

    cli.ok("backup", "--data-dir", first.data, "anser.backup")
    cli.ok("restore", "--data-dir", (second := place()).data, "anser.backup")
    second.start()

    assert through(second, tenant).spend(19) == [200] * 18 + [402]


def test_a_volume_that_is_a_folder_keeps_its_links_modes_and_holes(place, cli):
    (first := place()).start()
    (files := first.data / "sandbox/volumes/any/files").mkdir(parents=True)
    (files / "run").write_text("#!/bin/sh\n")
    (files / "run").chmod(0o750)
    (files / "key").symlink_to(first.data / "master.key")
    (files / ("long" * 60)).mkdir()
    subprocess.run(["mkdir", "-p", "/".join(["deep", *["d" * 99] * 40])], cwd=files, check=True)
    os.mkfifo(files / "pipe")
    with (files / "hollow").open("wb") as hollow:
        hollow.seek(1 << 40)
        hollow.write(b"end")

    assert "left out" in cli.run("backup", "--data-dir", first.data, "anser.backup").stderr
    cli.ok("restore", "--data-dir", "restored", "anser.backup")
    shutil.rmtree(files.parent)

    copy = cli.folder / "restored/sandbox/volumes/any/files"
    assert sorted(it.name for it in copy.iterdir()) == ["deep", "hollow", "key", "long" * 60, "run"]
    assert (copy / "run").stat().st_mode & 0o777 == 0o750
    assert (copy / "key").readlink() == first.data / "master.key"
    with (copy / "hollow").open("rb") as hollow:
        hollow.seek((1 << 40) - 1)
        assert hollow.read() == b"\0end"
    assert (cli.folder / "anser.backup").stat().st_size < 10 << 20


def test_restore_takes_only_an_empty_folder_and_an_unused_database(backup, cli, start_server, new_database):
    cli.write("used", {"mine": b"mine"})
    url = new_database("postgresql")
    start_server(database_url=url).stop()

    assert "not empty" in cli.fails("restore", "--data-dir", "used", backup)
    assert "in use" in cli.fails("restore", "--data-dir", "new", "--database-url", url, backup)
    assert [it.name for it in (cli.folder / "used").iterdir()] == ["mine"]


def flip_a_bit(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "damaged"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-4], "cut short"),
        (lambda _: b"", "not a file that `anser backup`"),
        (lambda _: gzip.compress(b"text" * 1000), "not a file that `anser backup`"),
    ],
)
def test_a_damaged_backup_is_refused_and_leaves_the_folder_ready_for_another(backup, cli, damage, cause):
    cli.write(".", {"damaged": damage(backup.read_bytes())})

    assert cause in cli.fails("restore", "--data-dir", "data", "damaged")
    cli.ok("restore", "--data-dir", "data", backup)


def test_a_backup_cannot_write_outside_the_folder(backup, cli):
    with tarfile.open(backup) as whole, tarfile.open(cli.folder / "odd", "w:gz") as odd:
        odd.addfile(manifest := whole.next(), whole.extractfile(manifest))
        odd.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())

    assert "no database" in cli.fails("restore", "--data-dir", "data", "odd")
    assert not (cli.folder / "escaped").exists()


@pytest.mark.parametrize(
    "change", [make_newer, lambda files: (files / "anser-backup.json").write_text(json.dumps({"format": 2}))]
)
def test_a_backup_from_a_newer_version_is_refused(backup, cli, change):
    assert "newer version" in cli.fails(
        "restore", "--data-dir", "data", rewritten(backup, cli.folder, change)
    )
    assert not list(cli.folder.glob("data/*"))


def test_restore_puts_the_master_key_where_the_settings_say_and_replaces_no_other(server, backup, cli):
    cli.write(".", {"other.key": b"x" * 32})

    assert "other.key" in cli.fails("restore", "--data-dir", "data", "--master-key-file", "other.key", backup)
    cli.ok("restore", "--data-dir", "data", "--master-key-file", "apart.key", backup)

    assert (cli.folder / "other.key").read_bytes() == b"x" * 32
    assert (cli.folder / "apart.key").read_bytes() == (server.data / "master.key").read_bytes()
    assert not (cli.folder / "data/master.key").exists()


def test_backup_names_what_is_wrong_and_leaves_no_file(server, cli):
    cli.write(".", {"other.key": b"x" * 32})

    assert "not a data folder" in cli.fails("backup", "--data-dir", "nowhere", "out")
    assert "cannot write" in cli.fails("backup", "--data-dir", server.data, "nowhere/out")
    assert "is a folder" in cli.fails("backup", "--data-dir", server.data, ".")
    assert "master key" in cli.fails(*beside(server, "backup", "out", master_key_file="other.key"))
    assert [it.name for it in cli.folder.iterdir()] == ["other.key"]


def test_migrate_moves_everything_to_postgresql_and_s3(place, s3, new_database, cli):
    (server := place()).start()
    furnished, bucket = Furnished(server), s3.new_prefix()
    index = new_index(server.tenant(), vectors=(vectors := numbered(random_vectors(50))))
    services = {"database_url": new_database("postgresql"), **bucket}
    assert "stop the server" in cli.fails(*beside(server, "migrate", **services))
    # So that usage is left in the journal.
    server.kill()

    assert "say where to" in cli.fails(*beside(server, "migrate"))
    assert "bucket" in cli.fails(*beside(server, "migrate", **services | {"s3_secret_key": "wrong"}))
    assert "anser migrate" in cli.fails(*beside(server, "serve", **bucket))
    assert "anser migrate" in cli.run(*beside(server, "doctor", **bucket)).stdout
    (neighbour := place(**(taken := s3.new_prefix()))).start()
    neighbour.stop()
    assert "another installation" in cli.fails(*beside(server, "migrate", **services | taken))
    moved = cli.json(*beside(server, "migrate", **services))

    assert (
        moved["files"] == len(s3.objects(bucket["s3_url"]).keys() - {"installation"}) >= 3
        and moved["rows"] > 20
    )
    assert "database_url" in cli.fails("serve", *flags(server.settings))
    shutil.rmtree(server.data / "blobs")
    server.settings |= services
    server.start()
    furnished.check_at(server)
    index.check_holds(vectors)


def test_a_database_from_a_newer_version_is_refused_untouched(start_server, database_url, cli):
    def contents():
        if database_url:
            dump = subprocess.run(
                ["pg_dump", database_url], capture_output=True, check=True, timeout=PATIENCE
            )
            return [line for line in dump.stdout.splitlines() if not line.startswith(b"\\")]
        with closing(sqlite3.connect(server.data / "anser.db")) as database:
            return list(database.iterdump())

    server = start_server(database_url=database_url)
    server.tenant().spend(1)
    server.kill()
    if database_url:
        subprocess.run(["psql", "-Xq", database_url, "-c", FUTURE_STEP], check=True, timeout=PATIENCE)
    else:
        make_newer(server.data)
    before = contents()

    for command in [
        ["serve"],
        ["backup", "out"],
        ["operator-key", "issue"],
        ["keyring", "replace-master-key"],
    ]:
        assert "newer version" in cli.fails(*beside(server, *command))
    assert "newer version" in cli.run(*beside(server, "doctor")).stdout
    assert contents() == before
