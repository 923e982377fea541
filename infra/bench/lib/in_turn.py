"""Closed-loop load with wrk, from requests that differ in one place."""

import math
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HOST, BenchError


def send(
    port: int, request: bytes, fillings: Iterable[str], clients: int, seconds: float
) -> tuple[int, float]:
    """Put each filling in turn at the last KEY of `request`. Returns the answers read, and their rate."""
    with TemporaryDirectory() as folder:
        template, listed = Path(folder, "request"), Path(folder, "fillings")
        template.write_bytes(request)
        listed.write_text("\n".join(fillings))
        command = ["wrk", "-t1", f"-c{clients}", f"-d{math.ceil(seconds)}", "--timeout=60"]
        command += [f"-s{Path(__file__).with_suffix('.lua')}", f"http://{HOST}:{port}"]
        result = subprocess.run([*command, "--", template, listed], capture_output=True, text=True)
    if result.returncode:
        raise BenchError(f"wrk: {result.stdout}{result.stderr}")
    answered, failed, micros = map(int, result.stdout.splitlines()[-1].split())
    if failed or not answered:
        raise BenchError(f"requests failed:\n{result.stdout}")
    return answered, answered / micros * 1e6
