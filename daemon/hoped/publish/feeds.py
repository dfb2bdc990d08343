"""The three topics that hold a record for each node: when each sends a node again, and its records."""

import zlib
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from hoped.engine.results import Analysed, Factorisation, LiveNodes, NodeVectors, Split
from hoped.model import records
from hoped.model.records import AmbiguityRecord, EmbeddingRecord, RadeRecord, RecentEdges
from hoped.publish.current import CurrentVectors
from hoped.publish.feed import Feed, Tags, Writer
from hoped.publish.ledger import ABSENT, HELD
from hoped.publish.nodes import OutputNodes
from hoped.publish.slot_tables import SlotTables
from hoped.settings import Settings
from hoped.vectors.movement import CLASHING_SHARE, clash, moved
from hoped_solver.arrays import Flags, Floats, Rows, Vectors, mapped, norms

RADE_THRESHOLD = 0.046
AMBIGUITY_THRESHOLD, AMBIGUITY_FLOOR = 0.046, 1.0
MOST_ANCHORS = 100_000
_MEASURED_AT_ONCE = 1 << 14
_SAMPLED = 2048  # rows that tell whether a refresh clashes with what was sent
_EPOCH_BITS = 2**32 - 1
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, 9, dtype=np.uint64)


class EmbeddingFeed(Feed):
    """The tag has the epoch in its low half, and a hash of the node's popularity above that."""

    topic = records.EMBEDDINGS

    def __init__(self, nodes: OutputNodes, settings: Settings) -> None:
        super().__init__(nodes, 2 * settings.dim)
        self.top_epoch = self.top_series = 0  # of what was read back
        self._dim, self._series = settings.dim, 0
        self._newest: CurrentVectors | None = None
        self._sending: CurrentVectors | None = None

    @property
    def holds_back(self) -> bool:
        """Whether it still sends the vectors of an earlier refresh."""
        return self._sending is not self._newest

    @property
    def newest_starts_epoch(self) -> bool:
        return bool(self._newest and self._sending and self._newest.epoch != self._sending.epoch)

    def take_refresh(self, vectors: Factorisation, version: int, epoch: int) -> None:
        """These vectors are held back until `send_newest`."""
        self._newest = CurrentVectors(vectors, self._nodes.engine_rows.copy(), version, epoch)
        self.take_folded(vectors.folded_last)

    def send_newest(self, series: int) -> None:
        self._sending, self._series = self._newest, series

    def take_folded(self, folded: LiveNodes) -> Rows:
        assert self._newest
        rows = self._nodes.add(folded.ids)
        self._newest.overlay(rows, np.hstack((folded.source, folded.target)), folded.popularity)
        return rows

    def newest_clashes(self, rows: Rows) -> bool:
        """Whether the newest vectors of these rows, sent in part, would leave readers with a poor mixture."""
        newest, ledger = self._newest, self.ledger
        assert newest
        rows = rows[self._nodes.in_graph[rows]]
        rows = rows[:: len(rows) // _SAMPLED + 1]
        rows = rows[newest.known(rows)]
        ledger.reserve(len(self._nodes))
        held = rows[(ledger.state[rows] != ABSENT) & (ledger.tags[rows] & _EPOCH_BITS == newest.epoch)]
        if len(rows) - len(held) > CLASHING_SHARE * len(rows):
            return True
        current, sent = np.hsplit(newest.values(held), 2), np.hsplit(ledger.values(held), 2)
        return any(map(clash, current, sent, newest.typical_norms, strict=True))

    def drop(self, rows: Rows) -> None:
        for vectors in filter(None, {self._sending, self._newest}):
            vectors.drop(rows)

    def keep(self, rows: Rows) -> None:
        super().keep(rows)
        for vectors in filter(None, {self._sending, self._newest}):
            vectors.keep(rows)

    def anchors(self, epoch: int) -> NodeVectors:
        """The longest vectors that readers hold in this epoch. They decide a rotation, and cost little to keep."""
        ledger = self.ledger
        rows = np.flatnonzero((ledger.state == HELD) & (ledger.tags & _EPOCH_BITS == epoch))
        if len(rows) > MOST_ANCHORS:
            parts = np.array_split(rows, len(rows) // _MEASURED_AT_ONCE + 1)
            lengths = np.concatenate([norms(ledger.values(part)) for part in parts])
            rows = rows[np.argpartition(-lengths, MOST_ANCHORS)[:MOST_ANCHORS]]
        return NodeVectors(self._nodes.ids.texts(rows), *np.hsplit(ledger.values(rows), 2))

    def _known(self, rows: Rows) -> Flags:
        return self._sending.known(rows) if self._sending else np.zeros(len(rows), np.bool_)

    def _current(self, rows: Rows) -> tuple[Vectors, Tags]:
        assert self._sending
        return self._sending.values(rows), _embedding_tags(self._sending.epoch, self._sending.popularity(rows))

    def _moved(self, values: Vectors, tags: Tags, sent: Vectors, sent_tags: Tags) -> Flags:
        assert self._sending
        typical = np.tile(self._sending.typical_norms, len(values))
        sides = moved(values.reshape(-1, self._dim), sent.reshape(-1, self._dim), typical)
        due: Flags = sides[0::2] | sides[1::2] | (tags != sent_tags)
        return due

    def _writer(self, rows: Rows) -> Writer:
        assert self._sending
        dim, version, epoch, series = self._dim, self._sending.version, self._sending.epoch, self._series
        provisional, popularity = self._sending.provisional(rows).tolist(), self._sending.popularity(rows).tolist()

        def record(node: str, index: int, both: list[float]) -> EmbeddingRecord:
            in_degree, *recent = popularity[index]
            trend = RecentEdges(*recent) if recent[0] else None
            return EmbeddingRecord(
                node, both[:dim], both[dim:], version, epoch, provisional[index], int(in_degree), trend, series
            )

        return record

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=EmbeddingRecord)
        self.top_epoch, self.top_series = max(self.top_epoch, record.epoch), max(self.top_series, record.series)
        return record.source + record.target, _embedding_tag(record), record.version


class _AnalysisFeed(Feed):
    def __init__(self, nodes: OutputNodes, width: int) -> None:
        super().__init__(nodes, width)
        self._version = 0
        self._engine_rows: Rows = np.zeros(0, np.int32)  # each node's at the time of the analysis, or -1
        self._analysed_rows: Rows = np.zeros(0, np.int32)

    def drop(self, rows: Rows) -> None:
        self._engine_rows[rows[rows < len(self._engine_rows)]] = -1

    def keep(self, rows: Rows) -> None:
        super().keep(rows)
        self._engine_rows = mapped(self._engine_rows, rows)

    def _take_analysis(self, analysed: Analysed) -> None:
        self._version, self._analysed_rows = analysed.version, analysed.rows
        self._engine_rows = self._nodes.engine_rows.copy()

    def _known(self, rows: Rows) -> Flags:
        return self._result_rows(rows) >= 0

    def _result_rows(self, rows: Rows) -> Rows:
        """Where each node lies in the arrays of the analysis, or -1."""
        return mapped(self._analysed_rows, mapped(self._engine_rows, rows))


class RadeFeed(_AnalysisFeed):
    """The tag is the slot table."""

    topic = records.RADE

    def __init__(self, nodes: OutputNodes, settings: Settings, tables: SlotTables) -> None:
        super().__init__(nodes, settings.rade_dim if settings.rade else 0)
        self._tables = tables
        self._vectors = np.zeros((0, self.ledger.width), np.float32)

    def take_analysis(self, analysed: Analysed) -> None:
        if analysed.rade is not None:
            self._take_analysis(analysed)
            self._vectors = analysed.rade
            self._tables.take_newest(analysed.slot_table, analysed.representatives)

    def tables_in_use(self) -> set[int]:
        return set(np.unique(self.ledger.tags[self.ledger.state != ABSENT]).tolist())

    def _current(self, rows: Rows) -> tuple[Vectors, Tags]:
        return self._vectors[self._result_rows(rows)], np.full(len(rows), self._tables.newest)

    def _moved(self, values: Vectors, tags: Tags, sent: Vectors, sent_tags: Tags) -> Flags:
        due: Flags = norms(values - sent) > RADE_THRESHOLD
        for table in np.unique(sent_tags[sent_tags != tags]).tolist():
            # Under an older table, a slot with another representative must be near zero in both vectors.
            slots, rows = self._tables.changed_since(table), np.flatnonzero(sent_tags == table)
            if slots is None:
                due[rows] = True
            else:
                gap = values[rows] - sent[rows]
                gap[:, slots] = np.hypot(values[rows][:, slots], sent[rows][:, slots])
                due[rows] = norms(gap) > RADE_THRESHOLD
        return due

    def _writer(self, rows: Rows) -> Writer:
        version, table = self._version, self._tables.newest
        return lambda node, _, vector: RadeRecord(node, vector, version, table)

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=RadeRecord)
        return record.vector, record.table, record.version


