"""Array types, and containers that grow with the graph. Nothing here imports numba."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import scipy.sparse as sp

Array = NDArray[Any]
Rows = NDArray[np.integer]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]
type Matrix = sp.csr_array[Any, tuple[int, int]]


def grown[Scalar: np.generic](array: NDArray[Scalar], rows: int) -> NDArray[Scalar]:
    """`array` itself if it has `rows` rows, and otherwise a copy with more, padded with zeros."""
    if rows <= len(array):
        return array
    # Spare rows of zeros take no memory until they are written, so large steps cost nothing and save copying.
    larger = np.zeros((max(rows + rows // 4, 4 * len(array), 16), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def mapped(mapping: Rows, rows: Rows) -> Rows:
    """`mapping[rows]`, with -1 for a row that is negative or past its end."""
    found, inside = np.full(len(rows), -1, mapping.dtype), (rows >= 0) & (rows < len(mapping))
    found[inside] = mapping[rows[inside]]
    return found


def inverted(mapping: Rows, size: int) -> NDArray[np.int32]:
    """For each of `size` rows, its index in `mapping`, or -1. Entries of -1 in `mapping` are passed over."""
    inverse, indices = np.full(size, -1, np.int32), np.flatnonzero(mapping >= 0)
    inverse[mapping[indices]] = indices
    return inverse


def norms(vectors: Vectors) -> Floats:
    """The length of each vector along the last axis."""
    # Summed in float64, since the squares of a short vector underflow in float32.
    lengths: Floats = np.sqrt(np.einsum("...i,...i->...", vectors, vectors, dtype=np.float64))
    return lengths


def divide(top: Floats, bottom: Floats) -> Floats:
    """0 where `bottom` is not positive."""
    quotient: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
    return quotient


class RowOverlay:
    """Values for a few of many rows, packed into slots. Slot 0 holds zeros, and stands for every other row."""

    def __init__(self, *shape: int, rows: int = 0) -> None:
        self.used = 1
        self.slot_of = np.zeros(rows, np.int32)
        self.row_of = np.zeros(1, np.int64)
        self.values = np.zeros((1, *shape), np.float32)

    @property
    def rows(self) -> Rows:
        """The rows that have a slot, in the order of their slots."""
        return self.row_of[1 : self.used]

    def slots(self, rows: Rows) -> NDArray[np.int32]:
        """The slot of each row, or 0."""
        slots, inside = np.zeros(len(rows), np.int32), rows < len(self.slot_of)
        slots[inside] = self.slot_of[rows[inside]]
        return slots

    def reserve(self, rows: Rows) -> None:
        """Make room for `rows`. It changes no content, so readers need not wait for it."""
        self.slot_of = grown(self.slot_of, int(rows.max(initial=0)) + 1)
        self.row_of, self.values = grown(self.row_of, self.used + len(rows)), grown(self.values, self.used + len(rows))

    def claim(self, rows: Rows) -> NDArray[np.int32]:
        """The slot of each row, where a row without one takes the next. Rows may repeat."""
        self.reserve(rows)
        if len(new := rows[self.slot_of[rows] == 0]):
            # Of a row's repeats, only one finds its own number again. That is quicker than sorting them.
            self.slot_of[new] = numbers = np.arange(self.used, self.used + len(new))
            new = new[self.slot_of[new] == numbers]
            self.slot_of[new], self.row_of[self.used : self.used + len(new)] = numbers[: len(new)], new
            self.used += len(new)
        return self.slot_of[rows]
