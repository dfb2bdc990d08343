"""Loops over each node's out-edges and in-edges together, for `hoped_solver.graph.balance`.

A matrix comes as (indptr, indices, weights, decay). `decay` is empty where nothing has decayed.
"""

from typing import Any

import numpy as np

from hoped_solver.kernels.jit import inlined, kernel

# The columns of a node's totals. The first four count replies too, and come in pairs of out and in.
COUNT, MASS, SENT, RETURNED = 0, 2, 4, 5
COLUMNS = 6
_END = 2**31 - 1


@inlined
def _edge(matrix: Any, at: int) -> tuple[float, float]:
    """The fourth root of an edge's weight before its decay, and the decay. Both are 0 without an edge."""
    weight = np.float64(matrix[2][at]) if at >= 0 else 0.0
    if weight == 0:
        return 0.0, 0.0
    left = np.float64(matrix[3][at]) if len(matrix[3]) else 1.0
    return (1.0 if weight == left else np.sign(weight) * np.sqrt(np.sqrt(abs(weight) / left))), left


@inlined
def _next_pair(out: Any, into: Any, i: int, a: int, b: int) -> tuple[int, int, int]:
    """The next neighbour j of i from places a and b of its two rows, and where i → j and j → i lie, or -1."""
    ahead = int(out[1][a]) if a < out[0][i + 1] else _END
    behind = int(into[1][b]) if b < into[0][i + 1] else _END
    return min(ahead, behind), a if ahead <= behind else -1, b if behind <= ahead else -1


@inlined
def _entry(root: float, left: float, root_back: float, left_back: float, share_back: float) -> tuple[float, float]:
    """B_ij and its count: the edge itself, and a reply for as much of j → i as it does not return."""
    reply = share_back * max(left_back - left, 0.0)
    return root * left + root_back * reply, left + reply


@inlined
def _both_entries(edge: Any, back: Any, nodes: Any, i: int, j: int) -> tuple[float, float]:
    """B_ij and B_ji."""
    forth = _entry(edge[0], edge[1], back[0], back[1], nodes[j, 0])[0]
    return forth, _entry(back[0], back[1], edge[0], edge[1], nodes[i, 0])[0]


@inlined
def _place(matrix: Any, i: int, j: int) -> int:
    if i >= len(matrix[0]) - 1:
        return -1
    first, last = int(matrix[0][i]), int(matrix[0][i + 1])
    at = first + int(np.searchsorted(matrix[1][first:last], j))
    return at if at < last and matrix[1][at] == j else -1


@kernel
def count_returned(out: Any, into: Any, first: int, last: int, totals: Any) -> None:
    for i in range(first, last):
        a, b, sent, returned = int(out[0][i]), int(into[0][i]), 0.0, 0.0
        while a < out[0][i + 1]:
            j, ahead, behind = _next_pair(out, into, i, a, b)
            a, b = a + (ahead >= 0), b + (behind >= 0)
            left = _edge(out, ahead)[1]
            sent += left
            returned += min(left, _edge(into, behind)[1]) if j != i else 0.0
        totals[i, SENT], totals[i, RETURNED] = sent, returned


@kernel
def sum_entries(out: Any, into: Any, first: int, last: int, shares: Any, totals: Any, sizes: Any) -> None:
    """Each node's counts and masses, and in `sizes` its entries in B and in Bᵀ."""
    for i in range(first, last):
        a, b = int(out[0][i]), int(into[0][i])
        while a < out[0][i + 1] or b < into[0][i + 1]:
            j, ahead, behind = _next_pair(out, into, i, a, b)
            a, b = a + (ahead >= 0), b + (behind >= 0)
            (root, left), (root_back, left_back) = _edge(out, ahead), _edge(into, behind)
            forth, forth_count = _entry(root, left, root_back, left_back, shares[j] if left_back > left else 0.0)
            back, back_count = _entry(root_back, left_back, root, left, shares[i])
            totals[i, COUNT] += forth_count
            totals[i, COUNT + 1] += back_count
            totals[i, MASS] += abs(forth)
            totals[i, MASS + 1] += abs(back)
            sizes[i, 0] += forth != 0
            sizes[i, 1] += back != 0


@kernel
def fill_entries(out: Any, into: Any, first: int, last: int, nodes: Any, forward: Any, backward: Any) -> None:
    """Write Â and Âᵀ. `nodes` has each one's reply share, and the factors of its row and its column."""
    for i in range(first, last):
        a, b = int(out[0][i]), int(into[0][i])
        at, at_back = forward[0][i], backward[0][i]
        while a < out[0][i + 1] or b < into[0][i + 1]:
            j, ahead, behind = _next_pair(out, into, i, a, b)
            a, b = a + (ahead >= 0), b + (behind >= 0)
            forth, back = _both_entries(_edge(out, ahead), _edge(into, behind), nodes, i, j)
            if forth != 0:
                forward[1][at], forward[2][at] = j, forth * nodes[i, 1] * nodes[j, 2]
                at += 1
            if back != 0:
                backward[1][at_back], backward[2][at_back] = j, back * nodes[j, 1] * nodes[i, 2]
                at_back += 1


@inlined
def balanced_pair(matrix: Any, nodes: Any, i: int, j: int, ahead: int, behind: int) -> tuple[float, float]:
    """Â_ij and Â_ji, from the places of i → j and j → i. `nodes` is as for `fill_entries`."""
    forth, back = _both_entries(_edge(matrix, ahead), _edge(matrix, behind), nodes, i, j)
    return forth * nodes[i, 1] * nodes[j, 2], back * nodes[j, 1] * nodes[i, 2]


@kernel
def look_up(matrix: Any, sources: Any, targets: Any) -> Any:
    """The root and the decay of each pair's edge."""
    edges = np.empty((len(sources), 2))
    for k in range(len(sources)):
        edges[k, 0], edges[k, 1] = _edge(matrix, _place(matrix, sources[k], targets[k]))
    return edges


@kernel
def sum_unreturned(matrix: Any, rows: Any, most: int, factors: Any, source: Any, target: Any) -> Any:
    """For each row, the sources and the targets at the ends of its unreturned edges, times their `factors`, summed.

    Of more than `most` edges, an even sample stands for all.
    """
    sums = np.zeros((2, len(rows), source.shape[1]))
    for k, i in enumerate(rows):
        first, edges = int(matrix[0][i]), int(matrix[0][i + 1] - matrix[0][i])
        taken = min(edges, most)
        for step in range(taken):
            at = first + step * edges // taken
            j, (root, left) = matrix[1][at], _edge(matrix, at)
            weight = root * max(left - _edge(matrix, _place(matrix, j, i))[1], 0.0) * edges / taken
            if weight != 0:
                for column in range(source.shape[1]):
                    sums[0, k, column] += weight * factors[j, 0] * source[j, column]
                    sums[1, k, column] += weight * factors[j, 1] * target[j, column]
    return sums
