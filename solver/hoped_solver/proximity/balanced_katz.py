"""The Katz index of the balanced matrix, in which neither a hub nor a heavy edge rules."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from hoped_solver.arrays import Array, Floats, Matrix, Rows, divide, inverted
from hoped_solver.graph.adjacency import Graph
from hoped_solver.graph.balance import row_scales
from hoped_solver.kernels.balance import MASS
from hoped_solver.kernels.graph import row_norms
from hoped_solver.proximity.balanced_fold_in import BalancedFoldIn
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.fold_in import FoldIn, Solved
from hoped_solver.proximity.frame import Frame
from hoped_solver.proximity.katz import KatzPair
from hoped_solver.proximity.pair import Operator, Pair
from hoped_solver.spaces.blocks import Block, Space, Sum

BETA = 0.5
HALF_GAIN = 0.18
"""The singular value at which a direction has half of its full weight. Much weaker ones are mostly chance."""
TAPER_POWER, TAPER_DIM = 6, 64
"""With more dimensions the singular values lie closer, and the power rises in proportion."""
LEAST_GAIN = 1e-3
"""Times σ. It keeps a flat spectrum from giving zeros, and lets a warm start recover U and V from the vectors."""


@dataclass(frozen=True)
class BalancedKatz(Proximity):
    """S = βÂ + β²Â² + … with β = 1/2, for the Â of `hoped_solver.graph.balance`. From S ≈ U Σ Vᵀ,

        source_i = √(n_i + τ) U_i √g,    target_j = √(m_j + τ) V_j √g,
        g_k = σ_k³ / (σ_k³ + 0.18³) · (1 − (c / σ_k)⁶),

    where the cut c is at least σ_K+1. The row scales bring popularity back into the score. The taper makes the vectors
    a continuous function of the graph, since a direction has almost no weight as it crosses position K.
    """

    takes_outlying_weights = True
    damps_weights = True
    tapered = True

    def beta_for(self, graph: Graph, tol: float, heartbeat: Callable[[], None]) -> float:
        return BETA

    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        forward, backward = graph.balance.matrices(space.dtype)
        if sides := graph.balance.two_sides:
            return _OneStepPair(space, _between(forward, *sides, space), _between(backward, *sides[::-1], space))
        sizes = row_norms(forward.indptr, forward.data)
        return KatzPair(space, Operator(space, forward, lambda: backward), sizes, BETA, well_conditioned=True)

    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        return BalancedFoldIn(adjacency, decay, solved)

    def frame(self, graph: Graph) -> Frame:
        return Frame(graph.nodes, row_scales(graph.balance.totals), graph.balance.two_sides)

    def totals(self, graph: Graph) -> Floats:
        """Their masses are in the caller's unit, as the fold-in's weights are."""
        totals = graph.balance.totals.copy()
        totals[:, MASS : MASS + 2] *= graph.unit**0.25
        return totals

    def gains(self, singular_values: Array, following: float) -> Array:
        dim = len(singular_values)
        # A few edges can move one singular value far, and with the cut they would move every node.
        cut = np.append(singular_values, following)[-min(1 + dim // 20, 4) :].mean()
        ratios = divide(np.minimum(cut, singular_values), singular_values)
        taper, cubes = 1 - ratios ** (TAPER_POWER * max(1, dim / TAPER_DIM)), singular_values**3
        gains: Array = np.maximum(cubes / (cubes + HALF_GAIN**3) * taper, LEAST_GAIN * singular_values)
        return gains

    def first_step(self, graph: Graph, beta: float | None) -> float:
        return float(BETA * graph.unit**0.25)


class _OneStepPair(Pair):
    """Where no path has two edges: Ml = Â and N = 0."""

    scale = BETA

    def __init__(self, space: Space, forward: Matrix, backward: Matrix) -> None:
        super().__init__(space, row_norms(forward.indptr, forward.data))
        self.a = Operator(space, forward, lambda: backward)

    def p(self, x: Block) -> Sum:
        return self.a.backward @ x

    def ml(self, p: Block) -> Sum:
        return self.a.forward @ p


def _between(matrix: Matrix, rows: Rows, columns: Rows, space: Space) -> Matrix:
    """`matrix` without its other rows and columns, which are empty, padded to the size of the space."""
    indptr = np.pad(matrix.indptr[rows], (0, space.nodes + 1 - len(rows)), constant_values=matrix.nnz)
    indices = inverted(columns, matrix.shape[1])[matrix.indices]
    return sp.csr_array((matrix.data, indices, indptr), shape=(space.nodes, space.nodes))
