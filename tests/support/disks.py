"""A small disk under a server's data folder. It is in a mount namespace, so no mount can be left behind."""

import errno
import shlex
import subprocess
from pathlib import Path

import pytest

from support.cli import Cli


class SmallDisk:
    """Give it a server that has not started yet."""

    def __init__(self, server, size="32m"):
        self.server, self.size = server, size

    def __enter__(self):
        server, cli = self.server, self.server.cli
        server.data.mkdir()
        script = 'mount -t tmpfs -o "size=$1,mode=700" tmpfs "$2" && echo mounted && exec cat'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", self.size, server.data]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            self.__exit__()
            pytest.skip("needs root, to mount a small disk")

        enter = [
            "nsenter",
            "--mount",
            f"--target={self._holder.pid}",
            "env",
            "-C",
            cli.folder,
            cli.executable,
        ]
        (wrapper := cli.folder / "anser").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, enter))} "$@"\n')
        wrapper.chmod(0o700)
        server.cli = Cli(wrapper, cli.folder, **cli.variables)
        server.data = Path(f"/proc/{self._holder.pid}/root{server.data}")
        self._ballast = server.data / "ballast"
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def fill(self):
        with self._ballast.open("ab", buffering=0) as ballast, pytest.raises(OSError) as full:
            while True:
                ballast.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        self._ballast.unlink()
