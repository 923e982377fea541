"""Who is in a tenant or an operator, and how they come and go."""

import pytest

from support.api import Client
from support.users import PASSWORD, Person, invite, new_member, new_operator, token_of


def roles(tenant):
    return {it["email"]: it["role"] for it in tenant.items("members")}


def test_one_user_is_in_several_tenants_with_a_role_in_each(start_server, database_url):
    server = start_server(database_url=database_url)
    first, second, foreign = server.tenant(), server.tenant(), server.tenant()
    person = new_member(first, "owner")
    invitation = invite(second, person, "viewer").expect(201)
    opened = Client(server).post("auth/invitation", {"token": token_of(invitation)}).expect()
    assert (opened["tenant"], opened["role"], opened["has_account"]) == (second.name, "viewer", True)
    person.acting_for(second).get("models").problem(403, "forbidden")
    assert person.elsewhere().sign_up(invitation).expect(409)["field"] == "email"

    tenants = person.accept(invitation).expect()["tenants"]

    assert tenants == [{"name": second.name, "role": "viewer"}, {"name": first.name, "role": "owner"}]
    assert [person.acting_for(it).get("models").status for it in [first, second, foreign]] == [200, 200, 403]
    assert [person.acting_for(it).post("keys", {"name": "k"}).status for it in [first, second]] == [201, 403]
    person.accept(invitation).problem(404, "not_found")
    invite(second, person).problem(409, "already_exists")
    person.delete(f"user/tenants/{second.name}").expect(204)
    assert roles(second) == {} and person.acting_for(second).get("models").status == 403
    person.accept(invite(second, person, "billing").expect(201)).expect()
    assert roles(second) == {person.email: "billing"}


def test_an_invitation_is_for_one_address_and_the_latest_counts(server, tenant):
    guest, other = Person(server), new_member(server.tenant())
    replaced, invitation = (invite(tenant, guest, role).expect(201) for role in ["owner", "viewer"])

    other.accept(invitation).problem(403, "forbidden")
    Person(server).sign_up(invitation).problem(403, "forbidden")
    guest.sign_up(replaced).problem(404, "not_found")
    assert [it["role"] for it in tenant.items("invitations")] == ["viewer"]
    assert token_of(invitation) not in tenant.get("invitations").text + tenant.get("audit").text + server.log

    tenant.delete(f"invitations/{invitation['id']}").expect(204)
    guest.sign_up(invitation).problem(404, "not_found")


@pytest.mark.parametrize("fate", ["removed", "demoted", "deleted"])
def test_what_a_member_has_handed_out_ends_with_its_role(server, tenant, fate):
    owner, guest = new_member(tenant), Person(server)
    invitation = invite(owner, guest, "owner").expect(201)
    token = Client(server, owner.post("tokens", {}).expect(201)["token"])

    {
        "removed": lambda: tenant.delete(f"members/{owner.email}").expect(204),
        "demoted": lambda: tenant.patch(f"members/{owner.email}", {"role": "viewer"}).expect(),
        "deleted": lambda: server.operator.delete(f"operator/users/{owner.email}").expect(204),
    }[fate]()

    assert (owner.get("keys").status, token.get("keys").status) == (401 if fate == "deleted" else 403, 401)
    if fate == "removed":
        owner.accept(invite(tenant, owner, "owner").expect(201)).expect()
    elif fate == "demoted":
        tenant.patch(f"members/{owner.email}", {"role": "owner"}).expect()
    assert guest.sign_up(invitation).status == 404 and tenant.items("invitations") == []


def test_a_key_gives_no_more_than_it_has_and_for_no_longer(server, tenant):
    owner, guest = new_member(tenant), Person(server)
    narrow = tenant.new_key(role="owner", scopes=["members", "read"])
    brief = tenant.new_key(role="owner", expires_at="2999-01-01T00:00:00Z")
    token = Client(server, tenant.post("tokens", {}).expect(201)["token"])

    assert [invite(it, guest, "owner").status for it in [narrow, brief, token]] == [403] * 3
    narrow.delete(f"members/{owner.email}").problem(403, "forbidden")
    narrow.patch(f"members/{owner.email}", {"role": "viewer"}).problem(403, "forbidden")
    higher = invite(tenant, guest, "owner").expect(201)
    narrow.delete(f"invitations/{higher['id']}").problem(403, "forbidden")
    invite(narrow, guest, "viewer").problem(403, "forbidden")
    tenant.delete(f"invitations/{higher['id']}").expect(204)
    guest.sign_up(invite(narrow, guest, "viewer").expect(201)).expect(201)
    narrow.patch(f"members/{guest.email}", {"role": "owner"}).problem(403, "forbidden")


