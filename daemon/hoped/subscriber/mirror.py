"""The state that the output records add up to. One thread applies records; any thread reads."""

import logging
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hoped.model import records
from hoped.model.popularity import COUNT
from hoped.model.records import (
    AmbiguityRecord,
    EmbeddingRecord,
    Message,
    RadeRecord,
    RefreshRecord,
    RepresentativesRecord,
)
from hoped.subscriber.updates import PendingUpdates, Update
from hoped.vectors.store import VectorStore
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
# A free row waits behind this many others, so that a running query does not find another node in it.
_RESTING_ROWS = 4096


class Mirror:
    """Holds vectors of the newest epoch only. It is a `hoped.query.view.Nodes`.

    It ranks by the records' trend. A `trend` of 0 leaves that out, and any other is the one that they should have.
    """

    def __init__(self, trend: float | None = None) -> None:
        self._trend = trend
        self.changed = threading.Condition()
        self.version = self.epoch = self.nodes = 0
        self.last_refresh: RefreshRecord | None = None
        self.records_read = self.skipped = 0
        self._store = VectorStore(0)
        self._followers: weakref.WeakSet[PendingUpdates] = weakref.WeakSet()
        # A node keeps its row while any topic has a record of it, since the topics arrive in no common order.
        self._rows: dict[str, int] = {}
        self._ids: list[str | None] = []
        self._free: deque[int] = deque()
        self._has_vectors = np.zeros(0, bool)
        self._provisional = np.zeros(0, bool)
        self._versions = np.zeros(0, np.int64)
        self._ambiguity = np.zeros(0, np.float32)  # NaN where there is none
        self._rade: list[tuple[int, bytes] | None] = []
        self._splits: dict[int, tuple[list[str], list[str]]] = {}
        self._slot_tables: dict[str, RepresentativesRecord] = {}

    def apply(self, messages: Sequence[Message]) -> None:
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
            else:
                latest[topic][key] = record
        with self.changed:
            self._apply_embeddings(latest[records.EMBEDDINGS])
            tables = self._slot_tables | latest[records.REPRESENTATIVES]
            self._slot_tables = {key: table for key, table in tables.items() if table is not None}
            for node, record in latest[records.RADE].items():
                self._set_rade(node, record)
            for node, record in latest[records.AMBIGUITY].items():
                self._set_ambiguity(node, record)
            self.records_read += len(messages)
            self.changed.notify_all()

    def clear(self) -> None:
        with self.changed:
            for node in list(self._rows):
                self._set_rade(node, None)
                self._set_ambiguity(node, None)
            self._begin_epoch(0, dim=0)
            self.version, self.last_refresh, self._slot_tables = 0, None, {}
            self.changed.notify_all()

    def follow(self, existing: bool) -> PendingUpdates:
        with self.changed:
            changes = PendingUpdates(self.node_ids() if existing else ())
            self._followers.add(changes)
            return changes

    def take(self, changes: PendingUpdates, count: int) -> list[Update]:
        """Up to `count` of the oldest changes, each with the node's present state."""
        with self.changed:
            nodes, dropped = changes.pop(count)
            return [self._removal(node) for node in nodes] if dropped else self.look_up(nodes)

    def look_up(self, nodes: Sequence[str]) -> list[Update]:
        with self.changed:
            rows = [self._held(node) for node in nodes]
            vectors = zip(*self.vectors().read([row for row in rows if row is not None]), strict=True)
            return [
                self._removal(node)
                if row is None
                else Update(node, *next(vectors), int(self._versions[row]), self.epoch, bool(self._provisional[row]))
                for node, row in zip(nodes, rows, strict=True)
            ]

    def node_ids(self) -> list[str]:
        with self.changed:
            return [
                node
                for node, held in zip(self._ids, self._has_vectors.tolist(), strict=False)
                if held and node is not None
            ]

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
        return self._store.table

    def row(self, node: str) -> int | None:
        return self._held(node)

    def _held(self, node: str) -> int | None:
        row = self._rows.get(node)
        return row if row is not None and self._has_vectors[row] else None

    def rows(self, nodes: Sequence[str]) -> NDArray[np.int64]:
        return np.array([-1 if (row := self.row(node)) is None else row for node in nodes], np.int64)

    def ids(self, rows: Rows) -> list[str | None]:
        return [self._ids[row] if self._has_vectors[row] else None for row in rows]

    def occupied(self) -> NDArray[np.bool_]:
        return self._has_vectors[: len(self._ids)].copy()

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
            used = slice(len(self._ids))
            rows = np.flatnonzero((self._ambiguity[used] > 0) & self._has_vectors[used])
            scores = self._ambiguity[rows]
        top = np.argpartition(-scores, count)[:count] if len(rows) > count else np.arange(len(rows))
        return rows[top[np.argsort(-scores[top], kind="stable")]]

    def _note_refresh(self, record: RefreshRecord | None) -> None:
        if record and (self.last_refresh is None or record.version >= self.last_refresh.version):
            self.last_refresh = record
            self.version = max(self.version, record.version)

    def _apply_embeddings(self, latest: dict[str, EmbeddingRecord | None]) -> None:
        newest = max(filter(None, latest.values()), key=lambda record: record.epoch, default=None)
        if newest and (newest.epoch > self.epoch or not self.vectors().dim):
            self._begin_epoch(newest.epoch, len(newest.source))
        dim = self.vectors().dim
        current, gone = {}, []
        for node, record in latest.items():
            if record is None or record.epoch < self.epoch:
                if self._held(node) is not None:
                    gone.append(node)
            elif len(record.source) == len(record.target) == dim:
                current[node] = record
            else:
                self._skip(records.EMBEDDINGS, f"its vectors do not have the epoch's {dim} dimensions")
        if current:
            self._set_vectors(current)
        if gone:
            self._store.write([self._rows[node] for node in gone], *np.zeros((2, len(gone), dim), np.float32))
            self._drop_vectors(gone)
        for follower in self._followers:
            follower.add([*current, *gone])

    def _set_vectors(self, current: dict[str, EmbeddingRecord]) -> None:
        rows = np.array([self._claim(node) for node in current])
        source = np.array([record.source for record in current.values()], np.float32)
        target = np.array([record.target for record in current.values()], np.float32)
        popularity = np.array([record.popularity for record in current.values()], np.float64)
        if self._trend == 0:
            popularity[:, COUNT:] = 0
        self._store.write(rows, source, target, popularity)
        self._versions[rows] = [record.version for record in current.values()]
        self._provisional[rows] = [record.provisional for record in current.values()]
        self.nodes += len(rows) - int(np.count_nonzero(self._has_vectors[rows]))
        self._has_vectors[rows] = True
        self.version = max(self.version, int(self._versions[rows].max()))

    def _drop_vectors(self, nodes: list[str]) -> None:
        self.nodes -= len(nodes)
        for node in nodes:
            self._has_vectors[self._rows[node]] = False
            self._release(node)

    def _begin_epoch(self, epoch: int, dim: int) -> None:
        nodes = self.node_ids()
        self._drop_vectors(nodes)
        self._store, self.epoch = VectorStore(dim), epoch
        for follower in self._followers:
            follower.end_epoch(nodes)

    def _set_rade(self, node: str, record: RadeRecord | None) -> None:
        if record or node in self._rows:
            row = self._claim(node)
            self._rade[row] = (record.table, np.array(record.vector, np.float32).tobytes()) if record else None
            self._release(node)

    def _set_ambiguity(self, node: str, record: AmbiguityRecord | None) -> None:
        if record or node in self._rows:
            row = self._claim(node)
            self._ambiguity[row] = record.score if record else np.nan
            if record and record.split:
                self._splits[row] = record.split
            else:
                self._splits.pop(row, None)
            self._release(node)

    def _claim(self, node: str) -> int:
        if (row := self._rows.get(node)) is not None:
            return row
        row = self._free.popleft() if len(self._free) > _RESTING_ROWS else self._new_row()
        self._ids[row], self._ambiguity[row] = node, np.nan
        self._rows[node] = row
        return row

    def _new_row(self) -> int:
        row = len(self._ids)
        if row == len(self._has_vectors):
            columns: tuple[NDArray[Any], ...] = (self._has_vectors, self._provisional, self._versions, self._ambiguity)
            self._has_vectors, self._provisional, self._versions, self._ambiguity = (
                grown(column, row + 1) for column in columns
            )
        self._rade.append(None)
        self._ids.append(None)
        return row

    def _release(self, node: str) -> None:
        """Free the node's row if nothing is left in it."""
        row = self._rows[node]
        if not self._has_vectors[row] and self._rade[row] is None and np.isnan(self._ambiguity[row]):
            del self._rows[node]
            self._ids[row] = None
            self._free.append(row)

    def _removal(self, node: str) -> Update:
        return Update(node, None, None, self.version, self.epoch, False)

    def _skip(self, topic: str, reason: str) -> None:
        self.skipped += 1
        if self.skipped.bit_count() == 1:
            log.warning("skipped a record on the %s topic (%d so far): %s", topic, self.skipped, reason)
