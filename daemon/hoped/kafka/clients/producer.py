"""A producer that takes records in bulk, at a fifth of `send`'s cost for each."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

Record = tuple[int, bytes | None, bytes | None]  # timestamp in milliseconds, key and value
Headers = list[tuple[str, bytes]]


class NoCoordinatorError(errors.KafkaError):
    """The brokers answer, but none can coordinate transactions."""


class Batch(ProducerBatch):
    """Has one future in place of one for each record, unless a broker finds it too large and the library splits it."""

    def __init__(self, partition: TopicPartition, records: MemoryRecordsBuilder) -> None:
        super().__init__(partition, records)
        del self._record_futures
        self._last = self._future(self.record_count - 1)

    def futures(self) -> Iterator[Any]:
        """The last record's, and then those of the others if the batch was split meanwhile."""
        yield self._last
        yield from vars(self).get("_record_futures", ())

    @property
    def end(self) -> int:
        """The offset just past the records, once they are acknowledged."""
        return int(self._last.value.offset) + 1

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

    @property
    def throttled_for(self) -> float:
        """The seconds until a quota lets it send again."""
        return float(self._sender._client._manager.throttled_for)

    def init_transactions(self) -> None:
        """The library asks again and again for a coordinator, and in the end reports only that its time is up."""
        client = self._sender._client
        codes: set[int] = set()

        def note(answer: Any) -> None:
            codes.update(part.error_code for part in getattr(answer, "coordinators", None) or [answer])

        send = client.send
        client.send = lambda *arguments: send(*arguments).add_callback(note)
        try:
            super().init_transactions()
        except errors.KafkaTimeoutError:
            if errors.CoordinatorNotAvailableError.errno in codes:
                raise NoCoordinatorError from None
            raise
        finally:
            del client.send

    def send_all(
        self, records: Mapping[TopicPartition, Iterable[Record]], headers: Mapping[str, Headers] | None = None
    ) -> list[Batch]:
        """Start to send, with `headers` on each record of the topics that it names.

        In a transaction, a partition with no records still joins it, and gets its marker.
        """
        for partition in records:
            self.partitions_for(partition.topic)  # fetches the topic's metadata the first time
            if self._transaction_manager.is_transactional():
                self._transaction_manager.maybe_add_partition_to_transaction(partition)
        accumulator, batches = self._accumulator, []
        for partition, part in records.items():
            for builder in self._filled(part, (headers or {}).get(partition.topic, [])):
                batches.append(batch := Batch(partition, builder))
                accumulator._incomplete.add(batch)
                with accumulator._tp_lock(partition):
                    accumulator._batches[partition].append(batch)
        self._sender.wakeup()
        return batches

    def wait(self, batch: Batch, patience: float, longest_throttle: float = math.inf) -> None:
        """Until every record is acknowledged. The time for which a quota holds it back is not taken for silence."""
        for future in batch.futures():
            deadline = time.monotonic() + patience
            while not future.is_done:
                if 0 < self.throttled_for <= longest_throttle:
                    deadline = time.monotonic() + patience
                elif time.monotonic() > deadline:
                    topic, partition = batch.topic_partition
                    raise errors.KafkaTimeoutError(f"no answer for {topic} partition {partition} in {patience:g} s")
                future._produce_future.wait(0.1)
            future.get()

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

    def _filled(self, records: Iterable[Record], headers: Headers) -> Iterator[MemoryRecordsBuilder]:
        layout = [self._accumulator.config[name] for name in ("message_version", "compression_attrs", "batch_size")]
        builder: Any = MemoryRecordsBuilder(*layout)
        for timestamp, key, value in records:
            while builder.append(timestamp, key, value, headers) is None:  # an empty one takes any record
                yield builder
                builder = MemoryRecordsBuilder(*layout)
        if builder.next_offset():
            yield builder
