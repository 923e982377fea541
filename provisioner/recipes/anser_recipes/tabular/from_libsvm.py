"""A dataset from libsvm files, in one pass."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

from anser_recipes.errors import BadInput, quoted
from anser_recipes.holdout import Holdout, check_sizes
from anser_recipes.job import EXAMPLES, Job
from anser_recipes.options import Tabular
from anser_recipes.tabular.dataset import Dataset
from anser_recipes.tabular.features import SparseFeatures
from anser_recipes.tabular.numerals import MAX_MAGNITUDE
from anser_recipes.tabular.spool import MAX_FEATURES, Chunk, Spool
from anser_recipes.tabular.target import NumericTarget

BLOCK_BYTES = 8 << 20


def load(job: Job, options: Tabular, task: str | None, for_trees: bool) -> Dataset:
    if any([options.ignore, options.categorical, options.bucketed, options.hashed, options.crosses]):
        raise BadInput("libsvm has no named columns to ignore, bucket, hash or cross")
    training, held_out = Spool(job.scratch / "training"), Spool(job.scratch / "held-out")
    holdout, labels, width = Holdout(options), NumericTarget(), 1
    examples: list[csr_array] = []
    for matrix, truth in (chunk for file in job.data.files for chunk in _chunks(file)):
        labels.add(truth)
        width, is_held_out = max(width, matrix.shape[1]), holdout.next(len(truth))
        training.add(matrix[~is_held_out], truth[~is_held_out])
        held_out.add(matrix[is_held_out], truth[is_held_out])
        examples += [matrix[[row]] for row in np.flatnonzero(is_held_out)[: EXAMPLES - len(examples)]]
    check_sizes(training.rows, held_out.rows)
    target = labels.settle(task, "the label")
    for spool in [training, held_out]:
        spool.finish(width, partial(labels.encode, target))
    features = SparseFeatures(width, absent=np.nan if for_trees else 0)
    return Dataset(features, target, training, held_out, _padded(examples))


def _chunks(file: Path) -> Iterator[Chunk]:
    lines_read = 0
    try:
        with io.BufferedReader(pa.input_stream(file)) as stream:
            while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
                if not block.endswith(b"\n") and stream.peek():
                    raise BadInput(f"{file.name} has a line of over {BLOCK_BYTES >> 20} MiB")
                try:
                    yield _parse(block)
                except (ValueError, OverflowError):
                    raise _first_fault(file, block.split(b"\n"), lines_read) from None
                lines_read += block.count(b"\n")
    except OSError as error:
        raise BadInput(f"cannot read {file.name}: {error}") from None


def _parse(block: bytes) -> Chunk:
    matrix, truth = load_svmlight_file(io.BytesIO(block), dtype=np.float32, zero_based=True)
    if matrix.shape[1] > MAX_FEATURES:
        raise ValueError(f"an index must be under {MAX_FEATURES:,}")
    if not all((np.abs(it) <= MAX_MAGNITUDE).all() for it in [matrix.data, truth]):
        raise ValueError(f"a value must be a number within {MAX_MAGNITUDE:g} of 0")
    matrix.eliminate_zeros()
    return csr_array(matrix), truth


def _fault(lines: list[bytes]) -> str | None:
    try:
        _parse(b"\n".join(lines))
    except (ValueError, OverflowError) as error:
        return str(error)[:200]
    return None


def _first_fault(file: Path, lines: list[bytes], lines_before: int) -> BadInput:
    """The reader does not say where it failed, so the lines are halved until one is left."""
    while half := len(lines) // 2:
        if _fault(lines[:half]):
            lines = lines[:half]
        else:
            lines, lines_before = lines[half:], lines_before + half
    line = f"line {lines_before + 1} of {file.name}, {quoted(lines[0].decode(errors='replace'))}"
    return BadInput(f"{line}, is not a label and INDEX:VALUE pairs: {_fault(lines)}")


def _padded(rows: list[csr_array]) -> list[dict]:
    entries = max(1, *(row.nnz for row in rows))
    return [
        {
            "indices": np.pad(row.indices, (0, entries - row.nnz)).tolist(),
            "values": np.pad(row.data, (0, entries - row.nnz)).tolist(),
        }
        for row in rows
    ]
