"""A replica that reads a rig's output in memory, as it would a Kafka topic with several partitions."""

import zlib

import numpy as np

from hoped.kafka.address import KafkaAddress
from hoped.query import queries
from hoped.service.replica import Replica
from hoped.settings import Settings


class MemoryReader:
    """Stands for an `OutputReader`. It keeps order within a partition only, and `compact` acts on what is unread."""

    restarts = 0

    def __init__(self, sink, rng):
        self._sink, self._rng = sink, rng
        self._unread, self._copied, self._goal = {}, 0, None

    @property
    def lag(self):
        return sum(map(len, self._unread.values()))

    @property
    def caught_up(self):
        return self._goal is not None and all(part[0][0] >= self._goal for part in self._unread.values() if part)

    def catch_up(self):
        self._goal = None

    def compact(self):
        self._fetch()
        for (topic, _), part in self._unread.items():
            if topic != "refreshes":
                part[:] = sorted({message.key: (offset, message) for offset, message in part}.values())

    def poll(self, timeout):
        self._fetch()
        self._goal = self._copied if self._goal is None else self._goal
        messages = []
        for part in self._unread.values():
            count = self._rng.choice([0, 0, 7, 40])
            messages += [message for _, message in part[:count]]
            del part[:count]
        return messages

    def _fetch(self):
        for offset, message in enumerate(self._sink.messages[self._copied :], self._copied):
            if message.topic != "rejected":
                partition = message.topic, zlib.crc32((message.key or "").encode()) % 3
                self._unread.setdefault(partition, []).append((offset, message))
        self._copied = len(self._sink.messages)


class MemoryReplica(Replica):
    """It has no thread, and reads only when told to."""

    def __init__(self, sink, seed=0):
        super().__init__(KafkaAddress.parse("kafka://127.0.0.1:1/unused"), Settings())
        self.syncer._reader = self.reader = MemoryReader(sink, np.random.default_rng(seed))
        self.syncer._refreshes_have_expired = lambda: False

    def read_once(self):
        self.syncer._read()

    def read_all(self, after_each=lambda: None):
        quiet = 0
        while quiet < 4:
            self.read_once()
            after_each()
            quiet = 0 if self.reader.lag else quiet + 1
        return self

    def shown(self):
        return {update.id: (update.epoch, *update.source, *update.target) for update in self.look_up(self.node_ids())}

    def rankings(self, nodes):
        return [[match.id for match in queries.recommend(self, node, 10).results] for node in nodes]


def as_shown(records):
    """Embedding records by id, in the form of `MemoryReplica.shown`."""
    return {node: (one["epoch"], *np.float32(one["source"] + one["target"])) for node, one in records.items()}
