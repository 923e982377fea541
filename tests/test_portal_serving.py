"""The portal's pages for models and endpoints, and its API reference."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from support import encoders, models
from support.browser import look, sign_in
from support.cli import Cli
from support.pages import choose, expect_error, field, output, press, run, snippet, submit_dialog, visit
from support.server import Server
from support.tensors import answer, request

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "gateway/demo/digits.onnx"
HELD_OUT = np.loadtxt(ROOT / "gateway/demo/held_out.csv", delimiter=",", dtype=int)


@pytest.fixture(scope="module")
def server(executable, tmp_path_factory):
    """With one thread, a tuning has one way to measure, and two cores are too many."""
    with Server(Cli(executable, tmp_path_factory.mktemp("server")), worker_threads=1) as server:
        yield server


@pytest.fixture
def tenant(server):
    prices = {"cpu_hours": "0.04", "memory_gib_hours": "0.005", "tokens": "0.00000002"}
    return server.tenant(server.plan("postpaid", "0.0002", storage_gib_months="0.02", **prices))


def drop(page, path):
    """Drag a file or a folder in from the desktop."""
    zone = page.get_by_role("group", name="Upload").bounding_box()
    drag = {"x": zone["x"] + 20, "y": zone["y"] + 20}
    drag["data"] = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ["dragEnter", "dragOver", "drop"]:
        devtools.send("Input.dispatchDragEvent", {"type": step, **drag})


def test_a_model_is_uploaded_deployed_called_and_deleted(page, server, tenant):
    sign_in(page, server, tenant)
    visit(page, tenant, "models")
    expect(page.get_by_text("No models yet")).to_be_visible()
    choose(page, "Choose files", DIGITS)
    dialog = page.get_by_role("dialog")
    expect(field(dialog, "Name")).to_have_value("digits")
    expect(field(dialog, "Price")).to_contain_text("per month for storage")
    look(page, "models-upload")
    press(dialog, "Upload")

    expect(field(dialog, "Price")).to_contain_text("$0.20 per 1,000 requests")
    field(dialog, "Runs in").select_option("Workers of its own")
    field(dialog, "Cores").fill("2")
    field(dialog, "Memory").fill("1 GiB")
    field(dialog, "Idle timeout").fill("900")
    expect(field(dialog, "Price")).to_contain_text("$0.085 per hour")
    press(dialog, "Deploy")
    expect_error(field(dialog, "Cores"), "This can be at most 1 on this server")
    expect(field(dialog, "Memory")).to_have_value("1 GiB")
    look(page, "endpoints-deploy")
    field(dialog, "Runs in").select_option("shared")
    submit_dialog(page, "Deploy")
    expect(page.get_by_text("Serves digits v1.")).to_be_visible()
    endpoint = tenant.get("endpoints/digits").expect()
    assert (endpoint["idle_timeout_seconds"], endpoint["resources"]) == (900, None)
    expect(page.get_by_role("img", name="Rate: no data")).to_be_visible()

    press(page, "Playground", "tab")
    press(page, "Run")
    expect(page.get_by_text(re.compile(r"Answered in [\d.,]+ ms"))).to_be_visible()
    pixels = field(page, "pixels")
    for text, error in [
        ("[[1, 2, 3]]", "has the shape [1, 3], and the model takes [any, 64]"),
        ("[[1, 2", "Write lists in brackets"),
        ("[[1], [2, 3]]", "of the same length"),
        (f"[[{'0, ' * 63}seven]]", "must be a number, and seven is not"),
    ]:
        pixels.fill(text)
        press(page, "Run")
        expect_error(pixels, error)
    pixels.fill(str(HELD_OUT[:3, 1:].tolist()))
    press(page, "Run")
    expect(output(page, "digit")).to_have_text(str(HELD_OUT[:3, 0].tolist()))
    (expected,) = models.session(DIGITS.read_bytes()).run(
        ["probabilities"], {"pixels": np.float32(HELD_OUT[:3, 1:])}
    )
    np.testing.assert_allclose(json.loads(output(page, "probabilities").text_content()), expected, atol=1e-5)
    look(page, "endpoint-playground")

    press(page, "Code", "tab")
    look(page, "endpoint-code")
    outputs = json.loads(run(tenant, "bash", "-c", snippet(page, "curl")))["outputs"]
    assert {it["name"]: it["shape"] for it in outputs} == {"digit": [1], "probabilities": [1, 10]}
    for client in ["Python", "tritonclient"]:
        assert "probabilities" in run(tenant, sys.executable, "-c", snippet(page, client))

    press(page, "Overview", "tab")
    expect(page.get_by_role("group", name="Answered").locator(".stat-value")).to_have_text("5")
    for chart, value in [("Rate", r"0\.\d+"), ("Latency", r"[\d.]+ ms"), ("Batch size", r"[1-3]")]:
        plot = page.get_by_role("img", name=chart, exact=True)
        expect(plot.locator(".visx-linepath")).to_have_attribute("d", re.compile(r"^M[\d.]+,[\d.]+"))
        expect(plot).to_contain_text(re.compile(value))
    look(page, "endpoint")

    press(page, "Settings")
    field(dialog, "Fewest replicas").fill("1")
    press(dialog, "Batching, limits and labels")
    press(dialog, "Add label")
    field(dialog, "Name of label 1").fill("team")
    field(dialog, "Value of label 1").fill("vision")
    look(page, "endpoint-settings")
    tenant.put("endpoints/digits", {"max_queue": 77}).expect()
    submit_dialog(page, "Save")
    endpoint = tenant.get("endpoints/digits").expect()
    assert (endpoint["min_replicas"], endpoint["labels"], endpoint["max_queue"]) == (
        1,
        {"team": "vision"},
        77,
    )

    page.get_by_role("link", name="digits v1").click()
    expect(page.get_by_role("row", name="pixels")).to_contain_text("[any, 64]")
    look(page, "model-version")
    press(page, "Delete")
    press(dialog, "Delete version")
    expect(dialog.get_by_role("alert")).to_contain_text("The endpoint 'digits' serves it")

    visit(page, tenant, "endpoints/digits")
    press(page, "Delete")
    field(dialog, "Type digits to confirm").fill("digits")
    submit_dialog(page, "Delete endpoint")
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
    visit(page, tenant, "models/digits")
    press(page, "Delete")
    submit_dialog(page, "Delete version")
    expect(page.get_by_text("No models yet")).to_be_visible()


def test_a_version_is_tried_promoted_rolled_back_and_tuned(page, new_page, server, tenant):
    tenant.deploy("scale", models.scale(2), max_batch_rows=1)
    for content in [models.scale(3), models.NOT_A_MODEL]:
        tenant.upload("scale", content).expect(201)

    def factor():
        return answer(tenant.infer("scale", request([[1, 1]])))[0][0]

    sign_in(page, server, tenant, "developer")
    visit(page, tenant, "endpoints/scale?tab=rollout")
    press(page, "Try a version")
    dialog = page.get_by_role("dialog")
    field(dialog, "Version").select_option("3")
    field(dialog, "Share").fill("100")
    press(dialog, "Deploy")
    expect(dialog.get_by_role("alert")).to_contain_text("The model does not load")
    expect(field(dialog, "Share")).to_have_value("100")
    look(page, "endpoint-refused")
    assert factor() == 2
    field(dialog, "Version").select_option("2")
    submit_dialog(page, "Deploy")
    assert factor() == 3
    expect(page.get_by_role("row", name="scale v2")).to_contain_text("CanaryReady100%1")
    look(page, "endpoint-rollout")

    viewer = new_page()
    sign_in(viewer, server, tenant, "viewer")
    for path, text, name in [
        ("models", "scale", "models"),
        ("models/scale", "scale (canary)", None),
        ("endpoints", "scale v2 as a canary, 100%", "endpoints"),
        ("endpoints/scale?tab=rollout", "Compare the two", None),
        ("endpoints/scale?tab=tuning", "is not tuned", None),
    ]:
        visit(viewer, tenant, path)
        expect(viewer.get_by_role("main").get_by_text(text)).to_be_visible()
        expect(viewer.get_by_role("main").get_by_role("button")).to_have_count(0)
        if name:
            look(viewer, name)
    expect(viewer.get_by_role("tab")).to_have_text(["Overview", "Code", "Rollout", "Tuning"])
    viewer.close()

    press(page, "Change traffic")
    field(dialog, "Traffic").select_option("Shadow")
    submit_dialog(page, "Save")
    expect(page.get_by_role("row", name="scale v2")).to_contain_text("100%, copied")
    assert factor() == 2
    press(page, "Playground", "tab")
    field(page, "x").fill("[[0.1, NaN]]")
    field(page, "Version").select_option("2")
    press(page, "Run")
    expect(output(page, "y")).to_have_text("[[0.3, NaN]]")

    press(page, "Rollout", "tab")
    press(page, "Roll back")
    submit_dialog(page, "Roll back")
    expect(page.get_by_text("Serves scale v1.")).to_be_visible()
    visit(page, tenant, "models/scale")
    expect(page.get_by_role("row", name="Version 1").get_by_role("link", name="scale")).to_be_visible()
    look(page, "model")
    press(page.get_by_role("row", name="Version 2"), "Deploy")
    field(dialog, "Traffic").select_option("Canary")
    submit_dialog(page, "Deploy")
    for step, version, expected in [("Promote", "v2", 3), ("Roll back", "v1", 2)]:
        press(page, step)
        submit_dialog(page, step)
        expect(page.get_by_text(f"Serves scale {version}.")).to_be_visible()
        assert factor() == expected

    press(page, "Tuning", "tab")
    field(page, "CPU").check()
    page.get_by_label("on my own sample").check()
    press(page, "Tune")
    after = page.get_by_role("table", name="Before and after").get_by_role("row", name="After")
    expect(after).to_be_visible()
    tuning = tenant.get("endpoints/scale/tuning").expect()
    assert tuning["own_sample"]
    shown = float(after.locator("[data-label='Rows a second']").text_content().replace(",", ""))
    assert shown == pytest.approx(tuning["after"]["measurement"]["rows_per_second"], abs=0.5)
    look(page, "endpoint-tuning")
    press(page, "Reset")
    submit_dialog(page, "Reset")
    expect(page.get_by_text("scale v1 is not tuned")).to_be_visible()


def test_a_dropped_folder_becomes_an_embedding_endpoint(page, server, tenant, tmp_path):
    files, folder = encoders.tiny("mean"), tmp_path / "tiny encoder"
    for path, content in (files | {".git/HEAD": b"hidden", "weights.safetensors": b"unused"}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    sign_in(page, server, tenant)
    visit(page, tenant, "models")
    dialog = page.get_by_role("dialog")
    choose(page, "Choose a folder", folder)
    expect(dialog.get_by_text("onnx/model.onnx", exact=True)).to_be_visible()
    submit_dialog(page, "Cancel")

    drop(page, folder)
    expect(field(dialog, "Name")).to_have_value("tiny-encoder")
    press(dialog, "Leave out weights.safetensors")
    press(dialog, "Upload")
    expect(field(dialog, "Price")).to_contain_text("$0.02 per million tokens")
    (version,) = tenant.items("models/tiny-encoder/versions")
    assert {file["path"] for file in version["files"]} == files.keys()
    submit_dialog(page, "Deploy")

    press(page, "Playground", "tab")
    texts, judge = encoders.TEXTS, encoders.Judge(files)
    field(page, "Texts").fill("\n".join(texts) + "\n")
    press(page, "Run")
    judge.check(json.loads(output(page, "embedding").text_content()), texts)
    cosine = page.get_by_role("row", name=texts[1]).get_by_role("cell").last.text_content()
    assert float(cosine) == pytest.approx(judge.vector(texts[0]) @ judge.vector(texts[1]), abs=1e-3)
    look(page, "endpoint-embedding")
    press(page, "Code", "tab")
    vector = json.loads(run(tenant, sys.executable, "-c", snippet(page, "OpenAI")))
    judge.check([vector], ["A goose flies south."])


def test_a_tensors_name_stays_text_and_its_integers_whole(page, server, tenant):
    name = """<b>it's "$HOME"</b>"""
    tensors = [[models.value(it, ["rows", 2], "INT64")] for it in [name, "y"]]
    tenant.deploy("echo", models.build([models.node("Identity", [name], ["y"])], *tensors))
    sign_in(page, server, tenant)
    visit(page, tenant, "endpoints/echo?tab=playground")
    field(page, name).fill(f"[[{2**63}, 0]]")
    press(page, "Run")
    expect_error(field(page, name), f"to {2**63 - 1}")
    extremes = str([[2**63 - 1, -(2**63)]])
    field(page, name).fill(extremes)
    press(page, "Run")
    expect(output(page, "y")).to_have_text(extremes)
    press(page, "Code", "tab")
    assert json.loads(run(tenant, "bash", "-c", snippet(page, "curl")))["outputs"][0]["data"] == [1, 1]


