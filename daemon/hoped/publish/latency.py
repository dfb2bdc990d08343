"""The time from an event's arrival on the input to the acknowledgement of its vectors."""

import time

import numpy as np
from numpy.typing import NDArray

from hoped.metrics import Metrics

Arrivals = list[NDArray[np.float64]]  # epoch seconds

_TIMED_PER_BATCH = 200
_CLOCK_SLACK = 1.0


class Latency:
    def __init__(self, metrics: Metrics) -> None:
        self._histogram = metrics.update_latency
        self._drained_at = time.time()
        self.latest: float | None = None

    def arrivals(self, record_times: NDArray[np.float64], polled_at: float, drained: bool) -> NDArray[np.float64]:
        """When the events of one poll arrived, thinned out evenly in a large batch.

        A producer may stamp a record with any time. It cannot have arrived much before the input was last found empty.
        """
        times = record_times[:: len(record_times) // _TIMED_PER_BATCH + 1]
        now = time.time()
        times = np.where(np.isnan(times), now, times).clip(min(self._drained_at - _CLOCK_SLACK, now), now)
        if drained:
            self._drained_at = polled_at
        return times

    def observe(self, arrivals: Arrivals) -> None:
        if arrivals:
            waits = np.maximum(time.time() - np.concatenate(arrivals), 0)
            for wait in waits.tolist():
                self._histogram.observe(wait)
            self.latest = float(waits.mean())
