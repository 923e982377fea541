"""Accounts, passwords and sign-ins. Single sign-on needs a browser, and is in test_portal_accounts.py."""

import hashlib
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from support import models, rpc
from support.api import HOST, Client
from support.receivers import Mailbox
from support.tensors import request
from support.users import PASSWORD, Person, invite, new_member, new_operator, token_of
from support.waiting import PATIENCE, until

NEW_PASSWORD = "another long password"


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def test_a_stranger_signs_up_and_gets_a_prepaid_tenant(start_server, database_url):
    server = start_server(sign_up="open", database_url=database_url)
    person = Person(server, "owner@example.com")

    user = person.sign_up(email=" Owner@Example.COM ", name="The owner").expect(201)
    assert (user["email"], user["name"], user["tenants"]) == (person.email, "The owner", [])
    assert "Anser-Tenant" in person.get("balance").problem(403, "forbidden")
    assert person.post("user/tenants", {"name": "acme"}).expect(201)["tenants"] == [
        {"name": "acme", "role": "owner"}
    ]

    person.tenant = "acme"
    assert (person.get("account").expect()["payment"], person.items("keys")) == ("prepaid", [])
    person.post("models/m/versions", models.scale(2)).expect(201)
    person.put("endpoints/m", {"model": "m"}).expect()
    person.infer("m", request([[1, 2]])).error(402)
    server.operator.post("operator/tenants/acme/credits", {"amount": "1"}).expect(201)
    person.infer("m", request([[1, 2]])).expect()
    lines = until(lambda: person.get("usage?group_by=key").expect()["items"], "the request is billed")
    assert {line.get("key") for line in lines if line["meter"] == "requests"} == {person.email}
    assert ("user:owner@example.com", "endpoint.deploy") in [
        (it["actor"], it["action"]) for it in person.items("audit")
    ]

    server.stop()
    server.start()
    assert person.get("whoami").expect()["role"] == "owner" and server.differences() == []
    stored = b"".join(it.read_bytes() for it in [*server.data.glob("anser.db*"), server.log_file])
    assert PASSWORD.encode() not in stored and person.secret.encode() not in stored
    assert database_url or b"$argon2id$" in stored


def test_a_stranger_gets_few_tenants_and_never_a_postpaid_one(start_server, cli):
    server = start_server(sign_up="open")
    (person := Person(server)).sign_up().expect(201)
    statuses = [person.post("user/tenants", {"name": f"t{number}"}).status for number in [0, 0, *range(1, 6)]]
    assert statuses == [201, 409, 201, 201, 201, 201, 403]
    person.tenant, heir = "t0", Person(server)
    heir.sign_up(invite(person, heir, "owner").expect(201)).expect(201)
    person.delete("user/tenants/t0").expect(204)
    person.tenant = None
    person.post("user/tenants", {"name": "t6"}).problem(403, "quota_exceeded")

    server.operator.put("operator/plans/prepaid", {"payment": "postpaid"}).problem(409, "in_use")
    server.operator.put("operator/plans/prepaid", {"payment": "prepaid", "monthly_fee": "9.50"}).expect()
    assert float(Client(server).get("server").expect()["sign_up_fee"]) == 9.5
    assert "prepaid" in cli.fails("serve", f"--listen={HOST}:0", "--sign-up=open", "--sign-up-plan=standard")


@pytest.mark.parametrize(
    ("policy", "alone", "as_guest"), [(None, 403, 201), ("Closed", 403, 403), ("open", 201, 201)]
)
def test_the_operator_chooses_who_may_sign_up(start_server, policy, alone, as_guest):
    server = start_server(sign_up=policy)
    tenant, guest, known = server.tenant(), Person(server), new_operator(server)

    assert Client(server).get("server").expect()["sign_up"] == (policy or "invitation").lower()
    assert Person(server).sign_up().status == alone
    assert known.post("user/tenants", {"name": "own"}).status == alone
    assert (invitation := invite(tenant, guest)).status == as_guest
    assert as_guest == 403 or guest.sign_up(invitation.expect(201)).status == 201
    known.accept(invite(tenant, known).expect(201)).expect()


def test_closing_sign_up_ends_tenants_invitations_to_newcomers(start_server):
    server = start_server()
    invitation = invite(server.tenant(), guest := Person(server)).expect(201)
    server.stop()
    server.settings["sign_up"] = "closed"
    server.start()

    guest.sign_up(invitation).problem(403, "forbidden")


