"""The terms of summed weights under a window, kept so that each event leaves the sum at its own time."""

import numpy as np

from hoped.graph import kernels
from hoped.graph.edges import EdgeStore
from hoped.graph.kernels import Flags, Floats, Int32, Int64
from hoped_solver.growth import grown

_TERM = np.dtype([("slot", "<i4"), ("first", "?"), ("weight", "<f8"), ("time", "<f8")], align=True)


class Terms:
    """A log of additions. `first` marks the one that made the edge, and so voids its slot's earlier terms."""

    def __init__(self) -> None:
        self._log = np.zeros(0, _TERM)
        self._size = 0

    @property
    def log(self) -> np.ndarray:
        return self._log[: self._size]

    def append(self, slots: Int32, first: Flags, weights: Floats, times: Floats) -> None:
        start, self._size = self._size, self._size + len(slots)
        self._log = grown(self._log, self._size)
        new = self.log[start:]
        new["slot"], new["first"], new["weight"], new["time"] = slots, first, weights, times

    def expire(self, store: EdgeStore, cutoff: float, decay_rate: float) -> Int64:
        """Drop the terms before `cutoff`, and sum their edges anew. Returns those edges' slots."""
        lighter = np.zeros(store.used, np.bool_)
        if self._size > 1:
            columns = self.log["slot"], self.log["first"], self.log["weight"], self.log["time"]
            edges = ~store.occupied(), store.weight, store.time
            self._size = kernels.expire_terms(*columns, *edges, cutoff, decay_rate, lighter)
        return np.flatnonzero(lighter)
