"""The Python package as it is generated, built and installed, and its manual's examples."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.batches import GREETER_PROJECT, parsed
from support.drivers import only_on
from support.sdk_python import REPOSITORY, SDK, anser
from support.servers import tidied

DOCUMENT = json.loads((REPOSITORY / "sdk/openapi.json").read_text())
TRAIN = b"import os\nprint('trained')\nopen(os.environ['ANSER_OUTPUT'] + '/weights', 'w')\n"
TABLES = b"""
import datetime, numpy as np, pyarrow as pa, pyarrow.parquet as pq, anser

indexes = anser.Client().indexes
for name in ["docs", "copy"]:
    indexes.create(name=name, dimension=2)

def load(columns, **options):
    pq.write_table(pa.table(columns), "in.parquet")
    try:
        indexes.import_file("docs", "in.parquet", **options)
    except ValueError as error:
        print(error)

load({
    " ID": [1.0, 2.0],
    "Embedding": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    "text": ["a goose", ""],
    "metadata": ['{"lang": "en"}', None],
    "day": [datetime.date(2024, 1, 2), None],
    "price": [np.nan, 1.5],
    "__index_level_0__": [5, 6],
})
load({"key": ["k"], "emb": ["[5, 6]"], "values": [7], "metadata": [{"a": [1]}]},
     id_column="KEY", vector_column="emb")
