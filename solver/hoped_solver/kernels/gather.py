"""A tile of a sparse product, for the fused pass in `blocks`."""

from typing import Any

import numpy as np

from hoped_solver.kernels.jit import inlined, kernel
from hoped_solver.kernels.simd import lanes, load, multiply, multiply_add, prefetch, shifted, spread, store, zeros

EDGES_AHEAD = 128  # memory is hundreds of nanoseconds away, and an edge takes about two
EDGES_IN_A_RUN = 512


@kernel
def gather(
    tile: Any, top: int, rows: int, width: int, indptr: Any, indices: Any, values: Any, x: Any, stride: int, factor: Any
) -> None:
    """tile = (rows of a CSR matrix) x, scaled by column, in strips of up to five registers.

    A long row is summed in runs. In one running sum, a hub's rounding would force the whole solve into float64.
    """
    step = lanes(tile)
    for column in range(0, width, 5 * step):
        count, strip, scale = (width - column) // step, shifted(x, column), shifted(factor, column)
        end = indptr[top]
        for row in range(rows):
            start, end, out = end, indptr[np.uint64(top + row + 1)], shifted(tile, row * width + column)
            _sum_run(out, start, min(start + EDGES_IN_A_RUN, end), count, indices, values, strip, stride, scale, False)
        for row in range(rows if end - indptr[top] > EDGES_IN_A_RUN else 0):
            end, out = indptr[top + row + 1], shifted(tile, row * width + column)
            for start in range(indptr[top + row] + EDGES_IN_A_RUN, end, EDGES_IN_A_RUN):
                stop = min(start + EDGES_IN_A_RUN, end)
                _sum_run(out, start, stop, count, indices, values, strip, stride, scale, True)


@kernel
def gather_short_rows(
    tile: Any,
    top: int,
    rows: int,
    indptr: Any,
    indices: Any,
    values: Any,
    x: Any,
    stride: int,
    factor: Any,
    begins: Any,
    carry: Any,
) -> None:
    """`gather` for one register, in one loop over the edges: a mispredicted end takes longer than a short row's sum.

    `begins`, zero before and after, marks each row's first edge with the row. `carry` is 1, 0, 0, …
    """
    step, final, start, end = lanes(tile), len(indices) - 1, indptr[top], indptr[top + rows]
    for row in range(rows):
        store(tile, row * step, zeros(tile))
        begins[indptr[np.uint64(top + row)] - start] = row
    row, total = 0, zeros(tile)
    for edge in range(start, end):
        begun, begins[edge - start] = begins[edge - start], 0
        row = max(row, begun)
        prefetch(x, indices[np.uint64(min(edge + EDGES_AHEAD, final))] * stride)
        term = multiply(spread(values, edge), load(x, indices[np.uint64(edge)] * stride))
        total = multiply_add(total, spread(carry, begun), term)
        store(tile, row * step, total)
    begins[end - start] = 0
    for row in range(rows):
        store(tile, row * step, multiply(load(tile, row * step), load(factor, 0)))


@inlined
def _sum_run(
    out: Any, start: int, stop: int, count: int, indices: Any, values: Any, x: Any, stride: int, scale: Any, add: bool
) -> None:
    """Set `count` registers of `out`, or add to them, from the edges `start` to `stop`."""
    step, final = lanes(out), len(indices) - 1
    s0 = s1 = s2 = s3 = s4 = zeros(out)
    edge = start
    while edge < stop:
        weight = spread(values, edge)
        now = shifted(x, indices[np.uint64(edge)] * stride)
        soon = shifted(x, indices[np.uint64(min(edge + EDGES_AHEAD, final))] * stride)
        prefetch(soon, 0)
        s0 = multiply_add(weight, load(now, 0), s0)
        if count > 1:
            prefetch(soon, step)
            s1 = multiply_add(weight, load(now, step), s1)
            if count > 2:
                prefetch(soon, 2 * step)
                s2 = multiply_add(weight, load(now, 2 * step), s2)
                if count > 3:
                    prefetch(soon, 3 * step)
                    s3 = multiply_add(weight, load(now, 3 * step), s3)
                    if count > 4:
                        prefetch(soon, 4 * step)
                        s4 = multiply_add(weight, load(now, 4 * step), s4)
        edge += 1
    _set_scaled(out, 0, s0, scale, add)
    if count > 1:
        _set_scaled(out, step, s1, scale, add)
    if count > 2:
        _set_scaled(out, 2 * step, s2, scale, add)
    if count > 3:
        _set_scaled(out, 3 * step, s3, scale, add)
    if count > 4:
        _set_scaled(out, 4 * step, s4, scale, add)


@kernel
def _set_scaled(out: Any, at: int, value: Any, scale: Any, add: bool) -> None:
    store(out, at, multiply_add(value, load(scale, at), load(out, at)) if add else multiply(value, load(scale, at)))
