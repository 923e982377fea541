"""Batch inference: a job that runs an endpoint over a file, and writes a result for each row."""

import gzip
import json
import math
import subprocess

import pytest

from support import archives, models
from support.batches import Batch, deploy_handler, lines, parsed
from support.cli import Cli
from support.drivers import Sandbox, only_on
from support.recipes import environment
from support.servers import deploy_fake_llm, on_containers, tidied, wait_for_log
from support.waiting import PATIENCE, until
from support.workloads import MIB, SMALL_FLAGS

in_sandbox = only_on("sandbox")
ROWS = [{"id": "Zoë", "x": [0.1, 2]}, {"id": "b", "x": [3, 4]}]
RESULTS = [{"id": "Zoë", "y": [0.2, 4]}, {"id": "b", "y": [6, 8]}]
TEXT = "".join(json.dumps(it, ensure_ascii=False) + "\n" for it in ROWS)
HANDLER = b"""
import numpy as np

class Model:
    def predict(self, inputs):
        if "boom" in inputs:
            raise ValueError("no booms")
        return {"names": np.array([" ".join(inputs)]), "count": np.int64(len(inputs))} | inputs
"""
# It answers the rows below 20, and the others once a file has appeared on its volume.
GATED = b"""
import os, time

class Model:
    inputs = outputs = {"x": ("INT64", [-1])}

    def predict(self, inputs):
        while inputs["x"][0] >= 20 and not os.path.exists("/volumes/gate/open"):
            print("waiting", flush=True)
            time.sleep(0.1)
        return inputs
"""


@pytest.fixture
def user(user):
    with tidied(user):
        yield user


def numbered(count):
    return [{"id": it, "x": [it, -it]} for it in range(count)]


def doubled(count):
    return [{"id": it, "y": [2 * it, -2 * it]} for it in range(count)]


def double(tenant):
    tenant.deploy_batched("double", models.scale(2))
    return tenant


@on_containers
def test_every_row_gets_its_result_in_order_and_each_request_is_billed(user):
    batch = Batch(double(user), "double", numbered(2001), keep=["id"], rows_per_request=10)

    assert batch.results() == doubled(2001)
    assert "2001 rows" in batch.log and "0 failed" in batch.log
    assert user.billed() == 1 + 200


@in_sandbox
def test_a_bad_row_gets_an_error_and_spares_its_neighbours(user):
    user.deploy_batched("lookup", models.lookup())
    bad = {
        b'{"x": 99}': "out of data bounds",
        b'{"x": 1.5}': "takes INT64, not '1.5'",
        b'{"x": "many"}': "not the text 'many'",
        b'{"x": 99999999999999999999}': "a whole number from",
        b'{"x": null}': "no value",
        b'{"x": [[1], [2, 3]]}': "differ in length",
        b'{"z": 1}': "no column 'x'",
        b'{"x": 1': "of rows.jsonl is not JSON",
        b'{"x": 1, "city": "Malm\xf6"}': "not UTF-8",
        b"[" * 65 + b"]" * 65: "nests more than 64 deep",
        b"[" * 100_000: "nests more than 64 deep",
        b'"' + b"a" * (16 * MIB) + b'"': "longer than 16,777,216 characters",
    }
    rows = [row for it in bad for row in [{"x": 3}, it]] + [{"X": 4.0}, {"x": "5"}, 6]

    batch = Batch(user, "lookup", rows, setup={"memory_bytes": 256 * MIB})

    *results, fourth, fifth, sixth = batch.results()
    assert results[::2] == [{"y": 30}] * len(bad)
    for result, cause in zip(results[1::2], bad.values(), strict=True):
        assert list(result) == ["error"] and cause in result["error"]
    assert [fourth, fifth, sixth] == [{"y": 40}, {"y": 50}, {"y": 60}]
    assert "Failed: line 2 of rows.jsonl" in batch.log and f"{len(bad)} failed" in batch.log


