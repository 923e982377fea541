"""The contract: files in and out, and archives that try to leave their folder."""

from tarfile import CHRTYPE, LNKTYPE, SYMTYPE

import pytest

from support.archives import digest, entry, pack, unpack
from support.workloads import HOLD, SMALL_FLAGS, job_body, new_volume, submit

MARKER = b"marker-of-the-host"
HOSTILE = {
    "parent": lambda outside: {f"{'../' * 20}{outside}/new": b"x"},
    "absolute": lambda outside: {f"{outside}/new": b"x"},
    "through a link": lambda outside: {entry("link", SYMTYPE, outside): b"", "link/new": b"x"},
    "over a link": lambda outside: {entry("link", SYMTYPE, outside / "file"): b"", "link": b"x"},
    "hard link": lambda outside: {entry("link", LNKTYPE, outside / "file"): b""},
    "device": lambda _: {entry("link", CHRTYPE): b""},
}


@pytest.fixture
def outside(tmp_path):
    """A folder of the server's machine, which must stay as it is."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "file").write_bytes(MARKER)
    yield folder
    assert {it.name: it.read_bytes() for it in folder.iterdir()} == {"file": MARKER}


def test_files_go_in_through_jobs_and_out_again(anser, user):
    anser.write("images", {"a/goose": b"honk\n", "empty": b""})
    anser.ok("volumes", "create", "data", "--size", "32Mi")
    anser.ok("volumes", "upload", "data", "images", "--to", "in")
    run = ["run", "--no-upload", *SMALL_FLAGS, "--volume"]

    anser.ok(*run, "data", "--", "sh", "-c", "cd /volumes/data; mkdir out; tr a-z A-Z <in/a/goose >out/loud")
    read_only = anser.run(*run, "data:/data:ro", "--", "sh", "-c", "cat /data/out/loud; touch /data/new")

    assert read_only.returncode == 1 and "HONK" in read_only.stdout and "Read-only" in read_only.stdout
    anser.ok("volumes", "download", "data", "out", "--output", "got")
    assert [it.read_text() for it in (anser.folder / "got").rglob("loud")] == ["HONK\n"]
    assert unpack(user.get("volumes/data/files")).keys() == {"in/a/goose", "in/empty", "out/loud"}
    user.get("volumes/data/files?path=absent").problem(404, "not_found")


def test_a_volume_is_shared_while_in_use_and_gone_once_deleted(driver, user, new_user):
    volumes = new_volume(user, "v")
    script = "echo ready; until cat /volumes/v/message 2>/dev/null; do sleep 0.1; done"
    reader = submit(user, script, volumes=volumes).holds()
    user.delete("volumes/v").problem(409, "in_use")
    assert new_user().post("jobs", job_body(HOLD, volumes=volumes)).status in [400, 404]

    writer = submit(user, "cd /volumes/v; echo hello >draft; mv draft message", volumes=volumes)

    # Two kernels cannot write to one disk, so VMs take turns.
    if driver == "libvirt":
        assert "let go of the volume v" in writer.waits()
        reader.do("cancel")
        writer.reaches("succeeded")
        reader = submit(user, script, volumes=volumes)
    assert (writer.printed(), reader.printed()) == ("", "ready\nhello\n")
    user.delete("volumes/v").expect(204)
    new_volume(user, "v")
    assert unpack(user.get("volumes/v/files")) == {}


@pytest.mark.parametrize("kind", HOSTILE)
def test_an_archive_reaches_nothing_outside_its_folder(user, outside, kind):
    archive = pack(HOSTILE[kind](outside))
    new_volume(user, "v")

    assert user.put("volumes/v/files", archive).status in [204, 400]
    assert MARKER not in unpack(user.get("volumes/v/files")).values()

    if (reply := user.put(f"archives/{digest(archive)}", archive)).status != 400:
        job = submit(user, "! [ -c link ] || echo a device; cat link", archive=reply.expect()["sha256"])
        assert job.ends()[1] in ["exited", "cannot_start"]
        assert MARKER.decode() not in job.log and "a device" not in job.log


def test_a_command_does_not_run_on_half_of_its_folder(user):
    archive = pack({"first": b"", "../second": b""})
    uploaded = user.put(f"archives/{digest(archive)}", archive).expect()["sha256"]

    job = submit(user, "touch /volumes/v/ran", archive=uploaded, volumes=new_volume(user, "v"))

    assert job.ends() == ("failed", "cannot_start") and "outside" in job["reason"]
    assert unpack(user.get("volumes/v/files")) == {}


def test_the_links_that_a_job_leaves_are_not_followed(anser, user, outside):
    link = f"ln -s {outside} link; ln -s {outside}/file model.onnx"
    job = submit(user, f'cd /volumes/v; {link}; cd "$ANSER_OUTPUT"; {link}', volumes=new_volume(user, "v"))
    job.reaches("succeeded")

    paths = ["", "?path=link", "?path=link/file", "?path=model.onnx", f"?path={'../' * 20}{outside}"]
    replies = [user.get(f"volumes/v/files{path}") for path in paths] + [user.get(f"{job.path}/output")]
    replies.append(user.put("volumes/v/files?path=link", pack({"new": b"x"})))

    assert all(reply.status < 500 and MARKER not in reply.body for reply in replies), replies
    anser.fails("deploy", f"job://{job.name}")
    assert user.items("endpoints") == []


def test_an_upload_is_checked_and_belongs_to_its_tenant(user, new_user):
    archive = pack({"file": b"content"})
    new_volume(user, "v")

    user.put(f"archives/{digest(b'other')}", archive).problem(400, "invalid_request")
    user.put("volumes/v/files", b"no archive" * 100).problem(400, "invalid_request")
    assert user.put(f"archives/{digest(archive)}", archive).expect()["size_bytes"] == len(archive)

    assert new_user().post("jobs", job_body("true", archive=digest(archive))).status in [400, 404]
    assert submit(user, "cat file", archive=digest(archive)).printed().strip() == "content"
