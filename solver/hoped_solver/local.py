"""Tall blocks in this process's memory, computed by the fused kernel on several threads."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hoped_solver.blocks import PANEL, Array, Block, Matrix, Sparse, Sum
from hoped_solver.kernels import blocks as kernels
from hoped_solver.kernels.threads import Part, Result, in_parallel, thread_count
from hoped_solver.memory import Allocator, Stored

# Work is counted in cache lines touched. Less is not worth waking a thread for, and more would leave threads waiting
# for the slowest.
SMALLEST_PART = 50_000
LARGEST_PART = 5_000_000
SMALL_GRAPH = 50_000


class Csr(NamedTuple):
    indptr: Array
    indices: Array
    weights: Array
    columns: int


class LocalSpace:
    """See `Space`. `heartbeat` is called before each pass."""

    resident: Any = None

    def __init__(
        self, nodes: int, dtype: Any, heartbeat: Callable[[], None] = lambda: None, reuse: bool = True
    ) -> None:
        self.nodes = nodes
        self.dtype = np.dtype(dtype)
        self._heartbeat, self._threads = heartbeat, thread_count()
        self._memory = Allocator(nodes, self.dtype, reuse)
        self._no_matrix = Csr(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, dtype), 0)
        self._bounds: dict[tuple[int, ...], list[tuple[int, int]]] = {}

    def sparse(self, matrix: Matrix) -> Sparse:
        indptr = matrix.indptr.astype(np.int64)
        indices = np.require(matrix.indices, np.int32, ["C", "W"])
        return Sparse(Csr(indptr, indices, np.require(matrix.data, self.dtype, ["C", "W"]), matrix.shape[1]))

    def put(self, array: Array) -> Block:
        array = np.ascontiguousarray(array, self.dtype)
        return Block(Stored(array), slice(0, array.shape[1]))

    def get(self, block: Block) -> Array:
        if self.dtype != np.float32 or block.width % PANEL:
            return np.array(block.data.array[:, block.columns], np.float32, order="C")
        whole = block if block.width == block.data.array.shape[1] else self.compute(block)
        return self._memory.given_away(whole.data)

    def each(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        # On a small graph, a pass takes little longer than the Python around it. Threads with tasks of their own
        # overlap the two, where threads that share each pass would wait.
        if self.nodes > SMALL_GRAPH or len(parts) < 2:
            return [work(part) for part in parts]
        self._threads = 1
        try:
            return in_parallel(work, parts)
        finally:
            self._threads = thread_count()

    def signs(self, width: int, seed: int, first_row: int = 0, row_step: int = 1) -> Block:
        """`first_row` and `row_step` place this space's rows in a larger one."""
        stored = self._memory.block(width)
        in_parallel(
            lambda part: kernels.fill_signs(
                stored.array[part[0] : part[1]], first_row + part[0] * row_step, row_step, seed
            ),
            self._parts(self._no_matrix, width, 3),
        )
        return Block(stored, slice(0, width))

    def compute(
        self, total: Sum, *, over: Block | None = None, against: Sequence[Block] = (), own_gram: bool = False
    ) -> Block:
        self._heartbeat()
        width = total.width
        result = Block(over.data if over else self._memory.block(width), slice(0, width))
        if width % PANEL or result.data.array.shape != (self.nodes, width):
            raise ValueError(f"cannot compute {width} columns into {result.data.array.shape}")
        table, factors, csr = self._terms(total, result)
        if total.row_weights:
            table.append(self._entry(kernels.WEIGHTS, total.row_weights))
        table.append(self._entry(kernels.RESULT, result))
        table += [self._entry(kernels.AGAINST, block) for block in against]
        table += [self._entry(kernels.ITSELF, result)] if own_gram else []
        entries = np.array(table, np.int64)
        shape = (1 + sum(block.width for block in against) + own_gram * width, width)
        parts = self._parts(csr, width, len(table) + (len(factors) + shape[0]) // 8)

        def run(part: tuple[int, int]) -> Array:
            sums = np.zeros(shape)
            kernels.evaluate(
                *part,
                entries,
                factors,
                csr.indptr,
                csr.indices,
                csr.weights,
                sums,
                kernels.scratch_for(sums, self.dtype),
            )
            return sums

        sums, *others = in_parallel(run, parts)
        for other in others:
            sums += other
        result.squares, result.gram = sums[0], sums[1:]
        return result

    def _terms(self, total: Sum, result: Block) -> tuple[list[tuple[int, ...]], Array, Csr]:
        """The kernel's table and factors for the terms, checked so that it stays inside every array."""
        terms = sorted(total.terms, key=lambda term: term.sparse is None)
        heights = [term.block.width if term.combines else 1 for term in terms]
        factors = np.empty((sum(heights), result.width), self.dtype)
        table: list[tuple[int, ...]] = []
        row = 0
        for term, height in zip(terms, heights, strict=True):
            role = kernels.COMBINED if term.combines else kernels.SCALED
            if role == kernels.SCALED and term.block.width != result.width:
                raise ValueError("the terms of a sum differ in width")
            if term.sparse is not None:
                role, stored = kernels.GATHERED, term.block.data
                fits = (len(term.sparse.indptr) - 1, term.sparse.columns) == (self.nodes, len(stored.array))
                if table or term.combines or not fits or stored is result.data:
                    raise ValueError("a sum takes one sparse product, of a whole block other than the result")
            factors[row : row + height] = term.factor
            table.append(self._entry(role, term.block))
            row += height
        return table, factors, terms[0].sparse or self._no_matrix

    def _entry(self, role: int, block: Block) -> tuple[int, ...]:
        array, address = block.data.array, block.data.address
        rows, stride = array.shape
        if block.columns.stop > stride or array.dtype != self.dtype:
            raise ValueError("the block does not belong to this space")
        return role, address + block.columns.start * array.itemsize, stride, rows, block.width

    def _parts(self, csr: Csr, width: int, row_work: int) -> list[tuple[int, int]]:
        """Ranges of rows with about equal work. For each panel, a row takes `row_work` and an edge takes 1."""
        key = (id(csr), width, row_work, self._threads)
        if key not in self._bounds:

            def work_before(row: int) -> int:
                return row_work * row + int(csr.indptr[min(row, len(csr.indptr) - 1)])

            work, threads = work_before(self.nodes), self._threads
            size = work * width // PANEL
            count = max(1, min(size // SMALLEST_PART, threads * (1 + size // (threads * LARGEST_PART))))
            cuts = [bisect(range(self.nodes), work * i // count, key=work_before) for i in range(1, count)]
            self._bounds[key] = list(pairwise([0, *cuts, self.nodes]))
        return self._bounds[key]
