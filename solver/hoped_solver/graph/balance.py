"""The balanced matrix Â, in which no entry depends on a total over the graph.

An edge with the weight w, of which the share d is left by decay, counts d and has the mass |w|^¼ d. If it is not
returned, it also stands for a reply, which counts twice the share of its source's edges that are returned. With B the
signed masses of edges and replies, and n_i and m_j their counts by row and by column,

    Â_ij = B_ij / √(out_i in_j),    out_i = (mean mass in row i) (n_i + τ),    in_j = (mean mass in column j) (m_j + τ).

So ‖Â‖₂ < 1, and the unit of the weights does not matter.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from hoped_solver.arrays import Array, Floats, Matrix, Rows, divide
from hoped_solver.kernels import balance as kernels
from hoped_solver.kernels.balance import COUNT, MASS, RETURNED, SENT
from hoped_solver.kernels.threads import in_parallel

TAU = 20.0
"""Imagined edges that each node has besides its own. They keep tiny components out of the top directions."""
_EDGES_IN_A_PART = 1 << 18


def masses_of(weights: Floats) -> Floats:
    """Of edges that have not decayed, with their signs."""
    masses: Floats = np.copysign(np.sqrt(np.sqrt(np.abs(weights))), weights)
    return masses


def weights_of(masses: Floats) -> Floats:
    weights: Floats = np.copysign(np.square(np.square(masses)), masses)
    return weights


def row_scales(totals: Floats) -> Floats:
    """√(n + τ) and √(m + τ) for each node."""
    scales: Floats = np.sqrt(totals[:, COUNT : COUNT + 2].clip(0) + TAU)
    return scales


def root_mean_masses(totals: Floats) -> Floats:
    """Of each node's row and column; 0 where that is empty."""
    return np.sqrt(divide(totals[:, MASS : MASS + 2].clip(0), totals[:, COUNT : COUNT + 2]))


def entry_factors(totals: Floats) -> Floats:
    """1/√out and 1/√in for each node; 0 where its row or column is empty."""
    return divide(1 / row_scales(totals), root_mean_masses(totals))


def reply_shares(totals: Floats) -> Floats:
    """What a reply to each node counts. One more edge is taken as unreturned, since a single exchange is no habit."""
    shares: Floats = 2 * totals[:, RETURNED].clip(0) / (totals[:, SENT].clip(0) + 1)
    return shares


def balancing(totals: Floats) -> Floats:
    """All that an entry of Â needs to know of its two nodes."""
    return np.column_stack((reply_shares(totals), entry_factors(totals)))


def packed(matrix: Matrix, decay: Floats | None) -> tuple[Array, ...]:
    """A matrix as the kernels take it."""
    arrays = matrix.indptr.astype(np.int64), matrix.indices, matrix.data, np.zeros(0) if decay is None else decay
    return tuple(np.require(array, requirements=["C", "W"]) for array in arrays)


class Balance:
    """`decay` has a number for each stored entry of `matrix`, whose weights it has already been applied to."""

    def __init__(self, matrix: Matrix, decay: Floats | None) -> None:
        self._matrix, self._decay = matrix, decay
        self._built: tuple[Matrix, Matrix] | None = None
        nodes = matrix.shape[0]
        self.totals, self._sizes = np.zeros((nodes, kernels.COLUMNS)), np.zeros((nodes, 2), np.int64)
        self._each_part(kernels.count_returned, self.totals)
        shares = reply_shares(self.totals)
        self._each_part(kernels.sum_entries, shares, self.totals, self._sizes)

    @cached_property
    def two_sides(self) -> tuple[Rows, Rows] | None:
        """The sources and the targets, as of users and items, if no node is both and neither are nearly all."""
        is_source, is_target = self._sizes.T > 0
        if (is_source & is_target).any() or not 0 < max(is_source.sum(), is_target.sum()) < 0.8 * len(is_source):
            return None
        return np.flatnonzero(is_source), np.flatnonzero(is_target)

    def matrices(self, dtype: Any) -> tuple[Matrix, Matrix]:
        """Â and its transpose."""
        if self._built is None or self._built[0].dtype != dtype:
            self._built = None
            starts = [np.concatenate(([0], np.cumsum(sizes))) for sizes in self._sizes.T]
            forward, backward = ((at, np.empty(at[-1], np.int32), np.empty(at[-1], dtype)) for at in starts)
            self._each_part(kernels.fill_entries, balancing(self.totals), forward, backward)
            self._built = self._csr(*forward), self._csr(*backward)
            del self._both_ways  # seldom needed again, and as large as the graph
        return self._built

    @cached_property
    def _both_ways(self) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        matrix, decay = self._matrix, self._decay
        if decay is None:
            return packed(matrix, None), packed(matrix.T.tocsr(), None)
        places = self._csr(matrix.indptr, matrix.indices, np.arange(matrix.nnz)).T.tocsr()
        backward = self._csr(places.indptr, places.indices, matrix.data[places.data])
        return packed(matrix, decay), packed(backward, decay[places.data])

    def _csr(self, indptr: Array, indices: Array, values: Array) -> Matrix:
        # SciPy would widen the indices to the type of `indptr`.
        indptr = indptr.astype(np.int32) if len(values) < 2**31 else indptr
        return sp.csr_array((values, indices, indptr), self._matrix.shape)

    def _each_part(self, kernel: Callable[..., None], *arguments: Any) -> None:
        out, into = self._both_ways
        edges_before = out[0] + into[0]
        cuts = np.searchsorted(edges_before, np.arange(0, edges_before[-1], _EDGES_IN_A_PART))
        in_parallel(lambda part: kernel(out, into, *part, *arguments), pairwise([*cuts.tolist(), len(self.totals)]))
