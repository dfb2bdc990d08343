"""A sample of one version's vectors, by which a later version can be compared with it or rotated onto it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hoped.graph.kernels import Words
from hoped_solver import Embedding
from hoped_solver.arrays import Flags, Floats, Rows, Vectors, divide
from hoped_solver.embedding.alignment import nearest_rotation

_FEWEST, _PER_DIMENSION = 1024, 2


class Fit(NamedTuple):
    cosine: float  # the mean, over the nodes that have a vector in both versions
    carried: float  # the sum, scaled from the sample to the graph
    kept: float  # the share of the sample that still has a vector


@dataclass(frozen=True)
class Landmarks:
    """Each has unit length, so that a few long vectors cannot speak for the rest."""

    keys: Words  # rising hashes of ids
    directions: NDArray[np.float16]  # by key, side and coordinate
    nodes: int
    covered: int  # nodes whose vectors are not zero
    share: float  # of those, in the sample

    @classmethod
    def of(cls, keys: Words, source: Vectors, target: Vectors, covered: Flags, nodes: int) -> Landmarks:
        """`keys` are by row, and 0 for a node that is gone."""
        rows, size = np.flatnonzero(covered), max(_FEWEST, _PER_DIMENSION * source.shape[1])
        count, rows = len(rows), rows[keys[rows] != 0]
        share = min(1.0, size / max(len(rows), 1))
        if len(rows) > size:
            rows = rows[np.argpartition(keys[rows], size)[:size]]
        rows = rows[np.argsort(keys[rows])]
        return cls(keys[rows], _directions(source[rows], target[rows]).astype(np.float16), nodes, count, share)

    @classmethod
    def of_embedding(cls, embedding: Embedding, keys: Words) -> Landmarks:
        nodes = len(embedding.source) if embedding.active is None else int(np.count_nonzero(embedding.active))
        return cls.of(keys, embedding.source, embedding.target, embedding.lengths.any(axis=0), nodes)

    def scaled(self, factor: float) -> Landmarks:
        """As if drawn from so many times the nodes."""
        counts = round(self.nodes * factor), round(self.covered * factor)
        return Landmarks(self.keys, self.directions, *counts, self.share / factor)

    def fit(self, embedding: Embedding, keys: Words, *, rotated: bool = False) -> Fit:
        """How well `embedding` agrees: as it is, or once `rotated` onto the landmarks."""
        rows, old = self._shared(embedding, keys)
        new = _directions(embedding.source[rows], embedding.target[rows])
        if rotated:
            new = new @ nearest_rotation(np.tensordot(new, old, ((0, 1), (0, 1))))
        total = float(np.vdot(new, old))
        return Fit(total / max(len(rows), 1), total / self.share, len(rows) / max(len(self.keys), 1))

    def rotate(self, embedding: Embedding, keys: Words) -> Embedding:
        rows, old = self._shared(embedding, keys)
        old /= np.hypot(*embedding.lengths[:, rows])[:, None, None]
        return embedding.aligned_to(old[:, 0], old[:, 1], rows=rows)

    def without(self, keys: Words) -> Landmarks:
        kept = ~np.isin(self.keys, keys)
        return replace(self, keys=self.keys[kept], directions=self.directions[kept])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Landmarks:
        return cls(arrays["keys"], arrays["directions"], *(arrays[n].item() for n in ("nodes", "covered", "share")))

    def _shared(self, embedding: Embedding, keys: Words) -> tuple[Rows, Floats]:
        """The rows of the landmarks that have a vector in `embedding`, and their directions here."""
        rows = np.flatnonzero(keys <= self.keys.max(initial=0))
        rows = rows[np.isin(keys[rows], self.keys) & embedding.lengths[:, rows].any(axis=0)]
        return rows, self.directions[np.searchsorted(self.keys, keys[rows])].astype(np.float64)


def _directions(source: Vectors, target: Vectors) -> Floats:
    both = np.stack((source, target), axis=1, dtype=np.float64)
    return divide(both, np.linalg.norm(both, axis=(1, 2), keepdims=True))
