"""The undirected view of a directed graph, and what changed in it. RaDE and the ambiguity scores share one copy."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from hoped_solver.arrays import Rows
from hoped_solver.errors import InputError
from hoped_solver.kernels import patterns
from hoped_solver.kernels.patterns import LOW_HALF, Codes, Members, Starts
from hoped_solver.kernels.threads import thread_count

# Past this share of changed entries, building anew is quicker than patching.
PATCH_SHARE = 0.1
PATCH_AT_LEAST = 1000


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a sparse matrix has entries: row i has the sorted columns `members[starts[i] : starts[i + 1]]`."""

    starts: Starts
    members: Members

    @classmethod
    def of(cls, matrix: Any) -> Pattern:
        """The pattern of a canonical CSR matrix, sharing its memory where the types allow."""
        columns = np.ascontiguousarray(matrix.indices[: matrix.nnz], np.int32)
        return cls(matrix.indptr.astype(np.int64), np.require(columns.view(np.uint32), requirements="W"))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def row(self, row: int) -> Members:
        return self.members[self.starts[row] : self.starts[row + 1]]

    def sizes(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        return np.asarray(self.starts[rows + 1] - self.starts[rows])

    def entries(self, rows: Rows, most: int = LOW_HALF) -> Codes:
        """The codes of the entries in `rows`, up to `most` of each."""
        sizes = np.minimum(self.sizes(rows), most)
        positions = np.repeat(self.starts[rows] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return np.asarray(np.repeat(rows << 32, sizes) | self.members[positions])

    def padded(self, rows: int) -> Pattern:
        """The same pattern with empty rows appended, `rows` in all."""
        if rows == len(self):
            return self
        return Pattern(np.concatenate([self.starts, np.full(rows - len(self), self.starts[-1])]), self.members)

    def locate(self, codes: Codes) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Where each entry is or would go in `members`, and whether it is there."""
        positions, found = np.empty(len(codes), np.int64), np.empty(len(codes), np.bool_)
        patterns.locate(self.starts, self.members, codes, positions, found)
        return positions, found

    def toggled(self, codes: Codes) -> Pattern:
        """The pattern with each of the sorted `codes` removed if it is there, and added if not."""
        positions, found = self.locate(codes)
        growth = np.zeros(len(self.starts), np.int64)
        np.add.at(growth, (codes >> 32) + 1, np.where(found, -1, 1))
        starts = self.starts + np.cumsum(growth)
        members = np.empty(starts[-1], np.uint32)
        patterns.splice(self.members, positions, found, codes.astype(np.uint32), members)
        return Pattern(starts, members)


@dataclass(frozen=True, eq=False)
class NeighborhoodDiff:
    """How two `Neighborhoods` differ. The codes are sorted, and hold each undirected edge in both directions."""

    added: Codes
    removed: Codes
    edges: int
    """How many directed edges came or went."""
    reused: NDArray[np.int64]
    """Rows that now stand for another node."""


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """Row x of `closed` is N[x]: the node itself, and each node with an edge to or from it."""

    closed: Pattern
    directed: Pattern
    keys: NDArray[np.uint64]
    ties: NDArray[np.uint32]
    """A hash of each key, for breaking ties in a way that does not depend on the order of the rows."""
    _changes: weakref.WeakKeyDictionary[Neighborhoods, NeighborhoodDiff | None] = field(
        default_factory=weakref.WeakKeyDictionary
    )

    def __len__(self) -> int:
        return len(self.keys)

    def reused_in(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        """The rows that stand for another node under the later `keys`."""
        return np.flatnonzero(keys[: len(self)] != self.keys)

    def changes_since(self, old: Neighborhoods) -> NeighborhoodDiff | None:
        """What changed, or None if so much did that starting anew is quicker."""
        if old not in self._changes:
            self._changes[old] = _compare(old, self.directed, self.keys)
        return self._changes[old]


_in_use: weakref.WeakValueDictionary[str, Neighborhoods] = weakref.WeakValueDictionary()


def neighborhoods(matrix: Any, keys: ArrayLike | None, previous: Neighborhoods | None) -> Neighborhoods:
    """The neighbourhoods of a matrix from `checked_graph`: the last ones made if the same, or `previous` patched."""
    directed = Pattern.of(matrix)
    size = len(directed)
    keys = checked_keys(keys, size)
    if previous is not None and len(previous) > size:
        raise InputError(f"previous has {len(previous)} nodes and the graph only {size}: leave previous out")
    last = _in_use.get("last")
    if last is not None and _describes(last, directed, keys):
        return last
    changes = None if previous is None else _compare(previous, directed, keys)
    if previous is None or changes is None:
        closed = _symmetric(directed)
    else:
        closed = previous.closed.padded(size).toggled(union(changes.added, changes.removed))
    # The copy keeps the next comparison right if the caller changes the matrix in place.
    graph = Neighborhoods(closed, Pattern(directed.starts, directed.members.copy()), keys, tie_breakers(keys))
    if previous is not None:
        graph._changes[previous] = changes
    _in_use["last"] = graph
    return graph


def checked_keys(keys: ArrayLike | None, size: int) -> NDArray[np.uint64]:
    if keys is None:
        return np.arange(1, size + 1, dtype=np.uint64)
    given = np.asarray(keys)
    if given.shape != (size,) or (size and given.dtype.kind not in "iu"):
        raise InputError(f"keys must be {size} integers, one for each row, but is {given.dtype} of shape {given.shape}")
    return given.astype(np.uint64)


def tie_breakers(keys: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Scramble the keys, so that ids given in their place favour nobody."""
    mixed = keys * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    return (mixed * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)).astype(np.uint32)


def shares(items: NDArray[np.int64], least: int) -> list[NDArray[np.int64]]:
    """Cut `items` into runs of at least `least`, several for each thread, since their costs differ."""
    return np.array_split(items, max(1, min(8 * thread_count(), len(items) // least)))


def union(first: Codes, second: Codes) -> Codes:
    """`np.union1d` by sorting alone, which is several times quicker than its hash table."""
    codes = np.sort(np.concatenate([first, second]))
    return codes.compress(np.diff(codes, prepend=-1) != 0)


def _describes(graph: Neighborhoods, directed: Pattern, keys: NDArray[np.uint64]) -> bool:
    pairs = (graph.directed.starts, directed.starts), (graph.keys, keys), (graph.directed.members, directed.members)
    return all(np.array_equal(*pair) for pair in pairs)


def _symmetric(directed: Pattern) -> Pattern:
    size, entries = len(directed), len(directed.members)
    starts = directed.starts.astype(np.int32 if entries < 2**31 else np.int64)
    links: Any = sp.csr_array((np.ones(entries, np.bool_), directed.members.view(np.int32), starts), shape=(size, size))
    closed = Pattern.of(links + sp.eye_array(size, dtype=np.bool_).tocsr() + links.T)
    return Pattern(closed.starts, closed.members.copy())  # SciPy's sum keeps room for both terms


def _compare(old: Neighborhoods, directed: Pattern, keys: NDArray[np.uint64]) -> NeighborhoodDiff | None:
    size = len(directed)
    before = old.directed.padded(size)
    room = np.empty(max(int(PATCH_SHARE * len(directed.members)), PATCH_AT_LEAST), np.int64)
    count = patterns.differing_entries(before.starts, before.members, directed.starts, directed.members, room)
    if count < 0:
        return None
    pairs = union(room[:count], _mirrored(room[:count]))
    pairs = pairs[pairs != _mirrored(pairs)]
    linked = directed.locate(pairs)[1] | directed.locate(_mirrored(pairs))[1]
    was_linked = old.closed.padded(size).locate(pairs)[1]
    appended = np.arange(len(old), size)
    added = union(pairs[linked & ~was_linked], appended << 32 | appended)
    return NeighborhoodDiff(added, pairs[was_linked & ~linked], count, old.reused_in(keys))


def _mirrored(codes: Codes) -> Codes:
    return (codes & LOW_HALF) << 32 | codes >> 32
