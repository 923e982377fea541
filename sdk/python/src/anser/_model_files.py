"""Which files a deploy sends. They are those that the command line would.

A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ._onnx import external_files

TOKENIZER = "tokenizer.json"
LABELS = "labels.txt"
COMPANIONS = {TOKENIZER, "tokenizer_config.json", "config.json", "sentence_bert_config.json", "modules.json"}
XGBOOST = {".json", ".ubj"}


def default_name(path: Path) -> str:
    path = Path(os.path.abspath(path))
    return path.name if path.is_dir() else path.stem


def find(path: Path) -> dict[str, Path]:
    """By the path that each is to have within the model."""
    if path.is_dir():
        return _of_folder(path)
    path.stat()  # Raises the usual error for what is not there.
    if not path.is_file():
        raise ValueError(f"{path} is neither a file nor a folder")
    suffix = path.suffix.lower() if path.suffix.lower() in XGBOOST else ".onnx"
    beside = _weights(path.parent, path.name) + [LABELS] * (path.parent / LABELS).is_file()
    return {f"model{suffix}": path} | {name: _inside(path.parent, name) for name in beside}


def _of_folder(folder: Path) -> dict[str, Path]:
    names = [path.relative_to(folder).as_posix() for path in _visible_files(folder)]
    if not names:
        raise ValueError(f"{folder} holds no files")
    if TOKENIZER in names and (main := _main_file(names)):
        # A repository of Hugging Face. The rest of it is other forms of the same model.
        _inside(folder, main)
        wanted = COMPANIONS | {str(PurePosixPath(main).with_name(LABELS))}
        companions = [it for it in names if it in wanted or it.endswith("Pooling/config.json")]
        names = [main, *companions, *_weights(folder, main)]
    return {name: _inside(folder, name) for name in names}


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield from _visible_files(path) if path.is_dir() and not path.is_symlink() else [path]


def _main_file(names: list[str]) -> str | None:
    usual = [name for name in ["model.onnx", "onnx/model.onnx"] if name in names]
    by_ending = [[name for name in names if name.endswith(end)] for end in [".onnx", ".ubj", "model.json"]]
    return next(iter(usual + [found[0] for found in by_ending if len(found) == 1]), None)


def _weights(folder: Path, model: str) -> list[str]:
    locations = [PurePosixPath(it) for it in external_files(folder / model)]
    for location in locations:
        if location.is_absolute() or ".." in location.parts:
            raise ValueError(f"the external data file '{location}' lies outside the model's folder")
    return [str(PurePosixPath(model).parent / location) for location in locations]


def _inside(folder: Path, name: str) -> Path:
    path, home = (folder / name).resolve(strict=True), folder.resolve()
    # In Hugging Face's cache, what is under snapshots/REVISION links to blobs/.
    blobs = [it.with_name("blobs") for it in home.parents[:2] if it.name == "snapshots"]
    if not (path.is_relative_to(home) or path.parent in blobs):
        raise ValueError(
            f"{folder / name} is a link that leads outside the model's folder; copy the file instead"
        )
    if not path.is_file():
        raise ValueError(f"{folder / name} is not a plain file")
    return path
