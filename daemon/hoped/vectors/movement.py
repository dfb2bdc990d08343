"""How far vectors have moved, and when that is far enough to send them again."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Floats, Vectors, norms

# The promise is 5%, or 25% for a very short vector. A little comes off both for the rounding of a record's decimals.
THRESHOLD, FLOOR = 0.0499, 0.1
SHORT_THRESHOLD, SHORT_FLOOR = 0.2499, 0.001
_REMEMBERED_TO = 2.0**-8  # of the power of two below each number, in a ledger
# Vectors clash with those before them if most have grown, or most have shrunk, by this factor, or a third are far off.
RESCALED, FAR, CLASHING_SHARE = 1.05, 0.25, 1 / 3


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


def clash(current: Vectors, sent: Vectors, typical: float) -> bool:
    """Whether rankings would suffer from a mixture of one side's current vectors with those that were sent.

    That most rows are due does not tell: 1% new edges can do that, and rows that each move a little, in a direction
    of their own, mix well. The longest quarter is also judged apart, since it fills the top of every ranking.
    """
    length, before = norms(current), norms(sent)
    larger, due = np.maximum(length, before), moved(current, sent, typical)
    grew, shrank = due & (length > RESCALED * before), due & (before > RESCALED * length)
    far = due & (norms(current - sent) > FAR * larger)
    by_length = np.argsort(-larger)[: np.count_nonzero(larger)]
    return any(
        max(grew[rows].mean(), shrank[rows].mean()) > 0.5 or far[rows].mean() > CLASHING_SHARE
        for rows in (by_length, by_length[: len(by_length) // 4])
        if len(rows)
    )
