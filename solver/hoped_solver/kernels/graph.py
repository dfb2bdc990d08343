"""Loops over a CSR matrix and single vectors."""

from typing import Any

import numpy as np

from hoped_solver.kernels.gather import EDGES_AHEAD
from hoped_solver.kernels.jit import vector_kernel
from hoped_solver.kernels.simd import prefetch_element

CACHED_NODES = 300_000  # up to here the vectors stay in the cache, and fetching ahead only costs time


@vector_kernel
def normal_product(indptr: Any, indices: Any, weights: Any, x: Any, out: Any) -> None:
    """out += Aᵀ A x, in one pass over the rows of A that `indptr` spans."""
    fetched = len(indices) if len(x) > CACHED_NODES else 0
    for row in range(len(indptr) - 1):
        first, last = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        for edge in range(indptr[row] + EDGES_AHEAD, min(indptr[row + 1] + EDGES_AHEAD, fetched)):
            prefetch_element(x, indices[edge])
            prefetch_element(out, indices[edge])
        total = 0.0
        for edge in range(first, last):
            total += weights[edge] * x[np.uint32(indices[edge])]
        for edge in range(first, last):
            out[np.uint32(indices[edge])] += weights[edge] * total


@vector_kernel
def row_norms(indptr: Any, weights: Any) -> Any:
    norms = np.empty(len(indptr) - 1)
    for row in range(len(norms)):
        total = 0.0
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += np.float64(weights[edge]) ** 2
        norms[row] = np.sqrt(total)
    return norms
