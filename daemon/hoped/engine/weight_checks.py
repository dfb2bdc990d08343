"""Weights that a refresh should not take. The messages name an edge, so they belong in the log and in no probe.

A verdict depends on the snapshot and its solution alone, so neither batches, nor order, nor a rebuild can change it.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hoped.errors import HopedError
from hoped.graph import Snapshot
from hoped.settings import Settings
from hoped_solver import Embedding
from hoped_solver.arrays import Floats, Rows, divide

log = logging.getLogger(__name__)

Namer = Callable[[Rows], list[str | None]]

_SMALLEST_GRAPH = 33  # edges; in a smaller one, no weight is ordinary enough to refuse another
_FEW = 16  # so many weights in between do not hide a cliff
_MANY_ZEROS = 0.25  # of the nodes
_NEXT_TO_ZERO = 1e-4  # of the weakest direction's length
_GROWTH_UNREPORTED = 1000


class _Spread(NamedTuple):
    heaviest: float
    median: float
    has_cliff: bool  # the heaviest weights stand apart, where an honest tail thins out evenly


def name_negative_weight(snapshot: Snapshot, settings: Settings, name: Namer) -> None:
    """The solver refuses it, but knows no ids."""
    weights = snapshot.adjacency.data
    if not settings.chosen_proximity().takes_negative_weights and weights.min(initial=0) < 0:
        log.error("the edge %s has a negative weight", _edge(snapshot, int(weights.argmin()), name))


def check_weights(
    snapshot: Snapshot, solved: Embedding, settings: Settings, name: Namer, *, reported: float, may_refuse: bool
) -> float:
    """Refuse a solution that absurd weights have ruined, and warn of those that it has survived.

    Returns the heaviest such weight, or 0, to be passed as `reported` the next time.
    """
    if (spread := _spread(snapshot, np.sqrt(settings.weight_gap))) is None:
        return 0.0
    far_out = spread.heaviest > settings.weight_gap * spread.median
    vulnerable = not solved.proximity.takes_outlying_weights
    zeros = _share_of_zeros(solved, snapshot.nodes)
    many_zeros, lost_directions = vulnerable and zeros > _MANY_ZEROS, vulnerable and not solved.singular_values[-1]
    # Honest graphs show any two: a long tail reaches far and leaves many zeros, and a small graph has few directions.
    ruined = [spread.has_cliff, far_out, many_zeros, lost_directions].count(True) >= 3
    if not (ruined or (spread.has_cliff and (far_out or many_zeros))):
        return 0.0
    edge = _edge(snapshot, int(np.abs(snapshot.adjacency.data).argmax()), name)
    problem = f"the edge {edge} weighs {spread.heaviest:g} and the median edge {spread.median:g}"
    if ruined or many_zeros:
        directions = f"{np.count_nonzero(solved.singular_values)} of {settings.dim} directions"
        problem += f", which leaves {directions}, and {zeros:.0%} of the nodes with vectors that are next to zero"
    if ruined and may_refuse and snapshot.adjacency.nnz >= _SMALLEST_GRAPH:
        raise HopedError(
            f"{problem}. Send its right weight or delete it, use the proximity balanced-katz, or set weight_gap to inf"
        )
    if spread.heaviest > _GROWTH_UNREPORTED * reported:
        log.warning("%s", problem)
    return spread.heaviest


def _share_of_zeros(solved: Embedding, nodes: int) -> float:
    """A heavy edge leaves its neighbours a trace of its own direction, which says as little as a zero."""
    weakest = np.sqrt(solved.gains[solved.gains > 0].min())
    return 1 - int(np.count_nonzero(solved.lengths.max(axis=0) > _NEXT_TO_ZERO * weakest)) / nodes


def _spread(snapshot: Snapshot, cliff: float) -> _Spread | None:
    """None if no weight is `cliff` times another.

    A heavy edge counts as decayed and the others as they were given, so that age alone makes nothing absurd.
    """
    weights = snapshot.adjacency.data
    if not len(weights) or (weights.min() > 0 and float(weights.max()) <= cliff * float(weights.min())):
        return None
    sizes = np.abs(weights, dtype=np.float64)
    given = sizes if snapshot.decay is None else divide(sizes, snapshot.decay.data)
    if len(given := given[given > 0]) < 2:
        return None
    few = min(_FEW, len(given) // 2)
    ordinary = _largest(given, len(given) // 10 + 1 + few)[few:]
    heavy = _largest(sizes, len(ordinary))
    median = np.quantile(given, 0.5, method="lower", overwrite_input=True)
    return _Spread(float(heavy[0]), float(median), bool((heavy > cliff * ordinary).any()))


def _largest(values: Floats, count: int) -> Floats:
    """In falling order."""
    return np.sort(np.partition(values, -count)[-count:])[::-1]


def _edge(snapshot: Snapshot, entry: int, name: Namer) -> str:
    adjacency = snapshot.adjacency
    rows = np.array([np.searchsorted(adjacency.indptr, entry, side="right") - 1, adjacency.indices[entry]])
    source, target = name(rows if snapshot.kept is None else snapshot.kept[rows])
    return f"{source!r} -> {target!r}"
