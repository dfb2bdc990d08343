"""The rows of a table whose changes are captured, and the edge that each one stands for."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from hoped.graph import captured_kernels as kernels
from hoped.graph.captured_kernels import ENTRY, GONE, UNSEEN
from hoped.graph.edges import EdgeStore
from hoped.graph.ids import IdTable
from hoped.graph.kernels import OUT, Int32, Int64
from hoped.graph.time_index import TimeIndex
from hoped.model.events import RowFlag
from hoped_solver.arrays import Flags, Floats, Rows, grown, mapped

# A deleted row is known for so long, in nanoseconds, since its tombstone or an overtaken insert may still come.
_REMEMBERED = 3600 * 10**9
_TRUNCATION = np.dtype([("table", "<i8"), ("at", [("sent", "<i8"), ("sequence", "<i8")])])


class CapturedTable:
    """Its methods return the slots whose edges the graph must work out again by `combine`."""

    def __init__(self, store: EdgeStore) -> None:
        self.displaced = 0  # new rows that took the key of one that was never deleted
        self._store = store
        self._keys, self._times = IdTable(), TimeIndex()
        self._entries = np.zeros(0, ENTRY)
        self._first: Int32 = np.zeros(0, np.int32)
        self._held: Int64 = np.zeros(1, np.int64)
        self._truncations: dict[int, tuple[int, int]] = {}
        self._unplaced = 0
        self._may_lack_keys = False  # some entries are named by their ends
        self._added = self._kept = 0  # keys since the last clean-up, and those that it kept

    def __len__(self) -> int:
        return self._kept + self._added

    @property
    def edges_without_entry(self) -> int:
        """They come from a backfill, from plain events, or from a checkpoint that holds no keys."""
        return len(self._store) - int(self._held[0])

    @property
    def unplaced(self) -> int:
        """Deletes and updates that may have left such an edge behind."""
        return self._unplaced if self.edges_without_entry else 0

    def slots_without_entry(self) -> Int64:
        used = self._store.used
        return np.flatnonzero((self._store.ends[:used, OUT] >= 0) & (self._lists[1][:used] == 0))

    def joins_edge_without_entry(self, rows: np.ndarray, pairs: Int32) -> Flags:
        """Which are new rows for such an edge."""
        slots, first = self._store.find(pairs), self._lists[1]
        joins: Flags = (slots >= 0) & (rows["flags"] & RowFlag.MAY_BE_NEW > 0) & (self._keys.find(_keys_of(rows)) < 0)
        joins[joins] = first[slots[joins]] == 0
        _, key, uses = np.unique(rows["key"], return_inverse=True, return_counts=True)
        joins &= uses[key] == 1
        return joins

    def change(
        self, rows: np.ndarray, pairs: Int32, adding: Flags, weights: Floats, times: Floats, partitions: Int32
    ) -> tuple[Int32, Int32, Int32]:
        """Returns each event's slot, the slots to work out again, and those of them that it made to that end."""

        def flagged(flag: int) -> Flags:
            return np.asarray(rows["flags"] & flag, np.bool_)

        # Rows that a file or a table without a key has named by their ends now turn out to have keys.
        if self._may_lack_keys and flagged(RowFlag.KEYED).any():
            self._unlink(np.flatnonzero(self._entries["keyed"][: len(self._keys)] == 0))
            self._may_lack_keys = False
        if not (may_lose := self.edges_without_entry > 0):
            self._unplaced = 0
        named, slots, made = ~flagged(RowFlag.NO_ENDS), np.full(len(rows), GONE, np.int32), np.zeros_like(adding)
        slots[named], made[named] = self._store.ensure(pairs[named])
        left = self._replace(rows, np.where(adding, slots, GONE), weights, times, partitions)
        self.displaced += int(np.count_nonzero(flagged(RowFlag.KEY_IN_DOUBT) & (left >= 0) & (left != slots)))
        if may_lose:
            had_an_edge = flagged(RowFlag.KEYED) & (left == UNSEEN) & (~adding | flagged(RowFlag.OLD_ENDS_UNKNOWN))
            self._unplaced += int(np.count_nonzero(had_an_edge & (made | ~named) & ~flagged(RowFlag.REJECTED)))
        return slots, np.append(slots[named], left[left >= 0]), slots[made]

    def _replace(self, rows: np.ndarray, slots: Int32, weights: Floats, times: Floats, partitions: Int32) -> Int32:
        """Let each row stand for the edge in its slot, or for none. Returns what it stood for, or GONE, or UNSEEN."""
        new = np.zeros(len(rows), ENTRY)
        new["slot"] = slots
        for table, at in self._truncations.items():
            new["slot"][(rows["table"] == table) & ~_from(rows, at)] = GONE
        new["weight"], new["time"], new["partition"] = weights, np.where(new["slot"] < 0, np.inf, times), partitions
        for name in ("sent", "sequence", "table"):
            new[name] = rows[name]
        new["keyed"] = rows["flags"] & RowFlag.NAMED_BY_ENDS == 0
        indices, unseen = self._keys.add(_keys_of(rows))
        left = self._put(indices, unseen, new)
        self._added += len(unseen)
        if self._added > self._kept // 4 + 10_000:
            self._clean_up()
        return left

    def truncate(self, row: np.void) -> Rows:
        """Later rows may have overtaken it in other partitions, and earlier ones may still come."""
        table, at = int(row["table"]), (int(row["sent"]), int(row["sequence"]))
        self._truncations[table] = max(at, self._truncations.get(table, at))
        entries = self._entries[: len(self._keys)]
        self._unlink(np.flatnonzero((entries["table"] == table) & ~_from(entries, (at[0], at[1] + 1))))
        return np.flatnonzero(self._store.ends[: self._store.used, OUT] >= 0)

    def expire(self, cutoff: float) -> Int32:
        return self._unlink(self._times.take_before(cutoff, self._entries["time"][: len(self._keys)]).astype(np.int64))

    def release(self, slots: Int32) -> None:
        """These edges were removed by other means."""
        kernels.unlink_edges(slots, *self._lists)

    def combine(self, slots: Int32, summed: bool, decay_rate: float) -> tuple[Flags, Floats]:
        """Whether any row stands for each edge, and the edge's weight and time."""
        kept, values = np.empty(len(slots), np.bool_), np.zeros((len(slots), 2))
        kernels.combine(slots, summed, decay_rate, *self._lists[:2], kept, values)
        return kept, values

    def to_arrays(self) -> dict[str, np.ndarray]:
        named = np.flatnonzero(self._keys.named)
        return {
            "row_keys": self._keys.packed(named)[1],
            "row_entries": self._entries[named],
            "truncations": np.fromiter(self._truncations.items(), _TRUNCATION),
            "unplaced": np.array([self.unplaced, self.displaced]),
        }

    def fill(self, arrays: Mapping[str, np.ndarray], new_slots: Rows) -> None:
        """The inverse of `to_arrays`, for a store that has moved each edge to its entry in `new_slots`."""
        keys, entries = arrays["row_keys"], arrays["row_entries"].copy()
        self._keys = IdTable.of(np.arange(len(entries) + 1) * (len(keys) // max(len(entries), 1)), keys)
        self._truncations = dict(arrays["truncations"].tolist())
        self._unplaced, self.displaced = arrays["unplaced"].tolist()
        entries["slot"], self._kept = mapped(new_slots, entries["slot"]), len(entries)
        every = np.arange(len(entries), dtype=np.int32)
        self._put(every, every, entries)

    @property
    def _lists(self) -> tuple[np.ndarray, Int32, Int64]:
        self._first = grown(self._first, self._store.used)
        return self._entries, self._first, self._held

    def _put(self, indices: Int32, unseen: Int32, new: np.ndarray) -> Int32:
        self._entries = grown(self._entries, len(self._keys))
        self._entries["slot"][unseen] = UNSEEN
        self._may_lack_keys |= not new["keyed"].all()
        left = np.empty(len(new), np.int32)
        kernels.replace(indices, new, *self._lists, left)
        self._times.note(indices, np.ascontiguousarray(new["time"]), len(self._keys))
        return left

    def _unlink(self, indices: Int64) -> Int32:
        slots: Int32 = self._entries["slot"][indices]
        kernels.unlink(indices, *self._lists)
        return slots[slots >= 0]

    def _clean_up(self) -> None:
        entries, named = self._entries[: len(self._keys)], self._keys.named
        stale = named & (entries["slot"] < 0) & (entries["sent"] <= entries["sent"].max() - _REMEMBERED)
        self._keys.forget(np.flatnonzero(stale))
        self._keys.reuse(np.flatnonzero(stale | ~named))
        self._added, self._kept = 0, int(np.count_nonzero(named & ~stale))


def with_mirrors(rows: np.ndarray) -> np.ndarray:
    """In an undirected graph each row has a second entry, under a key of its own."""
    mirrors = rows.copy()
    mirrors.view(np.uint8)[:: rows.itemsize] ^= 1
    mirrors["flags"] &= RowFlag.NO_ENDS
    return np.append(rows, mirrors)


def _keys_of(rows: np.ndarray) -> pa.LargeStringArray:
    offsets = np.arange(len(rows) + 1) * rows.dtype["key"].itemsize
    return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(rows["key"].tobytes()))


def _from(rows: np.ndarray, at: tuple[int, int]) -> Flags:
    """Which were sent at that point or later."""
    later: Flags = (rows["sent"] > at[0]) | ((rows["sent"] == at[0]) & (rows["sequence"] >= at[1]))
    return later
