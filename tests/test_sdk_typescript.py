"""The TypeScript package as a customer gets it: packed, and installed in an empty project."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from support import encoders, models
from support.api import Client
from support.batches import GREETER_PROJECT, parsed
from support.drivers import only_on
from support.servers import tidied
from support.tensors import DTYPES
from support.waiting import PATIENCE

ROOT = Path(__file__).parent.parent
SDK = ROOT / "sdk/typescript"
EXAMPLES = {
    page: re.findall(r"^```ts\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE)
    for page, path in {"manual": ROOT / "docs/typescript.md", "readme": SDK / "README.md"}.items()
}


def run(folder, *command, **variables):
    """Returns what the command prints. It sees neither the user's settings nor a registry."""
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    environment = {"PATH": os.environ["PATH"], "HOME": folder} | offline | variables
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def node(folder, script, tenant, **variables):
    return run(folder, "node", script, ANSER_URL=tenant.server.url, ANSER_API_KEY=tenant.key, **variables)


def node_tests(project, name, tenant, **variables):
    report = node(project, f"test/{name}.test.js", tenant, **variables)
    assert re.search(r"pass [1-9]", report), report


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not shutil.which("npm") or not (SDK / "node_modules").exists():
        pytest.skip("needs npm, and `npm ci` in sdk/typescript")
    folder, packed = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("packed")
    locked = json.loads((SDK / "package-lock.json").read_text())["packages"]
    needed = [SDK / path for path, package in locked.items() if path and not package.get("dev")]
    run(packed, "npm", "pack", SDK)
    run(packed, "npm", "pack", "--ignore-scripts", *needed)
    (folder / "package.json").write_text('{"private": true, "type": "module"}')
    run(folder, "npm", "install", "--no-audit", "--no-fund", *packed.glob("*.tgz"))

    shutil.copytree(SDK / "test", folder / "test")
    shutil.copy(ROOT / "gateway/demo/digits.onnx", folder)
    for name, model in {
        "double": models.scale(2),
        "pair": models.sum_and_difference(),
        "external": models.external("weights/w.bin"),
        "escaping": models.external("../outside.bin"),
    }.items():
        (folder / f"{name}.onnx").write_bytes(model)
    return folder


@pytest.fixture(scope="module")
def examples(project):
    """The scripts of each page's examples, once they and test/types.ts have passed strict checks."""
    sources = {
        page: [project / f"{page}-{number}.ts" for number in range(len(texts))]
        for page, texts in EXAMPLES.items()
    }
    for page, texts in EXAMPLES.items():
        for source, text in zip(sources[page], texts, strict=True):
            source.write_text(text)
    options = {
        "module": "nodenext",
        "target": "es2022",
        "strict": True,
        "exactOptionalPropertyTypes": True,
        "noUncheckedIndexedAccess": True,
        "skipDefaultLibCheck": True,
        "typeRoots": [str(SDK / "node_modules/@types")],
        "types": ["node"],
    }
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    run(project, SDK / "node_modules/.bin/tsc")
    return {page: [source.with_suffix(".js") for source in found] for page, found in sources.items()}


