"""The thread that owns the sink."""

import logging
import math
import threading
import time
from collections.abc import Callable

from hoped.metrics import Metrics
from hoped.model.records import Message
from hoped.model.sink import PartlyWrittenError, Sink, SinkPosition
from hoped.publish.outbox import Outbox
from hoped.service.worker import Worker
from hoped.settings import Settings

log = logging.getLogger(__name__)

_CHECK_EVERY = 2.0
_WARN_EVERY = 300.0


class Publisher:
    """Without a sink it keeps the same books, so that the metrics still show what would be sent."""

    def __init__(
        self, settings: Settings, sink: Sink | None, metrics: Metrics, on_crash: Callable[[BaseException], None]
    ) -> None:
        self._sink = sink
        self.worker = Worker("publishing", self._drain, on_crash)
        self.outbox = Outbox(settings, metrics, self.worker.wake)
        self.may_write = False  # until then, the start-up uses the sink
        self._check_due = True
        self._warned_at = -math.inf

    def begin(self) -> None:
        self.may_write = True
        self.worker.wake()

    def write_once(self) -> bool:
        """Returns whether anything was due."""
        if not (self.may_write and (shipment := self.outbox.pack())):
            return False
        position = self._write(self._sink, list(shipment.messages())) if self._sink else None
        self.outbox.settle(shipment, position)
        return True

    def close(self) -> None:
        if self._sink:
            self._sink.close()

    def _drain(self) -> None:
        while self.write_once():
            self.worker.beat()
        if self._sink and self.may_write and self._check_due:
            self._check_due = False
            self._write(self._sink, [])  # on a quiet stream, nothing else would notice that the output is gone
            timer = threading.Timer(_CHECK_EVERY, self._ask_for_check)
            timer.daemon = True
            timer.start()

    def _ask_for_check(self) -> None:
        self._check_due = True
        self.worker.wake()

    def _write(self, sink: Sink, messages: list[Message]) -> SinkPosition:
        def write_some() -> SinkPosition | None:
            try:
                return sink.write(messages)
            except PartlyWrittenError as slow:
                del messages[: slow.written]
                if time.monotonic() > self._warned_at + _WARN_EVERY:
                    log.warning("%s", slow)
                    self._warned_at = time.monotonic()
                return None

        while (position := self.worker.retry(write_some)) is None:
            self.worker.beat()
        return position
