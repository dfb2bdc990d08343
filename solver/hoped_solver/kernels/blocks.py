"""One fused pass over tall row-major blocks: a sparse product, scaled adds, combinations and Gram matrices.

The pass builds its result a tile of rows at a time, in the first-level cache, so each block crosses the memory bus
once. Blocks come as a table of addresses, which lets one compiled function take any number of them. Nothing here checks
bounds: `hoped_solver.spaces.local` does.
"""

from typing import Any

import numpy as np

from hoped_solver.kernels.gather import EDGES_IN_A_RUN, gather, gather_short_rows
from hoped_solver.kernels.jit import inlined, kernel
from hoped_solver.kernels.matmul import submatrix_adder
from hoped_solver.kernels.simd import (
    REGISTER_BITS,
    lanes,
    load,
    multiply,
    multiply_add,
    pointer,
    prefetch,
    shifted,
    spread,
    store,
    ticket,
    zeros,
)

# A row of the table is (role, address, elements from row to row, rows, columns).
GATHERED, SCALED, COMBINED, WEIGHTS, RESULT, AGAINST, ITSELF = range(7)
TILE = 32
TILES_PER_FLUSH = 16
SUBMATRIX_ROWS = 8 if REGISTER_BITS == 512 else 4  # there are 32 of the wide registers, and 16 of the others

_add_single, _add_double, _add_triple = (submatrix_adder(SUBMATRIX_ROWS, registers) for registers in (1, 2, 3))
_add_one_row = submatrix_adder(1, 1)


def scratch_for(sums: Any, dtype: Any) -> Any:
    """Room for a tile, partial sums and two tables. Were it the kernel's own, numba would free it too soon."""
    return np.zeros((TILE + sums.shape[1]) * sums.shape[2] + TILE + EDGES_IN_A_RUN + 1 + 16, dtype)


@kernel
def evaluate(
    cuts: Any, taken: Any, table: Any, factors: Any, indptr: Any, indices: Any, weights: Any, sums: Any, scratch: Any
) -> None:
    """Evaluate the parts between `cuts` that no other thread has `taken`.

    Each part has its own `sums`, so the result does not depend on which thread took it.
    """
    part = ticket(taken)
    while part < len(sums):
        _evaluate_rows(cuts[part], cuts[part + 1], table, factors, indptr, indices, weights, sums[part], scratch)
        part = ticket(taken)


