"""Getting into the portal, and who may do what there."""

import os
import re
import zipfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import models
from support.api import HOST, Client
from support.browser import PASSWORD, PHONE, look, settle, sign_in
from support.cli import Cli
from support.drivers import only_on
from support.oidc import Provider
from support.pages import download, expect_error, field, fill, press, row, try_dialog
from support.receivers import Mailbox
from support.server import Server
from support.waiting import PATIENCE, until
from support.workloads import HOLD, new_volume, new_workspace, submit

NEW_PASSWORD = "another long password"


@pytest.fixture(scope="module")
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory, mailbox):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Server(cli, outbound_allow=HOST, smtp_url=mailbox.url, smtp_from="anser@example.com") as server:
        yield server


def confirm(page, within, verb):
    press(within, verb)
    try_dialog(page, verb)


def has_heading(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text)


def is_in(page, tenant):
    expect(page.get_by_role("button", name=f"{tenant}: switch tenant")).to_be_visible()


def refuses(within, label, words):
    expect_error(field(within, label), words)
    expect(field(within, label)).to_be_focused()


def enter_password(page, email, password=PASSWORD):
    has_heading(page, "Sign in")
    fill(page, {"Email": email, "Password": password})
    press(page, "Sign in")


def sign_out(page):
    page.get_by_role("button", name="user menu").click()
    page.get_by_role("menuitem", name="Sign out").click()
    has_heading(page, "Sign in")


def invite(tenant, email, role="developer"):
    return tenant.post("invitations", {"email": email, "role": role}).expect(201)["url"]


def mailed_link(mailbox, email, page_name):
    def links():
        texts = [message.get_content() for message in mailbox.received if message["To"] == email]
        return re.findall(rf"http://\S+/{page_name}#\S+", "\n".join(texts))

    return until(links, f"{email} has a link to {page_name}")[-1]


def history(page):
    entries = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    return " ".join(entry["url"] for entry in entries)


@pytest.mark.parametrize("heading", ["Sign in", "Overview"])
def test_the_first_page_is_under_300_kb(page, server, tenant, heading):
    if heading == "Overview":
        # With something to chart.
        tenant.spend(3)
        until(lambda: tenant.get("usage").expect()["items"], "the requests are billed")
        sign_in(page, server, tenant)
    replies = []
    page.on("response", lambda reply: replies.append(reply))
    page.goto(server.url)
    has_heading(page, heading)
    expect(page.locator(".bars")).to_have_count(int(heading == "Overview"))
    settle(page)

    sizes = {reply.url: reply.request.sizes()["responseBodySize"] for reply in replies}
    assert any(url.endswith(".js") and size > 10_000 for url, size in sizes.items()), sizes
    assert sum(sizes.values()) < 300_000, sizes


def test_open_sign_up_leads_to_a_first_tenant(page, start_server):
    server = start_server(sign_up="open")
    server.tenant(name="taken")
    server.operator.put("operator/plans/prepaid", {"payment": "prepaid", "monthly_fee": "9.50"}).expect()
    page.goto(f"{server.url}/forgot-password")
    expect(page.get_by_text("This server sends no mail")).to_be_visible()
    press(page, "Sign in", "link")
    press(page, "Create an account", "link")
    has_heading(page, "Create an account")

    fill(page, {"Your name": "<b>Founder</b>", "Email": "founder@example.com", "Password": "short"})
    press(page, "Create account")
    refuses(page, "Password", "12 to 256")
    look(page, "sign-up")
    fill(page, {"Password": PASSWORD})
    press(page, "Create account")

    fill(page, {"Tenant name": "taken"})
    press(page, "Create tenant")
    refuses(page, "Tenant name", "taken")
    expect(page.get_by_text("It costs $9.50 a month")).to_be_visible()
    look(page, "welcome-open")
    fill(page, {"Tenant name": "acme"})
    press(page, "Create tenant")
    is_in(page, "acme")
    expect(page.get_by_role("button", name="user menu")).to_contain_text("<b>Founder</b>")
    (member,) = server.operator.items("operator/tenants/acme/members")
    assert (member["email"], member["role"]) == ("founder@example.com", "owner")

    sign_out(page)
    page.goto(f"{server.url}/t/acme/members")
    enter_password(page, "founder@example.com", "not the password")
    expect(page.get_by_role("alert")).to_contain_text("password is wrong")
    expect(page.get_by_label("Email")).to_have_value("founder@example.com")
    enter_password(page, "founder@example.com")
    has_heading(page, "Members")


