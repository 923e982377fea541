"""Plans as the operator writes them, and the meters that they price."""

from decimal import Decimal

import pytest

from support import calendar, encoders, models, procfs
from support.tensors import request
from support.waiting import until

ROW, GIB = request([[1, 2]]), 1 << 30


def test_the_manuals_examples_of_qps_prices(cli, start_server):
    server = start_server(calendar.clock_at("2027-03-15T00:00:00Z"))
    for command in [
        "reserved --reserved-qps 10 --qps-hourly 0.02 --qps-excess 0.00002",
        "peak --daily-peak 0.15",
        "p95 --percentile 20",
        "secret --private",
    ]:
        cli.acting_as(server.operator).ok("plans", "create", *command.split(), "--payment", "postpaid")

    estimates = cli.acting_as(server.tenant()).json("estimate", "--qps", "5", "--qps", "50@1h")["items"]

    assert [(it["plan"], it["total"]) for it in estimates] == [
        ("p95", "100.00"),
        ("standard", "178.20"),
        ("peak", "225.00"),
        ("reserved", "230.40"),
    ]


def test_tiers_from_the_command_line_price_as_the_manual_says(cli, server):
    operator = cli.acting_as(server.operator)
    for tiering in ["graduated", "volume"]:
        terms = [f"--{tiering}", "requests=1000:0.01,0.005", "--free", "requests=500", "--monthly-fee", "9"]
        operator.ok("plans", "create", tiering, "--payment", "postpaid", *terms)

    totals = {
        it["plan"]: it["total"] for it in operator.json("estimate", "--usage", "requests=3500")["items"]
    }

    assert (totals["graduated"], totals["volume"]) == ("29.00", "24.00")


def test_a_new_version_prices_what_follows_and_moves_the_limits(cli, server):
    operator, terms = cli.acting_as(server.operator), ["versioned", "--payment", "postpaid"]
    operator.ok("plans", "create", *terms, "--price", "requests=0.01", "--max-endpoints", "1")
    tenant = server.tenant("versioned")
    tenant.spend(3)
    tenant.try_deploy("second", models.scale(1)).problem(403, "quota_exceeded")

    operator.ok("plans", "revise", *terms, "--price", "requests=1", "--max-endpoints", "2")

    tenant.spend(2)
    tenant.deploy("second", models.scale(1))
    server.settle()
    assert tenant.usage() == (5, Decimal("2.03"))
    assert [it["version"] for it in operator.json("plans", "versions", "versioned")["items"]] == [2, 1]


def tiers(*ends):
    return [{"from": start, "up_to": end, "unit_price": "1"} for start, end in ends]


@pytest.mark.parametrize(
    "price, cause",
    [
        ({"unit_price": "-0.01"}, "from 0"),
        ({"unit_price": "0.0000000000001"}, "12"),
        ({"meter": "bananas", "unit_price": "1"}, "unknown meter 'bananas'"),
        ({"gpu_type": "h100", "unit_price": "1"}, "no GPU type"),
        ({"graduated": tiers((0, 100), (200, None))}, "gap between 100 and 200"),
        ({"graduated": tiers((0, 100), (50, None))}, "overlap"),
        ({"graduated": tiers((None, 100))}, "gap above 100"),
        ({"graduated": tiers((None, 100), (None, 100), (None, None))}, "must rise"),
        ({"graduated": []}, "from 1 to 20"),
        ({"volume": tiers((None, None))}, "postpaid"),
        ({}, "needs one of"),
    ],
)
def test_a_doubtful_price_is_refused_with_its_cause(server, price, cause):
    plan = {"name": "doubtful", "payment": "prepaid", "prices": [{"meter": "requests", **price}]}

    assert cause in server.operator.post("operator/plans", plan).problem(400, "invalid_request")


def test_a_heavy_model_in_a_shared_worker_pays_for_its_engine_time(server):
    tenant = server.tenant(server.plan("postpaid", "0", inference_seconds="1"))
    tenant.deploy("encoder", encoders.tiny())
    tenant.embed("encoder", "a goose").expect()
    tenant.spend(1)

    server.settle()

    lines = tenant.get("usage?group_by=endpoint").expect()["items"]
    timed = {line["endpoint"]: line for line in lines if line["meter"] == "inference_seconds"}
    assert timed.keys() == {"double", "encoder"}
    assert all(Decimal(line["amount"]) == Decimal(line["quantity"]) > 0 for line in timed.values())


def test_a_worker_of_its_own_is_billed_by_the_second_and_stops_with_the_credit(server):
    # Each second costs 0.01 for half a core and 0.01 for 2 GiB.
    tenant = server.prepaid_tenant("100", price="0", cpu_hours="72", memory_gib_hours="18")
    tenant.deploy("own", models.scale(1), cpu=0.5, memory_bytes=2 * GIB, min_replicas=1)
    tenant.infer("own", ROW).expect()
    until(lambda: tenant.balance() < 100, "time is billed")

    tenant.update(account={"operator_cap": "0.01"})

    until(lambda: not procfs.alive(tenant.worker), "the worker has been stopped")
    assert "cap" in tenant.infer("own", ROW).error(402)
    meters, spent = tenant.meters(), 100 - tenant.balance()
    assert meters.keys() == {"requests", "cpu_hours", "memory_gib_hours"}
    assert spent % Decimal("0.02") == 0 and round(meters["cpu_hours"] * 144, 2) == spent
    assert tenant.meters() == meters

    tenant.update(account={"operator_cap": None})
    until(lambda: tenant.get("endpoints/own").expect()["ready_replicas"] == 1, "it has come back")
    tenant.delete("endpoints/own").expect(204)


def test_storage_is_billed_until_the_model_is_deleted(start_server):
    server = start_server(calendar.clock_at("2027-04-01T00:00:00Z"))
    tenant = server.tenant(server.plan("postpaid", "0", storage_gib_months="1024"))
    tenant.upload("small", models.scale(1)).expect(201)

    server.restart_at("2027-04-16T00:00:00Z")
    tenant.delete("models/small").expect(204)
    server.restart_at("2027-05-02T00:00:00Z")

    # A MiB for half of April.
    assert [it["total"] for it in tenant.items("invoices")] == ["0.50"]
    assert tenant.account()["spent"] == "0.00"


def test_promotional_credit_is_spent_first_and_what_is_left_expires(cli, start_server):
    server = start_server(calendar.clock_at("2037-04-01T00:00:00Z"))
    tenant = server.prepaid_tenant("5.00", price="1.00")
    cli.acting_as(server.operator).ok("tenants", "credit", tenant.name, "3", "--expires", "2037-04-10")
    tenant.spend(2)

    server.restart_at("2037-04-10T00:00:01Z")

    assert (tenant.balance(), tenant.items("ledger")[0]["kind"]) == (5, "expiry")


def test_the_command_line_refuses_a_negative_amount_with_its_cause(cli, server, tenant):
    assert "above 0" in cli.acting_as(server.operator).fails("tenants", "credit", tenant.name, "-5")
