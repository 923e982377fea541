"""What the kernel knows of the server's processes and sockets, so that tests wait for facts."""

import os
import resource
from pathlib import Path


def _read(path):
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _stat(folder):
    """The fields after the command's name: state, parent and so on. Empty if the process is gone."""
    return _read(f"{folder}/stat").rpartition(")")[2].split()


def pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def children(parent):
    return {pid for pid in pids() if _stat(f"/proc/{pid}")[1:2] == [str(parent)]}


def descendants(parent):
    return [pid for child in children(parent) for pid in [child, *descendants(child)]]


def mounts_and_loop_files():
    loops = [_read(path) for path in Path("/sys/block").glob("loop*/loop/backing_file")]
    return _read("/proc/mounts").splitlines() + loops


def command_line(pid):
    return _read(f"/proc/{pid}/cmdline").replace("\0", " ")


def status(pid):
    lines = (line.partition(":") for line in _read(f"/proc/{pid}/status").splitlines())
    return {name: value.strip() for name, _, value in lines}


def alive(pid):
    return _stat(f"/proc/{pid}")[:1] not in ([], ["Z"])


def stopped(pid):
    return all(_stat(thread)[:1] == ["T"] for thread in Path(f"/proc/{pid}/task").iterdir())


def cpu_seconds(pid):
    return sum(map(int, _stat(f"/proc/{pid}")[11:13])) / os.sysconf("SC_CLK_TCK")


def tcp_backlogs():
    """Map each socket's (own port, peer's port) to its (unsent, unread) bytes."""
    backlogs = {}
    for line in _read("/proc/net/tcp").splitlines()[1:]:
        _, own, peer, _, queues, *_ = line.split()
        ports = tuple(int(address.partition(":")[2], 16) for address in (own, peer))
        backlogs[ports] = tuple(int(size, 16) for size in queues.split(":"))
    return backlogs


def memory_limit(pid):
    soft, _ = resource.prlimit(pid, resource.RLIMIT_DATA)
    return soft
