"""The commands in each example's README, with its real model."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import Cli
from support.drivers import Sandbox
from support.recipes import TRAINING_PATIENCE, environment
from support.servers import llama_folder, tidied, token_bill

pytestmark = pytest.mark.examples

EXAMPLES = Path(__file__).parents[1] / "examples"
# `make test-examples` has fetched the weights, and the sandbox has the handlers' libraries.
PRELUDE = """
python() { [[ $1 == fetch.py ]] || "$TEST_PYTHON" "$@"; }
anser() { if [[ $1 == deploy && $2 == . ]]; then set -- "$@" --no-install; fi; "$TEST_ANSER" "$@"; }
"""


@pytest.fixture(scope="module")
def cloud(executable, tmp_path_factory):
    cli = Cli(executable, tmp_path_factory.mktemp("server"))
    with Sandbox(cli, sandbox_paths=f"{environment()},{llama_folder()}") as server:
        yield server


@pytest.fixture
def owner(cloud):
    with tidied(cloud.tenant()) as tenant:
        yield tenant


def follow_readme(example, tenant):
    """Returns what the commands print."""
    (commands,) = re.findall(r"```sh\n(.*?)```", (EXAMPLES / example / "README.md").read_text(), re.DOTALL)
    cli = tenant.server.cli.acting_as(tenant)
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", PRELUDE + commands],
        cwd=EXAMPLES / example,
        env=cli.environment | {"TEST_PYTHON": sys.executable, "TEST_ANSER": str(cli.executable)},
        capture_output=True,
        timeout=TRAINING_PATIENCE,
    )
    assert result.returncode == 0, result
    return result.stdout.decode(errors="replace")


def test_sentiment(owner):
    assert re.findall("POSITIVE|NEGATIVE", follow_readme("sentiment", owner)) == ["POSITIVE", "NEGATIVE"]
    assert owner.get("endpoints/sentiment").expect()["batched"]


def test_translation(owner):
    printed = follow_readme("translation", owner)

    assert "Das Haus ist klein." in printed and re.search("merci", printed, re.IGNORECASE)
    unknown = {"inputs": {"text": ["Hello."], "language": ["Klingon"]}}
    assert "must be one of" in owner.predict("translation", unknown).error(400)
    assert owner.billed() == 1


def test_speech_to_text(owner):
    assert "the weather is very nice today" in follow_readme("speech-to-text", owner).lower()
    assert "RIFF" in owner.predict("speech", {"instances": ["not a recording"]}).error(400)


def test_chat(owner):
    assert "The capital of France is Paris." in follow_readme("chat", owner)

    requests, read, written = token_bill(owner)
    assert (requests, read) == (1, 37) and 7 <= written <= 60
