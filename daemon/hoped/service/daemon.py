"""Starts the parts in order, keeps their schedule, and stops them with the state saved."""

import gc
import logging
import threading
import time

from apscheduler.schedulers.background import BackgroundScheduler

from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.ingest.source import Source
from hoped.publish.recovery import check_rebuild_has_arrived, check_rebuild_is_whole
from hoped.publish.sink import Sink
from hoped.records import RefreshRecord
from hoped.service.intake import Intake
from hoped.service.publisher import Publisher
from hoped.service.refresher import Refresher
from hoped.service.saver import Saver
from hoped.service.worker import Worker
from hoped.settings import Settings

log = logging.getLogger(__name__)

# Seconds from the request to stop. The last checkpoint is written in between.
_DRAINED_BY, _STOPPED_BY, _CLOSED_BY = 1.0, 2.0, 8.0


class Daemon:
    def __init__(self, settings: Settings, source: Source, sink: Sink | None, folder: StateFolder) -> None:
        """Open the state. A refusal changes nothing."""
        self.settings, self._source, self._folder = settings, source, folder
        folder.claim()
        self._checkpoint = folder.load()
        self._saved_epoch = self._checkpoint.content.engine.epoch if self._checkpoint else None
        self.engine = engine = self._checkpoint.engine(settings) if self._checkpoint else Engine(settings)
        engine.metrics.checkpoints_damaged.set(folder.damaged)
        self.ingest = Worker("ingest", self._ingest, self._crash)
        self.publisher = Publisher(engine, sink, self._crash)
        engine.subscribers = self.publisher.outbox
        self.intake = Intake(engine, source, self.publisher.outbox, self.ingest)
        self.saver = Saver(folder, engine, self.publisher, self._crash)
        self.refresher = Refresher(engine, self.intake, self.saver, self._crash)
        self.saver.gives_way_to = self.refresher.worker, self.refresher.analyst
        self.workers = (
            self.ingest,
            self.publisher.worker,
            self.refresher.worker,
            self.refresher.analyst,
            self.saver.worker,
        )
        self.stopping = threading.Event()
        self._may_save = False
        self._scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
        self._error: BaseException | None = None

    def run(self) -> None:
        """Work until `stopping` is set, or a part fails; its error is then raised."""
        self._scheduler.start()
        self.ingest.start()
        self.ingest.wake()
        self.stopping.wait()
        self._stop()
        if self._error:
            raise self._error
        if self.saver.problem:
            raise HopedError(self.saver.problem)

    def _crash(self, error: BaseException) -> None:
        self._error = self._error or error
        self.stopping.set()

    def _ingest(self) -> None:
        try:
            rebuilding = self._open()
            # A rebuilt graph is saved only once it is known to be the one behind the output.
            if not rebuilding:
                self._start_saving()
            while not self.intake.caught_up:
                self.intake.step()
            if rebuilding:
                check_rebuild_has_arrived(self.engine, rebuilding)
                self._start_saving()
            log.info("caught up with the input: %s events so far", f"{self.engine.state.events:,}")
            # A full collection would stop every thread for 100 ms or more, just to walk the libraries' objects.
            gc.collect()
            gc.freeze()
            self._every(self.settings.refresh_every, self.refresher.worker)
            self.refresher.worker.wake()
            while True:
                self.intake.step()
                self.refresher.hurry_if_wanted()
        finally:
            self._source.close()

    def _open(self) -> RefreshRecord | None:
        """Returns the output's last refresh, if the graph behind it has to be built anew."""
        engine, state = self.engine, self.engine.state
        if self._checkpoint:
            log.info("resumed %s nodes and %s edges", f"{engine.graph.nodes:,}", f"{engine.graph.edges:,}")
        # The input comes first: a daemon that has to refuse it must not take the output from another.
        self.ingest.insist(lambda: self._source.open(state.position))
        last = self.publisher.recover(self._checkpoint, self.ingest)
        if (begun := self._folder.begun_version()) > state.version:
            state.version, state.revision = begun, state.revision + 1
        if self._checkpoint and not state.stale:
            self.saver.count_as_saved()
        self._checkpoint = None
        if state.position is None:
            check_rebuild_is_whole(engine, self.publisher.outbox, self.ingest.insist(self._source.reaches_start))
        if self.settings.backfill:
            self.intake.backfill(self.settings.backfill)
        for worker in self.workers[1:]:
            worker.start()
        return last if state.position is None else None

    def _start_saving(self) -> None:
        # A new epoch, or a backfill, is on disk before its first vector goes out.
        if self.engine.state.epoch != self._saved_epoch or self.engine.state.position is None:
            self.saver.save(self.ingest.beat)
        self._may_save = True
        self._every(self.settings.checkpoint_every, self.saver.worker)

    def _every(self, seconds: float, worker: Worker) -> None:
        # A job only wakes its worker. APScheduler would drop a tick in an overrun, and swallow the job's errors.
        self._scheduler.add_job(worker.wake, "interval", seconds=seconds, name=worker.name)

    def _stop(self) -> None:
        asked_at = time.monotonic()
        self._scheduler.shutdown(wait=False)
        for worker in self.workers:
            if worker is not self.publisher.worker:
                worker.stop()
        while not (self.publisher.worker.idle or self._error) and time.monotonic() < asked_at + _DRAINED_BY:
            time.sleep(0.01)
        self.publisher.worker.stop()
        publisher_ended = self.publisher.worker.join(asked_at + _STOPPED_BY)
        closing = threading.Thread(target=self.publisher.close, daemon=True)
        if publisher_ended:
            closing.start()
        # After an unforeseen error the graph may hold half a batch; the last checkpoint is then the better one.
        if self._may_save and isinstance(self._error, HopedError | None):
            self._save_last(asked_at + _CLOSED_BY)
        if publisher_ended:
            closing.join(max(0.0, asked_at + _CLOSED_BY - time.monotonic()))

    def _save_last(self, deadline: float) -> None:
        if not (self.saver.worker.join(deadline) and self.engine.lock.acquire(timeout=_STOPPED_BY)):
            raise HopedError("stopped without a last checkpoint, since a thread hangs; the one before is kept")
        try:
            self.saver.save()
        finally:
            self.engine.lock.release()
        if not self.saver.problem:
            log.info("stopped, with the state saved")
