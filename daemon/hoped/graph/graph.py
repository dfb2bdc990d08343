"""The graph: its nodes, its clock and its erases, over the edges of each input."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from hoped.graph.clock import EventClock
from hoped.graph.edges import CopyBuffers
from hoped.graph.erasures import Erasures, erase_stamp
from hoped.graph.ids import IdTable, too_many_spare
from hoped.graph.input_edges import InputEdges, Step, event_times
from hoped.graph.kernels import IN, OUT, Int32, Int64
from hoped.graph.rules import GraphRules
from hoped.graph.snapshot import Changes, Snapshot
from hoped.graph.summed import SummedEdges
from hoped.graph.trend import Trend
from hoped.model.events import ADD, ERASE, PARTITIONS_OF_INPUT, EventBatch, as_text
from hoped.model.popularity import COUNT, HALF_LIFE, IN_DEGREE, no_popularity
from hoped_solver.arrays import Flags, Floats, Rows, grown, inverted, mapped

log = logging.getLogger(__name__)

# A weight folded in long after the last snapshot stops growing here, in halvings, so that it stays finite.
_LONGEST_LEAD = 30.0
# How far one event alone may move the clock. Expiry cannot be undone, and decay can.
_LONE_STEP_IN_WINDOWS, _LONE_STEP_IN_HALF_LIVES = 0.1, 8


class Graph:
    """A node is a row with an edge. Not safe for threads: its owner guards it."""

    def __init__(self, rules: GraphRules, trend: float | None = None, weights: Sequence[float] = (1.0,)) -> None:
        """`weights` has a number for each input."""
        self.rules, self._weights = rules, tuple(weights)
        self.trend = Trend(trend) if trend else None
        self.ids = IdTable()
        self.clock = EventClock() if rules.timed else None
        self.erasures = Erasures(rules.erase_margin)
        self.inputs = [InputEdges(rules, self.erasures) for _ in weights]
        stores = [own.store for own in self.inputs]
        self._summed = None if self._weights == (1,) else SummedEdges(stores, weights, rules.decay_rate)
        self.store = self._summed.store if self._summed else stores[0]  # of the whole graph
        self._stores = [*stores, self.store] if self._summed else stores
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
        many_free_slots = any(store.used > 2 * len(store) + 100_000 for store in self._stores)
        return too_many_spare(self.rows, self.nodes) or many_free_slots

    @property
    def edge_parts(self) -> int:
        """The inputs' own edges, where they are kept beside the graph's."""
        return sum(len(own.store) for own in self.inputs) if self._summed else 0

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

    def apply(self, batch: EventBatch, number: int = 0) -> Changes:
        """Apply the events of the input with this number, in order."""
        pairs = np.column_stack((self.rows_for(batch.source), self.rows_for(batch.target)))
        own, start, parts = self.inputs[number], 0, []
        for stop in (*np.flatnonzero(batch.op == ERASE).tolist(), len(batch)):
            if start < stop:
                parts += [self._changes(own, step) for step in own.apply(batch, pairs, slice(start, stop))]
            if stop < len(batch):
                parts += self._erase(pairs[stop, OUT], erase_stamp(batch, stop), int(batch.partition[stop]))
            start = stop + 1
        if self.clock and len(batch):
            keys = self.ids.keys[pairs].sum(axis=1, dtype=np.uint64)
            self.clock.observe(keys, _told_times(batch), batch.record_time, batch.partition)
        return Changes.joined(parts)

    def expire(self, active_partitions: Collection[int] = ()) -> Int32:
        """Take out what has left the window, and return the pairs that went or lost weight."""
        window = self.rules.window or 0.0
        now = self.clock.watermark(_LONE_STEP_IN_WINDOWS * window, active_partitions) if self.clock and window else None
        if now is None:
            return np.zeros((0, 2), np.int32)
        changes = [self._changes(own, step) for own in self.inputs for step in own.expire(now - window)]
        return Changes.joined(changes).pairs

    def snapshot(self, buffers: CopyBuffers | None = None, *, compact: bool = False, damps: bool = False) -> Snapshot:
        """With `compact`, it has only the rows that hold a node. `damps` says that it is for a model that does."""
        store = self.store
        self.generation += 1
        self._snapshot_time = self._decay_time()
        active = self.occupied()
        self.pin(np.flatnonzero(active))
        edges = store.copy("ends", buffers), store.copy("weight", buffers), self._decay(store.time[: store.used])
        damped = self._summed.damped[: store.used].copy() if self._summed and damps else None
        return Snapshot(self.generation, *edges, damped, active, self.ids.keys, self.popularity(), compact)

    def renumbered(self, order: Rows) -> Graph:
        """A copy whose row i is this one's row order[i], with no free slots. `order` has every row with an edge."""
        graph = Graph(self.rules, self.trend.half_life if self.trend else None, self._weights)
        graph.erasures.continue_from(self.erasures)
        graph.clock, graph.forgotten = self.clock, self.forgotten + 1
        graph.generation, graph._snapshot_time = self.generation, self._snapshot_time
        inputs, new_rows = [own.to_arrays(copies=False) for own in self.inputs], inverted(order, self.rows)
        for columns in inputs:
            columns["ends"] = mapped(new_rows, columns["ends"].ravel()).reshape(-1, 2)
        graph.fill(IdTable.of(*self.ids.packed(order)), inputs)
        graph._pinned[: len(order)] = self._pinned[order]
        if graph.trend and self.trend:
            graph.trend.counts[: len(order)] = self.trend.counts[order]
        return graph

    def fill(self, ids: IdTable, inputs: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Give an empty graph its ids, and its first inputs the arrays of another's."""
        self.ids = ids
        self._admit(np.arange(self.rows))
        for own, columns in zip(self.inputs, inputs, strict=False):
            own.fill(columns)
        if self._summed:
            self._summed.fill()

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
            for store in self._stores:
                store.reserve_rows(self.rows)
            if self.trend:
                self.trend.reserve(self.rows)
            self._pinned = grown(self._pinned, self.rows)
            self.erasures.admit(new, self.ids.keys[new])

    def _erase(self, row: int, stamp: float, partition: int) -> Iterator[Changes]:
        """It reaches the edges of every input."""
        erasures, left = self.erasures, 0
        if partition >= 0 or len(self.inputs) > 1:  # all that follows a lone input's backfill is later than it
            erasures.note(row, int(self.ids.keys[row]), stamp, partition)
        for own in self.inputs:
            store = own.store
            slots = np.union1d(store.slots_of(row, OUT), store.slots_of(row, IN))
            spared = erasures.spare(store.record_time[slots], store.partition[slots], stamp, partition)
            left += int(np.count_nonzero(spared))
            yield self._changes(own, own.remove(slots[~spared]))
        if left:
            erasures.incomplete += 1
            place = divmod(partition, PARTITIONS_OF_INPUT) if partition >= 0 else (-1 - partition, -1)
            log.warning(
                "the erase stamped %.3f in input %d, partition %d, leaves %d edges that were stamped over %g s later",
                *(stamp, *place, left, erasures.margin),
            )

    def _changes(self, own: InputEdges, step: Step) -> Changes:
        """What a step of one input, which must be its last so far, means for the whole graph."""
        (pairs, _, outcome), damped = self._summed.follow(step.pairs) if self._summed else (step, None)
        self._count_into_trend(own, step)
        after = self._decayed(outcome.after)
        deltas = after[:, 0] - self._decayed(outcome.before)[:, 0]
        changed = outcome.flipped | (deltas != 0)
        if damped is not None:
            after[:, 0] = damped * after[:, 1]
        changes = Changes(pairs, deltas, after)
        return changes if changed.all() else Changes(pairs[changed], deltas[changed], after[changed])

    def _count_into_trend(self, own: InputEdges, step: Step) -> None:
        """Each input's new edges count, so the order in which the inputs are read does not."""
        if self.trend:
            (pairs, adding, outcome), (weights, times) = step, step.outcome.after.T
            new = outcome.flipped & adding & (weights > 0) & np.isfinite(times)
            self.trend.add(pairs[new, IN], times[new], own.store.record_time[outcome.slots[new]])
            # A node that no edge reaches any more starts anew, as does the next one in its row.
            targets = pairs[~adding, IN]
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


def _told_times(batch: EventBatch) -> Floats:
    """An erase or a row's deletion has only the time it was sent, which in a replay is far ahead of the events'."""
    silent = batch.op == ERASE
    if batch.row is not None:
        silent |= (batch.row["flags"] > 0) & (batch.op != ADD)
    return np.where(silent, np.nan, event_times(batch, slice(None)))
