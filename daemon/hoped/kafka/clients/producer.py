"""A producer that takes records in bulk, at a fifth of `send`'s cost for each."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

Record = tuple[int, bytes | None, bytes | None]  # timestamp in milliseconds, key and value


class Batch(ProducerBatch):
    """Has one future in place of one for each record, unless a broker finds it too large and the library splits it."""

    def __init__(self, partition: TopicPartition, records: MemoryRecordsBuilder) -> None:
        super().__init__(partition, records)
        del self._record_futures
        self._last = self._future(self.record_count - 1)

    def wait(self, timeout: float) -> int:
        """Wait until every record is acknowledged, and return the offset just past them."""
        end: int = self._last.get(timeout).offset + 1
        for future in vars(self).get("_record_futures", ()):
            future.get(timeout)
        return end

    @property
    def answered(self) -> bool:
        return bool(self._last.is_done)

    @property
    def acknowledged(self) -> int:
        """How many of the first records are known to be stored."""
        futures = vars(self).get("_record_futures") or [self._last] * self.record_count
        return next((index for index, future in enumerate(futures) if not future.succeeded()), len(futures))

    @cached_property
    def _record_futures(self) -> list[Any]:
        return [*map(self._future, range(self.record_count - 1)), self._last]

    def _future(self, index: int) -> Any:
        return FutureRecordMetadata(self.produce_future, index, None, None, -1, -1, -1)


class Producer(KafkaProducer):
    _accumulator: Any
    _sender: Any
    _transaction_manager: Any

    def send_all(self, records: Mapping[TopicPartition, Iterable[Record]]) -> list[Batch]:
        """Start to send. In a transaction, a partition with no records still joins it, and gets its marker."""
        for partition in records:
            self.partitions_for(partition.topic)  # fetches the topic's metadata the first time
            if self._transaction_manager.is_transactional():
                self._transaction_manager.maybe_add_partition_to_transaction(partition)
        accumulator, batches = self._accumulator, []
        for partition, part in records.items():
            for builder in self._filled(part):
                batches.append(batch := Batch(partition, builder))
                accumulator._incomplete.add(batch)
                with accumulator._tp_lock(partition):
                    accumulator._batches[partition].append(batch)
        self._sender.wakeup()
        return batches

    def commit(self, timeout: float) -> None:
        """`commit_transaction`, which would wait for ever."""
        result = self._transaction_manager.begin_commit()
        self._sender.wakeup()
        if not result.wait(timeout * 1000):
            raise errors.KafkaTimeoutError("the commit got no answer")

    @property
    def fenced(self) -> bool:
        return isinstance(self._transaction_manager.last_error, errors.ProducerFencedError)

    def abandon(self) -> None:
        """Close at once, dropping what is unsent. `close` raises in an outage and leaves its thread running."""
        client = self._sender._client
        client._net.call_soon_threadsafe(client._manager.close)
        self._sender.force_close()
        self._unregister_cleanup()  # type: ignore[attr-defined]
        self._closed = True

    def _filled(self, records: Iterable[Record]) -> Iterator[MemoryRecordsBuilder]:
        layout = [self._accumulator.config[name] for name in ("message_version", "compression_attrs", "batch_size")]
        builder: Any = MemoryRecordsBuilder(*layout)
        for timestamp, key, value in records:
            while builder.append(timestamp, key, value) is None:  # an empty one takes any record
                yield builder
                builder = MemoryRecordsBuilder(*layout)
        if builder.next_offset():
            yield builder
