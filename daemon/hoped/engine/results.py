"""What the engine tells its listener, and what it is told at a start. None of these values changes afterwards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from hoped.model.records import RefreshRecord, RejectedRecord
from hoped_solver.arrays import Flags, Floats, RowOverlay, Rows, Vectors

Split = tuple[list[str], list[str]]


@dataclass(frozen=True)
class NodeVectors:
    ids: pa.LargeStringArray
    source: Vectors
    target: Vectors


@dataclass(frozen=True)
class LiveNodes(NodeVectors):
    popularity: Floats


@dataclass(frozen=True)
class Applied:
    """What a batch of events, or an expiry, did."""

    folded: LiveNodes | None = None
    gone: pa.LargeStringArray | None = None
    rejections: Sequence[RejectedRecord] = ()
    arrivals: Floats | None = None  # when the events reached the input
    awaits_refresh_of: int | None = None  # they were not folded, and show once a refresh holds so many events


@dataclass(frozen=True)
class Roster:
    """The graph's rows for some nodes. It adds to the earlier rosters, unless it is `complete`."""

    ids: pa.LargeStringArray
    rows: Rows
    complete: bool  # a node that it does not name is gone


@dataclass(frozen=True)
class Factorisation:
    """A refresh's vectors by row, and the newer ones of the nodes that changed while it ran."""

    solved: Flags
    source: Vectors
    target: Vectors
    popularity: Floats
    typical_norms: Floats
    folded: RowOverlay  # source and target, joined
    folded_popularity: Floats  # by the slots of `folded`
    folded_last: LiveNodes  # newer still


@dataclass(frozen=True)
class Refreshed:
    """The end of a refresh. After a failure, of its analysis too, only the roster tells which nodes are gone."""

    roster: Roster
    vectors: Factorisation | None
    record: RefreshRecord | None  # None if nothing was solved
    version: int
    epoch: int
    events: int  # how many the refreshed vectors hold


@dataclass(frozen=True)
class Analysed:
    rows: Rows  # for each row of the last roster, its row in the arrays here, or -1
    version: int
    rade: Vectors | None
    slot_table: int
    representatives: tuple[str | None, ...]
    ambiguity: Vectors | None
    splits: Mapping[int, Split]  # of the most ambiguous rows


Result = Applied | Refreshed | Analysed
Listener = Callable[[Result], None]


@dataclass(frozen=True)
class Precedent:
    """What earlier runs have shown to readers, which this one must continue."""

    version: int = 0
    epoch: int = 0
    fits: bool = False  # that epoch is known to have this run's dimension and proximity
    has_vectors: bool = False  # that the checkpoint does not account for; or the output needs a refresh record
    slot_table: int = 0
    representatives: tuple[str | None, ...] = ()
    graph_id: str | None = None  # to take over
    proximity: str | None = None  # likewise
