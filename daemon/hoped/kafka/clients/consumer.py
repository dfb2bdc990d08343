"""A consumer that starts from saved positions, and reports its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.protocol.consumer import IsolationLevel

from hoped.model.sink import IN_DOUBT


class _Records(Fetcher.PartitionRecords):
    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction can leave a transaction marker's batch empty, on which the library would fail for ever.
        return bool(batch.records_count and super()._contains_abort_marker(batch))  # type: ignore[misc]


class _RecordsWithAborted(_Records):
    """Passes on the records of aborted transactions, each followed by a copy with the value `IN_DOUBT`."""

    _aborted = range(0)

    def _is_batch_aborted(self, batch: Any) -> bool:
        if super()._is_batch_aborted(batch):  # type: ignore[misc]
            self._aborted = range(batch.base_offset, batch.next_offset)
        return False

    def _unpack_records(self, *arguments: Any) -> Iterator[ConsumerRecord]:
        for record in super()._unpack_records(*arguments):  # type: ignore[misc]
            yield record
            if record.offset in self._aborted:
                yield record._replace(value=IN_DOUBT)


def _parse_to_stable_end(parse: Callable[[Any], Any], fetch: Any) -> Any:
    """The library keeps only the high watermark, which lies beyond what an open transaction holds back."""
    fetch.partition_data.high_watermark = fetch.partition_data.last_stable_offset
    return parse(fetch)


class Consumer(KafkaConsumer):
    _cluster: Any
    _fetcher: Any
    _net: Any
    _subscription: Any
    _paused: frozenset[TopicPartition] = frozenset()

    def start(self, cursors: Mapping[TopicPartition, tuple[int, int]], *, with_aborted: bool) -> None:
        self._fetcher.PartitionRecords = _RecordsWithAborted if with_aborted else _Records
        if self._fetcher._isolation_level == IsolationLevel.READ_COMMITTED:
            self._fetcher._parse_fetched_data = partial(_parse_to_stable_end, self._fetcher._parse_fetched_data)
        self._net.stop()  # each poll then does its own I/O, which saves four hand-overs between threads
        self.assign(list(cursors))
        for partition, (offset, epoch) in cursors.items():
            self._subscription.seek(partition, OffsetAndMetadata(offset, "", epoch))  # the public one takes no epoch

    def pause_only(self, partitions: Collection[TopicPartition]) -> None:
        if partitions or self._paused:
            self.resume(*self._paused)
            self._paused = frozenset(partitions) & self.assignment()
            self.pause(*self._paused)

    def progress(self) -> Iterator[tuple[TopicPartition, int, int, int]]:
        """Each partition with its next offset, epoch and last known readable end. `position` visits all for each."""
        for partition, state in self._subscription.assignment.items():
            yield partition, state.position.offset, state.position.leader_epoch, state.highwater or 0

    def topic_id(self, topic: str) -> str | None:
        """The id in the metadata that this consumer last fetched."""
        known = self._cluster.topic_id(topic)
        return str(known) if known else None
