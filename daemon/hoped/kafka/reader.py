"""The output topics as a stream of messages."""

import time
from collections.abc import Iterable, Mapping

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster, MissingTopicError
from hoped.kafka.follower import Follower
from hoped.kafka.output_topics import DAY_MS, TOMBSTONE_RETENTION
from hoped.kafka.positions import Gap
from hoped.model.records import TOPICS, Message
from hoped.settings import KafkaSettings

# Of the time for which tombstones stay. A reader that is further behind may have missed some for good.
_SAFE_SHARE = 23 / 24


class _StartOverError(Exception):
    pass


class OutputReader:
    """Delivers messages in order for each key but not across topics. Used by one thread.

    When a topic has been created again, or after an absence nearly as long as tombstones stay, `restarts` rises and
    every topic is delivered anew. The refresh records say how long that is; until one does, it counts as a day.
    """

    def __init__(
        self, address: KafkaAddress, settings: KafkaSettings, topics: Iterable[str] = TOPICS, from_start: bool = True
    ) -> None:
        self.restarts = 0
        self._retention_ms = DAY_MS
        self._current_at: float | None = None  # by the wall clock, which also runs while the machine sleeps
        # Waiting for commits would only add delay: the daemon sends every key of an aborted write again.
        self._cluster = Cluster(address, settings, committed=False)
        self._names = [address.output_topic(kind) for kind in topics]
        self._follower = Follower(self._cluster, self._names, {}, self._on_gap, from_end=not from_start)

    @property
    def caught_up(self) -> bool:
        """Whether all is delivered that the topics held at the first poll, or at the first one after `catch_up`."""
        return self._follower.caught_up

    @property
    def lag(self) -> int:
        return sum(self._follower.waiting.values())

    def catch_up(self) -> None:
        self._follower.catch_up()

    def poll(self, timeout: float) -> list[Message]:
        """Raises `UnavailableError` in an outage and while a topic is missing. It can be repeated, losing nothing."""
        try:
            records, now = self._follower.poll(timeout), time.time()
            self._note_retention(records)
            if self._current_at and now - self._current_at > _SAFE_SHARE * self._retention_ms / 1000:
                raise _StartOverError
            if self._current_at is None or not self.lag:
                self._current_at = now
            return as_messages(records)
        except MissingTopicError as error:
            prefix, _, last = self._cluster.address.name.rpartition(".")
            hint = f"; if {prefix}.{last} is one output topic, give the prefix {prefix} alone"
            raise MissingTopicError(f"{error}{hint if prefix and last in TOPICS else ''}") from None
        except _StartOverError:
            self._follower.close()
            self.restarts, self._current_at = self.restarts + 1, None
            self._follower = Follower(self._cluster, self._names, {}, self._on_gap)
            return []

    def close(self) -> None:
        self._follower.close()
        self._cluster.close()

    def _note_retention(self, records: Mapping[TopicPartition, list[ConsumerRecord]]) -> None:
        for part in records.values():
            for name, value in part[-1].headers if part else ():
                if name == TOMBSTONE_RETENTION and value and value.isdigit():
                    self._retention_ms = int(value)

    @staticmethod
    def _on_gap(gap: Gap) -> None:
        if not gap.expired:
            raise _StartOverError


def as_messages(records: Mapping[TopicPartition, list[ConsumerRecord]]) -> list[Message]:
    messages = []
    for partition, part in records.items():
        kind = partition.topic.rpartition(".")[2]
        messages += [
            Message(kind, None if record.key is None else record.key.decode(errors="replace"), record.value)
            for record in part
        ]
    return messages