class AmbiguityFeed(_AnalysisFeed):
    """The tag stands for the nodes that the split names, and is 0 without one."""

    topic = records.AMBIGUITY

    def __init__(self, nodes: OutputNodes, settings: Settings) -> None:
        super().__init__(nodes, int(settings.ambiguity))
        self._scores = np.zeros(0, np.float32)
        self._all_splits: Mapping[int, Split] = {}
        self._withdraws = False

    def take_analysis(self, analysed: Analysed) -> None:
        if analysed.ambiguity is not None:
            self._take_analysis(analysed)
            self._scores, self._all_splits, self._withdraws = analysed.ambiguity, analysed.splits, False

    def withdraw_old_splits(self, version: int) -> None:
        """An earlier run's splits may name an erased node. With no analysis to replace them, only their scores stay."""
        if not len(self._scores):
            self._version, self._withdraws = version, True

    def _known(self, rows: Rows) -> Flags:
        if not self._withdraws:
            return super()._known(rows)
        has_split: Flags = (self.ledger.state[rows] != ABSENT) & (self.ledger.tags[rows] != 0)
        return has_split

    def _splits(self, rows: Rows) -> dict[int, Split]:
        """By position in `rows`."""
        found = self._result_rows(rows)
        indices = np.flatnonzero(np.isin(found, list(self._all_splits))).tolist()
        groups = {index: self._all_splits[found[index]] for index in indices}
        return {index: (self._present(first), self._present(second)) for index, (first, second) in groups.items()}

    def _present(self, group: list[str]) -> list[str]:
        return list(filter(None, self._nodes.without_gone(group)))

    def _current(self, rows: Rows) -> tuple[Vectors, Tags]:
        tags = np.zeros(len(rows), np.int64)
        if self._withdraws:
            return self.ledger.values(rows), tags
        for index, split in self._splits(rows).items():
            tags[index] = _split_tag(split)
        return self._scores[self._result_rows(rows), None], tags

    def _moved(self, values: Vectors, tags: Tags, sent: Vectors, sent_tags: Tags) -> Flags:
        allowed = AMBIGUITY_THRESHOLD * np.maximum(values[:, 0], AMBIGUITY_FLOOR)
        due: Flags = (np.abs(values - sent)[:, 0] > allowed) | (tags != sent_tags)
        return due

    def _writer(self, rows: Rows) -> Writer:
        version, splits = self._version, self._splits(rows)
        return lambda node, index, score: AmbiguityRecord(node, score[0], version, splits.get(index))

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=AmbiguityRecord)
        return [record.score], _split_tag(record.split) if record.split else 0, record.version


def _embedding_tags(epoch: int, popularity: Floats) -> Tags:
    # Each half of each float has an odd multiplier, so that a change in any bit reaches the top of the sum.
    hashes = (popularity + 0.0).view(np.uint32) @ _MULTIPLIERS
    tags: Tags = (hashes >> np.uint64(33) << np.uint64(32)).view(np.int64) | epoch & _EPOCH_BITS
    return tags


def _embedding_tag(record: EmbeddingRecord) -> int:
    return int(_embedding_tags(record.epoch, np.array([record.popularity], np.float64))[0])


def _split_tag(split: Split) -> int:
    return 1 + zlib.crc32(msgspec.json.encode(sorted(split[0] + split[1])))
