"""Takes events from the inputs to the engine."""

import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.files.reading import read_edges
from hoped.metrics import Metrics
from hoped.model.source import Delivery
from hoped.publish.outbox import Outbox
from hoped.service.fidelity import Fidelity
from hoped.service.inputs import POLL, Input, Inputs
from hoped.service.kinds_guard import KindsGuard
from hoped.service.memory import MemoryGuard
from hoped.service.quality import QualityMeter
from hoped.service.worker import Worker

log = logging.getLogger(__name__)

IDLE_AFTER = 60.0  # a partition that is silent for so long no longer holds expiry back
_TIDY_EVERY = 2.0


class Intake:
    def __init__(self, engine: Engine, inputs: Inputs, outbox: Outbox, metrics: Metrics, worker: Worker) -> None:
        self._engine, self.inputs, self._outbox, self._worker = engine, inputs, outbox, worker
        self.memory = MemoryGuard(lambda: engine.settings)
        self.quality = QualityMeter(engine, metrics)
        self.fidelity = Fidelity(engine, inputs.each, metrics)
        self._kinds = KindsGuard(engine, inputs.each)
        self.objection: str | None = None  # why input is paused
        self._polled_at = time.monotonic()
        self._heard_at = {part: self._polled_at for part in engine.timed_partitions if part >= 0}
        self._tidied_at = 0.0

    def active_partitions(self) -> list[int]:
        """Those with unread events, or recent ones. Silence counts only while the input is being read."""
        return [*self.inputs.behind, *self._recently_heard()]

    def backfill(self, one: Input, path: Path) -> None:
        """Load the file, unless this input's stored edges already start with one."""
        state = self._engine.state.by_input[one.number]
        if state.backfilled:
            log.info("the stored graph already holds a backfill, so %s is not loaded", path)
            return
        if state.events:
            raise HopedError(
                f"cannot backfill {path} into a graph that already holds later events, whose deletions it would undo. "
                "Leave --backfill out, or give a new --state folder"
            )
        log.info("loading %s", path)
        for batch in read_edges(path, one.settings):
            self._worker.beat()
            if objection := self.memory.objection(self._engine.size):
                raise HopedError(f"{path}: {objection}")
            batch.partition[:] = -1 - one.number  # which is never waited for
            self._engine.apply(batch, waiting=len(batch), number=one.number)
            self._engine.tidy()
        self._engine.note_backfill(one.number)
        pa.default_memory_pool().release_unused()

    def step(self, waits_for_outbox: bool = True) -> bool:
        """Poll once, unless there is no room for the events or their rejections. Returns whether it is caught up."""
        objection = self.memory.objection(self._engine.size)
        if objection and not self.objection:
            log.error("%s", objection)
        self.objection, caught_up = objection, False
        if objection or (waits_for_outbox and self._outbox.congested):
            self._worker.pause(POLL)
        else:
            polled_at = time.time()
            arrived = self.inputs.poll()
            self._worker.beat()
            if arrived:
                self._accept(*arrived, polled_at)
            caught_up = self.inputs.caught_up
        if time.monotonic() > self._tidied_at + _TIDY_EVERY:
            if objection:  # during a start no refresh runs, which would expire what is due
                self._engine.expire(self.active_partitions())
            self._engine.tidy(self.active_partitions())
            self._tidied_at = time.monotonic()
        return caught_up

    def _accept(self, one: Input, delivery: Delivery, polled_at: float) -> None:
        engine, events, lag = self._engine, delivery.events, self.inputs.readable
        self._kinds.check(one, events)
        if missed := self._kinds.missed_erases(one, events):
            delivery = replace(delivery, rejections=delivery.rejections + missed)
        arrivals = self._outbox.latency.arrivals(events.record_time, polled_at, drained=not lag)
        if engine.settings.needs_time:
            self._note_activity(delivery)
        self.quality.sample(events)
        engine.apply(
            events,
            lag,
            number=one.number,
            position=delivery.position,
            rejections=delivery.rejections,
            arrivals=arrivals,
        )
        self.fidelity.note(one, delivery)

    def _note_activity(self, delivery: Delivery) -> None:
        now = time.monotonic()
        if now - self._polled_at > IDLE_AFTER / 10:  # the input was not being read, so its silence says nothing
            self._heard_at = dict.fromkeys(self._recently_heard(), now)
        self._polled_at = now
        self._heard_at |= dict.fromkeys(np.unique(delivery.events.partition).tolist(), now)

    def _recently_heard(self) -> list[int]:
        return [part for part, heard_at in list(self._heard_at.items()) if self._polled_at - heard_at < IDLE_AFTER]
