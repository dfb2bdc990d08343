"""Scores how well a node's neighbours fall into two groups. `hoped_solver.ambiguity.scores` has the formulas."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hoped_solver.kernels.balance import balanced_pair
from hoped_solver.kernels.jit import kernel, vector_kernel

Floats = NDArray[np.float32]
Longs = NDArray[np.int64]
Unsigned = NDArray[np.uint32]

SAMPLE = 64
"""The most neighbours that a score looks at. Their sides fit one 64-bit word."""
HUB = 256
"""A neighbour with more neighbours than this shares some with everyone, so they are not scanned."""
ROW_BITS = 31
WHOLE = 2**63 - 1
LINK_WEIGHT = 2.0
OWN_WEIGHT = 0.5
POWER_STEPS = 12
SHARPNESS = 3


@kernel
def _place(starts: Longs, members: Unsigned, row: int, column: int) -> int:
    """Where the entry is in `members`, or -1."""
    low, span = starts[row], starts[row + 1] - starts[row]
    while span > 1:
        half = span >> 1
        low += half * (members[np.uint64(low + half)] <= column)
        span -= half
    return low if span and members[low] == column else -1


@kernel
def _draw(i: int, starts: Longs, members: Unsigned, ties: Unsigned, sample: Longs) -> int:
    """Write the smallest codes `tie << ROW_BITS | j` of i's neighbours, in order. Return their number."""
    d = 0
    for p in range(starts[i], starts[i + 1]):
        j = np.int64(members[p])
        code = np.int64(ties[j]) << ROW_BITS | j
        if j != i and (d < SAMPLE or code < sample[SAMPLE - 1]):
            d = min(d + 1, SAMPLE)
            k = d - 1
            while k and sample[k - 1] > code:
                sample[k] = sample[k - 1]
                k -= 1
            sample[k] = code
    return d


@kernel
def _link_affinity(
    i: int,
    sample: Longs,
    d: int,
    starts: Longs,
    members: Unsigned,
    rarity: Floats,
    heads: NDArray[np.int32],
    chains: NDArray[np.int32],
    w: Floats,
) -> None:
    """Write E + H below the diagonal of `w`. `heads[z]` starts the chain of z's sampled neighbours, and is left 0."""
    count = 0
    for a in range(d):
        j, length = sample[a], np.float32(0)
        for b in range(a):
            w[a, b] = 0
        if starts[j + 1] - starts[j] <= HUB + 1:
            for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                z = members[p]
                if z != i and z != j:
                    weight, entry = rarity[z], heads[z]
                    length += weight
                    count += 1
                    chains[count, 0], chains[count, 1], chains[count, 2] = entry, a, z
                    heads[z] = count
                    while entry:
                        w[a, np.uint32(chains[np.uint32(entry), 1])] += weight
                        entry = chains[np.uint32(entry), 0]
        w[a, a] = 1 / np.sqrt(length) if length else 0
        for b in range(a):
            w[a, b] = np.sqrt(np.sqrt(w[a, b] * w[a, a] * w[b, b]))
    for a in range(d):
        j = sample[a]
        hub = starts[j + 1] - starts[j] > HUB + 1
        entry = heads[j]
        while entry:
            b = chains[entry, 1]
            if hub or b < a:  # two scanned neighbours are in each other's chain
                w[max(a, b), min(a, b)] += 1
            entry = chains[entry, 0]
        for b in range(a if hub else 0):
            if starts[sample[b] + 1] - starts[sample[b]] > HUB + 1:
                w[a, b] += _place(starts, members, j, sample[b]) >= 0
    for entry in range(1, count + 1):
        heads[chains[entry, 2]] = 0


