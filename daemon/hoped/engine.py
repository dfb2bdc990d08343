"""The graph and its vectors: applying events, folding them in, and refreshing. It starts no thread and does no I/O."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hoped.events import ERASE, EventBatch
from hoped.graph import Changes, Graph, GraphRules, Snapshot
from hoped.graph.edges import Blanks
from hoped.graph.ids import Rows
from hoped.metrics import Metrics
from hoped.proximity import proximity_of
from hoped.records import RefreshRecord
from hoped.refresh.analysis import Analysis, analyse
from hoped.refresh.live import LiveVectors
from hoped.refresh.run import Run
from hoped.refresh.state import EngineState
from hoped.refresh.weights import check_weights
from hoped.settings import Settings
from hoped.vectors import VectorTable
from hoped_solver import Embedding, approximation_error, hope

log = logging.getLogger(__name__)

BURST = 10_000  # more changes than this, in a batch or waiting behind it, are left to a refresh
LONGEST_LOG = 500_000  # of changes that are folded again into a refresh that was running when they came
EARLY_SHARE, EARLY_FLOOR = 0.1, 100  # so many changes since the snapshot bring the refresh forward

Progress = Callable[[int, float], None]


class Subscribers(Protocol):
    """Whoever passes the engine's results on. All but `coordinates` are called under the engine's lock."""

    def changed(self, rows: Rows) -> None:
        """These rows were folded, or lost their node."""

    def refreshed(self, record: RefreshRecord | None, events: int) -> None:
        """The live vectors hold the first `events`. `record` is None if nothing was solved."""

    def analysed(self) -> None: ...

    def still_published(self) -> NDArray[np.bool_]:
        """For each row, whether readers may hold a record of it."""

    def coordinates(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The source and target vectors that readers hold, by row."""


