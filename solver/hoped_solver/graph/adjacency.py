"""The caller's adjacency matrix, checked and brought to one form."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from hoped_solver.arrays import Array, Floats, Matrix
from hoped_solver.errors import InputError
from hoped_solver.graph.balance import Balance
from hoped_solver.kernels.graph import row_norms

MOST_NODES = 2**31 - 1
# Weights this close to 1 are used as they are, which saves a copy.
PLAIN_WEIGHTS = (2.0**-4, 2.0**4)


@dataclass(frozen=True)
class Graph:
    """The adjacency matrix is `unit` times `matrix`, whose largest weight is near 1 so that products stay in range."""

    matrix: Matrix
    unit: float
    signed: bool
    active: Array | None
    decay: Floats | None = None  # for each stored entry

    @property
    def nodes(self) -> int:
        return int(self.matrix.shape[0])

    @cached_property
    def row_norms(self) -> Array:
        norms: Array = row_norms(self.matrix.indptr, self.matrix.data)
        return norms

    @cached_property
    def transposed(self) -> Matrix:
        return self.matrix.T.tocsr()

    @cached_property
    def balance(self) -> Balance:
        return Balance(self.matrix, self.decay)

    def refuse_negative_weights(self, proximity: str) -> None:
        if self.signed:
            edge = _describe(self.matrix, self.matrix.data < 0, self.unit)
            raise InputError(
                f"{proximity} cannot take negative weights, and {edge}: "
                "use balanced Katz, Katz or common neighbours, or drop the negative edges"
            )


def checked_graph(adjacency: Any, active: Any = None, decay: Any = None) -> Graph:
    """Check the arguments, and change none. A `Graph` is passed through, with all that it has cached."""
    if isinstance(adjacency, Graph):
        return adjacency
    matrix = _canonical(adjacency)
    lowest, highest = float(matrix.data.min(initial=0)), float(matrix.data.max(initial=0))
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        raise InputError(f"{_describe(matrix, ~np.isfinite(matrix.data))}: every weight must be a finite number")
    largest, unit = max(highest, -lowest), 1.0
    if largest and not PLAIN_WEIGHTS[0] <= largest <= PLAIN_WEIGHTS[1]:
        # A power of two, so that no weight is rounded.
        exponent = math.frexp(largest)[1] - 1
        matrix, unit = with_weights(matrix, np.ldexp(matrix.data, -exponent)), 2.0**exponent
    mask = None if active is None else _checked_mask(active, matrix)
    return Graph(matrix, unit, lowest < 0, mask, None if decay is None else _checked_decay(decay, matrix, unit))


def with_weights(matrix: Matrix, weights: Array) -> Matrix:
    """The same edges, sharing their memory, with other weights."""
    return sp.csr_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)


def _canonical(adjacency: Any) -> Matrix:
    if not sp.issparse(adjacency):
        adjacency = np.asarray(adjacency)
    shape = adjacency.shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"the adjacency matrix has shape {shape}: give it one row and one column for each node")
    if shape[0] > MOST_NODES:
        raise InputError(f"the graph has {shape[0]:,} nodes, and the most is {MOST_NODES:,}")
    if adjacency.dtype.kind not in "biuf":
        raise InputError(f"the adjacency matrix holds {adjacency.dtype}: weights must be real numbers")
    dtype = np.float32 if np.can_cast(adjacency.dtype, np.float32) else np.float64
    matrix: Matrix = sp.csr_array(adjacency.astype(dtype, copy=False))
    try:
        # SciPy does not check indices by itself, and the kernels trust them.
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"the adjacency matrix is malformed: {error}") from error
    if matrix.nnz <= MOST_NODES:
        indices, indptr = (array.astype(np.int32, copy=False) for array in (matrix.indices, matrix.indptr))
        matrix = sp.csr_array((matrix.data, indices, indptr), shape=shape)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    # True given twice is still True.
    return with_weights(matrix, np.minimum(matrix.data, 1)) if adjacency.dtype == bool else matrix


def _checked_mask(active: Any, matrix: Matrix) -> Array | None:
    mask = np.array(active)
    if mask.dtype != bool or mask.shape != matrix.shape[:1]:
        raise InputError(f"active must hold one bool for each of the {matrix.shape[0]} rows")
    if mask.all():
        return None
    if not mask[np.diff(matrix.indptr) > 0].all() or not mask[matrix.indices].all():
        strays = (np.repeat(~mask, np.diff(matrix.indptr)) | ~mask[matrix.indices]) & (matrix.data != 0)
        if strays.any():
            raise InputError(
                f"{_describe(matrix, strays)}, but one of its ends is not active: mark it, or drop the edge"
            )
    return mask


def _checked_decay(decay: Any, matrix: Matrix, unit: float) -> Floats:
    if np.shape(decay) != matrix.shape:
        raise InputError(f"decay has shape {np.shape(decay)}: give a matrix like the adjacency matrix, {matrix.shape}")
    given: Any = _canonical(decay)
    if np.array_equal(given.indptr, matrix.indptr) and np.array_equal(given.indices, matrix.indices):
        shares: Floats = given.data.astype(np.float64, copy=False)
    else:
        shares = np.asarray(given[matrix.tocoo().coords] if matrix.nnz else [], np.float64)
    if (unusable := ~((shares > 0) & (shares <= 1)) & (matrix.data != 0)).any():
        raise InputError(
            f"{_describe(matrix, unusable, unit)} and a decay of {shares[unusable][0]:g}: give the share of its weight "
            "that is left, above 0 and at most 1"
        )
    return shares


def _describe(matrix: Matrix, faulty: Array, unit: float = 1.0) -> str:
    edge = int(np.argmax(faulty))
    row = int(np.searchsorted(matrix.indptr, edge, side="right")) - 1
    return f"the edge from row {row} to row {matrix.indices[edge]} has weight {float(matrix.data[edge]) * unit:g}"