def test_the_reference_has_every_operation(page, server, tenant):
    paths = tenant.get("openapi.json").expect()["paths"]
    expected = {
        f"/reference/{operation['operationId']}": f"{method.upper()} {path}"
        for path, item in paths.items()
        for method, operation in item.items()
    }
    page.goto(f"{server.url}/reference")
    links = page.locator(".reference-link")
    expect(links).to_have_count(len(expected))
    listed = links.evaluate_all("links => links.map((it) => [it.pathname, it.firstChild.textContent])")
    assert dict(listed) == expected

    page.get_by_role("searchbox").fill("post /api/v1/keys")
    expect(links).to_have_count(1)
    look(page, "reference-search")
    links.click()
    expect(page).to_have_url(f"{server.url}/reference/create_key")
    page.reload()
    expect(page.locator("dt:text-is('Scope') + dd")).to_have_text("keys")
    expect(page.get_by_role("region", name="Body").get_by_role("listitem").first).to_contain_text("required")
    expect(page.get_by_role("region", name="Reply 201")).to_contain_text("api_key")
    created = json.loads(run(tenant, "bash", "-c", page.locator("pre code").text_content()))
    assert created["name"] in tenant.names("keys")

    page.goto(f"{server.url}/reference/deploy_endpoint")
    page.get_by_text("Fields of signature").click()
    page.get_by_text("Fields of inputs").click()
    expect(page.get_by_text("-1 is an axis of any length.")).to_be_visible()
    look(page, "reference-operation")
    page.get_by_role("link", name="API reference").click()
    expect(links).to_have_count(len(expected))
    look(page, "reference")
