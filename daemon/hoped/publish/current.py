"""The vectors that the embeddings topic should hold, by the outbox's rows."""

import numpy as np

from hoped.engine.results import Factorisation
from hoped.model.popularity import no_popularity
from hoped_solver.arrays import Flags, Floats, RowOverlay, Rows, Vectors, grown, mapped


class CurrentVectors:
    """One refresh, and what was folded into it. `engine_rows` is each node's row in its arrays, or -1."""

    def __init__(self, refreshed: Factorisation, engine_rows: Rows, version: int, epoch: int) -> None:
        self.version, self.epoch, self.typical_norms = version, epoch, refreshed.typical_norms
        self._refreshed, self._engine_rows = refreshed, engine_rows
        self._dim = refreshed.source.shape[1]
        self._provisional = RowOverlay(2 * self._dim)
        self._provisional_popularity = no_popularity(1)  # by the same slots

    def overlay(self, rows: Rows, values: Vectors, popularity: Floats) -> None:
        slots = self._provisional.claim(rows)
        self._provisional_popularity = grown(self._provisional_popularity, self._provisional.used)
        self._provisional.values[slots], self._provisional_popularity[slots] = values, popularity

    def drop(self, rows: Rows) -> None:
        self._engine_rows[rows[rows < len(self._engine_rows)]] = -1
        self._provisional.slot_of[rows[rows < len(self._provisional.slot_of)]] = 0

    def keep(self, rows: Rows) -> None:
        """Renumber: row i is what was rows[i]."""
        self._engine_rows = mapped(self._engine_rows, rows)
        old, self._provisional = self._provisional, RowOverlay(2 * self._dim)
        slots = old.slots(rows)
        kept = slots[slots > 0]
        self.overlay(np.flatnonzero(slots), old.values[kept], self._provisional_popularity[kept])

    def known(self, rows: Rows) -> Flags:
        found = mapped(self._engine_rows, rows)
        solved = (found >= 0) & (found < len(self._refreshed.solved))
        solved[solved] = self._refreshed.solved[found[solved]]
        return solved | self.provisional(rows)

    def provisional(self, rows: Rows) -> Flags:
        folded: Flags = np.logical_or(*self._folded_slots(rows))
        return folded

    def values(self, rows: Rows) -> Vectors:
        """Source and target, joined."""
        refreshed = self._refreshed
        after, during = self._folded_slots(rows)
        values: Vectors = self._provisional.values[after]
        older, solved = np.flatnonzero((after == 0) & (during > 0)), np.flatnonzero(after + during == 0)
        values[older], found = refreshed.folded.values[during[older]], self._engine_rows[rows[solved]]
        values[solved, : self._dim], values[solved, self._dim :] = refreshed.source[found], refreshed.target[found]
        return values

    def popularity(self, rows: Rows) -> Floats:
        refreshed = self._refreshed
        after, during = self._folded_slots(rows)
        values = np.where(after[:, None] > 0, self._provisional_popularity[after], refreshed.folded_popularity[during])
        solved = np.flatnonzero(after + during == 0)
        values[solved] = refreshed.popularity[self._engine_rows[rows[solved]]]
        return values

    def _folded_slots(self, rows: Rows) -> tuple[Rows, Rows]:
        """Each node's slot among the vectors that were folded after the refresh, and among those folded during it."""
        during = mapped(self._refreshed.folded.slot_of, mapped(self._engine_rows, rows)).clip(0)
        return self._provisional.slots(rows), during
