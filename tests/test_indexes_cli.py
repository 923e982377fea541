"""`anser indexes`: its commands, and the files that it imports and exports."""

import gzip
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from support import encoders
from support.waiting import PATIENCE

VECTORS = [[1, 2, 3], [4, -5, 6], [7, 8, 9], [0, 0, -1]]
ITEMS = [
    {"id": "a", "vector": [0.5, 2, 3], "text": "Zoë's\ngoose", "metadata": {"lang": "en", "tags": ["x"]}},
    {"id": "gęś 🪿", "vector": [4, -5, 6], "metadata": {"year": 2024, "draft": False}},
    {"id": "z/007", "vector": [7, 8, 9], "metadata": {}},
]
# More than one write of an import, and than two pages of an export.
MANY = 2100
WITH_PYARROW = f"""
import datetime, decimal, json, uuid, numpy as np, pyarrow as pa, pyarrow.parquet as pq
ids, vectors = list("abcd"), {VECTORS}
def write(columns, name="rows", **options):
    pq.write_table(pa.table(columns), name + ".parquet", **options)
"""


@pytest.fixture
def anser(cli, tenant):
    """The shell of a tenant with the empty index `docs`."""
    create(anser := cli.acting_as(tenant), "docs")
    return anser


def create(anser, name):
    anser.ok("indexes", "create", name, "--dimension=3", "--metric=l2")


def stored(tenant, name="docs"):
    return tenant.items(f"indexes/{name}/vectors")


def field(tenant, key, name="docs"):
    return {item["id"]: item.get(key) for item in stored(tenant, name)}


def fill(tenant):
    tenant.post("indexes/docs/vectors", {"vectors": ITEMS}).expect()


