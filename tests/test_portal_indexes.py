"""The portal's pages for vector indexes."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support import encoders, models
from support.browser import look, sign_in
from support.pages import (
    button,
    detail,
    expect_error,
    field,
    figure,
    fill,
    part,
    press,
    row,
    run,
    submit_dialog,
    try_dialog,
    visit,
)

MARKUP = "<img src=x onerror=alert(1)>"
ODD_IDS = [MARKUP, "a/../b?c#d", "100%", "%2F", "x" * 512]
POINTS = [
    {"id": "origin", "vector": [0, 0], "metadata": {"lang": "en"}, "text": "Where it starts"},
    {"id": "near", "vector": [3, 4], "metadata": {"lang": "de"}},
    {"id": "far", "vector": [6, 9], "metadata": {"lang": "en", "tags": ["a", "b"]}},
]


@pytest.fixture
def tenant(server):
    return server.tenant(server.plan("postpaid", "0.0002", storage_gib_months="0.02"))


def new_index(tenant, vectors, **definition):
    tenant.post("indexes", {"name": "docs", "dimension": 2, "metric": "l2"} | definition).expect(201)
    if vectors:
        tenant.post("indexes/docs/vectors", {"vectors": vectors}).expect()


def stored(tenant, vector_id):
    return tenant.get(f"indexes/docs/vectors/{quote(vector_id, safe='')}")


def column(page, table, header):
    return page.get_by_role("table", name=table).locator(f"td[data-label='{header}']")


def value(page, name):
    return figure(page, name).locator(".stat-value")


def test_an_index_is_created_changed_rebuilt_and_deleted(page, server, tenant):
    sign_in(page, server, tenant)
    visit(page, tenant, "")
    press(page, "Indexes", "link")
    expect(page.get_by_text("No indexes yet")).to_be_visible()
    look(page, "indexes-empty")

    tenant.post("indexes", {"name": "taken", "dimension": 2, "min_replicas": 1}).expect(201)
    press(page, "Create an index")
    dialog = page.get_by_role("dialog")
    try_dialog(page, "Create", {"Name": "taken", "Dimension": "8193"})
    expect_error(field(dialog, "Dimension"), "at most 8192")
    try_dialog(page, "Create", {"Dimension": "384"})
    expect_error(field(dialog, "Name"), "exists already")
    try_dialog(page, "Create", {"Name": "docs", "Fewest replicas": "16"})
    expect_error(field(dialog, "Fewest replicas"), "can add up to 16")
    field(dialog, "Metric").select_option("Dot product")
    field(dialog, "Storage").select_option("16-bit floats")
    expect(field(dialog, "Price")).to_contain_text("$0.0162 per month for storage")
    press(dialog, "Add label")
    fill(dialog, {"Name of label 1": "team", "Value of label 1": "search"})
    look(page, "indexes-create")
    submit_dialog(page, "Create", {"Fewest replicas": "0"})
    expected = {"dimension": 384, "metric": "dot", "storage": "f16", "labels": {"team": "search"}}
    assert tenant.get("indexes/docs").expect().items() >= expected.items()

    press(page, "Details", "tab")
    expect(detail(page, "Labels")).to_have_text("team=search")
    press(page, "Settings")
    fill(dialog, {"Fewest replicas": "1", "Name of label 1": "owner"})
    tenant.patch("indexes/docs", {"idle_timeout_seconds": 77}).expect()
    submit_dialog(page, "Save")
    expected = {"min_replicas": 1, "idle_timeout_seconds": 77, "labels": {"owner": "search"}}
    assert tenant.get("indexes/docs").expect().items() >= expected.items()
    expect(value(page, "Replicas")).to_have_text("1")
    look(page, "index-details")

    press(page, "Rebuild")
    submit_dialog(page, "Rebuild")
    assert "index.rebuild" in [event["action"] for event in tenant.items("audit")]

    visit(page, tenant, "")
    press(row(page, "docs", "What is running"), "docs", "link")
    press(page, "Delete")
    expect(button(dialog, "Delete index")).to_be_disabled()
    submit_dialog(page, "Delete index", {"Type docs to confirm": "docs"})
    expect(column(page, "Indexes", "Name")).to_have_text(["taken"])
    look(page, "indexes")
    tenant.delete("indexes/taken").expect(204)


def test_a_search_takes_a_vector_and_a_filter_and_finds_similar_ones(page, server, tenant):
    new_index(tenant, POINTS)
    sign_in(page, server, tenant, "developer")
    visit(page, tenant, "indexes/docs")
    expect(value(page, "Vectors")).to_have_text("3")
    for label, text, error in [
        ("Vector", "1, 2, 3", "It has 3 values, but the index's dimension is 2"),
        ("Vector", "[1, NaN]", "NaN is not"),
        ("Vector", "1e39 0", "1e39 is not"),
        ("How many (k)", "1001", "at most 1000"),
        ("Filter", "{lang: en}", "Write a JSON object"),
        ("Filter", '{"n": 9007199254740993}', "would round"),
        ("Filter", '{"text": {"$like": "en"}}', "is no operator here"),
        ("Filter", '{"vector": {"$gt": []}}', "In the filter"),
    ]:
        fill(page, {"Vector": "[0. 0.]", "How many (k)": "2", "Filter": ""} | {label: text})
        press(page, "Search")
        expect_error(field(page, label), error)

    ids = column(page, "Results", "Id")
    fill(page, {"Filter": ""})
    press(page, "Search")
    expect(ids).to_have_text(["origin", "near"])
    expect(column(page, "Results", "Score")).to_have_text(["0", "5"])
    expect(row(page, "origin")).to_contain_text('Where it starts{"lang":"en"}')
    look(page, "index-search")
    press(row(page, "near"), "Find similar")
    expect(ids).to_have_text(["origin", "far"])

    fill(page, {"Filter": '{"lang": "en"}'})
    press(page, "Vectors", "tab")
    press(row(page, "far", "Vectors"), "Find similar")
    expect(ids).to_have_text(["origin"])
    expect(field(page, "Id")).to_have_value("far")
    for missing in ["gone", ".."]:
        fill(page, {"Id": missing})
        press(page, "Search")
        expect_error(field(page, "Id"), "No vector has this id")
    assert tenant.billed() == 3


def test_an_index_with_an_endpoint_takes_and_searches_text(page, server, tenant):
    files = encoders.tiny("mean")
    tenant.deploy("encoder", files)
    tenant.deploy("double", models.scale(2))
    sign_in(page, server, tenant)
    visit(page, tenant, "indexes?dialog=create")
    dialog = page.get_by_role("dialog")
    endpoint = field(dialog, "Embeddings endpoint")
    expect(endpoint.get_by_role("option")).to_have_text([re.compile("None"), "encoder"])
    endpoint.select_option("encoder")
    field(dialog, "Metric").select_option("l2")
    field(dialog, "Storage").select_option("i8")
    try_dialog(page, "Create", {"Name": "docs"})
    expect_error(field(dialog, "Storage"), "only under cosine")
    field(dialog, "Storage").select_option("f32")
    submit_dialog(page, "Create")

    press(page, "Vectors", "tab")
    for name, text in {"goose": "a goose flies south", "swan": "the swan sleeps"}.items():
        press(page, "Add a vector")
        submit_dialog(page, "Save", {"Id": name, "Text": text})
    press(row(page, "swan"), "Edit")
    fill(dialog, {"Text": "the swan swims"})
    expect(dialog).to_contain_text("searches go by the vector")
    look(page, "index-edit")
    field(dialog, "Make the vector from the text").check()
    submit_dialog(page, "Save")
    encoders.Judge(files).check([stored(tenant, "swan").expect()["vector"]], ["the swan swims"])

    press(page, "Search", "tab")
    field(page, "Text").fill("the swan swims")
    field(page, "Text").press("Enter")
    expect(column(page, "Results", "Text")).to_have_text(["the swan swims", "a goose flies south"])
    look(page, "index-search-text")
    tenant.delete("endpoints/encoder").expect(204)
    press(page, "Search")
    expect_error(field(page, "Text"), "'encoder' does not exist")


def test_vectors_are_browsed_written_and_deleted_whatever_their_ids(page, server, tenant):
    new_index(tenant, [{"id": f"{n:02}/%&", "vector": [n, 1]} for n in range(51)], metric="cosine")
    sign_in(page, server, tenant)
    visit(page, tenant, "indexes/docs?tab=vectors")
    ids, dialog = column(page, "Vectors", "Id"), page.get_by_role("dialog")
    expect(ids).to_have_count(50)
    press(page, "Next")
    expect(ids).to_have_text(["50/%&"])

    press(page, "Add a vector")
    for label, text, error in [
        ("Id", "..", "not be . or .."),
        ("Vector", "0, 0", "It is all zeros"),
        ("Metadata", '{"text": {"deep": 1}}', "must be a string, a number"),
        ("Text", "x" * 32769, "The text must have"),
    ]:
        try_dialog(
            page, "Save", {"Id": 'a": its id ', "Vector": "1 2", "Metadata": "", "Text": ""} | {label: text}
        )
        expect_error(field(dialog, label), error)
    metadata = {"note": MARKUP}
    submit_dialog(page, "Save", {"Id": MARKUP, "Text": MARKUP, "Metadata": json.dumps(metadata)})
    others = [{"id": it, "vector": [0.1, -2e-7], "text": "long" * 500} for it in ODD_IDS[1:]]
    tenant.post("indexes/docs/vectors", {"vectors": others}).expect()
    press(row(page, MARKUP), "Edit")
    submit_dialog(page, "Save", {"Vector": "[3, 4]"})
    expected = {"id": MARKUP, "vector": [3, 4], "text": MARKUP, "metadata": metadata}
    assert stored(tenant, MARKUP).expect() == expected
    expect(ids.last).to_have_text(ODD_IDS[-1])
    look(page, "index-vectors")
    press(page, MARKUP)
    expect(part(dialog, "Values")).to_contain_text("[3, 4]")
    expect(part(dialog, "Text")).to_contain_text(MARKUP)
    look(page, "index-vector")
    page.keyboard.press("Escape")

    for odd in ODD_IDS:
        page.get_by_role("searchbox", name="Look up an id").fill(odd)
        expect(ids).to_have_text([odd])
        press(row(page, odd), "Delete")
        submit_dialog(page, "Delete vector")
        expect(page.get_by_text("No vector has this id")).to_be_visible()
        stored(tenant, odd).expect(404)
    expect(value(page, "Vectors")).to_have_text("51")


def test_a_viewer_sees_the_vectors_and_can_neither_search_nor_write(page, server, tenant):
    new_index(tenant, POINTS)
    sign_in(page, server, tenant, "viewer")
    visit(page, tenant, "indexes?dialog=create")
    main = page.get_by_role("main")
    expect(row(page, "docs")).to_be_visible()
    expect(main.get_by_role("button")).to_have_count(0)
    press(page, "docs", "link")
    expect(page.get_by_role("tab")).to_have_text(["Vectors", "Details", "Code"])
    expect(main.get_by_role("button")).to_have_text(["far", "near", "origin"])
    press(page, "far")
    expect(part(page, "Values")).to_contain_text("[6, 9]")


def test_the_page_shows_a_build_and_a_failure(page, server, tenant):
    """The reply is made up, as a small index is built at once, and loads without fail."""
    new_index(tenant, [])
    index = tenant.get("indexes/docs").expect() | {
        "state": "building",
        "count": 80_000,
        "pending_count": 20_000,
    }
    page.route("**/api/v1/indexes/docs", lambda route: route.fulfill(json=index))
    sign_in(page, server, tenant)
    visit(page, tenant, "indexes/docs")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "75")
    expect(figure(page, "Graph")).to_contain_text("60,000 of 80,000")
    look(page, "index-building")
    index |= {"state": "failed", "pending_count": 0, "failure": MARKUP}
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    expect(page.get_by_role("progressbar")).to_have_count(0)


@pytest.mark.parametrize(
    "definition",
    [{"dimension": 2}, {"dimension": 384}, {"embeddings_endpoint": "encoder"}],
    ids=["short", "long", "text"],
)
def test_the_snippets_run_as_they_are(page, server, tenant, executable, tmp_path, definition):
    if "embeddings_endpoint" in definition:
        tenant.deploy("encoder", encoders.tiny("mean"))
    tenant.post("indexes", {"name": "docs"} | definition).expect(201)
    sign_in(page, server, tenant)
    visit(page, tenant, "indexes/docs?tab=code")

    def run_snippet(section, tab):
        press(part(page, section), tab, "tab")
        code = part(page, section).get_by_role("tabpanel", name=tab).locator("code").text_content()
        return run(tenant, "bash", "-ec", f'cd {tmp_path}; anser() {{ {executable} "$@"; }}\n{code}')

    for tab in ["curl", "CLI"]:
        run_snippet("Write", tab)
        assert "example" in run_snippet("Search", tab)
        if tab == "CLI":
            run_snippet("Import and export", "Export")
        tenant.delete("indexes/docs/vectors/example").expect(204)
    run_snippet("Import and export", "Import")
    assert stored(tenant, "example").expect()["metadata"] == {"lang": "en"}
    if "embeddings_endpoint" in definition:
        look(page, "index-code")
