"""Builds and revises each node's list of nearest nodes, by the score s(i, j) = Σ c(z) over z in N[i] ∩ N[j].

A node's standing in a list is `score << 32 | tie`; of two equal standings the lower row comes first. Row x of `nodes`
and `scores` is x's list, padded with -1 and 0. No node outside the list stands above `floors[x]`.
"""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Flags
from hoped_solver.kernels.jit import kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Unsigned = NDArray[np.uint32]

NO_FLOOR = 0xFFFFFFFF
"""The floor of a list that holds every node with a positive score."""


@kernel
def build_lists(
    rows: Longs, starts: Longs, members: Unsigned, c: Ints, ties: Unsigned, nodes: Ints, scores: Ints, floors: Longs
) -> None:
    """Make the lists of `rows` by a two-hop scan."""
    width = nodes.shape[1]
    total = np.zeros(len(c), np.int32)
    reached = np.empty(len(c) + 1, np.uint32)
    best, standings = np.empty(width + 1, np.int64), np.empty(width + 1, np.int64)
    for x in rows:
        count = np.uint64(0)
        total[x] = 1  # keeps x out of its own list
        for p in range(np.uint64(starts[x]), np.uint64(starts[x + 1])):
            z = members[p]
            weight = c[z]
            if weight:
                for q in range(np.uint64(starts[z]), np.uint64(starts[z + 1])):
                    j = members[q]
                    reached[count] = j
                    count += np.uint64(total[j] == 0)
                    total[j] += weight
        total[x] = 0
        for k in range(width + 1):
            best[k], standings[k] = -1, NO_FLOOR
        least = np.int64(1)
        for r in range(count):
            j = reached[r]
            score = np.int64(total[j])
            total[j] = 0
            if score >= least:
                standing, k = score << 32 | np.int64(ties[j]), width + 1
                while k and (standing > standings[k - 1] or (standing == standings[k - 1] and j < best[k - 1])):
                    k -= 1
                    if k < width:
                        best[k + 1], standings[k + 1] = best[k], standings[k]
                if k <= width:
                    best[k], standings[k] = j, standing
                    least = np.int64(standings[width] >> 32)
        for k in range(width):
            nodes[x, k], scores[x, k] = best[k], standings[k] >> 32
        floors[x] = standings[width]


@kernel
def reweigh(
    centers: Longs,
    steps: Longs,
    starts: Longs,
    members: Unsigned,
    nodes: Ints,
    scores: Ints,
    floors: Longs,
    seen: Flags,
) -> None:
    """For each z in `centers`, add its step in c(z) to the score of every pair in N[z]. Flag the lists in `seen`."""
    inside = np.full(len(starts), -1, np.int32)  # the extra item answers for the padding
    for k in range(len(centers)):
        z, step = centers[k], steps[k]
        for p in range(starts[z], starts[z + 1]):
            inside[members[p]] = z
        for p in range(starts[z], starts[z + 1]):
            x = members[p]
            seen[x] = True
            floors[x] += max(step, 0) << 32
            for place in range(nodes.shape[1]):
                scores[x, place] += step * (inside[nodes[x, place]] == z)


@kernel
def score_pairs(
    links: Longs, via_starts: Longs, via: Unsigned, starts: Longs, members: Unsigned, c: Ints, pairs: Longs, out: Ints
) -> int:
    """For each link (a, b), in sorted order, write s(a, x) for every x in row b of `via`. Return how many."""
    offered = np.zeros(len(c), np.uint16)  # c on N[a], and 0 elsewhere
    done = np.full(len(c), -1, np.int32)
    count, a = 0, -1
    for link in links:
        if link >> 32 != a:
            if a >= 0:
                for p in range(starts[a], starts[a + 1]):
                    offered[members[p]] = 0
            a = link >> 32
            done[a] = a
            for p in range(starts[a], starts[a + 1]):
                offered[members[p]] = c[members[p]]
        b = link & 0xFFFFFFFF
        for q in range(via_starts[b], via_starts[b + 1]):
            x = np.int64(via[q])
            if done[x] == a:
                continue
            done[x] = a
            score, low, stop = 0, starts[x], starts[x + 1]
            if stop - low < 32 * (starts[a + 1] - starts[a]):
                for r in range(np.uint64(low), np.uint64(stop)):
                    score += offered[members[r]]
            else:  # x is a hub: look a's few neighbours up in its row
                for p in range(starts[a], starts[a + 1]):
                    z, span = members[p], stop - low
                    while span > 1:
                        half = span >> 1
                        low += half * (members[np.uint64(low + half)] <= z)
                        span -= half
                    score += c[z] * (members[low] == z)
            pairs[count], out[count] = a << 32 | x, score
            count += 1
    return count


@kernel
def offer_pairs(pairs: Longs, new: Ints, ties: Unsigned, nodes: Ints, scores: Ints, floors: Longs, seen: Flags) -> None:
    """Enter each pair's new score in both its lists, leaving them unsorted. Flag the changed lists in `seen`."""
    width = nodes.shape[1]
    for k in range(2 * len(pairs)):
        pair, score = pairs[k >> 1], new[k >> 1]
        x, j = (pair >> 32, pair & 0xFFFFFFFF) if k & 1 else (pair & 0xFFFFFFFF, pair >> 32)
        place = -1
        for other in range(width):
            place += (other + 1) * (nodes[x, other] == j)
        if place < 0:
            standing = np.int64(score) << 32 | np.int64(ties[j])
            if standing < floors[x]:
                continue
            for other in range(width):
                if scores[x, other] <= standing >> 32:
                    rival = np.int64(scores[x, other]) << 32 | np.int64(ties[nodes[x, other]])
                    if rival < standing:
                        standing, place = rival, other
            floors[x] = max(floors[x], standing)
            seen[x] = True
        if place >= 0:
            nodes[x, place], scores[x, place] = j, score
            seen[x] = True


@kernel
def sort_lists(rows: Longs, depth: int, ties: Unsigned, nodes: Ints, scores: Ints, floors: Longs, sure: Flags) -> None:
    """Sort the lists of `rows`, and write whether the first `depth` entries of each are certain."""
    width = nodes.shape[1]
    best, standings = np.empty(width, np.int64), np.empty(width, np.int64)
    for r in range(len(rows)):
        x = rows[r]
        for place in range(width):
            j, standing, k = np.int64(-1), np.int64(0), place
            if scores[x, place] > 0:
                j = np.int64(nodes[x, place])
                standing = np.int64(scores[x, place]) << 32 | np.int64(ties[j])
            while k and (standing > standings[k - 1] or (standing == standings[k - 1] and j < best[k - 1])):
                best[k], standings[k] = best[k - 1], standings[k - 1]
                k -= 1
            best[k], standings[k] = j, standing
        for k in range(width):
            nodes[x, k], scores[x, k] = best[k], standings[k] >> 32
        sure[r] = floors[x] == NO_FLOOR or standings[depth - 1] > floors[x]
