"""What a refresh measures about its result."""

import numpy as np
from numpy.typing import NDArray

from hoped.graph import Snapshot
from hoped.vectors.movement import distance, typical_norms
from hoped.vectors.table import VectorTable
from hoped_solver import Embedding
from hoped_solver.arrays import norms

_CHUNK = 1 << 13
_SAMPLE = 2000


def drift(old: Embedding, new: Embedding) -> float:
    """‖new − old‖ over the old rows, relative to the larger of the two embeddings."""
    squares = 0.0
    for before, after in ((old.source, new.source[: len(old.source)]), (old.target, new.target[: len(old.target)])):
        for start in range(0, len(before), _CHUNK):
            squares += float(np.square(norms(after[start : start + _CHUNK] - before[start : start + _CHUNK])).sum())
    size = max(float(np.square(embedding.lengths).sum()) for embedding in (old, new))
    return float(np.sqrt(squares / size)) if size else 0.0


class ProvisionalSample:
    """Some of the folded vectors as they were at a snapshot."""

    def __init__(self, table: VectorTable, snapshot: Snapshot) -> None:
        rows = table.written
        rows = rows[snapshot.rows_of(rows) >= 0]
        rows = rows[:: len(rows) // _SAMPLE + 1]
        self._rows = snapshot.rows_of(rows)
        self._source, self._target = table.read(rows)
        self._nodes = snapshot.nodes

    def distances(self, refreshed: Embedding) -> NDArray[np.float64]:
        """Each node's relative distance from the refresh of that snapshot, on its worse side."""
        typical = typical_norms(refreshed.lengths, self._nodes)
        return np.maximum(
            distance(refreshed.source[self._rows], self._source, typical[0]),
            distance(refreshed.target[self._rows], self._target, typical[1]),
        )
