"""The vectors as they stand: the last refresh, with the later changes folded in."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hoped.graph import Changes, Graph, Snapshot
from hoped.graph.ids import Rows
from hoped.graph.kernels import IN, OUT
from hoped.vectors import VectorTable
from hoped_solver import Embedding, RootedPageRank
from hoped_solver.fold_in import FoldIn, fold_in
from hoped_solver.growth import grown
from hoped_solver.movement import typical_norm


class LiveVectors:
    def __init__(self, graph: Graph, snapshot: Snapshot, embedding: Embedding) -> None:
        self.table = VectorTable(embedding.source, embedding.target)
        self.typical_norm = typical_norm(embedding.singular_values, snapshot.nodes)
        self.outgrown = False  # a folded vector hit the cap
        self._graph, self._embedding = graph, embedding
        self._matrices = [snapshot.adjacency]  # given up once the fold-in has what it needs
        self._known = snapshot.active.copy()
        self._provisional = np.zeros(0, np.bool_)

    def prepare(self) -> None:
        """Do now what would otherwise hold up the first fold-in or query."""
        self.table.prepare()
        self._fold_in.add(np.zeros((1, 2), np.int32), np.zeros(1))

    def fold(self, changes: Changes) -> Rows:
        """Fold in changes that the graph has made since the snapshot, and return their endpoints."""
        rows, source, target, capped = self._fold_in.add(changes.pairs, changes.deltas)
        self.outgrown |= capped
        # Where no edge is left the true vector is zero, but the sum of the changes only nearly so.
        has_edges = self._graph.store.degrees[rows] > 0
        if isinstance(self._embedding.proximity, RootedPageRank):
            has_edges[:] = has_edges.any(axis=1, keepdims=True)
        source[~has_edges[:, OUT]], target[~has_edges[:, IN]] = 0, 0
        self._write(rows, source, target)
        return rows

    def clear(self, rows: Rows) -> None:
        """Zero the vectors of rows whose nodes went without a fold-in."""
        zeros = np.zeros((len(rows), self.table.dim), np.float32)
        self._write(rows, zeros, zeros)

    def known(self, rows: Rows) -> NDArray[np.bool_]:
        """False for a node that came in a burst, and has no vectors yet."""
        self._reserve()
        return self._known[rows]

    def provisional(self, rows: Rows) -> NDArray[np.bool_]:
        self._reserve()
        return self._provisional[rows]

    @cached_property
    def _fold_in(self) -> FoldIn:
        return fold_in(self._matrices.pop(), self._embedding)

    def _write(self, rows: Rows, source: NDArray[np.float32], target: NDArray[np.float32]) -> None:
        self.table.write(rows, source, target)
        self._reserve()
        self._known[rows] = self._provisional[rows] = True

    def _reserve(self) -> None:
        self._known, self._provisional = (
            grown(self._known, self._graph.rows),
            grown(self._provisional, self._graph.rows),
        )
