"""Weights that a refresh should not take. The messages name an edge, so they belong in the log and in no probe."""

import logging
from collections.abc import Callable

import numpy as np

from hoped.errors import HopedError
from hoped.graph import Snapshot
from hoped.graph.kernels import Int32
from hoped.settings import Settings

log = logging.getLogger(__name__)

_SMALLEST_GRAPH = 33  # edges; in a smaller one, no weight is ordinary
_GROWTH_ALLOWED = 1000


def check_weights(
    snapshot: Snapshot, settings: Settings, accepted: float | None, name: Callable[[Int32], list[str | None]]
) -> float:
    """Keep a few absurd weights from turning all other vectors into zeros.

    Returns the largest such weight, or 0. One far above `accepted` is refused; with None, or where it
    harms only its own ends, it is a warning.
    """
    if (extremes := snapshot.extremes) is None:
        return 0.0
    proximity = settings.chosen_proximity()
    if extremes.negative_pair is not None and not proximity.takes_negative_weights:
        log.error("the edge %r -> %r has a negative weight", *name(extremes.negative_pair))
    sizes = extremes.largest
    gaps = np.flatnonzero((sizes[:-1] > 0) & (sizes[1:] / settings.weight_gap > sizes[:-1]))
    if not len(gaps) or snapshot.adjacency.nnz < _SMALLEST_GRAPH:
        return 0.0
    if sizes[-1] > _GROWTH_ALLOWED * (accepted or 0):
        source, target = name(extremes.heaviest_pair)
        harmed = "its two ends' other edges" if proximity.takes_outlying_weights else "the other nodes' vectors"
        problem = (
            f"the edge {source!r} -> {target!r} weighs {sizes[-1]:g} and ordinary edges at most {sizes[gaps[-1]]:g}, "
            f"which leaves little of {harmed}"
        )
        if accepted is not None and not proximity.takes_outlying_weights:
            raise HopedError(
                f"{problem}. Send its right weight or delete it, use the proximity balanced-katz, or raise weight_gap"
            )
        log.warning("%s", problem)
    return float(sizes[-1])
