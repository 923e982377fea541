"""npm's oidc-provider, as the provider of single sign-on."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from support.waiting import PATIENCE

NODE = Path(__file__).parents[1] / "node"
# To a browser this is another site than the server's, so cookies' SameSite counts.
HOST = "127.0.0.2"
CLIENT = {"client_id": "anser", "client_secret": "a secret of the two"}


class Provider:
    """`people` has the claims of each login. Start a server with `settings`, and then `register` it."""

    def __init__(self, people):
        self.people = people

    def __enter__(self):
        if not shutil.which("node") or not (NODE / "node_modules/oidc-provider").exists():
            pytest.skip("needs node, and `npm ci` in tests/node")
        self.process = subprocess.Popen(
            ["node", NODE / "provider.js", HOST],
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        try:
            self.issuer = self._line()
        except BaseException:
            self.__exit__()
            raise
        self.settings = {f"oidc_{name}": value for name, value in {"issuer": self.issuer, **CLIENT}.items()}
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def _line(self):
        spoke, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
        line = self.process.stdout.readline().decode().strip() if spoke else ""
        assert line, "the provider did not start"
        return line

    def register(self, server):
        client = CLIENT | {"redirect_uris": [f"{server.url}/api/v1/auth/sso/callback"]}
        self.process.stdin.write(json.dumps({"client": client, "people": self.people}).encode() + b"\n")
        assert self._line() == "ready"