def found(anser, *arguments, stdin=""):
    return [hit["id"] for hit in anser.json("indexes", "search", *arguments, stdin=stdin)["items"]]


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def importing(anser, content, file="rows"):
    """The command that imports this, from a file whose name does not tell its kind."""
    (anser.folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    return ["indexes", "import", "docs", file]


def with_pyarrow(anser, script):
    command = [sys.executable, "-c", WITH_PYARROW + script]
    return subprocess.check_output(command, cwd=anser.folder, timeout=PATIENCE)


def on_a_terminal(anser, *arguments):
    """What a command draws on standard error, and what it prints."""
    screen, terminal = pty.openpty()
    command, variables = [anser.executable, *arguments], anser.environment | {"TERM": "xterm"}
    printed = {"stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(command, env=variables, cwd=anser.folder, **printed) as process:
        os.close(terminal)
        drawn = b""
        # Reading fails once the command has ended.
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while more := reader.read(4096):
                drawn += more
        return drawn.decode(), process.stdout.read().decode()


def test_an_index_is_created_shown_updated_and_deleted(anser, tenant):
    options = "--dimension 8 --metric DOT --storage f16 --max-replicas 3 --idle-timeout 1h".split()
    expected = {"dimension": 8, "metric": "dot", "storage": "f16", "idle_timeout_seconds": 3600}

    created = anser.json("indexes", "create", "faq", *options, "--label=team=search", "--label=old=1")

    assert created.items() >= (expected | {"max_replicas": 3}).items()
    assert anser.json("indexes", "show", "faq") == created == tenant.get("indexes/faq").expect()
    assert anser.json("indexes", "list")["items"] == tenant.items("indexes")
    assert anser.ok("indexes").splitlines()[2].split() == ["faq", "idle", "0", "8", "dot", "0", "B"]
    assert {"f16", "1h", "team=search"} <= set(anser.ok("indexes", "show", "faq").split())

    updated = anser.json("indexes", "update", "faq", "--max-replicas=2", "--label=old=")
    assert updated == created | {"max_replicas": 2, "labels": {"team": "search"}}
    assert "(from 1 to 2)" in anser.ok("indexes", "update", "faq", "--min-replicas=1")

    assert "faq" in anser.ok("indexes", "delete", "faq")
    assert anser.json("indexes", "delete", "docs") == {}
    assert tenant.items("indexes") == []


def test_a_vector_is_put_read_replaced_and_removed(anser, tenant):
    name = "a/b ü?%2F#"
    put = ["indexes", "put", "docs", name]

    assert name in anser.ok(*put, "--vector=[0.5, 2, 3]", "--text=a goose", '--metadata={"lang": "en"}')
    shown = anser.ok("indexes", "get", "docs", name)
    assert all(part in shown for part in [name, "[0.5, 2.0, 3.0]", "a goose", '{"lang":"en"}'])

    assert anser.json(*put, "--vector", "-1,2,3") == {"count": 1}
    assert anser.json("indexes", "get", "docs", name) == {"id": name, "vector": [-1, 2, 3], "metadata": {}}

    fill(tenant)
    assert "2 of 3" in anser.ok("indexes", "remove", "docs", name, "a", "absent")
    assert anser.json("indexes", "remove", "docs", "z/007") == {"count": 1}
    assert stored(tenant) == ITEMS[1:2]


def test_search_shows_the_nearest_first_and_takes_its_options(anser, tenant):
    fill(tenant)
    query = ["docs", "--vector=0.5,2,3"]

    head, nearest, *rest = anser.ok("indexes", "search", *query).splitlines()

    assert head.split() == ["ID", "SCORE", "METADATA", "TEXT"] and len(rest) == 2
    assert nearest.split() == ["a", "0.0000", '{"lang":"en","tags":["x"]}', "Zoë's", "goose"]
    answer = tenant.post("indexes/docs/search", {"vector": [0.5, 2, 3]}).expect()
    assert anser.json("indexes", "search", *query) == answer
    assert found(anser, *query, "-k", 2, "--expansion", 200) == ["a", "gęś 🪿"]
    assert found(anser, *query, '--filter={"year": {"$gte": 2020}}') == ["gęś 🪿"]
    for piped in ["[7, 8, 9]", str(np.array([7.0, 8, 9])), "\ufeff7\r\n8\r\n9e0\r\n"]:
        assert found(anser, "docs", "--vector", "-", "-k1", stdin=piped) == ["z/007"]


def test_a_stored_text_cannot_send_commands_to_the_terminal(anser):
    anser.ok("indexes", "put", "docs", "a", "--vector=1,2,3", "--text=\x1b[2Jgoose")

    for command in [["get", "docs", "a"], ["search", "docs", "--vector=1,2,3"]]:
        shown = anser.ok("indexes", *command)
        assert "goose" in shown and "\x1b" not in shown


def test_an_index_with_an_endpoint_takes_imports_and_searches_texts(anser, tenant):
    tenant.deploy("tiny", encoders.tiny())
    (anser.folder / "rows.jsonl").write_text(lines([{"body": "the swan swims"}, {"body": "south"}]))

    assert f"{encoders.WIDTH} values" in anser.ok("indexes", "create", "faq", "--embeddings-endpoint=tiny")
    anser.ok("indexes", "put", "faq", "goose", "--text=a goose")
    anser.ok("indexes", "import", "faq", "rows.jsonl", "--text-column=body", "--row-ids")

    assert field(tenant, "text", "faq") == {"0": "the swan swims", "1": "south", "goose": "a goose"}
    assert found(anser, "faq", "A goose", "-k1") == ["goose"]
    assert found(anser, "faq", "the swan swims", "-k1") == ["0"]
    assert "tiny" in anser.ok("indexes", "show", "faq")


def test_rebuild_waits_for_the_graph_unless_told_not_to(anser, tenant):
    fill(tenant)

    rebuilt = anser.json("indexes", "rebuild", "docs")

    assert rebuilt.items() >= {"state": "ready", "count": 3, "pending_count": 0}.items()
    assert "docs" in anser.ok("indexes", "rebuild", "docs", "--no-wait")
    assert found(anser, "docs", "--vector=7,8,9", "-k1") == ["z/007"]


def test_mistakes_in_a_command_are_explained(anser, tenant):
    causes = {
        "create new": "--dimension",
        "create docs --dimension=3": "exists already",
        "create new --dimension=3 --metric=euclidean": "`l2`",
        "create new --embeddings-endpoint=absent": "'absent' does not exist",
        "show absent": "no index named 'absent'",
        "get docs absent": "no vector named 'absent'",
        "put docs a --vector=1,2": "2 values, but the index's dimension is 3",
        "put docs a --vector=1,nan,3": "'nan'",
        "put docs a --vector=1,2,3 --metadata=lang=en": "JSON object",
        "put docs a --text=goose": "no embeddings endpoint",
        "search docs goose --vector=1,2,3": "cannot be used with",
        'search docs --vector=1,2,3 --filter={"a":{"$like":1}}': "$like",
        "import docs absent.npy": "absent.npy",
        "import absent absent.npy": "no index named 'absent'",
    }

    for command, cause in causes.items():
        assert cause in anser.fails("indexes", *command.split()), command

    assert tenant.names("indexes") == ["docs"] and stored(tenant) == []


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", ">f2", ">f4", ">f8", "i1", "<i8"])
def test_an_array_is_imported_with_its_rows_numbers_as_ids(anser, tenant, dtype, order):
    assert anser.json(*importing(anser, saved(np.array(VECTORS, dtype, order=order)))) == {"count": 4}

    assert field(tenant, "vector") == dict(zip("0123", VECTORS, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_lines_of_a_file_name_an_arrays_rows(anser, tenant, encoding):
    (anser.folder / "ids.txt").write_bytes("007 \r\ngęś 🪿\r\nb\r\na\r\n\r\n".encode(encoding))

    assert "4 rows" in anser.ok(*importing(anser, saved(VECTORS)), "--ids=ids.txt")

    assert field(tenant, "vector") == dict(zip(["007", "gęś 🪿", "b", "a"], VECTORS, strict=True))


def test_ids_must_be_as_many_as_the_rows(anser, tenant):
    refusal = anser.fails(*importing(anser, saved(VECTORS)), "--ids=-", stdin="id\na\nb\nc\nd\n")

    assert "4 rows, but there are 5 ids" in refusal and stored(tenant) == []


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines(ITEMS).rstrip(), id="no last newline"),
        pytest.param("\ufeff" + lines(ITEMS).replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param("\n" + lines(ITEMS).replace("\n", "\n \t\n"), id="blank lines"),
        pytest.param(("\ufeff" + lines(ITEMS)).encode("utf-16-le"), id="UTF-16 LE"),
        pytest.param(("\ufeff" + lines(ITEMS)).encode("utf-16-be"), id="UTF-16 BE"),
    ],
)
def test_json_lines_are_read_as_editors_save_them(anser, tenant, content):
    assert anser.json(*importing(anser, content)) == {"count": 3}

    assert stored(tenant) == ITEMS


def test_columns_go_by_their_usual_names_and_the_others_become_metadata(anser, tenant):
    rows = [
        {"ID": 9007199254740993, "Embedding": [1, 2, 3], "TEXT": "goose", "lang": "en", "gap": None},
        {"id": 2.0, "values": "[4, -5, 6]", "text": None, "Metadata": '{"year": 2024}', "lang": "de"},
    ]

    anser.ok(*importing(anser, lines(rows)))

    assert stored(tenant) == [
        {"id": "2", "vector": [4, -5, 6], "metadata": {"year": 2024, "lang": "de"}},
        {"id": "9007199254740993", "vector": [1, 2, 3], "text": "goose", "metadata": {"lang": "en"}},
    ]


def test_an_empty_column_leaves_the_metadatas_field_of_its_name(anser, tenant):
    anser.ok(*importing(anser, lines([ITEMS[0] | {"lang": None}])))

    assert stored(tenant) == ITEMS[:1]


def test_options_name_the_columns_where_that_is_unclear(anser, tenant):
    command = importing(anser, lines([{"key": "a", "vector": [1], "embedding": [1, 2, 3], "body": "goose"}]))

    assert "--id-column" in anser.fails(*command)
    assert 'no column "url"' in anser.fails(*command, "--id-column=url")
    refusal = anser.fails(*command, "--id-column=key")
    assert all(part in refusal for part in ['"vector"', '"embedding"', "--vector-column"])
    anser.ok(*command, "--id-column=KEY", "--vector-column=embedding", "--text-column=body")

    assert stored(tenant) == [{"id": "a", "vector": [1, 2, 3], "text": "goose", "metadata": {"vector": [1]}}]


GOOD_LINES = lines(ITEMS) + "\n"
BAD_FILES = {
    "one axis": (saved(VECTORS[0]), "shape [3], but needs two axes"),
    "transposed": (saved(np.transpose(VECTORS)), "4 values, but the index's dimension is 3"),
    "complex": (saved(np.array(VECTORS, "c8")), "save them as float32"),
    "NaN": (saved([[1, 2, 3], [4, np.nan, 6]]), 'id "1": its vector is refused: its value at 1 is NaN'),
    "npz": (saved(VECTORS, np.savez), "numpy.save"),
    "array cut in half": (saved(np.ones((100, 3), "f4"))[:700], "cut short"),
    "array without rows": (saved(np.ones((0, 3))), "no rows"),
    "empty": ("", "no rows"),
    "gzip": (gzip.compress(GOOD_LINES.encode(), mtime=0), "unpack it"),
    "CSV": ("id,vector\n", "NumPy, Parquet or JSON Lines"),
    "Latin-1": (GOOD_LINES.encode() + '{"id": "Zoë"}'.encode("latin-1"), "line 5 is not UTF-8"),
    "line cut short": (GOOD_LINES + '{"id": "b", "vec', "line 5 is no JSON object"),
    "line too long": (GOOD_LINES + "x" * (4 << 20), "line 5 is over the limit"),
    "no vector": (GOOD_LINES + '{"id": "b", "v": [1, 2, 3]}', "line 5: it has neither a vector nor a text"),
    "null in a vector": (GOOD_LINES + '{"id": "b", "vector": [1, null, 3]}', "line 5: its vector is not"),
    "NaN in a line": (GOOD_LINES + '{"id": "b", "vector": [1, NaN, 3]}', "line 5 has NaN"),
    "fraction as id": (GOOD_LINES + '{"id": 1.5, "vector": [1, 2, 3]}', "line 5: its id 1.5"),
    "nested": (GOOD_LINES + '{"id": "b", "vector": [1, 2, 3], "by": {}}', '"b": the metadata\'s field "by"'),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_refused_with_the_cause(anser, tenant, kind):
    content, cause = BAD_FILES[kind]

    assert cause in anser.fails(*importing(anser, content))
    assert stored(tenant) == []


def test_rows_in_a_pipe_are_imported_or_refused_but_never_lost(anser, tenant):
    result = anser.run("indexes", "import", "docs", "/dev/stdin", stdin=lines(ITEMS))

    assert (result.returncode == 0, stored(tenant)) in [(True, ITEMS), (False, [])]


def test_an_import_that_stops_names_the_row_keeps_its_parts_and_can_be_run_again(anser, tenant):
    rows = [{"id": f"row-{n}", "vector": [n, 0, 0]} for n in range(MANY)]

    refusal = anser.fails(*importing(anser, lines([*rows, {"id": "short", "vector": [1]}])))

    kept = tenant.get("indexes/docs").expect()["count"]
    assert kept > 0 and f"after {kept} of {MANY + 1} rows" in refusal and '"short"' in refusal
    assert anser.json(*importing(anser, lines(rows))) == {"count": MANY}
    assert tenant.get("indexes/docs").expect()["count"] == MANY


def test_progress_is_drawn_only_on_a_terminal(anser):
    commands = {
        "Importing": importing(anser, saved(VECTORS)),
        "Exporting": ["indexes", "export", "docs", "out.npy"],
    }

    for activity, command in commands.items():
        drawn, printed = on_a_terminal(anser, *command, "--json")

        assert activity in drawn and "4/4" in drawn and json.loads(printed) == {"count": 4}
        assert anser.run(*command).stderr == ""


@pytest.mark.parametrize("file", ["out.jsonl", "out.parquet", "OUT.PARQUET"])
def test_an_export_is_imported_as_it_was(anser, tenant, file):
    fill(tenant)
    create(anser, "copy")

    assert f"3 vectors in {file}" in anser.ok("indexes", "export", "docs", file)
    anser.ok("indexes", "import", "copy", file)

    assert stored(tenant, "copy") == ITEMS


def test_an_export_of_many_pages_is_read_by_numpy_and_as_json(anser, tenant):
    array = np.random.default_rng(0).normal(size=(MANY, 3)).astype("f4")
    anser.ok(*importing(anser, saved(array)))
    create(anser, "copy")

    for file in ["out.npy", "out.jsonl", "out.parquet"]:
        assert anser.json("indexes", "export", "docs", file) == {"count": MANY}

    ids = np.loadtxt(anser.folder / "out.ids.txt", int)
    assert sorted(ids) == list(range(MANY))
    np.testing.assert_array_equal(np.load(anser.folder / "out.npy"), array[ids], strict=True)
    assert [json.loads(it) for it in (anser.folder / "out.jsonl").read_text().splitlines()] == stored(tenant)
    for source in [["out.npy", "--ids=out.ids.txt"], ["out.parquet"]]:
        assert anser.json("indexes", "import", "copy", *source) == {"count": MANY}
        assert stored(tenant, "copy") == stored(tenant)


def test_an_empty_index_is_exported(anser):
    for file in ["out.npy", "out.jsonl", "out.parquet"]:
        assert anser.json("indexes", "export", "docs", file) == {"count": 0}
        assert "no rows" in anser.fails("indexes", "import", "docs", file)

    assert np.load(anser.folder / "out.npy").shape == (0, 3)
    assert (anser.folder / "out.ids.txt").read_bytes() == (anser.folder / "out.jsonl").read_bytes() == b""


def test_a_failed_export_leaves_the_folder_as_it_was(anser):
    (anser.folder / "out.npy").write_text("older")

    assert ".parquet, .jsonl or .npy" in anser.fails("indexes", "export", "docs", "out.csv")
    assert "cannot write absent/out.npy" in anser.fails("indexes", "export", "docs", "absent/out.npy")
    assert "no index named" in anser.fails("indexes", "export", "absent", "out.npy")

    assert {path.name: path.read_text() for path in anser.folder.iterdir()} == {"out.npy": "older"}


def test_parquet_that_is_cut_short_is_refused(anser, tenant):
    fill(tenant)
    anser.ok("indexes", "export", "docs", "out.parquet")

    refusal = anser.fails(*importing(anser, (anser.folder / "out.parquet").read_bytes()[:-20], "cut.parquet"))

    assert "cannot read cut.parquet" in refusal and "Corrupt" in refusal


def test_parquet_is_read_with_every_kind_of_list_and_compression(anser, tenant):
    with_pyarrow(
        anser,
        """
for kind, of in {"list": pa.list_, "large": pa.large_list, "fixed": lambda it: pa.list_(it, 3)}.items():
    for dtype in ["float16", "float32", "float64", "int8"]:
        column = pa.array(list(np.array(vectors, dtype)), of(pa.from_numpy_dtype(dtype)))
        write({"id": ids, "vector": column}, f"{kind}-{dtype}")
for codec in ["none", "snappy", "zstd", "gzip", "lz4"]:
    write({"id": ids, "vector": vectors}, codec, compression=codec, row_group_size=3)
write({"Id": ids, "EMBEDDINGS": vectors}, "old", use_compliant_nested_type=False, version="1.0")
write({"id": pa.array(ids).dictionary_encode(), "values": vectors}, "new", data_page_version="2.0")
""",
    )
    files = sorted(anser.folder.glob("*.parquet"))
    assert len(files) == 19

    for file in files:
        anser.ok("indexes", "import", "docs", file)

        assert field(tenant, "vector") == dict(zip("abcd", VECTORS, strict=True)), file.name
        anser.ok("indexes", "remove", "docs", *"abcd")


@pytest.mark.parametrize(
    "metadata",
    [
        '[{"lang": "en", "year": None}, {"lang": None, "year": 2024}]',
        '[json.dumps({"lang": "en"}), json.dumps({"year": 2024})]',
    ],
    ids=["struct", "JSON"],
)
def test_a_frames_columns_become_metadata(anser, tenant, metadata):
    with_pyarrow(
        anser,
        f"""write({{
            "id": [9007199254740993, -1],
            "embedding": list(np.float32(vectors[:2])),
            "Text": pa.array(["gęś", None], pa.large_string()),
            "metadata": {metadata},
            "day": [datetime.date(2024, 1, 2), None],
            "tags": [["x", "y"], None],
            "price": [float("nan"), 1.5],
            "draft": [None, True],
            "nothing": [None, None],
            "__index_level_0__": [7, 9],
        }})""",
    )

    anser.ok("indexes", "import", "docs", "rows.parquet")

    first = {"lang": "en", "day": "2024-01-02", "tags": ["x", "y"]}
    assert stored(tenant) == [
        {"id": "-1", "vector": VECTORS[1], "metadata": {"year": 2024, "price": 1.5, "draft": True}},
        {"id": "9007199254740993", "vector": VECTORS[0], "text": "gęś", "metadata": first},
    ]


HOURS = "[datetime.datetime(2024, 1, 2, hour) for hour in range(4)]"
AFTER_TWO = {"$gt": "2024-01-02T02:30:00Z"}
TYPED_COLUMNS = {
    "microseconds": (f"pa.array({HOURS}, pa.timestamp('us', 'UTC'))", AFTER_TWO),
    "nanoseconds": (f"pa.array({HOURS}, pa.timestamp('ns'))", AFTER_TWO),
    "decimal": ("[decimal.Decimal(it) for it in ['1.5', '2', '9.25', '10']]", {"$gt": 9.5}),
    "float32": ("np.float32([0.4, 0.3, 0.2, 0.1])", {"$lte": 0.1}),
}


@pytest.mark.parametrize("kind", TYPED_COLUMNS)
def test_a_typed_column_is_filtered_by_the_values_that_it_shows(anser, kind):
    column, condition = TYPED_COLUMNS[kind]
    with_pyarrow(anser, f'write({{"id": ids, "vector": vectors, "x": {column}}})')

    anser.ok("indexes", "import", "docs", "rows.parquet")

    assert found(anser, "docs", "--vector=1,2,3", "--filter", json.dumps({"x": condition})) == ["d"]


def test_uuids_are_ids_in_their_usual_form(anser, tenant):
    name = "123e4567-e89b-12d3-a456-426614174000"
    column = f'pa.array([uuid.UUID("{name}").bytes], pa.uuid())'
    with_pyarrow(anser, f'write({{"id": {column}, "vector": vectors[:1]}})')

    anser.ok("indexes", "import", "docs", "rows.parquet")

    assert field(tenant, "vector") == {name: VECTORS[0]}


def test_a_bad_row_of_parquet_is_named_across_row_groups(anser):
    with_pyarrow(
        anser,
        """
write({"id": ids, "vector": [*vectors[:3], None]}, row_group_size=2)
write({"id": ids, "vector": vectors, "embedding": vectors}, "both")
write({"id": ids, "vector": vectors}, "packed", compression="brotli")
""",
    )

    assert "row 3: it has neither a vector" in anser.fails("indexes", "import", "docs", "rows.parquet")
    assert "--vector-column" in anser.fails("indexes", "import", "docs", "both.parquet")
    assert "brotli" in anser.fails("indexes", "import", "docs", "packed.parquet").lower()


def test_pyarrow_reads_an_export(anser, tenant):
    anser.ok("indexes", "export", "docs", "empty.parquet")
    fill(tenant)
    anser.ok("indexes", "export", "docs", "out.parquet")

    rows = with_pyarrow(
        anser,
        """
table, empty = pq.read_table("out.parquet"), pq.read_table("empty.parquet")
assert table["vector"].type.value_type == pa.float32() and empty == table[:0]
print(json.dumps([row | {"metadata": json.loads(row["metadata"])} for row in table.to_pylist()]))
""",
    )

    assert json.loads(rows) == [{"text": None} | item for item in ITEMS]


def test_a_column_that_metadata_cannot_hold_is_named_and_can_be_skipped(anser, tenant):
    with_pyarrow(anser, 'write({"id": [b"a"], "vector": vectors[:1], "Picture": [bytes([255])]})')

    assert '"Picture"' in anser.fails("indexes", "import", "docs", "rows.parquet")
    anser.ok("indexes", "import", "docs", "rows.parquet", "--skip-column=picture")

    assert stored(tenant) == [{"id": "a", "vector": VECTORS[0], "metadata": {}}]
