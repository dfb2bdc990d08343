"""The state that the output records add up to. One thread applies records; any thread reads."""

import logging
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hoped.model import records
from hoped.model.node_kinds import NodeKinds
from hoped.model.records import (
    AmbiguityRecord,
    EmbeddingRecord,
    Message,
    RadeRecord,
    RefreshRecord,
    RepresentativesRecord,
)
from hoped.subscriber.node_rows import NodeRows
from hoped.subscriber.staging import Staging
from hoped.subscriber.updates import PendingUpdates, Update
from hoped.subscriber.vector_copy import Series, VectorCopy, series_of
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Rows, Vectors, grown

log = logging.getLogger(__name__)

_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    records.EMBEDDINGS: msgspec.json.Decoder(EmbeddingRecord),
    records.RADE: msgspec.json.Decoder(RadeRecord),
    records.REPRESENTATIVES: msgspec.json.Decoder(RepresentativesRecord),
    records.AMBIGUITY: msgspec.json.Decoder(AmbiguityRecord),
    records.REFRESHES: msgspec.json.Decoder(RefreshRecord),
}
_RESTING_ROWS = 4096


class Mirror:
    """Shows the vectors of one series, and holds later ones back until `confirm`. It is a `hoped.query.view.Nodes`.

    It ranks by the records' trend. A `trend` of 0 leaves that out, and any other is the one that they should have.
    """

    def __init__(self, trend: float | None = None) -> None:
        self._trend = trend
        self.changed = threading.Condition()
        self.last_refresh: RefreshRecord | None = None  # of the shown vectors
        self.records_read = self.skipped = 0
        self._announced: RefreshRecord | None = None  # the newest
        self._rows = NodeRows(_RESTING_ROWS, self._is_in_use, self._add_row)
        self._staging = Staging(self._rows, self.changed, trend != 0, partial(self._skip, records.EMBEDDINGS))
        self._ambiguity = np.zeros(0, np.float32)  # NaN where there is none
        self._rade: list[tuple[int, bytes] | None] = []
        self._splits: dict[int, tuple[list[str], list[str]]] = {}
        self._slot_tables: dict[str, RepresentativesRecord] = {}

    @property
    def whole(self) -> bool:
        return self._staging.whole

    @property
    def series(self) -> Series:
        return self._shown.series

    @property
    def nodes(self) -> int:
        return self._shown.nodes

    @property
    def epoch(self) -> int:
        return self._shown.epoch

    @property
    def version(self) -> int:
        return max(self._shown.version, refresh.version if (refresh := self.last_refresh) else 0)

    @property
    def arriving(self) -> list[VectorCopy]:
        """The series of which only a part is known to have come, oldest first."""
        return self._staging.arriving

    @property
    def unconfirmed(self) -> RefreshRecord | None:
        """A refresh record that would make a difference if it were passed to `confirm`."""
        if (record := self._announced) is None:
            return None
        completes = any(copy.series <= series_of(record) for copy in self.arriving)
        is_empty = not (self.whole or self.arriving or record.nodes)
        return record if completes or is_empty or record is not self.last_refresh else None

    def apply(self, messages: Sequence[Message], current: bool = False) -> None:
        """`current` says that the messages were read soon after they were written."""
        vectors: list[tuple[str, EmbeddingRecord | None]] = []
        latest: dict[str, dict[str, Any]] = {topic: {} for topic in _DECODERS}
        for topic, key, value in messages:
            try:
                record = None if value is None else _DECODERS[topic].decode(value)
            except (ValueError, RecursionError) as error:
                self._skip(topic, str(error))
                continue
            if topic == records.REFRESHES:
                self._note_refresh(record)
            elif key is None:
                self._skip(topic, "it has no key")
            elif topic == records.EMBEDDINGS:
                vectors.append((key, record))
            else:
                latest[topic][key] = record
        with self.changed:
            self._staging.apply(vectors, current)
            tables = self._slot_tables | latest[records.REPRESENTATIVES]
            self._slot_tables = {key: table for key, table in tables.items() if table is not None}
            for node, record in latest[records.RADE].items():
                self._set_rade(node, record)
            for node, record in latest[records.AMBIGUITY].items():
                self._set_ambiguity(node, record)
            self.records_read += len(messages)
            self.changed.notify_all()

    def confirm(self, record: RefreshRecord | None) -> None:
        """All that was published before `record` has been applied. With None, take all that has come for whole."""
        if arriving := self.arriving:
            self._staging.complete(series_of(record) if record else arriving[-1].series)
        elif record and not record.nodes:
            self._staging.complete(self.series)
        with self.changed:
            self.last_refresh = record
            self._note_refresh(self._announced)
            self.changed.notify_all()

    def clear(self) -> None:
        with self.changed:
            self._staging.clear()
            for node in list(self._rows.row_of):
                self._set_rade(node, None)
                self._set_ambiguity(node, None)
            self.last_refresh = self._announced = None
            self._slot_tables = {}
            self.changed.notify_all()

    def is_held_back(self, node: str) -> bool:
        return (row := self._rows.row_of.get(node)) is not None and self._staging.holds_back(row)

    def follow(self, existing: bool) -> PendingUpdates:
        with self.changed:
            changes = PendingUpdates(self.node_ids() if existing else ())
            self._staging.followers.add(changes)
            return changes

    def take(self, changes: PendingUpdates, count: int) -> list[Update]:
        """Up to `count` of the oldest changes, each with the node's present state."""
        with self.changed:
            nodes, dropped = changes.pop(count)
            return [self._removal(node) for node in nodes] if dropped else self.look_up(nodes)

    def look_up(self, nodes: Sequence[str]) -> list[Update]:
        with self.changed:
            shown, rows = self._shown, [self._held(node) for node in nodes]
            vectors = zip(*self.vectors().read([row for row in rows if row is not None]), strict=True)
            return [
                self._removal(node)
                if row is None
                else Update(node, *next(vectors), int(shown.versions[row]), shown.epoch, bool(shown.provisional[row]))
                for node, row in zip(nodes, rows, strict=True)
            ]

    def node_ids(self) -> list[str]:
        with self.changed:
            return self._rows.names(self._shown.rows)

    @property
    def trend_problem(self) -> str | None:
        refresh = self.last_refresh
        if not (self._trend and refresh) or refresh.trend == self._trend:
            return None
        published = f"a trend of {refresh.trend:.10g}s" if refresh.trend else "no trend"
        return (
            f"a trend of {self._trend:.10g}s was asked for, but the daemon publishes {published}. "
            "Give the daemon that --trend, or leave it out here to rank as the daemon does"
        )

    def vectors(self) -> VectorTable:
        return self._shown.table

    def row(self, node: str) -> int | None:
        return self._held(node)

    def _held(self, node: str) -> int | None:
        row = self._rows.row_of.get(node)
        return row if row is not None and self._shown.held[row] else None

    def rows(self, nodes: Sequence[str]) -> NDArray[np.int64]:
        return np.array([-1 if (row := self._held(node)) is None else row for node in nodes], np.int64)

    def ids(self, rows: Rows) -> list[str | None]:
        return [self._rows.ids[row] if self._shown.held[row] else None for row in rows]

    def occupied(self, rows: Rows | None = None) -> NDArray[np.bool_]:
        return self._shown.held[: len(self._rows.ids)].copy() if rows is None else self._shown.held[rows]

    def kinds(self) -> NodeKinds:
        return self._rows.kinds

    def out_neighbours(self, row: int) -> None:
        return None

    def rade(self, row: int) -> tuple[Vectors, list[str | None]] | None:
        if (held := self._rade[row]) is None or (table := self._slot_tables.get(str(held[0]))) is None:
            return None
        vector = np.frombuffer(held[1], np.float32)
        return (vector, table.representatives) if len(vector) == len(table.representatives) else None

    def leading_representatives(self, rows: Rows) -> list[str | None]:
        return [rade[1][rade[0].argmax()] if rade and rade[0].any() else None for rade in map(self.rade, rows)]

    def representatives(self) -> list[str | None]:
        newest = max(self._slot_tables.values(), key=lambda record: record.table, default=None)
        return list(newest.representatives) if newest else []

    def ambiguity(self, row: int) -> float | None:
        return None if np.isnan(score := self._ambiguity[row]) else float(str(score))

    def split(self, row: int) -> tuple[list[str], list[str]] | None:
        return self._splits.get(row)

    def most_ambiguous(self, count: int) -> NDArray[np.integer]:
        with self.changed:
            used = slice(len(self._rows.ids))
            rows = np.flatnonzero((self._ambiguity[used] > 0) & self._shown.held[used])
            scores = self._ambiguity[rows]
        top = np.argpartition(-scores, count)[:count] if len(rows) > count else np.arange(len(rows))
        return rows[top[np.argsort(-scores[top], kind="stable")]]

    @property
    def _shown(self) -> VectorCopy:
        return self._staging.shown

    def _note_refresh(self, record: RefreshRecord | None) -> None:
        if record and (self._announced is None or record.version >= self._announced.version):
            self._announced = record
            if not self.whole or series_of(record) <= self._shown.series:
                self.last_refresh = record

    def _set_rade(self, node: str, record: RadeRecord | None) -> None:
        if record or node in self._rows.row_of:
            row = self._rows.claim(node)
            self._rade[row] = (record.table, np.array(record.vector, np.float32).tobytes()) if record else None
            if not record:
                self._rows.release([row])

    def _set_ambiguity(self, node: str, record: AmbiguityRecord | None) -> None:
        if record or node in self._rows.row_of:
            row = self._rows.claim(node)
            self._ambiguity[row] = record.score if record else np.nan
            if record and record.split:
                self._splits[row] = record.split
            else:
                self._splits.pop(row, None)
            if not record:
                self._rows.release([row])

    def _add_row(self, row: int) -> None:
        if row == len(self._ambiguity):
            self._ambiguity = grown(self._ambiguity, row + 1)
            self._staging.reserve(len(self._ambiguity))
        self._ambiguity[row] = np.nan
        self._rade.append(None)

    def _is_in_use(self, row: int) -> bool:
        has_vectors = self._shown.held[row] or self._staging.holds_back(row)
        return has_vectors or self._rade[row] is not None or not np.isnan(self._ambiguity[row])

    def _removal(self, node: str) -> Update:
        return Update(node, None, None, self.version, self.epoch, False)

    def _skip(self, topic: str, reason: str) -> None:
        self.skipped += 1
        if self.skipped.bit_count() == 1:
            log.warning("skipped a record on the %s topic (%d so far): %s", topic, self.skipped, reason)
