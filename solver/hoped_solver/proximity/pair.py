"""A proximity as the pair (Ml, Mg) acting on blocks, with S = scale · Mg⁻¹ Ml and Mg = I − N.

Constants are kept out of Ml, in `scale`, so that float32 has the same range to work in whatever the weights are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hoped_solver.arrays import Array, Matrix
from hoped_solver.graph.adjacency import with_weights
from hoped_solver.spaces.blocks import Block, Space, Sparse, Sum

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


class Operator:
    """A sparse matrix in a space, and its transpose when that is first needed."""

    def __init__(self, space: Space, matrix: Matrix, transposed: Callable[[], Matrix] | None = None) -> None:
        self._space, self._transposed = space, transposed or matrix.T.tocsr
        self.forward = space.sparse(matrix)

    @cached_property
    def backward(self) -> Sparse:
        return self._space.sparse(self._transposed())


def exact_weights(matrix: Matrix, absolute: bool = False) -> Matrix:
    weights = matrix.data.astype(np.float64, copy=False)
    return with_weights(matrix, np.abs(weights) if absolute else weights)


def rows_divided(matrix: Matrix, divisors: Array, space: Space) -> Matrix:
    weights = matrix.data / np.repeat(np.where(divisors > 0, divisors, 1), np.diff(matrix.indptr))
    return with_weights(matrix, weights.astype(space.dtype))
