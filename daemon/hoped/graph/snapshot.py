"""What the graph hands out: frozen copies of itself, and the changes between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from hoped.graph.kernels import IN, OUT, Flags, Floats, Int32, Words


@dataclass(frozen=True)
class Changes:
    """Edges that came, went or changed their weight, and by how much."""

    pairs: Int32
    deltas: Floats

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        if len(parts) == 1:
            return parts[0]
        pairs = np.concatenate([np.zeros((0, 2), np.int32), *(part.pairs for part in parts)])
        return cls(pairs, np.concatenate([np.zeros(0), *(part.deltas for part in parts)]))

    def __len__(self) -> int:
        return len(self.deltas)


class Snapshot:
    """Taking one only copies arrays. The matrix is built on first use, when ingest has already gone on."""

    def __init__(self, generation: int, ends: Int32, weights: Floats, active: Flags, keys: Words) -> None:
        self.generation = generation
        self.active = active
        self.keys = np.where(active, keys, np.uint64(0))
        self.nodes = int(np.count_nonzero(active))
        self._edges: tuple[Int32, Floats] | sp.csr_array = ends, weights

    @property
    def adjacency(self) -> sp.csr_array:
        """Rows × rows, with sorted indices. A row that holds no node is empty."""
        if isinstance(self._edges, tuple):
            ends, weights = self._edges
            if not (held := ends[:, OUT] >= 0).all():
                ends, weights = ends[held], weights[held]
            self._edges = sp.csr_array((weights, (ends[:, OUT], ends[:, IN])), shape=(len(self.active),) * 2)
        return self._edges
