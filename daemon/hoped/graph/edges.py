"""The edges between rows: a hash table of pairs, threaded by each row's lists of out- and in-edges."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hoped.graph import kernels
from hoped.graph.buckets import random_seed, with_room
from hoped.graph.kernels import DEGREE, EDGES, IN, NODES, NONE, USED, Int32, Int64
from hoped.graph.time_index import TimeIndex
from hoped_solver.arrays import Flags, Floats, Rows, grown

COLUMNS = ("ends", "weight", "time", "record_time", "partition")
CopyBuffers = Mapping[str, np.ndarray]
_SPARE_SLOTS = 100_000  # for the edges that come between making buffers and filling them


class Outcome(NamedTuple):
    """What each event did."""

    slots: Int32  # -1 for the removal of an absent edge
    flipped: Flags  # the edge came or went
    before: Floats  # its weight and time; the weight is 0 while it is absent
    after: Floats


class EdgeStore:
    """An edge lives in a slot of the column arrays. A free slot has -1 for both ends."""

    def __init__(self, *, summed: bool, decay_rate: float, timed: bool) -> None:
        self._summed, self._decay_rate, self._timed = summed, decay_rate, timed
        self._seed = random_seed()
        self._times = TimeIndex()
        self._buckets: Int64 = np.zeros(16, np.int64)
        self._links: Int32 = np.zeros((0, 4), np.int32)
        self._nodes: Int32 = np.zeros((0, 4), np.int32)
        self._counters: Int64 = np.array([0, NONE, 0, 0], np.int64)
        self._not_positive: Int32 = np.zeros(0, np.int32)  # of each row's in-edges; most graphs never touch it
        self.ends: Int32 = np.zeros((0, 2), np.int32)
        self.weight: Floats = np.zeros(0)
        self.time: Floats = np.zeros(0)
        # Where each edge's last event came from, which decides whether an erase takes it.
        self.record_time: Floats = np.zeros(0)
        self.partition: Int32 = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return int(self._counters[EDGES])

    @property
    def nodes(self) -> int:
        """Rows with an edge."""
        return int(self._counters[NODES])

    @property
    def used(self) -> int:
        """No slot from here on has held an edge."""
        return int(self._counters[USED])

    @property
    def degrees(self) -> Int32:
        """Each row's out-degree and in-degree. There may be more entries than rows."""
        return self._nodes[:, DEGREE:]

    def copy_buffers(self, *columns: str) -> CopyBuffers:
        """Memory for `copy`. Touching new pages is most of a large copy's time, and this part needs no lock."""
        shapes = {column: getattr(self, column)[: self.used + _SPARE_SLOTS] for column in columns}
        return {column: np.ones_like(shape) for column, shape in shapes.items()}

    def copy(self, column: str, buffers: CopyBuffers | None = None) -> np.ndarray:
        """The column's used slots, in its buffer if that is still large enough."""
        values: np.ndarray = getattr(self, column)[: self.used]
        if buffers is None or len(buffer := buffers[column][: len(values)]) < len(values):
            return values.copy()
        buffer[:] = values
        return buffer

    def reserve_rows(self, rows: int) -> None:
        self._nodes, self._not_positive = grown(self._nodes, rows), grown(self._not_positive, rows)

    def slots_of(self, row: int, side: int) -> Int32:
        """The slots of the row's out-edges or in-edges."""
        slots = np.empty(self._nodes[row, DEGREE + side], np.int32)
        kernels.walk(int(self._nodes[row, side]), side, self._links, slots)
        return slots

    def change(self, pairs: Int32, adding: Flags, weights: Floats, times: Floats, *, outright: bool = False) -> Outcome:
        """Add or remove each pair in turn. With `outright`, an edge's earlier weight and time count for nothing."""
        slots, flipped = self._link(pairs, adding)
        before, after = np.zeros((len(pairs), 2)), np.zeros((len(pairs), 2))
        rule = outright, self._summed, self._decay_rate
        kernels.change_weights(slots, adding, flipped, weights, times, *rule, self.weight, self.time, before, after)
        existed = adding != flipped
        self.count_signs(pairs, existed & (before[:, 0] <= 0), adding & (after[:, 0] <= 0))
        if self._timed:
            self._times.note(slots, np.where(adding, times, np.inf), self.used)
        return Outcome(slots, flipped, before, after)

    def find(self, pairs: Int32) -> Int32:
        """Each pair's slot, or -1."""
        slots = np.empty(len(pairs), np.int32)
        kernels.find_edges(pairs, self._seed, self._buckets, self.ends, slots)
        return slots

    def ensure(self, pairs: Int32) -> tuple[Int32, Flags]:
        """Each pair's slot, and whether its edge had to be made. A new one weighs 0 until it is changed outright."""
        slots, made = self._link(pairs, np.ones(len(pairs), np.bool_))
        self.weight[slots[made]] = 0
        if self._timed:
            self.time[slots[made]] = 0
        self.count_signs(pairs, np.zeros_like(made), made)
        return slots, made

    def _link(self, pairs: Int32, adding: Flags) -> tuple[Int32, Flags]:
        self.reserve(int(np.count_nonzero(adding)))
        slots, flipped = np.empty(len(pairs), np.int32), np.empty(len(pairs), np.bool_)
        structure = self._seed, self._buckets, self.ends, self._links, self._nodes, self._counters
        kernels.change_edges(pairs, adding, *structure, slots, flipped)
        return slots, flipped

    def count_signs(self, pairs: Int32, was_not_positive: Flags, is_not_positive: Flags) -> None:
        """Follow a change of these edges."""
        if len(changed := np.flatnonzero(was_not_positive != is_not_positive)):
            np.add.at(self._not_positive, pairs[changed, IN], np.where(is_not_positive[changed], 1, -1))

    def positive_in_degrees(self, rows: Rows | slice) -> Int32:
        """A bad rating makes nobody popular."""
        counts: Int32 = self.degrees[rows, IN] - self._not_positive[rows]
        return counts

    def take_before(self, cutoff: float) -> Int32:
        """The slots of the edges whose time is before `cutoff`, which the caller must remove."""
        return self._times.take_before(cutoff, self.time[: self.used])

    def reserve(self, new: int) -> None:
        """Make room for `new` more edges."""
        self._buckets = with_room(self._buckets, len(self) + new)
        slots = max(self.used, len(self) + new)
        if slots > len(self.ends):
            self.ends, self._links = grown(self.ends, slots), grown(self._links, slots)
            self.weight, self.record_time = grown(self.weight, slots), grown(self.record_time, slots)
            self.partition = grown(self.partition, slots)
            if self._timed:
                self.time = grown(self.time, slots)
