"""The order of a start: check everything, claim the output, and then read what its former writer sent last."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from hoped.engine import Engine
from hoped.model.records import BACKFILL, Message
from hoped.model.sink import Sink
from hoped.publish.ownership import Ownership
from hoped.publish.recovery import ReadBack
from hoped.publish.saved import SavedOutbox
from hoped.service.intake import Intake
from hoped.service.memory import return_freed_memory
from hoped.service.publisher import Publisher
from hoped.service.saver import Saver
from hoped.service.worker import Worker
from hoped.settings.schema import DEFAULT_PROXIMITY

log = logging.getLogger(__name__)

_COMPARED_NODES = 10_000


class Startup:
    """A daemon that refuses to run has not disturbed the output's writer, and has saved no claim to that output."""

    def __init__(
        self,
        engine: Engine,
        sink: Sink | None,
        parts: tuple[Intake, Publisher, Saver],
        saved: SavedOutbox | None,
        worker: Worker,
    ) -> None:
        self._engine, self._saved, self._worker = engine, saved, worker
        self._intake, self._publisher, self._saver = parts
        self._inputs, self._sink, self._outbox = self._intake.inputs, sink, self._publisher.outbox
        self._found = ReadBack()

    def run(self, on_may_save: Callable[[], None]) -> None:
        """Return once the inputs are caught up with, and the output is this daemon's."""
        settings, state, retry = self._engine.settings, self._engine.state, self._worker.retry
        backfills = {one: path for one in self._inputs.each if (path := one.settings.backfill)}
        origins = {*state.inputs, *self._inputs.open(state.by_input), *([BACKFILL] if backfills else [])}
        self._ownership = ownership = Ownership(settings, state, origins)
        self._open_output()
        return_freed_memory()
        for one in self._inputs.each:
            if state.by_input[one.number].position is None and not retry(one.source.reaches_start):
                ownership.check_lost_start(one.name, has_vectors=len(self._outbox.published_ids()) > 0)
        for one, path in backfills.items():
            self._intake.backfill(one, path)
        # A checkpoint vouches for the output at the next start, so one in doubt is saved only after the checks.
        if saves_early := ownership.is_settled(self._found):
            self._continue_and_save(vouches=self._found.continues)
            on_may_save()
        self._catch_up()
        if not self._publisher.may_write:
            self._read_back()  # a writer may have gone on, or begun, meanwhile
            if not ownership.is_settled(self._found):
                self._catch_up()
                self._check_graph()
            self._claim()
        if not saves_early:
            on_may_save()
        # The former writer went on until the claim, and the first refresh must hold all that it published.
        self._catch_up()

    def _open_output(self) -> None:
        saved, self._saved = self._saved, None
        if (sink := self._sink) is None:
            return
        continues = self._worker.retry(lambda: sink.open(saved.state.position if saved else None))
        if saved and continues:
            self._outbox.restore_ledgers(saved)
        self._found = ReadBack(continues)
        self._outbox.position = saved.state.position if saved and continues else {}
        self._read_back()
        if saved:
            self._outbox.restore_unsent(saved.state, last.version if (last := self._found.last_refresh) else 0)

    def _read_back(self) -> None:
        def batches() -> Iterator[list[Message]]:
            for messages in self._sink.read_back() if self._sink else ():
                self._worker.beat()
                yield messages

        self._found = self._worker.retry(lambda: self._outbox.read_back(batches(), self._found))
        self._ownership.check_origin(self._found)

    def _catch_up(self) -> None:
        self._inputs.catch_up()
        while not self._intake.step(waits_for_outbox=self._publisher.may_write):
            # Many rejections are sent now, if the output is surely this daemon's. Otherwise they wait in memory.
            if self._outbox.congested and not self._publisher.may_write and self._ownership.is_settled(self._found):
                self._read_back()
                if self._ownership.is_settled(self._found):
                    self._claim()

    def _check_graph(self) -> None:
        published = self._outbox.published_ids()
        step = len(published) // _COMPARED_NODES + 1
        missing = np.count_nonzero(self._engine.reader().rows(published[::step].to_pylist()) < 0) * step
        self._ownership.check_graph(
            self._found, self._engine.state.offsets, len(published), min(int(missing), len(published))
        )

    def _claim(self) -> None:
        if self._sink:
            self._worker.retry(self._sink.claim)
        self._read_back()
        self._continue_and_save(vouches=True)
        state = self._engine.state
        if self._found.records:
            message = "read back %d output records; going on from version %d, epoch %d"
            log.info(message, self._found.records, state.version, state.epoch)
        if not (settings := self._engine.settings).names_proximity and settings.proximity != DEFAULT_PROXIMITY:
            log.warning(
                f"keeping the proximity {settings.proximity}, which the vectors were made with. To switch to the "
                f"default, which starts a new epoch, give --proximity {DEFAULT_PROXIMITY}; to stay and hide this "
                f"message, give --proximity {settings.proximity}"
            )
        if state.realign:
            anchors, last = self._outbox.anchors(state.epoch), self._found.last_refresh
            if len(anchors.ids):
                self._engine.align_to(anchors, len(self._outbox.published_ids()))
            elif last and last.epoch == state.epoch:  # no vector is left, but models were trained on them
                self._engine.align_to(anchors, last.nodes)
        self._publisher.begin()

    def _continue_and_save(self, vouches: bool) -> None:
        """With `vouches`, later checkpoints count all that has been read back as this graph's."""
        engine, begun = self._engine, self._saver.folder.begun_version()
        engine.continue_from(self._ownership.precedent(self._found, engine.settings, engine.state, begun))
        # Only now, or a checkpoint could pass over records whose versions the engine has not heard of.
        if vouches and (sink := self._sink):
            self._outbox.position = self._worker.retry(lambda: sink.write([]))
        self._saver.save_identity(self._worker.beat)