def test_the_package_holds_its_code_types_and_licence_and_nothing_else(project):
    installed = project / "node_modules/anser"

    assert {path.name for path in installed.iterdir()} == {"LICENSE", "README.md", "dist", "package.json"}
    assert (installed / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    version = json.loads((installed / "package.json").read_text())["version"]
    assert version == json.loads((ROOT / "sdk/openapi.json").read_text())["info"]["version"]


def test_the_readme_deploys_infers_and_reads_usage(project, examples, server):
    tenant = server.prepaid_tenant("1.00")
    tenant.spend(2)
    server.settle()
    (script,) = examples["readme"]

    output = node(project, script, tenant)

    assert "Float32Array(10)" in output
    # Its own request may not be on the bill yet.
    assert Decimal(output.split()[-1]) in [Decimal("0.02"), Decimal("0.03")]
    assert tenant.billed() == 3


@only_on("sandbox")
def test_the_manuals_examples_run_in_their_order(project, examples, cloud, new_user):
    user = new_user(cloud.plan("postpaid", "0.25"))
    (project / "project").mkdir()
    (project / "project/train.py").write_text("print('trained')")
    (project / "greeter").mkdir()
    for name, content in GREETER_PROJECT.items():
        (project / name).write_bytes(content)

    output = ""
    with tidied(user):
        for script in examples["manual"]:
            if ".usage(" in script.read_text():
                cloud.settle()
            output += node(project, script, user)

    for expected in [
        "[ 1, 10 ] Float32Array(10)",
        "The first row: Float32Array(10)",
        "The canary is version 2",
        "Hello, Ada\n",
        "] loaded\n",
        "trained\nsucceeded after",
        " s\ntrained\n",
        "The nearest is north\n",
        "digits requests 2 0.5",
        "the balance is -1",
        "Version 2 has",
        "there is no endpoint named 'absent'",
    ]:
        assert expected in output
    assert parsed((project / "greetings.jsonl").read_bytes()) == [{"id": 7, "greeting": "Hello, Bo"}]
    with zipfile.ZipFile(project / "export.zip") as archive:
        assert archive.read("models/digits/1/model.onnx") == (project / "digits.onnx").read_bytes()


@pytest.mark.parametrize("name", ["client", "uploads"])
def test_the_layer(project, tenant, name):
    node_tests(project, name, tenant)


def test_the_operators_calls(project, server, tenant):
    tenant.upload("large", {"model.onnx": models.scale(2), "weights": os.urandom(1 << 20)}).expect(201)

    node_tests(project, "operator", server.operator, LEAVING=tenant.name)

    with zipfile.ZipFile(project / "leaving.zip") as archive:
        assert archive.testzip() is None and archive.getinfo("models/large/1/weights").file_size == 1 << 20


def test_tensors(project, echoes):
    for datatype in ["FP16", "BF16"]:
        # Every value that the type has, each midpoint between two, and the floats on either side of those.
        with np.errstate(all="ignore"):
            exact = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[datatype]).astype(np.float32)
            ties = np.append(exact[:-1] / 2 + exact[1:] / 2, np.float32([65520, 1e38, 1e-45]))
            given = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
            given.tofile(project / f"{datatype}.given")
            given.astype(DTYPES[datatype]).astype(np.float32).tofile(project / f"{datatype}.rounded")

    node_tests(project, "inference", echoes)


def test_indexes(project, tenant):
    tenant.deploy_batched("tiny", encoders.tiny())

    node_tests(project, "indexes", tenant)


def test_retries(project, server, tenant):
    limited = server.tenant(requests_per_second=1, burst=1)

    node_tests(project, "retries", tenant, RATE_LIMITED_KEY=limited.key)

    # Two whose replies were lost, and two that were put off and then answered.
    assert tenant.billed() == 4


@only_on("sandbox")
def test_jobs_and_logs(project, user, executable):
    node_tests(project, "jobs", user, ANSER_BIN=executable)


@only_on("sandbox")
def test_handlers_servers_and_batches(project, user, executable):
    with tidied(user):
        node_tests(project, "programs", user, ANSER_BIN=executable)


@only_on("sandbox")
def test_a_page_in_chromium(project, examples, cloud, user):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    credentials = {"email": "owner@example.com", "password": "a long enough password"}
    invitation = {"email": credentials["email"], "role": "owner"}
    link = cloud.operator.post(f"operator/tenants/{user.name}/invitations", invitation).expect(201)["url"]
    Client(cloud).post("auth/sign-up", credentials | {"invitation": link.split("#")[1]}).expect(201)
    (example,) = (script for script in examples["manual"] if "deployChosen" in script.read_text())

    variables = {"CREDENTIALS": json.dumps(credentials), "EXAMPLE": example, "PATIENCE": str(PATIENCE)}
    node_tests(project, "browser", user, ANSER_TENANT=user.name, **variables)
