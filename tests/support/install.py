"""What `infra/package/build` has made."""

import subprocess
from pathlib import Path

from support.variables import variable
from support.waiting import PATIENCE

TOP = Path(__file__).parents[2]


def packages():
    return Path(variable("ANSER_TEST_PACKAGES")).resolve()


def package(pattern):
    (found,) = packages().glob(pattern)
    return found


def attempt(*command, stdin="", **options):
    command = list(map(str, command))
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=3 * PATIENCE, **options
    )


def output(result):
    """Check that a command has succeeded."""
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout.strip()
