"""Reads every partition of some topics, and notices what a consumer does not: outages, new partitions and gaps."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kafka import TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from hoped.kafka.clients import Consumer
from hoped.kafka.cluster import Cluster, Topic
from hoped.kafka.positions import Cursor, Gap, TopicPosition, name_of, position_of, resume

SURVEY_EVERY = 1.0


class Follower:
    """After an error it connects again and goes on where it was.

    A topic with no entry in `positions` is read from its start, or from its end with `from_end`. `on_gap` either
    raises, or returns to let the reading go on from the nearest offset that exists.
    """

    def __init__(
        self,
        cluster: Cluster,
        names: list[str],
        positions: Mapping[str, TopicPosition],
        on_gap: Callable[[Gap], None],
        *,
        from_end: bool = False,
        with_aborted: bool = False,
    ) -> None:
        self.positions = dict(positions)  # an entry is replaced, never changed
        self.waiting: dict[TopicPartition, int] = {}  # how many offsets are unread, where there are any
        self.starts: dict[TopicPartition, int] = {}
        self._cluster = cluster
        self._names = names
        self._on_gap = on_gap
        self._from_end = from_end
        self._with_aborted = with_aborted
        self._consumer: Consumer | None = None
        self._topics: list[Topic] = []
        self._cursors: dict[TopicPartition, Cursor] = {}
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
        with self._cluster.guard(self.close):
            self._survey()

    def poll(
        self, timeout: float, paused: Collection[TopicPartition] = ()
    ) -> dict[TopicPartition, list[ConsumerRecord]]:
        # A consumer that has raised can spin for ever, and may have passed undelivered records.
        with self._cluster.guard(self.close):
            was_caught_up = self.caught_up
            consumer = self._consumer if self._consumer and time.monotonic() < self._next_survey else self._survey()
            if not was_caught_up:
                timeout = 0 if self.caught_up else min(timeout, 0.05)  # the goal may lie behind markers alone
            consumer.pause_only(paused)
            try:
                records: dict[TopicPartition, list[ConsumerRecord]] = consumer.poll(timeout * 1000)
            except errors.OffsetOutOfRangeError as error:
                self._step_back(dict.fromkeys(error.args[0]))
            except errors.LogTruncationError as error:
                self._step_back(error.divergent_offsets)
            else:
                if self._same_topics(consumer):
                    self._advance(consumer)
                    return records
            self.close()
            self._survey()
            return {}

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close()

    def _survey(self) -> Consumer:
        """Ask each partition's leader for its end, since to a consumer an outage looks like an idle topic."""
        topics = self._cluster.describe(self._names)
        if topics != self._topics or self._consumer is None:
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
        first = {part: Cursor(offset) for part, offset in (self._ends if self._from_end else self.starts).items()}
        cursors: dict[TopicPartition, Cursor] = {}
        for topic in topics:
            resumed, gap = resume(
                topic, self.positions.get(topic.name, position_of(topic, first)), self.starts, self._ends
            )
            if gap:
                self._on_gap(gap)
            cursors |= resumed
        self._topics, self._cursors = topics, cursors
        self._note_positions()
        if not self.caught_up:
            self._goal = None  # the old one may be out of reach
        consumer = self._cluster.consumer()
        consumer.start(cursors, with_aborted=self._with_aborted)
        return consumer

    def _same_topics(self, consumer: Consumer) -> bool:
        """Fetches go by name, so records may come from a topic that was created again since the last survey."""
        if time.monotonic() > self._next_survey and self._cluster.describe(self._names) != self._topics:
            return False
        return all(consumer.topic_id(topic.name) in (topic.id, None) for topic in self._topics)

    def _advance(self, consumer: Consumer) -> None:
        self.waiting = {}
        for part, offset, epoch, end in consumer.progress():
            if offset != self._cursors[part].offset:  # after an empty fetch the consumer forgets the epoch
                self._cursors[part] = Cursor(offset, epoch)
            if (unread := max(end, self._ends[part]) - offset) > 0:
                self.waiting[part] = unread
        self._note_positions()
        if self._goal:
            self._goal = {part: end for part, end in self._goal.items() if self._cursors[part].offset < end}

    def _step_back(self, forks: Mapping[TopicPartition, Any]) -> None:
        """The brokers have lost records that were read, and may have put others at their offsets."""
        if self._cluster.describe(self._names) != self._topics:
            return
        starts = self._cluster.starts(self._topics)
        for part, fork in forks.items():
            offset, _ = self._cursors[part]
            if offset >= starts[part]:  # otherwise they have only expired
                where = f"from offset {fork.offset} on" if fork else f"before offset {offset}"
                self._on_gap(Gap(f"{name_of(part)} has lost records {where} that were already read", expired=False))
                self._cursors[part] = Cursor(fork.offset if fork else offset)
        self._note_positions()

    def _note_positions(self) -> None:
        self.positions = {topic.name: position_of(topic, self._cursors) for topic in self._topics}
