"""One January of one tenant, on a host east of UTC, as its invoice shows it in every form."""

import csv
import io
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal

import pytest

from support import calendar, models
from support.cli import Cli
from support.server import Server
from support.tensors import request

NAME, ADDRESS = "=Société Générale 北京鸿雁科技", "Łódź, Ærø\n上海市浦东新区"
NUMBER, JANUARY = "INV-000001", "from=2027-01-01T00:00:00Z&to=2027-02-01T00:00:00Z"
TIERS = [{"up_to": 3, "unit_price": "1.005"}, {"unit_price": "0.50"}]


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def acme(request, executable, new_database, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"), **calendar.clock_at("2027-01-22T00:00:00Z"))
    with Server(cli, database_url=new_database(request.param), invoice_issuer="Gänse AG\nZürich") as server:
        yield january(server)


def january(server):
    plan = server.plan_with(monthly_fee="3.10", prices=[{"meter": "requests", "free": 2, "graduated": TIERS}])
    acme = server.tenant(plan, name="acme")
    acme.update(account={"tax_percent": "7.25"})
    acme.patch("account", {"billing_name": NAME, "address": ADDRESS}).expect()
    acme.credit("2.00")
    acme.deploy("search", models.scale(1), labels={"team": "=1+1"})
    acme.spend(4)

    # It is February on the host by then.
    server.restart_at("2027-01-31T23:00:00Z")
    web = acme.new_key("web")
    for _ in range(4):
        web.infer("search", request([[1, 2]])).expect()
    server.restart_at("2027-02-01T05:00:00Z")
    assert acme.items("invoices") == []
    acme.spend(1)
    server.restart_at("2027-02-01T06:00:01Z")
    return acme


def rows(reply):
    assert reply.headers["Content-Type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"))))


def test_an_invoice_has_the_prorated_fee_the_allowance_the_tiers_and_the_tax(acme):
    invoice = acme.get(f"invoices/{NUMBER}").expect()

    assert [line["amount"] for line in invoice["lines"]] == ["1.00", "0.00", "3.02", "1.50"]
    assert [line["quantity"] for line in invoice["lines"][1:]] == ["2", "3", "3"]
    sums = [invoice[name] for name in ["subtotal", "tax", "total", "credit_applied", "amount_due"]]
    assert sums == ["5.52", "0.40", "5.92", "2.00", "3.92"]
    assert (invoice["month"], invoice["billing_name"], invoice["address"]) == ("2027-01", NAME, ADDRESS)


def test_the_pdf_has_every_name_in_a_font_that_can_show_it(cli, acme):
    cli.acting_as(acme).ok("invoices", "download", NUMBER)

    def poppler(*command):
        return subprocess.run(command, cwd=cli.folder, check=True, capture_output=True, text=True).stdout

    text = poppler("pdftotext", "-layout", f"{NUMBER}.pdf", "-")
    assert all(part in text for part in [NAME, *ADDRESS.splitlines(), "Gänse AG", NUMBER, "3.92"]), text
    assert any("DejaVu" not in line for line in poppler("pdffonts", f"{NUMBER}.pdf").splitlines()[2:])
    assert "no installed font" not in acme.server.log


def test_the_csv_adds_up_and_keeps_a_formula_as_text(acme):
    lines = rows(acme.get(f"invoices/{NUMBER}/file?format=csv"))

    assert sum(Decimal(line["amount"]) for line in lines) == Decimal("5.92")
    assert {line["billing_name"] for line in lines} == {f"'{NAME}"}


def test_every_line_is_traced_to_its_days_and_endpoints(cli, acme):
    for line in acme.get(f"invoices/{NUMBER}").expect()["lines"]:
        trace = cli.acting_as(acme).json("invoices", "trace", NUMBER, line["line"])["items"]

        assert sum(Decimal(row["amount"]) for row in trace) == Decimal(line["amount"])
        behind = [(row["day"], row["endpoint"]) for row in trace]
        if line["item"] == "requests":
            assert behind == [("2027-01-22", "double"), ("2027-01-31", "search")]
        else:
            assert behind == [(f"2027-01-{day}", None) for day in range(22, 32)]
    acme.get(f"invoices/{NUMBER}/lines/5").problem(404, "not_found")


def test_usage_is_grouped_and_exported(cli, acme):
    exported = rows(acme.get(f"usage/export?{JANUARY}&group_by=day,endpoint,key,label:team"))

    calls = [list(row.values()) for row in exported if row["meter"] == "requests"]
    assert calls == [
        ["2027-01-22", "double", "owner", "", "requests", "", "USD", "4", "2.2575"],
        ["2027-01-31", "search", "web", "'=1+1", "requests", "", "USD", "4", "2.2575"],
    ]
    shown = cli.acting_as(acme).ok("usage", "--from", "2027-01-01", "--by", "label:team")
    assert "team==1+1" in shown
    assert "endpoint" in acme.get("usage?group_by=colour").problem(400, "invalid_request")


def test_revenue_and_an_estimate_of_last_month_agree_with_the_invoice(cli, acme):
    revenue = cli.acting_as(acme.server.operator).json("billing", "revenue", "--month", "2027-01")["items"]
    estimates = {it["plan"]: it["total"] for it in cli.acting_as(acme).json("estimate")["items"]}

    assert {"tenant": "acme", "item": "requests", "quantity": "8", "amount": "4.515"} in revenue
    # An estimate has the whole month's fee.
    assert estimates == {acme.account()["plan"]: "7.62", "standard": "0.00"}


def test_a_credit_note_corrects_an_invoice_that_stays_as_it_was(cli, acme):
    operator, before = cli.acting_as(acme.server.operator), acme.get(f"invoices/{NUMBER}").expect()
    acme.update(account={"billing_name": "Renamed", "tax_percent": "50"})

    note = operator.json("invoices", "credit", NUMBER, "--amount", "2.00", "--reason", "An outage")

    assert (note["number"], note["corrects"], note["total"]) == ("CN-000001", NUMBER, "-2.14")
    assert acme.get(f"invoices/{NUMBER}").expect() == before | {"unpaid": "1.78"}
    assert "3.52" in operator.fails("invoices", "credit", NUMBER, "--amount", "4", "--reason", "More")
    assert acme.get("invoices/CN-000001/file").body.startswith(b"%PDF")
    assert "Differences: 0" in operator.ok("billing", "verify")


def test_verify_fails_when_a_bucket_has_been_changed(cli, start_server):
    server = start_server(calendar.clock_at("2027-01-22T00:00:00Z"))
    january(server)

    with closing(sqlite3.connect(server.data / "anser.db")) as database, database:
        database.execute("UPDATE usage_buckets SET steps = steps + 1 WHERE product = 'requests'")

    result = cli.acting_as(server.operator).run("billing", "verify")
    assert result.returncode == 1 and f"acme: {NUMBER} has lines of 5.52" in result.stdout, result
