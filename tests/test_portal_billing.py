"""The portal's pages about a tenant's money: the overview, usage, billing and invoices."""

import csv
import re
import subprocess
from datetime import datetime
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from support import calendar, models
from support.api import HOST
from support.browser import PASSWORD, look, sign_in
from support.cli import Cli
from support.drivers import only_on
from support.pages import download, expect_error, field, figure, part, press, try_dialog
from support.receivers import Webhook
from support.server import Server
from support.tenant import Tenant
from support.tensors import request

ROW = request([[1, 2]])
# Ten and a half days are left of the month.
NOW = "2026-11-20T12:00:00Z"
INVOICE = "INV-000001"


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"), **calendar.clock_at("2026-10-30T09:00:00Z"))
    with Server(cli, invoice_issuer="Example Cloud AG\nZürich", outbound_allow=HOST) as server:
        yield server


@pytest.fixture(scope="module")
def acme(server):
    """At 0.50 a call: 6 calls in October, and in November 21 to `churn` and 7 to `ranker`."""
    acme = server.tenant(server.plan("postpaid", "0.50"), name="acme")
    acme.update(account={"tax_percent": "10"})
    acme.patch("account", {"billing_name": "Acme Oy", "address": "Esplanadi 1\nHelsinki"}).expect()
    acme.deploy("churn", models.scale(1), labels={"team": "growth"})
    acme.deploy("ranker", models.scale(2), labels={"team": "search"})
    web = acme.new_key("web")

    def call(churn, ranker):
        for _ in range(churn):
            acme.infer("churn", ROW).expect()
        for _ in range(ranker):
            web.infer("ranker", ROW).expect()

    call(4, 2)
    for day, calls in {14: (9, 2), 17: (7, 4), 19: (5, 1)}.items():
        server.restart_at(f"2026-11-{day}T09:00:00Z")
        call(*calls)
    server.restart_at(NOW)
    return acme


def enter(page, tenant, role, path=""):
    page.clock.set_fixed_time(datetime.fromisoformat(NOW))
    sign_in(page, tenant.server, tenant, role)
    page.goto(f"{tenant.server.url}/t/{tenant.name}{path}")


def expect_refusal(page, label, value, words):
    expect_error(control := field(page.get_by_role("dialog"), label), words)
    expect(control).to_have_value(value)


def expect_rows(page, table, *rows):
    """Each row is a list of words that it has, in order."""
    found = page.get_by_role("table", name=table, exact=True).locator("tbody tr")
    expect(found).to_have_text([re.compile(".*".join(map(re.escape, row))) for row in rows])


