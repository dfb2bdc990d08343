"""A topic that holds a record for each node: what is due on it, and how it is written and read back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hoped.model.events import as_text
from hoped.model.records import Message, as_decimals
from hoped.publish.ledger import ABSENT, DOUBTFUL, HELD, Ledger
from hoped.publish.nodes import OutputNodes
from hoped_solver.arrays import Flags, Rows, Vectors

Tags = NDArray[np.int64]
# Makes a record from an id, its position in the parcel, and its values.
Writer = Callable[[str, int, list[float]], msgspec.Struct]


@dataclass
class Parcel:
    """Records that were picked under the outbox's lock, to be encoded and sent outside it."""

    feed: Feed
    gone: Rows
    rows: Rows
    ids: list[str]  # of `gone`, then of `rows`
    values: Vectors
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

    def __init__(self, nodes: OutputNodes, width: int) -> None:
        self._nodes = nodes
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
        ids = self._nodes.ids.texts(taken).to_pylist()
        if not len(rows):
            nothing = np.zeros((0, self.ledger.width), np.float32), np.zeros(0, np.int64)
            return Parcel(self, gone, rows, ids, *nothing, lambda *_: msgspec.Struct())
        values, tags = self._current(rows)
        return Parcel(self, gone, rows, ids, values, tags, self._writer(rows))

    @abstractmethod
    def drop(self, rows: Rows) -> None:
        """Forget the values of nodes that have left the graph."""

    def keep(self, rows: Rows) -> None:
        """Renumber: row i is what was rows[i]."""
        self.ledger.keep(rows)

    def read_back(self, latest: dict[str, bytes | None]) -> None:
        """Enter the topic's own records. One that cannot be used is doubtful, and so is sent again or removed."""
        rows = self._nodes.add(as_text(list(latest)))
        self.ledger.reserve(len(self._nodes))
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
        self.ledger.reserve(len(self._nodes))
        wanted = self._nodes.in_graph[rows] & (self.ledger.width > 0)
        return ~wanted & (self.ledger.state[rows] != ABSENT), wanted & self._known(rows)

    @abstractmethod
    def _known(self, rows: Rows) -> Flags: ...

    @abstractmethod
    def _current(self, rows: Rows) -> tuple[Vectors, Tags]: ...

    @abstractmethod
    def _moved(self, values: Vectors, tags: Tags, sent: Vectors, sent_tags: Tags) -> Flags: ...

    @abstractmethod
    def _writer(self, rows: Rows) -> Writer: ...

    @abstractmethod
    def _decode(self, value: bytes) -> tuple[Sequence[float], int, int]:
        """A record's values, tag and version."""
