"""The three topics that hold a record for each node: what is due on each, and how it is written and read."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hoped import records
from hoped.engine import Engine
from hoped.graph.ids import Rows
from hoped.publish.ledger import ABSENT, DOUBTFUL, HELD, Ledger
from hoped.publish.slot_tables import SlotTables
from hoped.records import AmbiguityRecord, EmbeddingRecord, Message, RadeRecord, as_decimals
from hoped_solver.movement import moved, norms

Values = NDArray[np.float32]
Tags = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Makes a record from an id, its position in the parcel, and its values.
Writer = Callable[[str, int, list[float]], msgspec.Struct]

RADE_THRESHOLD = 0.046
AMBIGUITY_THRESHOLD, AMBIGUITY_FLOOR = 0.046, 1.0
LONGEST_GROUP = 100


@dataclass
class Parcel:
    """Records that were picked under the engine's lock, to be encoded and sent outside it."""

    feed: "Feed"
    gone: Rows
    rows: Rows
    ids: list[str]  # of `gone`, then of `rows`
    values: Values
    tags: Tags
    writer: Writer

    def __len__(self) -> int:
        return len(self.ids)

    def messages(self) -> Iterator[Message]:
        topic, split = self.feed.topic, len(self.gone)
        for node in self.ids[:split]:
            yield Message(topic, node, None)
        for index, (node, values) in enumerate(zip(self.ids[split:], as_decimals(self.values), strict=True)):
            yield Message(topic, node, msgspec.json.encode(self.writer(node, index, values)))

    def settle(self) -> None:
        self.feed.ledger.state[self.gone] = ABSENT
        self.feed.ledger.hold(self.rows, self.values, self.tags)


class Feed(ABC):
    """A feed that is switched off has a width of 0, and only takes its old records off the topic."""

    topic: ClassVar[str]

    def __init__(self, engine: Engine, width: int) -> None:
        self.engine = engine
        self.ledger = Ledger(width)
        self.top_version = 0  # of what was read back

    def due(self, rows: Rows) -> Rows:
        """Those of `rows` whose record on the topic is missing, too far off, or of a node that is gone."""
        due, present = self._sort(rows)
        state = self.ledger.state[rows]
        due |= present & (state != HELD)
        if len(held := np.flatnonzero(present & (state == HELD))):
            values, tags = self._current(rows[held])
            due[held] = self._moved(values, tags, self.ledger.values(rows[held]), self.ledger.tags[rows[held]])
        return rows[due]

    def pack(self, rows: Rows, only_tombstones: bool = False) -> Parcel | None:
        """Take the present records of `rows` for sending."""
        is_gone, present = self._sort(rows)
        gone, rows = rows[is_gone], rows[present & (not only_tombstones)]
        if not len(taken := np.concatenate((gone, rows))):
            return None
        self.ledger.state[taken] = DOUBTFUL
        ids = self.engine.graph.ids.texts(taken).to_pylist()
        if not len(rows):
            nothing = np.zeros((0, self.ledger.width), np.float32), np.zeros(0, np.int64)
            return Parcel(self, gone, rows, ids, *nothing, lambda *_: msgspec.Struct())
        values, tags = self._current(rows)
        return Parcel(self, gone, rows, ids, values, tags, self._writer(rows))

    def read_back(self, latest: dict[str, bytes | None]) -> None:
        """Enter the topic's own records. One that cannot be used is doubtful, and so is sent again or removed."""
        rows = self.engine.graph.rows_for(list(latest))
        self.ledger.reserve(self.engine.graph.rows)
        self.ledger.state[rows] = [ABSENT if value is None else DOUBTFUL for value in latest.values()]
        entries = zip(rows.tolist(), map(self.read, latest.values()), strict=True)
        usable = [(row, *entry) for row, entry in entries if entry and len(entry[0]) == self.ledger.width]
        if usable:
            held, matrix, tags = zip(*usable, strict=True)
            self.ledger.hold(np.array(held), np.array(matrix, np.float32), np.array(tags, np.int64))

    def read(self, value: bytes | None) -> tuple[Sequence[float], int] | None:
        """The values and the tag of one of the topic's records. Its version is noted."""
        try:
            values, tag, version = self._decode(value or b"")
        except ValueError:
            return None
        self.top_version = max(self.top_version, version)
        return values, tag

    def _sort(self, rows: Rows) -> tuple[Flags, Flags]:
        """Which rows need a tombstone, and which have a value."""
        self.ledger.reserve(self.engine.graph.rows)
        wanted = self.engine.graph.occupied(rows) & (self.ledger.width > 0)
        return ~wanted & (self.ledger.state[rows] != ABSENT), wanted & self._known(rows)

    def _known(self, rows: Rows) -> Flags:
        analysis = self.engine.analysis
        return analysis.known(rows) if analysis else np.zeros(len(rows), np.bool_)

    @abstractmethod
    def _current(self, rows: Rows) -> tuple[Values, Tags]: ...

    @abstractmethod
    def _moved(self, values: Values, tags: Tags, sent: Values, sent_tags: Tags) -> Flags: ...

    @abstractmethod
    def _writer(self, rows: Rows) -> Writer: ...

    @abstractmethod
    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        """A record's values, tag and version."""


