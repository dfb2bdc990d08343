"""The three topics that hold a record for each node: when each sends a node again, and its records."""

import zlib
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from hoped.engine.results import Analysed, Factorisation, LiveNodes, NodeVectors, Split
from hoped.model import records
from hoped.model.popularity import no_popularity
from hoped.model.records import AmbiguityRecord, EmbeddingRecord, RadeRecord, RecentEdges
from hoped.publish.feed import Feed, Tags, Writer
from hoped.publish.ledger import ABSENT, HELD
from hoped.publish.nodes import OutputNodes
from hoped.publish.slot_tables import SlotTables
from hoped.settings import Settings
from hoped.vectors.movement import moved
from hoped_solver.arrays import Flags, Floats, RowOverlay, Rows, Vectors, grown, mapped, norms

RADE_THRESHOLD = 0.046
AMBIGUITY_THRESHOLD, AMBIGUITY_FLOOR = 0.046, 1.0
MOST_ANCHORS = 100_000
_MEASURED_AT_ONCE = 1 << 14
_EPOCH_BITS = 2**32 - 1
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, 9, dtype=np.uint64)


class EmbeddingFeed(Feed):
    """The tag has the epoch in its low half, and a hash of the node's popularity above that."""

    topic = records.EMBEDDINGS

    def __init__(self, nodes: OutputNodes, settings: Settings) -> None:
        super().__init__(nodes, 2 * settings.dim)
        self.top_epoch = 0  # of what was read back
        self._dim, self._epoch = settings.dim, 0
        self._refreshed: Factorisation | None = None
        self._provisional = RowOverlay(2 * self._dim)
        self._provisional_popularity = no_popularity(1)  # by the same slots

    def take_refresh(self, vectors: Factorisation, version: int, epoch: int) -> None:
        self._take_result(version)
        self._refreshed, self._epoch, self._provisional = vectors, epoch, RowOverlay(2 * self._dim)
        self.take_folded(vectors.folded_last)

    def take_folded(self, folded: LiveNodes) -> Rows:
        rows = self._nodes.add(folded.ids)
        self._overlay(rows, np.hstack((folded.source, folded.target)), folded.popularity)
        return rows

    def drop(self, rows: Rows) -> None:
        super().drop(rows)
        self._provisional.slot_of[rows[rows < len(self._provisional.slot_of)]] = 0

    def keep(self, rows: Rows) -> None:
        super().keep(rows)
        old, self._provisional = self._provisional, RowOverlay(2 * self._dim)
        slots = old.slots(rows)
        kept = slots[slots > 0]
        self._overlay(np.flatnonzero(slots), old.values[kept], self._provisional_popularity[kept])

    def anchors(self, epoch: int) -> NodeVectors:
        """The longest vectors that readers hold in this epoch. They decide a rotation, and cost little to keep."""
        ledger = self.ledger
        rows = np.flatnonzero((ledger.state == HELD) & (ledger.tags & _EPOCH_BITS == epoch))
        if len(rows) > MOST_ANCHORS:
            parts = np.array_split(rows, len(rows) // _MEASURED_AT_ONCE + 1)
            lengths = np.concatenate([norms(ledger.values(part)) for part in parts])
            rows = rows[np.argpartition(-lengths, MOST_ANCHORS)[:MOST_ANCHORS]]
        return NodeVectors(self._nodes.ids.texts(rows), *np.hsplit(ledger.values(rows), 2))

    def _overlay(self, rows: Rows, values: Vectors, popularity: Floats) -> None:
        slots = self._provisional.claim(rows)
        self._provisional_popularity = grown(self._provisional_popularity, self._provisional.used)
        self._provisional.values[slots], self._provisional_popularity[slots] = values, popularity

    def _result_rows(self, rows: Rows) -> Rows:
        found = mapped(self._engine_rows, rows)
        if refreshed := self._refreshed:
            solved = (found >= 0) & (found < len(refreshed.solved))
            solved[solved] = refreshed.solved[found[solved]]
            found[~solved] = -1
        return found

    def _known(self, rows: Rows) -> Flags:
        known: Flags = super()._known(rows) | np.logical_or(*self._folded_slots(rows))
        return known

    def _folded_slots(self, rows: Rows) -> tuple[Rows, Rows]:
        """Each node's slot among the vectors that were folded after the refresh, and among those folded during it."""
        found = mapped(self._engine_rows, rows)
        during = mapped(self._refreshed.folded.slot_of, found).clip(0) if self._refreshed else np.zeros_like(found)
        return self._provisional.slots(rows), during

    def _current(self, rows: Rows) -> tuple[Vectors, Tags]:
        refreshed = self._refreshed
        assert refreshed
        after, during = self._folded_slots(rows)
        values = self._provisional.values[after]
        older, solved = np.flatnonzero((after == 0) & (during > 0)), np.flatnonzero(after + during == 0)
        values[older], found = refreshed.folded.values[during[older]], self._engine_rows[rows[solved]]
        values[solved, : self._dim], values[solved, self._dim :] = refreshed.source[found], refreshed.target[found]
        return values, _embedding_tags(self._epoch, self._popularity(rows))

    def _popularity(self, rows: Rows) -> Floats:
        refreshed = self._refreshed
        assert refreshed
        after, during = self._folded_slots(rows)
        values = np.where(after[:, None] > 0, self._provisional_popularity[after], refreshed.folded_popularity[during])
        solved = np.flatnonzero(after + during == 0)
        values[solved] = refreshed.popularity[self._engine_rows[rows[solved]]]
        return values

    def _moved(self, values: Vectors, tags: Tags, sent: Vectors, sent_tags: Tags) -> Flags:
        assert self._refreshed
        typical = np.tile(self._refreshed.typical_norms, len(values))
        sides = moved(values.reshape(-1, self._dim), sent.reshape(-1, self._dim), typical)
        due: Flags = sides[0::2] | sides[1::2] | (tags != sent_tags)
        return due

    def _writer(self, rows: Rows) -> Writer:
        dim, version, epoch = self._dim, self._version, self._epoch
        provisional = np.logical_or(*self._folded_slots(rows)).tolist()
        popularity = self._popularity(rows).tolist()

        def record(node: str, index: int, both: list[float]) -> EmbeddingRecord:
            in_degree, *recent = popularity[index]
            trend = RecentEdges(*recent) if recent[0] else None
            return EmbeddingRecord(
                node, both[:dim], both[dim:], version, epoch, provisional[index], int(in_degree), trend
            )

        return record

    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        record = msgspec.json.decode(value, type=EmbeddingRecord)
        self.top_epoch = max(self.top_epoch, record.epoch)
        return record.source + record.target, _embedding_tag(record), record.version


class _AnalysisFeed(Feed):
    _analysed_rows: Rows = np.zeros(0, np.int32)

    def _take_analysis(self, analysed: Analysed) -> None:
        self._take_result(analysed.version)
        self._analysed_rows = analysed.rows

    def _result_rows(self, rows: Rows) -> Rows:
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

    def take_analysis(self, analysed: Analysed) -> None:
        if analysed.ambiguity is not None:
            self._take_analysis(analysed)
            self._scores, self._all_splits = analysed.ambiguity, analysed.splits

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
