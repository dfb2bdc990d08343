"""The thread that owns the sink."""

from collections.abc import Callable, Iterator
from functools import partial

from hoped.checkpoint.content import Checkpoint
from hoped.engine import Engine
from hoped.publish.outbox import Outbox
from hoped.publish.recovery import read_back
from hoped.publish.sink import Sink, SinkPosition
from hoped.records import Message, RefreshRecord
from hoped.service.worker import Worker


class Publisher:
    """Without a sink it keeps the same books, so that the metrics still show what would be sent."""

    def __init__(self, engine: Engine, sink: Sink | None, on_crash: Callable[[BaseException], None]) -> None:
        self._engine, self._sink = engine, sink
        self.worker = Worker("publishing", self._drain, on_crash)
        self.outbox = Outbox(engine, self.worker.wake)
        self.position: SinkPosition | None = None  # of all that the outbox counts as acknowledged

    def recover(self, checkpoint: Checkpoint | None, worker: Worker) -> RefreshRecord | None:
        """Claim the output and learn what it holds. Runs on `worker`'s thread, before this one's is started.

        Returns the last refresh record that was read back.
        """
        if (sink := self._sink) is None:
            return None
        saved = checkpoint.content.output if checkpoint else None

        def batches() -> Iterator[list[Message]]:
            for messages in sink.read_back():
                worker.beat()
                yield messages

        if worker.insist(lambda: sink.open(saved.position if saved else None)) and checkpoint:
            checkpoint.restore_ledgers(self.outbox)
        last = worker.insist(lambda: read_back(self._engine, self.outbox, batches(), checkpoint is not None))
        self.position = worker.insist(lambda: sink.write([]))
        if checkpoint:
            with self._engine.lock:
                checkpoint.restore_unsent(self.outbox, last.version if last else 0)
        return last

    def close(self) -> None:
        if self._sink:
            self._sink.close()

    def _drain(self) -> None:
        while shipment := self.outbox.pack():
            position = self.worker.insist(partial(self._sink.write, list(shipment.messages()))) if self._sink else None
            with self._engine.lock:
                self.outbox.settle(shipment)
                self.position = position
            self.worker.beat()
