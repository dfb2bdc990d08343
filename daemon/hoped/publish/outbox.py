"""What is to be sent next, and what the output is known to hold."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import msgspec
import numpy as np
import pyarrow as pa

from hoped.engine.results import Analysed, Applied, NodeVectors, Refreshed, Result
from hoped.graph.ids import IdTable, too_many_spare
from hoped.metrics import Metrics
from hoped.model.records import REFRESHES, REJECTED, REPRESENTATIVES, Message, RefreshRecord
from hoped.model.sink import SinkPosition
from hoped.publish.announcer import Announcer
from hoped.publish.feed import Feed, Parcel
from hoped.publish.feeds import AmbiguityFeed, EmbeddingFeed, RadeFeed
from hoped.publish.latency import Arrivals, Latency
from hoped.publish.ledger import ABSENT
from hoped.publish.nodes import OutputNodes
from hoped.publish.recovery import ReadBack, enter_records
from hoped.publish.saved import OutputState, SavedOutbox
from hoped.publish.slot_tables import SlotTables
from hoped.publish.sweep import Cursor, Sweep
from hoped.settings import Settings
from hoped_solver.arrays import Flags, Floats, Rows, inverted

MOST_FRESH = 30_000  # rows; more than that are left to the sweep
MOST_NOTICES = 10_000  # ingest waits while more rejections and refresh records than this are unsent
# Backlog records in one write. A fresh vector may have to wait for that write, so it is small while they keep coming.
BUSY_SHARE, QUIET_SHARE, QUIET_AFTER = 100, 2000, 2.0
ROWS_COMPARED = 2048  # under the lock at a time
MOST_TIMED_BATCHES = 10_000  # that wait in an outage; older ones go unmeasured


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
    """The engine's listener. It keeps what it is told under a lock of its own, and never calls the engine.

    Only one thread packs and settles.
    """

    def __init__(self, settings: Settings, metrics: Metrics, wake: Callable[[], None]) -> None:
        self._metrics, self._wake = metrics, wake
        self._analyses = settings.rade or settings.ambiguity
        self._lock = threading.Lock()
        self.latency = Latency(metrics)
        self.position: SinkPosition | None = None  # of all that the ledgers count as acknowledged
        self._nodes = nodes = OutputNodes()
        self._tables = SlotTables(nodes)
        self._embeddings = EmbeddingFeed(nodes, settings)
        self._rade, self._ambiguity = RadeFeed(nodes, settings, self._tables), AmbiguityFeed(nodes, settings)
        self._feeds: tuple[Feed, ...] = self._embeddings, self._rade, self._ambiguity
        self._sweeps: dict[Feed, Sweep] = {feed: Sweep() for feed in self._feeds}
        self._notices: deque[Message] = deque()  # rejections and refresh records, until acknowledged
        self._announcer = Announcer()
        self._fresh: list[Rows] = []
        self._fresh_count = 0
        self._fresh_at = -np.inf
        self._fresh_arrivals: Arrivals = []
        self._unrefreshed_arrivals: deque[tuple[int, Floats]] = deque(maxlen=MOST_TIMED_BATCHES)
        self._unswept_arrivals: deque[tuple[Cursor, Floats]] = deque(maxlen=MOST_TIMED_BATCHES)
        self._version = self._refreshed_events = self._swept = self._in_flight = 0
        self._tables_due = False
        self._verdict_due = False  # on whether the newest refresh may join the series that is being sent
        self._has_departed = False  # a node that is gone still has its id here
        self._tidy_when_idle = False

    @property
    def backlog(self) -> int:
        """An upper bound, and 0 only once the output has caught up."""
        sweeping = sum(sweep.remaining(len(self._nodes)) for sweep in self._sweeps.values())
        return sweeping + self._fresh_count + self.unsent_notices + self._tables_due + self._in_flight

    @property
    def unsent_notices(self) -> int:
        return len(self._announcer) + len(self._notices)

    @property
    def congested(self) -> bool:
        # Restored announcements wait for a refresh, and that for the input, so they must not hold the input back.
        resting = self._sweeps[self._embeddings].done
        return (len(self._notices) if resting else self.unsent_notices) > MOST_NOTICES

    def receive(self, result: Result) -> None:
        with self._lock:
            match result:
                case Applied():
                    self._take_changes(result)
                case Refreshed():
                    self._take_refresh(result)
                case Analysed():
                    self._take_analysis(result)
        self._wake()

    def pack(self) -> Shipment:
        """The next write: fresh vectors first, and then a share of the backlog. Empty only if nothing is due."""
        shipment = Shipment()
        with self._lock:
            self._announce()
        # Readers hold a series back until it is whole, and its fresh vectors with it, so it goes at full speed.
        hurried = self._announcer.series_end is not None or time.monotonic() > self._fresh_at + QUIET_AFTER
        room = QUIET_SHARE if hurried else BUSY_SHARE
        backlog: list[tuple[Feed, Rows]] = []
        for feed, sweep in self._sweeps.items():
            due = []
            while room and not sweep.done:
                with self._lock:
                    due.append(self._advance(feed, sweep, room))
                room -= len(due[-1])
                if self._fresh:
                    room = 0
            if due:
                backlog.append((feed, np.unique(np.concatenate(due))))
        with self._lock:
            self._fill(shipment, backlog)
            if not len(shipment):
                self._announce()
                self._fill(shipment, [])
                self._shrink_if_idle()
        return shipment

    def settle(self, shipment: Shipment, position: SinkPosition | None) -> None:
        """Note that the sink has acknowledged `shipment`, and now stands at `position`."""
        published = self._metrics.published
        self.latency.observe(shipment.arrivals)
        with self._lock:
            for parcel in shipment.parcels:
                parcel.settle()
                published.labels(parcel.feed.topic).inc(len(parcel))
            for message in shipment.tables:
                self._tables.enter(message.key or "", message.value)
            published.labels(REPRESENTATIVES).inc(len(shipment.tables))
            for _ in shipment.notices:
                published.labels(self._notices.popleft().topic).inc()
            self.position, self._in_flight = position, 0
            self._shrink_if_idle()

    def saved(self) -> SavedOutbox | None:
        """None without an output."""
        with self._lock:
            if self.position is None:
                return None
            notices = [(notice.topic, msgspec.Raw(notice.value or b"")) for notice in self._notices]
            announced = self._announcer.records, self._announcer.series, self._announcer.whole_series
            offsets, text = self._nodes.ids.packed(np.arange(len(self._nodes)), only=self._published())
            arrays: dict[str, np.ndarray] = {"id_offsets": offsets, "id_text": text}
            for feed in self._feeds:
                arrays |= {f"{feed.topic}/{name}": a for name, a in feed.ledger.to_arrays(len(self._nodes)).items()}
            return SavedOutbox(
                OutputState(dict(self.position), dict(self._tables.published), notices, *announced), arrays
            )

    def restore_ledgers(self, saved: SavedOutbox) -> None:
        """Only for an output that still holds what it held at the checkpoint."""
        with self._lock:
            self._tables.published = dict(saved.state.tables)
            self._announcer.continue_from(saved.state.series, saved.state.whole_series)
            self._nodes.replace(IdTable.of(saved.arrays["id_offsets"], saved.arrays["id_text"]))
            for feed in self._feeds:
                feed.ledger.load({name: saved.arrays[f"{feed.topic}/{name}"] for name in ("state", "tags", "values")})
            self._nodes.in_graph &= self._published()
            self._tidy_when_idle = True
            self._shrink_if_idle()

    def restore_unsent(self, saved: OutputState, announced: int) -> None:
        """Queue what was waiting, but for the refresh records up to version `announced`."""
        with self._lock:
            refreshes = []
            for topic, value in saved.notices:
                if topic == REFRESHES:  # it waits for a sweep again, since this may be another output
                    refreshes.append(msgspec.json.decode(value, type=RefreshRecord))
                else:
                    self._notices.append(Message(topic, None, bytes(value)))
            self._announcer.unswept += [record for record in refreshes + saved.refreshes if record.version > announced]

    def read_back(self, batches: Iterable[list[Message]], found: ReadBack) -> ReadBack:
        """Enter the output's own records in the ledgers, and add them to what was `found` before."""
        for messages in batches:
            with self._lock:
                found = enter_records(messages, self._feeds, self._tables, found)
        with self._lock:
            whole_series = found.last_refresh.series if found.last_refresh else 0
            self._announcer.continue_from(self._embeddings.top_series, whole_series)
        if self.position is not None and not found.continues:
            found = replace(found, needs_refresh=True)
        versions = (feed.top_version for feed in self._feeds)
        return found.with_ledgers(max(versions), self._embeddings.top_epoch, *self._tables.newest_published())

    def published_ids(self) -> pa.LargeStringArray:
        """The nodes of which readers may hold a record."""
        with self._lock:
            return self._nodes.ids.texts(np.flatnonzero(self._published()))

    def anchors(self, epoch: int) -> NodeVectors:
        with self._lock:
            return self._embeddings.anchors(epoch)

    def _take_changes(self, applied: Applied) -> None:
        folded = [self._embeddings.take_folded(applied.folded)] if applied.folded else []
        held_back = self._embeddings.holds_back
        changed = [] if held_back else folded
        if applied.gone is not None:
            gone = self._nodes.ids.find(applied.gone)
            changed.append(self._drop(gone[gone >= 0]))
        if changed:
            self._fresh += changed
            self._fresh_count += sum(map(len, changed))
            self._fresh_at = time.monotonic()
        if applied.arrivals is not None and (applied.awaits_refresh_of or held_back):
            self._unrefreshed_arrivals.append((applied.awaits_refresh_of or 0, applied.arrivals))
        elif applied.arrivals is not None and self._fresh:
            self._fresh_arrivals.append(applied.arrivals)
        if self._fresh_count > MOST_FRESH:
            self._sweep_embeddings(self._take_fresh()[1])
        self._notices.extend(Message(REJECTED, None, msgspec.json.encode(record)) for record in applied.rejections)

    def _take_refresh(self, refreshed: Refreshed) -> None:
        self._drop(self._nodes.take(refreshed.roster))
        if self._has_departed:
            self._tidy_when_idle = True
            self._forget_unpublished()
        self._version, self._refreshed_events = refreshed.version, refreshed.events
        if refreshed.record:
            self._announcer.unswept.append(refreshed.record)
        if refreshed.vectors:
            waiting = self._embeddings.holds_back and not self._verdict_due
            self._embeddings.take_refresh(refreshed.vectors, refreshed.version, refreshed.epoch)
            # The ledger does not show a write that is on its way, so the verdict waits for it.
            self._verdict_due = not waiting and self._announcer.series_end is not None and self._in_flight > 0
            if not (waiting or self._verdict_due or self._newest_spoils_series()):
                self._send_newest()
        else:
            self._sweep_embeddings([])
        if not (refreshed.vectors and self._analyses):
            self._ambiguity.withdraw_old_splits(refreshed.version)
            self._sweep_analysis()

    def _newest_spoils_series(self) -> bool:
        """Then the series is finished first. Begun anew at each such refresh, it might never be whole."""
        if (end := self._announcer.series_end) is None:
            return False
        feed = self._embeddings
        return feed.newest_starts_epoch or feed.newest_clashes(self._sweeps[feed].behind(end, len(self._nodes)))

    def _send_newest(self) -> None:
        arrivals = []
        while self._unrefreshed_arrivals and self._unrefreshed_arrivals[0][0] <= self._refreshed_events:
            arrivals.append(self._unrefreshed_arrivals.popleft()[1])
        clashes = self._embeddings.newest_clashes(np.arange(len(self._nodes)))
        self._announcer.begin_round(self._version, self._sweep_embeddings(arrivals), self._swept, clashes)
        self._embeddings.send_newest(self._announcer.series)

    def _take_analysis(self, analysed: Analysed) -> None:
        self._rade.take_analysis(analysed)
        self._ambiguity.take_analysis(analysed)
        self._sweep_analysis()

    def _drop(self, rows: Rows) -> Rows:
        self._nodes.drop(rows)
        self._has_departed |= len(rows) > 0
        for feed in self._feeds:
            feed.drop(rows)
        return rows

    def _sweep_embeddings(self, arrivals: Arrivals) -> Cursor:
        after = self._sweeps[self._embeddings].request()
        self._unswept_arrivals.extend((after, times) for times in arrivals)
        return after

    def _sweep_analysis(self) -> None:
        for feed in self._feeds[1:]:
            if feed.ledger.width or feed.ledger.state.any():
                self._sweeps[feed].request()
        self._tables_due = True
        self._tidy_when_idle |= self._has_departed

    def _advance(self, feed: Feed, sweep: Sweep, room: int) -> Rows:
        rows = sweep.ahead(len(self._nodes), ROWS_COMPARED)
        due = feed.due(rows)
        visited = len(rows) if len(due) <= room else int(due[room] - rows[0])
        self._in_flight += 1  # so that the backlog never reads 0 between here and the write
        sweep.advance(visited, len(self._nodes))
        if feed is self._embeddings:
            self._swept += len(due[:room])
        elif feed is self._rade and sweep.done:
            self._tables_due = True
        return due[:room]

    def _fill(self, shipment: Shipment, backlog: list[tuple[Feed, Rows]]) -> None:
        self._in_flight += 1
        fresh, shipment.arrivals = self._take_fresh()
        packed = []
        if len(fresh):
            packed += [feed.pack(fresh, only_tombstones=feed is not self._embeddings) for feed in self._feeds]
        packed += [
            feed.pack(rows[~np.isin(rows, fresh)] if feed is self._embeddings else rows) for feed, rows in backlog
        ]
        shipment.parcels = [parcel for parcel in packed if parcel]
        if self._tables_due:
            # Tables are retired only when no vector is on its way.
            resting = self._sweeps[self._rade].done and all(
                parcel.feed is not self._rade for parcel in shipment.parcels
            )
            shipment.tables = self._tables.due(self._rade.tables_in_use() if resting else None, self._version)
            self._tables_due = self._sweeps[self._rade].done and not resting
        shipment.notices = list(islice(self._notices, QUIET_SHARE))
        self._in_flight = len(shipment)

    def _take_fresh(self) -> tuple[Rows, Arrivals]:
        rows = np.unique(np.concatenate(self._fresh)) if self._fresh else np.zeros(0, np.int64)
        arrivals = self._fresh_arrivals
        self._fresh, self._fresh_count, self._fresh_arrivals = [], 0, []
        return rows, arrivals

    def _announce(self) -> None:
        """Called only when all that the sweep has found is acknowledged."""
        reached, arrivals = self._sweeps[self._embeddings].at, []
        while self._unswept_arrivals and self._unswept_arrivals[0][0] <= reached:
            arrivals.append(self._unswept_arrivals.popleft()[1])
        self.latency.observe(arrivals)
        for record in self._announcer.due(reached, self._swept):
            self._metrics.moved.set(min(1, record.moved / max(record.nodes, 1)))
            self._notices.append(Message(REFRESHES, None, msgspec.json.encode(record)))
        judges, self._verdict_due = self._verdict_due or self._announcer.series_end is None, False
        if judges and self._embeddings.holds_back and not self._newest_spoils_series():
            self._send_newest()

    def _published(self) -> Flags:
        """For each row, whether any topic may hold a record of it."""
        published = np.zeros(len(self._nodes), np.bool_)
        for feed in self._feeds:
            feed.ledger.reserve(len(published))
            published |= feed.ledger.state[: len(published)] != ABSENT
        return published

    def _forget_unpublished(self) -> None:
        ids = self._nodes.ids
        departed = np.flatnonzero(ids.named & ~self._nodes.in_graph[: len(ids)])
        unneeded = departed[~self._published()[departed]]
        ids.forget(unneeded)
        ids.reuse(np.flatnonzero(~ids.named))
        self._has_departed = len(unneeded) < len(departed)

    def _shrink_if_idle(self) -> None:
        """Give back the rows of nodes that are gone. No sweep or write may be under way, since they hold rows."""
        if self._in_flight or not (self._tidy_when_idle and all(sweep.done for sweep in self._sweeps.values())):
            return
        self._tidy_when_idle = False
        self._forget_unpublished()
        nodes, before = self._nodes, len(self._nodes)
        if not too_many_spare(before, len(kept := np.flatnonzero(nodes.ids.named))):
            return
        nodes.keep(kept)
        if self._fresh:
            fresh = inverted(kept, before)[np.concatenate(self._fresh)]
            self._fresh = [fresh[fresh >= 0]]
        for feed, sweep in self._sweeps.items():
            feed.keep(kept)
            sweep.rewind()
