"""The output topics as a stream of messages."""

from collections.abc import Iterable, Mapping

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.kafka.follower import Follower
from hoped.kafka.places import Gap
from hoped.kafka.settings import KafkaSettings
from hoped.records import TOPICS, Message


class _ReplacedError(Exception):
    pass


class OutputReader:
    """Delivers messages in order for each key but not across topics. Used by one thread.

    When a topic has been created again, `restarts` rises and every topic is delivered anew from its start.
    """

    def __init__(
        self, address: KafkaAddress, settings: KafkaSettings, topics: Iterable[str] = TOPICS, from_start: bool = True
    ) -> None:
        self.restarts = 0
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
            return as_messages(self._follower.poll(timeout))
        except _ReplacedError:
            self.restarts += 1
            self._follower = Follower(self._cluster, self._names, {}, self._on_gap)
            return []

    def close(self) -> None:
        self._follower.close()
        self._cluster.close()

    @staticmethod
    def _on_gap(gap: Gap) -> None:
        if not gap.expired:
            raise _ReplacedError


def as_messages(records: Mapping[TopicPartition, list[ConsumerRecord]]) -> list[Message]:
    messages = []
    for partition, part in records.items():
        kind = partition.topic.rpartition(".")[2]
        messages += [
            Message(kind, None if record.key is None else record.key.decode(errors="replace"), record.value)
            for record in part
        ]
    return messages
