"""Arrays that grow at their end in amortised constant time."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)


def grown(array: NDArray[Scalar], rows: int) -> NDArray[Scalar]:
    """`array` itself if it has `rows` rows, and otherwise a copy with more, padded with zeros."""
    if rows <= len(array):
        return array
    # Spare rows of zeros take no memory until they are written, so large steps cost nothing and save copying.
    larger = np.zeros((max(rows + rows // 4, 4 * len(array), 16), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
