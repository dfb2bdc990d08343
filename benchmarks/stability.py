"""The share of nodes that are sent again after each of a series of refreshes, each with 0.1% new edges.

python -m benchmarks.stability [GRAPH ...]
"""

import argparse

import numpy as np

from benchmarks.solver import edge_stream
from hoped_solver import hope
from hoped_solver.movement import moved, typical_norm
from tests.support import graphs

BATCH = 0.001


def shares_sent(pairs, refreshes, dim):
    """Each refresh's share of nodes that lie too far from what was last sent for them."""
    batch = round(BATCH * len(pairs))
    embedding, sent = None, np.zeros((2, pairs.max() + 1, dim), np.float32)
    for left in range(refreshes, -1, -1):
        embedding = hope(graphs.adjacency(pairs[: len(pairs) - left * batch]), dim, previous=embedding)
        nodes, sides = len(embedding.source), (embedding.source, embedding.target)
        typical = typical_norm(embedding.singular_values, nodes)
        due = moved(sides[0], sent[0, :nodes], typical) | moved(sides[1], sent[1, :nodes], typical)
        for side, copy in zip(sides, sent, strict=True):
            copy[:nodes][due] = side[due]
        if left < refreshes:
            yield due.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "graphs", nargs="*", default=["cora", "mathoverflow", "slashdot", "wiki-vote", "synthetic-100000"]
    )
    parser.add_argument("--refreshes", type=int, default=30)
    parser.add_argument("--dim", type=int, default=64)
    options = parser.parse_args()
    for name in options.graphs:
        shares = np.array(list(shares_sent(edge_stream(name), options.refreshes, options.dim)))
        print(f"{name}: median {np.median(shares):.1%}, mean {shares.mean():.1%}, most {shares.max():.1%}")
        print("  ", *np.round(100 * shares).astype(int), flush=True)


if __name__ == "__main__":
    main()
