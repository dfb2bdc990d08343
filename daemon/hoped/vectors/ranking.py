"""The best rows of a search."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped_solver.arrays import Rows, Vectors


class Ranking(NamedTuple):
    """Rows by falling score, and by rising row among equal scores."""

    rows: Rows
    scores: NDArray[np.float64]


class Best:
    """The k best rows of those offered so far."""

    def __init__(self, k: int, exclude: ArrayLike) -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        self._k = k
        self._exclude = np.asarray(exclude, np.int64)
        self._rows: Rows = np.empty(0, np.int64)
        self._scores = np.empty(0, np.float32)
        self.floor = -np.inf  # a lower score cannot enter

    def offer(self, rows: Rows, scores: Vectors) -> None:
        enough = self._k + len(self._exclude)
        floor = self.floor
        if len(rows) > enough and floor == -np.inf:
            floor = float(np.partition(scores, -enough)[-enough])
        hopeful = np.flatnonzero(scores >= floor)
        if not len(hopeful):
            return
        hopeful = hopeful[~np.isin(rows[hopeful], self._exclude)]
        rows, scores = np.concatenate((self._rows, rows[hopeful])), np.concatenate((self._scores, scores[hopeful]))
        kept = np.lexsort((rows, -scores))[: self._k]
        self._rows, self._scores = rows[kept], scores[kept]
        if len(kept) == self._k:
            self.floor = float(self._scores[-1])

    def ranking(self, scale: float = 1) -> Ranking:
        return Ranking(self._rows, self._scores.astype(np.float64) * scale)
