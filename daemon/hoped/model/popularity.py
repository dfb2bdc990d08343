"""How many positive edges reach a node, and how many have come lately. A table has four floats for each node."""

import numpy as np

from hoped_solver.arrays import Flags, Floats, divide

IN_DEGREE, COUNT, TIME, HALF_LIFE = range(4)  # COUNT edges at TIME, which halve each HALF_LIFE; or three zeros
QUIET_COUNT = 0.1
"""A target with no recent edge ranks as if it had so many, and so can still be recommended."""


def no_popularity(rows: int) -> Floats:
    return np.zeros((rows, 4))


def latest_time(popularity: Floats, rows: Flags | bool = True) -> float:
    """The trend's clock: the time of the latest counted edge, or -inf."""
    return float(popularity[:, TIME].max(where=rows & (popularity[:, COUNT] > 0), initial=-np.inf))


def recent_edges(popularity: Floats, now: float) -> Floats:
    halvings = divide(np.maximum(now - popularity[:, TIME], 0), popularity[:, HALF_LIFE])
    counts: Floats = popularity[:, COUNT] * np.exp2(-halvings)
    return counts


def trend_factors(recent: Floats) -> Floats:
    """What each target's score is multiplied by."""
    factors: Floats = 1 + recent / QUIET_COUNT
    return factors


def standings(popularity: Floats, now: float) -> Floats:
    """What ranks targets without any vectors: their recent edges if there is a trend, and then their in-degrees."""
    degrees = popularity[:, IN_DEGREE]
    return degrees if now == -np.inf else recent_edges(popularity, now) + 1e-12 * degrees
