"""A project's folder as the archive that a job starts in."""

import hashlib
import os
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ._ignore import Rules
from ._upload import CHUNK_BYTES

MAX_BYTES = 10 << 30
MAX_ENTRIES = 1_000_000


def pack(folder: Path, archive: Path) -> str:
    """Returns the archive's SHA-256. Links go as links."""
    folder = folder.resolve(strict=True)
    paths, size = [], 0
    for path in _walk(folder, Rules.above(folder), archive.parent.resolve()):
        paths.append(path)
        size += path.lstat().st_size
        if size > MAX_BYTES or len(paths) > MAX_ENTRIES:
            advice = "name some in .anserignore, or put data on a volume"
            raise ValueError(f"{folder} has over 10 GiB or a million files; {advice}")
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for path in paths:
            add(tar, path, path.relative_to(folder).as_posix())
    return sha256_of(archive)


def sha256_of(archive: Path) -> str:
    digest = hashlib.sha256()
    with archive.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _walk(folder: Path, rules: Rules, scratch: Path) -> Iterator[Path]:
    rules = rules.within(folder)
    for path in sorted(folder.iterdir()):
        kind = stat.S_IFMT(path.lstat().st_mode)
        is_folder = kind == stat.S_IFDIR
        can_go = (
            kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK) and path.name != ".git" and path != scratch
        )
        if can_go and not rules.ignore(path, is_folder):
            yield path
            if is_folder:
                yield from _walk(path, rules, scratch)


def add(tar: tarfile.TarFile, path: Path, name: str) -> None:
    """Unlike `tar.add`, it names no owner, and writes a file that has hard links as a file."""
    entry, facts = tarfile.TarInfo(name), path.lstat()
    entry.mode, entry.mtime = stat.S_IMODE(facts.st_mode), int(facts.st_mtime)
    if stat.S_ISREG(facts.st_mode):
        entry.size = facts.st_size
        with path.open("rb") as file:
            tar.addfile(entry, file)
        return
    if stat.S_ISLNK(facts.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
    else:
        entry.type = tarfile.DIRTYPE
    tar.addfile(entry)
