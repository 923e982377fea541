"""The operator's pages of the portal."""

import hashlib
import json
import re
import sqlite3
import struct
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from support import calendar
from support.api import Client
from support.browser import look, sign_in, sign_in_as_operator
from support.cli import Cli
from support.drivers import Sandbox
from support.pages import (
    button,
    download,
    expect_error,
    field,
    figure,
    fill,
    press,
    row,
    submit_dialog,
    take_secret,
)
from support.waiting import until
from support.workloads import HOLD, new_volume, submit

AREAS = ["", "tenants", "plans", "revenue", "machines", "hosts", "gateways", "queue", "users", "audit"]
GIB = 1 << 30


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    with Sandbox(Cli(executable, tmp_path_factory.mktemp("server"))) as server:
        yield server


def enter(page, server, path):
    email = sign_in_as_operator(page, server)
    page.goto(f"{server.url}/operator/{path}")
    return email


def terms(server, name):
    plan = server.operator.get(f"operator/plans/{name}").expect()
    return {part: value for part, value in plan.items() if part != "created_at"}


def test_a_plan_has_exactly_the_prices_that_were_typed(page, server):
    enter(page, server, "plans")
    press(page, "Create plan", "link")
    fill(page, {"Name": "standard", "Monthly fee": "9", "Preemptible discount": "40"})
    fill(page, {"Requests per second": "500", "GPUs at once": "1.5", "Models and indexes": "20 GiB"})
    fill(page, {"Tokens per minute": "60000"})
    field(page, "Payment").select_option("prepaid")
    requests, tokens, gpus = (figure(page, f"Price {number}") for number in (1, 2, 3))
    field(requests, "Pricing").select_option("graduated")
    press(requests, "Add tier")
    press(requests, "Add tier")
    fill(requests, {"Tier 1 up to": "1000", "Tier 2 up to": "900", "Free each month": "500"})
    fill(requests, {"Tier 1 price": "0.01", "Tier 2 price": "0.005", "Tier 3 price": "0.000000000001"})
    press(page, "Add price")
    field(tokens, "Meter").select_option("Output tokens")
    field(tokens, "Pricing").select_option("volume")
    press(tokens, "Add tier")
    fill(tokens, {"Tier 1 up to": "1000000", "Tier 1 price": "0.00002", "Tier 2 price": "0.00001"})
    press(page, "Add price")
    field(gpus, "Meter").select_option("gpu_hours")
    fill(gpus, {"GPU type": "h100", "Unit price": "3,50"})
    field(page, "Form").select_option("reserved")
    fill(page, {"Price of a QPS": "0.02", "Reserved QPS": "10", "Price of an excess request": "0.00002"})

    press(page, "Create plan")
    expect_error(field(gpus, "Unit price"), "Enter an amount")
    expect(field(gpus, "Unit price")).to_have_value("3,50")
    expect_error(field(requests, "Tier 2 up to"), "more than 1,000")
    expect_error(field(tokens, "Pricing"), "needs a postpaid plan")
    look(page, "operator-plan-form")

    fill(gpus, {"Unit price": "3.50"})
    fill(requests, {"Tier 2 up to": "5000"})
    field(page, "Payment").select_option("postpaid")
    press(page, "Create plan")
    expect_error(field(page, "Name"), "standard")
    fill(page, {"Name": "team"})
    press(page, "Create plan")
    expect(page.get_by_text("$0.000000000001 above 5,000")).to_be_visible()
    look(page, "operator-plan")

    def tiers(*pairs):
        return [{"up_to": end, "unit_price": price} for end, price in pairs]

    graduated = tiers((1000, "0.01"), (5000, "0.005"), (None, "0.000000000001"))
    limits = {"requests_per_second": 500, "burst": 500, "gpu": 1.5, "storage_bytes": 20 * GIB}
    limits |= {"tokens_per_minute": 60000}
    assert terms(server, "team") == {
        "name": "team",
        "version": 1,
        "payment": "postpaid",
        "monthly_fee": "9.00",
        "prices": [
            {"meter": "requests", "free": 500, "graduated": graduated},
            {"meter": "output_tokens", "volume": tiers((1000000, "0.00002"), (None, "0.00001"))},
            {"meter": "gpu_hours", "gpu_type": "h100", "unit_price": "3.50"},
        ],
        "qps": {"form": "reserved", "unit_price": "0.02", "reserved": 10, "excess_price": "0.00002"},
        "preemptible_discount_percent": 40,
        "limits": terms(server, "standard")["limits"] | limits,
        "private": False,
    }
    press(page.get_by_role("main"), "Plans", "link")
    expect(row(page, "team")).to_contain_text("$9.00")
    look(page, "operator-plans")