def test_an_invitation_by_mail_makes_an_account_and_then_adds_to_it(page, server, tenant, mailbox):
    email, second, third = "analyst@example.com", server.tenant(), server.tenant()
    page.goto(f"{server.url}/sign-up")
    has_heading(page, "Signing up needs an invitation")
    invite(tenant, email)
    page.goto(link := mailed_link(mailbox, email, "invitation"))
    has_heading(page, f"Join {tenant.name}")
    expect(page).to_have_url(f"{server.url}/invitation")
    page.reload()
    fill(page, {"Password": PASSWORD})
    look(page, "invitation")
    press(page, "Create account")
    is_in(page, tenant.name)

    page.goto(link)
    has_heading(page, "This invitation is no longer open")
    page.goto(invite(third, "someone-else@example.com"))
    expect(page.get_by_text(f"You are signed in as {email}")).to_be_visible()
    look(page, "invitation-wrong-account")
    press(page, "Sign out and continue")
    expect(page.get_by_label("Email")).to_have_value("someone-else@example.com")

    page.goto(invite(second, email, "billing"))
    press(page, "Sign in to accept", "link")
    has_heading(page, "Sign in")
    expect(page.get_by_label("Email")).to_have_value(email)
    enter_password(page, email)
    press(page, "Accept the invitation")
    is_in(page, second.name)
    assert [(it["email"], it["role"]) for it in second.items("members")] == [(email, "billing")]
    assert third.items("members") == []
    assert "#" not in history(page)
    assert page.evaluate("sessionStorage.length") == 0


def test_a_forgotten_password_is_reset_by_mail(page, new_page, server, tenant, mailbox):
    email = sign_in(elsewhere := new_page(), server, tenant)
    elsewhere.goto(f"{server.url}/t/{tenant.name}/keys")
    has_heading(elsewhere, "API keys")
    page.goto(server.url)
    press(page, "Forgot your password?", "link")
    has_heading(page, "Reset your password")
    fill(page, {"Email": email})
    look(page, "forgot-password")
    press(page, "Send the link")
    has_heading(page, "Check your mail")

    page.goto(link := mailed_link(mailbox, email, "reset-password"))
    fill(page, {"New password": NEW_PASSWORD})
    look(page, "reset-password")
    press(page, "Set password")
    is_in(page, tenant.name)
    assert "#" not in history(page)

    # The other browser learns of it at its next call, and comes back to where it was.
    press(elsewhere, "Audit log", "link")
    enter_password(elsewhere, email, NEW_PASSWORD)
    has_heading(elsewhere, "Audit log")

    page.goto(f"{server.url}/reset-password")
    has_heading(page, "This link is incomplete")
    page.goto(link)
    fill(page, {"New password": PASSWORD})
    press(page, "Set password")
    has_heading(page, "This link no longer works")
    page.goto(link.replace("/reset-password", "/enter"))
    has_heading(page, "This link no longer works")
    look(page, "enter-spent")


def test_a_key_is_created_and_revoked(page, server, tenant):
    sign_in(page, server, tenant)
    page.goto(f"{server.url}/t/{tenant.name}/keys")
    press(page, "Create key")
    dialog = page.get_by_role("dialog")
    fill(dialog, {"Name": "owner"})
    dialog.get_by_label("Give it only some scopes").check()
    for scope in ("infer", "read"):
        dialog.get_by_label(scope, exact=True).check()
    fill(dialog, {"Endpoints and indexes": "churn, fraud"})
    dialog.get_by_label("Expires").select_option("In 30 days")
    press(dialog, "Create key")
    refuses(dialog, "Name", "owner")
    look(page, "keys-create")
    fill(dialog, {"Name": "checkout"})
    press(dialog, "Create key")

    key = Client(server, page.get_by_test_id("secret").inner_text().strip())
    assert set(key.get("whoami").expect()["scopes"]) == {"infer:churn", "infer:fraud", "read"}
    look(page, "keys-created")
    press(dialog, "Done")
    expect(row(page, "checkout", "API keys")).to_contain_text("in 30 days")
    assert key.key not in page.content()
    look(page, "keys")

    press(row(page, "checkout", "API keys"), "Revoke")
    look(page, "keys-revoke")
    press(dialog, "Cancel")
    expect(row(page, "checkout", "API keys").get_by_role("button", name="Revoke")).to_be_focused()
    key.get("whoami").expect()
    confirm(page, row(page, "checkout", "API keys"), "Revoke")
    expect(row(page, "checkout", "API keys")).to_have_count(0)
    key.get("whoami").problem(401, "unauthenticated")


