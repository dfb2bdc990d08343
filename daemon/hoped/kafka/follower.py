"""Reads every partition of some topics, and notices what a consumer does not: outages, new partitions and gaps."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from hoped.kafka.clients import Consumer
from hoped.kafka.cluster import Cluster, Topic

SURVEY_EVERY = 1.0

# How far one topic has been read or written, as plain JSON: {"topic_id": …, "offsets": {"0": …}}.
Place = Mapping[str, Any]


def place_of(topic: Topic, offsets: Mapping[TopicPartition, int]) -> Place:
    return {"topic_id": topic.id, "offsets": {str(part.partition): offsets[part] for part in topic.partitions}}


@dataclass(frozen=True, slots=True)
class Gap:
    description: str
    expired: bool  # records were only removed from the front; otherwise the topic's history has changed


def resume(
    topic: Topic, place: Place, starts: Mapping[TopicPartition, int], ends: Mapping[TopicPartition, int]
) -> tuple[dict[TopicPartition, int], Gap | None]:
    """The offsets nearest to `place` that can be read, and what lies between the two."""
    if place.get("topic_id", "none") != topic.id:
        text = f"{topic.name} is not the topic that was read before: it was created again, or the address has changed"
        return {part: starts[part] for part in topic.partitions}, Gap(text, expired=False)
    offsets, expired, lost = {}, [], []
    for part in topic.partitions:
        wanted = place["offsets"].get(str(part.partition), 0)
        offsets[part] = min(max(wanted, starts[part]), ends[part])
        if wanted < starts[part]:
            expired.append(
                f"offsets {wanted} to {starts[part] - 1} of {_name(part)} were deleted before they were read"
            )
        elif wanted > ends[part]:
            lost.append(f"{_name(part)} was read up to offset {wanted}, but now ends at {ends[part]}")
    return offsets, Gap("; ".join(lost + expired), expired=not lost) if lost or expired else None


def _name(partition: TopicPartition) -> str:
    return f"{partition.topic} partition {partition.partition}"


class Follower:
    """After an error it connects again and goes on where it was.

    A topic with no entry in `places` is read from its start, or from its end with `from_end`. `on_gap` either raises,
    or returns to let the reading go on from the nearest offset that exists.
    """

    def __init__(
        self,
        cluster: Cluster,
        names: list[str],
        places: Mapping[str, Place],
        on_gap: Callable[[Gap], None],
        *,
        from_end: bool = False,
        with_aborted: bool = False,
    ) -> None:
        self.places = dict(places)  # an entry is replaced, never changed
        self.waiting: dict[TopicPartition, int] = {}  # how many offsets are unread, where there are any
        self.starts: dict[TopicPartition, int] = {}
        self._cluster = cluster
        self._names = names
        self._on_gap = on_gap
        self._from_end = from_end
        self._with_aborted = with_aborted
        self._consumer: Consumer | None = None
        self._topics: list[Topic] = []
        self._ends: dict[TopicPartition, int] = {}
        self._goal: dict[TopicPartition, int] | None = None
        self._next_survey = 0.0

    @property
    def caught_up(self) -> bool:
        """Whether all is delivered that the topics held at the first contact, or just after `catch_up`."""
        return self._goal == {}

    def catch_up(self) -> None:
        self._goal, self._next_survey = None, 0.0

    def connect(self) -> None:
        with self._guard():
            self._survey()

    def poll(self, timeout: float) -> dict[TopicPartition, list[ConsumerRecord]]:
        with self._guard():
            was_caught_up = self.caught_up
            consumer = self._consumer if self._consumer and time.monotonic() < self._next_survey else self._survey()
            if not was_caught_up:
                timeout = 0 if self.caught_up else min(timeout, 0.05)  # the goal may lie behind markers alone
            try:
                records: dict[TopicPartition, list[ConsumerRecord]] = consumer.poll(timeout * 1000)
            except errors.OffsetOutOfRangeError:
                self._survey(reconnect=True)
                return {}
            except errors.LogTruncationError as error:
                self._step_back(error.divergent_offsets)
                return {}
            if not self._same_topics(consumer):
                self._survey(reconnect=True)
                return {}
            self._advance(consumer)
            return records

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._cluster.guard():
                yield
        except BaseException:
            self.close()  # a consumer that has raised can spin for ever, and may have passed undelivered records
            raise

    def _survey(self, *, reconnect: bool = False) -> Consumer:
        """Ask each partition's leader for its end, since to a consumer an outage looks like an idle topic."""
        topics = self._cluster.describe(self._names)
        if reconnect or topics != self._topics or self._consumer is None:
            self.close()
            self._consumer = self._start(topics)
        else:
            self._ends = self._cluster.ends(topics)
        if self._goal is None:
            self._goal = self._ends
        self._advance(self._consumer)
        self._next_survey = time.monotonic() + SURVEY_EVERY
        return self._consumer

    def _start(self, topics: list[Topic]) -> Consumer:
        self.starts, self._ends = self._cluster.starts(topics), self._cluster.ends(topics)
        offsets: dict[TopicPartition, int] = {}
        for topic in topics:
            first_place = place_of(topic, self._ends if self._from_end else self.starts)
            resumed, gap = resume(topic, self.places.get(topic.name, first_place), self.starts, self._ends)
            if gap:
                self._on_gap(gap)
                self._goal = self._goal if self.caught_up else None
            self.places[topic.name] = place_of(topic, resumed)
            offsets |= resumed
        consumer = self._cluster.consumer()
        consumer.start(offsets, with_aborted=self._with_aborted)
        self._topics = topics
        return consumer

    def _same_topics(self, consumer: Consumer) -> bool:
        """Fetches go by name, so records may come from a topic that was created again since the last survey."""
        if time.monotonic() > self._next_survey and self._cluster.describe(self._names) != self._topics:
            return False
        return all(consumer.topic_id(topic.name) in (topic.id, None) for topic in self._topics)

    def _advance(self, consumer: Consumer) -> None:
        offsets, self.waiting = {}, {}
        for partition, offset, end in consumer.progress():
            offsets[partition] = offset
            if (unread := max(end, self._ends[partition]) - offset) > 0:
                self.waiting[partition] = unread
        self.places = {topic.name: place_of(topic, offsets) for topic in self._topics}
        if self._goal:
            self._goal = {partition: end for partition, end in self._goal.items() if offsets[partition] < end}

    def _step_back(self, forks: Mapping[TopicPartition, Any]) -> None:
        """A new leader has dropped records that were already read, and may have put others at their offsets."""
        if self._cluster.describe(self._names) == self._topics:
            for part, fork in forks.items():
                self._on_gap(Gap(f"a new leader of {_name(part)} has lost records that were read", expired=False))
                if fork:
                    place = self.places[part.topic]
                    self.places[part.topic] = {
                        **place,
                        "offsets": place["offsets"] | {str(part.partition): fork.offset},
                    }
        self._survey(reconnect=True)
