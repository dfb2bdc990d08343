"""The thread that writes checkpoints."""

import logging
import time
from collections.abc import Callable, Sequence

from hoped.checkpoint.content import Checkpoint
from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.graph.edges import COLUMNS
from hoped.service.publisher import Publisher
from hoped.service.worker import Worker

log = logging.getLogger(__name__)

_LONGEST_WAIT = 60.0


class Saver:
    def __init__(
        self, folder: StateFolder, engine: Engine, publisher: Publisher, on_crash: Callable[[BaseException], None]
    ) -> None:
        self.folder, self._engine, self._publisher = folder, engine, publisher
        self.worker = Worker("checkpointing", self._tick, on_crash)
        self.problem: str | None = None
        self.gives_way_to: Sequence[Worker] = ()
        self._saved: object = None
        self._saved_before: object = None
        self._unsaved_since: float | None = None

    @property
    def age(self) -> float:
        """How long a change has been known to be unsaved."""
        if self._unsaved_since is None and self._saved not in (None, self._fingerprint()):
            self._unsaved_since = time.monotonic()
        return time.monotonic() - since if (since := self._unsaved_since) else 0.0

    def count_as_saved(self) -> None:
        self._saved = self._fingerprint()

    def save(self, beat: Callable[[], None] = lambda: None, again: bool = False) -> None:
        """Write a checkpoint if anything has changed, or `again`. A failure leaves the last one, and sets `problem`."""
        started, metrics = time.monotonic(), self._engine.metrics
        with self._engine.lock:
            if self._fingerprint() == self._saved and not again:
                return
        blanks = self._engine.graph.store.blanks(*COLUMNS)
        with self._engine.lock:
            fingerprint = self._fingerprint()
            checkpoint = Checkpoint.capture(self._engine, self._publisher.outbox, self._publisher.position, blanks)
        try:
            metrics.checkpoint_size.set(self.folder.save(checkpoint, beat))
        except OSError as error:
            self.problem = f"cannot write a checkpoint in {self.folder.path}: {error.strerror or error}"
            log.error("%s; the last good one is kept", self.problem)
            metrics.checkpoint_failures.inc()
        else:
            self._saved_before, self._saved = self._saved, fingerprint
            self._unsaved_since = self.problem = None
            metrics.checkpoint_duration.set(time.monotonic() - started)

    def _tick(self) -> None:
        # The copies would add to a refresh's peak of memory, so wait a while for a gap.
        deadline = time.monotonic() + min(self._engine.settings.checkpoint_every / 2, _LONGEST_WAIT)
        while time.monotonic() < deadline and not all(worker.idle for worker in self.gives_way_to):
            self.worker.pause(0.02)
        # On a quiet stream, the older checkpoint would keep an erased id for good.
        self.save(self.worker.beat, again=self._engine.state.has_erased and self._saved_before != self._saved)

    def _fingerprint(self) -> object:
        state, forgotten = self._engine.state, self._engine.graph.forgotten
        return state.revision, state.version, state.slot_table, state.position, forgotten, self._publisher.position