@in_sandbox
def test_files_as_they_are_really_saved_give_the_same_results(user):
    files = {
        "bom.jsonl": TEXT.encode("utf-8-sig"),
        "powershell.JSONL": TEXT.replace("\n", "\r\n").encode("utf-16"),
        "blank-lines.ndjson": f"\n {TEXT}\n".replace("}\n", "}\n\n").encode(),
        "no-last-newline.json": TEXT.strip().encode(),
        "deep/packed.jsonl.gz": gzip.compress(TEXT.encode()),
        "array.json": json.dumps(ROWS).encode(),
        "indented-array.json": json.dumps(ROWS, indent=2).encode(),
        "jq.jsonl": "\n".join(json.dumps(it, indent=2) for it in ROWS).encode(),
    }
    others = {"README.md": b"# Rows", "_SUCCESS": b"", "empty.jsonl": b""}
    others["z-long-array.json"] = json.dumps(numbered(10_000)).encode()

    batch = Batch(double(user), "double", files | others, data="rows", keep=["id"], install=False)

    assert batch.results() == RESULTS * len(files) + doubled(10_000)
    assert "neither JSON Lines nor Parquet: 'README.md'" in batch.log


@in_sandbox
def test_a_lone_input_is_read_from_the_columns_that_suit_it(user):
    double(user).deploy_batched("echo", models.identity("BYTES"))
    wanted = [{"y": [2, 4]}, {"y": [6, 8]}]
    batches = [
        (Batch(user, "double", [[1, 2], [3, 4]]), wanted),
        (Batch(user, "double", [{"n": 7, "features": [1, 2]}, {"n": 8, "features": [3, 4]}]), wanted),
        (Batch(user, "double", [{"a": 1, "city": "Oslo", "b": 2}, {"b": 4, "a": 3}]), wanted),
        (Batch(user, "double", [{"y": 0, "a": 1, "b": 2}], keep=["Y"]), [{"Y": 0, "y": [2, 4]}]),
        (Batch(user, "double", [{"y": 0, "x": [1, 2]}], keep=["y"]), [{"y": 0, "output_y": [2, 4]}]),
        (Batch(user, "echo", [{"n": 1, "review": "good"}, "bare"]), [{"y": "good"}, {"y": "bare"}]),
    ]
    unclear = Batch(user, "double", [{"id": 0, "a": 1, "b": 2}])

    assert [batch.results() for batch, _ in batches] == [results for _, results in batches]
    assert "The input 'x' is read from 'a', 'b'" in batches[2][0].log
    assert "no row succeeded" in unclear.failure() and "--keep" in unclear.failure()


@in_sandbox
def test_several_inputs_and_models_without_rows(user):
    user.deploy_batched("both", models.sum_and_difference())
    user.deploy_batched("mean", models.mean_over_length())
    user.deploy("total", models.total())
    user.deploy("square", models.scale(2, [2, 2]))
    both = Batch(user, "both", [{"Right": [1, None], "LEFT": [5, 6], "note": {}}, [1, 2]])
    mean = Batch(user, "mean", [[1], [1, 3], [5], [2, 4], [1, 2, 6]])
    total = Batch(user, "total", [[1, 2], [3, 4], [[1, 2], [3, 4]]], rows_per_request=5)
    square = Batch(user, "square", [[[1, 2], [3, 4]], [1, 2, 3, 4], [1, 2]])

    named, bare = both.results()
    assert named["sum"][0] == 6 and named["difference"][0] == 4 and math.isnan(named["sum"][1])
    assert "an object with 'left', 'right'" in bare["error"]
    assert mean.results() == [{"y": [it]} for it in [1, 2, 5, 3, 3]]
    assert total.results() == [{"y": 3}, {"y": 7}, {"y": 10}]
    *fitting, short = square.results()
    assert fitting == [{"y": [[2, 4], [6, 8]]}] * 2 and "shape [2, 2]" in short["error"]


@in_sandbox
def test_a_handler_that_declares_nothing_gets_the_columns_that_are_not_kept(user):
    deploy_handler(user, "open", HANDLER)
    row = {"text": "héllo", "n": 2**60, "v": [0.1, 2], "yes": True, "raw": {"b64": "/wA="}}

    first, failed, bare = Batch(user, "open", [{"id": 1} | row, {"boom": 1}, [1, 2]], keep=["id"]).results()

    assert first == {"id": 1, "names": "text n v yes raw", "count": 5} | row
    assert "no booms" in failed["error"]
    assert bare == {"id": None, "names": "input", "count": 1, "input": [1, 2]}
    assert user.billed() == 2


@in_sandbox
def test_rows_that_turn_out_not_to_be_joinable_are_sent_alone(user):
    deploy_handler(user, "open", HANDLER)

    batch = Batch(user, "open", list(range(6)), rows_per_request=5)

    assert batch.results() == [{"names": "input", "count": 1, "input": it} for it in range(6)]
    assert "sent one by one" in batch.log


