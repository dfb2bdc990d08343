"""The thread that writes checkpoints."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from operator import attrgetter

from hoped.checkpoint.content import Checkpoint
from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.engine.state import EngineState
from hoped.metrics import Metrics
from hoped.publish.outbox import Outbox
from hoped.service.worker import Worker

log = logging.getLogger(__name__)

_LONGEST_WAIT = 60.0
_identity = attrgetter("epoch", "graph_id", "inputs", "weights")


class Saver:
    """`on_disk` is the state of the checkpoint that the engine was restored from."""

    def __init__(
        self,
        folder: StateFolder,
        engine: Engine,
        outbox: Outbox,
        on_disk: EngineState | None,
        metrics: Metrics,
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self.folder, self._engine, self._outbox, self._on_disk, self._metrics = folder, engine, outbox, on_disk, metrics
        self.worker = Worker("checkpointing", self._tick, on_crash)
        self.problem: str | None = None
        self.gives_way_to: Sequence[Worker] = ()
        self._saving = threading.Lock()
        self._saved: object = None
        self._saved_before: object = None
        self._unsaved_since: float | None = None

    @property
    def age(self) -> float:
        """How long a change has been known to be unsaved."""
        if self._unsaved_since is None and self._saved not in (None, self._fingerprint()):
            self._unsaved_since = time.monotonic()
        return time.monotonic() - since if (since := self._unsaved_since) else 0.0

    def save_identity(self, beat: Callable[[], None]) -> None:
        """At a start: a new epoch, graph id or backfill is on disk before its first vector goes out."""
        state, on_disk = self._engine.state, self._on_disk
        if on_disk is None or _identity(on_disk) != _identity(state):
            self.save(beat, again=True)
        elif state == on_disk and not state.stale:
            self._saved = self._fingerprint()

    def save(self, beat: Callable[[], None] = lambda: None, again: bool = False, timeout: float = -1) -> None:
        """Write a checkpoint if anything has changed, or `again`. A failure leaves the last one, and sets `problem`.

        Raises `TimeoutError` if another thread is still in the way after `timeout` seconds.
        """
        if not self._saving.acquire(timeout=timeout):
            raise TimeoutError
        try:
            if again or self._fingerprint() != self._saved:
                self._write(beat, timeout)
        finally:
            self._saving.release()

    def _write(self, beat: Callable[[], None], timeout: float) -> None:
        started, metrics = time.monotonic(), self._metrics
        with self._engine.frozen(timeout) as engine:
            fingerprint = self._fingerprint()
            checkpoint = Checkpoint(time.time(), engine, self._outbox.saved())
        try:
            metrics.checkpoint_size.set(self.folder.save(checkpoint, beat))
        except OSError as error:
            self.problem = f"cannot write a checkpoint in {self.folder.path}: {error.strerror or error}"
            log.error("%s; the last good one is kept", self.problem)
            metrics.checkpoint_failures.inc()
        else:
            self._saved_before, self._saved = self._saved, fingerprint
            self._on_disk, self._unsaved_since, self.problem = engine.state, None, None
            metrics.checkpoint_duration.set(time.monotonic() - started)

    def _tick(self) -> None:
        # The copies would add to a refresh's peak of memory, so wait a while for a gap.
        deadline = time.monotonic() + min(self._engine.settings.checkpoint_every / 2, _LONGEST_WAIT)
        while time.monotonic() < deadline and not all(worker.idle for worker in self.gives_way_to):
            self.worker.pause(0.02)
        # On a quiet stream, the older checkpoint would keep an erased id for good.
        self.save(self.worker.beat, again=self._engine.state.has_erased and self._saved_before != self._saved)

    def _fingerprint(self) -> object:
        state, forgotten = self._engine.state, self._engine.ids_forgotten
        return state.revision, state.version, state.slot_table, state.by_input, forgotten, self._outbox.position
