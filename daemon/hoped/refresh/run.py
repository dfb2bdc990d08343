"""A refresh under way: where it started from, and what it has to report."""

import time

import numpy as np

from hoped.graph import Changes, Graph
from hoped.graph.edges import Blanks
from hoped.metrics import Metrics
from hoped.records import RefreshRecord
from hoped.refresh.checks import ProvisionalSample, drift
from hoped.refresh.state import EngineState
from hoped.settings import Settings
from hoped.vectors import VectorTable
from hoped_solver import Embedding
from hoped_solver.movement import noise_floor


class Run:
    def __init__(self, graph: Graph, blanks: Blanks, state: EngineState, table: VectorTable) -> None:
        """Called under the engine's lock."""
        self.started = time.monotonic()
        self.snapshot = graph.snapshot(blanks)
        self.events, self.revision, self._offsets = state.events, state.revision, state.offsets
        self.since: list[Changes] = []  # what the graph has done after the snapshot
        self._sample = ProvisionalSample(table, self.snapshot)

    def record(
        self, state: EngineState, settings: Settings, embedding: Embedding, previous: Embedding | None, error: float
    ) -> RefreshRecord:
        """`seconds` and `moved` are filled in when they are known."""
        return RefreshRecord(
            version=state.version + 1,
            epoch=state.epoch,
            time=time.time(),
            offsets=self._offsets,
            inputs=state.inputs,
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

    def measure(self, embedding: Embedding, table: VectorTable, metrics: Metrics) -> None:
        if len(distances := self._sample.distances(embedding)):
            metrics.provisional_error.set(float(np.quantile(distances, 0.9)))
        lengths = np.hypot(*table.norms(len(self.snapshot.active)))
        zeros = np.count_nonzero(self.snapshot.active & (lengths <= noise_floor(embedding.singular_values)))
        metrics.zero_vectors.set(zeros / max(self.snapshot.nodes, 1))
