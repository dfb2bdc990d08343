"""Each row's recent in-edges, as a count that holds at the time of the latest."""

import time

import numpy as np

from hoped_solver.arrays import Floats, Rows, grown


class Trend:
    def __init__(self, half_life: float) -> None:
        self.half_life = half_life
        self.counts: Floats = np.zeros((0, 2))  # by row, the count and its time

    def reserve(self, rows: int) -> None:
        self.counts = grown(self.counts, rows)

    def add(self, targets: Rows, times: Floats, record_times: Floats) -> None:
        """No edge counts as later than its record, or than now: one wild time would age all the others."""
        times = np.fmin(times, np.fmin(record_times, time.time()))
        rows, places = np.unique(targets, return_inverse=True)
        count, since = self.counts[rows].T
        latest = np.where(count > 0, since, -np.inf)
        np.maximum.at(latest, places, times)
        added = np.bincount(places, np.exp2((times - latest[places]) / self.half_life), len(rows))
        kept = count * np.exp2(np.minimum(since - latest, 0) / self.half_life)
        self.counts[rows] = np.column_stack((kept + added, latest))
