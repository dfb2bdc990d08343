"""The vectors as they stand: the last refresh, with the later changes folded in."""

from functools import cached_property

import numpy as np

from hoped.graph import Changes, Graph, Snapshot
from hoped.graph.kernels import IN, OUT
from hoped.vectors.movement import typical_norms
from hoped.vectors.table import VectorTable
from hoped_solver import Embedding
from hoped_solver.arrays import Rows
from hoped_solver.proximity.fold_in import FoldIn


class LiveVectors:
    def __init__(self, snapshot: Snapshot, embedding: Embedding) -> None:
        self.table = VectorTable(embedding.source, embedding.target, snapshot.popularity)
        self.typical_norms = typical_norms(embedding.lengths, snapshot.nodes)
        self.outgrown = False  # a folded vector hit the cap
        self._embedding = embedding
        self._matrices = [(snapshot.model_adjacency, snapshot.decay)]  # given up once the fold-in has what it needs

    def prepare(self) -> None:
        """Do now what would otherwise hold up the first fold-in or query."""
        self.table.prepare()
        self._fold_in.prepare()

    def fold(self, changes: Changes, graph: Graph) -> Rows:
        """Fold in changes that the graph has made since the snapshot, and return their endpoints."""
        folded = self._fold_in.add(changes.pairs, changes.deltas, changes.after)
        self.outgrown |= folded.capped
        # Where no edge is left the true vector is zero, but the sum of the changes only nearly so.
        zero = self._fold_in.zero_sides(graph.store.degrees[folded.rows] > 0)
        folded.source[zero[:, OUT]], folded.target[zero[:, IN]] = 0, 0
        self.table.write(folded.rows, folded.source, folded.target, graph.popularity(folded.rows))
        return folded.rows

    def clear(self, rows: Rows) -> None:
        """Zero the vectors of rows whose nodes went without a fold-in."""
        rows = rows[self.table.holds(rows)]
        zeros = np.zeros((len(rows), self.table.dim), np.float32)
        self.table.write(rows, zeros, zeros)

    @cached_property
    def _fold_in(self) -> FoldIn:
        adjacency, decay = self._matrices.pop()
        return self._embedding.proximity.fold_in(adjacency, self._embedding, decay)
