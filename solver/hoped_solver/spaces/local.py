"""Tall blocks in this process's memory, computed by the fused kernel on several threads."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hoped_solver.arrays import Array, Matrix
from hoped_solver.kernels import blocks as kernels
from hoped_solver.kernels.threads import in_parallel, thread_count
from hoped_solver.spaces.blocks import PANEL, Block, Sparse, Sum
from hoped_solver.spaces.memory import Allocator, Stored

# Work is counted in cache lines touched. Less is not worth waking a thread for.
SMALLEST_SHARE = 50_000
ROUNDS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32)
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
        self._known_cuts: dict[tuple[int, ...], Array] = {}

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

    def each[Part, Result](self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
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
            pairwise(self._cuts(self._no_matrix, width, 3).tolist()),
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
        cuts = self._cuts(csr, width, len(table) + (len(factors) + shape[0]) // 8, shape[0])
        sums, taken = np.zeros((len(cuts) - 1, *shape)), np.zeros(1, np.int64)

        def run(_: int) -> None:
            kernels.evaluate(cuts, taken, entries, factors, *csr[:3], sums, kernels.scratch_for(sums, self.dtype))

        in_parallel(run, range(min(self._threads, len(sums))))
        sums = sums.sum(axis=0)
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

    def _cuts(self, csr: Csr, width: int, row_work: int, sum_rows: int = 0) -> Array:
        """Where to cut the rows into parts. For each panel, a row takes `row_work` and an edge takes 1.

        Each round of parts has half the work of the one before, so that threads of unequal speed end together.
        A part keeps `sum_rows` rows of sums. Where those would rival a block in size, there is one round.
        """
        key = (id(csr), width, row_work, sum_rows, self._threads)
        if key not in self._known_cuts:

            def work_before(row: int) -> int:
                return row_work * row + int(csr.indptr[min(row, len(csr.indptr) - 1)])

            work = work_before(self.nodes)
            threads = max(1, min(work * width // PANEL // SMALLEST_SHARE, self._threads))
            several = threads > 1 and 8 * len(ROUNDS) * threads * sum_rows <= self.nodes
            ends = np.cumsum(np.repeat(ROUNDS if several else (1.0,), threads)) / threads
            cuts = [bisect(range(self.nodes), work * end, key=work_before) for end in ends[:-1].tolist()]
            self._known_cuts[key] = np.array([0, *cuts, self.nodes], np.int64)
        return self._known_cuts[key]
