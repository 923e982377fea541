"""`anser doctor`, against real services that are set up rightly and wrongly."""

import json
import socket

import pytest

from support import calendar
from support.api import HOST
from support.installed import beside
from support.server import flags
from support.services import S3, Postgres, Redis, free_port
from support.tls import Authority

NOBODY = f"{HOST}:{free_port()}"


@pytest.fixture(scope="module")
def services():
    with Postgres() as postgres, Redis() as redis, S3() as s3:
        yield postgres.settings | redis.settings | s3.settings, s3


def examine(cli, *arguments, **settings):
    """The findings of each status, by their checks."""
    result = cli.run(*arguments or ["doctor", *flags({"listen": f"{HOST}:0"} | settings)], "--json")
    found = {"ok": {}, "warning": {}, "failed": {}}
    for item in json.loads(result.stdout)["items"]:
        assert bool(item["advice"]) == (item["status"] != "ok"), item
        found[item["status"]][item["check"]] = item["detail"]
    assert result.returncode == bool(found["failed"]), result
    return found


def test_a_new_installation_passes_and_nothing_is_made(cli):
    found = examine(cli)

    assert not found["failed"] and {"settings", "data folder", "database", "engine"} <= found["ok"].keys()
    assert not list(cli.folder.iterdir())


def test_beside_a_running_server_its_own_port_is_no_fault(server, cli):
    found = examine(cli, *beside(server, "doctor", listen=f"{HOST}:{server.port}"))

    assert not found["failed"] and "opens" in found["ok"]["master key"]
    assert examine(cli, listen=f"{HOST}:{server.port}")["failed"].keys() == {"listen"}


def test_a_wrong_key_or_currency_is_found_before_a_start(server, cli):
    cli.write(".", {"other.key": b"x" * 32})

    found = examine(cli, *beside(server, "doctor", master_key_file="other.key", currency="EUR"))

    assert found["failed"].keys() == {"master key", "settings"} and "USD" in found["failed"]["settings"]


def test_working_services_pass_and_keep_no_trace(services, cli):
    found = examine(cli, **services[0])

    assert not found["failed"] and {"database", "bucket", "redis"} <= found["ok"].keys()
    assert services[1].objects() == {}


@pytest.mark.parametrize(
    ("check", "setting", "change"),
    [
        ("database", "database_url", lambda url: url.replace("anser:", "anser:hunter2")),
        ("redis", "redis_url", lambda url: url.replace("//:", "//:hunter2")),
        ("redis", "redis_url", lambda _: f"redis://:hunter2@{NOBODY}"),
        ("bucket", "s3_secret_key", lambda _: "hunter2"),
        ("bucket", "s3_endpoint", lambda _: f"http://{NOBODY}"),
        ("settings", "database_url", lambda _: None),
    ],
)
def test_each_faulty_service_is_named_and_no_password_shown(services, cli, check, setting, change):
    found = examine(cli, **services[0] | {setting: change(services[0][setting])})

    assert found["failed"].keys() == {check} and "hunter2" not in json.dumps(found)


@pytest.mark.parametrize(
    ("check", "settings"),
    [
        ("data folder", {"data_dir": "file/data"}),
        ("engine", {"onnxruntime_library": "file"}),
        ("tls", {"tls_cert": "file", "tls_key": "file"}),
        ("mail", {"smtp_url": f"smtp://me:hunter2@{NOBODY}", "smtp_from": "a@example.com"}),
        ("otlp", {"otlp_endpoint": f"http://{NOBODY}"}),
        ("oidc", {"oidc_issuer": f"http://{NOBODY}", "oidc_client_id": "anser"}),
        ("kubernetes", {"driver": "kubernetes"}),
        ("sandbox", {"gpus": "h100=nowhere"}),
    ],
)
def test_each_faulty_setting_is_named(cli, check, settings):
    cli.write(".", {"file": b"text"})

    found = examine(cli, **settings)

    assert found["failed"].keys() == {check} and "hunter2" not in json.dumps(found)


def test_a_collector_that_listens_passes(cli):
    with socket.create_server((HOST, 0)) as collector:
        assert "otlp" in examine(cli, otlp_endpoint=f"http://{HOST}:{collector.getsockname()[1]}")["ok"]


def test_a_certificate_is_judged_by_its_dates_and_its_name(cli):
    files = Authority(cli.folder).issue().write(cli.folder / "tls")

    def after(days):
        return examine(cli.with_variables(LD_PRELOAD=calendar.library(), FAKETIME=f"+{days}d"), **files)

    # It lasts 30 days.
    assert "tls" in after(0)["ok"] and "14 days" in after(20)["warning"]["tls"]
    assert "expired" in after(31)["failed"]["tls"]
    assert "tls" not in examine(cli, public_url=f"https://{HOST}", **files)["warning"]
    assert "ml.example.com" in examine(cli, public_url="https://ml.example.com", **files)["warning"]["tls"]


def test_a_misspelt_variable_is_a_warning_and_the_text_has_the_advice(cli):
    text = cli.with_variables(ANSER_LISTNE="x").ok("doctor", "--listen", f"{HOST}:0")

    assert "ANSER_LISTNE is not a setting" in text and "-> correct its name" in text
