"""One series of vectors, by the mirror's rows."""

import time
from collections.abc import Sequence

import numpy as np

from hoped.model.popularity import COUNT
from hoped.model.records import EmbeddingRecord, RefreshRecord
from hoped.vectors.store import VectorStore
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Floats, Rows, Vectors, grown

Series = tuple[int, int]  # later ones compare higher
NO_SERIES = (0, 0)

_COPIED_AT_ONCE = 8192


def series_of(record: EmbeddingRecord | RefreshRecord) -> Series:
    """The first release numbered no series. There each epoch is one."""
    return (record.series, 0) if record.series else (0, record.epoch)


class VectorCopy:
    """All of one epoch. `dim` is 0 until its first vector has come."""

    def __init__(self, series: Series, rows: int, epoch: int = 0, dim: int = 0) -> None:
        self.series, self.epoch, self.dim = series, epoch, dim
        self.begun = time.monotonic()
        self.nodes = self.version = 0
        self.held = np.zeros(rows, np.bool_)
        self.provisional = np.zeros(rows, np.bool_)
        self.versions = np.zeros(rows, np.int64)
        self._store = VectorStore(dim)

    @property
    def table(self) -> VectorTable:
        return self._store.table

    @property
    def rows(self) -> Rows:
        return np.flatnonzero(self.held)

    def reserve(self, rows: int) -> None:
        self.provisional, self.versions = grown(self.provisional, rows), grown(self.versions, rows)
        self.held = grown(self.held, rows)

    def write(self, rows: Rows, records: Sequence[EmbeddingRecord], with_trend: bool) -> None:
        source = np.array([record.source for record in records], np.float32)
        target = np.array([record.target for record in records], np.float32)
        popularity = np.array([record.popularity for record in records], np.float64)
        if not with_trend:
            popularity[:, COUNT:] = 0
        self.versions[rows] = [record.version for record in records]
        self.provisional[rows] = [record.provisional for record in records]
        self._hold(rows, source, target, popularity)

    def drop(self, rows: Rows) -> Rows:
        """Returns those that were held."""
        if len(rows := rows[self.held[rows]]):
            self._store.write(rows, *np.zeros((2, len(rows), self.dim), np.float32))
            self.held[rows] = False
            self.nodes -= len(rows)
        return rows

    def continues(self, older: VectorCopy) -> bool:
        return (older.epoch, older.dim) == (self.epoch, self.dim)

    def fill_from(self, older: VectorCopy) -> None:
        """Take over the vectors that were not sent again, since they had not moved."""
        if not self.continues(older):
            return
        rows = older.rows
        rows = rows[~self.held[rows]]
        for start in range(0, len(rows), _COPIED_AT_ONCE):
            part = rows[start : start + _COPIED_AT_ONCE]
            self.versions[part], self.provisional[part] = older.versions[part], older.provisional[part]
            self._hold(part, *older.table.read(part), older.table.popularity(part))

    def _hold(self, rows: Rows, source: Vectors, target: Vectors, popularity: Floats) -> None:
        self._store.write(rows, source, target, popularity)
        self.nodes += len(rows) - int(np.count_nonzero(self.held[rows]))
        self.held[rows] = True
        self.version = max(self.version, int(self.versions[rows].max()))