def test_a_revision_keeps_the_rest_and_undoes_nobody_elses(page, server):
    tiers = [{"up_to": 7, "unit_price": "999999.999999999999"}, {"unit_price": "0"}]
    prices = [
        {"meter": "gpu_hours", "unit_price": "2"},
        {"meter": "gpu_hours", "gpu_type": "h100", "free": 3, "graduated": tiers},
        {"meter": "storage_gib_months", "volume": tiers},
    ]
    counts = {"requests_per_second": 50, "burst": 70, "concurrent_requests": 9, "endpoints": 0, "keys": 3}
    sizes = {"storage_bytes": GIB + 1, "memory_bytes": 5_000_000_000, "disk_bytes": 0}
    limits = counts | sizes | {"model_versions": 4, "workloads": 5, "cpu": 0.125, "gpu": 0}
    qps = {"form": "percentile", "unit_price": "20"}
    name = server.plan_with(
        prices=prices, qps=qps, limits=limits, private=True, preemptible_discount_percent=35
    )
    before = terms(server, name)

    enter(page, server, f"plans/{name}/revise")
    fill(page, {"Monthly fee": "12.50"})
    press(page, "Save new version")
    expect(row(page, "Version 2")).to_contain_text("$12.50")
    assert terms(server, name) == before | {"version": 2, "monthly_fee": "12.50"}
    press(row(page, "Version 1"), "Show")
    expect(page.get_by_role("dialog")).to_contain_text("$999,999.999999999999 up to 7")
    press(page, "Close")

    press(page, "Revise", "link")
    fill(page, {"Monthly fee": "15"})
    theirs = server.operator.put(f"operator/plans/{name}", {"payment": "prepaid"}).expect()
    press(page, "Save new version")
    expect(page.get_by_role("alert")).to_contain_text("Version 3 was made after you opened this form")
    assert server.operator.get(f"operator/plans/{name}").expect() == theirs


