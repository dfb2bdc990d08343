"""Starts the parts in order, keeps their schedule, and stops them with the state saved."""

import gc
import logging
import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue

from apscheduler.schedulers.background import BackgroundScheduler

from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.errors import HopedError
from hoped.metrics import Metrics
from hoped.model.sink import Sink
from hoped.model.source import Source
from hoped.service.inputs import Inputs, with_named_input
from hoped.service.intake import Intake
from hoped.service.publisher import Publisher
from hoped.service.refresher import Refresher
from hoped.service.saver import Saver
from hoped.service.startup import Startup
from hoped.service.worker import Worker
from hoped.settings import Settings

log = logging.getLogger(__name__)

# Seconds from the request to stop. The last checkpoint is written in between.
_DRAINED_BY, _STOPPED_BY, _CLOSED_BY = 1.0, 2.0, 8.0


class Daemon:
    def __init__(self, settings: Settings, sources: Sequence[Source], sink: Sink | None, folder: StateFolder) -> None:
        """Open the state. A refusal changes nothing. `sources` are those of the settings' inputs, in order."""
        self.settings = settings
        self.metrics = metrics = Metrics()
        folder.claim()
        checkpoint = folder.load()
        saved, saved_outbox = (checkpoint.engine, checkpoint.outbox) if checkpoint else (None, None)
        saved = saved and with_named_input(saved, settings, sources)
        metrics.checkpoints_damaged.set(folder.damaged)
        self.ingest = Worker("ingest", self._ingest, self._crash)
        self.publisher = Publisher(settings, sink, metrics, self._crash)
        outbox = self.publisher.outbox
        self.engine = engine = Engine(settings, saved, metrics, outbox.receive)
        self.inputs = Inputs(settings, engine.state.by_input, sources, self.ingest, self._crash)
        self.intake = Intake(engine, self.inputs, outbox, metrics, self.ingest)
        self.saver = Saver(folder, engine, outbox, saved.state if saved else None, metrics, self._crash)
        self.refresher = Refresher(engine, self.intake, self.saver, metrics, self._crash)
        parts = self.intake, self.publisher, self.saver
        self._startup = Startup(engine, sink, parts, saved_outbox, self.ingest)
        if saved:
            log.info("resumed %s nodes and %s edges", f"{engine.size.nodes:,}", f"{engine.size.edges:,}")
        self.saver.gives_way_to = self.refresher.worker, self.refresher.analyst
        self.workers = (
            self.ingest,
            self.publisher.worker,
            self.refresher.worker,
            self.refresher.analyst,
            self.saver.worker,
        )
        self.caught_up = self.stopping = self._may_save = False
        self._stop_requests: SimpleQueue[None] = SimpleQueue()
        self._scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
        self._error: BaseException | None = None

    def request_stop(self) -> None:
        """Safe in a signal handler, which must take no lock: a `SimpleQueue` is reentrant."""
        self.stopping = True
        self._stop_requests.put(None)

    def start_up(self) -> None:
        """The ingest thread's first job."""
        self._startup.run(self._start_saving)
        self.caught_up = True
        log.info("caught up with the input: %s events so far", f"{self.engine.state.events:,}")

    def run(self) -> None:
        """Work until a stop is requested, or a part fails; its error is then raised."""
        self._scheduler.start()
        for worker in self.workers:
            worker.start()
        self.ingest.wake()
        self._stop_requests.get()
        self._stop()
        if self._error:
            raise self._error
        if self.saver.problem:
            raise HopedError(self.saver.problem)

    def _crash(self, error: BaseException) -> None:
        self._error = self._error or error
        self.request_stop()

    def _ingest(self) -> None:
        try:
            self.start_up()
            # A full collection would stop every thread for 100 ms or more, just to walk the libraries' objects.
            gc.collect()
            gc.freeze()
            self._every(self.settings.refresh_every, self.refresher.worker)
            self.refresher.worker.wake()
            while True:
                self.intake.step()
                self.refresher.hurry_if_wanted()
        finally:
            self.inputs.close()

    def _start_saving(self) -> None:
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
        try:
            if not self.saver.worker.join(deadline):
                raise TimeoutError
            self.saver.save(timeout=_STOPPED_BY)
        except TimeoutError:
            raise HopedError(
                "stopped without a last checkpoint, since a thread hangs; the one before is kept"
            ) from None
        if not self.saver.problem:
            log.info("stopped, with the state saved")
