"""The affinity matrix W of a set of ranked lists. Neither W nor its powers are ever formed."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoped_solver.graph.neighborhoods import shares
from hoped_solver.kernels import diffusion
from hoped_solver.kernels.threads import in_parallel

# The working copy of the vectors holds at most this many numbers, or else 32 columns.
SLAB_ITEMS = 32_000_000
SLAB_COLUMNS = 32
ROWS_PER_SHARE = 2048


@dataclass(frozen=True, eq=False)
class Affinity:
    """W[i, i] = 1, and W[i, nodes[i, k]] = weights[k] up to the first -1."""

    nodes: NDArray[np.int32]
    weights: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.nodes)

    def pushed(self, mass: NDArray[np.float64], steps: int) -> NDArray[np.float64]:
        """(Wᵀ)^steps mass."""
        for _ in range(steps):
            before, mass = mass, mass.copy()
            diffusion.push(self.nodes, self.weights, before, mass)
        return mass

    def returns(self) -> NDArray[np.float64]:
        """The diagonal of W²."""
        diagonal = np.ones(len(self))
        diffusion.add_returns(self.nodes, self.weights, diagonal)
        return diagonal

    def among(self, pool: NDArray[np.int64]) -> NDArray[np.float32]:
        """W²[pool, pool]."""
        pool_index = np.full(len(self), -1, np.int32)
        pool_index[pool] = np.arange(len(pool))
        block = np.eye(len(pool), dtype=np.float32)
        diffusion.add_block(pool, pool_index, self.nodes, self.weights, block)
        return block

    def columns(self, chosen: NDArray[np.int64], scales: NDArray[np.float64], steps: int) -> NDArray[np.float32]:
        """W^steps[:, chosen] diag(scales), with a zero column for each -1."""
        size, dim = len(self), len(chosen)
        width = min(dim, max(1, SLAB_ITEMS // (max(size, 1) * SLAB_COLUMNS)) * SLAB_COLUMNS)
        result, slab = _aligned(size, dim), _aligned(size, width)
        parts = shares(np.arange(size), ROWS_PER_SHARE)
        for first in range(0, dim, width):
            # The slab and its columns of the result take turns, so that the last product lands in the result.
            (source, source_from), (out, out_from) = [(result, first), (slab, 0)][:: -1 if steps % 2 else 1]
            slots = np.flatnonzero(chosen[first : first + width] >= 0)
            rows, count = chosen[first + slots], min(width, dim - first)
            source[rows, source_from : source_from + count] = 0
            source[rows, source_from + slots] = scales[first + slots]
            live = np.zeros(size, np.bool_)
            live[rows] = True
            for _ in range(steps):
                out_live = np.empty(size, np.bool_)
                arrays = self.nodes, self.weights, count, source, source_from, live, out, out_from, out_live
                in_parallel(partial(_spread, arrays), parts)
                source, source_from, live, out, out_from = out, out_from, out_live, source, source_from
            result[~live, first : first + count] = 0
        return result


def _spread(arrays: tuple[Any, ...], rows: NDArray[np.int64]) -> None:
    diffusion.spread(rows, *arrays)


def _aligned(rows: int, columns: int) -> NDArray[np.float32]:
    """An empty block that starts on a cache line, so that reading a row touches no more lines than it must."""
    memory = np.empty(rows * columns + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + rows * columns].reshape(rows, columns)
