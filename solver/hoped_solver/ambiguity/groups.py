"""Extends the split of a node's sampled neighbours to all of them."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped_solver.arrays import Rows
from hoped_solver.graph.neighborhoods import Neighborhoods
from hoped_solver.kernels.patterns import LOW_HALF
from hoped_solver.kernels.splitting import ROW_BITS, SAMPLE

ROUNDS = 2
# A neighbour is placed by at most this many of its own neighbours, and by fewer where all would pass the budget.
MOST_LINKS = 256
LINK_BUDGET = 2_000_000


def sample_codes(ties: NDArray[np.uint32], rows: Rows) -> Rows:
    """A node's sample is its neighbours with the smallest codes."""
    return ties[rows].astype(np.int64) << ROW_BITS | rows


def two_groups(graph: Neighborhoods, row: int, sides: int) -> tuple[Rows, Rows]:
    """The neighbours of `row` in two sorted groups, the larger first. `sides` has a bit for each of the sample."""
    neighbors = graph.closed.row(row).astype(np.int64)
    neighbors = neighbors[neighbors != row]
    sample = np.argsort(sample_codes(graph.ties, neighbors))[:SAMPLE]
    sampled_first = (sides >> np.arange(len(sample)) & 1).astype(np.bool_)
    if len(neighbors) <= SAMPLE:
        first = sampled_first[np.argsort(sample)]
    else:
        first = _spread(graph, row, neighbors, sample, sampled_first)
    groups = neighbors[first], neighbors[~first]
    return groups if len(groups[0]) >= len(groups[1]) else groups[::-1]


def _spread(
    graph: Neighborhoods, row: int, neighbors: Rows, sample: Rows, sampled_first: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Put each neighbour with the group whose members it shares the most rare links with, on average."""
    entries = graph.closed.entries(neighbors, min(MOST_LINKS, 2 + LINK_BUDGET // len(neighbors)))
    entries = entries[entries & LOW_HALF != row]
    shared, columns = np.unique(entries & LOW_HALF, return_inverse=True)
    owners = np.searchsorted(neighbors, entries >> 32)
    links = sp.csr_array(
        (graph.closed.sizes(shared)[columns] ** -0.5, (owners, columns)), (len(neighbors), len(shared))
    )
    own = links.multiply(links).sum(axis=1)
    member = np.zeros((len(neighbors), 2))
    member[sample] = np.column_stack([sampled_first, ~sampled_first])
    for _ in range(ROUNDS):
        sizes = member.sum(axis=0)
        pull = (links @ (links.T @ member) - own[:, None] * member) / sizes
        lead = (pull[:, 0] - pull[:, 1]).round(12)
        first = np.where(lead == 0, sizes[0] >= sizes[1], lead > 0)
        first[sample] = sampled_first
        member = np.column_stack([first, ~first]).astype(np.float64)
    return np.asarray(first)