def test_an_owner_manages_members_and_the_audit_log_says_so(page, new_page, server, tenant):
    leaver, heir = (sign_in(new_page(), server, tenant, role) for role in ("viewer", "developer"))
    owner = sign_in(page, server, tenant)
    page.goto(f"{server.url}/t/{tenant.name}/members")
    dialog = page.get_by_role("dialog")

    def change_role(email, role):
        press(row(page, email, "Members"), "Change role")
        dialog.get_by_label("Role", exact=True).select_option(role)
        press(dialog, "Change role")

    press(page, "Invite")
    fill(dialog, {"Email": heir})
    dialog.get_by_label("Role", exact=True).select_option("billing")
    press(dialog, "Invite")
    refuses(dialog, "Email", "already")
    look(page, "members-invite")
    fill(dialog, {"Email": "finance@example.com"})
    press(dialog, "Invite")
    token = {"token": urlsplit(page.get_by_test_id("secret").inner_text().strip()).fragment}
    assert Client(server).post("auth/invitation", token).expect()["role"] == "billing"
    press(dialog, "Done")
    expect(row(page, "finance@example.com", "Invitations")).to_contain_text(owner)
    look(page, "members")
    confirm(page, row(page, "finance@example.com", "Invitations"), "Withdraw")
    expect(page.get_by_text("No open invitations")).to_be_visible()
    Client(server).post("auth/invitation", token).problem(404, "not_found")

    change_role(owner, "viewer")
    expect(dialog.get_by_role("alert")).to_contain_text("last owner")
    look(page, "members-role")
    press(dialog, "Cancel")
    change_role(heir, "owner")
    expect(row(page, heir, "Members")).to_contain_text("Owner")
    confirm(page, row(page, leaver, "Members"), "Remove")
    expect(row(page, leaver, "Members")).to_have_count(0)

    page.set_viewport_size(PHONE)
    press(page, "Open the navigation")
    press(dialog, "Audit log", "link")
    expect(dialog).to_have_count(0)
    expect(row(page, "member.remove", "Events")).to_contain_text(re.compile(f"{leaver}.*{owner}"))
    look(page, "audit")

    press(page, "Members", "link")
    change_role(owner, "viewer")
    expect(page).to_have_url(f"{server.url}/t/{tenant.name}")
    expect(page.get_by_role("link", name="Members", exact=True)).to_have_count(0)
    assert {it["email"]: it["role"] for it in tenant.items("members")} == {owner: "viewer", heir: "owner"}


