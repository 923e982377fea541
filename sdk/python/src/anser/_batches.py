"""A batch's data on its way to its job, and its results on their way back."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from . import _project, params

FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet", ".pq": "parquet"}


def is_within_reach(data: str, job: params.NewJob) -> bool:
    """Whether the job finds the data without an upload."""
    volumes = job.get("setup", {}).get("volumes", [])
    mounts = [it.get("path") or f"/volumes/{it['volume']}" for it in volumes]
    is_mounted = any(PurePosixPath(data).is_relative_to(it) for it in mounts)
    return is_mounted or data.startswith("s3://") or bool(job.get("archive"))


def place_in_job(data: Path) -> str:
    return f"data/{data.absolute().name}" if data.is_file() else "data"


def pack(data: Path, archive: Path) -> str:
    """Returns the archive's SHA-256. Unlike a project, data is sent though .gitignore names it."""
    data.stat()  # Raises the usual error for what is not there.
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for file in sorted(data.rglob("*")) if data.is_dir() else [data]:
            within = file.relative_to(data).parts
            if file.is_file() and not any(it.startswith(".") for it in within):
                _project.add(tar, file.resolve(), "/".join([place_in_job(data), *within]))
    return _project.sha256_of(archive)


def save_results(job_output: Path, destination: Path) -> None:
    with tarfile.open(job_output) as tar:
        for entry in tar:
            if PurePosixPath(entry.name).stem == "results" and (results := tar.extractfile(entry)):
                with destination.open("wb") as file:
                    shutil.copyfileobj(results, file)
