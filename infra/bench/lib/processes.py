"""Waiting for, inspecting and stopping the servers that the harness starts."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness import BenchError

START_SECONDS = 120


def wait_until(ready: Callable[[], bool], server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not ready():
        if server.poll() is not None:
            raise BenchError(f"the server exited with status {server.returncode} while starting")
        if time.monotonic() > deadline:
            raise BenchError(f"the server was not ready after {START_SECONDS} s")
        time.sleep(0.05)


def status(pid: int) -> dict[str, str]:
    """The fields of /proc/PID/status; none if the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def megabytes(pid: int, field: str) -> float:
    """A memory field such as VmRSS, in units of 10^6 bytes."""
    if (value := status(pid).get(field)) is None:
        raise BenchError(f"process {pid} has exited")
    return int(value.split()[0]) * 1024 / 1e6


def cpu_seconds(root: int) -> float:
    """What a process and the live ones below it have used."""
    stats = (
        Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in [root, *descendants(root)]
    )
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def descendants(root: int) -> list[int]:
    """The live processes below `root`."""
    statuses = {int(name): status(int(name)) for name in os.listdir("/proc") if name.isdigit()}
    parents = {pid: int(s["PPid"]) for pid, s in statuses.items() if s and not s["State"].startswith("Z")}
    family = [root]
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member)
    return family[1:]


def stop(server: subprocess.Popen[bytes], grace_seconds: float) -> None:
    """Send SIGTERM, then kill what is left: a stray child would take CPU from the next server."""
    children = descendants(server.pid) if server.poll() is None else []
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(grace_seconds)
    server.kill()
    server.wait()
    for pid in children:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
