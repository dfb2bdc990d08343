"""One input's part of the graph, and what its events do to it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hoped.graph.captured import CapturedTable, with_mirrors
from hoped.graph.edges import COLUMNS, CopyBuffers, EdgeStore, Outcome
from hoped.graph.erasures import Erasures, stamps_of
from hoped.graph.kernels import IN, OUT, Int32, Int64
from hoped.graph.rules import GraphRules
from hoped.graph.terms import Terms
from hoped.model.events import ADD, EventBatch, RowFlag
from hoped_solver.arrays import Flags, Floats, Rows, inverted, mapped

FILLED_AT_ONCE = 1 << 18


class Step(NamedTuple):
    """Edges that a store was told to add or remove, and what that did."""

    pairs: Int32
    adding: Flags
    outcome: Outcome


class InputEdges:
    def __init__(self, rules: GraphRules, erasures: Erasures) -> None:
        self._rules, self._erasures, self._summed = rules, erasures, rules.repeats == "sum"
        self.store = EdgeStore(summed=self._summed, decay_rate=rules.decay_rate, timed=rules.timed)
        self.terms = Terms(self.store) if self._summed and rules.window else None
        self.table: CapturedTable | None = None  # from the first captured change on

    def apply(self, batch: EventBatch, pairs: Int32, span: slice) -> Iterator[Step]:
        """The events of `span`, none of which is an erase. Each step is made when it is asked for."""
        if batch.row is None:
            yield self._change(batch, pairs, span)
            return
        rows = batch.row[span]
        # Without keys, rows that add up cannot be told from updates of one.
        by_row = rows["flags"] & (RowFlag.KEYED | (0 if self._summed else RowFlag.NAMED_BY_ENDS)) > 0
        if self._summed and by_row.any() and self._captured().edges_without_entry:
            # An entry would replace a sum that came from rows which the table has not seen.
            by_row &= ~self._captured().joins_edge_without_entry(rows, pairs[span])
        alone = np.flatnonzero(rows["flags"] & RowFlag.TRUNCATE)
        cuts = np.concatenate(([0, len(rows)], alone, alone + 1, np.flatnonzero(by_row[1:] != by_row[:-1]) + 1))
        for start, stop in pairwise(np.unique(cuts).tolist()):
            run = slice(span.start + start, span.start + stop)
            if rows["flags"][start] & RowFlag.TRUNCATE:
                yield self._settle(self._captured().truncate(rows[start]))
            elif by_row[start]:
                yield from self._change_rows(batch, rows[start:stop], pairs, run)
            else:
                yield self._change(batch, pairs, run)

    def expire(self, cutoff: float) -> Iterator[Step]:
        """Take out what is older."""
        store = self.store
        yield self.remove(store.take_before(cutoff))
        if self.terms is not None:
            slots, before = self.terms.expire(cutoff, self._rules.decay_rate)
            after, stays = np.column_stack((store.weight[slots], store.time[slots])), np.ones(len(slots), np.bool_)
            yield Step(store.ends[slots], stays, Outcome(slots, ~stays, before, after))
        if self.table is not None:
            yield self._settle(self.table.expire(cutoff))

    def remove(self, slots: Rows) -> Step:
        pairs, unused = self.store.ends[slots], np.zeros(len(slots))
        adding = np.zeros(len(slots), np.bool_)
        outcome = self.store.change(pairs, adding, unused, unused)
        if self.terms is not None:
            self.terms.change(outcome.slots, outcome.flipped, adding, unused, unused)
        if self.table is not None:
            self.table.release(outcome.slots)
        return Step(pairs, adding, outcome)

    def to_arrays(self, buffers: CopyBuffers | None = None, *, copies: bool = True) -> dict[str, np.ndarray]:
        """Free slots stay in, with -1 for both ends."""
        store = self.store
        arrays = {name: store.copy(name, buffers) if copies else getattr(store, name)[: store.used] for name in COLUMNS}
        if self.terms is not None:
            arrays["terms"] = self.terms.pool.copy() if copies else self.terms.pool
        return arrays | ({} if self.table is None else self.table.to_arrays())

    def fill(self, columns: Mapping[str, np.ndarray]) -> None:
        """The inverse of `to_arrays`, while it is empty. Free slots are left out."""
        store, held = self.store, np.flatnonzero(columns["ends"][:, OUT] >= 0)
        store.reserve(len(held))
        for start in range(0, len(held), FILLED_AT_ONCE):
            old = held[start : start + FILLED_AT_ONCE]
            times = columns["time"][old] if self._rules.timed else np.zeros(len(old))
            slots = store.change(columns["ends"][old], np.ones(len(old), np.bool_), columns["weight"][old], times).slots
            self._stamp(slots, columns["record_time"][old], columns["partition"][old])
        if "row_keys" in columns:
            self._captured().fill(columns, inverted(held, len(columns["ends"])))
        if self.terms is not None and (terms := columns.get("terms")) is not None:
            slots = mapped(inverted(held, len(columns["ends"])), terms["slot"]).astype(np.int32)
            kept = slots >= 0
            every = np.ones(np.count_nonzero(kept), np.bool_)
            self.terms.change(slots[kept], ~every, every, terms["weight"][kept], terms["time"][kept])

    def _change(self, batch: EventBatch, pairs: Int32, span: slice) -> Step:
        events, pairs = self._directed(batch, pairs, span)
        adding, weights, times = batch.op[events] == ADD, batch.weight[events], event_times(batch, events)
        outcome = self.store.change(pairs, adding, weights, times)
        added = slice(None) if adding.all() else adding
        self._stamp(outcome.slots[added], stamps_of(batch, events)[added], batch.partition[events][added])
        if self.terms is not None:
            self.terms.change(outcome.slots, outcome.flipped, adding, weights, times)
        if self.table is not None:
            self.table.release(outcome.slots[outcome.flipped & ~adding])
        return Step(pairs, adding, outcome)

    def _change_rows(self, batch: EventBatch, rows: np.ndarray, pairs: Int32, span: slice) -> Iterator[Step]:
        """An edge stays while any row stands for it. One that has no entry goes when a delete names its ends."""
        table, events, pairs = self._captured(), np.arange(span.start, span.stop), pairs[span]
        adding = (batch.op[span] == ADD) & ~self._erasures.take(pairs, batch, span)
        if self._rules.undirected:
            adding = np.append(adding, adding & (pairs[:, OUT] != pairs[:, IN]))
            events, pairs, rows = np.tile(events, 2), np.vstack((pairs, pairs[:, ::-1])), with_mirrors(rows)
        partitions, times = batch.partition[events], event_times(batch, events)
        slots, touched, made = table.change(rows, pairs, adding, batch.weight[events], times, partitions)
        self._stamp(slots[adding], stamps_of(batch, events)[adding], partitions[adding])
        yield self._settle(touched, made)
        if table.unplaced and (rows["flags"] & RowFlag.ENDS_SNAPSHOT).any():  # every row has now given its key
            yield self.remove(table.slots_without_entry())

    def _captured(self) -> CapturedTable:
        if self.table is None:
            self.table = CapturedTable(self.store)
        return self.table

    def _settle(self, slots: Rows, made: Rows | None = None) -> Step:
        """Give these edges what their rows say. Those in `made` were no edges before."""
        slots = np.unique(slots).astype(np.int32)
        kept, values = self._captured().combine(slots, self._summed, self._rules.decay_rate)
        pairs, (weights, times) = self.store.ends[slots], np.ascontiguousarray(values.T)
        outcome = self.store.change(pairs, kept, weights, times, outright=True)
        if self.terms is not None:
            self.terms.change(slots, np.ones_like(kept), np.zeros_like(kept), weights, times)
        if made is not None:
            outcome = outcome._replace(flipped=outcome.flipped != np.isin(slots, made))
        return Step(pairs, kept, outcome)

    def _stamp(self, slots: Int32, stamps: Floats, partitions: Int32) -> None:
        self.store.record_time[slots], self.store.partition[slots] = stamps, partitions

    def _directed(self, batch: EventBatch, pairs: Int32, span: slice) -> tuple[slice | Int64, Int32]:
        """The events of `span` that no erase drops, with their pairs: twice over if the graph is undirected."""
        pairs = pairs[span]
        if not (self._erasures or self._rules.undirected):
            return span, pairs
        events, wanted = np.arange(span.start, span.stop, dtype=np.int64), ~self._erasures.take(pairs, batch, span)
        if self._rules.undirected:
            wanted = np.column_stack((wanted, wanted & (pairs[:, OUT] != pairs[:, IN]))).ravel()
            events, pairs = events.repeat(2), np.hstack((pairs, pairs[:, ::-1])).reshape(-1, 2)
        return events[wanted], pairs[wanted]


def event_times(batch: EventBatch, events: slice | Rows) -> Floats:
    return np.where(np.isnan(batch.time[events]), batch.record_time[events], batch.time[events])
