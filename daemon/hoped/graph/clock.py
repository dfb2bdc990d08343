"""Event time, told from the events so that a replay tells the same."""

import logging
import time
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from hoped.graph.kernels import Int32, Words
from hoped_solver.arrays import Floats

log = logging.getLogger(__name__)

WITNESSES = 3
FUTURE_SLACK = 86400.0


class EventClock:
    """The time is that of the latest event, but it takes three different events to make it leap."""

    def __init__(self) -> None:
        self.witnesses: dict[int, float] = {}  # the times of the latest events, by a hash that a retry shares
        self.partitions: dict[int, float] = {}  # each one's latest time
        self.disbelieved = 0

    def observe(self, edge_keys: Words, times: Floats, record_times: Floats, partitions: Int32) -> None:
        ahead = times > np.where(np.isnan(record_times), time.time(), record_times) + FUTURE_SLACK
        if ahead.any():
            self._disbelieve(times[ahead])
        candidates = np.flatnonzero(~ahead & ~np.isnan(times))
        for partition in np.unique(partitions[candidates]).tolist():
            latest = float(times[candidates[partitions[candidates] == partition]].max())
            self.partitions[partition] = max(latest, self.partitions.get(partition, latest))
        keys = edge_keys ^ times.view(np.uint64)
        for _ in range(WITNESSES):
            if len(candidates):
                best = candidates[np.argmax(times[candidates])]
                self.witnesses[int(keys[best])] = float(times[best])
                candidates = candidates[keys[candidates] != keys[best]]
        self.witnesses = dict(sorted(self.witnesses.items(), key=lambda item: item[1])[-WITNESSES:])

    def now(self, longest_step: float) -> float | None:
        """The latest time that is witnessed, or lies within `longest_step` of one. None before two events."""
        times = sorted(self.witnesses.values())
        if len(times) < 2:
            return None
        return next((earlier for earlier, later in pairwise(times) if later - earlier > longest_step), times[-1])

    def watermark(self, longest_step: float, active: Collection[int]) -> float | None:
        """The same, held back by the slowest of the `active` partitions."""
        now = self.now(longest_step)
        return None if now is None else min([now, *(self.partitions.get(part, -np.inf) for part in active)])

    def _disbelieve(self, times: Floats) -> None:
        before, self.disbelieved = self.disbelieved, self.disbelieved + len(times)
        if before.bit_length() != self.disbelieved.bit_length():
            message = (
                "the time %.0f lies over a day in the future, so it does not move the clock (%d such events so far)"
            )
            log.warning(message, times[0], self.disbelieved)