class EmbeddingFeed(Feed):
    """The tag is the epoch."""

    topic = records.EMBEDDINGS

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, 2 * engine.settings.dim)
        self.top_epoch = 0  # of what was read back

    def coordinates(self) -> tuple[Values, Values]:
        ledger, rows = self.ledger, slice(self.engine.graph.rows)
        values = ledger.values(rows)
        values[(ledger.state[: len(values)] != HELD) | (ledger.tags[: len(values)] != self.engine.state.epoch)] = 0
        source, target = np.hsplit(values, 2)
        return source, target

    def _known(self, rows: Rows) -> Flags:
        return self.engine.live.known(rows) if self.engine.live else np.zeros(len(rows), np.bool_)

    def _current(self, rows: Rows) -> tuple[Values, Tags]:
        return np.hstack(self.engine.table.read(rows)), np.full(len(rows), self.engine.state.epoch)

    def _moved(self, values: Values, tags: Tags, sent: Values, sent_tags: Tags) -> Flags:
        assert self.engine.live
        dim = self.engine.settings.dim
        sides = moved(values.reshape(-1, dim), sent.reshape(-1, dim), self.engine.live.typical_norm)
        due: Flags = sides[0::2] | sides[1::2] | (tags != sent_tags)
        return due

    def _writer(self, rows: Rows) -> Writer:
        assert self.engine.live
        dim, version, epoch = self.engine.settings.dim, self.engine.state.version, self.engine.state.epoch
        provisional = self.engine.live.provisional(rows).tolist()
        return lambda node, index, both: EmbeddingRecord(
            node, both[:dim], both[dim:], version, epoch, provisional[index]
        )

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=EmbeddingRecord)
        self.top_epoch = max(self.top_epoch, record.epoch)
        return record.source + record.target, record.epoch, record.version


class RadeFeed(Feed):
    """The tag is the slot table."""

    topic = records.RADE

    def __init__(self, engine: Engine, tables: SlotTables) -> None:
        super().__init__(engine, engine.settings.rade_dim if engine.settings.rade else 0)
        self._tables = tables

    def tables_in_use(self) -> set[int]:
        return set(np.unique(self.ledger.tags[self.ledger.state != ABSENT]).tolist())

    def _current(self, rows: Rows) -> tuple[Values, Tags]:
        assert self.engine.analysis and self.engine.analysis.rade
        return self.engine.analysis.rade.vectors[rows], np.full(len(rows), self.engine.state.slot_table)

    def _moved(self, values: Values, tags: Tags, sent: Values, sent_tags: Tags) -> Flags:
        due: Flags = norms(values - sent) > RADE_THRESHOLD
        for table in np.unique(sent_tags[sent_tags != tags]).tolist():
            # Under an older table, a slot that has changed hands must count for next to nothing on both sides.
            slots, rows = self._tables.changed_since(table), np.flatnonzero(sent_tags == table)
            if slots is None:
                due[rows] = True
            else:
                gap = values[rows] - sent[rows]
                gap[:, slots] = np.hypot(values[rows][:, slots], sent[rows][:, slots])
                due[rows] = norms(gap) > RADE_THRESHOLD
        return due

    def _writer(self, rows: Rows) -> Writer:
        assert self.engine.analysis
        version, table = self.engine.analysis.version, self.engine.state.slot_table
        return lambda node, _, vector: RadeRecord(node, vector, version, table)

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=RadeRecord)
        return record.vector, record.table, record.version


class AmbiguityFeed(Feed):
    """The tag stands for the nodes that the split names, and is 0 without one."""

    topic = records.AMBIGUITY

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, int(engine.settings.ambiguity))

    def _splits(self, rows: Rows) -> dict[int, tuple[list[str], list[str]]]:
        """By position in `rows`."""
        assert self.engine.analysis
        splits = self.engine.analysis.splits
        indices = np.flatnonzero(np.isin(rows, list(splits))).tolist()
        groups = {index: splits[rows[index]] for index in indices}
        return {index: (self._named(first), self._named(second)) for index, (first, second) in groups.items()}

    def _named(self, group: Rows) -> list[str]:
        return list(filter(None, self.engine.graph.names(group[:LONGEST_GROUP])))

    def _current(self, rows: Rows) -> tuple[Values, Tags]:
        assert self.engine.analysis and self.engine.analysis.ambiguity
        tags = np.zeros(len(rows), np.int64)
        for index, split in self._splits(rows).items():
            tags[index] = _split_tag(split)
        return self.engine.analysis.ambiguity.scores[rows, None], tags

    def _moved(self, values: Values, tags: Tags, sent: Values, sent_tags: Tags) -> Flags:
        allowed = AMBIGUITY_THRESHOLD * np.maximum(values[:, 0], AMBIGUITY_FLOOR)
        due: Flags = (np.abs(values - sent)[:, 0] > allowed) | (tags != sent_tags)
        return due

    def _writer(self, rows: Rows) -> Writer:
        assert self.engine.analysis
        version, splits = self.engine.analysis.version, self._splits(rows)
        return lambda node, index, score: AmbiguityRecord(node, score[0], version, splits.get(index))

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=AmbiguityRecord)
        return [record.score], _split_tag(record.split) if record.split else 0, record.version


def _split_tag(split: tuple[list[str], list[str]]) -> int:
    return 1 + zlib.crc32(msgspec.json.encode(sorted(split[0] + split[1])))
