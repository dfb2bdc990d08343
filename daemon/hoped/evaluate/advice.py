"""Which settings the figures speak for. Each candidate has a figure for each of the same sampled cases."""

from collections.abc import Mapping

import numpy as np

from hoped.evaluate.ranking import mean
from hoped_solver.arrays import Floats

NEARLY = 0.98


def clearly_better(figures: Floats, others: Floats) -> bool:
    """By two standard errors of the difference."""
    gains = figures - others
    return len(gains) > 1 and bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)))


def best_or[Choice](present: Choice, figures: Mapping[Choice, Floats]) -> Choice:
    """The best candidate, unless its lead may be chance."""
    best = max(figures, key=lambda choice: mean(figures[choice]))
    return best if clearly_better(figures[best], figures[present]) else present


def least_dim(present: int, figures: Mapping[int, Floats]) -> int:
    """The smallest that is nearly as good as the one that `best_or` chooses."""
    enough = NEARLY * mean(figures[best_or(present, figures)])
    return min(dim for dim, found in figures.items() if mean(found) >= enough) if enough else present
