"""The daemon as the HTTP API sees it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hoped.graph.kernels import OUT
from hoped.refresh.analysis import Analysis
from hoped.serve.view import BATCH, Rows
from hoped.service.health import Health
from hoped.vectors import VectorTable


class DaemonView(Health):
    def vectors(self) -> VectorTable:
        return self._engine.table

    def row(self, node: str) -> int | None:
        row = int(self.rows([node])[0])
        return row if row >= 0 else None

    def rows(self, nodes: Sequence[str]) -> Rows:
        with self._engine.lock:
            return self._engine.graph.find(nodes)

    def ids(self, rows: Rows | Sequence[int]) -> list[str | None]:
        with self._engine.lock:
            return self._engine.graph.names(np.asarray(rows, np.int64))

    def occupied(self) -> NDArray[np.bool_]:
        with self._engine.lock:
            return self._engine.graph.occupied()

    def out_neighbours(self, row: int) -> Rows | None:
        with self._engine.lock:
            return self._engine.graph.neighbours(row, OUT)

    def rade(self, row: int) -> tuple[NDArray[np.float32], list[str | None]] | None:
        analysis = self._analysis_of(row)
        return (
            (analysis.rade.vectors[row], self.ids(analysis.rade.representatives))
            if analysis and analysis.rade
            else None
        )

    def leading_representatives(self, rows: Rows) -> list[str | None]:
        leaders = np.full(len(rows), -1)
        if (analysis := self._engine.analysis) and analysis.rade:
            known = analysis.known(rows)
            vectors = analysis.rade.vectors[rows[known]]
            leaders[known] = np.where(vectors.any(axis=1), analysis.rade.representatives[vectors.argmax(axis=1)], -1)
        return self.ids(leaders)

    def representatives(self) -> list[str | None]:
        analysis = self._engine.analysis
        return self.ids(analysis.rade.representatives) if analysis and analysis.rade else []

    def ambiguity(self, row: int) -> float | None:
        analysis = self._analysis_of(row)
        return float(analysis.ambiguity.scores[row]) if analysis and analysis.ambiguity else None

    def split(self, row: int) -> tuple[list[str], list[str]] | None:
        if not ((analysis := self._analysis_of(row)) and analysis.ambiguity):
            return None
        first, second = map(self._named, analysis.splits.get(row) or analysis.ambiguity.split(row))
        return first, second

    def most_ambiguous(self, count: int) -> Rows:
        if (analysis := self._engine.analysis) is None:
            return np.zeros(0, np.int64)
        with self._engine.lock:
            return analysis.ranking[self._engine.graph.occupied(analysis.ranking)][:count]

    def _named(self, rows: Rows) -> list[str]:
        """A part at a time, so that a hub's neighbours do not hold up ingest."""
        parts = (self.ids(rows[start : start + BATCH]) for start in range(0, len(rows), BATCH))
        return list(filter(None, chain.from_iterable(parts)))

    def _analysis_of(self, row: int) -> Analysis | None:
        analysis = self._engine.analysis
        return analysis if analysis and analysis.known(np.array([row]))[0] else None
