"""The `anser` command, kept away from the user's own settings, profile and proxies."""

import json
import os
import subprocess
from contextlib import contextmanager

from support.waiting import PATIENCE

# The cache under HOME holds ONNX Runtime, unless the setting names a library.
INHERITED = ["PATH", "HOME", "XDG_CACHE_HOME", "ANSER_ONNXRUNTIME_LIBRARY"]


class Cli:
    def __init__(self, executable, folder, **variables):
        self.executable, self.folder, self.variables = executable, folder, variables
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.environment = inherited | {"XDG_CONFIG_HOME": str(folder / "config")} | variables

    def write(self, folder, files):
        """Put a dict of files by path into a folder."""
        for path, content in files.items():
            (self.folder / folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / folder / path).write_bytes(content)

    def with_variables(self, **variables):
        return Cli(self.executable, self.folder, **self.variables | variables)

    def acting_as(self, client):
        return self.with_variables(ANSER_URL=client.server.url, ANSER_API_KEY=client.key)

    def run(self, *arguments, stdin=""):
        return subprocess.run(
            [self.executable, *map(str, arguments)],
            input=stdin,
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    @contextmanager
    def started(self, *arguments):
        """Run the command in the background, with its output and its errors in one pipe."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [self.executable, *map(str, arguments)]
        with subprocess.Popen(command, env=self.environment, cwd=self.folder, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def ok(self, *arguments, stdin=""):
        """Check that the command succeeds, and return its standard output."""
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments, stdin=""):
        return json.loads(self.ok(*arguments, "--json", stdin=stdin))

    def fails(self, *arguments, stdin=""):
        """Check that the command fails without crashing, and return the cause."""
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode > 0, result
        assert result.stderr.strip() and "panicked" not in result.stderr
        return result.stderr
