"""Products with the affinity matrix W, read straight from the lists.

W[i, i] = 1 and W[i, nodes[i, k]] = w[k]. A list ends at its first -1, or after len(w) entries.
"""

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Flags
from hoped_solver.kernels.jit import kernel, vector_kernel

Ints = NDArray[np.int32]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


@kernel
def push(nodes: Ints, w: Floats, mass: Doubles, out: Doubles) -> None:
    """out += (W − I)ᵀ mass."""
    for i in range(len(nodes)):
        for k in range(len(w)):
            if nodes[i, k] < 0:
                break
            out[np.uint32(nodes[i, k])] += w[k] * mass[i]


@kernel
def add_returns(nodes: Ints, w: Floats, out: Doubles) -> None:
    """out += the diagonal of W² − I."""
    for i in range(len(nodes)):
        for k in range(len(w)):
            if nodes[i, k] >= 0:
                for back in range(len(w)):
                    out[i] += w[k] * w[back] * (nodes[nodes[i, k], back] == i)


@kernel
def add_block(pool: NDArray[np.int64], pool_index: Ints, nodes: Ints, w: Floats, out: Floats) -> None:
    """out += W²[pool, pool] − I, where `pool_index` gives each node's index in the pool, or -1."""
    for e in range(len(pool)):
        for k in range(len(w)):
            j = nodes[pool[e], k]
            if j < 0:
                break
            if pool_index[j] >= 0:
                out[e, pool_index[j]] += 2 * w[k]
            for onward in range(len(w)):
                if nodes[j, onward] >= 0 and pool_index[nodes[j, onward]] >= 0:
                    out[e, pool_index[nodes[j, onward]]] += w[k] * w[onward]


@vector_kernel
def spread(
    rows: NDArray[np.int64],
    nodes: Ints,
    w: Floats,
    width: int,
    source: Floats,
    source_from: int,
    live: Flags,
    out: Floats,
    out_from: int,
    out_live: Flags,
) -> None:
    """out = W source, for `rows` and `width` columns of each. A row that is not live is zero, whatever it holds."""
    found, weights = np.empty(len(w) + 4, np.uint32), np.empty(len(w) + 4, np.float32)
    total = np.empty(width, np.float32)
    for i in rows:
        found[0], weights[0] = i, 1
        count = np.int64(live[i])
        for k in range(len(w)):
            if nodes[i, k] < 0:
                break
            found[count], weights[count] = nodes[i, k], w[k]
            count += live[np.uint32(nodes[i, k])]
        out_live[i] = count > 0
        if not count:
            continue
        for k in range(count, count + 3):
            found[k], weights[k] = found[0], 0
        for column in range(np.uint64(width)):
            total[column] = 0
        # Four rows at a time keep several cache misses in flight.
        for k in range(0, count, 4):
            a, b, c, d = found[k], found[k + 1], found[k + 2], found[k + 3]
            wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for column in range(np.uint64(width)):
                at = np.uint64(source_from) + np.uint64(column)
                total[column] += wa * source[a, at] + wb * source[b, at] + wc * source[c, at] + wd * source[d, at]
        for column in range(np.uint64(width)):
            out[i, np.uint64(out_from) + np.uint64(column)] = total[column]


@vector_kernel
def take_roots(rows: NDArray[np.int64], vectors: Floats) -> None:
    """Scale each of `rows` to sum 1 and take its square root, which gives it unit length."""
    for i in rows:
        total = np.float32(0)
        for column in range(vectors.shape[1]):
            total += vectors[i, column]
        if total > 0:
            for column in range(vectors.shape[1]):
                vectors[i, column] = np.sqrt(vectors[i, column] / total)