def test_the_command_line_is_approved_and_the_account_is_managed(page, server, tenant, cli):
    email = sign_in(page, server, tenant, "developer")
    page.context.clear_cookies()
    with cli.started("login", "--browser", "--url", server.url) as login:
        code = re.search(r"[0-9A-F]{4}-[0-9A-F]{4}", login.stdout.readline())[0]
        page.goto(next(line.strip() for line in login.stdout if "/command-line#" in line))
        enter_password(page, email)
        expect(page.get_by_test_id("code")).to_have_text(code)
        expect(page.get_by_text("Approve only a code from your own terminal")).to_be_visible()
        look(page, "command-line")
        press(page, "Approve")
        has_heading(page, "Your terminal is signed in")
        assert login.wait(PATIENCE) == 0, login.stdout.read()
    identity = cli.json("whoami")
    assert (identity["tenant"], identity["key"], identity["role"]) == (tenant.name, email, "developer")
    assert "#" not in history(page)

    press(page, "your account", "link")
    fill(page, {"Your name": "On call"})
    press(page, "Save")
    expect(page.get_by_role("button", name="user menu")).to_contain_text("On call")
    expect(row(page, "This browser", "Sign-ins")).to_contain_text("Chrome on Linux")
    look(page, "account")
    confirm(page, row(page, "Command line", "Sign-ins"), "Revoke")
    expect(row(page, "Command line", "Sign-ins")).to_have_count(0)
    cli.fails("whoami")

    fill(page, {"Current password": "not the password", "New password": NEW_PASSWORD})
    press(page, "Change password")
    refuses(page, "Current password", "not the current password")
    fill(page, {"Current password": PASSWORD})
    press(page, "Change password")
    expect(page.get_by_text("Changed", exact=True)).to_be_visible()
    expect(row(page, HOST, "Sign-ins")).to_have_count(1)

    confirm(page, row(page, tenant.name, "Tenants"), "Leave")
    expect(page.get_by_text("You are in no tenant")).to_be_visible()
    sign_out(page)
    enter_password(page, email, NEW_PASSWORD)
    has_heading(page, "Join a tenant")
    look(page, "welcome")


def test_only_an_owner_is_offered_the_export_and_one_that_fails_is_not_saved(page, server, tenant):
    weights, saved = os.urandom(1 << 20), []
    tenant.upload("large", {"model.onnx": models.scale(2), "lost": b"lost"}).expect(201)
    tenant.upload("large", {"model.onnx": models.scale(2), "weights": weights}).expect(201)
    email = sign_in(page, server, tenant, "developer")
    page.on("download", lambda it: saved.append(it))
    page.goto(f"{server.url}/account")
    expect(row(page, tenant.name, "Tenants").get_by_role("button")).to_have_text(["Leave"])
    tenant.patch(f"members/{email}", {"role": "owner"}).expect()
    page.reload()
    expect(row(page, tenant.name, "Tenants")).to_contain_text("Owner")
    look(page, "account-owner")

    press(page, "Export all data")
    look(page, "account-export")
    started = download(page, "Download")
    assert started.suggested_filename == f"{tenant.name}.zip"
    with zipfile.ZipFile(started.path()) as archive:
        assert archive.read("models/large/2/weights") == weights

    # The newest version comes first, so the export now fails after a megabyte.
    next(server.data.rglob("lost")).unlink()
    press(page, "Export all data")
    try_dialog(page, "Download")
    expect(page.get_by_role("alert")).to_contain_text("The export broke off")
    tenant.update(suspended=True)
    try_dialog(page, "Download")
    expect(page.get_by_role("alert")).to_contain_text("suspended")
    assert len(saved) == 1


def test_single_sign_on(page, new_page, start_server):
    people = {
        login: {
            "email": f"{login}@example.com",
            "email_verified": login != "unverified",
            "name": login.title(),
        }
        for login in ("engineer", "stranger", "unverified", "veteran")
    }

    def through_provider(url, login):
        page.context.clear_cookies()
        page.goto(url)
        press(page, "Continue with Example ID")
        fill(page, {"Login": login or ""})
        press(page, "Log in" if login else "Refuse")

    def is_refused(words):
        expect(page.get_by_role("alert")).to_contain_text(words)

    with Provider(people) as provider:
        server = start_server(**provider.settings, oidc_name="Example ID")
        provider.register(server)
        tenant = server.tenant()

        page.goto(server.url.replace(HOST, "localhost"))
        press(page, "Continue with Example ID")
        is_refused(f"works only at {server.url}")
        through_provider(server.url, None)
        is_refused("did not complete")
        through_provider(server.url, "stranger")
        is_refused("no account here")
        look(page, "sign-in")
        through_provider(invite(tenant, "unverified@example.com"), "unverified")
        is_refused("not verified your email address")
        through_provider(link := invite(tenant, "engineer@example.com"), "stranger")
        is_refused("for another address")
        press(page, "Back to the invitation", "link")
        has_heading(page, f"Join {tenant.name}")
        assert server.operator.items("operator/users") == []

        through_provider(link, "engineer")
        is_in(page, tenant.name)
        assert [(it["email"], it["name"]) for it in tenant.items("members")] == [
            ("engineer@example.com", "Engineer")
        ]
        through_provider(f"{server.url}/t/{tenant.name}/models", "engineer")
        expect(page).to_have_url(f"{server.url}/t/{tenant.name}/models")

        (by_password := new_page()).goto(invite(tenant, "veteran@example.com"))
        fill(by_password, {"Password": PASSWORD})
        press(by_password, "Create account")
        is_in(by_password, tenant.name)
        through_provider(server.url, "veteran")
        expect(page.get_by_text("Your address had an account already")).to_be_visible()
        expect(page.get_by_text("You sign in with Example ID, and have no password here")).to_be_visible()
        expect(row(page, tenant.name, "Tenants")).to_be_visible()
        by_password.reload()
        enter_password(by_password, "veteran@example.com")
        expect(by_password.get_by_role("alert")).to_contain_text("password is wrong")


