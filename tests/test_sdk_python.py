"""The Python clients against the real server: inference, deploys, the bill and the generated methods."""

import datetime
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pytest

from support import models, sdk_python
from support.sdk_python import REPOSITORY, anser, errors
from support.tensors import DTYPES, assert_identical, extremes

connect = sdk_python.connect
ROW = np.array([[1, 2]], np.float32)


@pytest.fixture
def client(connect, tenant):
    return connect(tenant)


def uploaded_files(tenant, model):
    return {it["path"]: it["sha256"] for it in tenant.items(f"models/{model}/versions")[0]["files"]}


def test_every_datatype_comes_back_exactly(connect, echoes):
    client = connect(echoes)
    for datatype in DTYPES:
        answer = client.infer(datatype, {"x": extremes(datatype)})["y"]
        assert_identical(answer, extremes(datatype))
        assert answer.flags.writeable


def test_an_array_may_have_any_layout_and_strings_any_form(connect, echoes):
    client, values = connect(echoes), np.arange(8, dtype=np.int32).reshape(4, 2)
    for array in [np.asfortranarray(values), values[::-2], values.astype(">i4"), values[:0]]:
        assert client.infer("INT32", {"x": array})["y"].tolist() == array.tolist()
    words = [["żółć", ""]]
    for given in [words, np.array(words, np.dtypes.StringDType()), np.char.encode(words, "utf-8")]:
        assert client.infer("BYTES", {"x": given})["y"].tolist() == words


def test_an_input_of_the_wrong_type_is_refused_by_name(connect, echoes):
    client = connect(echoes)
    with pytest.raises(errors.InvalidRequestError, match="'x'.*FP64"):
        client.infer("FP32", {"x": [[1.0, 2.0]]})
    for array in [np.ones((1, 2), complex), np.array([[None, 1]])]:
        with pytest.raises(TypeError, match="'x'"):
            client.infer("BYTES", {"x": array})


def test_outputs_and_the_version_can_be_chosen(client, tenant):
    tenant.deploy("both", models.sum_and_difference())
    inputs = {"left": ROW * 3, "right": ROW}

    answer = client.infer("both", inputs, version=1)
    assert {name: it.tolist() for name, it in answer.items()} == {"sum": [[4, 8]], "difference": [[2, 4]]}
    assert client.infer("both", inputs, outputs=["difference"]).keys() == {"difference"}
    with pytest.raises(errors.NotFoundError):
        client.infer("both", inputs, version=2)
    tenant.deploy("total", models.total())
    assert_identical(client.infer("total", {"x": ROW})["y"], np.array(3, np.float32))


def test_a_deploy_tells_its_progress_and_a_second_rolls_out(client, tmp_path):
    file, progress = tmp_path / "scale.onnx", []
    file.write_bytes(models.scale(np.full((200_000, 1, 1), 2), [200_000, 1, 2]))
    first = client.deploy(file, progress=lambda *it: progress.append(it), max_queue=7)
    file.write_bytes(models.scale(3))
    second = client.deploy(str(file))

    assert (first.name, first.version, second.version, second.max_queue) == ("scale", 1, 2, 7)
    assert client.infer("scale", {"x": ROW})["y"].tolist() == [[3, 6]]
    sent, totals = zip(*progress, strict=True)
    assert [*sent] == sorted({*sent}) and {*totals} == {sent[-1]}
    assert sum(100_000 < it < 700_000 for it in sent) >= 2


@pytest.mark.parametrize("path", ["project", "project/net.onnx"])
def test_a_deploy_sends_what_the_command_line_does(client, tenant, cli, path):
    files = {"net.onnx": models.external("./deep/wéights.bin"), "deep/wéights.bin": models.WEIGHTS.tobytes()}
    cli.write("project", files | {"labels.txt": b"a\nb\n", "notes.md": b"", ".git/config": b""})
    cli.acting_as(tenant).ok("deploy", path, "--name", "theirs")

    client.deploy(cli.folder / path, name="ours")

    assert uploaded_files(tenant, "ours") == uploaded_files(tenant, "theirs")
    assert client.infer("ours", {"x": ROW})["y"].tolist() == [[7, 10]]


