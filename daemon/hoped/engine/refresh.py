"""A refresh under way: where it started from, its solve, and what it has to report."""

import time
from collections.abc import Callable

import numpy as np

from hoped.engine.measures import ProvisionalSample, drift
from hoped.engine.state import EngineState
from hoped.graph import Changes, Snapshot
from hoped.metrics import Metrics
from hoped.model.records import RefreshRecord
from hoped.settings import Settings
from hoped.vectors.movement import noise_floor
from hoped.vectors.table import VectorTable
from hoped_solver import Embedding, approximation_error, hope
from hoped_solver.arrays import Rows, Vectors

Progress = Callable[[int, float], None]
Anchors = tuple[Rows, Vectors, Vectors]  # rows of the snapshot, and the source and target that readers hold for them


def with_graph_rows(embedding: Embedding, kept: Rows) -> Embedding:
    """The embedding of a graph that keeps only these rising rows."""
    return embedding.with_rows(kept[kept < len(embedding.source)])


class Refresh:
    """It reads only its own frozen copies, so it needs no lock."""

    def __init__(
        self, snapshot: Snapshot, state: EngineState, table: VectorTable, settings: Settings, metrics: Metrics
    ) -> None:
        self.started = time.monotonic()
        self.snapshot, self.state = snapshot, state
        self.since: list[Changes] = []  # what the graph has done after the snapshot
        self._settings, self._metrics = settings, metrics
        self._sample = ProvisionalSample(table, snapshot)

    def solve(
        self, previous: Embedding | None, anchors: Anchors | None, progress: Progress | None
    ) -> tuple[Embedding, RefreshRecord]:
        settings, snapshot = self._settings, self.snapshot
        with self._metrics.stage_duration.labels("solve").time():
            embedding = hope(
                snapshot.adjacency,
                settings.dim,
                proximity=settings.chosen_proximity(),
                tol=settings.tol,
                previous=previous,
                active=snapshot.active,
                progress=progress,
                cluster=settings.cluster,
            )
            if anchors:
                rows, source, target = anchors
                embedding = embedding.aligned_to(source, target, rows=rows)
        with self._metrics.stage_duration.labels("error").time():
            error = approximation_error(snapshot.adjacency, embedding)
        return embedding, self._record(embedding, previous, error)

    def measure(self, embedding: Embedding, table: VectorTable) -> None:
        metrics = self._metrics
        if len(distances := self._sample.distances(embedding)):
            metrics.provisional_error.set(float(np.quantile(distances, 0.9)))
        lengths = np.hypot(*table.norms(len(self.snapshot.active)))
        zeros = np.count_nonzero(self.snapshot.active & (lengths <= noise_floor(embedding.singular_values)))
        metrics.zero_vectors.set(zeros / max(self.snapshot.nodes, 1))

    def _record(self, embedding: Embedding, previous: Embedding | None, error: float) -> RefreshRecord:
        """The engine adds `seconds`, and the outbox `moved`."""
        state, settings = self.state, self._settings
        return RefreshRecord(
            version=state.version + 1,
            epoch=state.epoch,
            time=time.time(),
            offsets=state.offsets,
            inputs=state.inputs,
            graph_id=state.graph_id,
            nodes=self.snapshot.nodes,
            edges=self.snapshot.adjacency.nnz,
            dim=settings.dim,
            proximity=settings.proximity,
            beta=embedding.beta,
            singular_values=embedding.singular_values.tolist(),
            approximation_error=float(error),
            residual=float(embedding.residual),
            converged=bool(embedding.converged),
            steps=int(embedding.steps),
            warm=previous is not None,
            seconds=0,
            drift=drift(previous, embedding) if previous is not None else 0.0,
            moved=0,
        )
