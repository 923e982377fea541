"""Which files a deploy sends. They are those that the command line would.

A model may have come from anywhere, so nothing that it or a link names outside its own folder is read.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ._onnx import external_files

TOKENIZER = "tokenizer.json"
LABELS = "labels.txt"
HANDLER = "handler.py"
COMPANIONS = {
    TOKENIZER,
    "task.json",
    "tokenizer_config.json",
    "config.json",
    "sentence_bert_config.json",
    "modules.json",
}
# The server tells a model's kind by these. A file of any other name is taken for ONNX.
EXTENSIONS = {".json", ".ubj", ".pt2", ".pt", ".pth", ".ts", ".torchscript", ".joblib", ".pkl", ".pickle"}
EXTENSIONS |= {".gguf", ".caffemodel", ".pdiparams", ".pdmodel"}
# The names that a file's other half may have.
PARTNERS = {
    ".py": ["requirements.txt"],
    ".caffemodel": ["{}.prototxt", "deploy.prototxt"],
    ".pdiparams": ["{}.json", "{}.pdmodel"],
    ".pdmodel": ["{}.pdiparams"],
    ".json": ["{}.pdiparams"],
}


def default_name(path: Path) -> str:
    path = Path(os.path.abspath(path))
    return path.name if path.is_dir() else path.stem


def find(path: Path, is_for_server: bool = False) -> dict[str, Path]:
    """By the path that each is to have within the model. A server gets its files as they are."""
    if path.is_dir():
        return _of_folder(path, is_code=is_for_server or (path / HANDLER).is_file())
    path.stat()  # Raises the usual error for what is not there.
    if not path.is_file():
        raise ValueError(f"{path} is neither a file nor a folder")
    if is_for_server:
        return {path.name: path}
    return find(path.parent) if path.name == "saved_model.pb" else _with_companions(path)


def _with_companions(file: Path) -> dict[str, Path]:
    folder, suffix = file.parent, file.suffix.lower()
    main = HANDLER if suffix == ".py" else f"model{suffix if suffix in EXTENSIONS else '.onnx'}"
    files, partners = {main: file}, (it.format(file.stem) for it in PARTNERS.get(suffix, []))
    if partner := next((it for it in partners if (folder / it).is_file()), None):
        files[partner if main == HANDLER else f"model{Path(partner).suffix}"] = _inside(folder, partner)
    weights = _weights(folder, file.name) if main == "model.onnx" else []
    return files | {name: _inside(folder, name) for name in weights + [LABELS] * (folder / LABELS).is_file()}


def _of_folder(folder: Path, is_code: bool) -> dict[str, Path]:
    names = [path.relative_to(folder).as_posix() for path in _portable_files(folder)]
    if not names:
        raise ValueError(f"{folder} holds no files")
    if not is_code and TOKENIZER in names and (main := _main_file(names)):
        # A repository of Hugging Face. The rest of it is other forms of the same model.
        _inside(folder, main)
        wanted = COMPANIONS | {str(PurePosixPath(main).with_name(LABELS))}
        companions = [it for it in names if it in wanted or it.endswith("Pooling/config.json")]
        names = [main, *companions, *_weights(folder, main)]
    return {name: _inside(folder, name) for name in names}


def _portable_files(folder: Path) -> Iterator[Path]:
    """Without hidden files, Python's caches and virtual environments."""
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith(".") or path.name == "__pycache__" or (path / "pyvenv.cfg").exists()):
            yield from _portable_files(path) if path.is_dir() and not path.is_symlink() else [path]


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
