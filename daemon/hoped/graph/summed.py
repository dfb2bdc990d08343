"""The edges of several inputs as one graph. It follows from their own stores, so no checkpoint holds it."""

import time
from collections.abc import Sequence

import numpy as np

from hoped.graph.edges import EdgeStore
from hoped.graph.input_edges import FILLED_AT_ONCE, Step
from hoped.graph.kernels import IN, OUT, Int32
from hoped_solver.arrays import Floats, grown
from hoped_solver.graph.balance import masses_of, weights_of


class SummedEdges:
    """An edge's weight is the sum of its parts, each times its input's weight, as of the latest part's time.

    Balanced Katz damps each part before that sum. `damped` has, by slot, the one weight that gives it the same mass.
    """

    def __init__(self, parts: Sequence[EdgeStore], weights: Sequence[float], decay_rate: float) -> None:
        self._parts, self._weights, self._decay_rate = parts, np.array(weights), decay_rate
        self.store = EdgeStore(summed=False, decay_rate=decay_rate, timed=decay_rate > 0)
        self.damped: Floats = np.zeros(0)

    def fill(self) -> None:
        """Take in all that the parts hold, none of whose slots is free."""
        for part in self._parts:
            for start in range(0, part.used, FILLED_AT_ONCE):
                self.follow(part.ends[: part.used][start : start + FILLED_AT_ONCE])

    def follow(self, pairs: Int32) -> tuple[Step, Floats]:
        """Work these edges out again from their parts. Also returns each one's `damped` weight."""
        keys = np.unique(pairs[:, OUT].astype(np.int64) << 32 | pairs[:, IN])
        pairs = np.column_stack((keys >> 32, keys & 0xFFFFFFFF)).astype(np.int32)
        kept, (weights, times) = np.zeros(len(pairs), np.bool_), np.zeros((2, len(self._parts), len(pairs)))
        for number, part in enumerate(self._parts):
            slots = part.find(pairs)
            kept |= (held := slots >= 0)
            weights[number, held] = part.weight[slots[held]]
            if self._decay_rate:
                times[number, held] = part.time[slots[held]]
        latest, factors = self._aged(weights, times)
        outcome = self.store.change(pairs, kept, (factors * weights).sum(axis=0), latest, outright=True)
        damped = weights_of((factors * masses_of(weights)).sum(axis=0))
        self.damped = grown(self.damped, self.store.used)
        self.damped[outcome.slots[kept]] = damped[kept]
        return Step(pairs, kept, outcome), damped

    def _aged(self, weights: Floats, times: Floats) -> tuple[Floats, Floats]:
        """The time of each edge's latest part that weighs anything, and what each part counts for at that time."""
        if not self._decay_rate:
            return times[0], self._weights[:, None]
        latest = np.where(weights != 0, times, times.min(axis=0)).max(axis=0)
        # A part from the future does not age the others.
        ages = (np.minimum(latest, time.time()) - times).clip(0)
        return latest, self._weights[:, None] * np.exp2(-self._decay_rate * ages)
