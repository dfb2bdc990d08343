"""A vector table that keeps its overlay small, by merging it into a base of its own."""

import numpy as np
from numpy.typing import ArrayLike

from hoped.model.popularity import no_popularity
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Floats, Vectors, grown

MERGE_AFTER = 1 << 15


class VectorStore:
    """Written by one thread. Readers take `table` once for each query."""

    def __init__(self, dim: int) -> None:
        self._base = [np.zeros((0, dim), np.float32) for _ in range(2)]
        self._popularity = no_popularity(0)
        self._rows = 0
        self.table = VectorTable(self._base[0], self._base[1])

    def write(self, rows: ArrayLike, source: Vectors, target: Vectors, popularity: Floats | None = None) -> None:
        self.table.write(rows, source, target, popularity)
        if self.table.overlaid > max(MERGE_AFTER, self._rows // 16):
            self._merge()

    def _merge(self) -> None:
        """In place: those who still read the old table take these very rows from its overlay."""
        rows = self.table.written
        self._rows = max(self._rows, int(rows.max()) + 1)
        self._base = [grown(half, self._rows) for half in self._base]
        self._popularity = grown(self._popularity, self._rows)
        self._popularity[rows] = self.table.popularity(rows)
        # In slices, since faulting in fresh pages for one large copy would hold up the next records.
        for part in np.array_split(rows, len(rows) // 2048 + 1):
            for half, vectors in zip(self._base, self.table.read(part), strict=True):
                half[part] = vectors
        source, target = (half[: self._rows] for half in self._base)
        self.table = VectorTable(source, target, self._popularity[: self._rows])
