"""The vectors that a mirror shows, and the later series that it holds back until they are whole."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from hoped.model.records import EmbeddingRecord
from hoped.subscriber.node_rows import NodeRows
from hoped.subscriber.updates import PendingUpdates
from hoped.subscriber.vector_copy import NO_SERIES, Series, VectorCopy, series_of

KeyedVectors = Sequence[tuple[str, EmbeddingRecord | None]]


class Staging:
    """Until a first series is whole there is nothing to protect, so its vectors are shown as they come."""

    def __init__(
        self, rows: NodeRows, lock: threading.Condition, with_trend: bool, skip: Callable[[str], None]
    ) -> None:
        self.whole = False  # the shown series has come in full
        self.shown = VectorCopy(NO_SERIES, 0)
        self.followers: weakref.WeakSet[PendingUpdates] = weakref.WeakSet()
        self._waiting: list[VectorCopy] = []  # in order, each with only what it has changed
        self._joined_up_to = NO_SERIES  # series up to this one are not kept apart
        self._rows, self._lock, self._with_trend, self._skip = rows, lock, with_trend, skip

    @property
    def arriving(self) -> list[VectorCopy]:
        """The series of which only a part is known to have come, oldest first."""
        return [self.shown, *self._waiting] if self.shown.dim and not self.whole else self._waiting

    def holds_back(self, row: int) -> bool:
        return any(copy.held[row] for copy in self._waiting)

    def reserve(self, rows: int) -> None:
        for copy in (self.shown, *self._waiting):
            copy.reserve(rows)

    def apply(self, vectors: KeyedVectors, current: bool) -> None:
        """`current` says that the records were read soon after they were written. Of older ones, compaction may have
        removed those that a later series replaced, so that only the newest series can be known to be whole."""
        if not (current and (self.whole or self.shown.dim)):
            self._join_up_to(max((series_of(record) for _, record in vectors if record), default=NO_SERIES))
        by_series: dict[Series, dict[str, EmbeddingRecord]] = defaultdict(dict)
        gone, shown = [], self.shown.series
        for node, record in vectors:
            if record is None:
                gone.append(node)
                for latest in by_series.values():
                    latest.pop(node, None)
            else:
                series = series_of(record)
                by_series[shown if series <= shown else max(series, self._joined_up_to)][node] = record
        # An erase must not wait, and a node less spoils no ranking.
        for copy in (self.shown, *self._waiting):
            self._drop(copy, gone)
        for series, latest in by_series.items():
            if latest:
                self._write(series, latest)

    def complete(self, series: Series) -> None:
        """Every vector of this series, and of those before it, has been applied."""
        if waited := [copy for copy in self._waiting if copy.series <= series]:
            self._show(waited)
        self.whole |= self.shown.series <= series

    def clear(self) -> None:
        self.whole, self._waiting, self._joined_up_to = False, [], NO_SERIES
        self._replace_shown(VectorCopy(NO_SERIES, len(self.shown.held)))

    def _join_up_to(self, series: Series) -> None:
        """Make one series of all that are not whole, up to `series` or the newest so far."""
        self._joined_up_to = series = max(series, self._joined_up_to, *(copy.series for copy in self._waiting))
        if not self.whole:
            if self._waiting:
                self._show(self._waiting)
            self.shown.series = max(series, self.shown.series)
        elif self._waiting:
            self._join(self._waiting).series = series

    def _join(self, copies: list[VectorCopy]) -> VectorCopy:
        """The last of the first waiting series takes the others in."""
        *older, newest = copies
        for copy in reversed(older):
            newest.fill_from(copy)
        newest.begun, self._waiting = copies[0].begun, self._waiting[len(older) :]
        for copy in older:
            self._release(copy, newest)
        return newest

    def _show(self, copies: list[VectorCopy]) -> None:
        """Queries take no lock, so the first waiting series replace the shown one in a single step."""
        newest = self._join(copies)
        changed = newest.rows
        newest.fill_from(self.shown)
        with self._lock:
            self._replace_shown(newest)
            self._waiting = self._waiting[1:]
            if self.followers:
                self._tell(newest, self._rows.names(changed))

    def _replace_shown(self, copy: VectorCopy) -> None:
        old, self.shown = self.shown, copy
        if not copy.continues(old):
            for follower in self.followers:
                follower.end_epoch(self._rows.names(old.rows))
            self._release(old, copy)

    def _write(self, series: Series, latest: dict[str, EmbeddingRecord]) -> None:
        copy = self._copy_for(series, max(latest.values(), key=lambda record: record.epoch))
        usable, outdated = {}, []
        for node, record in latest.items():
            if record.epoch < copy.epoch:
                outdated.append(node)
            elif len(record.source) == len(record.target) == copy.dim:
                usable[node] = record
            else:
                self._skip(f"its vectors do not have the epoch's {copy.dim} dimensions")
        if usable:
            copy.write(np.array([self._rows.claim(node) for node in usable]), list(usable.values()), self._with_trend)
            self._tell(copy, list(usable))
        self._drop(copy, outdated)

    def _copy_for(self, series: Series, newest: EmbeddingRecord) -> VectorCopy:
        old = next((copy for copy in (self.shown, *self._waiting) if copy.series == series), None)
        if old and old.dim and old.epoch >= newest.epoch:
            return old
        copy = VectorCopy(series, len(self.shown.held), newest.epoch, len(newest.source))
        if old is self.shown:
            self._replace_shown(copy)
        else:
            others = [other for other in self._waiting if other is not old]
            self._waiting = sorted([*others, copy], key=lambda other: other.series)
            if old:
                self._release(old, copy)
        return copy

    def _drop(self, copy: VectorCopy, nodes: list[str]) -> None:
        if known := [row for node in nodes if (row := self._rows.row_of.get(node)) is not None]:
            rows = copy.drop(np.unique(known))
            self._tell(copy, self._rows.names(rows))
            self._rows.release(rows)

    def _release(self, old: VectorCopy, successor: VectorCopy) -> None:
        self._rows.release(old.rows[~successor.held[old.rows]])

    def _tell(self, copy: VectorCopy, changed: list[str]) -> None:
        if copy is self.shown:
            for follower in self.followers:
                follower.add(changed)