load({"vector": [[7, 8]]}, row_ids=True)
load({"vector": [[7, 8]]})
load({"id": [1], "vector": [[1, 2]], "values": [7]})
load({"id": [1], "point": [[1, 2]]})
indexes.export_file("docs", "out.parquet")
indexes.import_file("copy", "out.parquet")
indexes.create(name="cli", dimension=2)
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def output(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """That of an empty venv, into which the wheel is installed."""
    folder, wheels = tmp_path_factory.mktemp("package"), output(SDK / "fetch-wheels").strip()
    offline = ["--no-index", "--no-cache-dir", "--find-links", wheels]
    output(sys.executable, "-m", "venv", folder / "venv")
    pip = [python := folder / "venv/bin/python", "-m", "pip", "--isolated"]
    output(*pip, "wheel", *offline, "--no-deps", "--wheel-dir", folder, SDK)
    (wheel,) = folder.glob("anser-*-py3-none-any.whl")
    output(*pip, "install", *offline, "--no-compile", f"{wheel}[parquet]")
    return python


@pytest.fixture
def run_examples(python, cli):
    """Runs a page's examples as one program, in a project that holds a model and a script."""

    def run_as(tenant, page):
        examples = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        model = (REPOSITORY / "gateway/demo/digits.onnx").read_bytes()
        cli.write("project", {"digits.onnx": model, "train.py": TRAIN, "main.py": "".join(examples).encode()})
        cli.write("project", GREETER_PROJECT)
        return output(python, "main.py", cwd=cli.folder / "project", env=cli.acting_as(tenant).environment)

    return run_as


def test_the_wheel_deploys_infers_and_reads_usage_as_its_readme_says(run_examples, tenant):
    *probabilities, total = run_examples(tenant, SDK / "README.md").splitlines()

    assert sum(map(float, re.findall(r"[\d.e+-]+", " ".join(probabilities)))) == pytest.approx(1, abs=1e-3)
    assert re.fullmatch(r"\d+(\.\d+)?", total) and tenant.billed() == 1


def test_the_wheel_is_typed_and_licensed_and_has_the_servers_version(python):
    (metadata,) = python.parents[1].glob("lib/*/site-packages/anser-*.dist-info")

    assert metadata.name == f"anser-{DOCUMENT['info']['version']}.dist-info"
    assert (metadata / "licenses/LICENSE").read_text() == (REPOSITORY / "LICENSE").read_text()
    assert (metadata.parent / "anser/py.typed").exists()


def test_parquet_fills_an_index_and_the_command_line_reads_its_export(python, tenant, cli, executable):
    cli.write("project", {"main.py": TABLES})
    folder, environment = cli.folder / "project", cli.acting_as(tenant).environment

    refusals = output(python, "main.py", cwd=folder, env=environment).splitlines()
    output(executable, "indexes", "import", "cli", "out.parquet", cwd=folder, env=environment)

    assert refusals == [
        "row 0 of in.parquet: it has no id; give id_column, row_ids or ids",
        "both 'vector' and 'values' could be the vector; say which with vector_column",
        "the file has only ['id', 'point']; name its vector_column or text_column",
    ]
    for name in ["docs", "copy", "cli"]:
        stored = tenant.items(f"indexes/{name}/vectors")
        assert [(it["id"], it["vector"], it.get("text"), it.get("metadata", {})) for it in stored] == [
            ("0", [7, 8], None, {}),
            ("1", [1, 2], "a goose", {"lang": "en", "day": "2024-01-02"}),
            ("2", [3, 4], None, {"price": 1.5}),
            ("k", [5, 6], None, {"a": [1], "values": 7}),
        ]


@only_on("sandbox")
def test_the_manuals_examples_run(run_examples, user, cli):
    with tidied(user):
        printed = run_examples(user, REPOSITORY / "docs/python.md").splitlines()

    assert {"100%", "1 [-1, 64]", "trained", "hello", "classifier ready", "Hello, Ada"} <= {*printed}
    assert "The nearest is doc-7" in printed
    assert any(it.endswith("] loaded") for it in printed)
    assert parsed((cli.folder / "project/greetings.jsonl").read_bytes()) == [
        {"id": 7, "greeting": "Hello, Bo"}
    ]
    assert printed[-1].startswith("404 not_found") and user.billed() == 14
    assert b"weights" in (cli.folder / "project/output.tar").read_bytes()
    with zipfile.ZipFile(cli.folder / "project/export.zip") as archive:
        assert "models/classifier/1/model.onnx" in archive.namelist()


def test_every_operation_and_field_of_the_document_is_there():
    operations = {it["operationId"] for path in DOCUMENT["paths"].values() for it in path.values()}
    for api in [anser._sync.api.Api, anser._async.api.AsyncApi]:
        assert {name for name in vars(api) if not name.startswith("_")} == operations

    for name, schema in DOCUMENT["components"]["schemas"].items():
        if "properties" in schema and not name.startswith("List_") and name != "ModelFiles":
            reply, request = getattr(anser.types, name, None), getattr(anser.params, name, None)
            assert reply or request, name
            if reply:
                reply.model_rebuild()
                assert {it.alias or key for key, it in reply.model_fields.items()} == {*schema["properties"]}
            if request:
                assert request.__annotations__.keys() == schema["properties"].keys()


@pytest.fixture
def copy(tmp_path):
    for path in ["sdk/python", "infra/scripts"]:
        shutil.copytree(
            REPOSITORY / path, tmp_path / path, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for path in ["sdk/openapi.json", "ruff.toml"]:
        shutil.copy(REPOSITORY / path, tmp_path / path)
    return tmp_path / "sdk/python"


def test_the_check_names_drift_and_leftovers_and_changes_nothing(copy):
    edited, leftover = copy / "src/anser/types.py", copy / "src/anser/_sync/old.py"
    for file in [edited, leftover]:
        file.write_text("edited = True\n")

    result = run(copy / "generate", "--check")

    assert result.returncode == 1 and result.stderr.endswith(": _sync/old.py, types.py\n"), result.stderr
    assert edited.read_text() == leftover.read_text() == "edited = True\n"


@pytest.mark.parametrize("part", ["schema", "operation"])
def test_generating_fails_rather_than_skip_anything(copy, part):
    document, broken = json.loads(json.dumps(DOCUMENT)), {"$ref": "#/components/schemas/Missing"}
    if part == "schema":
        document["components"]["schemas"]["New"] = {"type": "object", "properties": {"field": broken}}
    else:
        document["paths"]["/api/v1/keys"]["post"]["requestBody"]["content"]["application/json"]["schema"] = (
            broken
        )
    (copy.parent / "openapi.json").write_text(json.dumps(document))

    result = run(copy / "generate")

    assert result.returncode == 1 and result.stderr.startswith("skipped")
    assert {"schema": "schemas/New", "operation": "POST /api/v1/keys"}[part] in result.stderr
