"""Graphs as they grow."""

from math import isqrt

import numpy as np

from hoped.synthetic import social_graph
from tests.support import graphs

TIMED = {"mathoverflow", "college"}


def edge_stream(name):
    """Distinct edges in order of arrival, with nodes numbered as they appear. A graph without times is shuffled."""
    if name.startswith("synthetic-"):
        nodes = int(name.removeprefix("synthetic-"))
        return graphs.numbered(social_graph(nodes, 10 * nodes).pairs)[0]
    pairs = _flat(name) if name.startswith(("chain-", "grid-", "random-")) else graphs.edges(name)
    if name in TIMED:
        pairs = pairs[np.argsort(graphs.rows(name)[:, 2], kind="stable")]
    pairs = pairs[np.sort(np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)[1])]
    return graphs.numbered(pairs if name in TIMED else np.random.default_rng(0).permutation(pairs))[0]


def chain(nodes):
    return np.column_stack((np.arange(nodes - 1), np.arange(1, nodes)))


def _flat(name):
    """A graph like grid-20000, whose top singular values lie close together."""
    shape, _, size = name.partition("-")
    nodes = int(size)
    if shape == "random":
        return np.random.default_rng(0).integers(nodes, size=(10 * nodes, 2))
    if shape == "chain":
        return chain(nodes)
    cells = np.arange(isqrt(nodes) ** 2).reshape(isqrt(nodes), -1)
    links = np.vstack([np.column_stack((side[:-1].ravel(), side[1:].ravel())) for side in (cells, cells.T)])
    return np.vstack((links, links[:, ::-1]))


def snapshots(pairs, growth, steps):
    """`steps` + 1 matrices, each with `growth` more edges than the one before. The last has them all."""
    return [graphs.adjacency(pairs[: round(len(pairs) / (1 + growth) ** back)]) for back in range(steps, -1, -1)]
