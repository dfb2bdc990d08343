"""The output topics as the publisher's sink.

Each write is one transaction under an id that comes from the prefix. Taking the id makes the brokers refuse its former
holder, be that another daemon or a request of this one that is stuck in the network. A write that is slow commits what
it has sent so far, and a quota is waited out between transactions, where no time limit runs.
"""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kafka import TopicPartition, errors

from hoped.errors import HopedError, UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.clients import Headers, Producer, Record
from hoped.kafka.cluster import PATIENCE, Cluster, Topic
from hoped.kafka.follower import SURVEY_EVERY, Follower
from hoped.kafka.output_topics import TOMBSTONE_RETENTION, prepare_topics, tombstone_retention_ms
from hoped.kafka.pacing import Pace
from hoped.kafka.partitioning import by_partition
from hoped.kafka.positions import Cursor, Gap, TopicPosition, position_of, resume
from hoped.kafka.reader import as_messages
from hoped.model.records import COMPACTED_TOPICS, REFRESHES, TOPICS, Message
from hoped.model.sink import IN_DOUBT, PartlyWrittenError, SinkPosition
from hoped.settings import KafkaSettings

TRANSACTION_TIMEOUT = 30.0
_COMMIT_AFTER = 5.0  # seconds of sending
_LONGEST_PAUSE = 1.0  # in one call, so that the daemon can stop meanwhile

_Offsets = Mapping[TopicPartition, int]


class _LostRecordsError(HopedError):
    pass


