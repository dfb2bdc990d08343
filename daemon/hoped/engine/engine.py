"""The graph and its vectors: applying events, folding them in, and refreshing. It starts no thread and does no I/O."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from hoped.engine.analysis import Analysis, RowMap, analyse
from hoped.engine.coordinates import Coordinates
from hoped.engine.inputs import continued
from hoped.engine.landmarks import Landmarks
from hoped.engine.live import LiveVectors
from hoped.engine.reader import Reader
from hoped.engine.refresh import Anchors, Progress, Refresh, with_graph_rows
from hoped.engine.results import (
    Analysed,
    Applied,
    Factorisation,
    Listener,
    LiveNodes,
    NodeVectors,
    Precedent,
    Refreshed,
    Roster,
)
from hoped.engine.saved import MODEL_SETTINGS, SavedEngine
from hoped.engine.state import EngineState
from hoped.engine.weight_checks import check_weights, name_negative_weight
from hoped.graph import Changes, Graph, GraphRules, Snapshot
from hoped.graph.kernels import IN, OUT
from hoped.graph.storage import copy_buffers, graph_to_arrays
from hoped.metrics import Metrics
from hoped.model.events import ERASE, EventBatch
from hoped.model.records import RefreshRecord, RejectedRecord
from hoped.model.source import Position
from hoped.settings import Settings
from hoped.vectors.table import VectorTable
from hoped_solver import Embedding
from hoped_solver.arrays import Flags, Floats, Rows, grown, inverted

log = logging.getLogger(__name__)

BURST = 10_000  # more changes than this, in a batch or waiting behind it, are left to a refresh
LONGEST_LOG = 500_000  # of changes that are folded again into a refresh that was running when they came
EARLY_SHARE, EARLY_FLOOR = 0.1, 100  # so many changes since the snapshot bring the refresh forward


class GraphSize(NamedTuple):
    nodes: int
    edges: int
    rows: int  # that the next refresh would solve for
    table_rows: int = 0  # of captured tables
    edge_parts: int = 0  # each input's own edges, where there are several


class Shortfalls(NamedTuple):
    """Counts of what the graph could not do as its events asked."""

    erased_events: int
    incomplete_erases: int
    captured: list[tuple[int, int]]  # for each input, its table's unplaced changes and displaced rows


class Engine:
    """One thread applies events, one refreshes and one analyses. Its properties never wait for them.

    `listener` gets each result in order, under the engine's lock, and so must not call back.
    """

    def __init__(
        self,
        settings: Settings,
        saved: SavedEngine | None = None,
        metrics: Metrics | None = None,
        listener: Listener | None = None,
    ) -> None:
        settings = saved.with_own_model(settings) if saved else settings
        self.settings, self._metrics, self._listener = settings, metrics or Metrics(), listener
        self._lock = threading.RLock()
        if saved:
            graph, self._state, embedding = saved.restore(settings)
        else:
            self._state = EngineState(graph_id=uuid.uuid4().hex, by_input=continued((), settings.all_inputs))
            graph, embedding = Graph(GraphRules.of(settings), settings.trend, self._state.weights), None
        self._coordinates = Coordinates()
        if saved and embedding:
            self._coordinates = Coordinates.restored(embedding, graph.ids.keys, saved.embedding)
        if graph.oversized:
            kept = np.flatnonzero(graph.occupied())
            graph, embedding = graph.renumbered(kept), embedding and with_graph_rows(embedding, kept)
        self._graph, self._embedding = graph, embedding
        self._generations: dict[str, int] = {}  # whose vectors use the rows of which snapshot
        if embedding:
            self._table = VectorTable(embedding.source, embedding.target, graph.popularity()[: len(embedding.source)])
            graph.pin(np.arange(len(embedding.source)))
            self._generations["embedding"] = graph.generation
        else:
            self._table = VectorTable(*np.zeros((2, 0, settings.dim), np.float32))
        self._live: LiveVectors | None = None  # None until this run's first refresh
        self._refresh: Refresh | None = None
        self._anchors: NodeVectors | None = None
        self._analysis: Analysis | None = None
        self._to_analyse: tuple[Snapshot, Embedding, int] | None = None
        self._row_maps = {"analysis": RowMap(np.zeros(0, np.int32), 0)}  # also of those that wait or run
        self._listed: Flags | None = None  # the rows whose present node a roster has named; None if that is not known
        self._refresh_wanted = False
        self._pending_since = time.monotonic() if self._state.events > self._state.refreshed_events else None
        self._changes_since_snapshot = 0
        self._events_at_expiry = self._state.events

    @property
    def state(self) -> EngineState:
        return self._state

    @property
    def size(self) -> GraphSize:
        graph = self._graph
        rows = graph.nodes if graph.oversized else graph.rows
        table_rows = sum(len(own.table or ()) for own in graph.inputs)
        return GraphSize(graph.nodes, graph.edges, rows, table_rows, graph.edge_parts)

    @property
    def shortfalls(self) -> Shortfalls:
        erasures, tables = self._graph.erasures, [own.table for own in self._graph.inputs]
        captured = [(0, 0) if table is None else (table.unplaced, table.displaced) for table in tables]
        return Shortfalls(erasures.dropped, erasures.incomplete, captured)

    @property
    def refresh_wanted(self) -> bool:
        """Before the next tick."""
        return self._refresh_wanted

    @property
    def pending_since(self) -> float | None:
        """When the oldest event came that no refresh holds, on the monotonic clock."""
        return self._pending_since

    @property
    def awaits_first_refresh(self) -> bool:
        return self._live is None and (self._state.stale or self._embedding is not None)

    @property
    def analysis_pending(self) -> bool:
        return self._to_analyse is not None

    @property
    def ids_forgotten(self) -> int:
        """Rises whenever a checkpoint would hold fewer ids."""
        return self._graph.forgotten

    @property
    def timed_partitions(self) -> list[int]:
        """The inputs' partitions that have moved the event clock."""
        return list(self._graph.clock.partitions) if self._graph.clock else []

    @property
    def all_times_in_future(self) -> bool:
        clock = self._graph.clock
        return bool(clock and clock.disbelieved and not clock.witnesses)

    def reader(self) -> Reader:
        with self._lock:
            return Reader(self._lock, self._graph, self._state, self._table, self._analysis, self._row_maps["analysis"])

    @contextmanager
    def frozen(self, timeout: float = -1) -> Iterator[SavedEngine]:
        """A copy for a checkpoint. Until the block ends, the listener hears of nothing that came after it."""
        buffers = copy_buffers(self._graph)
        if not self._lock.acquire(timeout=timeout):
            raise TimeoutError
        try:
            model = {name: getattr(self.settings, name) for name in MODEL_SETTINGS}
            self._forget_gone()
            embedding = self._embedding.to_arrays() if self._embedding else {}
            graph = graph_to_arrays(self._graph, buffers)
            embedding |= self._coordinates.to_arrays(erased=graph["erased"]["key"])
            yield SavedEngine(self._graph.rules, model, self._state, graph, embedding)
        finally:
            self._lock.release()

    def continue_from(self, precedent: Precedent) -> None:
        """Go on from what readers have seen. Called before the first refresh."""
        with self._lock:
            epoch, self._state = self._state.epoch, self._state.continuing(precedent)
            if self._state.epoch != epoch:
                self._coordinates = Coordinates()
            self._unseat_gone()
            if precedent.proximity:
                self.settings = self.settings.with_model(precedent.proximity)

    def align_to(self, anchors: NodeVectors, published: int) -> None:
        """Rotate the next refresh onto these vectors, which stand for the `published` ones that readers hold."""
        if not len(anchors.ids) and self._coordinates.latest:
            return
        covered = anchors.source.any(axis=1) | anchors.target.any(axis=1)
        with self._lock:
            keys = np.append(self._graph.ids.keys, np.uint64(0))[self._graph.ids.find(anchors.ids)]
            marks = Landmarks.of(keys, anchors.source, anchors.target, covered, len(keys))
            self._coordinates = self._coordinates.overtaken_by(marks, published)
            self._anchors = anchors

    def ends_of(self, number: int) -> tuple[pa.LargeStringArray, pa.LargeStringArray]:
        """The ids that are sources in this input, and those that are targets."""
        with self._lock:
            ids, degrees = self._graph.ids, self._graph.inputs[number].store.degrees
            return ids.texts(np.flatnonzero(degrees[:, OUT])), ids.texts(np.flatnonzero(degrees[:, IN]))

    def note_backfill(self, number: int) -> None:
        with self._lock:
            self._state = self._state.after_backfill(number)

    def apply(
        self,
        batch: EventBatch,
        waiting: int = 0,
        *,
        number: int = 0,
        position: Position | None = None,
        rejections: Sequence[RejectedRecord] = (),
        arrivals: Floats | None = None,
    ) -> None:
        """Apply events, behind which `waiting` more are known. Input `number` goes on from `position` after them."""
        with self._lock:
            rows, folded = self._change(batch, number, waiting) if len(batch) else (np.zeros(0, np.int64), True)
            if position is not None:
                self._state = self._state.after_delivery(number, position, len(rejections))
            if self._listener and (len(batch) or rejections):
                awaited = None if folded else self._state.events
                self._listener(Applied(*self._changed_nodes(rows), rejections, arrivals, awaited))

    def expire(self, active_partitions: Collection[int] = ()) -> None:
        with self._lock:
            self._events_at_expiry = self._state.events
            if len(pairs := self._graph.expire(active_partitions)):
                self._update(revision=self._state.revision + 1)
                if len(gone := self._clear_gone(pairs)) and self._listener:
                    self._listener(Applied(*self._changed_nodes(gone)))

    def tidy(self, active_partitions: Collection[int] = ()) -> None:
        """Free the rows of nodes that are gone, and keep memory level under a window even when refreshes are rare."""
        with self._lock:
            if self._state.events - self._events_at_expiry > self._graph.edges // 4:
                self.expire(active_partitions)
            self._forget_gone()

    def refresh(
        self,
        progress: Progress | None = None,
        announce: Callable[[int], None] | None = None,
        admit: Callable[[GraphSize], None] | None = None,
        force: bool = False,
    ) -> bool:
        """Factorise the graph as it is now. Returns whether there was anything to do; a failure changes nothing.

        `announce` is told the new version before anyone can see it, and `admit` may refuse the graph's size by raising.
        With `force`, an empty engine is solved too.
        """
        with self._lock:
            self._refresh_wanted = False
            if not (self._state.stale or self.awaits_first_refresh or force):
                return False
        buffers = self._graph.store.copy_buffers("ends", "weight")
        with self._lock:
            if admit:
                admit(self.size)
            damps = self.settings.chosen_proximity().damps_weights
            snapshot = self._graph.snapshot(buffers, compact=self._graph.oversized, damps=damps)
            self._refresh = refresh = Refresh(
                snapshot, self._state, self._table, self._coordinates, self.settings, self._metrics
            )
            self._generations["refresh"], self._changes_since_snapshot = snapshot.generation, 0
            anchors = self._anchor_rows(snapshot)
        del buffers  # the snapshot gives them up once it has its matrix
        try:
            with self._metrics.stage_duration.labels("snapshot").time():
                _ = snapshot.adjacency  # built here, so that its time is counted apart
            previous = self._embedding
            if previous and snapshot.kept is not None:
                previous = with_graph_rows(previous, snapshot.kept)
            if previous and not refresh.state.stale:
                self._adopt(refresh, previous, None)
            else:
                if announce:
                    announce(refresh.state.version + 1)
                name_negative_weight(snapshot, self.settings, self.reader().ids)
                embedding, record = refresh.solve(previous, anchors, progress)
                self._check_weights(snapshot, embedding)
                self._adopt(refresh, embedding, record)
        except Exception:
            with self._lock:  # a node that is gone must leave the output all the same
                self._tell_refreshed(None, None, self._state.refreshed_events)
            raise
        finally:
            with self._lock:
                self._refresh = None
                del self._generations["refresh"]
        return True

    def analyse(self) -> None:
        """Bring RaDE and ambiguity up to the last refresh."""
        with self._lock:
            if (work := self._to_analyse) is None:
                return
            (snapshot, embedding, version), maps = work, self._row_maps
            maps["running"] = maps["waiting"]
            previous = None if maps["analysis"].renumbered else self._analysis
            seated = self._graph.find([node or "" for node in self._state.representatives])
            incumbents = maps["running"].to_snapshot(seated)
        try:
            analysis = analyse(snapshot, embedding, previous, incumbents, self.settings, self._metrics)
        except Exception:
            with self._lock:
                self._tell_refreshed(None, None, self._state.refreshed_events)
            raise
        # The names are looked up a few at a time, so that ingest goes on.
        with self._lock:
            named = Reader(self._lock, self._graph, self._state, self._table, analysis, maps["running"])
        representatives, splits = named.representatives(), named.leading_splits() if self._listener else {}
        with self._lock:
            self._analysis, maps["analysis"] = analysis, maps.pop("running")
            self._generations["analysis"] = snapshot.generation
            self._seat(self._without_gone(representatives))
            if self._listener:
                rade = analysis.rade.vectors if analysis.rade else None
                scores = analysis.ambiguity.scores if analysis.ambiguity else None
                table = self._state.slot_table, self._state.representatives
                self._listener(Analysed(maps["analysis"].in_snapshot, version, rade, *table, scores, splits))
            if self._to_analyse is work:
                self._to_analyse = None

    def _update(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)

    def _change(self, batch: EventBatch, number: int, waiting: int) -> tuple[Rows, bool]:
        """Returns the rows whose live vectors changed, and whether those show all the events."""
        changes = self._graph.apply(batch, number)
        self._state = self._state.after_events(number, len(batch))
        if ERASE in batch.op:
            self._update(has_erased=True)
            self._unseat_gone()
        self._pending_since = self._pending_since or time.monotonic()
        self._metrics.events.inc(len(batch))
        self._changes_since_snapshot += len(changes)
        burst = max(len(changes), waiting) > BURST or (
            self._refresh is not None and self._changes_since_snapshot > LONGEST_LOG
        )
        rows = self._clear_gone(changes.pairs) if burst else self._fold(changes)
        self._refresh_wanted |= burst or self._out_of_date()
        return rows, not burst and self._live is not None

    def _fold(self, changes: Changes) -> Rows:
        if len(changes) and self._refresh is not None:
            self._refresh.since.append(changes)
        if self._refresh is not None or self._live is not None:
            self._graph.pin(changes.pairs.ravel())
        return self._live.fold(changes, self._graph) if self._live and len(changes) else np.zeros(0, np.int64)

    def _clear_gone(self, pairs: Rows) -> Rows:
        if self._live is None:
            return np.zeros(0, np.int64)
        gone = np.unique(pairs.ravel()[~self._graph.occupied(pairs.ravel())])
        self._live.clear(gone)
        return gone

    def _forget_gone(self) -> None:
        graph = self._graph
        if graph.rows > graph.nodes:
            graph.recycle(min(self._generations.values(), default=graph.generation + 1))

    def _changed_nodes(self, rows: Rows) -> tuple[LiveNodes | None, pa.LargeStringArray | None]:
        """The vectors of the nodes in these rows, and the ids of those that have just gone."""
        present = self._graph.occupied(rows)
        gone = None if present.all() else self._graph.ids.texts(rows[~present])
        if gone is not None and self._listed is not None:
            self._listed[rows[~present & (rows < len(self._listed))]] = False
        return self._node_vectors(rows[present]) if present.any() else None, gone

    def _node_vectors(self, rows: Rows) -> LiveNodes:
        return LiveNodes(self._graph.ids.texts(rows), *self._table.read(rows), self._table.popularity(rows))

    def _out_of_date(self) -> bool:
        if self._changes_since_snapshot >= max(EARLY_FLOOR, EARLY_SHARE * self._graph.edges):
            return True
        # With no vectors, or only zeros, a fold-in has nothing to work from.
        live = self._live
        return self._refresh is None and (live is None or live.outgrown or not live.typical_norms.any())

    def _anchor_rows(self, snapshot: Snapshot) -> Anchors | None:
        if (anchors := self._anchors) is None:
            return None
        rows = self._graph.ids.find(anchors.ids)
        rows[rows >= 0] = snapshot.rows_of(rows[rows >= 0])
        return rows[rows >= 0], anchors.source[rows >= 0], anchors.target[rows >= 0]

    def _check_weights(self, snapshot: Snapshot, solved: Embedding) -> None:
        name, reported, has_readers = self.reader().ids, self._state.outlying_weight, self._listener is not None
        outlying = check_weights(snapshot, solved, self.settings, name, reported=reported, may_refuse=has_readers)
        with self._lock:
            self._update(outlying_weight=outlying)

    def _adopt(self, refresh: Refresh, embedding: Embedding, record: RefreshRecord | None) -> None:
        snapshot = refresh.snapshot
        with self._metrics.stage_duration.labels("adopt").time():
            live = LiveVectors(snapshot, embedding)
            if self._listener:
                live.prepare()
            # Most of what came meanwhile is folded in while ingest still goes on, and only the rest under the lock.
            early = refresh.since[:] if snapshot.kept is None else []
            if early:
                live.fold(Changes.joined(early), self._graph)
            folded_early, row_map = live.table.overlay(), RowMap.of(snapshot)
            with self._lock:
                late = Changes.joined(refresh.since[len(early) :])
                if snapshot.kept is not None:
                    late = self._renumber(snapshot.kept, late)
                folded = live.fold(late, self._graph) if len(late) else np.zeros(0, np.int64)
                occupied = self._graph.occupied()
                live.clear(np.flatnonzero(snapshot.active & ~occupied[: len(snapshot.active)]))
                self._embedding, self._live, self._table, self._anchors = embedding, live, live.table, None
                self._generations["embedding"], self._coordinates = snapshot.generation, refresh.coordinates
                if record:
                    record = replace(record, seconds=time.monotonic() - refresh.started)
                if self.settings.rade or self.settings.ambiguity:
                    self._to_analyse = snapshot, embedding, record.version if record else self._state.version
                    self._row_maps["waiting"] = row_map
                    self._generations.setdefault("analysis", snapshot.generation)
                # The backlog rises before the pending events fall, so the status never looks settled in between.
                if self._listener:
                    solved = snapshot.active, embedding.source, embedding.target, snapshot.popularity
                    newer = *folded_early, self._node_vectors(folded[occupied[folded]])
                    vectors = Factorisation(*solved, live.typical_norms, *newer)
                    self._tell_refreshed(vectors, record, refresh.state.events)
                if record:
                    self._count(refresh, record)
        if self._listener:
            refresh.measure(embedding)

    def _renumber(self, kept: Rows, since: Changes) -> Changes:
        """Give the graph the rows of a compact snapshot, followed by those that have come into use since."""
        used = self._graph.occupied()
        used[since.pairs], used[kept] = True, False
        order = np.concatenate((kept, np.flatnonzero(used)))
        maps = {name: rows.after(order) for name, rows in self._row_maps.items()}
        self._graph = self._graph.renumbered(order)
        self._row_maps.update(maps)
        self._listed = None
        return Changes(inverted(order, len(used))[since.pairs], since.deltas, since.after)

    def _tell_refreshed(self, vectors: Factorisation | None, record: RefreshRecord | None, events: int) -> None:
        if self._listener:
            latest = record or self._state
            self._listener(Refreshed(self._roster(), vectors, record, latest.version, latest.epoch, events))

    def _roster(self) -> Roster:
        occupied, listed = self._graph.occupied(), self._listed
        rows = np.flatnonzero(occupied if listed is None else occupied & ~grown(listed, len(occupied))[: len(occupied)])
        # Without live vectors, nodes go without the listener being told.
        self._listed = None if self._live is None else occupied
        return Roster(self._graph.ids.texts(rows), rows, complete=listed is None)

    def _count(self, refresh: Refresh, record: RefreshRecord) -> None:
        if record.epoch != self._state.epoch:
            log.warning("too few vectors are like their earlier ones to keep the coordinates: epoch %d", record.epoch)
        self._update(
            version=record.version,
            epoch=record.epoch,
            last_refresh=record,
            realign=False,
            refreshed_events=refresh.state.events,
            refreshed_revision=refresh.state.revision,
            revision=self._state.revision + (not record.converged),  # the next tick goes on from here
        )
        self._pending_since = refresh.started if self._state.events > refresh.state.events else None
        self._metrics.refreshes.inc()
        self._metrics.refresh_duration.observe(record.seconds)

    def _without_gone(self, nodes: Sequence[str | None]) -> tuple[str | None, ...]:
        return tuple(self._graph.names(self._graph.find([node or "" for node in nodes])))

    def _unseat_gone(self) -> None:
        """An erased id cannot wait for an analysis, which may never succeed. The table keeps its number."""
        before = self._state.representatives
        self._update(representatives=self._without_gone(before))
        self._metrics.representative_changes.inc(self._state.representatives.count(None) - before.count(None))

    def _seat(self, representatives: tuple[str | None, ...]) -> None:
        before = self._state.representatives
        if representatives == before:
            return
        self._update(representatives=representatives, slot_table=self._state.slot_table + 1)
        if replaced := sum(old is not None and old != new for old, new in zip(before, representatives, strict=False)):
            self._metrics.representative_changes.inc(replaced)
            log.info("slot table %d: %d representatives changed", self._state.slot_table, replaced)
