"""Encoded rows on disk, so that a pass over them parses nothing and holds one chunk in memory."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, vstack

MAX_FEATURES = 1 << 25
CHUNK_ENTRIES, CHUNK_ROWS = 1 << 22, 1 << 17
_CHUNKS_MIXED = 32

# Features, and the truth for each row.
Chunk = tuple[csr_array, np.ndarray]


def _joined(chunks: list[Chunk]) -> Chunk:
    return vstack([it[0] for it in chunks], "csr"), np.concatenate([it[1] for it in chunks])


class Spool:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder, self._pending, self._sizes = folder, list[Chunk](), list[int]()
        self.rows = self.width = 0

    def add(self, matrix: csr_array, truth: np.ndarray) -> None:
        matrix.resize(len(truth), MAX_FEATURES)
        self._pending.append((matrix, truth))
        self.rows += len(truth)
        while self._has_full_chunk():
            self._write_chunk()

    def finish(self, width: int, encode_truth: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        """A libsvm file's width and classes are known only at its end."""
        self.width, self._encode_truth = width, encode_truth
        while sum(self._sizes) < self.rows:
            self._write_chunk()
        self._pending = []

    def __iter__(self) -> Iterator[Chunk]:
        return (self._read(number, 0, size) for number, size in enumerate(self._sizes))

    def shuffled(self, random: np.random.Generator) -> Iterator[Chunk]:
        """Each chunk draws on many, since a file may be sorted by its target."""
        groups = -(-len(self._sizes) // _CHUNKS_MIXED)
        for group in np.array_split(random.permutation(len(self._sizes)), groups):
            bounds = {it: np.linspace(0, self._sizes[it], len(group) + 1).astype(int) for it in group}
            for part in range(len(group)):
                matrix, truth = _joined([self._read(it, *bounds[it][part : part + 2]) for it in group])
                order = random.permutation(len(truth))
                yield matrix[order], truth[order]

    def _has_full_chunk(self) -> bool:
        entries = sum(matrix.nnz for matrix, _ in self._pending)
        return entries >= CHUNK_ENTRIES or self.rows - sum(self._sizes) >= CHUNK_ROWS

    def _write_chunk(self) -> None:
        """Its end depends on the rows alone, so that every form of a file trains the same model."""
        matrix, truth = _joined(self._pending)
        rows = min(int(np.searchsorted(matrix.indptr, CHUNK_ENTRIES)), CHUNK_ROWS, len(truth))
        self._pending, chunk = [(matrix[rows:], truth[rows:])], matrix[:rows]
        indices, starts = chunk.indices.astype(np.int32), chunk.indptr.astype(np.int32)
        for part, array in {
            "values": chunk.data,
            "indices": indices,
            "starts": starts,
            "truth": truth[:rows],
        }.items():
            np.save(self._path(len(self._sizes), part), array)
        self._sizes.append(rows)

    def _read(self, number: int, start: int, stop: int) -> Chunk:
        def load(part: str, first: int, last: int) -> np.ndarray:
            return np.array(np.load(self._path(number, part), mmap_mode="r")[first:last])

        starts = load("starts", start, stop + 1)
        values, indices = (load(part, starts[0], starts[-1]) for part in ["values", "indices"])
        matrix = csr_array((values, indices, starts - starts[0]), shape=(stop - start, self.width))
        return matrix, self._encode_truth(load("truth", start, stop))

    def _path(self, number: int, part: str) -> Path:
        return self._folder / f"{number}-{part}.npy"
