"""What .gitignore and .anserignore leave out of a project."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX


class Rule:
    """A line of an ignore file, as gitignore(5) has it. It judges a path, and not what lies below that."""

    def __init__(self, folder: Path, line: str) -> None:
        self.folder, self.keeps, self.only_folders = folder, line.startswith("!"), line.endswith("/")
        pattern = line.removeprefix("!").removesuffix("/")
        pattern = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
        self._glob = glob.compile(f"{pattern}/*" if pattern.endswith("/**") else pattern, flags=FLAGS)

    def matches(self, path: Path, is_folder: bool) -> bool:
        return (is_folder or not self.only_folders) and self._glob.match(
            "/".join(path.parts[len(self.folder.parts) :])
        )


@dataclass(frozen=True)
class Rules:
    """The last rule that matches decides, and Anser's own come after all of git's."""

    git: tuple[Rule, ...] = ()
    anser: tuple[Rule, ...] = ()

    @classmethod
    def above(cls, folder: Path) -> "Rules":
        """Outside a repository, neither the folders above nor the user's own file have a say."""
        root = next((it for it in [folder, *folder.parents] if (it / ".git").exists()), None)
        if root is None:
            return cls()
        rules = cls((*_read(_global_file(), root), *_read(root / ".git/info/exclude", root)))
        for parent in reversed(folder.parents):
            if parent.is_relative_to(root):
                rules = rules.within(parent)
        return rules

    def within(self, folder: Path) -> "Rules":
        git, anser = _read(folder / ".gitignore", folder), _read(folder / ".anserignore", folder)
        return Rules((*self.git, *git), (*self.anser, *anser))

    def ignore(self, path: Path, is_folder: bool) -> bool:
        matching = (rule for rule in reversed(self.git + self.anser) if rule.matches(path, is_folder))
        return next((not rule.keeps for rule in matching), False)


def _read(file: Path, folder: Path) -> Iterator[Rule]:
    lines = file.read_text("utf-8-sig", "surrogateescape").split("\n") if file.is_file() else []
    for line in (re.sub(r"(?<!\\) +$", "", line) for line in lines):
        if line.strip("!/") and not line.startswith("#"):
            yield Rule(folder, line)


def _global_file() -> Path:
    with suppress(OSError):
        command = ["git", "config", "--global", "--includes", "--path", "core.excludesFile"]
        if named := subprocess.run(command, capture_output=True).stdout.strip():
            return Path(os.fsdecode(named))
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
