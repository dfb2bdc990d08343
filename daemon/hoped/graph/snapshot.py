"""What the graph hands out: frozen copies of itself, and the changes between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped.graph.kernels import IN, OUT, Int32, Words
from hoped_solver.arrays import Flags, Floats, Rows, inverted


@dataclass(frozen=True)
class Changes:
    """Edges that came, went or changed their weight, and by how much."""

    pairs: Int32
    deltas: Floats
    after: Floats  # each one's new weight as a model that damps takes it, and the decay that lies in it

    @classmethod
    def joined(cls, parts: Sequence[Changes]) -> Changes:
        if len(parts) == 1:
            return parts[0]
        pairs = np.concatenate([np.zeros((0, 2), np.int32), *(part.pairs for part in parts)])
        deltas = np.concatenate([np.zeros(0), *(part.deltas for part in parts)])
        return cls(pairs, deltas, np.concatenate([np.zeros((0, 2)), *(part.after for part in parts)]))

    def __len__(self) -> int:
        return len(self.deltas)


class Snapshot:
    """Taking one only copies arrays. The matrix is built on first use, when ingest has already gone on."""

    def __init__(
        self,
        generation: int,
        ends: Int32,
        weights: Floats,
        decay: Floats | float,
        damped: Floats | None,
        active: Flags,
        keys: Words,
        popularity: Floats,
        compact: bool,
    ) -> None:
        self.generation = generation
        self.kept = np.flatnonzero(active) if compact else None  # the graph's row for each row here, if they differ
        self._row_of = None if self.kept is None else inverted(self.kept, len(active))
        self.active = active[active] if compact else active
        self.keys = keys[active] if compact else np.where(active, keys, np.uint64(0))
        self.popularity = popularity[active] if compact else popularity
        self.nodes = int(np.count_nonzero(active))
        self._edges = [(ends, weights, decay, damped)]  # given up once the matrix is built

    @property
    def adjacency(self) -> sp.csr_array:
        """Rows × rows, with sorted indices. A row that holds no node is empty."""
        return self._built[0]

    @property
    def model_adjacency(self) -> sp.csr_array:
        """What the solver takes. It differs from `adjacency` only where inputs are weighed after a model's damping."""
        return self._built[2]

    @property
    def decay(self) -> sp.csr_array | None:
        """For the same entries, the share of each weight that is left. None without a half-life."""
        return self._built[1]

    def rows_of(self, graph_rows: Rows) -> Rows:
        """Where rows that the graph had at the time lie in this snapshot; -1 for one that held no node."""
        if self._row_of is None:
            return np.where(self.active[graph_rows], graph_rows, -1)
        return self._row_of[graph_rows]

    @cached_property
    def _built(self) -> tuple[sp.csr_array, sp.csr_array | None, sp.csr_array]:
        ends, weights, decay, damped = self._edges.pop()
        held = slice(None) if ends.min(initial=0) >= 0 else ends[:, OUT] >= 0
        ends = ends[held]
        weights *= decay
        if self._row_of is not None:
            ends = self._row_of[ends]

        def matrix(values: NDArray[np.floating]) -> sp.csr_array:
            return sp.csr_array((values, (ends[:, OUT], ends[:, IN])), shape=(len(self.active),) * 2)

        adjacency = matrix(_narrowed(weights[held]))
        for_model = adjacency if damped is None else matrix(_narrowed((damped * decay)[held]))
        return adjacency, None if isinstance(decay, float) else matrix(decay[held]), for_model


def _narrowed(weights: Floats) -> NDArray[np.floating]:
    """In float32 where that loses nothing, which spares the solver and the analysis several copies."""
    with np.errstate(over="ignore"):
        narrow = weights.astype(np.float32)
    return narrow if np.array_equal(narrow, weights) else weights