@pytest.mark.parametrize(
    ("field", "value"),
    [("email", "nobody"), ("email", "a@example.com\nBcc: b@example.com"), ("email", 7)]
    + [("password", "too short"), ("password", "x" * 257), ("name", "a\0b"), ("name", "x" * 201)],
    ids=lambda it: str(it)[:12],
)
def test_a_bad_sign_up_names_its_field_and_keeps_the_invitation(server, tenant, field, value):
    invitation = invite(tenant, person := Person(server)).expect(201)

    assert person.sign_up(invitation, **{field: value}).expect(400)["field"] == field

    person.sign_up(invitation).expect(201)


def test_a_wrong_password_and_an_unknown_address_look_the_same(server, tenant):
    person = new_member(tenant).elsewhere()

    refusals = [
        it.sign_in("not the right one").problem(401, "unauthenticated") for it in [person, Person(server)]
    ]

    assert refusals[0] == refusals[1] and person.cookie is None
    person.sign_in().expect(201)


def test_an_accent_matches_however_it_was_typed(server, tenant):
    person, password = Person(server), "crème brûlée à volonté"
    person.sign_up(invite(tenant, person).expect(201), password=password).expect(201)

    person.sign_in(unicodedata.normalize("NFD", password)).expect(201)


def test_guesses_are_limited_without_locking_the_user_out(start_server):
    person = new_member(start_server(trusted_proxies=HOST).tenant())

    def attempt(address, password):
        return person.elsewhere().sign_in(password, {"X-Forwarded-For": address})

    with ThreadPoolExecutor(15) as pool:
        guesses = list(
            pool.map(lambda n: attempt(f"10.0.0.{n}, 192.0.2.1", f"guess number {n}").status, range(15))
        )

    assert sorted(guesses) == [401] * 10 + [429] * 5
    assert int(attempt("192.0.2.1", PASSWORD).headers["Retry-After"]) > 0
    assert [attempt("192.0.2.2", PASSWORD).status for _ in range(12)] == [201] * 12
    assert person.items("user/sign-ins")[0]["address"] == "192.0.2.2"

    guessers = (f"198.51.100.{number % 20}" for number in range(200))
    assert any(attempt(address, "a wrong guess").status == 429 for address in guessers)
    assert attempt("192.0.2.2", PASSWORD).status == 201


def test_a_stranger_cannot_choose_its_address(tenant):
    person = new_member(tenant)

    guesses = [
        person.sign_in("a wrong password", {"X-Forwarded-For": f"192.0.2.{n}"}).status for n in range(11)
    ]

    assert guesses == [401] * 10 + [429]
    person.put("user/password", {"current_password": PASSWORD, "password": NEW_PASSWORD}).expect(429)


@pytest.mark.parametrize("public_url", [None, "https://anser.example.com"])
def test_the_cookie_is_hidden_from_scripts_and_works_only_from_the_portal(start_server, public_url):
    server = start_server(public_url=public_url)
    person = new_member(server.tenant())

    cookie, *attributes = person.sign_in().headers["Set-Cookie"].split("; ")

    assert {"HttpOnly", "SameSite=Strict", "Path=/"} <= {*attributes}
    assert cookie.startswith("__Host-") == ("Secure" in attributes) == bool(public_url)
    bare, own = Client(server), {"Cookie": f"theme=\xe9; {cookie}", "Anser-Tenant": person.tenant}
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    for foreign in [{}, {"Origin": "null"}, {"Origin": f"http://w.localhost:{server.port}"}]:
        bare.post("keys", {"name": "forged"}, own | foreign).problem(403, "forbidden")
        bare.get("vms/v/tunnels/console", own | foreign | upgrade).problem(403, "forbidden")
        bare.infer("m", request([[1, 2]]), own | foreign).error(403)
    bare.get("keys", own | {"Sec-Fetch-Site": "same-site"}).problem(403, "forbidden")
    person.elsewhere().sign_in(headers={"Origin": "https://example.org"}).problem(403, "forbidden")
    bare.post("keys", {"name": "meant"}, own | {"Origin": public_url or server.url}).expect(201)
    assert [it["name"] for it in bare.get("keys", own).expect()["items"]] == ["meant", "owner"]


