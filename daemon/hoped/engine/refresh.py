"""A refresh under way: where it started from, its solve, and what it has to report."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from hoped.engine.coordinates import Coordinates
from hoped.engine.measures import ProvisionalSample, drift
from hoped.engine.state import EngineState
from hoped.graph import Changes, Snapshot
from hoped.metrics import Metrics
from hoped.model.popularity import IN_DEGREE
from hoped.model.records import RefreshRecord
from hoped.settings import Settings
from hoped.vectors.table import VectorTable
from hoped_solver import Embedding, InputError, approximation_error, hope
from hoped_solver.arrays import Rows, Vectors, inverted
from hoped_solver.graph.adjacency import Graph, checked_graph

Progress = Callable[[int, float], None]
Anchors = tuple[Rows, Vectors, Vectors]  # rows of the snapshot, and the source and target that readers hold for them


def with_graph_rows(embedding: Embedding, kept: Rows) -> Embedding:
    """The embedding of a graph that keeps only these rising rows."""
    return embedding.with_rows(kept[kept < len(embedding.source)])


def refuse_zero(embedding: Embedding, name: str) -> None:
    """For a graph that has edges. The vectors would all be zero, at an error of zero."""
    if not embedding.singular_values[0]:
        raise InputError(f"the proximity {name} is zero for this graph: {embedding.proximity.why_zero}")


def _own_order(snapshot: Snapshot) -> Rows:
    """An order of the rows that the graph alone decides, so that the order of its events cannot even settle a tie."""
    adjacency = snapshot.adjacency
    # With the hubs together, their rows stay in the cache.
    degrees = np.diff(adjacency.indptr) + snapshot.popularity[:, IN_DEGREE]
    return np.lexsort((snapshot.keys, -degrees))


def _in_order(snapshot: Snapshot, order: Rows | None) -> Graph:
    if order is None:
        return checked_graph(snapshot.model_adjacency, snapshot.active, snapshot.decay)

    def ordered(matrix: sp.csr_array) -> sp.csr_array:
        matrix = matrix[order]
        matrix = sp.csr_array((matrix.data, places[matrix.indices], matrix.indptr), matrix.shape)
        matrix.sort_indices()
        return matrix

    places, decay = inverted(order, len(order)), snapshot.decay
    return checked_graph(
        ordered(snapshot.model_adjacency), snapshot.active[order], None if decay is None else ordered(decay)
    )


class Refresh:
    """It reads only its own frozen copies, so it needs no lock."""

    def __init__(
        self,
        snapshot: Snapshot,
        state: EngineState,
        table: VectorTable,
        coordinates: Coordinates,
        settings: Settings,
        metrics: Metrics,
    ) -> None:
        self.started = time.monotonic()
        self.snapshot, self.state = snapshot, state
        self.coordinates = coordinates  # after the solve, with its result
        self.since: list[Changes] = []  # what the graph has done after the snapshot
        self._settings, self._metrics = settings, metrics
        self._sample = ProvisionalSample(table, snapshot)

    def solve(
        self, previous: Embedding | None, anchors: Anchors | None, progress: Progress | None
    ) -> tuple[Embedding, RefreshRecord]:
        settings, snapshot = self._settings, self.snapshot
        proximity = settings.chosen_proximity()
        with self._metrics.stage_duration.labels("solve").time():
            order = None if previous else _own_order(snapshot)
            graph = _in_order(snapshot, order)
            options: dict[str, Any] = {"tol": settings.tol, "progress": progress, "cluster": settings.cluster}
            embedding = hope(graph, settings.dim, proximity=proximity, previous=previous, **options)
        if snapshot.nodes:
            refuse_zero(embedding, settings.proximity)
        with self._metrics.stage_duration.labels("error").time():
            error = approximation_error(graph, embedding)
        del graph
        if order is not None:
            embedding = embedding.with_rows(inverted(order, len(order)))
        if anchors:
            rows, source, target = anchors
            embedding = embedding.aligned_to(source, target, rows=rows)
        version, last = self.state.version + 1, self.state.last_refresh
        grew = last is not None and not anchors and snapshot.adjacency.nnz >= 2 * last.edges
        embedding, self.coordinates, goes_on = self.coordinates.follow(embedding, snapshot.keys, version, grew)
        return embedding, self._record(embedding, previous, error, self.state.epoch + (not goes_on))

    def measure(self, embedding: Embedding) -> None:
        if len(distances := self._sample.distances(embedding)):
            self._metrics.provisional_error.set(float(np.quantile(distances, 0.9)))
        self._metrics.zero_vectors.set(self._zero_vectors(embedding) / max(self.snapshot.nodes, 1))

    def _zero_vectors(self, embedding: Embedding) -> int:
        return self.snapshot.nodes - int(np.count_nonzero(embedding.lengths.any(axis=0)))

    def _record(self, embedding: Embedding, previous: Embedding | None, error: float, epoch: int) -> RefreshRecord:
        """The engine adds `seconds`, and the outbox `moved`."""
        state, settings = self.state, self._settings
        return RefreshRecord(
            version=state.version + 1,
            epoch=epoch,
            time=time.time(),
            offsets=state.offsets,
            inputs=state.inputs,
            graph_id=state.graph_id,
            nodes=self.snapshot.nodes,
            edges=self.snapshot.adjacency.nnz,
            dim=settings.dim,
            proximity=settings.proximity,
            beta=embedding.beta,
            trend=settings.trend or None,
            zero_vectors=self._zero_vectors(embedding),
            singular_values=embedding.singular_values.tolist(),
            approximation_error=None if np.isnan(error) else float(error),
            residual=float(embedding.residual),
            converged=bool(embedding.converged),
            steps=int(embedding.steps),
            warm=previous is not None,
            seconds=0,
            drift=drift(previous, embedding) if previous is not None else 0.0,
            moved=0,
        )
