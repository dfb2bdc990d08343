"""How often the vectors foresee a new edge, beside popularity, on a sample of the stream."""

import time
from collections import deque

import numpy as np

from hoped.engine import Engine
from hoped.metrics import Metrics
from hoped.model.events import ADD, EventBatch
from hoped.model.node_kinds import kind_of
from hoped.model.status import NextEdges
from hoped.query.queries import best_targets, kind_named, popular_targets
from hoped.settings.inputs import kinds_in

TOP = 100
KEPT_SAMPLES = 1000
CPU_SHARE = 0.015  # of one core
_LONGEST_SPELL = 0.005  # seconds that may be saved up, and so may hold up one batch
_TRIED_IN_A_BATCH = 64


class QualityMeter:
    """It ranks a new edge's target as `recommend` would have, just before the edge is applied.

    If an input has types, that is among the nodes of the target's kind, as with `type=`.
    """

    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._kinds = {kind for entry in engine.settings.all_inputs for kind in kinds_in(entry.types)}
        self._rng = np.random.default_rng()
        self._hits: deque[tuple[bool, bool]] = deque(maxlen=KEPT_SAMPLES)
        self._allowance, self._paid_at = _LONGEST_SPELL, time.monotonic()
        self.latest: NextEdges | None = None

    def sample(self, events: EventBatch) -> None:
        """A ranking that overdraws the allowance is made up for by waiting longer for the next."""
        now = time.monotonic()
        self._allowance = min(self._allowance + CPU_SHARE * (now - self._paid_at), _LONGEST_SPELL)
        self._paid_at = now
        if self._allowance <= 0 or not len(events) or self._engine.awaits_first_refresh:
            return
        started, ranked = time.thread_time(), 0
        added = np.flatnonzero((events.op == ADD) & (events.weight > 0))
        for event in self._rng.choice(added, min(len(added), _TRIED_IN_A_BATCH), replace=False).tolist():
            ranked += self._rank(events.source[event].as_py(), events.target[event].as_py())
            if time.thread_time() - started >= self._allowance:
                break
        if ranked:
            self._report(ranked)
        self._allowance -= time.thread_time() - started

    def _rank(self, source: str, target: str) -> bool:
        """Returns whether the edge counts: it is new, and its source is a node. A new target is a miss."""
        nodes = self._engine.reader()
        row, wanted = nodes.rows([source, target]).tolist()
        if row < 0 or wanted in (left_out := np.append(nodes.out_neighbours(row), row)):
            return False
        kind = kind_named(nodes, name if (name := kind_of(target)) in self._kinds else None)
        by_vectors = wanted >= 0 and wanted in best_targets(nodes, row, TOP, left_out, kind)[0].rows
        self._hits.append((by_vectors, wanted >= 0 and wanted in popular_targets(nodes, TOP, left_out, kind).rows))
        return True

    def _report(self, ranked: int) -> None:
        vectors, popularity = (sum(hits) / len(hits) for hits in zip(*self._hits, strict=True))
        self.latest = NextEdges(len(self._hits), vectors, popularity)
        self._metrics.next_edge_samples.inc(ranked)
        self._metrics.next_edge_hits.labels("vectors").set(vectors)
        self._metrics.next_edge_hits.labels("popularity").set(popularity)
