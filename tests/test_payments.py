"""The real Stripe client against a stateful fake, and payments that the operator records."""

import hashlib
import hmac
import json
import time
from decimal import Decimal

import pytest

from support import calendar
from support.api import Client
from support.stripe import WEBHOOK_SECRET
from support.waiting import until


@pytest.fixture
def server(start_server, stripe):
    server = start_server(calendar.clock_at("2027-01-20T00:00:00Z"), **stripe.settings)
    stripe.follow(server)
    yield server
    assert server.differences() == []
    assert all(secret not in server.log for secret in [WEBHOOK_SECRET, stripe.settings["stripe_secret_key"]])


def balance_becomes(tenant, amount):
    until(lambda: tenant.balance() == Decimal(amount), f"the balance is {amount}")


def charged(stripe):
    return [charge["amount"] for charge in stripe.all("charges") if charge["paid"]]


def test_a_top_up_counts_once_however_its_webhooks_come(cli, server, stripe):
    tenant = server.tenant(server.plan("prepaid", "0.01"))
    stripe.follow(server, mode="hold")
    url = cli.acting_as(tenant).ok("payments", "top-up", "25").strip()
    assert tenant.spend(1) == [402]

    stripe.fill_in(url)
    assert set(stripe.control("deliver", order="reverse", copies=3)["statuses"]) == {204}

    balance_becomes(tenant, "25")
    assert tenant.spend(1) == [200]
    server.settle()
    assert (tenant.balance(), charged(stripe)) == (Decimal("24.99"), [2500])
    assert "ending in" in cli.acting_as(tenant).ok("account")


def test_a_top_up_arrives_even_if_no_webhook_does(server, stripe):
    tenant = server.tenant()
    stripe.follow(server, mode="hold")

    stripe.fill_in(tenant.post("checkouts", {"amount": "5.00"}).expect(201)["url"])

    balance_becomes(tenant, "5")


def test_while_stripe_is_down_serving_goes_on_and_the_top_up_follows_a_crash(cli, server, stripe):
    tenant = server.prepaid_tenant("3.00", price="1.00")
    stripe.check_out(tenant)
    cli.acting_as(tenant).ok("account", "update", "--auto-top-up", "10", "--below", "2.50")
    stripe.control("down", down=True)

    assert tenant.spend(2) == [200, 200]
    tenant.post("checkouts", {"amount": "5"}).problem(503, "unavailable")
    until(lambda: "automatic_top_up" in str(tenant.items("payments")), "the top-up is asked for")
    server.settle()
    server.kill()
    stripe.control("down", down=False)
    server.start()
    # Past the time for which the dead server may have claimed the job.
    server.restart_at("2027-01-20T01:00:00Z")

    balance_becomes(tenant, "11")
    assert charged(stripe) == [1000]


def test_an_invoice_is_collected_once_though_the_reply_is_lost(server, stripe):
    tenant = server.tenant(server.plan("postpaid", "2.50"))
    tenant.update(account={"tax_percent": "20"})
    stripe.check_out(tenant)
    tenant.spend(4)
    stripe.control("faults", kind="lose_reply", method="POST", path="/v1/payment_intents")
    stripe.control("clock", advance=13 * 86400)

    server.restart_at("2027-02-02T00:00:00Z")

    until(lambda: tenant.items("invoices")[0]["unpaid"] == "0.00", "the invoice is paid")
    assert (charged(stripe), tenant.balance()) == ([1200], 0)


def test_a_declined_card_ends_in_a_suspension_that_a_new_card_lifts(server, stripe):
    tenant = server.tenant(server.plan("postpaid", "2.50"))
    stripe.check_out(tenant, card="declines_later")
    tenant.spend(4)

    for day, failures, standing in [("02", 1, "past_due"), ("04", 2, "past_due"), ("17", 3, "suspended")]:
        server.restart_at(f"2027-02-{day}T00:00:00Z")
        states = ["failed"] * failures
        until(lambda states=states: [it["state"] for it in tenant.items("payments")] == states, "it fails")
        assert tenant.account()["standing"] == standing

    until(lambda: tenant.spend(1) == [403], "the suspension holds")
    stripe.check_out(tenant)
    until(lambda: tenant.spend(1) == [200], "the endpoint serves again")
    assert (charged(stripe), tenant.account()["standing"]) == ([1000], "good")


def test_refunds_and_disputes_follow_stripe(cli, server, stripe):
    tenant = server.tenant()
    intent = stripe.check_out(tenant, "50")
    (payment,) = tenant.items("payments")

    for _ in range(2):
        cli.acting_as(server.operator).ok("payments", "refund", tenant.name, payment["id"], "--total", "10")
    balance_becomes(tenant, "40")
    stripe.control(f"payment_intents/{intent}/refund", amount=500)
    balance_becomes(tenant, "35")
    dispute = stripe.control(f"payment_intents/{intent}/dispute", amount=3500)
    balance_becomes(tenant, "0")
    assert tenant.account()["card"] is None
    stripe.control(f"disputes/{dispute['id']}/close", status="won")
    balance_becomes(tenant, "35")

    assert [refund["amount"] for refund in stripe.all("refunds")] == [1000, 500]
    kinds = [transfer["kind"] for transfer in reversed(tenant.items("ledger"))]
    assert kinds == ["payment", "refund", "refund", "dispute", "dispute"]


def test_a_forged_or_stale_webhook_is_refused_with_the_cause(start_server, stripe):
    server = start_server(**stripe.settings)
    event = json.dumps({"id": "evt_1", "data": {"object": {"object": "payment_intent", "id": "pi_1"}}})

    def send(secret=WEBHOOK_SECRET, age=0, body=event):
        stamp = int(time.time()) - age
        signature = hmac.new(secret.encode(), f"{stamp}.{event}".encode(), hashlib.sha256).hexdigest()
        return Client(server).post(
            "stripe/webhook", body.encode(), {"Stripe-Signature": f"t={stamp},v1={signature}"}
        )

    send().expect(204)
    for reply in [
        send(secret="whsec_other"),
        send(body=event + " "),
        Client(server).post("stripe/webhook", {}),
    ]:
        assert "Signature" in reply.problem(400, "invalid_request")
    for age in [400, -400]:
        assert "5 minutes" in send(age=age).problem(400, "invalid_request")


@pytest.mark.parametrize("amount, cause", [("0.49", "0.50"), ("-5", "0.50"), ("5.001", "decimal")])
def test_an_amount_that_no_card_can_pay_is_refused(server, stripe, amount, cause):
    assert cause in server.tenant().post("checkouts", {"amount": amount}).problem(400, "invalid_request")
    assert stripe.all("sessions") == []


def test_without_stripe_the_operator_records_payments(cli, start_server):
    server = start_server(calendar.clock_at("2027-01-20T00:00:00Z"), due_after="1d", suspend_after="1d")
    tenant = server.tenant(server.plan("postpaid", "2.50"))
    assert "operator records" in cli.acting_as(tenant).fails("payments", "top-up", "5")
    tenant.spend(4)
    server.restart_at("2027-02-02T00:00:00Z")
    server.restart_at("2027-02-05T00:00:00Z")
    assert "pa" in tenant.get("endpoints").problem(403, "tenant_suspended")

    cli.acting_as(server.operator).ok("payments", "record", tenant.name, "10.00", "--note", "bank transfer")

    assert tenant.items("invoices")[0]["unpaid"] == "0.00"
    assert "bank transfer" in cli.acting_as(tenant).ok("payments")
    assert (tenant.spend(1), server.differences()) == ([200], [])
