"""Source and target vectors and popularity by row, with exact top-k search. One thread writes; any thread reads.

Scans use `vecdot`, which stays on the calling thread. A matrix product would wait for BLAS's pool during a refresh.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped.model.node_kinds import Kind
from hoped.model.popularity import latest_time, no_popularity, standings
from hoped.vectors.base import SOURCE, TARGET, Base, factors
from hoped.vectors.ranking import Best, Ranking
from hoped_solver.arrays import Flags, Floats, RowOverlay, Rows, Vectors, grown, norms

Side = Literal["source", "target", "both"]

_HALVES = {"source": (SOURCE,), "target": (TARGET,), "both": (SOURCE, TARGET)}
_BLOCK = 4096  # rows gathered at once: they fit the cache, and hold the lock well under a millisecond
_GATHER_COST = 4  # picking a row out of the base costs about as much as this many rows read in sequence
_SLACK = 1 - 1e-4  # a float32 inner product can pass its bound by rounding


class VectorTable:
    """Two base matrices, which are neither copied nor changed, under an overlay of newer rows.

    A search that is given a `kind` ranks only the rows of that kind.
    """

    def __init__(self, source: Vectors, target: Vectors, popularity: Floats | None = None) -> None:
        self.dim: int = source.shape[1]
        self._base = Base(source, target, no_popularity(len(source)) if popularity is None else popularity)
        self._now = latest_time(self._base.popularity)
        self._lock = threading.Lock()
        self._overlay = RowOverlay(2, self.dim, rows=len(source))
        self._overlay_norms = np.zeros((1, 2), np.float32)  # by slot
        self._overlay_popularity = no_popularity(1)

    @property
    def written(self) -> Rows:
        """The overlaid rows, in order of first writing."""
        with self._lock:
            return self._overlay.rows.copy()

    @property
    def overlaid(self) -> int:
        """How many rows are overlaid."""
        return self._overlay.used - 1

    @property
    def has_trend(self) -> bool:
        return self._now > -np.inf

    def overlay(self) -> tuple[RowOverlay, Floats]:
        """Copies of the overlaid rows, with source and target joined, and of each slot's popularity. For the writer."""
        copy, overlay = RowOverlay(2 * self.dim), self._overlay
        slots = copy.claim(overlay.rows)
        copy.values[slots] = overlay.values[1 : overlay.used].reshape(-1, 2 * self.dim)
        return copy, self._overlay_popularity[: overlay.used].copy()

    def holds(self, rows: Rows) -> Flags:
        """Whether each row lies in the base or has been written."""
        with self._lock:
            return (rows < len(self._base)) | (self._overlay.slots(rows) > 0)

    def write(self, rows: ArrayLike, source: Vectors, target: Vectors, popularity: Floats | None = None) -> None:
        """Lay newer vectors over distinct rows, which may lie past the end of the base."""
        rows = np.asarray(rows, np.int64)
        pairs = np.stack((source, target), axis=1, dtype=np.float32)
        lengths, overlay = norms(pairs), self._overlay
        overlay.reserve(rows)
        self._overlay_norms = grown(self._overlay_norms, overlay.used + len(rows))
        self._overlay_popularity = grown(self._overlay_popularity, overlay.used + len(rows))
        popularity = no_popularity(len(rows)) if popularity is None else popularity
        now = max(self._now, latest := latest_time(popularity))
        may_fall = latest < self._now and latest_time(self.popularity(rows)) == self._now
        with self._lock:
            slots = overlay.claim(rows)
            overlay.values[slots], self._overlay_norms[slots] = pairs, lengths
            self._overlay_popularity[slots], self._now = popularity, now
        if may_fall:
            self._reset_clock()

    def read(self, rows: ArrayLike) -> tuple[Vectors, Vectors]:
        """Copies of the rows' source and target vectors. A row that was never set is zero."""
        rows = np.asarray(rows, np.int64)
        source, target = np.zeros((2, len(rows), self.dim), np.float32)
        in_base = rows < len(self._base)
        source[in_base], target[in_base] = (half[rows[in_base]] for half in self._base.halves)
        with self._lock:
            slots = self._overlay.slots(rows)
            overlaid = np.flatnonzero(slots)
            pairs = self._overlay.values[slots[overlaid]]
        source[overlaid], target[overlaid] = pairs[:, SOURCE], pairs[:, TARGET]
        return source, target

    def popularity(self, rows: Rows) -> Floats:
        with self._lock:
            slots = self._overlay.slots(rows)
            values: Floats = self._overlay_popularity[slots]
        in_base = (slots == 0) & (rows < len(self._base.popularity))
        values[in_base] = self._base.popularity[rows[in_base]]
        return values

    def norms(self, length: int) -> tuple[Vectors, Vectors]:
        """The norms of the first `length` source and target vectors."""
        base = self._base.index().norms[:, :length]
        norms = np.pad(base, ((0, 0), (0, length - base.shape[1])))
        with self._lock:
            slots = np.flatnonzero(self._overlay.rows < length) + 1
            norms[:, self._overlay.row_of[slots]] = self._overlay_norms[slots].T
        return norms[SOURCE], norms[TARGET]

    def has_zero_target(self, rows: Rows) -> Flags:
        base = self._base.index().norms[TARGET]
        with self._lock:
            slots = self._overlay.slots(rows)
            lengths: Vectors = self._overlay_norms[slots, TARGET]
        in_base = (slots == 0) & (rows < len(base))
        lengths[in_base] = base[rows[in_base]]
        return np.equal(lengths, 0)

    def prepare(self) -> None:
        """Sort the base by norm now, and spare the first search that wait."""
        self._base.index()

    def top_targets(self, query: Vectors, k: int, exclude: ArrayLike = (), kind: Kind | None = None) -> Ranking:
        """The k rows whose targets have the largest inner product with `query`, times their trend if there is one.

        Zero targets are left out. A row's norm bounds its score, so the scan takes the longest first and stops early.
        """
        best = Best(k, exclude)
        length = float(np.linalg.norm(query.astype(np.float64)))
        if not length:
            return best.ranking()
        unit = (query.astype(np.float64) / length).astype(np.float32)
        done, now = 0, self._now
        index, base = self._base.index(now, kind), self._base.halves[TARGET]
        used, slot_of = self._snapshot()
        while (reach := int(np.searchsorted(index.minus_bounds, -np.float32(best.floor * _SLACK), "right"))) > done:
            if done >= 8 * _BLOCK and (reach - done) * _GATHER_COST > len(base):
                scores = np.vecdot(base, unit) * factors(self._base.popularity, slice(None), now)
                scores[index.order[:done]] = -np.inf
                rest = np.flatnonzero((scores >= best.floor) & (scores > -np.inf) & (index.norms[TARGET] > 0))
                rest = rest if kind is None else rest[kind.has(rest)]
                best.offer(*_not_overlaid(rest, scores[rest], slot_of, used))
                break
            rows = index.order[done : min(reach, done + _BLOCK)]
            scores = np.vecdot(base.take(rows, axis=0), unit) * factors(self._base.popularity, rows, now)
            best.offer(*_not_overlaid(rows, scores, slot_of, used))
            done += len(rows)
        bounds = self._overlay_norms[:used, TARGET] * factors(self._overlay_popularity, slice(used), now)
        hopeful = self._of_kind(np.flatnonzero((bounds > 0) & (bounds >= best.floor * _SLACK)), kind)
        for slots in _blocks(hopeful):
            with self._lock:
                rows, targets = self._overlay.row_of[slots], self._overlay.values[slots, TARGET]
                trends = factors(self._overlay_popularity, slots, now)
            best.offer(rows, np.vecdot(targets, unit) * trends)
        return best.ranking(length)

    def most_popular(self, k: int, exclude: Rows, ties: int, kind: Kind | None = None) -> Ranking:
        """The k rows of the highest standing, and up to `ties` more that equal the last. Each has an in-edge."""
        now = self._now
        leading = self._base.leading(k + ties + len(exclude) + self.overlaid, now, kind)
        with self._lock:
            leading, written = leading[self._overlay.slots(leading) == 0], self._overlay.rows
        rows = np.concatenate((leading, written if kind is None else written[kind.has(written)]))
        values = standings(self.popularity(rows), now)
        values[np.isin(rows, exclude)] = 0
        least = np.partition(values, -k)[-k] if len(values) > k else 0
        kept = np.flatnonzero((values >= least) & (values > 0))
        kept = kept[np.lexsort((rows[kept], -values[kept]))[: k + ties]]
        return Ranking(rows[kept], values[kept])

    def most_similar(
        self,
        source: Vectors,
        target: Vectors,
        k: int,
        exclude: ArrayLike = (),
        side: Side = "both",
        kind: Kind | None = None,
    ) -> Ranking:
        """The k rows of largest cosine with one node's vectors; "both" joins the two. Zero rows are left out."""
        best = Best(k, exclude)
        halves = list(_HALVES[side])
        query = np.stack((source, target), dtype=np.float64)[halves]
        if not query.any():
            return best.ranking()
        units = (query / np.linalg.norm(query)).astype(np.float32)

        def products(vectors: Iterable[Vectors]) -> Vectors:
            """Of the query with the `halves` of some rows."""
            summed: Vectors = reduce(np.add, map(np.vecdot, vectors, units, strict=True))
            return summed

        used, slot_of = self._snapshot()
        base, lengths = [self._base.halves[half] for half in halves], self._base.index().norms
        if (rows := self._base.rows(kind)) is None:
            rows, scores = _cosines(products(base), lengths[halves])
        else:
            if len(rows) * _GATHER_COST > len(self._base):
                found = products(base)[rows]
            else:
                parts = np.array_split(rows, len(rows) // _BLOCK + 1)
                found = np.concatenate([products(half.take(part, axis=0) for half in base) for part in parts])
            nonzero, scores = _cosines(found, lengths.take(rows, axis=1)[halves])
            rows = rows[nonzero]
        best.offer(*_not_overlaid(rows, scores, slot_of, used))
        for slots in _blocks(self._of_kind(np.arange(1, used), kind)):
            with self._lock:
                pairs, lengths = self._overlay.values.take(slots, axis=0), self._overlay_norms[slots].T
                rows = self._overlay.row_of[slots]
            nonzero, scores = _cosines(products(pairs[:, half] for half in halves), lengths[halves])
            best.offer(rows[nonzero], scores)
        ranking = best.ranking()
        return Ranking(ranking.rows, ranking.scores.clip(-1, 1))

    def _of_kind(self, slots: Rows, kind: Kind | None) -> Rows:
        return slots if kind is None else slots[kind.has(self._overlay.row_of[slots])]

    def _snapshot(self) -> tuple[int, NDArray[np.int32]]:
        """A search ignores slots taken after its start, so that it meets each row exactly once."""
        with self._lock:
            return self._overlay.used, self._overlay.slot_of

    def _reset_clock(self) -> None:
        """The clock depends only on the rows as they are now, so that every reader of them has the same."""
        shown = self._overlay.slots(np.arange(len(self._base.popularity))) == 0
        now = max(
            latest_time(self._base.popularity, shown), latest_time(self._overlay_popularity[: self._overlay.used])
        )
        if now < self._now:
            self._now = now
            self._base.forget_standings()


def _cosines(products: Vectors, half_norms: Vectors) -> tuple[Rows, Vectors]:
    """The places of the nonzero vectors, and their cosines."""
    lengths = np.hypot.reduce(half_norms, axis=0)
    nonzero = np.flatnonzero(lengths)
    return nonzero, products[nonzero] / lengths[nonzero]


def _blocks(rows: Rows) -> Iterator[Rows]:
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))


def _not_overlaid(rows: Rows, scores: Vectors, slot_of: NDArray[np.int32], used: int) -> tuple[Rows, Vectors]:
    if used == 1:
        return rows, scores
    slots = slot_of[rows]
    current = (slots == 0) | (slots >= used)
    return rows[current], scores[current]