def test_of_a_cached_hugging_face_repository_only_what_is_needed_goes(tmp_path):
    needed = ["onnx/model.onnx", "onnx/weights", "tokenizer.json", "1_Pooling/config.json"]
    snapshot, blobs = tmp_path / "snapshots/main", tmp_path / "blobs"
    blobs.mkdir()
    for number, name in enumerate([*needed, "onnx/model_int8.onnx", "model.safetensors"]):
        (blob := blobs / str(number)).write_bytes(models.external("weights"))
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(blob)

    assert anser._model_files.find(snapshot).keys() == {*needed}


def test_a_model_cannot_have_files_from_outside_its_folder_sent(client, tenant, cli):
    cli.write(".", {"private": b"x", "up/m.onnx": models.external("../private"), "link/m.onnx": b"x"})
    (cli.folder / "link/weights").symlink_to("../private")
    (cli.folder / "empty").mkdir()

    for path, words in [("up/m.onnx", "outside"), ("link", "outside"), ("empty", "no files")]:
        with pytest.raises(ValueError, match=words):
            client.deploy(cli.folder / path)
    with pytest.raises(FileNotFoundError):
        client.deploy(cli.folder / "missing.onnx")
    assert tenant.names("models") == []


def test_a_refused_model_leaves_no_version(client, tenant, tmp_path):
    tenant.deploy("m", models.scale(2))
    (tmp_path / "m.onnx").write_bytes(models.NOT_A_MODEL)

    with pytest.raises(errors.DeployFailedError):
        client.deploy(tmp_path / "m.onnx")

    assert [it.version for it in client.api.list_versions("m")] == [1]


