"""The files that --data names."""

import hashlib
import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from anser_recipes.errors import BadInput, quoted

MAX_FILES = 1_000_000
# What Spark, macOS and others leave beside the data.
_CLUTTER = ("_SUCCESS", "_metadata", "_common_metadata", "__MACOSX", "Thumbs.db", "desktop.ini")
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
}


@dataclass(frozen=True)
class Source:
    root: Path
    files: list[Path]

    def sha256(self) -> str:
        """A file's own, or for a folder that of the lines which `sha256sum` prints for its files."""
        if self.root.is_file():
            return _sha256(self.root)
        lines = (f"{_sha256(file)}  {file.relative_to(self.root)}\n" for file in self.files)
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()

    def format(self) -> str:
        formats: dict[str, Path] = {}
        for file in self.files:
            if not (found := [_FORMATS[it.lower()] for it in file.suffixes if it.lower() in _FORMATS]):
                raise BadInput(
                    f"the name {quoted(file.name)} does not say whether it is CSV, Parquet or libsvm; "
                    "save it as one of those, or set the option format"
                )
            formats[found[-1]] = file
        if len(formats) > 1:
            raise BadInput(f"the folder mixes formats: {' and '.join(it.name for it in formats.values())}")
        return next(iter(formats))


def fetch(data: str, scratch: Path) -> Source:
    root = _download(data, scratch / "download") if data.startswith("s3://") else Path(data)
    if root.is_file():
        return Source(root, [root])
    if not root.is_dir():
        raise BadInput(f"there is no file or folder {data}")
    wanted = (it for it in root.rglob("*") if it.is_file() and not _is_clutter(it.relative_to(root)))
    files = sorted(islice(wanted, MAX_FILES + 1))
    if not 0 < len(files) <= MAX_FILES:
        raise BadInput(f"the folder {data} must hold from 1 to {MAX_FILES:,} files")
    return Source(root, files)


def _is_clutter(path: Path) -> bool:
    return any(part.startswith(".") or part in _CLUTTER for part in path.parts)


def _sha256(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from None


def _download(url: str, folder: Path) -> Path:
    """To disk, because training reads the data several times."""
    from pyarrow import ArrowException, fs

    key = url.removeprefix("s3://").rstrip("/")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    try:
        s3 = fs.S3FileSystem(endpoint_override=endpoint)
        if (found := s3.get_file_info(key)).type == fs.FileType.NotFound:
            raise BadInput(f"there is no object or folder {url}")
        objects = [found] if found.is_file else s3.get_file_info(fs.FileSelector(key, recursive=True))
        for path in [it.path for it in objects if it.is_file and ".." not in it.path.split("/")]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            fs.copy_files(path, str(folder / path), source_filesystem=s3)
    except (OSError, ArrowException) as error:
        raise BadInput(f"cannot fetch {url}: {error}") from None
    return folder / key
