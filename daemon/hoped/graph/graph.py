"""The graph, and what each kind of event does to it."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from hoped.graph.captured import CapturedTable, with_mirrors
from hoped.graph.clock import EventClock
from hoped.graph.edges import COLUMNS, CopyBuffers, EdgeStore, Outcome
from hoped.graph.erasures import Erasures
from hoped.graph.ids import IdTable, too_many_spare
from hoped.graph.kernels import IN, OUT, Int32, Int64
from hoped.graph.rules import GraphRules
from hoped.graph.snapshot import Changes, Snapshot
from hoped.graph.terms import Terms
from hoped.graph.trend import Trend
from hoped.model.events import ADD, ERASE, TABLE_ROW, EventBatch, RowFlag, as_text
from hoped.model.popularity import COUNT, HALF_LIFE, IN_DEGREE, no_popularity
from hoped_solver.arrays import Flags, Floats, Rows, grown, inverted, mapped

log = logging.getLogger(__name__)

# A weight folded in long after the last snapshot stops growing here, in halvings, so that it stays finite.
_LONGEST_LEAD = 30.0
# How far one event alone may move the clock. Expiry cannot be undone, and decay can.
_LONE_STEP_IN_WINDOWS, _LONE_STEP_IN_HALF_LIVES = 0.1, 8
_FILLED_AT_ONCE = 1 << 18


class Graph:
    """A node is a row with an edge. Not safe for threads: its owner guards it."""

    def __init__(self, rules: GraphRules, trend: float | None = None) -> None:
        self.rules = rules
        self.trend = Trend(trend) if trend else None
        self.ids = IdTable()
        summed = rules.repeats == "sum"
        self.store = EdgeStore(summed=summed, decay_rate=rules.decay_rate, timed=rules.timed)
        self.clock = EventClock() if rules.timed else None
        self.terms = Terms(self.store) if summed and rules.window else None
        self.erasures = Erasures(rules.erase_margin)
        self.table: CapturedTable | None = None  # from the first captured change on
        self.forgotten = 0  # counts ids
        self.generation = 0  # counts snapshots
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

    @property
    def oversized(self) -> bool:
        """Whether the graph has shrunk so far that `renumbered` is worth its time."""
        return too_many_spare(self.rows, self.nodes) or self.store.used > 2 * self.edges + 100_000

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
        found: list[str | None] = self.ids.texts(rows[held]).to_pylist()
        if len(found) == len(rows):
            return found
        texts = iter(found)
        return [next(texts) if is_held else None for is_held in held.tolist()]

    def neighbours(self, row: int, side: int) -> Int32:
        """The targets of the row's edges for OUT, and the sources of those that reach it for IN."""
        rows: Int32 = self.store.ends[self.store.slots_of(row, side), 1 - side]
        return rows

    def popularity(self, rows: Rows | None = None) -> Floats:
        """Of each row, or each of `rows`."""
        chosen = slice(self.rows) if rows is None else rows
        degrees = self.store.positive_in_degrees(chosen)
        table = no_popularity(len(degrees))
        table[:, IN_DEGREE] = degrees
        if self.trend:
            table[:, COUNT:HALF_LIFE] = self.trend.counts[chosen]
            table[:, HALF_LIFE] = self.trend.half_life * (table[:, COUNT] > 0)
        return table

    def rows_for(self, ids: Sequence[str]) -> Int32:
        """The row of each id. A new one gets a row, which holds no node until it has an edge."""
        rows, new = self.ids.add(as_text(ids))
        self._admit(new)
        return rows

    def apply(self, batch: EventBatch) -> Changes:
        """Apply the events in order."""
        pairs = np.column_stack((self.rows_for(batch.source), self.rows_for(batch.target)))
        if batch.row is None and ERASE not in batch.op:
            changes = self._change(batch, pairs, slice(0, len(batch)))
        else:
            changes = Changes.joined(list(self._apply_runs(batch, pairs)))
        if self.clock and len(batch):
            keys = self.ids.keys[pairs].sum(axis=1, dtype=np.uint64)
            self.clock.observe(keys, _told_times(batch), batch.record_time, batch.partition)
        return changes

    def expire(self, active_partitions: Collection[int] = ()) -> Int32:
        """Take out what has left the window, and return the pairs that went or lost weight."""
        window = self.rules.window or 0.0
        now = self.clock.watermark(_LONE_STEP_IN_WINDOWS * window, active_partitions) if self.clock and window else None
        if now is None:
            return np.zeros((0, 2), np.int32)
        cutoff = now - window
        changed = [self._remove(self.store.take_before(cutoff)).pairs]
        if self.terms is not None:
            changed.append(self.store.ends[self.terms.expire(cutoff, self.rules.decay_rate)])
        if self.table is not None:
            changed.append(self._settle(self.table.expire(cutoff)).pairs)
        return np.concatenate(changed)

    def snapshot(self, buffers: CopyBuffers | None = None, *, compact: bool = False) -> Snapshot:
        """With `compact`, it has only the rows that hold a node."""
        store = self.store
        self.generation += 1
        self._snapshot_time = self._decay_time()
        active = self.occupied()
        self.pin(np.flatnonzero(active))
        edges = store.copy("ends", buffers), store.copy("weight", buffers), self._decay(store.time[: store.used])
        return Snapshot(self.generation, *edges, active, self.ids.keys, self.popularity(), compact)

    def renumbered(self, order: Rows) -> Graph:
        """A copy whose row i is this one's row order[i], with no free slots. `order` has every row with an edge."""
        graph = Graph(self.rules, self.trend.half_life if self.trend else None)
        graph.erasures, graph.clock, graph.forgotten = self.erasures.without_rows(), self.clock, self.forgotten + 1
        graph.generation, graph._snapshot_time = self.generation, self._snapshot_time
        columns = {column: getattr(self.store, column)[: self.store.used] for column in COLUMNS}
        columns["ends"] = mapped(inverted(order, self.rows), columns["ends"].ravel()).reshape(-1, 2)
        if self.terms is not None:
            columns["terms"] = self.terms.pool
        graph.fill(
            IdTable.of(*self.ids.packed(order)), columns | ({} if self.table is None else self.table.to_arrays())
        )
        graph._pinned[: len(order)] = self._pinned[order]
        if graph.trend and self.trend:
            graph.trend.counts[: len(order)] = self.trend.counts[order]
        return graph

    def fill(self, ids: IdTable, columns: Mapping[str, np.ndarray]) -> None:
        """Give an empty graph its ids, and the edges, terms and table of another. Free slots are left out."""
        self.ids, store = ids, self.store
        self._admit(np.arange(self.rows))
        held = np.flatnonzero(columns["ends"][:, OUT] >= 0)
        store.reserve(len(held))
        for start in range(0, len(held), _FILLED_AT_ONCE):
            old = held[start : start + _FILLED_AT_ONCE]
            times = columns["time"][old] if self.clock else np.zeros(len(old))
            slots = store.change(columns["ends"][old], np.ones(len(old), np.bool_), columns["weight"][old], times).slots
            store.record_time[slots], store.partition[slots] = columns["record_time"][old], columns["partition"][old]
        if "row_keys" in columns:
            self._captured().fill(columns, inverted(held, len(columns["ends"])))
        if self.terms is not None and (terms := columns.get("terms")) is not None:
            slots = mapped(inverted(held, len(columns["ends"])), terms["slot"]).astype(np.int32)
            kept = slots >= 0
            every = np.ones(np.count_nonzero(kept), np.bool_)
            self.terms.change(slots[kept], ~every, every, terms["weight"][kept], terms["time"][kept])

    def pin(self, rows: Rows) -> None:
        """Keep these rows from other nodes for as long as vectors of the present generation are in use."""
        self._pinned[rows] = self.generation + 1

    def recycle(self, oldest_generation: int) -> None:
        """Forget the ids of rows that hold no node, and reuse the rows that no vectors use."""
        if len(unneeded := np.flatnonzero(self.ids.named & ~self.occupied())):
            self.ids.forget(unneeded)
            self.forgotten += len(unneeded)
        self.ids.reuse(np.flatnonzero(~self.ids.named & (self._pinned[: self.rows] <= oldest_generation)))

    def _admit(self, new: Rows) -> None:
        """Prepare rows that the id table has just given out."""
        if len(new):
            self.store.reserve_rows(self.rows)
            if self.trend:
                self.trend.reserve(self.rows)
            self._pinned = grown(self._pinned, self.rows)
            self.erasures.admit(new, self.ids.keys[new])

    def _apply_runs(self, batch: EventBatch, pairs: Int32) -> Iterator[Changes]:
        """An erase or a truncate stands alone."""
        rows = np.zeros(len(batch), TABLE_ROW) if batch.row is None else batch.row
        # Without keys, rows that add up cannot be told from updates of one.
        by_row = rows["flags"] & (RowFlag.KEYED | (0 if self.rules.repeats == "sum" else RowFlag.NAMED_BY_ENDS)) > 0
        if self.rules.repeats == "sum" and by_row.any() and self._captured().edges_without_entry:
            # An entry would replace a sum that came from rows which the table has not seen.
            by_row &= ~self._captured().joins_edge_without_entry(rows, pairs)
        alone = np.flatnonzero((batch.op == ERASE) | (rows["flags"] & RowFlag.TRUNCATE > 0))
        cuts = np.concatenate(([0, len(batch)], alone, alone + 1, np.flatnonzero(by_row[1:] != by_row[:-1]) + 1))
        for start, stop in pairwise(np.unique(cuts).tolist()):
            if batch.op[start] == ERASE:
                yield self._erase(pairs[start, OUT], batch.record_time[start], batch.partition[start])
            elif rows["flags"][start] & RowFlag.TRUNCATE:
                yield self._settle(self._captured().truncate(rows[start]))
            elif by_row[start]:
                yield self._change_rows(batch, rows, pairs, slice(start, stop))
            else:
                yield self._change(batch, pairs, slice(start, stop))

    def _change(self, batch: EventBatch, pairs: Int32, span: slice) -> Changes:
        events, pairs = self._directed(batch, pairs, span)
        adding, weights, times = batch.op[events] == ADD, batch.weight[events], _times(batch, events)
        outcome = self.store.change(pairs, adding, weights, times)
        added = slice(None) if adding.all() else adding
        self._stamp(outcome.slots[added], batch.record_time[events][added], batch.partition[events][added])
        if self.terms is not None:
            self.terms.change(outcome.slots, outcome.flipped, adding, weights, times)
        if self.table is not None:
            self.table.release(outcome.slots[outcome.flipped & ~adding])
        return self._changes(pairs, adding, outcome)

    def _change_rows(self, batch: EventBatch, rows: np.ndarray, pairs: Int32, span: slice) -> Changes:
        """An edge stays while any row stands for it. One that has no entry goes when a delete names its ends."""
        table, events, pairs, rows = self._captured(), np.arange(span.start, span.stop), pairs[span], rows[span]
        adding = (batch.op[span] == ADD) & ~self._erased(batch, pairs, span)
        if self.rules.undirected:
            adding = np.append(adding, adding & (pairs[:, OUT] != pairs[:, IN]))
            events, pairs, rows = np.tile(events, 2), np.vstack((pairs, pairs[:, ::-1])), with_mirrors(rows)
        partitions = batch.partition[events]
        slots, touched, made = table.change(
            rows, pairs, adding, batch.weight[events], _times(batch, events), partitions
        )
        self._stamp(slots[adding], batch.record_time[events][adding], partitions[adding])
        changes = self._settle(touched, made)
        if table.unplaced and (rows["flags"] & RowFlag.ENDS_SNAPSHOT).any():  # every row has now given its key
            changes = Changes.joined([changes, self._remove(table.slots_without_entry())])
        return changes

    def _captured(self) -> CapturedTable:
        if self.table is None:
            self.table = CapturedTable(self.store)
        return self.table

    def _settle(self, slots: Rows, made: Rows | None = None) -> Changes:
        """Give these edges what their rows say. Those in `made` were no edges before."""
        slots = np.unique(slots).astype(np.int32)
        kept, values = self._captured().combine(slots, self.rules.repeats == "sum", self.rules.decay_rate)
        pairs, (weights, times) = self.store.ends[slots], np.ascontiguousarray(values.T)
        outcome = self.store.change(pairs, kept, weights, times, outright=True)
        if self.terms is not None:
            self.terms.change(slots, np.ones_like(kept), np.zeros_like(kept), weights, times)
        if made is not None:
            outcome = outcome._replace(flipped=outcome.flipped != np.isin(slots, made))
        return self._changes(pairs, kept, outcome)

    def _stamp(self, slots: Int32, record_times: Floats, partitions: Int32) -> None:
        self.store.record_time[slots], self.store.partition[slots] = record_times, partitions

    def _changes(self, pairs: Int32, adding: Flags, outcome: Outcome) -> Changes:
        """Count the store's new edges into the trend, and tell what has changed."""
        if self.trend:
            weights, times = outcome.after.T
            new = outcome.flipped & adding & (weights > 0) & np.isfinite(times)
            self.trend.add(pairs[new, IN], times[new], self.store.record_time[outcome.slots[new]])
            self._end_trends(pairs[~adding, IN])
        after = self._decayed(outcome.after)
        changes = Changes(pairs, after[:, 0] - self._decayed(outcome.before)[:, 0], after)
        changed = outcome.flipped | (changes.deltas != 0)
        return changes if changed.all() else Changes(pairs[changed], changes.deltas[changed], after[changed])

    def _directed(self, batch: EventBatch, pairs: Int32, span: slice) -> tuple[slice | Int64, Int32]:
        """The events of `span` that no erase drops, with their pairs: twice over if the graph is undirected."""
        pairs = pairs[span]
        if not (self.erasures or self.rules.undirected):
            return span, pairs
        events, wanted = np.arange(span.start, span.stop, dtype=np.int64), ~self._erased(batch, pairs, span)
        if self.rules.undirected:
            wanted = np.column_stack((wanted, wanted & (pairs[:, OUT] != pairs[:, IN]))).ravel()
            events, pairs = events.repeat(2), np.hstack((pairs, pairs[:, ::-1])).reshape(-1, 2)
        return events[wanted], pairs[wanted]

    def _erased(self, batch: EventBatch, pairs: Int32, span: slice) -> Flags:
        if not self.erasures:
            return np.zeros(len(pairs), np.bool_)
        erased: Flags = self.erasures.take(pairs, batch.record_time[span], batch.partition[span]) & (
            batch.op[span] == ADD
        )
        self.erasures.dropped += int(np.count_nonzero(erased))
        return erased

    def _erase(self, row: int, record_time: float, partition: int) -> Changes:
        store, erasures = self.store, self.erasures
        erasures.note(row, int(self.ids.keys[row]), float(record_time), int(partition))
        slots = np.union1d(store.slots_of(row, OUT), store.slots_of(row, IN))
        spared = erasures.spare(store.record_time[slots], store.partition[slots], record_time, partition)
        if spared.any():
            erasures.incomplete += 1
            log.warning(
                "the erase stamped %.3f in partition %d leaves %d edges that were stamped over %g s later",
                *(record_time, partition, np.count_nonzero(spared), erasures.margin),
            )
        return self._remove(slots[~spared])

    def _remove(self, slots: Rows) -> Changes:
        pairs, unused = self.store.ends[slots], np.zeros(len(slots))
        adding = np.zeros(len(slots), np.bool_)
        outcome = self.store.change(pairs, adding, unused, unused)
        if self.terms is not None:
            self.terms.change(outcome.slots, outcome.flipped, adding, unused, unused)
        if self.table is not None:
            self.table.release(outcome.slots)
        return self._changes(pairs, adding, outcome)

    def _end_trends(self, targets: Rows) -> None:
        """A node that no edge reaches any more starts anew, as does the next one in its row."""
        if self.trend:
            self.trend.counts[targets[self.store.degrees[targets, IN] == 0]] = 0

    def _decayed(self, weights_and_times: Floats) -> Floats:
        """Each weight after its decay, and that decay."""
        decayed = np.empty_like(weights_and_times)
        decayed[:, 1] = self._decay(weights_and_times[:, 1])
        decayed[:, 0] = weights_and_times[:, 0] * decayed[:, 1]
        return decayed

    def _decay(self, times: Floats) -> Floats | float:
        """What is left of a weight at the last snapshot. An edge ahead of the clock counts as of now."""
        if (now := self._decay_time()) is None or self._snapshot_time is None:
            return 1.0
        lead = self.rules.decay_rate * (np.minimum(times, now) - self._snapshot_time)
        return np.exp2(np.minimum(lead, _LONGEST_LEAD))

    def _decay_time(self) -> float | None:
        half_life = self.rules.half_life
        return self.clock.now(_LONE_STEP_IN_HALF_LIVES * half_life) if self.clock and half_life else None


def _times(batch: EventBatch, events: slice | Rows) -> Floats:
    return np.where(np.isnan(batch.time[events]), batch.record_time[events], batch.time[events])


def _told_times(batch: EventBatch) -> Floats:
    """An erase or a row's deletion has only the time it was sent, which in a replay is far ahead of the events'."""
    silent = batch.op == ERASE
    if batch.row is not None:
        silent |= (batch.row["flags"] > 0) & (batch.op != ADD)
    return np.where(silent, np.nan, _times(batch, slice(None)))
