"""Every answered request is on the bill, exactly, and prepaid credit is a hard limit."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from support import models
from support.api import Client
from support.tenant import Tenant
from support.tensors import request

ROW = request([[1, 2]])


def call(tenant, times):
    return [tenant.infer("double", ROW).status for _ in range(times)]


def test_the_documented_calls_take_a_tenant_from_plan_to_bill(start_server, database_url):
    server = start_server(database_url=database_url)
    operator = server.operator
    assert Client(server).get("/healthz").status == 200
    prices = [{"meter": "requests", "unit_price": "0.01"}]
    operator.post("operator/plans", {"name": "metered", "payment": "prepaid", "prices": prices}).expect(201)
    created = operator.post("operator/tenants", {"name": "acme", "plan": "metered"}).expect(201)
    operator.post("operator/tenants/acme/credits", {"amount": "10.00"}).expect(201)
    acme = Tenant(server, "acme", created["api_key"])
    acme.deploy("double", models.scale(2))

    assert call(acme, 100) == [200] * 100

    server.settle()
    assert acme.get("balance").expect() == {"currency": "USD", "amount": "9.00"}
    usage = acme.get("usage").expect()
    assert usage["items"][0] == {"meter": "requests", "quantity": "100", "amount": "1.00"}
    assert usage["total"] == "1.00"
    assert operator.get("operator/tenants/acme/usage").expect() == usage
    assert operator.get("operator/tenants/acme").expect()["balance"] == "9.00"


def test_case_19_a_dollar_buys_exactly_100_of_500_simultaneous_calls(start_server, database_url):
    tenant = start_server(database_url=database_url).prepaid_tenant("1.00", price="0.01")
    tenant.deploy("double", models.scale(2))

    # No call can finish, so all 500 compete for the credit.
    replies = tenant.infer_together("double", [ROW] * 500)

    assert Counter(reply.status for reply in replies) == {200: 100, 402: 400}
    assert (tenant.billed(), tenant.balance()) == (100, 0)


def test_a_prepaid_tenant_gets_402_at_zero_and_is_served_once_credited(server):
    tenant = server.tenant(server.plan("prepaid", "0.01"))
    tenant.deploy("double", models.scale(2))
    assert "credit" in tenant.infer("double", ROW).error(402)

    tenant.credit("0.025")
    assert call(tenant, 3) == [200, 200, 402]
    tenant.credit("0.005")
    assert call(tenant, 2) == [200, 402]

    assert (tenant.billed(), tenant.balance()) == (3, 0)


def test_a_failed_request_gives_its_credit_back(server):
    tenant = server.prepaid_tenant("0.01")
    tenant.deploy("table", models.lookup())

    statuses = [tenant.infer("table", request([index], "INT64")).status for index in [999, 999, 1, 1]]

    assert statuses == [400, 400, 200, 402]


def test_the_default_plan_is_postpaid_and_the_balance_goes_below_zero(server, tenant):
    standard = server.operator.get("operator/plans/standard").expect()
    tenant.deploy("double", models.scale(2))

    assert call(tenant, 3) == [200] * 3

    assert server.operator.get(f"operator/tenants/{tenant.name}").expect()["plan"] == "standard"
    assert tenant.billed() == 3
    assert tenant.balance() == -3 * Decimal(standard["prices"][0]["unit_price"]) < 0


def test_a_meter_with_no_price_is_counted_but_free(server):
    server.operator.post("operator/plans", {"name": "free", "payment": "prepaid"}).expect(201)
    tenant = server.tenant("free")
    tenant.deploy("double", models.scale(2))

    assert call(tenant, 2) == [200] * 2

    assert (tenant.billed(), tenant.balance()) == (2, 0)


def test_amounts_are_exact_to_twelve_places_beyond_64_bits(start_server, database_url):
    server = start_server(database_url=database_url)
    tenant = server.prepaid_tenant("999999999999.000000000005", price="0.000000000001")
    tenant.deploy("double", models.scale(2))

    assert call(tenant, 3) == [200] * 3

    server.settle()
    assert tenant.get("balance").expect()["amount"] == "999999999999.000000000002"
    assert tenant.get("usage").expect()["items"][0]["amount"] == "0.000000000003"


def test_a_new_plan_prices_only_the_requests_that_follow(server):
    tenant = server.tenant(server.plan("postpaid", "0.01"))
    tenant.deploy("double", models.scale(2))
    call(tenant, 3)

    tenant.update(plan=server.plan("postpaid", "0.20"))
    call(tenant, 2)

    server.settle()
    assert tenant.usage() == (5, Decimal("0.43"))


def test_usage_covers_the_period_asked_for(tenant):
    tenant.deploy("double", models.scale(2))
    now = datetime.now(UTC)
    call(tenant, 2)
    tenant.server.settle()

    def between(first_hour, last_hour):
        start, end = (f"{now + timedelta(hours=hours):%FT%TZ}" for hours in (first_hour, last_hour))
        return tenant.get(f"usage?from={start}&to={end}")

    periods = [(-2, -1), (-1, 1), (1, 2)]
    assert [between(*period).expect()["items"][0]["quantity"] for period in periods] == ["0", "2", "0"]
    between(1, -1).problem(400, "invalid_request")
    tenant.get("usage?from=yesterday").problem(400, "invalid_request")


def test_the_ledger_adds_up_to_the_balance_after_a_clean_stop(start_server):
    server = start_server()
    tenant = server.prepaid_tenant("5.00")
    credit = {"amount": "0.50", "note": "goodwill"}
    server.operator.post(f"operator/tenants/{tenant.name}/credits", credit).expect(201)
    tenant.deploy("double", models.scale(2))
    call(tenant, 7)

    # Usage reaches the ledger once an hour, and when the server stops.
    server.stop()
    server.start()

    accounts, ledger = Counter(), tenant.items("ledger")
    for transfer in ledger:
        accounts[transfer["debit"]] -= Decimal(transfer["amount"])
        accounts[transfer["credit"]] += Decimal(transfer["amount"])
    assert accounts == {"funding": Decimal("-5.50"), "tenant": Decimal("5.43"), "revenue": Decimal("0.07")}
    assert tenant.balance() == accounts["tenant"]
    assert "goodwill" in [transfer["note"] for transfer in ledger]


@pytest.mark.parametrize("amount", ["0", "-1.00", "1,50", "1e3", "", "0.0000000000001", "9" * 40, 10.5])
def test_a_doubtful_credit_is_refused(server, tenant, amount):
    reply = server.operator.post(f"operator/tenants/{tenant.name}/credits", {"amount": amount})

    reply.problem(400, "invalid_request")
    assert tenant.balance() == 0


@pytest.mark.parametrize(
    "prices",
    [
        [("requests", "-0.01")],
        [("requests", "free")],
        [("bananas", "1")],
        [("requests", "1"), ("requests", "2")],
    ],
    ids=["negative", "not a number", "unknown meter", "priced twice"],
)
def test_a_plan_with_a_doubtful_price_is_refused(server, prices):
    prices = [{"meter": meter, "unit_price": price} for meter, price in prices]

    reply = server.operator.post(
        "operator/plans", {"name": "doubtful", "payment": "prepaid", "prices": prices}
    )

    reply.problem(400, "invalid_request")
    server.operator.get("operator/plans/doubtful").problem(404, "not_found")
