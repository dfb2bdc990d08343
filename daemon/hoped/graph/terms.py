"""The terms of summed weights under a window, kept so that each event leaves the sum at its own time."""

import numpy as np

from hoped.graph.edges import EdgeStore
from hoped.graph.kernels import Flags, Floats, Int32
from hoped_solver.growth import grown

_TERM = np.dtype([("slot", "<i4"), ("first", "?"), ("weight", "<f8"), ("time", "<f8")])


class Terms:
    """A log of additions. `first` marks the one that made the edge, and so voids its slot's earlier terms."""

    def __init__(self) -> None:
        self._log = np.zeros(0, _TERM)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def append(self, slots: Int32, first: Flags, weights: Floats, times: Floats) -> None:
        start, self._size = self._size, self._size + len(slots)
        self._log = grown(self._log, self._size)
        new = self._log[start : self._size]
        new["slot"], new["first"], new["weight"], new["time"] = slots, first, weights, times

    def current(self, store: EdgeStore) -> np.ndarray:
        """A copy of the terms of edges that still exist."""
        log = self._log[: self._size]
        born = np.zeros(store.used, np.int64)
        firsts = np.flatnonzero(log["first"])
        np.maximum.at(born, log["slot"][firsts], firsts)
        kept: np.ndarray = log[store.occupied()[log["slot"]] & (np.arange(len(log)) >= born[log["slot"]])]
        return kept

    def expire(self, store: EdgeStore, cutoff: float, decay_rate: float) -> Int32:
        """Drop the terms before `cutoff`, and sum their edges anew. Returns those edges' slots."""
        log = self.current(store)
        old = log["time"] < cutoff
        slots: Int32 = np.unique(log["slot"][old])
        self._log = log = log[~old]
        self._size = len(log)
        # Summing again, not subtracting, leaves no rounding error of a large term behind.
        terms = log["weight"] * np.exp2(decay_rate * (log["time"] - store.time[log["slot"]]))
        store.weight[slots] = np.bincount(log["slot"], terms, minlength=store.used)[slots]
        return slots