@in_sandbox
def test_chat_rows_are_requests_and_their_tokens_are_billed(user):
    deploy_fake_llm(user, "chat")
    asking = {"messages": [{"role": "user", "content": "one two three"}]}
    rows = [
        asking | {"max_tokens": 2, "stream": True},
        {"Prompt": "four five", "temperature": None},
        {
            "custom_id": "r-3",
            "method": "POST",
            "url": "/v1/chat/completions",
            "body": asking | {"model": "gpt"},
        },
        "six",
        asking | {"fake": {"status": 400}},
        {"question": "seven"},
    ]

    *answered, refused, unnamed = Batch(user, "chat", rows).results()

    assert [it["text"] for it in answered] == ["one two", "four five", "one two three", "six"]
    assert [it["finish_reason"] for it in answered] == ["length", "stop", "stop", "stop"]
    assert answered[2]["custom_id"] == "r-3" and answered[2]["response"]["body"]["model"] == "chat"
    assert "the fake refuses" in refused["error"] and "neither 'messages' nor 'prompt'" in unnamed["error"]
    meters = user.meters()
    for meter, count in {"input_tokens": 9, "output_tokens": 8}.items():
        assert meters[meter] == sum(it[meter] for it in answered) == count
    assert meters["requests"] == 4


@in_sandbox
def test_a_rate_limit_slows_it_down_and_fails_no_row(new_user):
    user = double(new_user(requests_per_second=50, burst=1))

    assert Batch(user, "double", numbered(12), keep=["id"], rows_per_request=1).results() == doubled(12)
    assert user.billed() == 12


@in_sandbox
def test_data_that_cannot_be_read_ends_it_with_the_cause(user):
    double(user)
    cut_short = Batch(user, "double", json.dumps(ROWS).encode()[:-1], data="rows.json", keep=["id"])
    causes = {
        "ends before its array does": cut_short,
        "has no rows": Batch(user, "double", b"\n"),
        "no column 'key'; the columns are 'id', 'x'": Batch(user, "double", ROWS, keep=["key"]),
        "Not a gzipped file": Batch(user, "double", ROWS, data="rows.jsonl.gz"),
        "not named as JSON Lines": Batch(user, "double", b"a,b\n1,2\n", data="rows.csv", install=False),
    }

    for cause, batch in causes.items():
        assert cause in batch.failure() and batch["exit_code"] == 2
    assert cut_short.results("failed") == RESULTS


@in_sandbox
def test_without_credit_it_ends_and_keeps_what_was_paid_for(cloud):
    user = double(cloud.prepaid_tenant("0.25"))

    batch = Batch(user, "double", numbered(1000), keep=["id"], rows_per_request=1)

    assert batch.ends()[0] != "succeeded" and "credit" in batch.log
    results = parsed(batch.output()["results.jsonl"])
    assert [it["id"] for it in results] == list(range(len(results)))
    answered = [it for it in results if "error" not in it]
    assert answered == [doubled(1000)[it["id"]] for it in answered]
    assert len(answered) == user.billed() == 25


def held_at_row_20(tenant, submitter=None):
    tenant.post("volumes", {"name": "gate", "size_bytes": 32 * MIB}).expect(201)
    deploy_handler(tenant, "gated", GATED, {"volumes": [{"volume": "gate"}]}, max_replicas=1)
    batch = Batch(submitter or tenant, "gated", list(range(100)))
    batch.tenant = tenant
    wait_for_log(tenant, "gated", "waiting")
    return batch


def open_gate(tenant):
    tenant.put("volumes/gate/files", archives.pack({"open": b""})).expect(204)


def check_stopped_midway(batch):
    results = parsed(batch.output()["results.jsonl"])
    assert 12 <= len(results) < 100
    assert all(it == {"x": row} or "error" in it for row, it in enumerate(results))
    assert results[:12] == [{"x": row} for row in range(12)]


@in_sandbox
def test_it_goes_on_after_the_server_restarts(start_cloud):
    tenant = (server := start_cloud()).tenant()
    batch = held_at_row_20(tenant)

    server.kill()
    server.start()
    open_gate(tenant)

    assert batch.results() == [{"x": it} for it in range(100)]
    tenant.delete("endpoints/gated").expect(204)


