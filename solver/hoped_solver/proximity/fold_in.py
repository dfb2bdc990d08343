"""Provisional vectors between solves. With C = UsᵀUs, in any rotation that both sides share, a solution obeys

    Us = Ml Ut C⁻¹ + (I − Mg) Us        Ut = Mlᵀ Us C⁻¹ + (I − Mg)ᵀ Ut

so a changed edge changes its endpoints' rows by a term that costs O(K²). The right-hand sides hold the solved vectors
and one further hop, never folded ones: that would be a power iteration, and diverge on a new dense cluster.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped_solver.arrays import Array, Flags, Floats, RowOverlay, Rows, Vectors
from hoped_solver.kernels.scatter import add_rows
from hoped_solver.proximity.frame import SOURCE, TARGET


class Solved(Protocol):
    """What a fold-in reads of an `Embedding`."""

    @property
    def source(self) -> Array: ...

    @property
    def target(self) -> Array: ...

    @property
    def gains(self) -> Array: ...

    @property
    def totals(self) -> Floats | None: ...

    @property
    def beta(self) -> float | None: ...

    def inverse_gram(self) -> Array: ...


class Folded(NamedTuple):
    rows: Rows
    source: Vectors
    target: Vectors
    capped: bool  # a vector outgrew any true one, so the solution is out of date


class SummedRows:
    """A matrix that is only read, plus sums added to some of its rows. Rows past its end start as zeros."""

    def __init__(self, base: NDArray[np.floating]) -> None:
        self._base, self._sums = base, RowOverlay(base.shape[1])

    def base(self, rows: Rows) -> Floats:
        values = np.zeros((len(rows), self._base.shape[1]))
        inside = rows < len(self._base)
        values[inside] = self._base[rows[inside]]
        return values

    def __getitem__(self, rows: Rows) -> Floats:
        values: Floats = self.base(rows) + self._sums.values[self._sums.slots(rows)]
        return values

    def add(self, rows: Rows, values: Floats) -> None:
        slots = self._sums.claim(rows)
        add_rows(slots, values, self._sums.values)


class FoldIn(ABC):
    def __init__(self, solved: Solved) -> None:
        self._vectors = SummedRows(solved.source), SummedRows(solved.target)
        self._top_length = float(np.sqrt(solved.gains[0]))
        self._inverse = solved.inverse_gram()

    def add(self, pairs: NDArray[np.integer], deltas: Floats, after: Floats) -> Folded:
        """Fold in one or more changes to the weights of (source, target) pairs; return the endpoints' vectors.

        `after` has each edge's weight once it has changed, and the decay that lies in that weight.
        """
        ends = np.ascontiguousarray(pairs.T, np.int64)
        self._add(ends[SOURCE], ends[TARGET], deltas[:, None], after)
        rows = np.unique(ends)
        vectors = np.stack(self._read(rows))
        lengths, longest = np.linalg.norm(vectors, axis=2, keepdims=True), self._longest(rows)
        too_long = lengths > 1.05 * longest
        vectors *= np.divide(longest, lengths, out=np.ones_like(lengths), where=too_long)
        source, target = vectors.astype(np.float32)
        return Folded(rows, source, target, bool(too_long.any()))

    def prepare(self) -> None:
        """Load the kernels, with a change that changes nothing."""
        self.add(np.zeros((1, 2), np.int32), np.zeros(1), np.zeros((1, 2)))

    def zero_sides(self, has_edges: Flags) -> Flags:
        """Whether a node's true source and target are zero, given whether it has out-edges and in-edges."""
        return ~has_edges

    @abstractmethod
    def _add(self, i: Rows, j: Rows, w: Floats, after: Floats) -> None:
        """Account for A[i, j] += w."""

    def _read(self, rows: Rows) -> tuple[Floats, Floats]:
        return self._vectors[SOURCE][rows], self._vectors[TARGET][rows]

    def _longest(self, rows: Rows) -> Floats | float:
        """No true vector of these rows is longer."""
        return self._top_length


def total_weights(matrix: sp.csr_array | sp.csc_array) -> Floats:
    """Each row's sum, as a column. SciPy's `sum` may add in the matrix's own precision, whatever `dtype` says."""
    totals: Floats = matrix @ np.ones((matrix.shape[1], 1))
    return totals


def add_weights(totals: SummedRows, rows: Rows, w: Floats) -> Floats:
    """Add to the rows' totals, and return for each change the total that has its edge in it: the new one or the old."""
    before = totals[rows]
    totals.add(rows, w)
    return np.maximum(np.where(w > 0, totals[rows], before), np.abs(w))
