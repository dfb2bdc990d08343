"""`hoped send`: a file's edges to a topic."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from hoped.errors import HopedError
from hoped.events import ERASE, EventBatch
from hoped.ingest.columns import rows_of
from hoped.ingest.encode import check_writable, encode_events
from hoped.ingest.files import read_edges
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.progress import activity
from hoped.settings import Settings

_MOST_UNACKNOWLEDGED = 20_000  # the producer itself would buffer without limit
_DELIVERY_TIMEOUT = 30  # long enough for a new leader to be elected
_SLICE = 10_000


def send(path: Path, address: KafkaAddress, settings: Settings, rate: float | None) -> int:
    """One record for each event, at most `rate` a second. Returns their number once all are acknowledged."""
    if rate is not None and not rate > 0:
        raise HopedError(f"the rate must be above 0 edges a second, not {rate}")
    check_writable(settings.fields)
    with activity(f"Sending {path}") as update, closing(Cluster(address, settings.kafka)) as cluster:
        batches = read_edges(path, settings, lambda fraction: update(fraction=fraction), passes_time_on=True)
        first = next(batches, EventBatch.of([], []))  # a bad file fails before a topic is made for it
        with cluster.guard():
            cluster.create_missing({address.name: {}})
            producer = cluster.producer(linger_ms=5)
        clock, sent = _Clock(rate), 0
        unacknowledged: deque[Any] = deque()

        def await_all_but(count: int) -> None:
            while len(unacknowledged) > count:
                unacknowledged[0].get(_DELIVERY_TIMEOUT)
                unacknowledged.popleft()

        try:
            with cluster.guard():
                try:
                    for key, value, op in chain.from_iterable(
                        _records(batch, settings) for batch in chain([first], batches)
                    ):
                        stamp = clock.tick(erase=op == ERASE)
                        unacknowledged.append(producer.send(address.name, value, key, timestamp_ms=stamp))
                        sent += 1
                        await_all_but(_MOST_UNACKNOWLEDGED)
                        if sent % clock.events_between_reports == 0:
                            update(f"Sending {path}: {sent:,} events")
                except HopedError:
                    await_all_but(0)  # the file is at fault, so that the count below can be exact
                    raise
                await_all_but(0)
        except HopedError as error:
            perhaps = f", and perhaps {len(unacknowledged):,} more" if unacknowledged else ""
            raise HopedError(f"{error}\nThe first {sent - len(unacknowledged):,} events were sent{perhaps}.") from None
        finally:
            producer.abandon()
    print(f"Sent {sent:,} events from {path} to {address}")
    return sent


def _records(batch: EventBatch, settings: Settings) -> Iterator[tuple[bytes, bytes, int]]:
    """Key, value and operation. The key is the edge, so that its events share a partition and stay in order."""
    for start in range(0, len(batch), _SLICE):
        part = rows_of(batch, slice(start, start + _SLICE))
        pairs = zip(part.source.to_pylist(), part.target.to_pylist(), strict=True)
        keys = (msgspec.json.encode(sorted(pair) if settings.undirected else pair) for pair in pairs)
        yield from zip(keys, encode_events(part, settings.fields), part.op.tolist(), strict=True)


class _Clock:
    """Paces the records and gives them their timestamps."""

    def __init__(self, rate: float | None) -> None:
        self.events_between_reports = int(min(rate or _SLICE, _SLICE)) // 4 + 1
        self._interval = 1 / rate if rate else 0.0
        self._due = time.monotonic()
        self._earliest = 0

    def tick(self, *, erase: bool) -> int:
        """An erase has its millisecond to itself: across partitions only the timestamp says what came before it."""
        now = time.monotonic()
        if now < self._due:
            time.sleep(self._due - now)
        self._due = max(self._due, now - 0.1) + self._interval  # a stall is not made up for with a burst
        present = int(time.time() * 1000)
        stamp = max(present, self._earliest + erase)
        if stamp > present:
            time.sleep(min(stamp - present, 2) / 1000)
        self._earliest = stamp + erase
        return stamp
