"""Which nodes were erased and when, since an erase also takes events that arrive after it."""

from copy import copy

import numpy as np

from hoped.graph.kernels import Int32, Words
from hoped_solver.arrays import Flags, Floats, Rows, grown

# The record time and partition of a node's latest erase, and the time of its latest in any other partition.
_ERASE = np.dtype([("record_time", "<f8"), ("partition", "<i4"), ("elsewhere", "<f8")])
_NEVER = -np.inf, 0, -np.inf


class Erasures:
    """Across partitions only timestamps show the order. They are trusted to within `margin` seconds."""

    def __init__(self, margin: float) -> None:
        self.margin = margin
        self.incomplete = 0  # counts the erases that left later edges
        self.dropped = 0  # counts the events that came after an erase and fell to it
        self._by_key: dict[int, tuple[float, int, float]] = {}
        self._by_row = np.zeros(0, _ERASE)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def without_rows(self) -> Erasures:
        """A copy for a graph that numbers its rows anew."""
        other = copy(self)
        other._by_row = np.zeros(0, _ERASE)
        return other

    def to_array(self) -> np.ndarray:
        return np.fromiter(self._by_key.items(), [("key", "<u8"), ("erase", _ERASE)], len(self._by_key))

    def load(self, array: np.ndarray) -> None:
        # Before checkpoint format 3 an entry had no `elsewhere`.
        self._by_key = {key: (at, part, max(rest, default=-np.inf)) for key, (at, part, *rest) in array.tolist()}

    def admit(self, rows: Rows, keys: Words) -> None:
        """These rows now hold the ids with these keys."""
        self._by_row = grown(self._by_row, int(rows.max()) + 1)
        self._by_row[rows] = [self._by_key.get(key, _NEVER) for key in keys.tolist()] if self else _NEVER

    def note(self, row: int, key: int, record_time: float, partition: int) -> None:
        if np.isnan(record_time):  # in a file, where the order is that of the lines
            return
        latest, latest_in, elsewhere = self._by_key.get(key, _NEVER)
        if partition != latest_in:
            elsewhere = max(elsewhere, min(latest, record_time))
        if record_time > latest:
            latest, latest_in = record_time, partition
        self._by_row[row] = self._by_key[key] = latest, latest_in, elsewhere

    def take(self, pairs: Int32, record_times: Floats, partitions: Int32) -> Flags:
        """Which of these new edges fall to an erase that was already applied."""
        erases, stamps = self._by_row[pairs], record_times[:, None]
        other = np.where(erases["partition"] == partitions[:, None], erases["elsewhere"], erases["record_time"])
        taken: Flags = ((stamps < erases["record_time"]) | (stamps <= other + self.margin)).any(axis=1)
        return taken

    def spare(self, record_times: Floats, partitions: Int32, erased_at: float, erased_in: int) -> Flags:
        """Which of a node's edges were made after its erase, and overtook it in another partition."""
        spared: Flags = (record_times > erased_at + self.margin) & (partitions != erased_in)
        return spared
