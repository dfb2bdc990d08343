"""Adamic-Adar: common neighbours, where a busy one counts for less."""

from dataclasses import dataclass

import numpy as np

from hoped_solver.arrays import Floats, Matrix, Rows, divide
from hoped_solver.graph.adjacency import Graph
from hoped_solver.proximity.common_neighbors import TwoStepFoldIn, TwoStepPair, TwoStepProximity
from hoped_solver.proximity.fold_in import FoldIn, Solved, SummedRows, add_weights, total_weights
from hoped_solver.proximity.pair import Pair, exact_weights, rows_divided
from hoped_solver.spaces.blocks import Space


@dataclass(frozen=True)
class AdamicAdar(TwoStepProximity):
    """S = A D A, where D is one over the total weight of each node's in- and out-edges."""

    takes_negative_weights = False

    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        graph.refuse_negative_weights("Adamic-Adar")
        exact = exact_weights(graph.matrix)
        discounted = rows_divided(exact, exact.sum(axis=0) + exact.sum(axis=1), space)
        return TwoStepPair(space, graph.matrix, discounted, graph.unit)

    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        return _FoldIn(adjacency, solved)


class _FoldIn(TwoStepFoldIn):
    def __init__(self, adjacency: Matrix, solved: Solved) -> None:
        super().__init__(adjacency, solved)
        self._degree = SummedRows(total_weights(adjacency) + total_weights(adjacency.T))

    def _discounted(self, i: Rows, j: Rows, w: Floats) -> tuple[Floats, Floats]:
        both = np.concatenate((w, w))
        through_i, through_j = np.split(divide(both, add_weights(self._degree, np.concatenate((i, j)), both)), 2)
        return through_i, through_j
