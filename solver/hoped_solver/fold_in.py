"""Provisional vectors between solves. With C = UsᵀUs, in any rotation that both sides share, a solution obeys

    Us = Ml Ut C⁻¹ + (I − Mg) Us        Ut = Mlᵀ Us C⁻¹ + (I − Mg)ᵀ Ut

so a changed edge changes its endpoints' rows by a term that costs O(K²). The right-hand sides hold the solved vectors
and one further hop, never folded ones: that would be a power iteration, and diverge on a new dense cluster.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped_solver import AdamicAdar, Embedding, Katz, RootedPageRank
from hoped_solver.growth import grown
from hoped_solver.kernels.scatter import add_rows

Rows = NDArray[np.int64]
Block = NDArray[np.float64]

_SOURCE, _TARGET = 0, 1


class Folded(NamedTuple):
    rows: Rows
    source: NDArray[np.float32]
    target: NDArray[np.float32]
    capped: bool  # a vector outgrew any true one, so the solution is out of date


def fold_in(adjacency: sp.csr_array, embedding: Embedding) -> "FoldIn":
    """Start folding changes into `embedding`, which was solved for `adjacency`. Neither is changed."""
    match embedding.proximity:
        case Katz():
            return _Katz(embedding)
        case RootedPageRank(alpha=alpha):
            return _RootedPageRank(adjacency, embedding, alpha)
        case other:
            return _TwoSteps(adjacency, embedding, by_degree=isinstance(other, AdamicAdar))


class _Table:
    """A matrix that is only read, plus sums added to some of its rows. Rows past its end start as zeros."""

    def __init__(self, base: NDArray[np.floating]) -> None:
        self._base = base
        self._slot_of = np.zeros(0, np.int32)
        self._sums = np.zeros((1, base.shape[1]), np.float32)
        self._used = 1

    def base(self, rows: Rows) -> Block:
        values = np.zeros((len(rows), self._base.shape[1]))
        inside = rows < len(self._base)
        values[inside] = self._base[rows[inside]]
        return values

    def __getitem__(self, rows: Rows) -> Block:
        self._slot_of = grown(self._slot_of, int(rows.max()) + 1)
        values: Block = self.base(rows) + self._sums[self._slot_of[rows]]
        return values

    def add(self, rows: Rows, values: Block) -> None:
        self._slot_of = grown(self._slot_of, int(rows.max()) + 1)
        self._sums = grown(self._sums, self._used + len(rows))
        self._used = add_rows(rows, values, self._slot_of, self._sums, self._used)


class FoldIn(ABC):
    def __init__(self, embedding: Embedding) -> None:
        self._vectors = _Table(embedding.source), _Table(embedding.target)
        self._longest = float(np.sqrt(embedding.singular_values[0]))
        self._inverse = embedding.inverse_gram()

    def add(self, pairs: NDArray[np.integer], deltas: Block) -> Folded:
        """Fold in one or more changes to the weights of (source, target) pairs; return the endpoints' vectors."""
        ends = np.ascontiguousarray(pairs.T, np.int64)
        self._add(ends[_SOURCE], ends[_TARGET], deltas[:, None])
        rows = np.unique(ends)
        vectors = np.stack(self._read(rows))
        lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
        too_long = lengths > 1.05 * self._longest
        vectors *= np.divide(self._longest, lengths, out=np.ones_like(lengths), where=too_long)
        source, target = vectors.astype(np.float32)
        return Folded(rows, source, target, bool(too_long.any()))

    @abstractmethod
    def _add(self, i: Rows, j: Rows, w: Block) -> None:
        """Account for A[i, j] += w."""

    def _read(self, rows: Rows) -> tuple[Block, Block]:
        return self._vectors[_SOURCE][rows], self._vectors[_TARGET][rows]


