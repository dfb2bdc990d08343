"""The share of nodes that are sent again after each of a series of refreshes, each with 0.1% new edges.

python -m benchmarks.stability [GRAPH ...]
"""

import argparse

import numpy as np

from benchmarks.growing import edge_stream
from hoped.settings import Settings
from hoped.vectors.movement import moved, typical_norms
from hoped_solver import hope
from hoped_solver.jdgsvd import iteration
from hoped_solver.proximity import proximity_named
from tests.support import graphs

BATCH = 0.001


def largest_turn(before, after):
    """The largest principal angle between the two source subspaces, in degrees."""
    old, new = (np.linalg.qr(embedding.source)[0] for embedding in (before, after))
    return np.degrees(np.arccos(min(np.linalg.svd(old.T @ new[: len(old)], compute_uv=False)[-1], 1)))


def shares_sent(pairs, refreshes, dim, proximity):
    """Each refresh's share of nodes that lie too far from what was last sent for them, and its largest turn."""
    batch = round(BATCH * len(pairs))
    embedding, sent = None, np.zeros((2, pairs.max() + 1, dim), np.float32)
    for left in range(refreshes, -1, -1):
        previous, adjacency = embedding, graphs.adjacency(pairs[: len(pairs) - left * batch])
        embedding = hope(adjacency, dim, proximity=proximity, previous=previous)
        nodes, sides = len(embedding.source), (embedding.source, embedding.target)
        typical = typical_norms(embedding.lengths, nodes)
        due = moved(sides[0], sent[0, :nodes], typical[0]) | moved(sides[1], sent[1, :nodes], typical[1])
        for side, copy in zip(sides, sent, strict=True):
            copy[:nodes][due] = side[due]
        if previous:
            yield due.mean(), largest_turn(previous, embedding)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "graphs", nargs="*", default=["cora", "mathoverflow", "slashdot", "wiki-vote", "synthetic-100000"]
    )
    parser.add_argument("--refreshes", type=int, default=30)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--proximity", default=Settings().proximity)
    parser.add_argument("--undamped", action="store_true", help="let the edge of the spectrum turn freely")
    options = parser.parse_args()
    if options.undamped:
        iteration.DAMPING_SHARE = 0
    medians = []
    for name in options.graphs:
        sent = shares_sent(edge_stream(name), options.refreshes, options.dim, proximity_named(options.proximity))
        shares, turns = np.transpose(list(sent))
        medians.append(np.median(shares))
        print(f"{name}: median {np.median(shares):.1%}, mean {shares.mean():.1%}, most {shares.max():.1%}")
        print(
            f"  correlation with the largest turn of the subspace: {np.corrcoef(shares, turns)[0, 1]:.2f}", flush=True
        )
    print(f"mean of the medians: {np.mean(medians):.1%}")


if __name__ == "__main__":
    main()