def test_a_newcomer_signs_up_pays_by_card_and_follows_the_first_steps(page, start_server, stripe):
    server = start_server(sign_up="open", **stripe.settings)
    stripe.follow(server)
    stand_in = f"{server.url}/api/v1/checkouts/done"
    checkouts = []

    def stay_on_loopback(route):
        """The fake has no page to pay on, so the browser is sent to one of the server's."""
        reply = route.fetch()
        if reply.ok:
            checkouts.append(reply.json()["url"])
        route.fulfill(response=reply, json=reply.json() | ({"url": stand_in} if reply.ok else {}))

    page.route("**/api/v1/checkouts", stay_on_loopback)
    page.goto(f"{server.url}/sign-up")
    page.get_by_label("Email").fill("owner@example.com")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    press(page, "Create account")
    page.get_by_label("Tenant name").fill("startup")
    press(page, "Create tenant")
    steps = part(page, "First steps")
    expect(steps).to_contain_text("0 of 4 done")
    expect(figure(page, "Forecast for the month")).to_contain_text("It needs 3 whole days")
    look(page, "overview-new")

    steps.get_by_role("link", name="Add credit").click()
    try_dialog(page, "Continue to Stripe", {"Amount": "0.10"})
    expect_refusal(page, "Amount", "0.10", "A card can be charged from 0.50")
    look(page, "add-credit")
    try_dialog(page, "Continue to Stripe", {"Amount": "25"})
    page.wait_for_url(stand_in)
    (session,) = stripe.all("sessions")
    page.goto(session["success_url"])
    expect(page.get_by_text("Stripe has not confirmed the payment of $25.00")).to_be_visible()
    expect(figure(page, "Balance")).to_contain_text("$0.00")
    stripe.fill_in(*checkouts)
    expect(page.get_by_text("Your payment of $25.00 has been added")).to_be_visible()
    expect(figure(page, "Balance")).to_contain_text("$25.00")
    expect(part(page, "Card")).to_contain_text("ending in 4242")

    press(page, "Turn on")
    try_dialog(page, "Save", {"When the balance is under": "30", "Charge the card": "20"})
    expect(figure(page, "Balance")).to_contain_text("$45.00")
    promotion = {"amount": "5", "expires_at": "2099-01-01T12:00:00Z"}
    server.operator.post("operator/tenants/startup/credits", promotion).expect(201)
    page.reload()
    expect_rows(page, "Promotions", ["2099", "$5.00"])
    expect_rows(
        page, "Payments", ["Automatic top-up", "Succeeded", "$20.00"], ["Top-up", "Succeeded", "$25.00"]
    )
    look(page, "billing")
    press(part(page, "Card"), "Remove")
    press(page.get_by_role("dialog"), "Remove")
    expect(part(page, "Automatic top-up")).to_contain_text("It needs a saved card")

    page.get_by_role("link", name="Overview").click()
    expect(steps).to_contain_text("1 of 4 done")
    headers = {"Origin": server.url, "Anser-Tenant": "startup"}
    key = page.request.post(f"{server.url}/api/v1/keys", data={"name": "web"}, headers=headers).json()[
        "api_key"
    ]
    developer = Tenant(server, "startup", key)
    developer.deploy("churn", models.scale(1))
    page.reload()
    expect(steps).to_contain_text("3 of 4 done")
    expect(steps.get_by_role("link")).to_have_text(["Make a call"])
    developer.infer("churn", ROW).expect()
    expect(steps).to_have_count(0)
    expect(figure(page, "Spent this month")).to_contain_text("$0.00001")


def test_usage_by_month_and_by_each_grouping(page, acme):
    enter(page, acme, "billing", "/usage")
    expect(figure(page, "Total")).to_contain_text("$14.00")
    expect(page.get_by_role("row", name="Requests 28 requests $14.00")).to_be_visible()

    page.get_by_label("Group by").select_option("endpoint")
    expect(page.get_by_role("row", name="churn Requests 21 requests $10.50")).to_be_visible()
    # Two endpoints on each of three days.
    expect(bars := page.get_by_role("img", name="Cost of each day").locator(".bars rect")).to_have_count(6)
    bars.first.hover(force=True)
    expect(page.get_by_text(re.compile(r"^churn: \$\d"))).to_be_visible()
    look(page, "usage")
    with open(download(page, "Export CSV").path(), encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["meter"] == "requests"]
    assert [(row["day"], Decimal(row["amount"])) for row in rows if row["endpoint"] == "ranker"] == [
        ("2026-11-14", 1),
        ("2026-11-17", 2),
        ("2026-11-19", Decimal("0.5")),
    ]

    page.get_by_label("Group by").select_option("key")
    expect(page.get_by_role("row", name="web Requests 7 requests $3.50")).to_be_visible()
    page.get_by_label("Group by").select_option("label")
    page.get_by_label("Name of the label").fill("team")
    expect(page.get_by_role("row", name="growth Requests 21 requests $10.50")).to_be_visible()
    page.get_by_label("Month", exact=True).select_option("2026-10")
    page.reload()
    expect(page.get_by_role("row", name="search Requests 2 requests $1.00")).to_be_visible()
    page.get_by_label("Month", exact=True).select_option("2026-09")
    expect(page.get_by_text("Nothing was used in September 2026")).to_be_visible()