class _Katz(FoldIn):
    """s_i = β Σ_j A_ij (t_j C⁻¹ + s_j), and the same for t with the edges turned round."""

    def __init__(self, embedding: Embedding) -> None:
        super().__init__(embedding)
        self._beta = embedding.beta or 0.0
        self._first_hop = _Table(embedding.source), _Table(embedding.target)

    def _add(self, i: Rows, j: Rows, w: Block) -> None:
        s, t = self._first_hop
        step = self._beta * w
        s.add(i, step * (t.base(j) @ self._inverse + s.base(j)))
        t.add(j, step * (s.base(i) @ self._inverse + t.base(i)))
        # The second hop gives a vector to a node whose only neighbours are new, too.
        self._vectors[_SOURCE].add(i, step * (t[j] @ self._inverse + s[j]))
        self._vectors[_TARGET].add(j, step * (s[i] @ self._inverse + t[i]))


class _RootedPageRank(FoldIn):
    """s_i = (1 − α) t_i C⁻¹ + α Σ_j P_ij s_j, and t_j = (1 − α) s_j C⁻¹ + α Σ_i P_ij t_i."""

    def __init__(self, adjacency: sp.csr_array, embedding: Embedding, alpha: float) -> None:
        super().__init__(embedding)
        self._alpha = alpha
        self._own = (1 - alpha) * self._inverse
        # A node's two vectors feed each other. This sums that echo, and damps it where it would not die out.
        gains, axes = np.linalg.eigh(self._own)
        self._echo = axes / (1 - np.minimum(gains, 0.8) ** 2) @ axes.T
        self._out_weight = _Table(_total_weights(adjacency))
        self._out_sum = _Table(embedding.source[:0])  # the change in Σ_j A_ij s_j

    def _add(self, i: Rows, j: Rows, w: Block) -> None:
        s, t = self._vectors
        share = _divide(w, _add_weights(self._out_weight, i, w))
        self._out_sum.add(i, w * s.base(j))
        t.add(j, self._alpha * share * t.base(i))

    def _read(self, rows: Rows) -> tuple[Block, Block]:
        s, t = (side.base(rows) for side in self._vectors)
        walked = s - t @ self._own
        old_weight, weight = self._out_weight.base(rows), self._out_weight[rows]
        weight[weight < 1e-6 * old_weight] = 0  # what rounding leaves of a row that was emptied
        ds = _divide(old_weight * walked + self._alpha * self._out_sum[rows], weight) - walked
        dt = self._vectors[_TARGET][rows] - t
        return s + (ds + dt @ self._own) @ self._echo, t + (dt + ds @ self._own) @ self._echo


class _TwoSteps(FoldIn):
    """S = A D A, so s_i = Σ_j A_ij D_j (A Ut)_j C⁻¹. D is the identity unless `by_degree`."""

    def __init__(self, adjacency: sp.csr_array, embedding: Embedding, by_degree: bool) -> None:
        super().__init__(embedding)
        narrow = adjacency.astype(np.float32)
        self._ahead, self._behind = _Table(narrow @ embedding.target), _Table(narrow.T @ embedding.source)
        degrees = _total_weights(adjacency) + _total_weights(adjacency.T)
        self._degree = _Table(degrees) if by_degree else None

    def _add(self, i: Rows, j: Rows, w: Block) -> None:
        s, t = self._vectors
        self._ahead.add(i, w * t.base(j))
        self._behind.add(j, w * s.base(i))
        through_i = through_j = w
        if self._degree is not None:
            both = np.concatenate((w, w))
            through_i, through_j = np.split(_divide(both, _add_weights(self._degree, np.concatenate((i, j)), both)), 2)
        s.add(i, through_j * (self._ahead[j] @ self._inverse))
        t.add(j, through_i * (self._behind[i] @ self._inverse))


def _total_weights(matrix: sp.csr_array | sp.csc_array) -> Block:
    """Each row's sum, as a column. SciPy's `sum` may add in the matrix's own precision, whatever `dtype` says."""
    totals: Block = matrix @ np.ones((matrix.shape[1], 1))
    return totals


def _add_weights(totals: _Table, rows: Rows, w: Block) -> Block:
    """Add to the rows' totals, and return for each change the total that has its edge in it: the new one or the old."""
    before = totals[rows]
    totals.add(rows, w)
    return np.maximum(np.where(w > 0, totals[rows], before), np.abs(w))


def _divide(top: Block, bottom: Block) -> Block:
    quotient: Block = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return quotient