class Engine:
    """One thread applies events, one refreshes and one analyses. They, and any reader of the graph, share `lock`."""

    def __init__(self, settings: Settings, graph: Graph | None = None, state: EngineState | None = None) -> None:
        self.settings = settings
        self.lock = threading.RLock()
        self.metrics = Metrics()
        self.graph = graph or Graph(GraphRules.of(settings))
        self.state = state or EngineState()
        self.subscribers: Subscribers | None = None
        self.embedding: Embedding | None = None
        self.live: LiveVectors | None = None  # None until this run's first refresh
        self.table = VectorTable(*np.zeros((2, 0, settings.dim), np.float32))
        self.analysis: Analysis | None = None
        self.refresh_wanted = False  # before the next tick
        self.pending_since = time.monotonic() if self.state.events > self.state.refreshed_events else None
        self._run: Run | None = None
        self._to_analyse: tuple[Snapshot, Embedding, int] | None = None
        self._changes_since_snapshot = 0
        self._events_at_expiry = self.state.events
        self._generations: dict[str, int] = {}  # whose vectors use the rows of which snapshot

    @property
    def analyses(self) -> bool:
        return self.settings.rade or self.settings.ambiguity

    @property
    def analysis_pending(self) -> bool:
        return self._to_analyse is not None

    def resume(self, embedding: Embedding) -> None:
        """Serve and continue a saved embedding of this graph."""
        self.embedding, self.table = embedding, VectorTable(embedding.source, embedding.target)
        self.graph.pin(np.arange(len(embedding.source)))
        self._generations["embedding"] = self.graph.generation

    def apply(self, batch: EventBatch, waiting: int = 0) -> bool:
        """Apply events, behind which `waiting` more are known. Returns whether the live vectors show them all."""
        with self.lock:
            changes = self.graph.apply(batch)
            self.state.events += len(batch)
            self.pending_since = self.pending_since or time.monotonic()
            self.state.has_erased |= ERASE in batch.op
            self.state.revision += 1
            self.metrics.events.inc(len(batch))
            self._changes_since_snapshot += len(changes)
            burst = max(len(changes), waiting) > BURST or (
                self._run is not None and self._changes_since_snapshot > LONGEST_LOG
            )
            if burst:
                self._clear_gone(changes.pairs)
            elif len(changes):
                self._fold(changes)
            self.refresh_wanted |= burst or self._out_of_date()
            return not burst and self.live is not None

    def expire(self, active_partitions: Collection[int] = ()) -> None:
        with self.lock:
            self._events_at_expiry = self.state.events
            if len(pairs := self.graph.expire(active_partitions)):
                self.state.revision += 1
                self._clear_gone(pairs)

    def tidy(self, active_partitions: Collection[int] = ()) -> None:
        """Free the rows of nodes that are gone, and keep memory level under a window even when refreshes are rare."""
        with self.lock:
            graph = self.graph
            if self.state.events - self._events_at_expiry > graph.edges // 4:
                self.expire(active_partitions)
            if graph.rows > graph.nodes:
                published = self.subscribers.still_published() if self.subscribers else np.zeros(graph.rows, np.bool_)
                graph.recycle(published, min(self._generations.values(), default=graph.generation + 1))

    def refresh(self, progress: Progress | None = None) -> bool:
        """Factorise the graph as it is now. Returns whether there was anything to do; a failure changes nothing."""
        with self.lock:
            self.refresh_wanted = False
            if not self.state.stale and (self.live is not None or self.embedding is None):
                return False
        blanks = self.graph.store.blanks("ends", "weight")
        with self.lock:
            run = self._begin(blanks)
        del blanks  # the snapshot gives them up once it has its matrix
        try:
            with self.metrics.stage_duration.labels("snapshot").time():
                _ = run.snapshot.adjacency  # built here, so that its time is counted apart
            if self.embedding is not None and run.revision == self.state.refreshed_revision:
                self._adopt(run, self.embedding, None)
            else:
                self._adopt(run, *self._solve(run, progress))
        except Exception:
            if self.subscribers:
                with self.lock:  # a node that is gone must leave the output all the same
                    self.subscribers.refreshed(None, self.state.refreshed_events)
                    self.subscribers.analysed()
            raise
        finally:
            with self.lock:
                self._run = None
                del self._generations["refresh"]
        return True

    def analyse(self) -> None:
        """Bring RaDE and ambiguity up to the last refresh."""
        with self.lock:
            if (work := self._to_analyse) is None:
                return
            incumbents = self.graph.find([node or "" for node in self.state.representatives])
        incumbents[incumbents >= len(work[0].active)] = -1
        analysis = analyse(*work, self.analysis, incumbents, self.settings, self.metrics)
        with self.lock:
            self.analysis, self._generations["analysis"] = analysis, analysis.generation
            self._seat(self.graph.names(analysis.rade.representatives) if analysis.rade else [])
            if self.subscribers:
                self.subscribers.analysed()
            if self._to_analyse is work:
                self._to_analyse = None

    def _fold(self, changes: Changes) -> None:
        if self._run is not None:
            self._run.since.append(changes)
        if self._run is not None or self.live is not None:
            self.graph.pin(changes.pairs.ravel())
        if self.live is not None:
            rows = self.live.fold(changes)
            if self.subscribers:
                self.subscribers.changed(rows)

    def _clear_gone(self, pairs: Rows) -> None:
        if self.live is not None and len(gone := np.unique(pairs.ravel()[~self.graph.occupied(pairs.ravel())])):
            self.live.clear(gone := gone[self.live.known(gone)])
            if self.subscribers:
                self.subscribers.changed(gone)

    def _out_of_date(self) -> bool:
        if self._changes_since_snapshot >= max(EARLY_FLOOR, EARLY_SHARE * self.graph.edges):
            return True
        # With no vectors, or only zeros, a fold-in has nothing to work from.
        return self._run is None and (self.live is None or self.live.outgrown or not self.live.typical_norm)

    def _begin(self, blanks: Blanks) -> Run:
        self._run = Run(self.graph, blanks, self.state, self.table)
        self._generations["refresh"] = self._run.snapshot.generation
        self._changes_since_snapshot = 0
        return self._run

    def _solve(self, run: Run, progress: Progress | None) -> tuple[Embedding, RefreshRecord]:
        settings, snapshot, previous = self.settings, run.snapshot, self.embedding
        accepted = self.state.outlying_weight if self.subscribers and previous is not None else None
        self.state.outlying_weight = check_weights(snapshot, settings, accepted, self._names)
        with self.metrics.stage_duration.labels("solve").time():
            embedding = hope(
                snapshot.adjacency,
                settings.dim,
                proximity=proximity_of(settings),
                tol=settings.tol,
                previous=previous,
                active=snapshot.active,
                progress=progress,
                cluster=settings.cluster,
            )
            if self.state.realign and self.subscribers:
                held = self.subscribers.coordinates()
                embedding = embedding.aligned_to(*(side[: len(snapshot.active)] for side in held))
        with self.metrics.stage_duration.labels("error").time():
            error = approximation_error(snapshot.adjacency, embedding)
        return embedding, run.record(self.state, settings, embedding, previous, error)

    def _names(self, rows: Rows) -> list[str | None]:
        with self.lock:
            return self.graph.names(rows)

    def _adopt(self, run: Run, embedding: Embedding, record: RefreshRecord | None) -> None:
        with self.metrics.stage_duration.labels("adopt").time():
            live = LiveVectors(self.graph, run.snapshot, embedding)
            if self.subscribers:
                live.prepare()
            # Most of what came meanwhile is folded in while ingest still goes on, and only the rest under the lock.
            early = run.since[:]
            if early:
                live.fold(Changes.joined(early))
            with self.lock:
                if late := run.since[len(early) :]:
                    live.fold(Changes.joined(late))
                live.clear(np.flatnonzero(run.snapshot.active & ~self.graph.occupied()[: len(run.snapshot.active)]))
                self.embedding, self.live, self.table = embedding, live, live.table
                self._generations["embedding"] = run.snapshot.generation
                if self.analyses:
                    self._to_analyse = run.snapshot, embedding, record.version if record else self.state.version
                    self._generations.setdefault("analysis", run.snapshot.generation)
                # The backlog rises before the pending events fall, so the status never looks settled in between.
                if self.subscribers:
                    self.subscribers.refreshed(record, run.events)
                if record:
                    self._count(run, record)
        if self.subscribers:
            run.measure(embedding, live.table, self.metrics)

    def _count(self, run: Run, record: RefreshRecord) -> None:
        state = self.state
        record.seconds = time.monotonic() - run.started
        state.version, state.last_refresh, state.realign = record.version, record, False
        state.refreshed_events, state.refreshed_revision = run.events, run.revision
        self.pending_since = run.started if state.events > run.events else None
        if not record.converged:
            state.revision += 1  # the next tick goes on from here
        self.metrics.refreshes.inc()
        self.metrics.refresh_duration.observe(record.seconds)

    def _seat(self, representatives: list[str | None]) -> None:
        before = self.state.representatives
        if representatives == before:
            return
        self.state.representatives = representatives
        self.state.slot_table += 1
        if replaced := sum(old is not None and old != new for old, new in zip(before, representatives, strict=False)):
            self.metrics.representative_changes.inc(replaced)
            log.info("slot table %d: %d representatives changed", self.state.slot_table, replaced)
