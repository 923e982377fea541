"""Caps stop spending at the cent, and alerts about it arrive by webhook and by mail."""

import json
import socket
from collections import Counter
from decimal import Decimal

import pytest
import standardwebhooks

from support.api import HOST, Client
from support.cli import Cli
from support.receivers import Mailbox, Webhook
from support.server import Server
from support.tensors import request
from support.waiting import until

ROW = request([[1, 2]])


@pytest.fixture(scope="module")
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory, mailbox):
    cli, sender = Cli(executable, tmp_path_factory.mktemp("server")), "Billing <billing@example.com>"
    with Server(cli, outbound_allow=HOST, smtp_url=mailbox.url, smtp_from=sender) as server:
        yield server


@pytest.fixture
def tenant(server):
    return server.tenant(server.plan("postpaid", "0.10"))


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def deliveries_once_ended(tenant):
    def ended():
        deliveries = tenant.items("alerts/deliveries")
        return all(it["state"] != "pending" for it in deliveries) and deliveries

    return until(ended, "the alerts have been delivered")


def test_a_cap_admits_exactly_what_it_pays_for_of_simultaneous_calls(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.tenant(server.plan("postpaid", "0.01"))
    tenant.spend(0)
    tenant.patch("account", {"cap": "0.50"}).expect()

    replies = tenant.infer_together("double", [ROW] * 200)

    assert Counter(reply.status for reply in replies) == {200: 50, 402: 150}
    assert "spending cap" in tenant.infer("double", ROW).error(402)
    assert (tenant.billed(), tenant.account()["spent"]) == (50, "0.50")
    tenant.patch("account", {"cap": None}).expect()
    assert tenant.spend(1) == [200]


def test_a_tenant_cannot_raise_the_operators_cap(cli, server, tenant):
    cli.acting_as(server.operator).ok("tenants", "update", tenant.name, "--cap", "0.20")
    cli.acting_as(tenant).ok("account", "update", "--cap", "5")

    assert tenant.spend(3) == [200, 200, 402]
    tenant.patch("account", {"operator_cap": None}).problem(400, "invalid_request")


def test_a_keys_cap_covers_its_tokens_and_no_other_key_and_outlives_a_restart(cli, start_server):
    server = start_server()
    tenant = server.tenant(server.plan("postpaid", "0.10"))
    tenant.spend(1)
    key = tenant.new_key("web")
    token = Client(server, key.post("tokens", {}).expect(201)["token"])
    key.infer("double", ROW).expect()
    cli.acting_as(tenant).ok("account", "cap-key", "web", "0.30")

    assert [token.infer("double", ROW).status for _ in range(3)] == [200, 200, 402]
    server.stop()
    server.start()

    assert "this key" in key.infer("double", ROW).error(402)
    assert tenant.spend(1) == [200]
    assert tenant.get("account/key-caps").expect()["items"] == [
        {"key": "web", "cap": "0.30", "spent": "0.30"}
    ]
    cli.acting_as(tenant).ok("account", "cap-key", "web", "none")
    key.infer("double", ROW).expect()


def test_each_threshold_is_told_once_with_a_signature_that_the_standard_library_accepts(cli, tenant, webhook):
    tenant.patch("account", {"cap": "1.00"}).expect()
    options = ["--spend", "0.25", "--cap-percent", "50", "--webhook", webhook.url]
    secret = cli.acting_as(tenant).json("alerts", "update", *options)["webhook_secret"]

    assert Counter(tenant.spend(12)) == {200: 10, 402: 2}

    tenant.server.settle()
    deliveries_once_ended(tenant)
    events = [standardwebhooks.Webhook(secret).verify(body, headers) for headers, body in webhook.received]
    told = sorted((it["type"], it["data"].get("threshold") or it["data"]["cap"]) for it in events)
    assert told == [("cap.reached", "1.00"), ("spend.threshold", "0.25"), ("spend.threshold", "0.50")]
    assert {(it["tenant"], it["currency"]) for it in events} == {(tenant.name, "USD")}
    assert tenant.get("alerts").expect()["webhook_secret"] is None
    stored = b"".join(path.read_bytes() for path in tenant.server.data.glob("anser.db*"))
    assert secret.removeprefix("whsec_").encode() not in stored + tenant.server.log.encode()


def test_a_webhook_is_retried_under_the_same_id_and_no_redirect_is_followed(cli, tenant, webhook):
    webhook.statuses = [307]
    tenant.patch("alerts", {"webhook_url": f"{webhook.url}/hook"}).expect()

    cli.acting_as(tenant).ok("alerts", "test")

    (delivery,) = deliveries_once_ended(tenant)
    assert (delivery["state"], delivery["attempts"]) == ("delivered", 2)
    sent = [(headers["path"], headers["webhook-id"]) for headers, _ in webhook.received]
    assert sent == [("/hook", delivery["id"])] * 2
    assert "delivered" in cli.acting_as(tenant).ok("alerts", "deliveries")


def test_a_webhook_that_never_answers_delays_no_other_tenants(server, tenant, webhook):
    stuck = server.tenant()
    with socket.create_server((HOST, 0)) as silent:
        stuck.patch("alerts", {"webhook_url": f"http://{HOST}:{silent.getsockname()[1]}"}).expect()
        stuck.post("alerts/test").expect(202)
        until(lambda: stuck.items("alerts/deliveries")[0]["attempts"], "its attempt has begun")
        tenant.patch("alerts", {"webhook_url": webhook.url}).expect()

        tenant.post("alerts/test").expect(202)

        until(lambda: webhook.received, "the other alert has arrived")
        assert stuck.items("alerts/deliveries")[0]["last_error"] is None
        stuck.patch("alerts", {"webhook_url": None}).expect()


def test_a_low_balance_is_told_again_only_after_it_has_recovered(server, webhook):
    tenant = server.prepaid_tenant("0.05")
    tenant.patch("alerts", {"low_balance": "0.035", "webhook_url": webhook.url}).expect()

    for calls in [2, 1]:
        tenant.spend(calls)
        server.settle()
    tenant.credit("0.02")
    tenant.spend(1)

    server.settle()
    deliveries_once_ended(tenant)
    balances = [Decimal(json.loads(body)["data"]["balance"]) for _, body in webhook.received]
    assert balances == [Decimal("0.03")] * 2


def test_a_mail_that_is_put_off_is_sent_again(tenant, mailbox):
    mailbox.refusals = 1
    tenant.patch("alerts", {"spend": ["0.20"], "emails": ["finance@example.com"]}).expect()

    tenant.spend(2)

    assert [it["attempts"] for it in deliveries_once_ended(tenant)] == [2]
    (message,) = mailbox.received
    assert (message["To"], message["From"]) == ("finance@example.com", "Billing <billing@example.com>")
    assert message["Subject"] == f"[{tenant.name}] Spending has passed 0.20 USD"


def test_by_default_a_webhook_cannot_reach_this_machine(start_server, webhook):
    tenant = start_server().tenant()

    refused = tenant.patch("alerts", {"webhook_url": webhook.url})
    tenant.patch("alerts", {"webhook_url": f"http://localhost:{webhook.port}"}).expect()
    tenant.post("alerts/test").expect(202)

    assert "not a public address" in refused.problem(400, "invalid_request")
    error = until(lambda: tenant.items("alerts/deliveries")[0]["last_error"], "the attempt has failed")
    assert "not a public address" in error and not webhook.received
    assert "mail" in tenant.patch("alerts", {"emails": ["a@example.com"]}).problem(400, "invalid_request")


@pytest.mark.parametrize(
    "path, body, cause",
    [
        ("account", {"cap": "-1"}, "from 0"),
        ("account", {"cap": "0.0000000000001"}, "12"),
        ("account", {"billing_name": "a\nb"}, "one line"),
        ("alerts", {"spend": ["0"]}, "above 0"),
        ("alerts", {"spend": ["1"] * 21}, "20"),
        ("alerts", {"cap_percent": [100]}, "1 to 99"),
        ("alerts", {"emails": ["a@example.com\r\nBcc: b@example.com"]}, "not an email address"),
        ("alerts", {"webhook_url": "example.com"}, "http"),
    ],
)
def test_a_doubtful_setting_is_refused_with_its_cause(tenant, path, body, cause):
    before = tenant.get(path).expect()

    assert cause in tenant.patch(path, body).problem(400, "invalid_request")
    assert tenant.get(path).expect() == before
