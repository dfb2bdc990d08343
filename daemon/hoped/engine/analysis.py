"""RaDE vectors and ambiguity scores. They follow each refresh, and never hold one up."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hoped.graph import Snapshot
from hoped.metrics import Metrics
from hoped.settings import Settings
from hoped_solver import Embedding
from hoped_solver.arrays import Rows, inverted, mapped

if TYPE_CHECKING:
    from hoped_solver.ambiguity import Ambiguity
    from hoped_solver.rade import Rade

SPLITS_SENT = 100
LONGEST_GROUP = 100  # of a split that is sent
RANKED = 10_000


@dataclass(frozen=True)
class RowMap:
    """Between the graph's rows and a snapshot's, which differ once the graph is renumbered. -1 is no row."""

    in_snapshot: Rows  # by the graph's row
    size: int  # of the snapshot
    renumbered: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot) -> RowMap:
        size = len(snapshot.active)
        return cls(np.where(snapshot.active, np.arange(size, dtype=np.int32), -1), size)

    def to_snapshot(self, rows: Rows) -> Rows:
        return mapped(self.in_snapshot, rows)

    def to_graph(self, rows: Rows) -> Rows:
        return mapped(self._in_graph, rows)

    def after(self, order: Rows) -> RowMap:
        """For `Graph.renumbered(order)`."""
        return replace(self, in_snapshot=self.to_snapshot(order), renumbered=True)

    @cached_property
    def _in_graph(self) -> Rows:
        return inverted(self.in_snapshot, self.size)


@dataclass(frozen=True)
class Analysis:
    """Its rows are those of the snapshot."""

    rade: Rade | None
    ambiguity: Ambiguity | None
    ranking: Rows  # the most ambiguous rows, by falling score
    splits: dict[int, tuple[Rows, Rows]]  # of the first of them


def analyse(
    snapshot: Snapshot,
    embedding: Embedding,
    previous: Analysis | None,
    incumbents: Rows,
    settings: Settings,
    metrics: Metrics,
) -> Analysis:
    """`incumbents`, the representatives' rows by slot, stand in for `previous` where there is none."""
    adjacency, keys = snapshot.adjacency, snapshot.keys
    described, scored, ranking, splits = None, None, np.zeros(0, np.int64), {}
    if settings.rade:
        from hoped_solver.rade import rade

        slots = incumbents if previous is None and len(incumbents) == settings.rade_dim else None
        with metrics.stage_duration.labels("rade").time():
            earlier = previous.rade if previous else None
            described = rade(adjacency, settings.rade_dim, keys=keys, previous=earlier, slots=slots)
        covered = np.count_nonzero(described.vectors.max(axis=1))
        metrics.rade_zero_vectors.set((snapshot.nodes - covered) / max(snapshot.nodes, 1))
    if settings.ambiguity:
        from hoped_solver.ambiguity import ambiguity

        with metrics.stage_duration.labels("ambiguity").time():
            before = previous.ambiguity if previous else None
            scored = ambiguity(snapshot.model_adjacency, embedding, keys=keys, previous=before, decay=snapshot.decay)
            ranking = _highest(scored.scores)
            splits = {row: scored.split(row) for row in ranking[:SPLITS_SENT].tolist()}
        if snapshot.nodes:
            levels = np.quantile(scored.scores[snapshot.active], (0.5, 0.99, 1))
            for statistic, level in zip(("median", "p99", "max"), levels, strict=True):
                metrics.ambiguity.labels(statistic).set(level)
    return Analysis(described, scored, ranking, splits)


def _highest(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    rows = np.flatnonzero(scores > 0)
    if len(rows) > RANKED:
        rows = np.sort(rows[np.argpartition(-scores[rows], RANKED)[:RANKED]])
    return rows[np.argsort(-scores[rows], kind="stable")]