def test_sign_ins_are_listed_and_revoked_with_their_tokens(start_server, database_url):
    server = start_server(database_url=database_url)
    here = new_member(tenant := server.tenant())
    (there := here.elsewhere()).sign_in(headers={"User-Agent": "Phone"}).expect(201)
    token = Client(server, there.post("tokens", {}).expect(201)["token"])
    token.get("models").expect()
    token.get("user").problem(403, "forbidden")
    other, own = here.items("user/sign-ins")
    assert (other["device"], other["address"], other["current"], own["current"]) == (
        "Phone",
        HOST,
        False,
        True,
    )
    new_member(tenant).delete(f"user/sign-ins/{other['id']}").problem(404, "not_found")

    here.delete(f"user/sign-ins/{other['id']}").expect(204)

    assert [it.get("models").status for it in [here, there, token]] == [200, 401, 401]
    copy = here.acting_for(tenant)
    here.delete("user/sign-ins/current").expect(204)
    assert not here.cookie and copy.get("user").status == 401


def test_a_new_password_ends_the_other_sign_ins(tenant):
    here = new_member(tenant)
    (there := here.elsewhere()).sign_in().expect(201)
    wrong = here.put("user/password", {"current_password": NEW_PASSWORD, "password": NEW_PASSWORD})
    assert wrong.expect(400)["field"] == "current_password"

    here.put("user/password", {"current_password": PASSWORD, "password": NEW_PASSWORD}).expect(204)

    assert [it.get("user").status for it in [here, there]] == [200, 401]
    assert [there.sign_in(it).status for it in [PASSWORD, NEW_PASSWORD]] == [401, 201]


def test_invitations_and_resets_arrive_by_mail(start_server, database_url):
    def link_in(message):
        return {"url": re.search(r"https://anser\.example\.com/[a-z-]+#\w+", message.get_content())[0]}

    with Mailbox() as mailbox:
        mail = {"smtp_url": mailbox.url, "smtp_from": "anser@example.com"}
        server = start_server(public_url="https://anser.example.com", database_url=database_url, **mail)
        tenant, person, unknown = server.tenant(), Person(server), Person(server)
        assert invite(tenant, person).expect(201)["mailed"] and mailbox.received[0]["To"] == person.email
        person.sign_up(link_in(mailbox.received.pop())).expect(201)

        for it in [unknown, person]:
            it.elsewhere().post(
                "auth/forgot-password", {"email": it.email}, {"X-Forwarded-Host": "example.org"}
            ).expect(202)
        (message,) = until(lambda: mailbox.received, "the mail has come")
        reset = {"token": token_of(link_in(message)), "password": NEW_PASSWORD}
        (rescued := person.elsewhere()).post("auth/link", {"token": reset["token"]}).problem(404, "not_found")
        rescued.post("auth/reset-password", reset).expect(201)

        assert message["To"] == person.email and [it.get("user").status for it in [person, rescued]] == [
            401,
            200,
        ]
        rescued.post("auth/reset-password", reset).problem(404, "not_found")
        again = [unknown.post("auth/forgot-password", {"email": unknown.email}).status for _ in range(5)]
        assert again == [202] * 4 + [429]
        mailbox.refusals = 1
        assert not invite(tenant, unknown).expect(201)["mailed"]
        assert [invite(tenant, unknown).expect(201)["mailed"] for _ in range(20)] == [True] * 19 + [False]


def test_neither_a_thief_nor_a_stranger_can_spoil_a_reset_link(start_server):
    def reset(link):
        return thief.elsewhere().post("auth/reset-password", {"token": link, "password": PASSWORD}).status

    def mailed_link(person):
        Client(server).post("auth/forgot-password", {"email": person.email}).expect(202)
        until(lambda: mailbox.received, "the mail has come")
        assert (message := mailbox.received.pop(0))["To"] == person.email
        return re.search(r"#(\w+)", message.get_content())[1]

    with Mailbox() as mailbox:
        server = start_server(smtp_url=mailbox.url, smtp_from="anser@example.com")
        thief, bystander = new_member(server.tenant()), new_member(server.tenant())
        mailbox.received.clear()
        mailed = mailed_link(thief)
        thief.put("user/password", {"current_password": PASSWORD, "password": NEW_PASSWORD}).expect(204)
        assert reset(mailed) == 201

        thief.sign_in().expect(201)
        handed = server.operator.post(f"operator/users/{thief.email}/password-reset").expect(201)
        assert (thief.get("user").status, thief.sign_in().status) == (401, 401)
        Client(server).post("auth/forgot-password", {"email": thief.email}).expect(202)
        mailed_link(bystander)
        assert reset(token_of(handed)) == 201


