"""`hoped demo`: the whole daemon on a synthetic stream, with no broker."""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np

from hoped.checkpoint.folder import StateFolder
from hoped.commands.run import serve
from hoped.commands.warmup import compile_kernels
from hoped.model.events import EventBatch, as_text
from hoped.model.source import Delivery, Position
from hoped.progress import activity
from hoped.service.daemon import Daemon
from hoped.settings import Settings
from hoped.synthetic import social_graph

log = logging.getLogger(__name__)

NODES, EDGES = 10_000, 100_000
HEAD_START = 0.3  # the share of the edges that are there from the beginning
RATE = 250  # edges a second after that


class SyntheticSource:
    """Delivers a growing social graph at a steady rate, and then stays quiet."""

    def __init__(self) -> None:
        graph = social_graph(NODES, EDGES)
        self._pairs, self._ids = graph.pairs, as_text(graph.ids())
        self._ring_at = int(np.argmax(np.isin(graph.pairs, graph.ring).all(axis=1)))
        self._sent = 0
        self._opened_at = 0.0

    def open(self, position: Position | None) -> None:
        self._opened_at = time.monotonic()

    def catch_up(self) -> None:
        pass

    def reaches_start(self) -> bool:
        return True

    def poll(self, timeout: float) -> Delivery:
        time.sleep(timeout)
        due = min(EDGES, int(HEAD_START * EDGES + RATE * (time.monotonic() - self._opened_at)))
        if self._sent <= self._ring_at < due:
            log.info("a spam ring starts to form: watch the spectrum and the drift")
        if self._sent < due == EDGES:
            log.info("the stream has ended; the page stays up until Ctrl-C")
        pairs, self._sent = self._pairs[self._sent : due], due
        events = EventBatch.of(self._ids.take(pairs[:, 0]), self._ids.take(pairs[:, 1]), record_time=time.time())
        return Delivery(events, {"offsets": {"0": due}})

    def close(self) -> None:
        pass


def demo(settings: Settings, duration: float | None) -> None:
    defaults = {"refresh_every": 2.0} if "refresh_every" not in settings.model_fields_set else {}
    stream = {"input": "synthetic", "inputs": (), "types": "none", "window": None, "half_life": None, "backfill": None}
    settings = settings.model_copy(update=defaults | stream)
    with activity("getting ready (the first run compiles for about ten seconds)"):
        compile_kernels(settings)
    log.info("streaming a synthetic social graph of %s people; Ctrl-C stops", f"{NODES:,}")
    with tempfile.TemporaryDirectory(prefix="hoped-demo-") as state:
        serve(Daemon(settings, [SyntheticSource()], None, StateFolder(Path(state))), duration)
