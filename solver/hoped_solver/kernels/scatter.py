"""Sums of rows into chosen slots."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Floats, Vectors
from hoped_solver.kernels.jit import kernel


@kernel
def add_rows(slots: NDArray[np.int32], values: Floats, sums: Vectors) -> None:
    """Add values[i] to sums[slots[i]], within the range of float32."""
    for i in range(len(slots)):
        for k in range(values.shape[1]):
            sums[slots[i], k] = min(max(sums[slots[i], k] + values[i, k], -1e37), 1e37)
