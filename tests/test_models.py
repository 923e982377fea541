"""Uploads are immutable versions, and a model reaches no file but its own."""

import ctypes
import hashlib
import os
import select

import pytest

from support import models
from support.api import multipart
from support.tensors import answer, request

ROW = request([[1, 10]])
WEIGHTS = models.WEIGHTS.tobytes()
PRODUCT = [[31, 42]]


def test_each_upload_is_a_new_version_with_its_size_and_hash(tenant):
    contents = [models.scale(2), models.lookup()]

    versions = [tenant.upload("m", content).expect(201) for content in contents]

    for number, (version, content) in enumerate(zip(versions, contents, strict=True), 1):
        assert (version["model"], version["version"], version["signature"]) == ("m", number, None)
        digest = hashlib.sha256(content).hexdigest()
        assert version["files"] == [
            {"path": version["main_file"], "size_bytes": len(content), "sha256": digest}
        ]
        assert tenant.get(f"models/m/versions/{number}").expect() == version
    model = tenant.get("models/m").expect()
    assert (model["latest_version"], model["version_count"]) == (2, 2)
    assert model["size_bytes"] == sum(map(len, contents))
    assert tenant.items("models") == [model]
    assert sorted(version["version"] for version in tenant.items("models/m/versions")) == [1, 2]


def test_simultaneous_uploads_get_different_numbers(tenant):
    sent = [tenant.send("POST", "models/m/versions", models.scale(n)) for n in range(8)]

    assert sorted(pending.reply().expect(201)["version"] for pending in sent) == list(range(1, 9))


def test_a_deleted_versions_number_is_never_used_again(tenant):
    for _ in range(2):
        tenant.upload("m", models.scale(2)).expect(201)

    tenant.delete("models/m/versions/2").expect(204)

    tenant.get("models/m/versions/2").problem(404, "not_found")
    assert tenant.get("models/m").expect()["latest_version"] == 1
    assert tenant.upload("m", models.scale(2)).expect(201)["version"] == 3


def test_a_deploy_records_the_signature(tenant):
    endpoint = tenant.deploy("table", models.lookup())

    signature = {
        "inputs": [{"name": "x", "datatype": "INT64", "shape": [-1]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1]}],
        "open_inputs": False,
        "open_outputs": False,
    }
    assert endpoint["signature"] == tenant.get("models/table/versions/1").expect()["signature"] == signature


def test_what_an_endpoint_serves_cannot_be_deleted(tenant):
    tenant.deploy("m", models.scale(2))
    tenant.deploy("m", models.scale(3))

    tenant.delete("models/m").problem(409, "in_use")
    tenant.delete("models/m/versions/2").problem(409, "in_use")
    tenant.delete("models/m/versions/1").expect(204)
    assert answer(tenant.infer("m", ROW)) == [[3, 30]]

    tenant.delete("endpoints/m").expect(204)
    tenant.delete("models/m").expect(204)
    assert tenant.items("models") == []


def stored(server, marker):
    return [path for path in server.data.rglob("*") if path.is_file() and marker in path.read_bytes()]


def test_deleting_a_model_removes_its_bytes_from_the_disk(server, tenant):
    marker = b"weights that only this test uploads"
    tenant.upload("m", marker).expect(201)
    assert stored(server, marker)

    tenant.delete("models/m").expect(204)

    assert not stored(server, marker)


def test_equal_uploads_by_two_tenants_share_nothing(server, tenant):
    other = server.tenant()
    other.upload("m", models.scale(2)).expect(201)
    assert tenant.upload("m", models.scale(2)).expect(201)["version"] == 1

    other.delete("models/m").expect(204)

    tenant.put("endpoints/m", {}).expect()
    assert answer(tenant.infer("m", ROW)) == [[2, 20]]


@pytest.mark.parametrize("location", ["weights.bin", "data/weights.bin"])
def test_case_12_a_model_with_external_weights_answers(tenant, location):
    tenant.deploy("m", {"model.onnx": models.external(location), location: WEIGHTS})

    assert answer(tenant.infer("m", ROW)) == PRODUCT


def test_case_12_a_model_without_its_weights_is_refused_by_the_files_name(server, tenant):
    detail = tenant.try_deploy("m", models.external("weights.bin")).problem(422, "deploy_failed")

    assert "weights.bin" in detail and str(server.data) not in detail