def test_a_tenant_is_created_paid_for_limited_and_suspended(page, server):
    plan, path = server.plan("prepaid", "0.25"), "operator/tenants/acme"
    enter(page, server, "tenants")
    press(page, "Create tenant")
    fill(page.get_by_role("dialog"), {"Name": "acme", "Owner's email": "owner@example.com"})
    field(page, "Plan").select_option(plan)
    expect(page.get_by_role("dialog")).to_contain_text("$0.25 each")
    look(page, "operator-tenant-create")
    press(page.get_by_role("dialog"), "Create tenant")
    expect(page.get_by_role("dialog")).to_contain_text("/invitation#")
    look(page, "operator-tenant-key")
    owner = Client(server, take_secret(page))
    assert owner.get("account").expect()["plan"] == plan
    assert [(it["email"], it["role"]) for it in owner.items("invitations")] == [
        ("owner@example.com", "owner")
    ]

    press(page, "Add credit")
    submit_dialog(page, "Add credit", {"Amount": "25", "Note": "<b>Goodwill</b>", "Expires": "2999-01-01"})
    press(page, "Record payment")
    field(page, "Amount").fill("120.005")
    press(page.get_by_role("dialog"), "Record payment")
    expect_error(field(page, "Amount"), "at most 2 decimals")
    submit_dialog(page, "Record payment", {"Amount": "120", "Note": "Bank transfer"})
    press(page, "Payments", "tab")
    for amount, in_all in [("20", "$20.00"), ("0.10", "$20.10")]:
        press(row(page, "Bank transfer"), "Refund")
        submit_dialog(page, "Refund", {"Amount": amount})
        expect(row(page, "Bank transfer")).to_contain_text(f"{in_all} refunded")
    expect(figure(page, "Balance")).to_contain_text("$124.90")
    assert owner.get("balance").expect()["amount"] == "124.90"
    look(page, "operator-tenant-payments")
    press(page, "Ledger", "tab")
    expect(row(page, "<b>Goodwill</b>")).to_contain_text("+$25.00")
    expect(row(page, "-$20.00")).to_contain_text("Refund")
    look(page, "operator-tenant-ledger")

    press(page, "Terms", "tab")
    press(page, "Edit limits")
    limits = server.operator.patch(path, {"limits": {"endpoints": 7}}).expect()["limits"]
    submit_dialog(page, "Save", {"GPUs at once": "2", "Memory at once": "64 GiB"})
    press(page, "Edit cap and tax")
    submit_dialog(page, "Save", {"Monthly cap": "2000", "Tax rate": "7.25", "Name on invoices": "Acme Oy"})
    press(page, "Change plan")
    field(page.get_by_role("dialog"), "Plan").select_option("standard")
    submit_dialog(page, "Change plan")
    press(page, "Suspend")
    submit_dialog(page, "Suspend")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    look(page, "operator-tenant")
    tenant = server.operator.get(path).expect()
    assert (tenant["plan"], tenant["suspended"]) == ("standard", True)
    assert tenant["limits"] == limits | {"gpu": 2, "memory_bytes": 64 * GIB}
    assert (tenant["account"]["operator_cap"], tenant["account"]["tax_percent"]) == ("2000.00", "7.25")

    press(page.get_by_role("main"), "Tenants", "link")
    expect(row(page, "acme")).to_contain_text("Suspended")
    look(page, "operator-tenants")
    field(page, "Go to a tenant").fill("acme")
    page.keyboard.press("Enter")
    press(page, "Resume")
    submit_dialog(page, "Resume")
    assert not server.operator.get(path).expect()["suspended"]


def test_a_tenant_is_exported_suspended_and_deleted(page, server, tenant):
    def exported(started):
        # A link of the server's, and no blob that the page would have had to hold.
        assert started.url.startswith(server.url) and started.suggested_filename == f"{tenant.name}.zip"
        with zipfile.ZipFile(started.path()) as archive:
            assert json.loads(archive.read("tenant.json"))["name"] == tenant.name
            return archive.namelist()

    new_volume(tenant, "data", {"kept": b"kept"})
    enter(page, server, f"tenants/{tenant.name}")
    dialog, main = page.get_by_role("dialog"), page.get_by_role("main")
    expect(button(page, "Delete")).to_be_disabled()
    press(page, "Export")
    look(page, "operator-tenant-export")
    assert "volumes/data.tar" in exported(download(page, "Download"))
    press(page, "Suspend")
    submit_dialog(page, "Suspend")
    press(page, "Export")
    field(page, "Include the files in volumes").uncheck()
    assert "volumes/data.tar" not in exported(download(page, "Download"))

    press(page, "Delete")
    expect(dialog).to_contain_text("ledger, usage, invoices, payments and audit log are kept")
    expect(button(dialog, "Delete")).to_be_disabled()
    look(page, "operator-tenant-delete")
    submit_dialog(page, "Delete", {f"Type {tenant.name} to confirm": tenant.name})

    expect(main.get_by_text("Deleted", exact=True)).to_be_visible()
    expect(main.get_by_role("button")).to_have_text(["Record payment", "Export"])
    expect(main.get_by_role("tab")).to_have_text(["Terms", "Usage", "Invoices", "Payments", "Ledger"])
    look(page, "operator-tenant-deleted")
    assert tenant.get("balance").status == 401
    assert "ledger.jsonl" in exported(download(page, "Export"))
    press(main, "Tenants", "link")
    expect(row(page, tenant.name)).to_contain_text("Deleted")