def test_the_last_owner_cannot_lock_everyone_out(tenant):
    owner, other = new_member(tenant), new_member(tenant, "developer")

    owner.patch(f"members/{owner.email}", {"role": "viewer"}).problem(409, "in_use")
    owner.delete(f"members/{owner.email}").problem(409, "in_use")
    owner.delete(f"user/tenants/{tenant.name}").problem(409, "in_use")

    owner.patch(f"members/{other.email}", {"role": "owner"}).expect()
    owner.delete(f"user/tenants/{tenant.name}").expect(204)
    assert roles(tenant) == {other.email: "owner"}


def test_a_named_operator_is_in_the_audit_log_and_can_be_dismissed(start_server, database_url):
    server = start_server(database_url=database_url)
    operator, tenant, successor = new_operator(server), server.tenant(), Person(server)

    operator.post(f"operator/tenants/{tenant.name}/credits", {"amount": "5"}).expect(201)

    assert tenant.items("audit")[0]["actor"] == f"operator:{operator.email}"
    operator.acting_for(tenant).get("models").problem(403, "forbidden")
    invitation = operator.post("operator/invitations", {"email": successor.email}).expect(201)
    link = operator.post(f"operator/users/{new_member(tenant).email}/password-reset").expect(201)
    server.operator.delete(f"operator/users/{operator.email}/operator").expect(204)
    reset = {"token": token_of(link), "password": PASSWORD}
    successor.post("auth/reset-password", reset).problem(404, "not_found")
    operator.get("operator/tenants").problem(403, "forbidden")
    assert operator.get("whoami").expect() == {"kind": "user", "email": operator.email}
    successor.sign_up(invitation).problem(404, "not_found")


def test_rotating_the_operator_key_ends_its_invitations_and_no_others(start_server, database_url):
    server = start_server(database_url=database_url)
    operator, tenant, guests = new_operator(server), server.tenant(), [Person(server) for _ in range(3)]
    invitations = [
        server.operator.post("operator/invitations", {"email": guests[0].email}).expect(201),
        operator.post("operator/invitations", {"email": guests[1].email}).expect(201),
        invite(tenant, guests[2]).expect(201),
    ]

    operator.post("operator/keys", {}).expect(201)

    assert [it.sign_up(link).status for it, link in zip(guests, invitations, strict=True)] == [404, 201, 201]


def test_a_deleted_user_leaves_nothing_to_whoever_gets_the_address(server, tenant):
    person = new_operator(server)
    person.accept(invite(tenant, person).expect(201)).expect()

    server.operator.delete(f"operator/users/{person.email}").expect(204)

    assert (person.get("user").status, person.sign_in().status, roles(tenant)) == (401, 401, {})
    user = new_member(other := server.tenant(), "viewer", person.email).get("user").expect()
    assert (user["operator"], user["tenants"]) == (False, [{"name": other.name, "role": "viewer"}])


def test_the_command_line_manages_members_and_users(cli, server, tenant):
    own, operator = cli.acting_as(tenant), cli.acting_as(server.operator)
    first, odd, late = Person(server), Person(server, "a/b?c#d%2e+e@example.com"), Person(server)

    first.sign_up(
        {"url": operator.ok("users", "invite", first.email, "--tenant", tenant.name).strip()}
    ).expect(201)
    odd.sign_up({"url": own.ok("members", "invite", odd.email).strip()}).expect(201)
    own.ok("members", "update", odd.email.upper(), "--role", "Billing")
    assert roles(tenant) == {first.email: "owner", odd.email: "billing"} and odd.email in own.ok("members")

    pending = own.json("members", "invite", late.email)["id"]
    assert pending in own.ok("invitations") and pending in operator.ok("invitations")
    own.ok("invitations", "revoke", pending)
    own.ok("members", "remove", odd.email)
    first.accept(operator.json("users", "invite", first.email, "--operator")).expect()
    assert f"{tenant.name} (owner)" in operator.ok("users")
    operator.ok("users", "dismiss", first.email)
    operator.ok("users", "delete", odd.email)
    assert (tenant.items("invitations"), roles(tenant)) == ([], {first.email: "owner"})
    assert not first.get("user").expect()["operator"] and odd.get("user").status == 401
