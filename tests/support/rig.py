"""The daemon without its threads, with its input and output in memory, so that a test chooses every interleaving."""

import copy
import json

import numpy as np
import pytest

from hoped.checkpoint.folder import StateFolder
from hoped.model.events import ADD, EventBatch
from hoped.model.source import Delivery
from hoped.service.daemon import Daemon
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support.promises import compacted


def people(nodes=150, edges=900, seed=0):
    """The edges of a synthetic graph as pairs of ids, in order of arrival."""
    return [(f"n{source}", f"n{target}") for source, target in social_graph(nodes, edges, seed).pairs]


class MemoryInput:
    """A log of batches. With a `name` it stands for a topic, and without one for a file."""

    def __init__(self, name=None):
        self.name, self.log, self.expired = name, [], 0
        self.before_poll = []  # each is called once

    def add(self, pairs, op=ADD, rejections=(), **columns):
        sources, targets = zip(*pairs, strict=True) if pairs else ([], [])
        self.log.append((EventBatch.of(sources, targets, op=op, **columns), list(rejections)))
        return self

    def open(self, position):
        continues = position and position.get("topic_id") == self.name
        self._next = position.get("batches", 0) if continues else self.expired
        return self.name

    def reaches_start(self):
        return not self.expired

    def catch_up(self):
        pass

    def poll(self, timeout):
        while self.before_poll:
            self.before_poll.pop()()
        events, rejections = self.log[self._next] if self._next < len(self.log) else (EventBatch.of([], []), [])
        self._next = min(self._next + 1, len(self.log))
        offset = sum(len(batch) for batch, _ in self.log[: self._next])
        position = {"offsets": {"0": offset}, "batches": self._next, "topic_id": self.name}
        return Delivery(events, position, rejections, caught_up=self._next == len(self.log))

    def close(self):
        pass


class MemorySink:
    """Each daemon gets a shallow copy, which shares the messages and the claims."""

    def __init__(self, name="memory"):
        self.name, self.messages, self.claims = name, [], []
        self.before_claim = lambda: None
        self._read = 0

    def open(self, position):
        intact = position is not None and position.get("sink") == self.name
        self._read = position["count"] if intact else 0
        return intact

    def read_back(self):
        yield self.messages[self._read :]
        self._read = len(self.messages)

    def claim(self):
        self.before_claim()
        self.claims.append(len(self.messages))

    def write(self, messages):
        if messages:
            self.messages += messages
            self._read = len(self.messages)
        return {"sink": self.name, "count": self._read}

    def close(self):
        pass

    def lines(self, start=0):
        return [{"topic": t, "key": k, "value": v and json.loads(v)} for t, k, v in self.messages[start:]]


class Rig:
    def __init__(self, folder, source=None, sink=None, sources=None, **settings):
        """`sources` has one for each of the settings' `inputs`, by its address."""
        self.sources, self.daemon = sources, None
        self.folder, self.source, self.sink = StateFolder(folder), source or MemoryInput(), sink or MemorySink()
        self._settings = {"dim": 8, "rade_dim": 8}
        self.restart(**settings)

    def restart(self, **changes):
        """As after a crash: only the folder, the input and the output are left. It returns once caught up."""
        self._settings |= changes
        self.close()
        sources = [self.sources[entry["input"]] for entry in self._settings.get("inputs", ())] or [self.source]
        self.folder.release()
        self.folder = StateFolder(self.folder.path)
        try:
            self.daemon = Daemon(Settings(**self._settings), sources, copy.copy(self.sink), self.folder)
            self.engine, self.outbox = self.daemon.engine, self.daemon.publisher.outbox
            self.daemon.start_up()
        except Exception:
            self.folder.release()
            raise

    def close(self):
        """Ends the threads of several inputs."""
        if self.daemon:
            self.daemon.inputs.close()

    def catch_up(self):
        self.daemon.inputs.catch_up()
        while not self.daemon.intake.step():
            pass

    def apply(self, pairs, op=ADD, **columns):
        self.source.add(pairs, op, **columns)
        self.daemon.intake.step()

    def refresh(self, during=None):
        """`during` is called once, after the snapshot."""
        calls = [during] if during else []
        self.engine.refresh(lambda *_: calls and calls.pop()())
        assert not calls
        self.engine.analyse()

    def publish(self, writes=10**6, acknowledged=True):
        """Returns the lines sent."""
        start = len(self.sink.messages)
        if not acknowledged:
            self.sink.write(list(self.outbox.pack().messages()))
        while acknowledged and writes and self.daemon.publisher.write_once():
            writes -= 1
        self.engine.tidy()
        return self.sink.lines(start)

    def settle(self):
        self.refresh()
        return self.publish()

    def save(self):
        self.daemon.saver.save(again=True)

    def own(self):
        nodes = self.engine.reader()
        rows = np.flatnonzero(nodes.occupied())
        vectors = zip(nodes.ids(rows), *nodes.vectors().read(rows), strict=True)
        return {node: {"source": source, "target": target} for node, source, target in vectors}

    def topic(self, name="embeddings"):
        return compacted(self.sink.lines(), name)


def assert_analysis_in_step(rig):
    analysis, nodes = rig.engine.reader(), rig.own()
    vectors, scores, tables = rig.topic("rade"), rig.topic("ambiguity"), rig.topic("representatives")
    assert vectors.keys() == scores.keys() == nodes.keys()
    assert {int(key) for key in tables} == {v["table"] for v in vectors.values()} | {rig.engine.state.slot_table}
    assert {node for table in tables.values() for node in table["representatives"]} <= {None, *nodes}
    for node, row in zip(nodes, analysis.rows(list(nodes)), strict=True):
        assert np.linalg.norm(vectors[node]["vector"] - analysis.rade(row)[0]) <= 0.05
        assert scores[node]["score"] == pytest.approx(analysis.ambiguity(row), rel=0.05, abs=0.05)
        assert {other for group in scores[node].get("split", []) for other in group} <= nodes.keys()