def test_the_overview_shows_each_role_only_what_it_may_read(new_page, acme):
    refused = []

    def overview(role):
        page = new_page()
        page.on("response", lambda reply: reply.status == 403 and refused.append(reply.url))
        enter(page, acme, role)
        return page

    page = overview("billing")
    expect(figure(page, "Spent this month")).to_contain_text("$14.00")
    # 14.00 in the last 7 days is 2.00 a day.
    expect(figure(page, "Forecast for the month")).to_contain_text("$35.00")
    expect(figure(page, "Forecast for the month")).to_contain_text("last 7 days, $2.00 a day")
    expect(part(page, "Running")).to_have_count(0)
    look(page, "overview-billing")

    page = overview("developer")
    expect_rows(page, "What is running", ["churn", "Endpoint"], ["ranker", "Endpoint"])
    expect(part(page, "First steps").get_by_role("listitem")).to_contain_text(
        ["Deploy a model", "Make a call"]
    )
    expect(page.get_by_role("main")).not_to_contain_text("$")
    look(page, "overview-developer")
    press(page, "Hide")
    expect(part(page, "First steps")).to_have_count(0)
    assert refused == []


def test_an_invoice_its_credit_note_and_its_files(page, server, acme):
    note = {"amount": "1.00", "reason": "Outage on 30 October"}
    server.operator.post(f"operator/invoices/{INVOICE}/credit-notes", note).expect(201)
    enter(page, acme, "billing", "/invoices")
    expect_rows(page, "Invoices", ["CN-000001", "Credit note", "-$1.10"], [INVOICE, "Open", "$3.30", "$2.20"])
    look(page, "invoices")

    page.get_by_role("link", name=INVOICE).click()
    expect(figure(page, "Tax at 10%")).to_contain_text("$0.30")
    expect_rows(page, "Credit notes", ["CN-000001", "Outage on 30 October", "-$1.10"])
    look(page, "invoice")
    pdf = download(page, f"Download {INVOICE} as PDF")
    text = subprocess.run(["pdftotext", pdf.path(), "-"], check=True, capture_output=True, text=True).stdout
    assert pdf.suggested_filename == f"{INVOICE}.pdf"
    assert all(words in text for words in [INVOICE, "Acme Oy", "3.30"]), text
    sheet = download(page, f"Download {INVOICE} as CSV").path().read_bytes()
    assert sheet == acme.get(f"invoices/{INVOICE}/file?format=csv").body

    press(page.get_by_role("row", name="Requests"), "By day")
    expect_rows(page, "Days", ["Oct 30", "churn", "$2.00"], ["Oct 30", "ranker", "$1.00"])
    look(page, "invoice-line")
    press(page, "Close")
    page.get_by_role("link", name="Pay", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("This server takes no cards")
    press(page, "Done")
    server.operator.post("operator/tenants/acme/payments", {"amount": "2.20"}).expect(201)
    page.get_by_role("tab", name="Ledger").click()
    expect(page.get_by_role("row", name="Payment")).to_contain_text("+$2.20")
    expect(page.get_by_role("row", name="Tax INV-000001")).to_contain_text("-$0.30")
    look(page, "ledger")
    page.get_by_role("link", name="See the invoices").click()
    expect(page.get_by_role("row", name=INVOICE)).to_contain_text("Paid")


def test_the_plan_caps_alerts_and_address(page, server, acme):
    tiers = [{"up_to": 1000, "unit_price": "0.01"}, {"unit_price": "0.005"}]
    prices = [
        {"meter": "requests", "free": 2, "graduated": tiers},
        {"meter": "gpu_hours", "unit_price": "2"},
        {"meter": "gpu_hours", "gpu_type": "h100", "unit_price": "3.50"},
    ]
    tenant = server.tenant(server.plan_with(prices=prices, private=True))
    tenant.new_key("web")
    tenant.spend(5)
    enter(page, tenant, "billing", "/billing?tab=plan")
    expect(page.get_by_role("row", name="Requests")).to_contain_text("$10.00 per 1,000 requests, up to 1,000")
    expect(page.get_by_role("row", name="h100")).to_contain_text("$3.50 per GPU-hour")
    look(page, "plan")

    page.get_by_role("tab", name="Caps").click()
    press(page, "Set a cap")
    try_dialog(page, "Save", {"Cap": "12,50"})
    expect_refusal(page, "Cap", "12,50", "Enter an amount")
    try_dialog(page, "Save", {"Cap": "2000000000000"})
    expect_refusal(page, "Cap", "2000000000000", "A cap must be from 0")
    try_dialog(page, "Save", {"Cap": "0.03"})
    expect(page.get_by_text("have reached the cap of $0.03")).to_be_visible()
    assert tenant.spend(1) == [402]
    press(page, "Cap a key")
    try_dialog(page, "Save", {"Key": "wbe", "Monthly cap": "5"})
    expect_refusal(page, "Key", "wbe", "no key named")
    try_dialog(page, "Save", {"Key": "web"})
    expect_rows(page, "Caps on keys", ["web", "0%", "$0.00", "$5.00"])
    look(page, "caps")
    press(part(page, "Monthly cap"), "Lift")
    press(page.get_by_role("dialog"), "Lift")
    expect(page.get_by_role("button", name="Set a cap")).to_be_visible()
    assert tenant.spend(1) == [200]

    page.get_by_role("tab", name="Alerts").click()
    press(part(page, "When to alert"), "Change")
    try_dialog(page, "Save", {"A month's charges pass": "1,500"})
    expect_refusal(page, "A month's charges pass", "1,500", "Enter amounts")
    try_dialog(page, "Save", {"A month's charges pass": "100, 1500"})
    expect(part(page, "When to alert")).to_contain_text("$100.00, $1,500.00")
    with Webhook() as webhook:
        press(part(page, "Where alerts go"), "Change")
        try_dialog(page, "Save", {"Webhook": "not an address"})
        expect_refusal(page, "Webhook", "not an address", "http")
        try_dialog(page, "Save", {"Webhook": webhook.url})
        expect(page.get_by_test_id("secret")).to_contain_text("whsec_")
        press(page, "Done")
        press(page, "Send a test")
        expect_rows(page, "Deliveries", ["test", "Webhook", "Delivered"])
        assert len(webhook.received) == 1
    look(page, "alerts")

    page.get_by_role("tab", name="Address").click()
    page.get_by_role("textbox", name="Name").fill("<b>Łódź</b> & Co")
    page.get_by_role("textbox", name="Address").fill("Piotrkowska 1\nŁódź")
    press(page, "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert [tenant.account()[name] for name in ["billing_name", "address"]] == [
        "<b>Łódź</b> & Co",
        "Piotrkowska 1\nŁódź",
    ]
    look(page, "address")


@only_on("sandbox")
def test_a_form_quotes_the_price_of_what_it_would_start(page, cloud, new_user):
    tiers = [{"up_to": 100, "unit_price": "0.04"}, {"unit_price": "0.01"}]
    prices = [
        {"meter": "cpu_hours", "free": 10, "graduated": tiers},
        {"meter": "memory_gib_hours", "unit_price": "0.005"},
        {"meter": "gpu_hours", "unit_price": "2"},
        {"meter": "gpu_hours", "gpu_type": "pretend", "unit_price": "3.50"},
    ]
    enter(
        page, new_user(cloud.plan_with(prices=prices, preemptible_discount_percent=60)), "developer", "/jobs"
    )
    page.get_by_role("link", name="Run a job").first.click()
    page.get_by_label("Cores", exact=True).fill("4")
    page.get_by_label("Memory", exact=True).fill("16 GiB")
    page.get_by_label("GPU type").select_option("pretend")
    page.get_by_label("GPUs", exact=True).fill("0.5")

    # 4 * 0.04 + 16 * 0.005 + 0.5 * 3.50
    expect(figure(page, "Price")).to_contain_text("$1.99 per hour")
    expect(figure(page, "Price")).to_contain_text("The first 10 core-hours of each month are free.")
    expect(figure(page, "Price")).to_contain_text("The price changes after 100 paid core-hours")
    page.get_by_label("Preemptible").check()
    expect(figure(page, "Price")).to_contain_text("$0.796 per hour")
