"""What `type=` costs on an engine and on a mirror of its vectors, while nodes come and go.

python -m benchmarks.kinds
"""

import argparse
from collections import defaultdict

import msgspec
import numpy as np

from benchmarks.measuring import timed
from hoped.engine import Engine
from hoped.model.events import ERASE, EventBatch
from hoped.model.records import EMBEDDINGS, EmbeddingRecord, Message, as_decimals
from hoped.query import queries
from hoped.settings import Settings
from hoped.subscriber.mirror import Mirror
from hoped.synthetic import social_graph

SHARES = {"user": 0.5, "item": 0.299, "shop": 0.001}  # each other node has a prefix of its own, but for 12 of `tier`
TYPES = None, "user", "item", "shop", "tier"
STRANGER = "user:stranger"  # whose source is zero

rng = np.random.default_rng(0)


def typed_ids(count, first=0):
    kinds = rng.choice([*SHARES, ""], count, p=[*SHARES.values(), 1 - sum(SHARES.values())])
    return [f"{kind or number}:{number}" for number, kind in enumerate(kinds.tolist(), first)]


def measure(title, current, ids, change, rounds):
    """The types take turns on the same nodes, and `change` comes before each round."""
    seconds = defaultdict(list)
    for number, node in enumerate(rng.choice(ids[:100_000], rounds).tolist()):
        change()
        calls = {"recommend": (queries.recommend, node)}
        if number % 10 == 0:
            calls |= {"recommend, zero source": (queries.recommend, STRANGER), "similar": (queries.similar, node)}
        for name, (query, about) in calls.items():
            for kind in rng.permutation(TYPES):
                seconds[name, kind].append(timed(lambda: query(current(), about, 10, type=kind))[0])  # noqa: B023
    print(f"\n{title}: p50 / longest in ms\n{'':<24}" + "".join(f"{kind or 'no type':>17}" for kind in TYPES))
    for name in dict.fromkeys(name for name, _ in seconds):
        figures = (1000 * np.quantile(seconds[name, kind], (0.5, 1)) for kind in TYPES)
        print(f"{name:<24}" + "".join(f"{p50:9.2f} /{longest:6.1f}" for p50, longest in figures), flush=True)


class Churn:
    """Each step erases 20 nodes, and adds 20 with an edge each way."""

    def __init__(self, ids):
        self._ids, self._next = ids, int(rng.integers(2**40))

    def step(self):
        gone, new = [self._ids.pop() for _ in range(20)], typed_ids(20, self._next)
        self._next += len(new)
        return gone, new


def on_engine(ids, pairs, rounds):
    engine, churn, names = Engine(Settings(rade=False, ambiguity=False)), Churn(ids), np.array(ids, object)
    for part in np.array_split(pairs, 40):
        engine.apply(EventBatch.of(names[part[:, 0]].tolist(), names[part[:, 1]].tolist()))
    engine.apply(EventBatch.of([ids[0]], [STRANGER]))

    def change():
        (gone, new), hubs = churn.step(), rng.choice(ids[:1000], 20).tolist()
        engine.apply(EventBatch.of(gone, gone, op=ERASE))
        engine.apply(EventBatch.of(new + hubs, hubs + new))
        engine.tidy()

    def refresh_and_measure(title):
        engine.refresh()
        engine.reader().vectors().prepare()
        print(f"\n{engine.size.nodes:,} nodes in {len(engine.reader().occupied()):,} rows")
        print(f"reading the kinds took {1000 * timed(engine.reader().kinds)[0]:.0f} ms")
        measure(title, engine.reader, ids, change, rounds)

    refresh_and_measure("The engine")
    refresh_and_measure("The engine, reusing rows")
    mirror = mirrored(engine.reader())
    leaving = [ids.pop() for _ in range(len(ids) * 3 // 10)]
    for start in range(0, len(leaving), 20_000):
        engine.apply(EventBatch.of(part := leaving[start : start + 20_000], part, op=ERASE))
    refresh_and_measure("The engine, renumbered")
    return mirror


def records(ids, source, target, in_degrees):
    rows = zip(ids, as_decimals(source), as_decimals(target), in_degrees.astype(int).tolist(), strict=True)
    made = (EmbeddingRecord(node, *vectors, 1, 1, False, in_degree=degree) for node, *vectors, degree in rows)
    return [Message(EMBEDDINGS, record.id, msgspec.json.encode(record)) for record in made]


def mirrored(reader):
    mirror, table, rows = Mirror(), reader.vectors(), np.flatnonzero(reader.occupied())
    for part in np.array_split(rows, 200):
        mirror.apply(records(reader.ids(part), *table.read(part), table.popularity(part)[:, 0]))
    mirror.confirm(None)
    return mirror


def on_mirror(mirror, rounds):
    ids = [node for node in mirror.node_ids() if node != STRANGER]
    churn = Churn(ids)

    def change():
        gone, new = churn.step()
        vectors = mirror.vectors().read(mirror.rows(gone))
        mirror.apply([Message(EMBEDDINGS, node, None) for node in gone] + records(new, *vectors, np.ones(len(new))))

    mirror.vectors().prepare()
    measure("A mirror, as in a replica or a Subscriber", lambda: mirror, ids, change, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="with five times as many edges")
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    ids = typed_ids(options.nodes)
    for number in rng.choice(options.nodes // 2, 12, replace=False):
        ids[number] = f"tier:{number}"
    on_mirror(on_engine(ids, social_graph(options.nodes, 5 * options.nodes).pairs, options.rounds), options.rounds)


if __name__ == "__main__":
    main()
