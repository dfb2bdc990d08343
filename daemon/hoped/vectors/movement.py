"""How far vectors have moved, and when that is far enough to send them again."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Floats, Vectors, norms

# The promise is 5%, or 25% for a very short vector. A little comes off both for the rounding of a record's decimals.
THRESHOLD, FLOOR = 0.0499, 0.1
SHORT_THRESHOLD, SHORT_FLOOR = 0.2499, 0.001
_REMEMBERED_TO = 2.0**-8  # of the power of two below each number, in a ledger


def typical_norms(lengths: Floats, nodes: int) -> Floats:
    """The root mean square of an embedding's `lengths`, for the source and for the target."""
    typical: Floats = np.sqrt(np.square(lengths).sum(axis=1) / max(nodes, 1))
    return typical


def distance(current: Vectors, other: Vectors, typical: float, floor: float = FLOOR) -> NDArray[np.float64]:
    """For each row, ‖current − other‖ / max(‖current‖, floor · typical)."""
    return norms(current - other) / np.maximum(norms(current), max(floor * typical, 1e-100))


def moved(current: Vectors, sent: Vectors, typical: Floats | float) -> NDArray[np.bool_]:
    """Which rows of one side, source or target, may be too far from what was last sent, as a ledger remembers it."""
    gap, length = norms(current - sent), norms(current)
    # A cosine index needs the direction of vectors that lie under the floor, too.
    allowed = np.minimum(
        THRESHOLD * np.maximum(length, FLOOR * typical), SHORT_THRESHOLD * np.maximum(length, SHORT_FLOOR * typical)
    )
    to_or_from_zero = (gap > 0) & ((length == 0) | (gap == length))
    due: NDArray[np.bool_] = to_or_from_zero | (gap > allowed)
    near = np.flatnonzero(~due & (gap + _REMEMBERED_TO * (length + gap) > allowed))
    powers = (sent[near].view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    due[near] = norms(np.abs(current[near] - sent[near]) + np.float32(_REMEMBERED_TO) * powers) > allowed[near]
    return due