class KafkaSink:
    def __init__(self, address: KafkaAddress, settings: KafkaSettings) -> None:
        self._cluster = Cluster(address, settings)
        self._names = {kind: address.output_topic(kind) for kind in TOPICS}
        self._recovered = [self._names[kind] for kind in (*COMPACTED_TOPICS, REFRESHES)]
        self._producer: Producer | None = None
        self._topics: list[Topic] = []
        self._partitions: dict[str, list[TopicPartition]] = {}  # those in use, for each kind of topic
        self._offsets: dict[TopicPartition, int] = {}  # empty until the claim
        self._read_from: Mapping[str, TopicPosition] = {}
        self._unsettled: set[Message] = set()  # of failed writes, which may have reached the topics
        self._next_survey = 0.0
        self._pace = Pace()

    def open(self, position: SinkPosition | None) -> bool:
        self._disconnect()
        with self._cluster.guard(self._disconnect):
            prepare_topics(self._cluster, self._names)
            self._topics = self._cluster.describe(list(self._names.values()))
            starts, committed = self._cluster.starts(self._topics), self._cluster.ends(self._topics)
            written = self._cluster.ends(self._topics, committed=False)
        saved = position.get("topics", {}) if position else {}
        continues = all(self._holds(topic, saved.get(topic.name), starts, written) for topic in self._topics)
        if continues and not all(
            self._holds(topic, saved.get(topic.name), starts, committed) for topic in self._topics
        ):
            raise UnavailableError(f"the last write to {self._cluster.address} is still being committed")
        self._read_from, self._offsets = saved if continues else {}, {}
        return continues

    def read_back(self) -> Iterator[list[Message]]:
        self._read_from = yield from self._read(self._read_from)

    def claim(self) -> None:
        with self._cluster.guard(self._disconnect):
            self._check_topics()
            producer = self._take_id()
            self._offsets = self._cluster.ends(self._topics)
            self._choose_partitions(producer)

    def write(self, messages: Sequence[Message]) -> SinkPosition:
        if (messages and self._producer is None) or (self._offsets and time.monotonic() > self._next_survey):
            with self._cluster.guard():  # the id stays taken, since taking it again could fence a successor
                self._check_topics()
        if messages:
            with self._cluster.guard(self._disconnect):
                producer = self._producer or self._claim_again()
                if wait := producer.throttled_for:
                    time.sleep(min(wait, _LONGEST_PAUSE))
                written = 0 if producer.throttled_for else self._write_some(producer, messages)
            if written < len(messages):
                cause = "a quota of the brokers limits it" if wait or producer.throttled_for else "the brokers are slow"
                raise PartlyWrittenError(f"publishing to {self._cluster.address} falls behind: {cause}", written)
        return {"topics": self._positions() if self._offsets else self._read_from}

    def close(self) -> None:
        self._disconnect()
        self._cluster.close()

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.abandon()

    def _take_id(self) -> Producer:
        """Returns once the former holder's open transaction has been aborted."""
        self._producer = self._cluster.producer(
            transactional_id=f"hoped.{self._cluster.address.name}",
            transaction_timeout_ms=int(TRANSACTION_TIMEOUT * 1000),
            retry_backoff_ms=2,  # a transaction often finds the one before it still closing
        )
        self._producer.init_transactions()
        return self._producer

    def _claim_again(self) -> Producer:
        """After a failure, unless another daemon has written in the meantime."""
        # Look first, so as not to fence a rightful successor. Until the claim, the last commit may be unfinished.
        with suppress(_LostRecordsError):
            self._check_alone()
        producer = self._take_id()
        self._check_alone()
        self._offsets = self._cluster.ends(self._topics)
        self._unsettled.clear()
        return producer

    def _by_partition(self, messages: Sequence[Message]) -> dict[TopicPartition, list[Record]]:
        by_kind: dict[str, list[Record]] = defaultdict(list)
        now = int(time.time() * 1000)
        for kind, key, value in messages:
            by_kind[kind].append((now, None if key is None else key.encode(), value))
        parts = (by_partition(records, self._partitions[kind]) for kind, records in by_kind.items())
        return {partition: records for part in parts for partition, records in part.items()}

    def _headers(self, messages: Sequence[Message]) -> dict[str, Headers]:
        if not any(message.topic == REFRESHES for message in messages):
            return {}
        retention = tombstone_retention_ms(self._cluster, self._names)
        return {self._names[REFRESHES]: [(TOMBSTONE_RETENTION, b"%d" % retention)]}

    def _write_some(self, producer: Producer, messages: Sequence[Message]) -> int:
        """Commit the first messages, all of them unless the brokers are slow, and return their number."""
        headers, sent, commit_at = self._headers(messages), 0, time.monotonic() + _COMMIT_AFTER
        try:
            with self._transaction(producer) as offsets:
                while True:
                    part = self._pace.next_round(messages, sent)
                    sent += len(part)
                    offsets |= self._send_round(producer, part, headers)
                    if sent == len(messages) or producer.throttled_for or time.monotonic() > commit_at:
                        return sent
        except errors.KafkaError:
            self._unsettled.update(messages[:sent])
            raise

    def _send_round(self, producer: Producer, messages: Sequence[Message], headers: dict[str, Headers]) -> _Offsets:
        began = time.monotonic()
        try:
            batches = producer.send_all(self._by_partition(messages), headers)
            for batch in batches:
                producer.wait(batch, PATIENCE, longest_throttle=_COMMIT_AFTER)
        finally:
            self._pace.note(time.monotonic() - began + producer.throttled_for)
        return {batch.topic_partition: batch.end for batch in batches}

    @contextmanager
    def _transaction(self, producer: Producer) -> Iterator[dict[TopicPartition, int]]:
        """The block enters where its records end."""
        began = time.monotonic()
        offsets: dict[TopicPartition, int] = {}
        try:
            producer.begin_transaction()
            yield offsets
            producer.commit(PATIENCE)
        except errors.KafkaError as error:
            # The brokers also fence the holder of a transaction that has timed out, as when this process was paused.
            fenced = producer.fenced or isinstance(error, errors.ProducerFencedError | errors.InvalidProducerEpochError)
            if fenced and time.monotonic() - began < TRANSACTION_TIMEOUT:
                raise self._taken_over() from None
            raise
        self._offsets |= offsets

    def _choose_partitions(self, producer: Producer) -> None:
        """Keep to the partitions that a topic had when it was first written.

        A key that moved to an added partition would leave its old value behind, where no tombstone reaches it. The
        marker of an empty transaction notes in each partition that it is in use.
        """
        unmarked = []
        for kind, topic in zip(self._names, self._topics, strict=True):
            used = [part.partition for part in topic.partitions if self._offsets[part]]
            self._partitions[kind] = topic.partitions[: max(used) + 1] if used else topic.partitions
            if not used and len(topic.partitions) > 1:
                unmarked += topic.partitions
        if unmarked:
            with self._transaction(producer):
                producer.send_all({part: [] for part in unmarked})

    def _check_topics(self) -> None:
        if self._deleted_topic():
            # A broker that was away for a while may only be behind.
            self._cluster.close()
            time.sleep(SURVEY_EVERY)
            if name := self._deleted_topic():
                raise HopedError(f"the topic {name} was deleted; start the daemon again, and it fills a new one")
        self._next_survey = time.monotonic() + SURVEY_EVERY

    def _deleted_topic(self) -> str | None:
        ids = {name: topic.id for name, topic in self._cluster.find(self._names.values()).items()}
        return next((topic.name for topic in self._topics if (topic.name, topic.id) not in ids.items()), None)

    def _check_alone(self) -> None:
        own = self._unsettled | {message._replace(value=IN_DOUBT) for message in self._unsettled}
        if not all(own.issuperset(messages) for messages in self._read(self._positions())):
            raise self._taken_over()

    def _taken_over(self) -> HopedError:
        return HopedError(
            f"another daemon has taken over {self._cluster.address}, so this one stops; "
            "run only one daemon for each output prefix"
        )

    def _holds(self, topic: Topic, position: TopicPosition | None, starts: _Offsets, ends: _Offsets) -> bool:
        if topic.name not in self._recovered:
            return True
        if position is None:
            return False
        gap = resume(topic, position, starts, ends)[1]
        if topic.name == self._names[REFRESHES]:
            return gap is None or gap.expired
        # Compaction never moves a partition's start, so someone has deleted records.
        return gap is None and not any(starts[part] for part in topic.partitions)

    def _positions(self) -> dict[str, TopicPosition]:
        cursors = {part: Cursor(offset) for part, offset in self._offsets.items()}
        return {topic.name: position_of(topic, cursors) for topic in self._topics}

    def _read(
        self, positions: Mapping[str, TopicPosition]
    ) -> Generator[list[Message], None, Mapping[str, TopicPosition]]:
        def on_gap(gap: Gap) -> None:
            if not gap.expired:
                raise _LostRecordsError(f"the output has lost records: {gap.description}; restart to mend it")

        follower = Follower(self._cluster, self._recovered, positions, on_gap, with_aborted=True)
        try:
            while not follower.caught_up:
                yield as_messages(follower.poll(SURVEY_EVERY))
            return follower.positions
        finally:
            follower.close()
