"""How far vectors have moved, and when that is far enough to send them again."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Vectors, norms

# The promise is 5%, or 25% for a very short vector. The daemon remembers sent vectors to 0.4%, which comes off both.
THRESHOLD, FLOOR = 0.046, 0.1
SHORT_THRESHOLD, SHORT_FLOOR = 0.245, 0.001


def typical_norm(singular_values: NDArray[np.floating], nodes: int) -> float:
    """The root-mean-square length of a HOPE vector. It is the same on both sides, since ‖Us‖² = ‖Ut‖² = Σσ."""
    return float(np.sqrt(singular_values.sum(dtype=np.float64) / max(nodes, 1)))


def noise_floor(singular_values: Iterable[float]) -> float:
    """A vector this short counts as zero: where the true one is zero, the solver leaves up to about half of this."""
    return 2e-5 * math.sqrt(min(filter(None, singular_values), default=0))


def distance(current: Vectors, other: Vectors, typical: float, floor: float = FLOOR) -> NDArray[np.float64]:
    """For each row, ‖current − other‖ / max(‖current‖, floor · typical)."""
    return norms(current - other) / np.maximum(norms(current), max(floor * typical, 1e-100))


def moved(current: Vectors, sent: Vectors, typical: float) -> NDArray[np.bool_]:
    """Which rows of one side, source or target, are too far from what was last sent."""
    gap, length = norms(current - sent), norms(current)
    allowed = THRESHOLD * np.maximum(length, FLOOR * typical)
    # A cosine index needs the direction of vectors that lie under the floor, too.
    allowed_if_short = SHORT_THRESHOLD * np.maximum(length, SHORT_FLOOR * typical)
    return gap > np.minimum(allowed, allowed_if_short)
