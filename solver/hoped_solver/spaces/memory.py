"""Memory for tall blocks. A fresh page costs more than most passes over it, so blocks are reused."""

from typing import Any

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.spaces.blocks import PANEL

CACHE_LINE = 64
# NumPy asks the system for huge pages from 4 MiB up.
SLAB_BYTES = 12 << 20
MOST_PANELS_IN_A_SLAB = 16


class Stored:
    """An array with its address. If it has a `home`, it goes back there when no block refers to it."""

    __slots__ = ("address", "array", "home")

    def __init__(self, array: Array, home: list[Array] | None = None) -> None:
        self.array, self.address, self.home = array, array.ctypes.data, home

    def __del__(self) -> None:
        if self.home is not None:
            self.home.append(self.array)


class Allocator:
    """Hands out blocks whose rows start on cache lines. Several threads may use it."""

    def __init__(self, rows: int, dtype: np.dtype[Any], reuse: bool) -> None:
        self._rows, self._dtype, self._reuse = rows, dtype, reuse
        self._slab = min(max(SLAB_BYTES // max(rows * PANEL * dtype.itemsize, 1), 1), MOST_PANELS_IN_A_SLAB)
        self._spare: dict[int, list[Array]] = {}

    def block(self, width: int) -> Stored:
        if not self._reuse:
            return Stored(self._fresh(1, width)[0])
        spare = self._spare.setdefault(width, [])
        try:
            array = spare.pop()
        except IndexError:
            if width != PANEL and self._slab == 1:
                # Large spares of other widths would add to the peak.
                for others in list(self._spare.values()):
                    others.clear()
            array, *others = self._fresh(self._slab if width == PANEL else 1, width)
            spare += others
        return Stored(array, spare)

    def given_away(self, stored: Stored) -> Array:
        """The array, never to be reused. One that shares a slab is copied, so that the slab can go."""
        if stored.array.shape[1] == PANEL and self._slab > 1:
            return stored.array.copy()
        stored.home = None
        return stored.array

    def _fresh(self, count: int, width: int) -> Array:
        size = count * self._rows * width * self._dtype.itemsize
        raw = np.empty(size + CACHE_LINE, np.uint8)
        skip = -raw.ctypes.data % CACHE_LINE
        return raw[skip : skip + size].view(self._dtype).reshape(count, self._rows, width)
