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
    output(*pip, "install", *offline, "--no-compile", *folder.glob("anser-*-py3-none-any.whl"))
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


@only_on("sandbox")
def test_the_manuals_examples_run(run_examples, user, cli):
    with tidied(user):
        printed = run_examples(user, REPOSITORY / "docs/python.md").splitlines()

    assert {"100%", "1 [-1, 64]", "trained", "hello", "classifier ready", "Hello, Ada"} <= {*printed}
    assert any(it.endswith("] loaded") for it in printed)
    assert parsed((cli.folder / "project/greetings.jsonl").read_bytes()) == [
        {"id": 7, "greeting": "Hello, Bo"}
    ]
    assert printed[-1].startswith("404 not_found") and user.billed() == 11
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
