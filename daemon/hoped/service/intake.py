"""Takes events from the source to the engine."""

import logging
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.files.reading import read_edges
from hoped.metrics import Metrics
from hoped.model.records import BACKFILL
from hoped.model.source import Delivery, Source
from hoped.publish.outbox import Outbox
from hoped.service.fidelity import Fidelity
from hoped.service.memory import MemoryGuard
from hoped.service.quality import QualityMeter
from hoped.service.worker import Worker

log = logging.getLogger(__name__)

IDLE_AFTER = 60.0  # a partition that is silent for so long no longer holds expiry back
_BACKFILL_PARTITION = -1  # which is never waited for
_POLL = 0.1
_TIDY_EVERY = 2.0


class Intake:
    def __init__(self, engine: Engine, source: Source, outbox: Outbox, metrics: Metrics, worker: Worker) -> None:
        self._engine, self._source, self._outbox, self._worker = engine, source, outbox, worker
        self.memory = MemoryGuard(lambda: engine.settings)
        self.quality = QualityMeter(engine, metrics)
        self.fidelity = Fidelity(engine, metrics)
        self.lag = 0
        self.objection: str | None = None  # why input is paused
        self._polled_at = time.monotonic()
        self._heard_at = {part: self._polled_at for part in engine.timed_partitions if part != _BACKFILL_PARTITION}
        self._behind: frozenset[int] = frozenset()
        self._tidied_at = 0.0

    def active_partitions(self) -> list[int]:
        """Those with unread events, or recent ones. Silence counts only while the input is being read."""
        return [*self._behind, *self._recently_heard()]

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
            if objection := self.memory.objection(self._engine.size):
                raise HopedError(f"{path}: {objection}")
            batch.partition[:] = _BACKFILL_PARTITION
            self._engine.apply(batch, waiting=len(batch))
            self._engine.tidy()
        self._engine.add_input(BACKFILL)
        pa.default_memory_pool().release_unused()

    def step(self, waits_for_outbox: bool = True) -> bool:
        """Poll once, unless there is no room for the events or their rejections. Returns whether it is caught up."""
        objection = self.memory.objection(self._engine.size)
        if objection and not self.objection:
            log.error("%s", objection)
        self.objection, caught_up = objection, False
        if objection or (waits_for_outbox and self._outbox.congested):
            self._worker.pause(_POLL)
        else:
            polled_at = time.time()
            self._accept(delivery := self._worker.retry(lambda: self._source.poll(_POLL)), polled_at)
            caught_up = delivery.caught_up
        if time.monotonic() > self._tidied_at + _TIDY_EVERY:
            if objection:  # during a start no refresh runs, which would expire what is due
                self._engine.expire(self.active_partitions())
            self._engine.tidy(self.active_partitions())
            self._tidied_at = time.monotonic()
        return caught_up

    def _accept(self, delivery: Delivery, polled_at: float) -> None:
        engine, events = self._engine, delivery.events
        arrivals = self._outbox.latency.arrivals(events.record_time, polled_at, drained=not delivery.lag)
        self._worker.beat()
        if engine.settings.needs_time:
            self._note_activity(delivery)
        if topic_id := delivery.position.get("topic_id"):
            engine.add_input(topic_id)
        self.quality.sample(events)
        engine.apply(
            events, delivery.lag, position=delivery.position, rejections=delivery.rejections, arrivals=arrivals
        )
        self.fidelity.note(delivery)
        self.lag = delivery.lag

    def _note_activity(self, delivery: Delivery) -> None:
        now = time.monotonic()
        if now - self._polled_at > IDLE_AFTER / 10:  # the input was not being read, so its silence says nothing
            self._heard_at = dict.fromkeys(self._recently_heard(), now)
        self._polled_at, self._behind = now, delivery.behind
        self._heard_at |= dict.fromkeys(np.unique(delivery.events.partition).tolist(), now)

    def _recently_heard(self) -> list[int]:
        return [part for part, heard_at in list(self._heard_at.items()) if self._polled_at - heard_at < IDLE_AFTER]
