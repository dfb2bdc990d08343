"""The terms of summed weights under a window, kept so that each event leaves the sum at its own time."""

import numpy as np

from hoped.graph import kernels
from hoped.graph.edges import EdgeStore
from hoped.graph.kernels import USED, Int32, Int64
from hoped.graph.time_index import TimeIndex
from hoped_solver.arrays import Flags, Floats, grown

_TERM = np.dtype([("slot", "<i4"), ("next", "<i4"), ("weight", "<f8"), ("time", "<f8")])


class Terms:
    """Each edge's additions, as a linked list in one pool. A free term has the slot -1 and an infinite time."""

    def __init__(self, store: EdgeStore) -> None:
        self._store = store
        self._first: Int32 = np.zeros(0, np.int32)
        self._pool = np.array([(-1, 0, 0, np.inf)], _TERM)
        self._counters: Int64 = np.array([1, 0], np.int64)
        self._times = TimeIndex()

    @property
    def pool(self) -> np.ndarray:
        return self._pool[: self._counters[USED]]

    def change(self, slots: Int32, clearing: Flags, adding: Flags, weights: Floats, times: Floats) -> None:
        """Follow the store's events. `clearing` is true where an edge came or went, which voids its earlier terms."""
        self._first = grown(self._first, self._store.used)
        self._pool = grown(self._pool, len(self.pool) + int(np.count_nonzero(adding)))
        added = np.empty(len(slots), np.int32)
        kernels.change_terms(slots, clearing, adding, weights, times, self._first, self._pool, self._counters, added)
        self._times.note(added, times, len(self.pool))

    def expire(self, cutoff: float, decay_rate: float) -> tuple[Int32, Floats]:
        """Drop the terms before `cutoff`, and sum their edges anew. Returns their slots, old weights and old times."""
        slots: Int32 = np.unique(self.pool["slot"][self._times.take_before(cutoff, self.pool["time"])])
        store, lists = self._store, (self._first, self._pool, self._counters)
        before = np.column_stack((store.weight[slots], store.time[slots]))
        kernels.expire_terms(slots, cutoff, decay_rate, *lists, store.weight, store.time)
        store.count_signs(store.ends[slots], before[:, 0] <= 0, store.weight[slots] <= 0)
        return slots, before
