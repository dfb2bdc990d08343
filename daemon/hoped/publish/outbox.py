"""What is to be sent next, and what the output is known to hold."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from hoped.engine import Engine
from hoped.graph.ids import Rows
from hoped.publish.feeds import AmbiguityFeed, EmbeddingFeed, Feed, Parcel, RadeFeed, Values
from hoped.publish.latency import Arrivals, Latency
from hoped.publish.ledger import ABSENT
from hoped.publish.slot_tables import SlotTables
from hoped.publish.sweep import Mark, Sweep
from hoped.records import REFRESHES, REJECTED, REPRESENTATIVES, Message, RefreshRecord, RejectedRecord

MOST_FRESH = 30_000  # rows; more than that are left to the sweep
MOST_NOTICES = 10_000  # ingest waits while more rejections than this are unsent
# Backlog records in one write. A fresh vector may have to wait for that write, so it is small while they keep coming.
BUSY_SHARE, QUIET_SHARE, QUIET_AFTER = 100, 2000, 2.0
ROWS_COMPARED = 2048  # under the lock at a time


@dataclass
class _Milestone:
    """What follows once the sweep has sent everything that had moved by some moment."""

    mark: Mark
    swept_before: int
    record: RefreshRecord | None
    arrivals: Arrivals


@dataclass
class Shipment:
    """One write to the sink."""

    notices: list[Message] = field(default_factory=list)
    tables: list[Message] = field(default_factory=list)
    parcels: list[Parcel] = field(default_factory=list)
    arrivals: Arrivals = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.notices) + len(self.tables) + sum(map(len, self.parcels))

    def messages(self) -> Iterator[Message]:
        yield from self.tables
        for parcel in self.parcels:
            yield from parcel.messages()
        yield from self.notices


class Outbox:
    """The engine's subscriber. The engine's lock guards it, and only one thread packs and settles."""

    def __init__(self, engine: Engine, wake: Callable[[], None]) -> None:
        self._engine, self._wake = engine, wake
        self.latency = Latency(engine.metrics)
        self.tables = SlotTables(engine)
        self.embeddings, self._rade = EmbeddingFeed(engine), RadeFeed(engine, self.tables)
        self.feeds: tuple[Feed, ...] = self.embeddings, self._rade, AmbiguityFeed(engine)
        self.notices: deque[Message] = deque()  # rejections and refresh records, until acknowledged
        self._sweeps: dict[Feed, Sweep] = {feed: Sweep() for feed in self.feeds}
        self._fresh: list[Rows] = []
        self._fresh_count = 0
        self._fresh_at = -np.inf
        self._fresh_arrivals: Arrivals = []
        self._unrefreshed_arrivals: deque[tuple[int, NDArray[np.float64]]] = deque(maxlen=1000)
        self._milestones: deque[_Milestone] = deque(maxlen=1000)
        self._swept = 0
        self._tables_due = False
        self._in_flight = 0

    @property
    def backlog(self) -> int:
        """An upper bound, and 0 only once the output has caught up."""
        rows = self._engine.graph.rows
        sweeping = sum(sweep.remaining(rows) for sweep in self._sweeps.values())
        return (
            sweeping
            + self._fresh_count
            + len(self.notices)
            + len(self._milestones)
            + self._tables_due
            + self._in_flight
        )

    @property
    def congested(self) -> bool:
        return len(self.notices) > MOST_NOTICES

    def changed(self, rows: Rows) -> None:
        self._fresh.append(rows)
        self._fresh_count += len(rows)
        self._fresh_at = time.monotonic()
        if self._fresh_count > MOST_FRESH:
            self._sweep_embeddings(None, self._take_fresh()[1])
        self._wake()

    def refreshed(self, record: RefreshRecord | None, events: int) -> None:
        arrivals = []
        while self._unrefreshed_arrivals and self._unrefreshed_arrivals[0][0] <= events:
            arrivals.append(self._unrefreshed_arrivals.popleft()[1])
        self._sweep_embeddings(record, arrivals)
        if not self._engine.analyses:
            self.analysed()
        self._wake()

    def analysed(self) -> None:
        for feed in self.feeds[1:]:
            if feed.ledger.width or feed.ledger.state.any():
                self._sweeps[feed].request()
        self._tables_due = True
        self._wake()

    def coordinates(self) -> tuple[Values, Values]:
        with self._engine.lock:
            self.embeddings.ledger.reserve(self._engine.graph.rows)
            return self.embeddings.coordinates()

    def arrived(self, times: NDArray[np.float64], folded: bool) -> None:
        """Time the events that were just applied, from `times` until their vectors are acknowledged."""
        if not folded:
            self._unrefreshed_arrivals.append((self._engine.state.events, times))
        elif self._fresh:
            self._fresh_arrivals.append(times)

    def reject(self, rejections: Sequence[RejectedRecord]) -> None:
        self.notices.extend(Message(REJECTED, None, msgspec.json.encode(record)) for record in rejections)
        self._wake()

    def still_published(self) -> NDArray[np.bool_]:
        """For each row, whether any topic may hold a record of it."""
        rows = self._engine.graph.rows
        held = np.zeros(rows, np.bool_)
        for feed in self.feeds:
            feed.ledger.reserve(rows)
            held |= feed.ledger.state[:rows] != ABSENT
        return held

    def unsent_refreshes(self) -> list[RefreshRecord]:
        return [milestone.record for milestone in self._milestones if milestone.record]

    def send_after_first_sweep(self, record: RefreshRecord) -> None:
        """Queue the record of a refresh whose vectors an earlier run had not finished sending."""
        self._milestones.append(_Milestone((1, 0), 0, record, []))

    def pack(self) -> Shipment:
        """The next write: fresh vectors first, and then a share of the backlog. Empty only if nothing is due."""
        lock, shipment = self._engine.lock, Shipment()
        with lock:
            self._pass_milestones()
        room = QUIET_SHARE if time.monotonic() > self._fresh_at + QUIET_AFTER else BUSY_SHARE
        backlog: list[tuple[Feed, Rows]] = []
        for feed, sweep in self._sweeps.items():
            due = []
            while room and not sweep.done:
                with lock:
                    due.append(self._advance(feed, sweep, room))
                room -= len(due[-1])
                if self._fresh:
                    room = 0
            if due:
                backlog.append((feed, np.unique(np.concatenate(due))))
        with lock:
            self._fill(shipment, backlog)
            if not len(shipment):
                self._pass_milestones()
                self._fill(shipment, [])
        return shipment

    def settle(self, shipment: Shipment) -> None:
        """Note that the sink has acknowledged `shipment`."""
        published = self._engine.metrics.published
        for parcel in shipment.parcels:
            parcel.settle()
            published.labels(parcel.feed.topic).inc(len(parcel))
        for message in shipment.tables:
            self.tables.enter(message.key or "", message.value)
        published.labels(REPRESENTATIVES).inc(len(shipment.tables))
        for _ in shipment.notices:
            published.labels(self.notices.popleft().topic).inc()
        self.latency.observe(shipment.arrivals)
        self._in_flight = 0

    def _advance(self, feed: Feed, sweep: Sweep, room: int) -> Rows:
        rows = sweep.ahead(self._engine.graph.rows, ROWS_COMPARED)
        due = feed.due(rows)
        visited = len(rows) if len(due) <= room else int(due[room] - rows[0])
        self._in_flight += 1  # so that the backlog never reads 0 between here and the write
        sweep.advance(visited, self._engine.graph.rows)
        if feed is self.embeddings:
            self._swept += len(due[:room])
        elif feed is self._rade and sweep.done:
            self._tables_due = True
        return due[:room]

    def _fill(self, shipment: Shipment, backlog: list[tuple[Feed, Rows]]) -> None:
        fresh, shipment.arrivals = self._take_fresh()
        packed = []
        if len(fresh):
            packed += [feed.pack(fresh, only_tombstones=feed is not self.embeddings) for feed in self.feeds]
        packed += [
            feed.pack(rows[~np.isin(rows, fresh)] if feed is self.embeddings else rows) for feed, rows in backlog
        ]
        shipment.parcels = [parcel for parcel in packed if parcel]
        if self._tables_due:
            # Tables are retired only when no vector is on its way.
            resting = self._sweeps[self._rade].done and all(
                parcel.feed is not self._rade for parcel in shipment.parcels
            )
            shipment.tables = self.tables.due(self._rade.tables_in_use() if resting else None)
            self._tables_due = self._sweeps[self._rade].done and not resting
        shipment.notices = [self.notices[index] for index in range(min(len(self.notices), QUIET_SHARE))]
        self._in_flight = len(shipment)

    def _take_fresh(self) -> tuple[Rows, Arrivals]:
        rows = np.unique(np.concatenate(self._fresh)) if self._fresh else np.zeros(0, np.int64)
        arrivals = self._fresh_arrivals
        self._fresh, self._fresh_count, self._fresh_arrivals = [], 0, []
        return rows, arrivals

    def _sweep_embeddings(self, record: RefreshRecord | None, arrivals: Arrivals) -> None:
        mark = self._sweeps[self.embeddings].request()
        self._milestones.append(_Milestone(mark, self._swept, record, arrivals))

    def _pass_milestones(self) -> None:
        """Called only when all that the sweep has found is acknowledged."""
        while self._milestones and self._sweeps[self.embeddings].at >= self._milestones[0].mark:
            milestone = self._milestones[0]
            self.latency.observe(milestone.arrivals)
            if record := milestone.record:
                record.moved = self._swept - milestone.swept_before
                self._engine.metrics.moved.set(min(1, record.moved / max(record.nodes, 1)))
                self.notices.append(Message(REFRESHES, None, msgspec.json.encode(record)))
            self._milestones.popleft()
