"""The kind of the node in each row: the text before the first colon of its id."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hoped_solver.arrays import Flags, Rows, grown

REMEMBERED_KINDS = 256  # of names and of lists of rows, since every id may have a prefix of its own
_LONGEST_NAME = 64


def kind_of(node: str) -> str:
    """Empty for an id without a colon."""
    kind, colon, _ = node.partition(":")
    return kind if colon else ""


class NodeKinds:
    """A row holds a 64-bit hash of its kind, so the memory does not depend on how many kinds there are.

    One thread writes; any thread reads. A row whose node has gone keeps its kind until it is given to another.
    """

    def __init__(self) -> None:
        self._hashes = np.zeros(0, np.int64)
        self._rows = 0
        self._names: dict[str, None] = {}
        self._members: dict[int, Rows] = {}  # of the kinds that were asked for, until a row joins them
        self._lock = threading.Lock()

    @property
    def names(self) -> list[str]:
        """The first kinds that were seen, for hints in errors. Some may have no node left."""
        with self._lock:
            return list(self._names)

    def assign(self, row: int, kind: str) -> None:
        with self._lock:
            self._admit(row, [kind])
            self._hashes[row] = hash(kind)

    def assign_many(self, rows: Rows, kinds: Sequence[str], places: Rows) -> None:
        """Row `rows[i]` has the kind `kinds[places[i]]`."""
        with self._lock:
            self._admit(int(rows.max()), kinds)
            self._hashes[rows] = np.fromiter(map(hash, kinds), np.int64, len(kinds))[places]

    def have(self, kind: str, rows: Rows) -> Flags:
        """Whether each row, which must have been assigned, is of this kind."""
        found: Flags = self._hashes[rows] == hash(kind)
        return found

    def rows_of(self, kind: str) -> Rows:
        """In rising order. Some may since have gone to another kind."""
        with self._lock:
            if (rows := self._members.get(key := hash(kind))) is None:
                if len(self._members) == REMEMBERED_KINDS:
                    self._members.clear()
                rows = self._members[key] = np.flatnonzero(self._hashes[: self._rows] == key)
            return rows

    def _admit(self, last_row: int, kinds: Sequence[str]) -> None:
        self._rows = max(self._rows, last_row + 1)
        self._hashes = grown(self._hashes, self._rows)
        for key in self._members.keys() & map(hash, kinds):
            del self._members[key]
        for kind in kinds:
            if len(self._names) == REMEMBERED_KINDS:
                break
            if 0 < len(kind) <= _LONGEST_NAME:
                self._names[kind] = None


@dataclass(frozen=True)
class Kind:
    """One kind among the rows of one graph or mirror: what a ranking may be kept to."""

    name: str
    kinds: NodeKinds

    def has(self, rows: Rows) -> Flags:
        return self.kinds.have(self.name, rows)

    def rows(self) -> Rows:
        return self.kinds.rows_of(self.name)