def test_under_open_sign_up_tenants_cannot_mail_in_bulk(start_server):
    with Mailbox() as mailbox:
        server = start_server(sign_up="open", smtp_url=mailbox.url, smtp_from="anser@example.com")
        tenants = [server.tenant(), server.tenant()]

        mailed = [invite(tenants[n % 2], Person(server)).expect(201)["mailed"] for n in range(104)]

        assert all(mailed[:100]) and not all(mailed)
        assert server.operator.post("operator/invitations", {"email": "a@example.com"}).expect(201)["mailed"]


def test_without_mail_the_operator_hands_over_a_link(cli, server, tenant):
    person, operator = new_member(tenant).elsewhere(), cli.acting_as(server.operator)
    assert "operator" in person.post("auth/forgot-password", {"email": person.email}).problem(
        400, "invalid_request"
    )

    replaced, link = (operator.ok("users", "reset-password", person.email).strip() for _ in range(2))

    statuses = [
        person.post("auth/reset-password", {"token": token_of({"url": it}), "password": NEW_PASSWORD}).status
        for it in [replaced, link]
    ]
    assert statuses == [404, 201] and person.sign_in(NEW_PASSWORD).status == 201


def test_sign_ins_links_and_invitations_expire(start_server):
    server = start_server(sign_in_lifetime="3d")
    person, guest = new_member(tenant := server.tenant()), Person(server)
    invitation = {"token": token_of(invite(tenant, guest).expect(201))}
    link = server.operator.post(f"operator/users/{new_member(tenant).email}/password-reset").expect(201)

    def alive():
        return [person.get("user").status, guest.post("auth/invitation", invitation).status]

    server.restart_at(in_days(2))
    assert alive() == [200, 200]
    guest.post("auth/reset-password", {"token": token_of(link), "password": PASSWORD}).problem(
        404, "not_found"
    )
    server.restart_at(in_days(4))
    assert alive() == [401, 200]
    server.restart_at(in_days(8))
    assert alive() == [401, 404] and tenant.items("invitations") == []


def test_anser_login_is_approved_in_a_browser(cli, server, tenant):
    person = new_member(second := server.tenant(name="a-second"), "viewer")
    person.accept(invite(tenant, person, "developer").expect(201)).expect()
    tenant.deploy("m", models.scale(2))

    with cli.started("login", "--browser", "--url", server.url) as login:
        code, _, link = (login.stdout.readline() for _ in range(3))
        approval = re.search(r"/command-line#sha256=(?P<sha256>\w+)&device=(?P<device>.*)", link).groupdict()
        assert approval["sha256"][:8].upper() in code.replace("-", "")
        person.post("user/sign-ins", approval).expect(201)
        assert login.wait(PATIENCE) == 0

    person.post("user/sign-ins", approval).problem(409, "already_exists")
    assert (cli.json("whoami")["tenant"], cli.json("whoami")["key"]) == (tenant.name, person.email)
    assert cli.with_variables(ANSER_TENANT=second.name).json("whoami")["role"] == "viewer"
    assert "outputs" in cli.ok("infer", "m", "--data", "[1, 2]") and "this one" in cli.ok("sign-ins")
    secret = re.search(r"ansr_user_\w+", (cli.folder / "config/anser/profile.toml").read_text())[0]
    renewal = {"sha256": hashlib.sha256(b"another").hexdigest(), "device": ""}
    Client(server, secret).post("user/sign-ins", renewal).problem(403, "forbidden")
    with rpc.Rpc(Client(server, secret)) as grpc:
        grpc.options["metadata"].append(("anser-tenant", tenant.name))
        assert rpc.answer(grpc.infer(rpc.request("m", [[1, 2]]))) == [[2, 4]]

    ends = [datetime.fromisoformat(it["expires_at"]) for it in person.items("user/sign-ins")]
    assert ends[0] - ends[1] < timedelta(milliseconds=100)
    cli.ok("logout")
    assert [it["kind"] for it in person.items("user/sign-ins")] == ["browser"]
