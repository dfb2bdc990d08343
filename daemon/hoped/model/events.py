"""A batch of input events, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

ADD, DELETE, ERASE = 0, 1, 2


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
        )

    def __len__(self) -> int:
        return len(self.op)


def as_text(ids: Sequence[str] | pa.Array) -> pa.LargeStringArray:
    """`ids` as one Arrow array of text."""
    return ids.cast(pa.large_string()) if isinstance(ids, pa.Array) else pa.array(ids, pa.large_string())
