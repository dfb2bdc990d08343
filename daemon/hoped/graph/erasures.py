"""Which nodes were erased and when, since an erase also takes events that arrive after it."""

import time

import numpy as np

from hoped.graph.kernels import Int32, Words
from hoped.model.events import ADD, EventBatch
from hoped_solver.arrays import Flags, Floats, Rows, grown

# The record time and partition of a node's latest erase, and the time of its latest in any other partition.
_ERASE = np.dtype([("record_time", "<f8"), ("partition", "<i4"), ("elsewhere", "<f8")])
_NEVER = -np.inf, 0, -np.inf
_UNKNOWN = np.finfo(np.float64).min  # a stamp that is before every erase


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

    def continue_from(self, other: Erasures) -> None:
        """For a graph that numbers its rows anew."""
        self.incomplete, self.dropped, self._by_key = other.incomplete, other.dropped, other._by_key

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
        latest, latest_in, elsewhere = self._by_key.get(key, _NEVER)
        if partition != latest_in:
            elsewhere = max(elsewhere, min(latest, record_time))
        if record_time > latest:
            latest, latest_in = record_time, partition
        self._by_row[row] = self._by_key[key] = latest, latest_in, elsewhere

    def take(self, pairs: Int32, batch: EventBatch, span: slice) -> Flags:
        """Which of the events in `span`, whose pairs these are, add an edge that falls to an earlier erase."""
        if not self:
            return np.zeros(len(pairs), np.bool_)
        erases, stamps = self._by_row[pairs], np.nan_to_num(stamps_of(batch, span), nan=_UNKNOWN)[:, None]
        own = erases["partition"] == batch.partition[span, None]
        other = np.where(own, erases["elsewhere"], erases["record_time"])
        # A file's lines have no record time, so among themselves their order decides.
        earlier = (batch.record_time[span, None] < erases["record_time"]) | (stamps <= other + self.margin)
        taken: Flags = earlier.any(axis=1) & (batch.op[span] == ADD)
        self.dropped += int(np.count_nonzero(taken))
        return taken

    def spare(self, record_times: Floats, partitions: Int32, erased_at: float, erased_in: int) -> Flags:
        """Which of a node's edges were made after its erase, and overtook it in another partition."""
        spared: Flags = (record_times > erased_at + self.margin) & (partitions != erased_in)
        return spared


def stamps_of(batch: EventBatch, events: slice | Rows) -> Floats:
    """What orders these events against an erase elsewhere: the record's time, or a line's own; NaN in a backfill."""
    record_times = batch.record_time[events]
    of_line = np.isnan(record_times) & (batch.partition[events] >= 0)
    return np.where(of_line, batch.time[events], record_times)


def erase_stamp(batch: EventBatch, event: int) -> float:
    """An erase that tells no time is of now."""
    return next(float(at) for at in (batch.record_time[event], batch.time[event], time.time()) if not np.isnan(at))