def test_the_gateway_is_listed_and_the_keys_are_rotated(page, server, tenant):
    holder = Client(server, tenant.post("tokens", {}).expect(201)["token"])
    (gateway,) = server.operator.get("operator/gateways").expect()["items"]
    enter(page, server, "gateways")
    cells = row(page, gateway["name"], "Gateways").get_by_role("cell")
    expect(cells).to_contain_text([gateway["name"], "—", gateway["version"], "Leader"])
    expect(cells.locator("time").first).to_have_attribute("datetime", gateway["started_at"])

    press(page, "Rotate keys")
    submit_dialog(page, "Cancel")
    press(page, "Rotate keys")
    submit_dialog(page, "Rotate")
    expect(page.get_by_text("Rotation 1 is done")).to_be_visible()
    assert holder.get("whoami").status == 200
    look(page, "operator-gateways")

    press(page, "Rotate keys")
    field(page, "End older tokens now").check()
    look(page, "operator-gateways-rotate")
    submit_dialog(page, "Rotate")
    expect(page.get_by_text("Rotation 2 is done")).to_be_visible()
    assert (holder.get("whoami").status, tenant.get("whoami").status) == (401, 200)


def lose_next_reply(page, server, path):
    """The server does the call, and a proxy says that it has timed out, for longer than the client waits."""

    def lose(route):
        assert route.fetch(headers=route.request.headers | {"origin": server.url}).ok
        route.fulfill(status=504, headers={"Retry-After": "3600"})

    page.route(f"**/{path}", lose, times=1)


@pytest.mark.parametrize(("verb", "path"), [("Add credit", "credits"), ("Record payment", "payments")])
def test_money_counts_once_when_its_reply_is_lost(page, server, tenant, verb, path):
    enter(page, server, f"tenants/{tenant.name}")
    dialog = page.get_by_role("dialog")

    def attempt(amount, outcome):
        field(dialog, "Amount").fill(amount)
        press(dialog, verb)
        expect(dialog.get_by_role("alert")).to_contain_text(outcome)

    def lose(amount):
        lose_next_reply(page, server, path)
        attempt(amount, "may have been done")

    press(page, verb)
    lose("1")
    submit_dialog(page, verb)
    assert tenant.balance() == 1

    press(page, verb)
    lose("10")
    attempt("11", "did go through")
    assert tenant.balance() == 11

    lose("100")
    page.reload()
    press(page, verb)
    attempt("100", "did go through")
    assert tenant.balance() == 111
    submit_dialog(page, verb)
    assert tenant.balance() == 211


def test_last_months_revenue_usage_and_invoice(page, start_server):
    now = datetime.now(UTC).replace(hour=12)
    past = (now.replace(day=1) - timedelta(days=1)).replace(day=10)
    server = start_server(calendar.clock_at(past.isoformat()))
    plan = server.plan("postpaid", "12.50")
    acme, globex = server.tenant(plan, name="acme"), server.tenant(plan, name="globex")
    acme.update(account={"tax_percent": "24"})
    assert acme.spend(8) + globex.spend(2) == [200] * 10
    server.restart_at(now.isoformat())
    (invoice,) = acme.items("invoices")

    enter(page, server, "revenue")
    field(page, "Month").select_option(f"{past:%Y-%m}")
    expect(figure(page, "Revenue")).to_contain_text("$125.00")
    expect(row(page, "acme")).to_contain_text("80.0%$100.00")
    expect(row(page, f"{past:%B %Y}")).to_contain_text("$125.00")
    look(page, "operator-revenue")
    press(page, "By item", "tab")
    expect(row(page, "Requests").get_by_role("cell")).to_have_text(["Requests", "10", "100.0%", "$125.00"])

    page.goto(f"{server.url}/operator/tenants/acme?tab=usage&month={past:%Y-%m}")
    expect(row(page, "Requests").get_by_role("cell")).to_have_text(["Requests", "8", "$100.00"])
    look(page, "operator-tenant-usage")
    assert "double" in download(page, "CSV").path().read_text()

    press(page, "Invoices", "tab")
    pdf = download(page, "PDF")
    assert pdf.suggested_filename == f"{invoice['number']}.pdf"
    assert pdf.path().read_bytes().startswith(b"%PDF")
    press(page, "Credit note")
    fill(page, {"Amount": "10", "Reason": "Outage"})
    lose_next_reply(page, server, "credit-notes")
    press(page, "Issue credit note")
    expect(page.get_by_role("alert")).to_contain_text("may have been done")
    submit_dialog(page, "Issue credit note")
    expect(row(page, "CN-000001")).to_contain_text("-$12.40")
    assert acme.balance() == Decimal("-111.60")
    look(page, "operator-tenant-invoices")
    press(page, invoice["number"])
    expect(page.get_by_role("dialog")).to_contain_text("Unpaid now$111.60")
    look(page, "operator-tenant-invoice")


