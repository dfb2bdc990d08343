"""Event time, told from the events so that a replay tells the same."""

import time
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from hoped.graph.kernels import Floats, Int32, Words

WITNESSES = 3
FUTURE_SLACK = 86400.0


class EventClock:
    """A partition's clock is its latest event time, but it takes three different edges to leap past `horizon`."""

    def __init__(self, horizon: float) -> None:
        self._horizon = horizon
        self.latest: dict[int, dict[int, float]] = {}  # for each partition, the times of its three latest edges

    def observe(self, edge_keys: Words, times: Floats, record_times: Floats, partitions: Int32) -> None:
        believable = times <= np.where(np.isnan(record_times), time.time(), record_times) + FUTURE_SLACK
        for partition in np.unique(partitions).tolist():
            latest = self.latest.setdefault(partition, {})
            candidates = np.flatnonzero(believable & (partitions == partition))
            for _ in range(WITNESSES):
                if len(candidates):
                    best = candidates[np.argmax(times[candidates])]
                    key = int(edge_keys[best])
                    latest[key] = max(latest.get(key, -np.inf), float(times[best]))
                    candidates = candidates[edge_keys[candidates] != edge_keys[best]]
            self.latest[partition] = dict(sorted(latest.items(), key=lambda item: item[1])[-WITNESSES:])

    def newest(self) -> float | None:
        return max((now for now in map(self._read, self.latest) if now is not None), default=None)

    def watermark(self, active: Collection[int]) -> float | None:
        """The clock of the slowest active partition, or the newest clock if none is active. None while unknown."""
        clocks = [self._read(partition) for partition in active]
        known = [now for now in clocks if now is not None]
        return None if len(known) < len(clocks) else min(known, default=self.newest())

    def _read(self, partition: int) -> float | None:
        times = sorted(self.latest.get(partition, {}).values())
        if len(times) < 2:
            return None
        return next((earlier for earlier, later in pairwise(times) if later - earlier > self._horizon), times[-1])
