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
FUTURE_SLACK = 86400.0  # a time that is further ahead of its record says nothing
_NOTICEABLE = 60.0


class EventClock:
    """The time is that of the latest event, but it takes three different events to make it leap."""

    def __init__(self) -> None:
        self.witnesses: dict[int, float] = {}  # the times of the latest events, by a hash that a retry shares
        self.partitions: dict[
            int, float
        ] = {}  # each one's latest time; infinite if its last events had none to wait for
        self.disbelieved = self._ahead = 0

    def observe(self, edge_keys: Words, times: Floats, record_times: Floats, partitions: Int32) -> None:
        """A time counts as no later than its record's, or than now. NaN is an event that tells no time."""
        limits = np.fmin(record_times, time.time())
        if (ahead := times > limits + _NOTICEABLE).any():
            self._warn(times[ahead], limits[ahead])
        believed = times <= limits + FUTURE_SLACK
        self.disbelieved += int(np.count_nonzero(ahead & ~believed))
        keys, times = edge_keys ^ times.view(np.uint64), np.minimum(times, limits)
        candidates = np.flatnonzero(believed)
        for partition in np.unique(partitions).tolist():
            own = times[believed & (partitions == partition)]
            known = self.partitions.get(partition, np.inf)
            self.partitions[partition] = (
                float(own.max(initial=known if known < np.inf else -np.inf)) if len(own) else np.inf
            )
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

    def _warn(self, times: Floats, limits: Floats) -> None:
        before, self._ahead = self._ahead, self._ahead + len(times)
        if before.bit_length() != self._ahead.bit_length():
            log.warning(
                "the time %.0f lies %.0f s in the future, where the clock does not follow it (%d such events so far); "
                "a time without an offset is read as UTC",
                times[0],
                times[0] - limits[0],
                self._ahead,
            )
