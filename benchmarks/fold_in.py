"""How close provisional vectors are to the next refresh, after 0.1% new edges that arrive ten at a time."""

import argparse

import numpy as np

from hoped.engine import Engine
from hoped.events import EventBatch
from hoped.settings import Settings
from hoped_solver.movement import distance
from tests.support import graphs

GRAPHS = ("cora", "wiki-vote", "mathoverflow", "slashdot")
ROUNDS = 3


def shuffled(name):
    pairs = np.unique(graphs.edges(name), axis=0)
    return np.random.default_rng(0).permutation(pairs).astype(str)


def distances(name, proximity):
    pairs = shuffled(name)
    step = len(pairs) // 1000
    engine = Engine(Settings(proximity=proximity, rade=False, ambiguity=False))
    first = len(pairs) - ROUNDS * step
    engine.apply(EventBatch.of(*pairs[:first].T))
    engine.refresh()
    found = []
    for start in range(first, len(pairs), step):
        for batch in np.array_split(pairs[start : start + step], step // 10):
            engine.apply(EventBatch.of(*batch.T))
        rows = engine.table.written
        provisional = engine.table.read(rows)
        engine.refresh()
        sides = zip(engine.table.read(rows), provisional, strict=True)
        found.append(np.maximum(*(distance(now, before, engine.live.typical_norm) for now, before in sides)))
    return np.concatenate(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--proximities", nargs="+", default=["katz"])
    arguments = parser.parse_args()
    for proximity in arguments.proximities:
        for name in arguments.graphs:
            found = distances(name, proximity)
            median, p90 = np.quantile(found, (0.5, 0.9))
            print(f"{proximity} {name}: {np.mean(found <= 0.1):.1%} within 10%, median {median:.1%}, p90 {p90:.1%}")


if __name__ == "__main__":
    main()