@in_sandbox
def test_a_revoked_key_ends_it(user):
    batch = held_at_row_20(user, user.new_key("nightly"))

    user.delete("keys/nightly").expect(204)
    open_gate(user)

    assert "key" in batch.failure()
    check_stopped_midway(batch)


@in_sandbox
def test_a_deleted_endpoint_ends_it(user):
    batch = held_at_row_20(user)

    deleting = user.send("DELETE", "endpoints/gated")
    until(lambda: user.get("endpoints/gated").status == 404, "the endpoint is gone")
    open_gate(user)

    assert deleting.reply().status == 204 and "gated" in batch.failure()
    check_stopped_midway(batch)


@in_sandbox
def test_a_cancelled_job_keeps_its_results(user):
    batch = held_at_row_20(user)

    batch.do("cancel")

    assert batch.ends()[0] == "cancelled" and "the job was stopped" in batch.log
    check_stopped_midway(batch)


@in_sandbox
def test_the_command_line_uploads_the_data_and_saves_the_results(anser, user):
    double(user)
    anser.write(".", {"my rows.jsonl": lines(ROWS)})

    anser.ok(
        "batch", "double", "--data", "my rows.jsonl", "--keep", "id", "--output", "out.jsonl", *SMALL_FLAGS
    )

    assert parsed((anser.folder / "out.jsonl").read_bytes()) == RESULTS
    assert "missing" in anser.fails("batch", "missing", "--data", "my rows.jsonl")


def with_pyarrow(folder, script):
    start = "import datetime, decimal, pyarrow as pa, pyarrow.parquet as pq\n"
    command = [environment() / "bin/python", "-c", start + script]
    subprocess.run(command, cwd=folder, check=True, timeout=PATIENCE)


@pytest.mark.training
def test_parquet_keeps_its_types_with_a_library_that_is_installed_once(executable, tmp_path):
    wheels = f"{environment()}/wheels"
    with Sandbox(Cli(executable, tmp_path), sandbox_paths=wheels) as server:
        anser = server.cli.acting_as(tenant := double(server.tenant()))
        command = ["batch", "double", "--keep=id"]
        for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}.items():
            tenant.put(f"secrets/{name}", {"value": value}).expect()
            command.append(f"--secret={name}")
        with_pyarrow(
            tmp_path,
            """pq.write_table(pa.table({
                "id": pa.array([0, 1, 2], pa.int16()),
                "at": pa.array([1, 2, None], pa.timestamp("ns", "Europe/Oslo")),
                "a": [None, 1.5, 2.5],
                "b": [None, decimal.Decimal("0.25"), decimal.Decimal(3)],
                "__index_level_0__": [7, 8, 9],
            }), "rows.parquet", row_group_size=2)""",
        )
        # The types of the results only show after their first row group.
        (tmp_path / "late.jsonl").write_bytes(lines([{"id": 1}] * 70_000 + [{"id": "a", "x": [1, 2]}]))
        (tmp_path / "wrong.parquet").write_bytes(lines(ROWS))

        anser.ok(*command, "--data=rows.parquet", "--keep=at", "--output=rows-out.parquet")
        anser.ok(*command, "--data=rows.parquet", "--keep=at", "--output=rows-out.jsonl")
        anser.ok(*command, "--data=late.jsonl", "--output=late-out.parquet")
        wrong = anser.run(*command, "--data=wrong.parquet")

        assert wrong.returncode == 2 and "cannot read wrong.parquet" in wrong.stdout + wrong.stderr
        assert len(tenant.names("environments")) == 1
    assert parsed((tmp_path / "rows-out.jsonl").read_bytes())[1:] == [
        {"id": 1, "at": "1970-01-01T00:00:00.000000002Z", "y": [3, 0.5]},
        {"id": 2, "at": None, "y": [5, 6]},
    ]
    with_pyarrow(
        tmp_path,
        """
found, late = pq.read_table("rows-out.parquet"), pq.read_table("late-out.parquet")
assert found.select(["id", "at"]) == pq.read_table("rows.parquet").select(["id", "at"]), found
assert found["y"].type == pa.list_(pa.float32()) and found["y"].to_pylist() == [None, [3, 0.5], [5, 6]]
assert found["error"].is_valid().to_pylist() == [True, False, False]
assert len(late) == 70_001 and late["id"][0].as_py() == "1" and late["error"].null_count == 1
assert late[-1:].to_pylist() == [{"id": "a", "y": [2, 4], "error": None}]
""",
    )
