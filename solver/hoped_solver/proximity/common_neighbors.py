"""Common neighbours: the paths of two steps."""

from dataclasses import dataclass

import numpy as np

from hoped_solver.arrays import Floats, Matrix, Rows
from hoped_solver.graph.adjacency import Graph
from hoped_solver.kernels.components import join_edges
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.fold_in import FoldIn, Solved, SummedRows
from hoped_solver.proximity.pair import Operator, Pair, exact_weights
from hoped_solver.spaces.blocks import Block, Space, Sum


class TwoStepProximity(Proximity):
    why_zero = (
        "it counts paths of two edges, and no node has both an in-edge and an out-edge of nonzero weight, "
        "as with users and items. Use balanced-katz, which counts single edges too"
    )

    def components(self, graph: Graph) -> tuple[Rows, Rows]:
        """Each node stands in three layers: as the start, the middle and the end of a path."""
        matrix, edges = graph.matrix, exact_weights(graph.matrix, absolute=True)
        starts, middles, ends = np.arange(3 * graph.nodes).reshape(3, -1)
        middles[(edges.sum(axis=0) == 0) | (edges.sum(axis=1) == 0)] = -1
        labels = np.arange(3 * graph.nodes)
        for layers in ((starts, middles), (middles, ends)):
            join_edges(matrix.indptr, matrix.indices, matrix.data, *layers, labels)
        return labels[starts], labels[ends]


@dataclass(frozen=True)
class CommonNeighbors(TwoStepProximity):
    """S = A A."""

    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        return TwoStepPair(space, graph.matrix, graph.matrix, graph.unit * graph.unit)

    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        return TwoStepFoldIn(adjacency, solved)


class TwoStepPair(Pair):
    """Ml = A B and N = 0."""

    def __init__(self, space: Space, first: Matrix, second: Matrix, scale: float) -> None:
        self.a = Operator(space, first)
        self.b = self.a if second is first else Operator(space, second)
        self.scale = scale
        onward = exact_weights(second, absolute=True).sum(axis=1)
        super().__init__(space, np.sqrt(exact_weights(first, absolute=True) @ onward))

    def p(self, x: Block) -> Sum:
        return self.b.backward @ self.space.compute(self.a.backward @ x)

    def ml(self, p: Block) -> Sum:
        return self.a.forward @ self.space.compute(self.b.forward @ p)


class TwoStepFoldIn(FoldIn):
    """S = A D A, so s_i = Σ_j A_ij D_j (A Ut)_j C⁻¹. Here D is the identity."""

    def __init__(self, adjacency: Matrix, solved: Solved) -> None:
        super().__init__(solved)
        narrow = adjacency.astype(np.float32)
        self._ahead, self._behind = SummedRows(narrow @ solved.target), SummedRows(narrow.T @ solved.source)

    def _add(self, i: Rows, j: Rows, w: Floats, after: Floats) -> None:
        s, t = self._vectors
        self._ahead.add(i, w * t.base(j))
        self._behind.add(j, w * s.base(i))
        through_i, through_j = self._discounted(i, j, w)
        s.add(i, through_j * (self._ahead[j] @ self._inverse))
        t.add(j, through_i * (self._behind[i] @ self._inverse))

    def _discounted(self, i: Rows, j: Rows, w: Floats) -> tuple[Floats, Floats]:
        """w D_i and w D_j."""
        return w, w
