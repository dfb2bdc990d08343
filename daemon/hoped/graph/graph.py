"""The graph, and what each kind of event does to it."""

from collections.abc import Collection, Sequence

import numpy as np

from hoped.events import ADD, ERASE, EventBatch, as_text
from hoped.graph.clock import EventClock
from hoped.graph.edges import EdgeStore
from hoped.graph.ids import IdTable, Rows
from hoped.graph.kernels import IN, OUT, Flags, Floats, Int32, Int64
from hoped.graph.rules import GraphRules
from hoped.graph.snapshot import Changes, Snapshot
from hoped.graph.terms import Terms
from hoped_solver.growth import grown

# A weight folded in long after the last snapshot stops growing here, in halvings, so that it stays finite.
_LONGEST_LEAD = 30.0


class Graph:
    """A node is a row with an edge. Not safe for threads: one owner changes it, and readers take its lock."""

    def __init__(self, rules: GraphRules) -> None:
        self.rules = rules
        self.ids = IdTable()
        summed = rules.repeats == "sum"
        self.store = EdgeStore(summed=summed, decay_rate=rules.decay_rate, timed=rules.horizon is not None)
        self.clock = EventClock(rules.horizon) if rules.horizon else None
        self.terms = Terms() if summed and rules.window else None
        self.erased: dict[int, float] = {}  # the key of an erased id, and the record time of its erase
        self.generation = 0  # counts snapshots
        self._erased_at: Floats = np.zeros(0)
        self._pinned: Int64 = np.zeros(0, np.int64)  # the last generation whose vectors use each row, plus one
        self._snapshot_time: float | None = None

    @property
    def rows(self) -> int:
        return len(self.ids)

    @property
    def nodes(self) -> int:
        return self.store.nodes

    @property
    def edges(self) -> int:
        return len(self.store)

    def occupied(self, rows: Rows | None = None) -> Flags:
        """Whether each row, or each of `rows`, holds a node."""
        degrees = self.store.degrees[: self.rows] if rows is None else self.store.degrees[rows]
        return np.logical_or(degrees[:, OUT], degrees[:, IN])

    def find(self, ids: Sequence[str]) -> Int32:
        """The row of each node, or -1."""
        rows = self.ids.find(as_text(ids))
        known = np.flatnonzero(rows >= 0)
        rows[known[~self.occupied(rows[known])]] = -1
        return rows

    def names(self, rows: Rows) -> list[str | None]:
        """The id of the node in each row, or None."""
        held = (rows >= 0) & (rows < self.rows)
        held[held] = self.occupied(rows[held])
        texts = iter(self.ids.texts(rows[held]).to_pylist())
        return [next(texts) if is_held else None for is_held in held.tolist()]

    def named_groups(self, groups: tuple[Rows, Rows], longest: int | None = None) -> tuple[list[str], list[str]]:
        """The ids of two groups of rows, without the nodes that are gone."""
        first, second = ([node for node in self.names(group[:longest]) if node is not None] for group in groups)
        return first, second

    def neighbours(self, row: int, side: int) -> Int32:
        """The targets of the row's edges for OUT, and the sources of those that reach it for IN."""
        rows: Int32 = self.store.ends[self.store.slots_of(row, side), 1 - side]
        return rows

    def rows_for(self, ids: Sequence[str]) -> Int32:
        """The row of each id. A new one gets a row, which holds no node until it has an edge."""
        rows, new = self.ids.add(as_text(ids))
        self.admit(new)
        return rows

    def apply(self, batch: EventBatch) -> Changes:
        """Apply the events in order."""
        pairs = np.column_stack((self.rows_for(batch.source), self.rows_for(batch.target)))
        parts, start = [], 0
        for erase in np.flatnonzero(batch.op == ERASE).tolist():
            if start < erase:
                parts.append(self._change(batch, pairs, slice(start, erase)))
            parts.append(self._erase(pairs[erase, OUT], batch.record_time[erase], batch.partition[erase]))
            start = erase + 1
        if start < len(batch):
            parts.append(self._change(batch, pairs, slice(start, None)))
        return Changes.joined(parts)

    def expire(self, active_partitions: Collection[int] = ()) -> Int32:
        """Take out what has left the window, and return the pairs that went or lost weight."""
        now = self.clock.watermark(active_partitions) if self.clock else None
        if now is None or self.rules.window is None:
            return np.zeros((0, 2), np.int32)
        cutoff = now - self.rules.window
        store = self.store
        gone = self._remove(np.flatnonzero((store.time[: store.used] < cutoff) & store.occupied())).pairs
        if self.terms is None:
            return gone
        return np.concatenate((gone, store.ends[self.terms.expire(store, cutoff, self.rules.decay_rate)]))

    def snapshot(self) -> Snapshot:
        store = self.store
        self.generation += 1
        self._snapshot_time = self.clock.newest() if self.clock else None
        active = self.occupied()
        self.pin(np.flatnonzero(active))
        weights = self._decayed(store.weight[: store.used], store.time[: store.used]).copy()
        return Snapshot(self.generation, store.ends[: store.used].copy(), weights, active, self.ids.keys)

    def pin(self, rows: Rows) -> None:
        """Keep these rows from other nodes for as long as vectors of the present generation are in use."""
        self._pinned[rows] = self.generation + 1

    def recycle(self, still_published: Flags, oldest_generation: int) -> None:
        """Forget the ids of rows that hold no node and need no tombstone, and reuse the rows that no vectors use."""
        if len(unneeded := np.flatnonzero(self.ids.named & ~self.occupied() & ~still_published)):
            self.ids.forget(unneeded)
        self.ids.reuse(np.flatnonzero(~self.ids.named & (self._pinned[: self.rows] <= oldest_generation)))

    def admit(self, new: Rows) -> None:
        """Prepare rows that the id table has just given out."""
        if len(new):
            self.store.reserve_rows(self.rows)
            self._pinned, self._erased_at = grown(self._pinned, self.rows), grown(self._erased_at, self.rows)
            keys = self.ids.keys[new].tolist() if self.erased else None
            self._erased_at[new] = [self.erased.get(key, -np.inf) for key in keys] if keys else -np.inf

    def _change(self, batch: EventBatch, pairs: Int32, span: slice) -> Changes:
        events, pairs = self._directed(batch, pairs, span)
        adding, weights = batch.op[events] == ADD, batch.weight[events]
        record_times, partitions = batch.record_time[events], batch.partition[events]
        times = np.where(np.isnan(batch.time[events]), record_times, batch.time[events])
        outcome = self.store.change(pairs, adding, weights, times)
        added = slice(None) if adding.all() else adding
        slots = outcome.slots[added]
        self.store.record_time[slots], self.store.partition[slots] = record_times[added], partitions[added]
        if self.clock:
            self.clock.observe(self.ids.keys[pairs].sum(axis=1), times, record_times, partitions)
        if self.terms is not None:
            self.terms.append(slots, outcome.flipped[added], weights[added], times[added])
        deltas = self._decayed(*outcome.after.T) - self._decayed(*outcome.before.T)
        changed = outcome.flipped | (deltas != 0)
        return Changes(pairs, deltas) if changed.all() else Changes(pairs[changed], deltas[changed])

    def _directed(self, batch: EventBatch, pairs: Int32, span: slice) -> tuple[slice | Int64, Int32]:
        """The events of `span` that no erase drops, with their pairs: twice over if the graph is undirected."""
        pairs = pairs[span]
        if not (self.erased or self.rules.undirected):
            return span, pairs
        events = np.arange(len(batch), dtype=np.int64)[span]
        wanted = ~(batch.record_time[span, None] < self._erased_at[pairs]).any(axis=1)
        if self.rules.undirected:
            wanted = np.column_stack((wanted, wanted & (pairs[:, OUT] != pairs[:, IN]))).ravel()
            events, pairs = events.repeat(2), np.hstack((pairs, pairs[:, ::-1])).reshape(-1, 2)
        return events[wanted], pairs[wanted]

    def _erase(self, row: int, record_time: float, partition: int) -> Changes:
        if record_time > self._erased_at[row]:
            self._erased_at[row] = self.erased[int(self.ids.keys[row])] = float(record_time)
        store = self.store
        slots = np.union1d(store.slots_of(row, OUT), store.slots_of(row, IN))
        # An edge that was made after the erase may have overtaken it in another partition.
        overtook = (store.record_time[slots] > record_time) & (store.partition[slots] != partition)
        return self._remove(slots[~overtook])

    def _remove(self, slots: Rows) -> Changes:
        pairs, unused = self.store.ends[slots], np.zeros(len(slots))
        outcome = self.store.change(pairs, np.zeros(len(slots), np.bool_), unused, unused)
        return Changes(pairs, -self._decayed(*outcome.before.T))

    def _decayed(self, weights: Floats, times: Floats) -> Floats:
        """The weights as the last snapshot counts them. An edge ahead of the clock counts as of now."""
        now = self.clock.newest() if self.clock and self.rules.half_life else None
        if now is None or self._snapshot_time is None:
            return weights
        lead = self.rules.decay_rate * (np.minimum(times, now) - self._snapshot_time)
        decayed: Floats = weights * np.exp2(np.minimum(lead, _LONGEST_LEAD))
        return decayed
