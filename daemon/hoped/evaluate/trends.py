"""What `--trend` adds, on the first edges that a split by time hides."""

from typing import NamedTuple

import numpy as np

from hoped.evaluate.ranking import Scorer, Scores, scored
from hoped.evaluate.splits import SOURCES, TimeSplit
from hoped.model.popularity import trend_factors
from hoped_solver.arrays import Floats

SHARES_OF_THE_SPAN = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class ReciprocalRanks(NamedTuple):
    """For each predicted edge. The last two have a row for each half-life."""

    plain: Floats
    with_trend: Floats
    recent_popularity: Floats


def half_lives_to_try(split: TimeSplit, own: float | None) -> list[float]:
    spread = np.ptp(split.arrival_times) * np.array(SHARES_OF_THE_SPAN)
    units = [next((unit for unit in _UNITS.values() if seconds >= unit), 1) for seconds in spread]
    return sorted(
        {float(round(seconds / unit) * unit) for seconds, unit in zip(spread, units, strict=True)} - {0}
        | ({own} if own else set())
    )


def as_duration(seconds: float) -> str:
    """As `--trend` takes it."""
    name = next((name for name, unit in _UNITS.items() if seconds % unit == 0), "s")
    return f"{seconds / _UNITS[name]:.10g}{name}"


def next_edge_ranks(scorer: Scorer, split: TimeSplit, half_lives: list[float], undirected: bool) -> ReciprocalRanks:
    """Each edge is ranked with the counts of all edges before it, as the daemon would, but with the split's vectors."""
    pairs, times, nodes = split.arrivals, split.arrival_times, split.seen.shape[0]
    hidden = np.flatnonzero((times >= split.time) & (pairs >= 0).all(axis=1))
    # The later an edge, the staler the vectors, which a daemon's are not.
    early = hidden[: max(len(hidden) // 4, SOURCES)]
    chosen = early[np.linspace(0, len(early) - 1, min(len(early), SOURCES)).astype(int)]
    ranks = ReciprocalRanks(np.zeros(len(chosen)), *np.zeros((2, len(half_lives), len(chosen))))
    counts, counted = np.zeros((len(half_lives), nodes), np.float32), 0
    all_scores = (scores for _, block in scored(scorer, pairs[chosen, 0], nodes, split.seen) for scores in block)
    for place, (edge, scores) in enumerate(zip(chosen, all_scores, strict=True)):
        (source, target), before = pairs[edge], int(np.searchsorted(times, times[edge]))
        known = np.append(split.seen.indices[split.seen.indptr[source] : split.seen.indptr[source + 1]], source)
        ends = pairs[counted:before] if undirected and split.targets is None else pairs[counted:before, 1:]
        ages, ranks.plain[place] = times[before - 1] - times[counted:before], _reciprocal_rank(scores, target)
        for row, half_life in enumerate(half_lives):
            counts[row] *= np.exp2((times[max(counted - 1, 0)] - times[before - 1]) / half_life)
            np.add.at(counts[row], ends[ends >= 0], np.exp2(-ages[np.nonzero(ends >= 0)[0]] / half_life))
            ranks.with_trend[row, place] = _reciprocal_rank(scores * trend_factors(counts[row]), target)
            recent = counts[row].copy()
            recent[known] = 0
            ranks.recent_popularity[row, place] = _reciprocal_rank(recent, target)
        counted = before
    return ranks


def _reciprocal_rank(scores: Scores | Floats, target: int) -> float:
    """The target comes behind half of its equals. Without a positive score it is not proposed."""
    if (own := scores[target]) <= 0:
        return 0.0
    return float(1 / (np.count_nonzero(scores > own) + (np.count_nonzero(scores == own) + 1) / 2))
