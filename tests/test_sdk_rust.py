"""The Rust client as it would be published, in a project of its own."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
MANIFEST = """
[package]
name = "newcomer"
edition = "2024"

[dependencies]
anser-client = {{ path = "{client}" }}
serde_json = "1"
tokio = {{ version = "1", features = ["full"] }}

[profile.dev]
debug = 0
"""


@pytest.mark.crate
def test_the_package_deploys_infers_and_reads_usage_as_its_readme_says(tenant, cli):
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    package = ["cargo", "package", "--locked", "--allow-dirty", "--no-verify", "--package", "anser-client"]
    subprocess.run([*package, "--target-dir", cli.folder], cwd=REPOSITORY, check=True)
    with tarfile.open(*cli.folder.glob("package/*.crate")) as crate:
        crate.extractall(cli.folder, filter="data")
    (client,) = cli.folder.glob("anser-client-*")
    example = re.search(r"```rust,no_run\n(.*?)```", (client / "README.md").read_text(), re.DOTALL)[1]
    project = cli.folder / "project"
    cli.write(
        project, {"Cargo.toml": MANIFEST.format(client=client).encode(), "src/main.rs": example.encode()}
    )
    shutil.copy(client / "Cargo.lock", project)
    shutil.copy(REPOSITORY / "gateway/demo/digits.onnx", project)

    environment = os.environ | {"ANSER_URL": tenant.server.url, "ANSER_API_KEY": tenant.key}
    printed = subprocess.check_output(["cargo", "run", "--target-dir", target], cwd=project, env=environment)

    answer, total = printed.decode().splitlines()
    outputs = {it["name"]: it["data"] for it in json.loads(answer)["outputs"]}
    assert sum(outputs["probabilities"]) == pytest.approx(1, abs=1e-3)
    assert float(total) == 0 and tenant.billed() == 1
    assert "publish" not in (client / "Cargo.toml").read_text()
    assert (client / "LICENSE").read_text() == (REPOSITORY / "LICENSE").read_text()
