"""A batch of input events, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

ADD, DELETE, ERASE = 0, 1, 2
# So that no two inputs share a partition, those of input N are numbered from N times this. Its backfill has -1 - N.
PARTITIONS_OF_INPUT = 1 << 24
NO_ID = "?"  # stands in for an end that an event does not have

# For a captured change: a hash of its row's key, its `RowFlag`s, a hash of its table's name, when the connector sent it
# in epoch nanoseconds, and its place in the database's log, which breaks ties.
TABLE_ROW = np.dtype([("key", "S16"), ("flags", "<u2"), ("table", "<i8"), ("sent", "<i8"), ("sequence", "<i8")])


class RowFlag:
    """An event with none of them is no captured change."""

    KEYED: Final = 1
    NAMED_BY_ENDS: Final = 2  # it has no key, so its two ends stand in for one
    TRUNCATE: Final = 4
    NO_ENDS: Final = 8  # a delete that only its key can place
    OLD_ENDS_UNKNOWN: Final = 16  # an update that may have moved an end
    KEY_IN_DOUBT: Final = 32  # a new row whose key may be shared by others
    ENDS_SNAPSHOT: Final = 64
    REJECTED: Final = 128  # a delete in place of a row that is unusable
    MAY_BE_NEW: Final = 256  # an insert, or a flattened row that does not say what it is


@dataclass(frozen=True, slots=True)
class EventBatch:
    """Checked events in input order. An erase holds its node as both `source` and `target`."""

    source: pa.LargeStringArray
    target: pa.LargeStringArray
    op: NDArray[np.uint8]
    weight: NDArray[np.float64]
    time: NDArray[np.float64]  # the event's own time in epoch seconds, or NaN
    record_time: NDArray[np.float64]  # the Kafka record's timestamp in epoch seconds, or NaN
    partition: NDArray[np.int32]
    row: np.ndarray | None = None  # of TABLE_ROW, if any event is a captured change

    @classmethod
    def of(
        cls,
        source: Sequence[str] | pa.Array,
        target: Sequence[str] | pa.Array,
        *,
        op: ArrayLike = ADD,
        weight: ArrayLike = 1.0,
        time: ArrayLike = np.nan,
        record_time: ArrayLike = np.nan,
        partition: ArrayLike = 0,
        row: np.ndarray | None = None,
    ) -> EventBatch:
        """Build a batch. Each keyword takes one value for all events, or one for each."""
        size = len(source)
        return cls(
            as_text(source),
            as_text(target),
            np.full(size, op, np.uint8),
            np.full(size, weight, np.float64),
            np.full(size, time, np.float64),
            np.full(size, record_time, np.float64),
            np.full(size, partition, np.int32),
            row,
        )

    def __len__(self) -> int:
        return len(self.op)

    @property
    def stand_ins(self) -> int:
        """How many of the events only take the place of rejected ones."""
        return 0 if self.row is None else int(np.count_nonzero(self.row["flags"] & RowFlag.REJECTED))


def as_text(ids: Sequence[str] | pa.Array) -> pa.LargeStringArray:
    """`ids` as one Arrow array of text."""
    return ids.cast(pa.large_string()) if isinstance(ids, pa.Array) else pa.array(ids, pa.large_string())
