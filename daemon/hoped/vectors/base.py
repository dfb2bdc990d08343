"""The orders in which a search reads a table's unchanging rows: all of them, or those of one kind."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hoped.model.node_kinds import REMEMBERED_KINDS, Kind
from hoped.model.popularity import latest_time, recent_edges, standings, trend_factors
from hoped_solver.arrays import Floats, Rows, Vectors, norms

SOURCE, TARGET = 0, 1


class Index(NamedTuple):
    norms: Vectors  # source and target × all rows
    order: Rows  # the rows with a nonzero target, by the most that they can score
    minus_bounds: Vectors  # that, negated so that it rises, as `searchsorted` needs
    since: float  # trends only fall with time, so the bounds hold from this time on


@dataclass
class _Part:
    rows: Rows | None  # None for all
    index: Index | None = None
    by_standing: Rows = field(default_factory=lambda: np.zeros(0, np.int64))  # its first rows


class Base:
    """Each order is worked out when it is first needed.

    A kind's rows are listed once. That is enough, since a row is zero or overlaid before it goes to another node.
    """

    def __init__(self, source: Vectors, target: Vectors, popularity: Floats) -> None:
        self.halves, self.popularity = (source, target), popularity
        self._whole = _Part(None)
        self._parts: dict[str, _Part] = {}  # the last used comes last
        self._index_lock, self._parts_lock = threading.Lock(), threading.Lock()

    def __len__(self) -> int:
        return len(self.halves[SOURCE])

    def rows(self, kind: Kind | None) -> Rows | None:
        return self._part(kind).rows

    def index(self, now: float = np.inf, kind: Kind | None = None) -> Index:
        """One whose bounds hold at `now`."""
        part = self._part(kind)
        with self._index_lock:
            if (whole := self._whole.index) is None or now < whole.since:
                whole = self._whole.index = self._sorted(min(now, latest_time(self.popularity)))
            if part.index is None or now < part.index.since:
                wanted = np.zeros(len(self), np.bool_)
                wanted[part.rows] = True
                kept = np.flatnonzero(wanted[whole.order])
                part.index = whole._replace(order=whole.order[kept], minus_bounds=whole.minus_bounds[kept])
            return part.index

    def leading(self, count: int, now: float, kind: Kind | None) -> Rows:
        """The rows of the highest standing."""
        part = self._part(kind)
        size = len(self if part.rows is None else part.rows)
        if len(leading := part.by_standing) < min(count, size):
            below = -standings(self.popularity if part.rows is None else self.popularity[part.rows], now)
            spare = min(2 * count, size)
            leading = np.argpartition(below, spare - 1)[:spare]
            leading = leading[np.argsort(below[leading])]
            part.by_standing = leading = leading if part.rows is None else part.rows[leading]
        return leading[:count]

    def forget_standings(self) -> None:
        with self._parts_lock:
            for part in (self._whole, *self._parts.values()):
                part.by_standing = part.by_standing[:0]

    def _part(self, kind: Kind | None) -> _Part:
        if kind is None:
            return self._whole
        with self._parts_lock:
            if (part := self._parts.pop(kind.name, None)) is None:
                rows = kind.rows()
                rows = rows[: np.searchsorted(rows, len(self))]
                part = _Part(rows[kind.has(rows)])
            self._parts[kind.name] = part
            if len(self._parts) > REMEMBERED_KINDS:
                del self._parts[next(iter(self._parts))]
            return part

    def _sorted(self, since: float) -> Index:
        lengths = np.stack([norms(half) for half in self.halves], dtype=np.float32)
        bounds = lengths[TARGET] * factors(self.popularity, slice(None), since)
        order = np.argsort(-bounds)[: np.count_nonzero(bounds)]
        return Index(lengths, order, -bounds[order], since)


def factors(popularity: Floats, rows: Rows | slice, now: float) -> Vectors | np.float32:
    """What the trend multiplies these rows' scores by."""
    return np.float32(1) if now == -np.inf else trend_factors(recent_edges(popularity[rows], now)).astype(np.float32)
