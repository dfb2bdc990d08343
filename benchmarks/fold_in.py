"""How close provisional vectors are to the next refresh, after 0.1% new edges that arrive ten at a time."""

import argparse

import numpy as np

from hoped.engine import Engine
from hoped.model.events import EventBatch
from hoped.settings import Settings
from hoped.vectors.movement import distance, typical_norms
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
    folded, untouched = [], []
    for start in range(first, len(pairs), step):
        for batch in np.array_split(pairs[start : start + step], step // 10):
            engine.apply(EventBatch.of(*batch.T))
        rows, table = np.arange(engine.size.rows), engine.reader().vectors()
        written, provisional = np.isin(rows, table.written), table.read(rows)
        engine.refresh()
        table = engine.reader().vectors()
        typical = typical_norms(np.stack(table.norms(len(rows))), engine.size.nodes)
        found = np.maximum(*map(distance, table.read(rows), provisional, typical, strict=True))
        folded.append(found[written])
        untouched.append(found[~written])
    return np.concatenate(folded), np.concatenate(untouched)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--proximities", nargs="+", default=[Settings().proximity])
    arguments = parser.parse_args()
    for proximity in arguments.proximities:
        for name in arguments.graphs:
            folded, untouched = (np.mean(found <= 0.1) for found in distances(name, proximity))
            print(f"{proximity} {name}: within 10% are {folded:.1%} of the folded nodes, {untouched:.1%} of the others")


if __name__ == "__main__":
    main()
