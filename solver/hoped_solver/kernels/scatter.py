"""Sums of rows into chosen places."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.kernels.jit import kernel


@kernel
def add_rows(
    rows: NDArray[np.int64],
    values: NDArray[np.float64],
    slot_of: NDArray[np.int32],
    sums: NDArray[np.float32],
    used: int,
) -> int:
    """Add values[i] to the sum of rows[i]. A row whose slot is 0 takes the next of `sums`. Returns the slots used."""
    for i in range(len(rows)):
        if slot_of[rows[i]] == 0:
            slot_of[rows[i]] = used
            used += 1
        slot = slot_of[rows[i]]
        for k in range(values.shape[1]):
            sums[slot, k] = min(max(sums[slot, k] + values[i, k], -1e37), 1e37)
    return used