class Inspection:
    """Opens every page that links lead to within a tenant, and presses every tab and button."""

    def __init__(self, page, root):
        self.page, self.root, self.visited, self.findings = page, root, set(), []
        page.on("response", self._hear)

    def _hear(self, reply):
        if reply.request.method != "GET" or reply.status == 403:
            self.findings.append(f"{reply.request.method} {reply.url} gave {reply.status}")

    def visit(self, path):
        """Returns the paths that it links to."""
        self.visited.add(path)
        self.page.goto(self.root + path)
        expect(self.page.get_by_role("heading", level=1)).not_to_have_text("Page not found")
        links = self._inspect(path)
        for tab in self.page.locator("main [role=tablist]").first.get_by_role("tab").all()[1:]:
            tab.click()
            links |= self._inspect(f"{path}, {tab.inner_text()}")
        return links

    def _inspect(self, place):
        settle(self.page)
        addresses = self.page.locator("a[href]").evaluate_all(
            "all => all.map((it) => it.origin + it.pathname)"
        )
        if self.page.locator("main form, main input[type=file]").count():
            self.findings.append(f"{place} has a form")
        buttons = self.page.locator("main button:not([role=tab])").element_handles()
        for button in filter(lambda it: it.is_visible() and it.is_enabled(), buttons):
            name = button.inner_text()
            button.click()
            settle(self.page)
            # Both a form's dialog and one that asks first can be cancelled.
            cancel = self.page.get_by_role("dialog").get_by_role("button", name="Cancel", exact=True)
            if cancel.count() or self.page.get_by_role("menuitem").count():
                self.findings.append(f"{place} offers {name}")
            self.page.keyboard.press("Escape")
        return {it.removeprefix(self.root) for it in addresses if it.startswith(f"{self.root}/")}

    def visit_all(self):
        wanted = {""}
        while wanted - self.visited:
            wanted |= self.visit(min(wanted - self.visited))


@only_on("sandbox")
def test_a_viewer_is_offered_nothing_that_changes_anything(page, cloud, user):
    user.deploy("churn", models.scale(1))
    user.put("secrets/TOKEN", {"value": "hidden"}).expect()
    new_volume(user, "datasets", {"train.csv": b"1,2\n"})
    submit(user, HOLD, name="train").holds()
    new_workspace(user, "lab")
    email = sign_in(page, cloud, user, "viewer")
    inspection = Inspection(page, f"{cloud.url}/t/{user.name}")

    inspection.visit_all()

    assert inspection.findings == []
    assert {
        "/models/churn",
        "/endpoints/churn",
        "/jobs/train",
        "/workspaces/lab",
        "/vms",
    } <= inspection.visited
    for path in ("keys", "members", "audit", "billing"):
        assert f"/{path}" not in inspection.visited
        page.goto(f"{inspection.root}/{path}")
        has_heading(page, "Page not found")

    # The same inspection does find what an owner is offered.
    user.patch(f"members/{email}", {"role": "owner"}).expect()
    inspection.visit("/keys")
    assert inspection.findings == ["/keys offers Create key", "/keys offers Revoke"]
