"""People, who keep their cookie as a browser does."""

from http.cookies import SimpleCookie
from urllib.parse import urlsplit

from support.api import Client

PASSWORD = "a long enough password"


def token_of(link):
    return urlsplit(link["url"]).fragment


class Person(Client):
    def __init__(self, server, email=None, tenant=None, cookie=None):
        super().__init__(server)
        self.email, self.tenant, self.cookie = email or f"{server.unique('user')}@example.com", tenant, cookie

    @property
    def authorization(self):
        headers = {"Origin": self.server.url, "Cookie": self.cookie, "Anser-Tenant": self.tenant}
        return {name: value for name, value in headers.items() if value}

    @property
    def secret(self):
        return self.cookie.partition("=")[2]

    def call(self, method, path, body=None, headers=None):
        reply = super().call(method, path, body, headers)
        for name, cookie in SimpleCookie(reply.headers.get("Set-Cookie")).items():
            self.cookie = cookie.value and f"{name}={cookie.value}"
        return reply

    def acting_for(self, tenant):
        return Person(self.server, self.email, tenant and tenant.name, self.cookie)

    def elsewhere(self):
        """The same person in another browser, signed out."""
        return Person(self.server, self.email, self.tenant)

    def sign_up(self, invitation=None, **fields):
        body = {"email": self.email, "password": PASSWORD, "invitation": invitation and token_of(invitation)}
        return self.post("auth/sign-up", body | fields)

    def sign_in(self, password=PASSWORD, headers=None):
        return self.post("auth/sign-in", {"email": self.email, "password": password}, headers)

    def accept(self, invitation):
        return self.post("user/invitations", {"token": token_of(invitation)})


def invite(by, person, role="developer"):
    return by.post("invitations", {"email": person.email, "role": role})


def new_member(tenant, role="owner", email=None):
    person = Person(tenant.server, email, tenant.name)
    person.sign_up(invite(tenant, person, role).expect(201)).expect(201)
    return person


def new_operator(server, email=None):
    person = Person(server, email)
    person.sign_up(server.operator.post("operator/invitations", {"email": person.email}).expect(201)).expect(
        201
    )
    return person