def test_one_job_holds_the_gpu_and_another_waits_until_it_is_stopped(page, server):
    holder = submit(server.tenant(name="vision-lab"), HOLD, name="train-resnet", gpu=1).holds()
    waiter = submit(server.tenant(name="speech-team"), HOLD, name="tune-whisper", gpu=0.5)
    reason = waiter.waits()
    until(lambda: "gpu_hours" in holder.tenant.get("usage").text, "the GPU is billed")

    enter(page, server, "")
    expect(figure(page, "GPUs")).to_contain_text("100%1 of 1 held")
    expect(figure(page, "Cores")).to_contain_text("0.25 of 64 held")
    expect(figure(page, "Memory")).to_contain_text("128 MiB of 64 GiB held")
    expect(figure(page, "Queued")).to_contain_text("Queued1The oldest")
    expect(figure(page, "GPU-hours sold")).to_contain_text(re.compile("[1-9]"))
    expect(row(page, "vision-lab")).to_be_visible()
    look(page, "operator-overview")

    press(page, "All machines", "link")
    gpu = page.get_by_role("group", name=re.compile("^GPU .* of "))
    expect(gpu).to_contain_text("vision-labJob train-resnet")
    expect(row(page, "pretend").get_by_role("cell").nth(4)).to_have_text("0")
    look(page, "operator-machines")

    press(page, "Queue", "link")
    expect(row(page, "tune-whisper")).to_contain_text(reason)
    look(page, "operator-queue")
    press(row(page, "train-resnet"), "Stop")
    submit_dialog(page, "Stop")
    assert holder.ends()[1] == "operator"
    expect(row(page, "tune-whisper")).to_contain_text("Running")
    press(page, "Machines", "link")
    expect(gpu).to_contain_text("speech-teamJob tune-whisper, 50%")
    server.stop_workloads()
    expect(gpu).to_contain_text("Free")


def test_a_host_is_added_cordoned_drained_and_removed(page, server):
    # The server reads no more of an image than its header.
    image = struct.pack(">4sI16xQ", b"QFI\xfb", 3, 2 * GIB).ljust(512, b"\0")
    server.operator.put(f"operator/images/debian?sha256={hashlib.sha256(image).hexdigest()}", image).expect()

    enter(page, server, "hosts")
    press(page, "Add host")
    fill(dialog := page.get_by_role("dialog"), {"Name": "gpu-1"})
    press(dialog, "Add host")
    expect(dialog).to_contain_text(f"anser-host join {page.get_by_test_id('secret').inner_text().strip()}")
    look(page, "operator-host-token")
    press(page, "Done")
    expect(row(page, "gpu-1")).to_contain_text("Joining")
    expect(row(page, "debian")).to_contain_text("2 GiB")
    look(page, "operator-hosts")
    press(row(page, "debian"), "Delete")
    submit_dialog(page, "Delete")
    assert server.operator.items("operator/images") == []

    press(page, "gpu-1", "link")
    for verb, scheduling in [("Cordon", "cordoned"), ("Drain", "draining"), ("Uncordon", "open")]:
        press(page, verb)
        submit_dialog(page, verb)
        assert server.operator.get("operator/hosts/gpu-1").expect()["scheduling"] == scheduling
    look(page, "operator-host")
    press(page, "Remove")
    submit_dialog(page, "Remove", {"Type gpu-1 to confirm": "gpu-1"})
    expect(page.get_by_text("No hosts yet")).to_be_visible()