@vector_kernel
def _best_split(w: Floats, d: int, work: Floats) -> tuple[float, int]:
    """The score of the best split of W[:d, :d] along its leading centred eigenvector, and one side of it as bits."""
    total, largest, start, farthest = 0.0, 0.0, 0, -np.inf
    for a in range(d):
        row_sum = np.float32(0)
        for b in range(d):
            row_sum += w[a, b]
        work[2, a], work[0, a] = row_sum, 0.01 * ((a * 0.618) % 1)
        total += float(row_sum)
        largest = max(largest, abs(float(row_sum)))
        if w[a, a] - 2 * row_sum / d > farthest:
            start, farthest = a, w[a, a] - 2 * row_sum / d
    work[0, start] += 1
    shift = np.float32(0.5 * np.sqrt(largest))
    for _ in range(POWER_STEPS):
        mean, size = np.float32(0), np.float32(1e-20)
        for a in range(d):
            mean += work[0, a]
            size += abs(work[0, a])
        for a in range(d):
            work[1, a] = (work[0, a] - mean / np.float32(d)) / size
        for a in range(d):
            value = shift * work[1, a]
            for b in range(d):
                value += w[a, b] * work[1, b]
            work[0, a] = value

    for a in range(d):
        work[1, a] = 0  # from here on, each row's affinity to the first group
    a11 = first_rows = cosine = 0.0
    side = best_side = 0
    best = -np.inf
    for _ in range(d - 1):
        a = 0
        for b in range(d):
            if work[0, b] < work[0, a]:
                a = b
        work[0, a] = np.inf
        side |= 1 << a
        a11 += w[a, a] + 2.0 * work[1, a]
        first_rows += work[2, a]
        for b in range(d):
            work[1, b] += w[a, b]
        a12 = first_rows - a11
        a22 = total - a11 - 2 * a12
        gain = np.sqrt(max(a11, 0.0)) + np.sqrt(max(a22, 0.0)) - np.sqrt(max(total, 0.0))
        if gain > best:
            best, best_side, cosine = gain, side, a12 / np.sqrt(max(a11 * a22, 1e-12))
    return max(best, 0.0) * (1 - min(max(cosine, 0.0), 1.0)) ** SHARPNESS, best_side


@vector_kernel
def score_nodes(
    rows: Longs,
    starts: Longs,
    members: Unsigned,
    ties: Unsigned,
    rarity: Floats,
    out_starts: Longs,
    out_members: Unsigned,
    weights: Floats,
    decay: Any,
    balancing: Any,
    beta: float,
    s: Floats,
    t: Floats,
    scales: Floats,
    c_inverse: Floats,
    scores: Floats,
    sides: Longs,
    cutoffs: Longs,
) -> None:
    """For each of `rows`, write its score, the sides of its sample, and the largest code that the sample takes."""
    dim = s.shape[1]
    sample, w = np.empty(SAMPLE, np.int64), np.empty((SAMPLE, SAMPLE), np.float32)
    g, own = np.empty((SAMPLE, dim), np.float32), np.empty((2, dim), np.float32)
    work, chains = np.empty((3, SAMPLE), np.float32), np.empty((SAMPLE * HUB + 1, 3), np.int32)
    heads = np.zeros(len(ties), np.int32)
    for i in rows:
        d = _draw(i, starts, members, ties, sample)
        cutoffs[i] = sample[d - 1] if d == SAMPLE else WHOLE
        if d < 2:
            scores[i], sides[i] = 0, 0
            continue
        for a in range(d):
            sample[a] &= (1 << ROW_BITS) - 1
        _link_affinity(i, sample, d, starts, members, rarity, heads, chains, w)
        for k in range(dim):
            by_in = by_out = np.float32(0)
            for m in range(dim):
                by_in += c_inverse[k, m] * t[i, m]
                by_out += c_inverse[k, m] * s[i, m]
            own[0, k] = s[i, k] / scales[i, 0] + by_in / scales[i, 1]
            own[1, k] = t[i, k] / scales[i, 1] + by_out / scales[i, 0]
        for a in range(d):
            j = sample[a]
            p, q = _place(out_starts, out_members, j, i), _place(out_starts, out_members, i, j)
            if len(balancing):
                forth, back = balanced_pair((out_starts, out_members, weights, decay), balancing, i, j, q, p)
            else:
                forth, back = float(weights[q]) if q >= 0 else 0.0, float(weights[p]) if p >= 0 else 0.0
            inward, outward = np.float32(beta * back * scales[j, 0]), np.float32(beta * forth * scales[j, 1])
            whole = rest = np.float32(0)
            for k in range(dim):
                both = s[j, k] + t[j, k]
                g[a, k] = both - inward * own[0, k] - outward * own[1, k]
                whole += both * both
                rest += g[a, k] * g[a, k]
            usable = starts[j + 1] - starts[j] > 2 and 1e-6 * whole + 1e-36 < rest < np.inf
            scale = np.float32(1) / np.sqrt(rest)
            for k in range(dim):
                g[a, k] = g[a, k] * scale if usable else np.float32(0)
            w[a, a] = OWN_WEIGHT + (1 if usable else 0)
            for b in range(a):
                cosine = np.float32(0)
                for k in range(dim):
                    cosine += g[a, k] * g[b, k]
                w[a, b] = w[b, a] = cosine + LINK_WEIGHT * w[a, b]
        scores[i], sides[i] = _best_split(w, d, work)