@kernel
def _evaluate_rows(
    first: int, last: int, table: Any, factors: Any, indptr: Any, indices: Any, weights: Any, sums: Any, scratch: Any
) -> None:
    """Carry out the table's rows, in order, on rows `first` to `last` of the blocks.

    The terms take their factors from successive rows of `factors`. `sums` gains the result's squared column norms in
    its first row, and then its product with each AGAINST block's transpose. For ITSELF only the upper triangle is set.
    `scratch` is from `scratch_for`.
    """
    width = factors.shape[1]
    aligned = np.int64((scratch.ctypes.data + 63) // 64 * 64)
    tile = pointer(aligned, factors)
    partial = shifted(tile, TILE * width)
    tables = aligned + (TILE + len(sums)) * width * scratch.itemsize
    carry, begins = pointer(tables, factors), pointer(tables + TILE * scratch.itemsize, indices)
    carry[0] = 1
    values = pointer(weights.ctypes.data, weights)
    for top in range(first, last, TILE):
        height = min(TILE, last - top)
        if table[0, 0] != GATHERED:
            for i in range(0, height * width, lanes(tile)):
                store(tile, i, zeros(tile))
        factor, gram = pointer(factors.ctypes.data, factors), shifted(partial, width)
        for entry in range(len(table)):
            role, stride, columns = table[entry, 0], table[entry, 2], table[entry, 4]
            whole = pointer(table[entry, 1], factors)
            block, rows = shifted(whole, top * stride), max(0, min(height, table[entry, 3] - top))
            if role == GATHERED:
                if width == lanes(tile) and indptr[top + height] - indptr[top] <= EDGES_IN_A_RUN:
                    gather_short_rows(tile, top, height, indptr, indices, values, whole, stride, factor, begins, carry)
                else:
                    gather(tile, top, height, width, indptr, indices, values, whole, stride, factor)
                factor = shifted(factor, width)
            elif role == SCALED:
                _add_scaled(tile, rows, width, block, stride, factor)
                factor = shifted(factor, width)
            elif role == COMBINED:
                _add_combined(tile, rows, width, block, stride, columns, factor)
                factor = shifted(factor, columns * width)
            elif role == WEIGHTS:
                _weigh(tile, rows, width, block)
            elif role == RESULT:
                _finish(tile, rows, width, block, stride, partial)
            else:
                _add_gram(gram, columns, width, block, stride, rows, tile, role == ITSELF)
                gram = shifted(gram, columns * width)
        # Long sums go on in float64.
        if (top - first) // TILE % TILES_PER_FLUSH == TILES_PER_FLUSH - 1 or top + height == last:
            for i in range(len(sums)):
                for j in range(width):
                    sums[i, j] += partial[i * width + j]
                    partial[i * width + j] = 0


@kernel
def _add_scaled(tile: Any, rows: int, width: int, block: Any, stride: int, factor: Any) -> None:
    for column in range(0, width, lanes(tile)):
        scale = load(factor, column)
        for row in range(rows):
            prefetch(block, (row + TILE) * stride + column)
            at = row * width + column
            store(tile, at, multiply_add(load(block, row * stride + column), scale, load(tile, at)))


@kernel
def _add_combined(tile: Any, rows: int, width: int, block: Any, stride: int, columns: int, factor: Any) -> None:
    _add_product(tile, rows, width, block, stride, 1, columns, factor, False)


@kernel
def _add_gram(gram: Any, columns: int, width: int, block: Any, stride: int, rows: int, tile: Any, upper: bool) -> None:
    _add_product(gram, columns, width, block, 1, stride, rows, tile, upper)


@inlined
def _add_product(
    c: Any, rows: int, width: int, a: Any, down: int, across: int, depth: int, b: Any, upper: bool
) -> None:
    """c += a b, where a[i, k] lies at i down + k across. Meanwhile the next tile of a's block is fetched."""
    step, whole = lanes(c), rows // SUBMATRIX_ROWS * SUBMATRIX_ROWS
    ahead = TILE * max(down, across)
    share = 0 if upper else min(ahead // max(rows // SUBMATRIX_ROWS * (width // step), 1), 64 * step)
    for row in range(0, whole, SUBMATRIX_ROWS):
        column, left = row // step * step if upper else 0, shifted(a, row * down)
        while column < width:
            registers = (width - column) // step
            registers = min(registers, 2) if registers != 3 else 3
            for line in range(ahead, ahead + registers * share, step):
                prefetch(a, line)
            ahead += registers * share
            out, right = shifted(c, row * width + column), shifted(b, column)
            if registers == 1:
                _add_single(out, width, left, down, across, depth, right)
            elif registers == 2:
                _add_double(out, width, left, down, across, depth, right)
            else:
                _add_triple(out, width, left, down, across, depth, right)
            column += registers * step
    for row in range(whole, rows):
        for column in range(0, width, step):
            out, left = shifted(c, row * width + column), shifted(a, row * down)
            _add_one_row(out, width, left, down, across, depth, shifted(b, column))


@kernel
def _weigh(tile: Any, rows: int, width: int, weights: Any) -> None:
    for column in range(0, width, lanes(tile)):
        for row in range(rows):
            store(tile, row * width + column, multiply(load(tile, row * width + column), spread(weights, row)))


@kernel
def _finish(tile: Any, rows: int, width: int, out: Any, stride: int, squares: Any) -> None:
    for column in range(0, width, lanes(tile)):
        total = load(squares, column)
        for row in range(rows):
            value = load(tile, row * width + column)
            total = multiply_add(value, value, total)
            prefetch(out, (row + TILE) * stride + column)
            store(out, row * stride + column, value)
        store(squares, column, total)


@kernel
def fill_signs(out: Any, first_row: int, row_step: int, seed: int) -> None:
    """Fill with ±1. An entry depends on its row, its column and the seed alone (the SplitMix64 hash)."""
    for row in range(out.shape[0]):
        for group in range(out.shape[1] // 16):
            bits = np.uint64(((seed << 10) + group << 32) + first_row + row * row_step + 1) * np.uint64(
                0x9E3779B97F4A7C15
            )
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            for column in range(16):
                out[row, np.uint64(16 * group + column)] = (
                    np.int32(bits >> np.uint64(48 + column) & np.uint64(1)) * 2 - 1
                )
