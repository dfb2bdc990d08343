"""Rooted PageRank: where a random walk from a node comes to rest."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hoped_solver.arrays import Flags, Floats, Matrix, Rows, divide
from hoped_solver.errors import InputError
from hoped_solver.graph.adjacency import Graph
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.fold_in import FoldIn, Solved, SummedRows, add_weights, total_weights
from hoped_solver.proximity.frame import TARGET
from hoped_solver.proximity.pair import MOST_PRECONDITIONER_TERMS, Operator, Pair, exact_weights, rows_divided
from hoped_solver.spaces.blocks import Block, Space, Sum


@dataclass(frozen=True)
class RootedPageRank(Proximity):
    """Mg = I − αP and Ml = (1 − α) I, where P is A with each row that has an edge scaled to sum 1."""

    takes_negative_weights = False
    takes_outlying_weights = True
    alpha: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise InputError(f"alpha is {self.alpha}: give a number above 0 and below 1")

    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        graph.refuse_negative_weights("rooted PageRank")
        return _Pair(space, graph, self.alpha)

    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        return _FoldIn(adjacency, solved, self.alpha)


class _Pair(Pair):
    """Ml = I and N = αP."""

    start_weights = (0.0, 1.0)

    def __init__(self, space: Space, graph: Graph, alpha: float) -> None:
        walk = rows_divided(graph.matrix, exact_weights(graph.matrix).sum(axis=1), space)
        sizes = 1 + walk.sum(axis=0)
        super().__init__(space, sizes if graph.active is None else sizes * graph.active)
        self.walk = Operator(space, walk)
        self.alpha, self.scale = alpha, 1 - alpha

    @cached_property
    def terms(self) -> int:
        return min(math.ceil(math.log(0.2) / math.log(self.alpha)) - 1, MOST_PRECONDITIONER_TERMS)

    def p(self, x: Block) -> Sum:
        return x

    def q(self, x: Block, p: Block) -> Sum:
        return x - self.n_transposed(x)

    def ml(self, p: Block) -> Sum:
        return p.weighted(self.unknowns)

    def difference(self, p: Sum, q: Sum, over: Block | None = None) -> Sum:
        y = self.space.compute(q)
        return self.n(y) - y + p

    def n(self, x: Block) -> Sum:
        return (self.walk.forward @ x) * self.alpha

    def n_transposed(self, x: Block) -> Sum:
        return (self.walk.backward @ x) * self.alpha

    def inverse_norm(self, top: float) -> float:
        return top


class _FoldIn(FoldIn):
    """s_i = (1 − α) t_i C⁻¹ + α Σ_j P_ij s_j, and t_j = (1 − α) s_j C⁻¹ + α Σ_i P_ij t_i."""

    def __init__(self, adjacency: Matrix, solved: Solved, alpha: float) -> None:
        super().__init__(solved)
        self._alpha = alpha
        self._own = (1 - alpha) * self._inverse
        # A node's two vectors feed each other. This sums that echo, and damps it where it would not die out.
        gains, axes = np.linalg.eigh(self._own)
        self._echo = axes / (1 - np.minimum(gains, 0.8) ** 2) @ axes.T
        self._out_weight = SummedRows(total_weights(adjacency))
        self._out_sum = SummedRows(solved.source[:0])  # the change in Σ_j A_ij s_j

    def zero_sides(self, has_edges: Flags) -> Flags:
        """A walk may stop where it starts, so an edge in either direction gives a node both vectors."""
        return np.broadcast_to(~has_edges.any(axis=1, keepdims=True), has_edges.shape)

    def _add(self, i: Rows, j: Rows, w: Floats, after: Floats) -> None:
        s, t = self._vectors
        share = divide(w, add_weights(self._out_weight, i, w))
        self._out_sum.add(i, w * s.base(j))
        t.add(j, self._alpha * share * t.base(i))

    def _read(self, rows: Rows) -> tuple[Floats, Floats]:
        s, t = (side.base(rows) for side in self._vectors)
        walked = s - t @ self._own
        old_weight, weight = self._out_weight.base(rows), self._out_weight[rows]
        weight[weight < 1e-6 * old_weight] = 0  # what rounding leaves of a row that was emptied
        ds = divide(old_weight * walked + self._alpha * self._out_sum[rows], weight) - walked
        dt = self._vectors[TARGET][rows] - t
        return s + (ds + dt @ self._own) @ self._echo, t + (dt + ds @ self._own) @ self._echo
