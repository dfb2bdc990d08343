"""Text ids mapped to dense rows, with no Python object for each."""

import numpy as np
import pyarrow as pa

from hoped.graph import kernels
from hoped.graph.buckets import random_seed, with_room
from hoped.graph.kernels import HEAP, ROWS, SPARE, Bytes, Int32, Int64, Words
from hoped.graph.kind_kernels import measure_kinds
from hoped.model.node_kinds import NodeKinds
from hoped_solver.arrays import Flags, Rows, grown

# Checkpoints hold keys made with this seed, so neither it nor the hash may change.
_KEY_SEED = np.uint64(0x686F706564)
_KINDS_AT_ONCE = 1 << 16


def too_many_spare(rows: int, used: int) -> bool:
    """Whether so many of a table's rows are spare that renumbering it is worth the time."""
    return rows > used * 4 // 3 + 1000


class IdTable:
    """A row keeps its id until `forget`, and is given to another only after `reuse`. No id is empty."""

    def __init__(self) -> None:
        self._seed = random_seed()
        self._buckets: Int64 = np.zeros(16, np.int64)
        self._spans: Int64 = np.zeros((1, 2), np.int64)  # each id's start and length in the heap
        self._heap: Bytes = np.zeros(1, np.uint8)
        self._spare: Int32 = np.zeros(0, np.int32)
        self._counters: Int64 = np.zeros(3, np.int64)
        self._keys: Words = np.zeros(0, np.uint64)
        self._kinds: NodeKinds | None = None

    @classmethod
    def of(cls, offsets: Int64, text: Bytes) -> IdTable:
        """The inverse of `packed` for all rows. An empty text is a row without an id."""
        table = cls()
        table._set_heap(offsets, text)
        table._counters[ROWS] = len(offsets) - 1
        table._keys = np.where(table.named, _hashes(offsets, text, _KEY_SEED), np.uint64(0))
        table._buckets = with_room(table._buckets, len(table))
        kernels.insert_buckets(table._entries(np.flatnonzero(table.named)), table._buckets)
        return table

    def __len__(self) -> int:
        return int(self._counters[ROWS])

    @property
    def named(self) -> Flags:
        return self._spans[: len(self), 1] > 0

    @property
    def keys(self) -> Words:
        """A hash of each row's id that is the same in every run; 0 without an id."""
        return self._keys[: len(self)]

    @property
    def kinds(self) -> NodeKinds:
        """Kept current from the first use on, so that a table which is never asked pays nothing."""
        if self._kinds is None:
            self._kinds = NodeKinds()
            self._note_kinds(np.arange(len(self)))
        return self._kinds

    def add(self, ids: pa.LargeStringArray) -> tuple[Int32, Int32]:
        """The row of each id, and the rows that were given out for new ones."""
        offsets, text = _buffers(ids)
        most = len(self) + len(ids)
        self._buckets = with_room(self._buckets, most)
        self._spans, self._keys = grown(self._spans, most), grown(self._keys, most)
        self._heap = grown(self._heap, int(self._counters[HEAP] + offsets[-1] - offsets[0]))
        rows, added = self._find(offsets, text, add=True)
        new = rows[added]
        if len(new):
            self._keys[new] = _hashes(*self.packed(new), _KEY_SEED)
            if self._kinds is not None:
                self._note_kinds(new)
        return rows, new

    def find(self, ids: pa.LargeStringArray) -> Int32:
        """The row of each id, or -1."""
        return self._find(*_buffers(ids), add=False)[0]

    def texts(self, rows: Rows) -> pa.LargeStringArray:
        return _as_texts(*self.packed(rows))

    def packed(self, rows: Rows, only: Flags | bool = True) -> tuple[Int64, Bytes]:
        """The ids of `rows` as UTF-8 laid end to end, after their offsets. Where `only` is false, one is left empty."""
        return self._starts(rows, self._spans[rows, 1] * only)

    def forget(self, rows: Rows) -> None:
        """Drop the ids of these named rows."""
        kernels.remove_buckets(self._entries(rows), self._buckets)
        self._spans[rows] = 0
        self._keys[rows] = 0
        if 2 * self._spans[: len(self), 1].sum() < self._counters[HEAP]:
            self._set_heap(*self.packed(np.arange(len(self))))

    def reuse(self, rows: Rows) -> None:
        """Make these rows, which have no id, the ones that new ids get first."""
        self._spare = rows[::-1].astype(np.int32)
        self._counters[SPARE] = len(rows)

    def _note_kinds(self, rows: Rows) -> None:
        for start in range(0, len(rows), _KINDS_AT_ONCE):
            part = rows[start : start + _KINDS_AT_ONCE]
            measure_kinds(self._spans[part], self._heap, lengths := np.zeros(len(part), np.int64))
            kinds = _as_texts(*self._starts(part, lengths)).dictionary_encode()
            self.kinds.assign_many(part, kinds.dictionary.to_pylist(), kinds.indices.to_numpy())

    def _starts(self, rows: Rows, lengths: Int64) -> tuple[Int64, Bytes]:
        """So many bytes of each id, laid end to end, after their offsets."""
        offsets = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        text = np.empty(offsets[-1], np.uint8)
        kernels.gather_texts(self._spans[rows, 0], offsets, self._heap, text)
        return offsets, text

    def _set_heap(self, offsets: Int64, text: Bytes) -> None:
        self._spans = np.column_stack((offsets, np.diff(offsets, append=offsets[-1])))  # never empty, for `find_ids`
        self._heap = np.append(text, np.uint8(0))
        self._counters[HEAP] = len(text)

    def _find(self, offsets: Int64, text: Bytes, add: bool) -> tuple[Int32, Flags]:
        rows, added = np.empty(len(offsets) - 1, np.int32), np.zeros(len(offsets) - 1, np.bool_)
        table = self._buckets, self._spans, self._heap, self._spare, self._counters
        kernels.find_ids(offsets, _frozen(text), self._tags(offsets, text), add, *table, rows, added)
        return rows, added

    def _tags(self, offsets: Int64, text: Bytes) -> Int64:
        return (_hashes(offsets, text, self._seed) >> np.uint64(33)).view(np.int64)

    def _entries(self, rows: Rows) -> Int64:
        entries: Int64 = (self._tags(*self.packed(rows)) << 32) | (rows + 1)
        return entries


def _as_texts(offsets: Int64, text: Bytes) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text))


def _buffers(ids: pa.LargeStringArray) -> tuple[Int64, Bytes]:
    if len(ids) == 0:
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, text = ids.buffers()
    return np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * ids.offset).copy(), np.frombuffer(text, np.uint8)


def _frozen(text: Bytes) -> Bytes:
    """Arrow's buffers may be read-only. Passing all text so spares numba a second compilation."""
    view = text.view()
    view.flags.writeable = False
    return view


def _hashes(offsets: Int64, text: Bytes, seed: np.uint64) -> Words:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    kernels.hash_texts(offsets, _frozen(text), seed, hashes)
    return hashes
