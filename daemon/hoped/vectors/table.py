"""Source and target vectors by row, with exact top-k search. One thread writes; any thread reads and searches.

Scans use `vecdot`, which stays on the calling thread. A matrix product would wait for BLAS's pool during a refresh.
"""

import threading
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped_solver.arrays import Flags, RowOverlay, Rows, Vectors, grown

Side = Literal["source", "target", "both"]

_SOURCE, _TARGET = 0, 1
_HALVES = {"source": (_SOURCE,), "target": (_TARGET,), "both": (_SOURCE, _TARGET)}
_BLOCK = 4096  # rows gathered at once: they fit the cache, and hold the lock well under a millisecond
_GATHER_COST = 4  # picking a row out of the base costs about as much as this many rows read in sequence
_SLACK = 1 - 1e-4  # a float32 inner product can pass its bound by rounding


class Ranking(NamedTuple):
    """Rows by falling score, and by rising row among equal scores."""

    rows: Rows
    scores: NDArray[np.float64]


class _Index(NamedTuple):
    norms: Vectors  # source and target × rows
    order: Rows  # the rows with a nonzero target, longest first
    minus_norms: Vectors  # their negated norms, which rise, as `searchsorted` needs


class VectorTable:
    """Two base matrices, which are neither copied nor changed, under an overlay of newer rows."""

    def __init__(self, source: Vectors, target: Vectors) -> None:
        self.dim: int = source.shape[1]
        self._base = (source, target)
        self._index: _Index | None = None
        self._index_lock = threading.Lock()
        self._lock = threading.Lock()
        self._overlay = RowOverlay(2, self.dim, rows=len(source))
        self._overlay_norms = np.zeros((1, 2), np.float32)  # by slot

    @property
    def written(self) -> Rows:
        """The overlaid rows, in order of first writing."""
        with self._lock:
            return self._overlay.rows.copy()

    @property
    def overlaid(self) -> int:
        """How many rows are overlaid."""
        return self._overlay.used - 1

    def overlay(self) -> RowOverlay:
        """A copy of the overlaid rows, each with its source and target joined. Only for the thread that writes."""
        copy, overlay = RowOverlay(2 * self.dim), self._overlay
        slots = copy.claim(overlay.rows)
        copy.values[slots] = overlay.values[1 : overlay.used].reshape(-1, 2 * self.dim)
        return copy

    def holds(self, rows: Rows) -> Flags:
        """Whether each row lies in the base or has been written."""
        with self._lock:
            return (rows < len(self._base[_SOURCE])) | (self._overlay.slots(rows) > 0)

    def write(self, rows: ArrayLike, source: Vectors, target: Vectors) -> None:
        """Lay newer vectors over distinct rows, which may lie past the end of the base."""
        rows = np.asarray(rows, np.int64)
        pairs = np.stack((source, target), axis=1, dtype=np.float32)
        norms, overlay = _norms(pairs), self._overlay
        overlay.reserve(rows)
        self._overlay_norms = grown(self._overlay_norms, overlay.used + len(rows))
        with self._lock:
            slots = overlay.claim(rows)
            overlay.values[slots], self._overlay_norms[slots] = pairs, norms

    def read(self, rows: ArrayLike) -> tuple[Vectors, Vectors]:
        """Copies of the rows' source and target vectors. A row that was never set is zero."""
        rows = np.asarray(rows, np.int64)
        source, target = np.zeros((2, len(rows), self.dim), np.float32)
        in_base = rows < len(self._base[_SOURCE])
        source[in_base], target[in_base] = (half[rows[in_base]] for half in self._base)
        with self._lock:
            slots = self._overlay.slots(rows)
            overlaid = np.flatnonzero(slots)
            pairs = self._overlay.values[slots[overlaid]]
        source[overlaid], target[overlaid] = pairs[:, _SOURCE], pairs[:, _TARGET]
        return source, target

    def norms(self, length: int) -> tuple[Vectors, Vectors]:
        """The norms of the first `length` source and target vectors."""
        base = self._prepared().norms[:, :length]
        norms = np.pad(base, ((0, 0), (0, length - base.shape[1])))
        with self._lock:
            slots = np.flatnonzero(self._overlay.rows < length) + 1
            norms[:, self._overlay.row_of[slots]] = self._overlay_norms[slots].T
        return norms[_SOURCE], norms[_TARGET]

    def prepare(self) -> None:
        """Sort the base by norm now, and spare the first search that wait."""
        self._prepared()

    def top_targets(self, query: Vectors, k: int, exclude: ArrayLike = ()) -> Ranking:
        """The k rows whose targets have the largest inner product with `query`. Zero targets are left out.

        No row can score above its norm times the query's, so the scan takes the longest first and stops early.
        """
        best = _Best(k, exclude)
        length = float(np.linalg.norm(query.astype(np.float64)))
        if not length:
            return best.ranking()
        unit = (query.astype(np.float64) / length).astype(np.float32)
        index, base = self._prepared(), self._base[_TARGET]
        used, slot_of = self._snapshot()
        done = 0
        while (reach := int(np.searchsorted(index.minus_norms, -np.float32(best.floor * _SLACK), "right"))) > done:
            if done >= 8 * _BLOCK and (reach - done) * _GATHER_COST > len(base):
                scores = np.vecdot(base, unit)
                scores[index.order[:done]] = -np.inf
                rest = np.flatnonzero((scores >= best.floor) & (scores > -np.inf) & (index.norms[_TARGET] > 0))
                best.offer(*_not_overlaid(rest, scores[rest], slot_of, used))
                break
            rows = index.order[done : min(reach, done + _BLOCK)]
            best.offer(*_not_overlaid(rows, np.vecdot(base.take(rows, axis=0), unit), slot_of, used))
            done += len(rows)
        norms = self._overlay_norms[:used, _TARGET]
        hopeful = np.flatnonzero((norms > 0) & (norms >= best.floor * _SLACK))
        for start in range(0, len(hopeful), _BLOCK):
            slots = hopeful[start : start + _BLOCK]
            with self._lock:
                rows, targets = self._overlay.row_of[slots], self._overlay.values[slots, _TARGET]
            best.offer(rows, np.vecdot(targets, unit))
        return best.ranking(length)

    def most_similar(
        self, source: Vectors, target: Vectors, k: int, exclude: ArrayLike = (), side: Side = "both"
    ) -> Ranking:
        """The k rows of largest cosine with one node's vectors; "both" joins the two. Zero rows are left out."""
        best = _Best(k, exclude)
        halves = list(_HALVES[side])
        query = np.stack((source, target), dtype=np.float64)[halves]
        if not query.any():
            return best.ranking()
        units = (query / np.linalg.norm(query)).astype(np.float32)

        def cosines(vectors: Sequence[Vectors], norms: Vectors) -> tuple[NDArray[np.int64], Vectors]:
            products: Any = sum(np.vecdot(vectors[half], unit) for half, unit in zip(halves, units, strict=True))
            lengths = np.hypot.reduce(norms[halves], axis=0)
            nonzero = np.flatnonzero(lengths)
            return nonzero, products[nonzero] / lengths[nonzero]

        used, slot_of = self._snapshot()
        best.offer(*_not_overlaid(*cosines(self._base, self._prepared().norms), slot_of, used))
        for start in range(1, used, _BLOCK):
            block = slice(start, min(used, start + _BLOCK))
            with self._lock:
                pairs = self._overlay.values[block]
                nonzero, scores = cosines((pairs[:, _SOURCE], pairs[:, _TARGET]), self._overlay_norms[block].T)
                rows = self._overlay.row_of[block][nonzero]
            best.offer(rows, scores)
        ranking = best.ranking()
        return Ranking(ranking.rows, ranking.scores.clip(-1, 1))

    def _snapshot(self) -> tuple[int, NDArray[np.int32]]:
        """A search ignores slots taken after its start, so that it meets each row exactly once."""
        with self._lock:
            return self._overlay.used, self._overlay.slot_of

    def _prepared(self) -> _Index:
        with self._index_lock:
            if self._index is None:
                norms = np.stack([_norms(half) for half in self._base])
                order = np.argsort(-norms[_TARGET])[: np.count_nonzero(norms[_TARGET])]
                self._index = _Index(norms, order, -norms[_TARGET, order])
            return self._index


class _Best:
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


def _not_overlaid(rows: Rows, scores: Vectors, slot_of: NDArray[np.int32], used: int) -> tuple[Rows, Vectors]:
    if used == 1:
        return rows, scores
    slots = slot_of[rows]
    current = (slots == 0) | (slots >= used)
    return rows[current], scores[current]


def _norms(vectors: Vectors) -> Vectors:
    # Summed in float64, since the squares of a short vector underflow in float32.
    norms: Vectors = np.sqrt(np.einsum("...i,...i->...", vectors, vectors, dtype=np.float64)).astype(np.float32)
    return norms
