"""Records that are fetched and not yet delivered: a poll may bring too many, or one partition's too early."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from numpy.typing import NDArray

from hoped.kafka.positions import NO_EPOCH, Cursor

MOST_BYTES = 4 << 20  # of the values in one delivery, unless it is a single record
_TIME, _OFFSET, _EPOCH, _BYTES, _PARTITION = range(5)


class Records(NamedTuple):
    keys: list[bytes | None]
    values: list[bytes | None]
    numbers: NDArray[np.int64]

    @classmethod
    def of(cls, records: list[ConsumerRecord]) -> Records:
        numbers = np.empty((len(records), 5), np.int64)
        numbers[:, _TIME] = [record.timestamp for record in records]
        numbers[:, _OFFSET] = [record.offset for record in records]
        numbers[:, _EPOCH] = [record.leader_epoch or 0 for record in records]
        numbers[:, _BYTES] = [record.serialized_value_size for record in records]
        numbers[:, _PARTITION] = records[0].partition
        return cls([record.key for record in records], [record.value for record in records], numbers)

    @property
    def times(self) -> NDArray[np.float64]:
        return np.where(self.numbers[:, _TIME] < 0, np.nan, self.numbers[:, _TIME] / 1000)

    @property
    def partitions(self) -> NDArray[np.int32]:
        return self.numbers[:, _PARTITION].astype(np.int32)

    def place_of(self, index: int) -> dict[str, int]:
        return {"partition": int(self.numbers[index, _PARTITION]), "offset": int(self.numbers[index, _OFFSET])}

    def part(self, span: slice) -> Records:
        return Records(self.keys[span], self.values[span], self.numbers[span])


type FindErases = Callable[[Mapping[TopicPartition, Records]], Mapping[TopicPartition, NDArray[np.bool_]]]


class HeldRecords:
    """With a `lead`, records go out in the order of their timestamps, and none goes more than so many seconds ahead of
    a partition that has unread ones. So a rebuild sees the partitions much as the live daemon did."""

    def __init__(self, lead: float | None, find_erases: FindErases | None = None) -> None:
        """`find_erases` is needed for `clear_until`."""
        self.cursors: dict[TopicPartition, Cursor] = {}  # of the partitions that have held records
        self._lead, self._find_erases = lead, find_erases
        self._may_erase: dict[TopicPartition, NDArray[np.bool_]] = {}  # ends where the held records end
        self._records: dict[TopicPartition, Records] = {}
        self._turns: dict[TopicPartition, NDArray[np.int64]] = {}  # their timestamps, made never to fall
        self._reached: dict[TopicPartition, int] = {}  # the last turn that was fetched

    def __len__(self) -> int:
        return sum(map(len, self._turns.values()))

    def clear(self) -> None:
        for table in (self.cursors, self._records, self._turns, self._reached, self._may_erase):
            table.clear()

    def add(self, fetched: Mapping[TopicPartition, list[ConsumerRecord]]) -> None:
        """None of these partitions may have held records."""
        for part, records in fetched.items():
            self._records[part] = held = Records.of(records)
            # A timestamp in the future would put its partition last for good.
            self._turns[part] = np.maximum.accumulate(np.minimum(held.numbers[:, _TIME], int(time.time() * 1000)))
            self._reached[part] = int(self._turns[part][-1])
            self.cursors[part] = Cursor(records[0].offset, NO_EPOCH)
        if self._find_erases:
            self._may_erase |= {part: np.ones(len(records), np.bool_) for part, records in fetched.items()}
            # Records that lie close together hold nobody back for long, so they are not looked into.
            spread = [part for part in fetched if np.ptp(self._turns[part]) > 1000 * (self._lead or 0)]
            self._may_erase |= self._find_erases({part: self._records[part] for part in spread})

    def clear_until(self, unread: Collection[TopicPartition]) -> float:
        """No erase that is still to be delivered has an earlier turn."""
        erases = [turns[self._may_erase[part][-len(turns) :]] for part, turns in self._turns.items()]
        return min([self._fetched_until(unread), *(float(turns[0]) for turns in erases if len(turns))])

    def take(self, unread: Collection[TopicPartition], others_clear_until: float = np.inf) -> Records | None:
        """The next delivery. `unread` has the partitions with records that are still to be fetched."""
        horizon = np.inf
        if self._lead is not None:
            horizon = min(self._fetched_until(unread), others_clear_until) + 1000 * self._lead
        due = {part: turns[: np.searchsorted(turns, horizon, "right")] for part, turns in self._turns.items()}
        if not (due := {part: turns for part, turns in due.items() if len(turns)}):
            return None
        numbers = np.concatenate([self._records[part].numbers[: len(turns)] for part, turns in due.items()])
        merges = self._lead is not None and len(due) > 1
        order = np.argsort(np.concatenate(list(due.values())), kind="stable") if merges else np.arange(len(numbers))
        order = order[: max(1, int(np.searchsorted(numbers[order, _BYTES].clip(0).cumsum(), MOST_BYTES)))]
        taken = np.bincount(numbers[order, _PARTITION], minlength=max(part.partition for part in due) + 1)
        parts = [self._pop(part, count) for part in due if (count := int(taken[part.partition]))]
        if len(parts) == 1:
            return parts[0]
        keys, values = [key for one in parts for key in one.keys], [value for one in parts for value in one.values]
        if merges:
            places = np.argsort(np.argsort(order)).tolist()
            keys, values = [keys[place] for place in places], [values[place] for place in places]
        return Records(keys, values, numbers[order])

    def _fetched_until(self, unread: Collection[TopicPartition]) -> float:
        return min((self._reached.get(part, -np.inf) for part in unread), default=np.inf)

    def _pop(self, part: TopicPartition, count: int) -> Records:
        records = self._records[part]
        if count == len(records.values):
            del self._records[part], self._turns[part], self.cursors[part]
            return records
        self._records[part], self._turns[part] = records.part(slice(count, None)), self._turns[part][count:]
        offset, epoch = records.numbers[count - 1, [_OFFSET, _EPOCH]].tolist()
        self.cursors[part] = Cursor(offset + 1, epoch)
        return records.part(slice(count))
