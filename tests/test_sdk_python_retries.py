"""The Python clients behind a proxy that fails, and in front of a server from a later day."""

import datetime
import email.utils
from contextlib import closing
from decimal import Decimal

import numpy as np
import pytest

from support import models, sdk_python
from support.sdk_python import anser, errors
from support.sdk_python_proxy import (
    Proxy,
    add_fields,
    cut_reply,
    lose_reply,
    lose_request,
    refuse,
    stay_silent,
)

connect, waits = sdk_python.connect, sdk_python.waits
pytestmark = pytest.mark.usefixtures("waits")
INPUTS = {"x": np.array([[1, 2]], np.float32)}


@pytest.fixture
def proxy(server):
    with closing(Proxy(server).open()) as proxy:
        yield proxy


@pytest.fixture
def client(connect, tenant, proxy):
    return connect(tenant, proxy)


@pytest.fixture(scope="module")
def doubler(server):
    tenant = server.tenant()
    tenant.deploy("double", models.scale(2))
    return tenant


def test_a_credit_whose_reply_is_lost_counts_once(connect, server, tenant, proxy):
    api = connect(server.operator, proxy).api
    proxy.fail("POST", lose_reply, cut_reply(5), refuse(409, "request_in_progress"), refuse(502))

    api.add_credit(tenant.name, amount="10")
    assert len({it.headers["Idempotency-Key"] for it in proxy.requests}) == 1 and len(proxy.requests) == 5
    assert tenant.balance() == 10

    api.add_credit(tenant.name, amount="10")
    for _ in range(2):
        api.add_credit(tenant.name, amount=Decimal("0.5"), idempotency_key=tenant.name)
    assert tenant.balance() == Decimal("20.5")


def test_an_upload_is_sent_again_whole_and_makes_one_version(client, tenant, proxy, tmp_path):
    tenant.deploy("m", models.scale(3))
    (tmp_path / "m.onnx").write_bytes(models.scale(2))
    proxy.fail("POST", lose_request, lose_reply)
    proxy.fail("PUT", lose_reply)

    assert client.deploy(tmp_path / "m.onnx").version == 2
    assert len(tenant.items("models/m/versions")) == 2
    assert client.infer("m", INPUTS)["y"].tolist() == [[2, 4]]
    assert client.api.roll_back_endpoint("m").version == 1


def test_a_version_stays_if_its_deploy_may_be_under_way(client, tenant, proxy, tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.scale(2))
    proxy.fail("PUT", *[refuse(504)] * 5)

    with pytest.raises(errors.ServerError):
        client.deploy(tmp_path / "m.onnx")
    assert len(tenant.items("models/m/versions")) == 1


def test_a_deletion_whose_reply_is_lost_has_worked(client, tenant, proxy):
    tenant.new_key("old")
    proxy.fail("DELETE", lose_reply)
    client.api.revoke_key("old")

    proxy.fail("DELETE", refuse(429))
    with pytest.raises(errors.NotFoundError):
        client.api.revoke_key("old")


def test_waits_grow_and_attempts_end(client, proxy, waits):
    proxy.fail("GET", *[refuse(503)] * 9)
    with pytest.raises(errors.ServerError, match="Service Unavailable"):
        client.balance()

    assert len(proxy.requests) == 5
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, [0.5, 1, 2, 4], strict=True))


def test_retry_after_is_kept_to_and_a_long_one_is_left_to_the_caller(client, proxy, waits):
    proxy.fail("GET", refuse(429, retry_after="17"), refuse(503, retry_after="soon"))
    client.balance()
    assert waits[0] == 17 and waits[1] <= 1

    tomorrow = email.utils.format_datetime(datetime.datetime.now(datetime.UTC) + datetime.timedelta(1), True)
    proxy.fail("GET", refuse(429, retry_after=tomorrow))
    with pytest.raises(errors.RateLimitedError) as caught:
        client.balance()
    assert 80_000 < caught.value.retry_after <= 86_400 and len(waits) == 2


@pytest.mark.parametrize("status", [301, 400, 409, 500])
def test_what_will_not_pass_is_not_repeated(client, proxy, status):
    proxy.fail("GET", refuse(status))
    with pytest.raises(errors.ApiError) as caught:
        client.balance()
    assert (caught.value.status, len(proxy.requests)) == (status, 1)


def test_an_inference_that_may_have_been_billed_is_never_repeated(connect, doubler, proxy):
    client = connect(doubler, proxy)
    faults = [lose_reply, lose_request, cut_reply(3), refuse(502), refuse(503), refuse(504)]
    proxy.fail("POST", *faults, lose_reply, stay_silent)

    for _ in faults:
        with pytest.raises((errors.TransportError, errors.ServerError)):
            client.infer("double", INPUTS)
    with pytest.raises(errors.TransportError):
        client.api.tf_predict("double", {"instances": [[1, 2]]})
    assert len(proxy.requests) == len(faults) + 1
    with pytest.raises(errors.TransportError):
        connect(doubler, proxy, timeout=0.2).infer("double", INPUTS)


def test_an_inference_that_was_not_served_is_repeated(connect, server, doubler, monkeypatch):
    with closing(Proxy(server)) as proxy:
        backoff = anser._retries.backoff

        def open_and_back_off(*failure):
            if not proxy.is_open:
                proxy.open()
            return backoff(*failure)

        monkeypatch.setattr(anser._retries, "backoff", open_and_back_off)
        proxy.fail("POST", refuse(429, retry_after="1"))

        assert connect(doubler, proxy).infer("double", INPUTS)["y"].tolist() == [[2, 4]]
        assert len(proxy.requests) == 2


def test_pages_are_fetched_as_they_are_needed(client, tenant, proxy):
    tenant.new_key("first")
    keys = client.api.list_keys(page_size=1)
    assert (next(keys).name, len(proxy.requests)) == ("first", 1)
    proxy.fail("cursor=", lose_reply)
    assert [key.name for key in keys] == ["owner"]


def test_the_tenant_is_named_to_all_but_the_operators_routes(connect, tenant, proxy):
    api = connect(tenant, proxy, tenant=tenant.name).api
    api.get_balance()
    with pytest.raises(errors.ForbiddenError):
        api.get_plan("standard")
    assert [it.headers["Anser-Tenant"] for it in proxy.requests] == [tenant.name, None]


def test_a_later_servers_fields_values_and_codes_break_nothing(connect, doubler, proxy):
    api = connect(doubler, proxy).api
    later = add_fields(state="hibernating", region={"name": "north"})
    proxy.fail("GET", later, add_fields(kind="robot"), refuse(403, "new_code"), refuse(418, "teapot"))

    endpoint = api.get_endpoint("double")
    assert (endpoint.state, endpoint.model_extra) == ("hibernating", {"region": {"name": "north"}})
    assert api.whoami().kind == "robot"
    for kind, code in [(errors.ForbiddenError, "new_code"), (errors.ApiError, "teapot")]:
        with pytest.raises(kind) as caught:
            api.get_balance()
        assert (type(caught.value), caught.value.code) == (kind, code)


def test_a_reply_from_something_else_is_an_error_of_the_package(client, proxy):
    proxy.fail("/", refuse(200), refuse(200))
    for call in [client.balance, lambda: client.infer("double", INPUTS)]:
        with pytest.raises(errors.TransportError, match="not what an Anser server sends"):
            call()
