"""The engine's nodes and vectors, for queries and exports."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from hoped.engine.analysis import LONGEST_GROUP, Analysis, RowMap
from hoped.engine.results import Split
from hoped.engine.state import EngineState
from hoped.graph import Graph
from hoped.graph.kernels import OUT
from hoped.model.node_kinds import NodeKinds
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Flags, Rows, Vectors

_NAMED_AT_ONCE = 4096  # so that a hub's neighbours do not hold up ingest


@dataclass(frozen=True)
class Reader:
    """A `hoped.query.view.Nodes` that can change nothing, and keeps to one refresh and one numbering of the rows."""

    _lock: AbstractContextManager[object]
    _graph: Graph
    _state: EngineState
    _table: VectorTable
    _analysis: Analysis | None
    _analysed: RowMap

    @property
    def version(self) -> int:
        return self._state.version

    @property
    def epoch(self) -> int:
        return self._state.epoch

    @property
    def whole(self) -> bool:
        return True

    def vectors(self) -> VectorTable:
        return self._table

    def row(self, node: str) -> int | None:
        row = int(self.rows([node])[0])
        return row if row >= 0 else None

    def rows(self, nodes: Sequence[str]) -> Rows:
        with self._lock:
            return self._graph.find(nodes)

    def ids(self, rows: Rows) -> list[str | None]:
        with self._lock:
            return self._graph.names(rows)

    def id_array(self, rows: Rows) -> pa.LargeStringArray:
        """For rows that hold nodes."""
        with self._lock:
            return self._graph.ids.texts(rows)

    def occupied(self, rows: Rows | None = None) -> Flags:
        with self._lock:
            return self._graph.occupied(rows)

    def kinds(self) -> NodeKinds:
        with self._lock:
            return self._graph.ids.kinds

    def out_neighbours(self, row: int) -> Rows:
        with self._lock:
            return self._graph.neighbours(row, OUT)

    def rade_vectors(self, rows: Rows) -> Vectors | None:
        """Zeros for a node that came after the analysis."""
        if not (self._analysis and self._analysis.rade):
            return None
        return self._analysed_values(self._analysis.rade.vectors, rows)

    def ambiguity_scores(self, rows: Rows) -> Vectors | None:
        """0 for a node that came after the analysis."""
        if not (self._analysis and self._analysis.ambiguity):
            return None
        return self._analysed_values(self._analysis.ambiguity.scores, rows)

    def rade(self, row: int) -> tuple[Vectors, list[str | None]] | None:
        if self._analysed_row(row) < 0 or (vectors := self.rade_vectors(np.array([row]))) is None:
            return None
        return vectors[0], self.representatives()

    def leading_representatives(self, rows: Rows) -> list[str | None]:
        if (vectors := self.rade_vectors(rows)) is None:
            return [None] * len(rows)
        names = self.representatives()
        return [names[vector.argmax()] if vector.any() else None for vector in vectors]

    def representatives(self) -> list[str | None]:
        analysis = self._analysis
        return self.ids(self._analysed.to_graph(analysis.rade.representatives)) if analysis and analysis.rade else []

    def ambiguity(self, row: int) -> float | None:
        if self._analysed_row(row) < 0 or (scores := self.ambiguity_scores(np.array([row]))) is None:
            return None
        return float(scores[0])

    def split(self, row: int) -> tuple[list[str], list[str]] | None:
        analysis, row = self._analysis, self._analysed_row(row)
        if row < 0 or not (analysis and analysis.ambiguity):
            return None
        first, second = map(self._analysed_ids, analysis.splits.get(row) or analysis.ambiguity.split(row))
        return first, second

    def most_ambiguous(self, count: int) -> Rows:
        rows = self._analysed.to_graph(self._analysis.ranking) if self._analysis else np.zeros(0, np.int64)
        rows = rows[rows >= 0]
        with self._lock:
            return rows[self._graph.occupied(rows)][:count]

    def leading_splits(self) -> dict[int, Split]:
        """The splits that are sent, by the rows of the analysis."""
        splits = self._analysis.splits if self._analysis else {}
        return {
            row: (self._analysed_ids(first[:LONGEST_GROUP]), self._analysed_ids(second[:LONGEST_GROUP]))
            for row, (first, second) in splits.items()
        }

    def _analysed_ids(self, rows: Rows) -> list[str]:
        """The nodes in these rows of the analysis, less those that have gone since."""
        rows = self._analysed.to_graph(rows)
        parts = (self.ids(rows[start : start + _NAMED_AT_ONCE]) for start in range(0, len(rows), _NAMED_AT_ONCE))
        return list(filter(None, chain.from_iterable(parts)))

    def _analysed_row(self, row: int) -> int:
        return int(self._analysed.to_snapshot(np.array([row]))[0])

    def _analysed_values(self, values: Vectors, rows: Rows) -> Vectors:
        rows = self._analysed.to_snapshot(rows)
        if (known := rows >= 0).all():
            return values[rows]
        found = np.zeros((len(rows), *values.shape[1:]), np.float32)
        found[known] = values[rows[known]]
        return found
