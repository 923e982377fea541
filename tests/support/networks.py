"""A world of two network namespaces with no route out of it, in which any address is the test's own."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def own_network():
    """Give this thread, with its new sockets and processes, a new namespace. Yields the former's path."""
    with open("/proc/thread-self/ns/net") as former:
        _check(LIBC.unshare(CLONE_NEWNET))
        try:
            ip("link set lo up")
            yield f"/proc/{os.getpid()}/fd/{former.fileno()}"
        finally:
            _check(LIBC.setns(former.fileno(), CLONE_NEWNET))
