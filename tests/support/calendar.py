"""Moving a server's clock with libfaketime."""

import subprocess
import time
from datetime import datetime
from functools import cache


@cache
def library():
    command = ["faketime", "-m", "now", "printenv", "LD_PRELOAD"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def clock_at(moment):
    """The variables that start a clock at an RFC 3339 time, on a host 13 hours east of UTC."""
    offset = round(datetime.fromisoformat(moment).timestamp() - time.time() + 0.5)
    return {"LD_PRELOAD": library(), "FAKETIME": f"{offset:+}", "DONT_FAKE_MONOTONIC": "1", "TZ": "EAST-13"}


def now_at(server):
    return int(time.time()) + int(server.cli.variables.get("FAKETIME", 0))
