"""A random stream of events on a topic, a model of the graph that it makes, and the daemon's promises as checks."""

import json
import random
import threading
import time
import zlib
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from hoped.checkpoint.folder import StateFolder
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.daemon import Daemon
from tests.support.promises import assert_factorises, assert_in_step, sides
from tests.support.topics import EAGER_COMPACTION, configure, consume, encoded, producer, table
from tests.support.waiting import wait_for

DIM = 8
OPTIONS = ("--repeats", "sum", "--dim", DIM, "--refresh-every", "300ms", "--checkpoint-every", "700ms")
_DIE = "import itertools, os\nn = itertools.count(1)\ndie = lambda: next(n) == {call} and os.kill(os.getpid(), 9)\n"
_AT_COMMIT = "from hoped.kafka.clients import Producer\ncommit = Producer.commit\nProducer.commit = lambda *a: "
# Python that makes the daemon kill itself, at moments that a timer would rarely hit; and the most calls to wait for.
SUDDEN_ENDS = {
    "before a commit": (_AT_COMMIT + "(die(), commit(*a))", 40),
    "after a commit": (_AT_COMMIT + "(commit(*a), die())", 40),
    "during a checkpoint": (
        "from hoped.checkpoint import folder\nwrite = folder.write_archive\n"
        "folder.write_archive = lambda *a: write(*a[:3], die)",
        40,
    ),
}
MOMENTS = ("at random", *SUDDEN_ENDS)


class History:
    """Weighted inserts, repeats and deletes for `--repeats sum`, where an event applied twice or never would show."""

    def __init__(self, broker, seed=0, partitions=3):
        self.broker, self.partitions = broker, partitions
        self.topic, self.prefix = broker.create_topic(partitions=partitions), unique_name()
        self.random, self._moments = random.Random(seed), random.Random(seed)  # two threads draw
        self.weights = {}
        self.events = 0

    def daemon(self, folder, *extra):
        addresses = "--input", self.broker.url(self.topic), "--output", self.broker.url(self.prefix)
        return Daemon(folder, *addresses, *OPTIONS, *extra)

    def send(self, count):
        with producer(self.broker) as client:
            self._send(client, count)

    @contextmanager
    def streaming(self):
        """Send a few events every 20 ms for the length of the block."""
        done = threading.Event()

        def stream():
            with producer(self.broker) as client:
                while not done.wait(0.02):
                    self._send(client, 2)

        thread = threading.Thread(target=stream)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _send(self, client, count):
        sent = []
        for _ in range(count):
            event = self._event()
            partition = zlib.crc32(f"{event['source']} {event['target']}".encode()) % self.partitions
            sent.append(client.send(self.topic, encoded(event), partition=partition))
        for one in sent:
            one.get(60)
        self.events += count

    def _event(self):
        draw = self.random
        if self.weights and draw.random() < min(0.5, len(self.weights) / 6000):
            source, target = pair = draw.choice(list(self.weights))
            del self.weights[pair]
            return {"op": "delete", "source": source, "target": target}
        # A core of hubs and their followers, and visitors that get one edge and may lose it again.
        source = f"visitor{draw.randrange(300)}" if draw.random() < 0.05 else f"n{int(200 * draw.random() ** 1.5)}"
        target, weight = f"n{int(200 * draw.random() ** 2)}", draw.choice([0.5, 1, 1.25])
        self.weights[source, target] = self.weights.get((source, target), 0) + weight
        return {"source": source, "target": target, "weight": weight}

    def vectors(self, isolation="read_uncommitted"):
        return table(consume(self.broker, f"{self.prefix}.embeddings", isolation))

    def check(self, daemon):
        """Wait for the daemon to catch up, and hold it and the output against the model."""
        status = daemon.settle(self.events)
        nodes = sorted({node for pair in self.weights for node in pair})
        assert (status["nodes"], status["edges"]) == (len(nodes), len(self.weights))
        own = {node: daemon.node(node) for node in nodes}
        assert_factorises(own, self.weights)
        for isolation in ("read_uncommitted", "read_committed"):
            assert_in_step(self.vectors(isolation), own)
        for kind in ("rade", "ambiguity"):
            assert table(consume(self.broker, f"{self.prefix}.{kind}")).keys() <= own.keys(), f"stale keys on {kind}"
        self.check_versions()

    def check_versions(self):
        """As a plain consumer sees them, aborted writes included."""
        for kind in ("embeddings", "refreshes"):
            records = [json.loads(one.value) for one in consume(self.broker, f"{self.prefix}.{kind}") if one.value]
            falls = [(a["version"], b["version"]) for a, b in pairwise(records) if b["version"] < a["version"]]
            assert not falls, f"the version fell on {kind}: {falls}"
            assert len({record["epoch"] for record in records}) == 1

    def check_saved(self, daemon):
        """Stop the daemon, and compare each weight in its checkpoint."""
        assert daemon.stop() == 0, daemon.log
        assert saved_weights(daemon, dim=DIM, repeats="sum") == self.weights

    def compact(self):
        """Have the broker compact the vectors. The daemon must be running, since only an append rolls a segment."""
        topic = f"{self.prefix}.embeddings"
        first = consume(self.broker, topic)
        configure(self.broker, topic, EAGER_COMPACTION)

        def compacted():
            self.send(1)
            keys = [record.key for record in consume(self.broker, topic) if record.offset <= first[-1].offset]
            return len(keys) == len(set(keys))

        wait_for(compacted, "compaction")

    def kill_once(self, daemon, moment):
        """Start the daemon under a stream of events, and end it with SIGKILL."""
        with self.streaming():
            if moment in SUDDEN_ENDS:
                code, most = SUDDEN_ENDS[moment]
                daemon.prelude = _DIE.format(call=self._moments.randint(1, most)) + code
                daemon.start(wait=False).ended()
                daemon.prelude = None
            else:
                daemon.start()
                time.sleep(self._moments.uniform(0, 2.5))
                daemon.kill()
        assert daemon.process.returncode == -9, daemon.log


def saved_weights(daemon, **settings):
    graph = StateFolder(daemon.state).load().engine.restore(Settings(**settings))[0]
    matrix = graph.snapshot().adjacency.tocoo()
    return dict(zip(zip(graph.names(matrix.row), graph.names(matrix.col), strict=True), matrix.data, strict=True))


def assert_not_turned(before, after):
    """The rotation that best maps the earlier vectors onto the later ones leaves the strongest directions alone.

    The weakest may drop out of the top `DIM` and come back with the other sign, with no restart in between.
    """
    nodes = sorted(before.keys() & after.keys())
    old, new = (np.vstack(list(sides(one, nodes))) for one in (before, after))
    left, _, right = np.linalg.svd(old.T @ new)
    strongest = np.linalg.svd(old, full_matrices=False)[2][:3]
    turn = np.linalg.norm(strongest @ left @ right - strongest, axis=1).max()
    assert turn < 0.6, f"the coordinates have turned: a leading direction moved by {turn:.0%}"