def test_an_upload_that_is_refused_on_its_way_gives_the_reason(connect, server, tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(64 << 20)
    with pytest.raises(errors.QuotaExceededError):
        connect(server.tenant(storage_bytes=1 << 20)).deploy(file.name)


def test_a_file_that_changes_fails_its_upload(client, tenant, tmp_path):
    (file := tmp_path / "m.onnx").write_bytes(bytes(100))
    with pytest.raises(ValueError, match="has changed"):
        client.deploy(file, progress=lambda *_: file.write_bytes(bytes(50)))
    assert tenant.names("models") == []


def test_the_bill_is_exact_and_an_empty_account_is_refused(connect, server):
    tenant = server.prepaid_tenant("0.000000000007", price="0.000000000003")
    tenant.deploy("double", models.scale(2))
    client = connect(tenant)
    for _ in range(2):
        client.infer("double", {"x": ROW})
    with pytest.raises(errors.NoCreditError):
        client.infer("double", {"x": ROW})
    server.settle()

    usage = client.usage(group_by=["endpoint", "day"])
    assert {it.endpoint for it in usage.items} == {"double"}
    assert Decimal(usage.total) == Decimal("6e-12") and Decimal(client.balance().amount) == Decimal("1e-12")
    later = usage.from_.astimezone(datetime.timezone(datetime.timedelta(hours=2)))
    assert client.usage(from_=later).from_ == usage.from_


def test_a_field_that_is_left_out_stays_and_none_clears_it(client):
    assert Decimal(client.api.update_account(cap=Decimal("1E+2")).cap) == 100
    assert Decimal(client.api.update_account(billing_name="Acme").cap) == 100
    assert client.api.update_account(cap=None).cap is None


def test_a_list_goes_through_its_pages(client, tenant):
    names = [f"key-{number}" for number in range(5)]
    for name in names:
        client.api.create_key(name=name)

    assert [key.name for key in client.api.list_keys(page_size=2)] == [*names, "owner"]


def test_an_operator_reaches_bodies_pages_of_a_post_and_files(connect, server, tenant):
    api, name = connect(server.operator).api, server.unique("plan")
    api.create_plan(name=name, payment="postpaid", prices=[{"meter": "requests", "unit_price": "1"}])

    assert api.revise_plan(name, name=name, payment="postpaid", prices=[]).version == 2
    estimates = api.estimate_cost_for_all_plans(usage=[{"meter": "requests", "quantity": "1"}], page_size=1)
    assert sorted(it.plan for it in estimates) == sorted(server.operator.names("operator/plans"))
    export = server.operator.get(f"operator/tenants/{tenant.name}/usage/export").body
    assert b"".join(api.export_tenant_usage(tenant.name)) == export
    assert (api.whoami().kind, api.whoami().tenant, api.healthz()) == ("operator", None, None)


def test_an_export_is_saved_without_being_held_and_one_that_breaks_off_raises(client, tenant, tmp_path):
    name, weights = tenant.server.unique("weights"), os.urandom(24 << 20)
    tenant.upload("large", {"model.onnx": models.scale(2), name: weights}).expect(201)

    tracemalloc.start()
    try:
        with open(tmp_path / "all.zip", "wb") as file:
            file.writelines(client.api.export_own_data(volumes=False))
        _, most_held = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert most_held < len(weights) / 3
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.read(f"models/large/1/{name}") == weights
    next(tenant.server.data.rglob(name)).unlink()
    with pytest.raises(errors.TransportError):
        list(client.api.export_own_data())


def test_an_operator_exports_and_deletes_a_tenant(connect, server, tenant):
    api = connect(server.operator).api
    with pytest.raises(errors.InUseError, match="suspend"):
        api.delete_tenant(tenant.name)
    assert api.update_tenant(tenant.name, suspended=True).deleted_at is None

    archive = zipfile.ZipFile(io.BytesIO(b"".join(api.export_tenant(tenant.name))))
    api.delete_tenant(tenant.name)

    assert json.loads(archive.read("tenant.json"))["name"] == tenant.name
    assert isinstance(api.get_tenant(tenant.name).deleted_at, datetime.datetime)


def test_an_operator_lists_the_gateways_and_rotates_the_keys(connect, server, tenant):
    api, holder = (
        connect(server.operator).api,
        connect(tenant, api_key=connect(tenant).api.create_token().token),
    )
    assert [it.is_leader for it in api.list_gateways()] == [True]

    first = api.rotate_keyring()
    assert holder.api.whoami().tenant == tenant.name
    assert api.rotate_keyring(grace_seconds=0).generation == first.generation + 1
    with pytest.raises(errors.UnauthenticatedError):
        holder.api.whoami()


def test_every_listing_of_the_real_server_parses(connect, server, tenant):
    tenant.deploy("m", models.scale(2))
    document, called = json.loads((REPOSITORY / "sdk/openapi.json").read_text()), 0
    for path, operations in document["paths"].items():
        get = operations.get("get", {})
        schemes = {name for choice in get.get("security", []) for name in choice}
        if "{" not in path and schemes & {"tenant", "operator"}:
            api = connect(tenant if "tenant" in schemes else server.operator).api
            reply = getattr(api, get["operationId"])()
            for it in reply if hasattr(reply, "__next__") else [reply]:
                assert not getattr(it, "model_extra", None), path
            called += 1
    assert called > 30


@pytest.mark.parametrize("name", [".", "..", "../1", "1/../..", "1?x", "1#", "%31", "é"])
def test_a_name_reaches_no_other_route(client, tenant, name):
    tenant.upload("m", models.scale(2)).expect(201)
    with pytest.raises((errors.NotFoundError, errors.InvalidRequestError)):
        client.api.delete_version("m", name)
    with pytest.raises(ValueError, match="empty"):
        client.api.get_model("")
    assert len(tenant.items("models/m/versions")) == 1


def test_errors_have_the_class_of_their_code(connect, server):
    tenant = server.tenant(keys=2)
    api = connect(tenant).api

    def raised(call, *args, **kwargs):
        with pytest.raises(errors.ApiError) as caught:
            call(*args, **kwargs)
        error = pickle.loads(pickle.dumps(caught.value))
        assert error.detail in str(error)
        return type(error), error.status, error.code

    assert raised(api.create_key, name="owner") == (errors.AlreadyExistsError, 409, "already_exists")
    assert raised(api.create_key, name="a", typo=1) == (errors.InvalidRequestError, 400, "invalid_request")
    api.create_key(name="second")
    assert raised(api.create_key, name="third") == (errors.QuotaExceededError, 403, "quota_exceeded")
    assert raised(api.get_openai_model, "none") == (errors.NotFoundError, 404, "not_found")
    assert raised(api.infer, "none", {"inputs": []}) == (errors.NotFoundError, 404, "not_found")
    assert raised(next, api.read_job_log("none")) == (errors.NotFoundError, 404, "not_found")
    assert raised(connect(tenant, api_key="wrong").balance)[0] is errors.UnauthenticatedError
    tenant.update(suspended=True)
    assert raised(api.get_model, "m") == (errors.TenantSuspendedError, 403, "tenant_suspended")
