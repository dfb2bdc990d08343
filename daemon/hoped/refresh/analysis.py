"""RaDE vectors and ambiguity scores. They follow each refresh, and never hold one up."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hoped.graph import Snapshot
from hoped.graph.ids import Rows
from hoped.metrics import Metrics
from hoped.settings import Settings
from hoped_solver import Embedding

if TYPE_CHECKING:
    from hoped_solver.ambiguity import Ambiguity
    from hoped_solver.rade import Rade

SPLITS_SENT = 100
RANKED = 10_000


@dataclass
class Analysis:
    version: int
    generation: int
    active: NDArray[np.bool_]
    rade: "Rade | None" = None
    ambiguity: "Ambiguity | None" = None
    ranking: Rows = field(default_factory=lambda: np.zeros(0, np.int64))  # the most ambiguous rows, by falling score
    splits: dict[int, tuple[Rows, Rows]] = field(default_factory=dict)  # of the first of them

    def known(self, rows: Rows) -> NDArray[np.bool_]:
        known = rows < len(self.active)
        known[known] = self.active[rows[known]]
        return known


def analyse(
    snapshot: Snapshot,
    embedding: Embedding,
    version: int,
    previous: Analysis | None,
    incumbents: Rows,
    settings: Settings,
    metrics: Metrics,
) -> Analysis:
    """`incumbents`, the representatives' rows by slot, stand in for `previous` after a restart."""
    result = Analysis(version, snapshot.generation, snapshot.active)
    adjacency, keys = snapshot.adjacency, snapshot.keys
    if settings.rade:
        from hoped_solver.rade import rade

        slots = incumbents if previous is None and len(incumbents) == settings.rade_dim else None
        with metrics.stage_duration.labels("rade").time():
            earlier = previous.rade if previous else None
            result.rade = rade(adjacency, settings.rade_dim, keys=keys, previous=earlier, slots=slots)
        covered = np.count_nonzero(result.rade.vectors.max(axis=1))
        metrics.rade_zero_vectors.set((snapshot.nodes - covered) / max(snapshot.nodes, 1))
    if settings.ambiguity:
        from hoped_solver.ambiguity import ambiguity

        with metrics.stage_duration.labels("ambiguity").time():
            scored = ambiguity(adjacency, embedding, keys=keys, previous=previous.ambiguity if previous else None)
            result.ambiguity, result.ranking = scored, _highest(scored.scores)
            result.splits = {row: scored.split(row) for row in result.ranking[:SPLITS_SENT].tolist()}
        if snapshot.nodes:
            levels = np.quantile(scored.scores[snapshot.active], (0.5, 0.99, 1))
            for statistic, level in zip(("median", "p99", "max"), levels, strict=True):
                metrics.ambiguity.labels(statistic).set(level)
    return result


def _highest(scores: NDArray[np.float32]) -> Rows:
    rows = np.flatnonzero(scores > 0)
    if len(rows) > RANKED:
        rows = np.sort(rows[np.argpartition(-scores[rows], RANKED)[:RANKED]])
    return rows[np.argsort(-scores[rows], kind="stable")]