def test_case_12_the_cli_picks_up_the_weights_beside_a_file_or_names_what_is_missing(cli, tenant):
    cli = cli.acting_as(tenant)
    (cli.folder / "m.onnx").write_bytes(models.external("weights.bin"))
    (cli.folder / "unrelated.txt").write_text("private notes")
    assert "weights.bin" in cli.fails("deploy", "m.onnx")

    (cli.folder / "weights.bin").write_bytes(WEIGHTS)
    cli.ok("deploy", "m.onnx")

    assert answer(tenant.infer("m", ROW)) == PRODUCT
    (version,) = tenant.items("models/m/versions")
    assert {file["path"] for file in version["files"]} == {version["main_file"], "weights.bin"}


@pytest.fixture
def outside(tmp_path):
    """Valid weights outside any model's folder. The test fails if anything opens them."""
    path = tmp_path / "outside.bin"
    path.write_bytes(WEIGHTS)
    libc, in_open = ctypes.CDLL(None), 0x20
    watch = libc.inotify_init1(os.O_CLOEXEC)
    assert libc.inotify_add_watch(watch, bytes(path), in_open) > 0

    def opened():
        return bool(select.select([watch], [], [], 0)[0])

    yield path
    try:
        assert not opened(), "the file outside the model's folder was opened"
        assert path.read_bytes() == WEIGHTS
        assert opened(), "the watch does not work"
    finally:
        os.close(watch)


@pytest.mark.parametrize("prefix", ["/", "../" * 30, "data/" + "../" * 30], ids=["absolute", "up", "down-up"])
def test_case_13_external_data_outside_the_folder_is_refused_unread(tenant, outside, prefix):
    model = models.external(prefix + str(outside.relative_to("/")))

    detail = tenant.try_deploy("m", {"model.onnx": model, "data/other": b"x"}).problem(422, "deploy_failed")

    assert "outside the model's folder" in detail
    assert tenant.items("endpoints") == []


@pytest.mark.parametrize("given", ["bundle", "bundle/model.onnx"])
@pytest.mark.parametrize("location", ["../outside.bin", "link.bin"])
def test_case_13_the_cli_sends_no_file_from_outside_the_folder(cli, tenant, outside, given, location):
    bundle = cli.folder / "bundle"
    bundle.mkdir()
    (bundle / "model.onnx").write_bytes(models.external(location))
    if location == "link.bin":
        (bundle / location).symlink_to(outside)

    assert location in cli.acting_as(tenant).fails("deploy", given, "--name", "m")

    assert tenant.items("models") == []


@pytest.mark.parametrize("prefix", ["/", "../" * 30], ids=["absolute", "up"])
def test_an_upload_cannot_name_a_path_outside_its_folder(tenant, outside, prefix):
    files = {"model.onnx": models.scale(2), prefix + str(outside.relative_to("/")): b"overwritten"}

    tenant.upload("m", files).problem(400, "invalid_request")

    assert tenant.items("models") == []


def test_malformed_uploads_are_refused_and_leave_nothing(server, tenant):
    content = b"bytes of an upload that is refused"
    whole, headers = multipart([("model.onnx", content)])
    uploads = {
        "no bytes": (b"", None),
        "no files": multipart([]),
        "no ONNX file": multipart([("a.txt", content), ("b.txt", content)]),
        "one path twice": multipart([("model.onnx", content)] * 2),
        "a file as a folder": multipart([("model.onnx", content), ("model.onnx/weights", content)]),
        "cut off": (whole[:-25], headers),
    }

    statuses = {name: tenant.post("models/m/versions", *upload).status for name, upload in uploads.items()}

    assert statuses == dict.fromkeys(uploads, 400)
    assert tenant.items("models") == []
    assert not stored(server, content)


def test_an_upload_over_the_size_limit_is_refused_however_it_arrives(start_server):
    tenant, limit = start_server(max_model_size="1MiB").tenant(), 1 << 20
    half = bytes(limit // 2 + 1)

    for content in [half * 2, iter([half, half]), {"model.onnx": half, "weights.bin": half}]:
        tenant.upload("m", content).problem(413, "too_large")

    assert tenant.items("models") == []
    assert tenant.upload("m", bytes(limit)).expect(201)["size_bytes"] == limit


def test_empty_files_and_folders_count_against_the_storage_quota(server):
    tenant = server.tenant(storage_bytes=10_000)
    nothing = {f"{number}/a/b/c/empty": b"" for number in range(10)}

    tenant.upload("deep", {"model.onnx": b"x", **nothing}).problem(403, "quota_exceeded")


def test_an_upload_larger_than_a_json_body_honours_its_idempotency_key(tenant):
    content, once = bytes(3 << 20), {"Idempotency-Key": "once"}

    versions = [tenant.post("models/big/versions", content, once).expect(201)["version"] for _ in range(2)]

    assert versions == [1, 1]
