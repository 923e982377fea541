"""Install with the network, then measure in namespaces that have only loopback and leave no process."""

import os
import subprocess
import sys
from collections.abc import Iterable

from harness import HARNESS, BenchError


def install(peers: Iterable[str], models: Iterable[str]) -> None:
    for peer in dict.fromkeys(peers):
        run(str(HARNESS / "run-peer"), peer)
    run(str(HARNESS / "make-models"), *models)


def install_and_isolate(peers: Iterable[str], models: Iterable[str]) -> None:
    """Start this program again inside the namespaces. Returns only there."""
    if os.environ.get("PEER_BENCH_ISOLATED"):
        run("ip", "link", "set", "lo", "up")
        # Private, because Triton leaves its shared memory behind when stopped early.
        run("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
        return
    install(peers, models)
    flags = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        flags.append("--map-root-user")
    os.environ["PEER_BENCH_ISOLATED"] = "1"
    sys.stdout.flush()
    os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.argv])


def run(*command: str) -> None:
    if subprocess.run(command).returncode:
        raise BenchError(f"`{' '.join(command)}` failed")
