"""Chooses the representatives, and keeps each in its slot for as long as it deserves one."""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.rade.affinity import Affinity

EMPTY = -1
# Each new table changes every vector, so changes come in batches: the table stands as long as it would with the larger
# bonus on its members' merit, and is then chosen anew with the smaller.
BONUS_TO_STAND = 3.0
BONUS_TO_STAY = 2.0
MOST_ROUNDS = 20


def fill_slots(
    affinity: Affinity, merit: NDArray[np.float64], ties: NDArray[np.uint32], pool_size: int, slots: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The slot table that follows `slots`. Nodes with no merit are never chosen."""
    incumbents = slots[slots != EMPTY]
    incumbents = incumbents[merit[incumbents] > 0]
    pool = np.union1d(_best(merit, ties, max(pool_size, len(slots))), incumbents)
    pool = pool[np.argsort(ties[pool], kind="stable")]
    block = affinity.among(pool)
    held = np.isin(pool, incumbents)
    # A newcomer's bonus can change the next choice. Settling that now makes the same graph give the same table again.
    for bonus in [BONUS_TO_STAND] + [BONUS_TO_STAY] * MOST_ROUNDS:
        picks = _pick(merit[pool] * np.where(held, bonus, 1), block, len(slots))
        if held[picks].all():
            break
        if bonus == BONUS_TO_STAY:
            held = np.isin(np.arange(len(pool)), picks)
    chosen = pool[picks]
    table = np.where(np.isin(slots, chosen), slots, EMPTY)
    newcomers = chosen[~np.isin(chosen, slots)]
    table[np.flatnonzero(table == EMPTY)[: len(newcomers)]] = newcomers
    return table


def _best(merit: NDArray[np.float64], ties: NDArray[np.uint32], count: int) -> NDArray[np.int64]:
    least = np.partition(merit, -count)[-count] if count < len(merit) else 0
    rows = np.flatnonzero((merit >= least) & (merit > 0))
    return rows[np.lexsort((ties[rows], -merit[rows]))[:count]]


def _pick(merit: NDArray[np.float64], block: NDArray[np.float32], count: int) -> NDArray[np.int64]:
    """Take in turn the candidate e with the highest merit / (1 + Σ a_er), over the r taken before it."""
    overlap = np.ones(len(merit))
    picks = np.empty(min(count, len(merit)), np.int64)
    for turn in range(len(picks)):
        picks[turn] = best = np.argmax(merit / overlap)
        overlap += block[:, best]
        overlap[best] = np.inf
    return picks
