"""Tall blocks, with a row for each node, and the few operations through which the solver touches them.

`a @ x + y * scales - z @ small` only describes a sum. A `Space` computes it in one pass, in this process's memory or
on a cluster.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from hoped_solver.arrays import Array, Matrix

PANEL = 16
"""Computed blocks are a multiple of this many columns wide: one cache line of float32."""


def padded(columns: int) -> int:
    return -(-columns // PANEL) * PANEL


def panels(width: int) -> list[slice]:
    return [slice(start, start + PANEL) for start in range(0, width, PANEL)]


class Term(NamedTuple):
    """`sparse @ block`, or `block` alone, times a number, a number for each column or a small matrix."""

    block: Block
    factor: Any
    sparse: Any = None

    @property
    def combines(self) -> bool:
        return getattr(self.factor, "ndim", 0) == 2


class Sum:
    """A sum of terms, of which one at most has a sparse matrix, and optionally a weight for each row of the total."""

    def __init__(self, terms: Sequence[Term], row_weights: Block | None = None) -> None:
        self._terms = tuple(terms)
        self.row_weights = row_weights

    @property
    def terms(self) -> tuple[Term, ...]:
        return self._terms

    @property
    def width(self) -> int:
        term = self.terms[0]
        return int(term.factor.shape[1]) if term.combines else term.block.width

    def __add__(self, other: Sum) -> Sum:
        if self.row_weights or other.row_weights:
            raise TypeError("row weights apply to a whole sum")
        return Sum(self.terms + other.terms)

    def __sub__(self, other: Sum) -> Sum:
        return self + other * -1.0

    def __mul__(self, factor: float | Array) -> Sum:
        return Sum([Term(block, own * factor, sparse) for block, own, sparse in self.terms], self.row_weights)

    def weighted(self, row_weights: Block) -> Sum:
        return Sum(self.terms, row_weights)


class Block(Sum):
    """A range of the columns of `data`, which only its `Space` can read.

    A computed block carries its squared column norms, and the Gram matrix that was asked for with it.
    """

    squares: Array
    gram: Array

    def __init__(self, data: Any, columns: slice) -> None:
        self.data = data
        self.columns = columns
        self.row_weights = None

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term(self, 1.0),)

    @property
    def width(self) -> int:
        return int(self.columns.stop - self.columns.start)

    def __getitem__(self, columns: slice) -> Block:
        return Block(self.data, slice(self.columns.start + columns.start, self.columns.start + columns.stop))

    def __matmul__(self, small: Array) -> Sum:
        return Sum([Term(self, small)])


@dataclass(frozen=True)
class Sparse:
    """A square sparse matrix, which only its `Space` can read."""

    data: Any

    def __matmul__(self, block: Block) -> Sum:
        return Sum([Term(block, 1.0, self.data)])


class Space(Protocol):
    """Where the blocks of one solve live."""

    nodes: int
    dtype: np.dtype[Any]
    resident: Any
    """What the space holds for the next solve."""

    def sparse(self, matrix: Matrix) -> Sparse:
        """Take in a CSR matrix."""

    def put(self, array: Array) -> Block:
        """Take in an array. Rows missing from its end count as zeros."""

    def get(self, block: Block) -> Array:
        """The block as a C-contiguous float32 array, which may share its memory."""

    def each[Part, Result](self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        """Do independent tasks on blocks, side by side where that is faster."""

    def signs(self, width: int, seed: int) -> Block:
        """Random ±1, the same in every kind of space."""

    def compute(
        self, total: Sum, *, over: Block | None = None, against: Sequence[Block] = (), own_gram: bool = False
    ) -> Block:
        """Compute a sum. Its `gram` is [against…]ᵀ result, then the upper triangle of resultᵀ result if `own_gram`.

        The result may take the memory of `over`, a computed block of the same width that is not used again. That can
        be one of the terms, but not the one under the sparse matrix.
        """
