"""Takes events from the source to the engine."""

import logging
import time
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.ingest.files import read_edges
from hoped.ingest.source import Delivery, Source
from hoped.publish.outbox import Outbox
from hoped.refresh.state import BACKFILL
from hoped.service.memory import MemoryGuard
from hoped.service.worker import Worker

log = logging.getLogger(__name__)

IDLE_AFTER = 60.0  # a partition that is silent for so long no longer holds expiry back
_BACKFILL_PARTITION = -1  # which is never waited for
_POLL = 0.1
_TIDY_EVERY = 2.0
_LOG_REJECTIONS_EVERY = 5.0


class Intake:
    def __init__(self, engine: Engine, source: Source, outbox: Outbox, worker: Worker) -> None:
        self._engine, self._source, self._outbox, self._worker = engine, source, outbox, worker
        self.memory = MemoryGuard(engine.settings)
        self.caught_up = False
        self.lag = 0
        self.objection: str | None = None  # why input is paused
        self._polled_at = time.monotonic()
        known = engine.graph.clock.partitions if engine.graph.clock else {}
        self._heard_at = {part: self._polled_at for part in known if part != _BACKFILL_PARTITION}
        self._tidied_at = self._logged_at = 0.0

    def active_partitions(self) -> list[int]:
        """Those with unread events, or recent ones. Silence counts only while the input is being read."""
        return [part for part, heard_at in list(self._heard_at.items()) if self._polled_at - heard_at < IDLE_AFTER]

    def backfill(self, path: Path) -> None:
        """Load the file, unless the stored graph already starts with one."""
        state = self._engine.state
        if BACKFILL in state.inputs:
            log.info("the stored graph already holds a backfill, so %s is not loaded", path)
            return
        if state.events:
            raise HopedError(
                f"cannot backfill {path} into a graph that already holds later events, whose deletions it would undo. "
                "Leave --backfill out, or give a new --state folder"
            )
        log.info("loading %s", path)
        for batch in read_edges(path, self._engine.settings):
            self._worker.beat()
            if objection := self.memory.objection(self._engine.graph):
                raise HopedError(f"{path}: {objection}")
            batch.partition[:] = _BACKFILL_PARTITION
            self._engine.apply(batch, waiting=len(batch))
            self._engine.tidy()
        state.inputs += (BACKFILL,)
        pa.default_memory_pool().release_unused()

    def step(self) -> None:
        """Poll once, unless there is no room for the events or their rejections."""
        objection = self.memory.objection(self._engine.graph)
        if objection and not self.objection:
            log.error("%s", objection)
        self.objection = objection
        if objection or self._outbox.congested:
            self._worker.pause(_POLL)
        else:
            polled_at = time.time()
            self._accept(self._worker.insist(lambda: self._source.poll(_POLL)), polled_at)
        if time.monotonic() > self._tidied_at + _TIDY_EVERY:
            self._engine.tidy(self.active_partitions())
            self._tidied_at = time.monotonic()

    def _accept(self, delivery: Delivery, polled_at: float) -> None:
        engine, events = self._engine, delivery.events
        arrivals = self._outbox.latency.arrivals(events.record_time, polled_at, drained=not delivery.lag)
        with engine.lock:
            self._worker.beat()
            if engine.graph.clock:
                self._note_activity(delivery)
            if len(events):
                self._outbox.arrived(arrivals, folded=engine.apply(events, delivery.lag))
            if delivery.rejections:
                self._reject(delivery)
            engine.state.position = dict(delivery.position)
            if (topic_id := delivery.position.get("topic_id")) and topic_id not in engine.state.inputs:
                engine.state.inputs += (topic_id,)
        self.lag = delivery.lag
        self.caught_up |= delivery.caught_up

    def _note_activity(self, delivery: Delivery) -> None:
        now = time.monotonic()
        if now - self._polled_at > IDLE_AFTER / 10:  # the input was not being read, so its silence says nothing
            self._heard_at = dict.fromkeys(self.active_partitions(), now)
        self._polled_at = now
        self._heard_at |= dict.fromkeys([*np.unique(delivery.events.partition).tolist(), *delivery.behind], now)

    def _reject(self, delivery: Delivery) -> None:
        count, first = len(delivery.rejections), delivery.rejections[0]
        self._engine.state.rejected += count
        self._engine.metrics.rejected.inc(count)
        self._outbox.reject(delivery.rejections)
        if time.monotonic() > self._logged_at + _LOG_REJECTIONS_EVERY:
            self._logged_at = time.monotonic()
            place, total = msgspec.json.encode(first.position).decode(), self._engine.state.rejected
            log.warning("rejected the record at %s: %s (%d rejected in all)", place, first.reason, total)
