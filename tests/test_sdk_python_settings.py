"""Where the Python client finds its server and its key."""

from urllib.parse import parse_qsl

import pytest

from support import sdk_python
from support.api import HOST, Client
from support.sdk_python import anser, errors
from support.waiting import PATIENCE


@pytest.fixture(autouse=True)
def profile(monkeypatch, tmp_path):
    sdk_python.forget_settings(monkeypatch, tmp_path)
    (tmp_path / "config/anser").mkdir(parents=True)
    return tmp_path / "config/anser/profile.toml"


def tenant_of(**options):
    with anser.Client(**options) as client:
        return client.api.whoami().tenant


def test_arguments_rank_above_the_environment_and_that_above_the_profile(server, cli, monkeypatch):
    saved, exported, given = (server.tenant() for _ in range(3))
    with pytest.raises(errors.ConfigurationError, match="anser login"):
        anser.Client()
    cli.ok("login", "--url", server.url, stdin=saved.key)

    monkeypatch.setenv("ANSER_API_KEY", " ")
    assert tenant_of() == saved.name
    monkeypatch.setenv("ANSER_API_KEY", f"{exported.key}\n")
    assert tenant_of() == exported.name
    assert tenant_of(api_key=given.key) == given.name
    with pytest.raises(errors.ConfigurationError, match="empty"):
        anser.Client(api_key="")


def test_the_saved_key_goes_only_to_its_own_server(server, tenant, profile, monkeypatch):
    profile.write_text(f'url = "{server.url}"\napi_key = "{tenant.key}"\n')

    monkeypatch.setenv("ANSER_URL", f"{HOST}:{server.port}/")
    assert tenant_of() == tenant.name
    monkeypatch.setenv("ANSER_URL", f"{HOST}:{server.grpc_port}")
    with pytest.raises(errors.ConfigurationError, match="the saved key is for"):
        anser.Client()


def test_the_saved_tenant_goes_only_with_the_saved_key(profile, monkeypatch):
    profile.write_text(f'url = "http://{HOST}"\napi_key = "saved"\ntenant = "acme"\n')

    def tenant(api_key=None, tenant=None):
        return anser._settings.resolve(None, api_key, tenant).tenant

    assert (tenant(), tenant(api_key="another")) == ("acme", None)
    monkeypatch.setenv("ANSER_TENANT", "exported")
    assert (tenant(), tenant(tenant="given")) == ("exported", "given")


@pytest.mark.parametrize("text", ["api_key = hush", 'api_key = "hush"', 'url = 1\napi_key = "hush"'])
def test_a_damaged_profile_is_not_quoted_nor_read_without_need(server, tenant, profile, text):
    profile.write_text(text)
    with pytest.raises(errors.ConfigurationError, match="is damaged") as caught:
        anser.Client()
    assert "hush" not in str(caught.value) and caught.value.__context__ is None
    assert tenant_of(url=server.url, api_key=tenant.key) == tenant.name


@pytest.mark.parametrize("wrong", [{"url": f"ftp://{HOST}"}, {"url": "http://"}, {"api_key": "hush\nhush"}])
def test_a_wrong_setting_is_refused_at_once(wrong):
    with pytest.raises(errors.ConfigurationError) as caught:
        anser.Client(**{"url": HOST, "api_key": "hush"} | wrong)
    assert "hush" not in str(caught.value)


def test_a_server_on_loopback_is_called_without_a_proxy(server, tenant, monkeypatch):
    for name in ["no_proxy", "NO_PROXY"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://{server.grpc_address}")
    assert tenant_of(url=server.url, api_key=tenant.key) == tenant.name


def test_a_person_who_logged_in_through_the_browser_picks_among_their_tenants(start_server, cli, monkeypatch):
    server = start_server(sign_up="open")
    browser, page = Client(server), {"Origin": server.url}
    person = {"email": "owner+python@example.com", "password": "a long enough password"}
    page["Cookie"] = browser.post("auth/sign-up", person, page).headers["Set-Cookie"].partition(";")[0]
    browser.post("user/tenants", {"name": "first"}, page).expect(201)
    with cli.started("login", "--browser", "--url", server.url) as login:
        link = next(line for line in login.stdout if "#" in line).strip()
        browser.post("user/sign-ins", dict(parse_qsl(link.partition("#")[2])), page).expect(201)
        assert login.wait(PATIENCE) == 0

    with anser.Client() as client:
        for _ in range(2):
            user = client.api.create_own_tenant(name="second", idempotency_key="once")
        assert (user.email, client.api.whoami().tenant) == (person["email"], "first")
        assert client.api.update_member(user.email, role="owner").email == user.email
    monkeypatch.setenv("ANSER_TENANT", "second")
    assert tenant_of() == "second"
