"""Each proximity as the pair (Ml, Mg) acting on blocks, with S = scale · Mg⁻¹ Ml and Mg = I − N.

Constants are kept out of Ml, in `scale`, so that float32 has the same range to work in whatever the weights are.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hoped_solver.blocks import PANEL, Array, Block, Matrix, Space, Sparse, Sum
from hoped_solver.graph import Graph, with_weights
from hoped_solver.proximity import AdamicAdar, CommonNeighbors, Katz, Proximity, RootedPageRank

MOST_PRECONDITIONER_TERMS = 64


class Pair(ABC):
    """The operations that the iteration needs, with p = Mlᵀx and q = Mgᵀx.

    A row where S is zero is no unknown: x and q are kept at zero there, which is exact.
    """

    scale: float
    start_weights: tuple[float, float] = (1.0, 0.0)
    """(a, b) such that x is parallel to a u + b σ v, for a singular triplet of S."""

    def __init__(self, space: Space, row_sizes: Array) -> None:
        self.space = space
        self.row_sizes = row_sizes
        """Roughly how much of the top singular vectors lies on each row. Zero where S has a zero row."""

    @cached_property
    def unknowns(self) -> Block:
        return self.space.put((self.row_sizes > 0)[:, None])

    @cached_property
    def terms(self) -> int:
        """How many powers of N the preconditioner takes."""
        return 0

    @abstractmethod
    def p(self, x: Block) -> Sum:
        """Mlᵀ x."""

    def q(self, x: Block, p: Block) -> Sum:
        """Mgᵀ x."""
        return x

    @abstractmethod
    def ml(self, p: Block) -> Sum:
        """Ml p."""

    def difference(self, p: Sum, q: Sum, over: Block | None = None) -> Sum:
        """Ml p − Mg q. It may overwrite `over`."""
        return self.ml(self.space.compute(p, over=over)) - q

    def n(self, x: Block) -> Sum:
        """N x."""
        return x * 0.0

    def n_transposed(self, x: Block) -> Sum:
        """Nᵀ x."""
        return x * 0.0

    def inverse_norm(self, top: float) -> float:
        """A bound on ‖Mg⁻¹‖, given ‖Mg⁻¹ Ml‖."""
        return 1.0


class KatzPair(Pair):
    """Ml = A and N = βA, so that one sparse product gives both p and q, and one more gives Ml p − Mg q."""

    start_weights = (1.0, 1.0)

    def __init__(self, space: Space, graph: Graph, beta: float, well_conditioned: bool) -> None:
        super().__init__(space, graph.row_norms)
        self.a = _Operator(space, graph.matrix, lambda: graph.transposed)
        self.scale, self.well_conditioned = beta * graph.unit, well_conditioned

    @cached_property
    def terms(self) -> int:
        """Under the caller's own β, the powers of N that a random block takes to die away."""
        if self.well_conditioned:
            return 0
        term = self.space.signs(PANEL, seed=0)
        for terms in range(MOST_PRECONDITIONER_TERMS):
            term = self.space.compute(self.n(term))
            if not term.squares.mean() > 0.003 * self.space.nodes:
                return terms
        return MOST_PRECONDITIONER_TERMS

    def p(self, x: Block) -> Sum:
        return self.a.backward @ x

    def q(self, x: Block, p: Block) -> Sum:
        return (x - p * self.scale).weighted(self.unknowns)

    def ml(self, p: Block) -> Sum:
        return self.a.forward @ p

    def difference(self, p: Sum, q: Sum, over: Block | None = None) -> Sum:
        return super().difference(p + q * self.scale, q, over)

    def n(self, x: Block) -> Sum:
        return (self.a.forward @ x) * self.scale

    def n_transposed(self, x: Block) -> Sum:
        return (self.a.backward @ x) * self.scale

    def inverse_norm(self, top: float) -> float:
        return 1 + self.scale * top


class RootedPageRankPair(Pair):
    """Ml = I and N = αP."""

    start_weights = (0.0, 1.0)

    def __init__(self, space: Space, graph: Graph, alpha: float) -> None:
        graph.refuse_negative_weights("rooted PageRank")
        walk = _rows_divided(graph.matrix, _exact(graph.matrix).sum(axis=1), space)
        sizes = 1 + walk.sum(axis=0)
        super().__init__(space, sizes if graph.active is None else sizes * graph.active)
        self.walk = _Operator(space, walk)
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


class TwoStepPair(Pair):
    """Ml = A B and N = 0. B is A for common neighbours, and D A for Adamic-Adar."""

    def __init__(self, space: Space, graph: Graph, discounted: bool) -> None:
        first = second = graph.matrix
        self.a = self.b = _Operator(space, first)
        self.scale = graph.unit * graph.unit
        if discounted:
            graph.refuse_negative_weights("Adamic-Adar")
            exact = _exact(first)
            second = _rows_divided(exact, exact.sum(axis=0) + exact.sum(axis=1), space)
            self.b, self.scale = _Operator(space, second), graph.unit
        super().__init__(space, np.sqrt(_exact(first, absolute=True) @ _exact(second, absolute=True).sum(axis=1)))

    def p(self, x: Block) -> Sum:
        return self.b.backward @ self.space.compute(self.a.backward @ x)

    def ml(self, p: Block) -> Sum:
        return self.a.forward @ self.space.compute(self.b.forward @ p)


def pair_for(proximity: Proximity, beta: float | None, graph: Graph, space: Space) -> Pair:
    """The proximity's pair. `beta` is the one that Katz is to use."""
    match proximity:
        case Katz():
            assert beta is not None
            return KatzPair(space, graph, beta, well_conditioned=proximity.beta is None)
        case RootedPageRank(alpha):
            return RootedPageRankPair(space, graph, alpha)
        case CommonNeighbors() | AdamicAdar():
            return TwoStepPair(space, graph, discounted=isinstance(proximity, AdamicAdar))


class _Operator:
    """A sparse matrix in a space, and its transpose when that is first needed."""

    def __init__(self, space: Space, matrix: Matrix, transposed: Callable[[], Matrix] | None = None) -> None:
        self._space, self._transposed = space, transposed or matrix.T.tocsr
        self.forward = space.sparse(matrix)

    @cached_property
    def backward(self) -> Sparse:
        return self._space.sparse(self._transposed())


def _exact(matrix: Matrix, absolute: bool = False) -> Matrix:
    weights = matrix.data.astype(np.float64, copy=False)
    return with_weights(matrix, np.abs(weights) if absolute else weights)


def _rows_divided(matrix: Matrix, divisors: Array, space: Space) -> Matrix:
    weights = matrix.data / np.repeat(np.where(divisors > 0, divisors, 1), np.diff(matrix.indptr))
    return with_weights(matrix, weights.astype(space.dtype))