def test_users_are_invited_reset_dismissed_and_deleted(page, new_page, server, tenant):
    other, member = sign_in_as_operator(new_page(), server), sign_in(new_page(), server, tenant, "viewer")

    def users():
        return {user["email"]: user["operator"] for user in server.operator.items("operator/users")}

    me = enter(page, server, f"tenants/{tenant.name}?tab=members")
    expect(row(page, member)).to_contain_text("Viewer")
    look(page, "operator-tenant-members")
    press(page, "Issue key")
    press(page.get_by_role("dialog"), "Issue key")
    assert Client(server, take_secret(page)).get("whoami").expect()["role"] == "owner"
    press(page, "Invite member")
    fill(page, {"Email": "finance@example.com"})
    field(page, "Role").select_option("billing")
    press(page, "Invite")
    opened = Client(server).post("auth/invitation", {"token": take_secret(page).split("#")[1]}).expect()
    assert (opened["tenant"], opened["role"]) == (tenant.name, "billing")

    press(page, "Users", "link")
    expect(row(page, member)).to_contain_text(tenant.name)
    expect(row(page, me).get_by_role("button")).to_have_count(0)
    look(page, "operator-users")
    press(row(page, member), "Reset password")
    press(page, "Make link")
    reset = {"token": take_secret(page).split("#")[1], "password": "another long password"}
    assert Client(server).post("auth/reset-password", reset).expect(201)["email"] == member
    press(row(page, other), "Dismiss")
    submit_dialog(page, "Dismiss")
    press(row(page, member), "Delete")
    submit_dialog(page, "Delete", {f"Type {member} to confirm": member})
    assert users()[other] is False and member not in users()

    press(page, "Invite operator")
    fill(page, {"Email": "on-call@example.com"})
    press(page, "Invite")
    link = {"token": take_secret(page).split("#")[1]}
    assert Client(server).post("auth/invitation", link).expect()["tenant"] is None
    press(page, "Open invitations", "tab")
    expect(row(page, "on-call@example.com")).to_contain_text("Operator")
    look(page, "operator-invitations")
    press(row(page, "on-call@example.com"), "Withdraw")
    submit_dialog(page, "Withdraw")
    assert "on-call@example.com" not in [it["email"] for it in server.operator.items("operator/invitations")]


def test_a_user_who_is_no_operator_is_refused(page, server, tenant):
    sign_in(page, server, tenant, "owner")
    for area in AREAS:
        page.goto(f"{server.url}/operator/{area}")
        expect(page.get_by_role("heading", name="Page not found")).to_be_visible()
    assert page.request.get(f"{server.url}/api/v1/operator/tenants").status == 403


def test_of_ten_thousand_events_one_page_is_fetched_and_drawn(page, server):
    sign_in_as_operator(page, server)
    # The log is in the order of its ids, and these come after any real one.
    events = [(b"\xff" * 12 + number.to_bytes(4), f"customer-{number:05}") for number in range(1, 10_001)]
    insert = """INSERT INTO audit_events (id, time, actor, action, subject, detail)
        SELECT ?, time, 'operator', 'credit.add', ?, '25.00' FROM audit_events LIMIT 1"""
    with closing(sqlite3.connect(server.data / "anser.db", timeout=60)) as database, database:
        database.executemany(insert, events)
    replies = []
    page.on("response", lambda reply: "/api/v1/operator/audit" in reply.url and replies.append(reply))

    def expect_page(first):
        subjects = [f"customer-{number:05}" for number in range(first, first - 50, -1)]
        expect(page.locator("tbody td[data-label=Subject]")).to_have_text(subjects)

    page.goto(f"{server.url}/operator/audit")
    expect_page(10_000)
    press(page, "Next")
    expect_page(9_950)
    assert [len(reply.json()["items"]) for reply in replies] == [50, 50]
    press(page, "Previous")
    expect_page(10_000)
    look(page, "operator-audit")
