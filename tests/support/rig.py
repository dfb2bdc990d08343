"""The engine and its publisher without threads, over a sink in memory, so that a test chooses every interleaving."""

import json

import numpy as np

from hoped.checkpoint.content import Checkpoint
from hoped.checkpoint.folder import StateFolder
from hoped.engine import Engine
from hoped.events import ADD, EventBatch
from hoped.service.publisher import Publisher
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support.promises import compacted


def people(nodes=150, edges=900, seed=0):
    """The edges of a synthetic graph as pairs of ids, in order of arrival."""
    return [(f"n{source}", f"n{target}") for source, target in social_graph(nodes, edges, seed).pairs]


class MemorySink:
    def __init__(self):
        self.messages = []

    def open(self, position):
        intact = position is not None and position["sink"] == id(self)
        self._start = position["count"] if intact else 0
        return intact

    def read_back(self):
        yield self.messages[self._start :]

    def write(self, messages):
        self.messages += messages
        return {"sink": id(self), "count": len(self.messages)}

    def lines(self, start=0):
        return [{"topic": t, "key": k, "value": v and json.loads(v)} for t, k, v in self.messages[start:]]


class Rig:
    def __init__(self, folder, **settings):
        self.folder, self.sink = StateFolder(folder), MemorySink()
        self.restart(**{"dim": 8, "rade_dim": 8} | settings)

    def restart(self, **changes):
        """As after a crash: only the folder and the sink are left."""
        self._settings = getattr(self, "_settings", {}) | changes
        settings, checkpoint = Settings(**self._settings), self.folder.load()
        self.engine = checkpoint.engine(settings) if checkpoint else Engine(settings)
        self.publisher = Publisher(self.engine, self.sink, on_crash=None)
        self.outbox = self.engine.subscribers = self.publisher.outbox
        self.read_back = self.publisher.recover(checkpoint, self.publisher.worker)

    def apply(self, pairs, op=ADD, **columns):
        self.engine.apply(EventBatch.of(*zip(*pairs, strict=True), op=op, **columns))
        self.engine.state.position = {"offsets": {"0": self.engine.state.events}}

    def refresh(self, during=None):
        """`during` is called once, after the snapshot."""
        calls = [during] if during else []
        self.engine.refresh(lambda *_: calls and calls.pop()())
        assert not calls
        self.engine.analyse()

    def publish(self, writes=10**6, acknowledged=True):
        """Returns the lines sent."""
        start = len(self.sink.messages)
        while writes and (shipment := self.outbox.pack()):
            position = self.sink.write(list(shipment.messages()))
            if not acknowledged:
                break
            self.outbox.settle(shipment)
            self.publisher.position, writes = position, writes - 1
        self.engine.tidy()
        return self.sink.lines(start)

    def settle(self):
        self.refresh()
        return self.publish()

    def save(self):
        self.folder.save(Checkpoint.capture(self.engine, self.outbox, self.publisher.position))

    def own(self):
        rows = np.flatnonzero(self.engine.graph.occupied())
        vectors = zip(self.engine.graph.names(rows), *self.engine.table.read(rows), strict=True)
        return {node: {"source": source, "target": target} for node, source, target in vectors}

    def topic(self, name="embeddings"):
        return compacted(self.sink.lines(), name)
