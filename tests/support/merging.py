"""Graphs with known ambiguous nodes, made by merging random pairs, and measures of how well they are found."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from tests.support import graphs

UNDIRECTED = {"facebook", "condmat"}


@dataclass
class Merged:
    adjacency: sp.csr_array
    is_merged: np.ndarray
    halves: dict
    """For each merged node, the sets of neighbours that its two originals had."""

    def precision_at_top(self, scores):
        """The share of merged nodes among the top R, where R is their number."""
        return self.is_merged[np.argsort(-scores, kind="stable")[: len(self.halves)]].mean()

    def split_ari(self, groups_of):
        """The mean ARI of `groups_of(node)` against the truth, over the neighbours that only one original had.

        Nodes with fewer than three such neighbours are left out, since any split of two is right.
        """
        values = []
        for node, (one, other) in self.halves.items():
            if one - other and other - one and len(one ^ other) > 2:
                label = {neighbor: k for k, group in enumerate(groups_of(node)) for neighbor in group}
                known = sorted(one ^ other)
                values.append(adjusted_rand_score([j in one for j in known], [label[j] for j in known]))
        return np.mean(values)


def simple_edges(name):
    pairs = graphs.edges(name)
    pairs = graphs.numbered(pairs[pairs[:, 0] != pairs[:, 1]])[0]
    return np.vstack([pairs, pairs[:, ::-1]]) if name in UNDIRECTED else pairs


def merge(pairs, share, seed=0):
    """Merge `share` × nodes random pairs of nodes. The rows are shuffled, so that their order tells nothing."""
    nodes = int(pairs.max()) + 1
    count = round(share * nodes)
    rng = np.random.default_rng(seed)
    order = rng.permutation(nodes)
    row = np.empty(nodes, np.int64)
    row[order[count:]] = rng.permutation(nodes - count)
    row[order[:count]] = row[order[count : 2 * count]]
    links = graphs.adjacency(np.vstack([pairs, pairs[:, ::-1]]))

    def neighbors(node):
        return set(row[links.indices[links.indptr[node] : links.indptr[node + 1]]]) - {row[node]}

    halves = {row[a]: (neighbors(a), neighbors(b)) for a, b in zip(order[:count], order[count:], strict=False)}
    merged = row[pairs]
    adjacency = graphs.adjacency(merged[merged[:, 0] != merged[:, 1]], nodes - count)
    return Merged(adjacency, np.isin(np.arange(nodes - count), list(halves)), halves)
