"""`hoped send`: a file's edges to a topic."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, pairwise, repeat
from pathlib import Path

import msgspec
import numpy as np
from kafka import TopicPartition

from hoped.errors import HopedError
from hoped.files.reading import read_edges
from hoped.ingest.columns import rows_of
from hoped.ingest.encode import check_writable, encode_events
from hoped.kafka.address import KafkaAddress
from hoped.kafka.clients import Batch, Producer, Record
from hoped.kafka.cluster import Cluster, OutageError
from hoped.kafka.partitioning import by_partition
from hoped.model.events import ERASE, EventBatch
from hoped.progress import activity
from hoped.settings import Settings

_MOST_UNACKNOWLEDGED = 40_000  # the producer itself would buffer without limit
_DELIVERY_TIMEOUT = 30  # long enough for a new leader to be elected
_CONNECT_AGAIN_AFTER = 0.5
_LONGEST_RUN = 5000
_RUNS_A_SECOND = 200  # under a rate


def send(path: Path, address: KafkaAddress, settings: Settings, rate: float | None) -> int:
    """One record for each event, at most `rate` a second. Returns their number once all are acknowledged."""
    if rate is not None and not rate > 0:
        raise HopedError(f"the rate must be above 0 edges a second, not {rate}")
    check_writable(settings.fields)
    with activity(f"Sending {path}") as update, closing(Cluster(address, settings.kafka)) as cluster:
        reading = _Reading()
        batches = reading.of(path, settings)
        first = next(batches, EventBatch.of([], []))  # a bad file fails before a topic is made for it
        shipper, clock = _connect(cluster), _Clock(rate)
        try:
            with cluster.guard():
                try:
                    for run in _runs(chain([first], batches), clock.longest_run):
                        shipper.add(_records(run, clock.tick(len(run), erase=ERASE in run.op), settings))
                        update(f"Sending {path}: {shipper.sent:,} events", reading.share_of(shipper.sent))
                except HopedError:
                    shipper.finish()  # the file is at fault, so that the count below can be exact
                    raise
                shipper.finish()
        except HopedError as error:
            raise HopedError(f"{error}\n{shipper.summary()}") from None
        except KeyboardInterrupt, SystemExit:
            print(f"Interrupted. {shipper.summary()}", file=sys.stderr)
            raise
        finally:
            shipper.abandon()
    print(f"Sent {shipper.sent:,} events from {path} to {address}")
    return shipper.sent


def _connect(cluster: Cluster) -> _Shipper:
    """Where only some of the brokers answer, wait for the cluster to do without the others."""
    name, deadline = cluster.address.name, time.monotonic() + _DELIVERY_TIMEOUT
    while True:
        try:
            with cluster.guard():
                cluster.create_missing({name: {}})
                (topic,) = cluster.describe([name])
                return _Shipper(cluster.producer(), topic.partitions)
        except OutageError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_CONNECT_AGAIN_AFTER)


def _runs(batches: Iterable[EventBatch], longest: int) -> Iterator[EventBatch]:
    """Events that share a timestamp. An erase stands alone."""
    for batch in batches:
        erases = np.flatnonzero(batch.op == ERASE)
        cuts = np.concatenate((np.arange(0, len(batch), longest), erases, erases + 1, [len(batch)]))
        for start, stop in pairwise(np.unique(cuts).tolist()):
            yield rows_of(batch, slice(start, stop))


def _records(run: EventBatch, timestamp: int, settings: Settings) -> list[Record]:
    """The key is the edge, so that its events share a partition and stay in order."""
    pairs = zip(run.source.to_pylist(), run.target.to_pylist(), strict=True)
    keys = map(msgspec.json.encode, map(sorted, pairs) if settings.undirected else pairs)
    return list(zip(repeat(timestamp), keys, encode_events(run, settings.fields)))


class _Reading:
    """How far the file has been read, which can be far ahead of what is sent."""

    def __init__(self) -> None:
        self._events, self._share = 0, 0.0

    def of(self, path: Path, settings: Settings) -> Iterator[EventBatch]:
        for batch in read_edges(path, settings, self._note, passes_time_on=True):
            self._events += len(batch)
            yield batch

    def share_of(self, events: int) -> float | None:
        """None for a pipe, whose size is unknown."""
        return self._share * events / self._events if self._share else None

    def _note(self, share: float) -> None:
        self._share = share


class _Shipper:
    """Hands records to the producer, and knows how many of the first are stored."""

    def __init__(self, producer: Producer, partitions: list[TopicPartition]) -> None:
        self._producer, self._partitions = producer, partitions
        self.sent = self._stored = 0
        self._waiting: list[Record] = []
        self._shipments: deque[list[Batch]] = deque()

    def add(self, records: list[Record]) -> None:
        """A partition takes one batch for each round trip, so short runs gather while an answer is due."""
        self._waiting += records
        self._await_all_but(_MOST_UNACKNOWLEDGED)
        if not self._shipments or len(self._waiting) >= _LONGEST_RUN:
            self._ship()

    def finish(self) -> None:
        self._ship()
        self._await_all_but(0)

    def abandon(self) -> None:
        self._producer.abandon()

    def summary(self) -> str:
        stored = self._stored
        # Only within one partition are the records in the file's order.
        if self._shipments and len({batch.topic_partition for batch in self._shipments[0]}) == 1:
            stored += self._shipments[0][0].acknowledged
        perhaps = f", and perhaps {self.sent - stored:,} more" if stored < self.sent else ""
        return f"The first {stored:,} events were sent{perhaps}."

    def _ship(self) -> None:
        if self._waiting:
            self.sent += len(self._waiting)  # first, so that an interrupt cannot leave any uncounted
            self._shipments.append(self._producer.send_all(by_partition(self._waiting, self._partitions)))
            self._waiting = []

    def _await_all_but(self, count: int) -> None:
        while self._shipments and (self.sent - self._stored > count or self._shipments[0][0].answered):
            for batch in self._shipments[0]:
                self._producer.wait(batch, _DELIVERY_TIMEOUT)
            self._stored += sum(batch.record_count for batch in self._shipments.popleft())


class _Clock:
    """Paces the runs and gives them their timestamps."""

    def __init__(self, rate: float | None) -> None:
        self.longest_run = math.ceil(min(rate / _RUNS_A_SECOND, _LONGEST_RUN)) if rate else _LONGEST_RUN
        self._interval = 1 / rate if rate else 0.0
        self._due = time.monotonic()
        self._earliest = 0

    def tick(self, events: int, *, erase: bool) -> int:
        """An erase has its millisecond to itself: across partitions only the timestamp says what came before it."""
        now = time.monotonic()
        if now < self._due:
            time.sleep(self._due - now)
        self._due = max(self._due, now - 0.1) + events * self._interval  # a stall is not made up for with a burst
        present = int(time.time() * 1000)
        stamp = max(present, self._earliest + erase)
        if stamp > present:
            time.sleep(min(stamp - present, 2) / 1000)
        self._earliest = stamp + erase
        return stamp
