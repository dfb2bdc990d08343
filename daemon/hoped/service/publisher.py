"""The thread that owns the sink."""

from collections.abc import Callable
from functools import partial

from hoped.metrics import Metrics
from hoped.model.sink import Sink
from hoped.publish.outbox import Outbox
from hoped.service.worker import Worker
from hoped.settings import Settings


class Publisher:
    """Without a sink it keeps the same books, so that the metrics still show what would be sent."""

    def __init__(
        self, settings: Settings, sink: Sink | None, metrics: Metrics, on_crash: Callable[[BaseException], None]
    ) -> None:
        self._sink = sink
        self.worker = Worker("publishing", self._drain, on_crash)
        self.outbox = Outbox(settings, metrics, self.worker.wake)
        self.may_write = False  # until then, the start-up uses the sink

    def begin(self) -> None:
        self.may_write = True
        self.worker.wake()

    def write_once(self) -> bool:
        """Returns whether anything was due."""
        if not (self.may_write and (shipment := self.outbox.pack())):
            return False
        position = self.worker.retry(partial(self._sink.write, list(shipment.messages()))) if self._sink else None
        self.outbox.settle(shipment, position)
        return True

    def close(self) -> None:
        if self._sink:
            self._sink.close()

    def _drain(self) -> None:
        while self.write_once():
            self.worker.beat()
