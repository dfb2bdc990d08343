"""A small random graph that changes in every way that the daemon's does."""

import numpy as np
import scipy.sparse as sp


class Churn:
    def __init__(self, seed, nodes, edges):
        self.rng = np.random.default_rng(seed)
        self.links = np.zeros((nodes, nodes), np.float32)
        self.keys = self._new_keys(nodes)
        self.insert(edges)

    def matrix(self):
        return sp.csr_array(self.links)

    def insert(self, count):
        """Add edges, most of them at the first few nodes."""
        ends = (len(self.keys) * self.rng.random((2, count)) ** 2.5).astype(int)
        self.links[ends[0], ends[1]] = self.rng.uniform(0.5, 2, count)

    def delete(self, count):
        ends = self.rng.permutation(np.argwhere(self.links))[:count]
        self.links[ends[:, 0], ends[:, 1]] = 0

    def append(self, count):
        self.links = np.pad(self.links, (0, count))
        self.keys = np.append(self.keys, self._new_keys(count))
        for row in range(len(self.keys) - count, len(self.keys)):
            self.links[row, self.rng.integers(len(self.keys), size=self.rng.integers(3))] = 1

    def reuse(self, count):
        """Give rows to other nodes. Some are emptied, some keep edges, and some become spare."""
        for row in self.rng.integers(len(self.keys), size=min(count, 2)):
            self.keys[row] = self._new_keys(1)[0]
            fate = self.rng.integers(3)
            if fate:
                self.links[row] = self.links[:, row] = 0
            if fate == 1:
                self.links[self.rng.integers(len(self.keys), size=2), row] = 1
            if fate == 2:
                self.keys[row] = 0

    def step(self, most=8):
        for change in self.insert, self.delete, self.append, self.reuse:
            if self.rng.random() < 0.5:
                change(int(self.rng.integers(1, most + 1)))

    def _new_keys(self, count):
        return self.rng.integers(1, 2**64, count, np.uint64)


def closed_neighborhoods(matrix):
    """The dense 0/1 matrix whose row x is N[x]."""
    links = matrix.toarray() != 0
    return (links | links.T | np.eye(len(links), dtype=bool)).astype(np.float64)
