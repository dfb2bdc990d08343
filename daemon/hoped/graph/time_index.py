"""Finds what has left the window without reading every time."""

import numpy as np

from hoped.graph import kernels
from hoped.graph.kernels import TIMES_IN_BLOCK, Int32
from hoped_solver.arrays import Floats, grown


class TimeIndex:
    """A lower bound on each block of a column of times. Only a block whose bound has passed is read."""

    def __init__(self) -> None:
        self._earliest = np.zeros(0)
        self._blocks = 0

    def note(self, indices: Int32, times: Floats, size: int) -> None:
        """The column now has `size` entries, and those at `indices` may be as early as `times`. -1 is passed over."""
        known, self._blocks = self._blocks, -(-size // TIMES_IN_BLOCK)
        self._earliest = grown(self._earliest, self._blocks)
        self._earliest[known : self._blocks] = np.inf
        kernels.note_times(indices, times, self._earliest)

    def take_before(self, cutoff: float, column: Floats) -> Int32:
        """The indices of the times before `cutoff`. The index forgets them, so the caller must remove them."""
        blocks = np.flatnonzero(self._earliest[: self._blocks] < cutoff)
        found = np.empty(len(blocks) * TIMES_IN_BLOCK, np.int32)
        return found[: kernels.find_before(cutoff, blocks, column, self._earliest, found)]
