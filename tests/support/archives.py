"""Tar archives, in memory."""

import hashlib
import io
import os
import tarfile


def entry(path, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(path)
    info.type, info.linkname, info.mode = kind, str(target), 0o755
    return info


def pack(files):
    """From a dict of contents, by path or by `entry`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, content in files.items():
            info = entry(path) if isinstance(path, str) else path
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def unpack(reply):
    """Check that the reply is an archive, and return its plain files by path."""
    assert reply.status == 200, reply
    with tarfile.open(fileobj=io.BytesIO(reply.body), mode="r:") as archive:
        return {os.path.normpath(it.name): archive.extractfile(it).read() for it in archive if it.isfile()}


def digest(content):
    return hashlib.sha256(content).hexdigest()
