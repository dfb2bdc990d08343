"""Records as Debezium writes them for PostgreSQL, and a table that makes them."""

import json
import zlib
from itertools import count

import numpy as np

from hoped.ingest.decode import Decoder
from hoped.settings import Settings

FIELDS = {"envelope": "debezium", "source": "a", "target": "b", "weight": "w", "time": "t"}
START = 1_700_000_000


def change(op, before=None, after=None, sequence=0, **source):
    source = {"table": "follows", "ts_ms": 1000 * START, "lsn": sequence} | source
    return {"op": op, "before": before, "after": after, "source": source, "ts_ms": 1000 * START + sequence // 7}


def decoded(records, **fields):
    """Each record is a key, a value and a partition."""
    keys, values, partitions = zip(*records, strict=True)
    keys, values = (
        [one if one is None or isinstance(one, bytes) else json.dumps(one).encode() for one in column]
        for column in (keys, values)
    )
    decoder = Decoder(Settings(fields=FIELDS | fields))
    return decoder.decode(values, lambda index: {"offset": index}, START + 100.0, np.array(partitions), keys)


class Table:
    """With the default replica identity and `id` as its primary key; or, if not `keyed`, with whole old rows."""

    def __init__(self, rng, nodes=8, keyed=True):
        self.rng, self.nodes, self.keyed = rng, nodes, keyed
        self.rows, self.partitions = {}, [[], [], []]  # the rows are in the order of their last changes
        self._sequence = count(1)

    def step(self):
        rng = self.rng
        row = {"a": rng.randrange(1, self.nodes), "b": rng.randrange(self.nodes), "w": rng.randrange(1, 9)}
        row |= {"id": rng.randrange(60), "t": START + rng.randrange(100)}
        old = self.rows.get(row["id"])
        before = old and (old if not self.keyed else {"id": old["id"], "a": 0, "b": 0, "w": None, "t": None})
        if rng.random() < 0.005:
            self.rows.clear()
            self._send(None, "t")
        elif old and rng.random() < 0.5:
            del self.rows[row["id"]]
            self._send(row, "d", before)
        elif self.keyed or not any((row["a"], row["b"]) == (one["a"], one["b"]) for one in self.rows.values()):
            self.rows.pop(row["id"], None)
            self.rows[row["id"]] = row
            self._send(row, "u" if old else "c", None if self.keyed else before, row)

    def weights(self, rules, now=None):
        terms = {}
        for row in self.rows.values():
            if not rules.window or row["t"] >= now - rules.window:
                pair = str(row["a"]), str(row["b"])
                for one in {pair, pair[::-1]} if rules.undirected else {pair}:
                    terms.setdefault(one, []).append((row["w"], row["t"]))
        if rules.repeats == "set":
            terms = {pair: [(own[-1][0], max(time for _, time in own))] for pair, own in terms.items()}
        return {
            pair: sum(weight * 2 ** (rules.decay_rate * (time - (now or 0))) for weight, time in own)
            for pair, own in terms.items()
        }

    def _send(self, row, op, before=None, after=None):
        key = {"id": row["id"]} if row and self.keyed else None
        partition = zlib.crc32(str(key).encode()) % 3 if key else self.rng.randrange(3)
        self.partitions[partition].append((key, change(op, before, after, next(self._sequence)), partition))
        if op == "d":
            self.partitions[partition].append((key, None, partition))


def interleaved(partitions, rng, longest=40):
    """Runs of records, in an order in which a consumer might get them."""
    unread = [list(records) for records in partitions]
    while any(unread):
        run = []
        for records in rng.sample(unread, rng.randint(1, len(unread))):
            size = rng.randint(1, longest)
            run += records[:size]
            del records[:size]
        if run:
            yield run
