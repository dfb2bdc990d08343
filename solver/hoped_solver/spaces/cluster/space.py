"""The block operations over a Dask cluster. With s shards, shard i has rows i, i + s, i + 2s, … of every block.

Dealing the rows out in turn spreads the hubs, and leaves every row in its place as the graph grows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash

from hoped_solver.arrays import Array, Matrix
from hoped_solver.spaces.blocks import Block, Sparse, Sum, Term
from hoped_solver.spaces.cluster import tasks
from hoped_solver.spaces.cluster.connection import Connection, Remote

MOST_GENERATIONS = 4
"""Dask restores a lost shard by repeating its history. So vectors are sent afresh after this many solves."""


@dataclass
class Resident:
    """What stays on the workers from one solve to the next."""

    client: Any
    workers: list[str]
    generation: int = 1
    sent: dict[tuple[int, bytes], Remote] = field(default_factory=dict)
    """By shard and digest."""
    exported: list[tuple[Array, list[Remote]]] = field(default_factory=list)


class _Edges(NamedTuple):
    """The edges from one shard to another: a tile on the first, and on the second the rows that they lead to."""

    tile: Remote
    rows: Remote | None


class _ComputedBlock(Block):
    """Its sums are fetched only if they are read, so that several passes go to the scheduler together."""

    def __init__(self, shards: list[Remote], width: int, connection: Connection) -> None:
        super().__init__(shards, slice(0, width))
        self._connection = connection

    @cached_property
    def _sums(self) -> Array:
        parts = [self._connection.run(i, tasks.sums, shard) for i, shard in enumerate(self.data)]
        total: Array = np.sum(self._connection.fetch(parts), axis=0)
        return total

    @cached_property
    def squares(self) -> Array:  # type: ignore[override]
        return self._sums[0, :]

    @cached_property
    def gram(self) -> Array:  # type: ignore[override]
        return self._sums[1:]


class ClusterSpace:
    """See `Space`."""

    def __init__(
        self, address: str, nodes: int, dtype: Any, heartbeat: Callable[[], None], earlier: Resident | None
    ) -> None:
        self.nodes, self.dtype = nodes, np.dtype(dtype)
        self._connection = connection = Connection(address, heartbeat)
        self._count = max(len(connection.workers), 2)
        self._rows = [len(range(i, nodes, self._count)) for i in range(self._count)]
        self.resident: Any = Resident(connection.client, connection.workers)
        same = earlier and earlier.client is connection.client and earlier.workers == connection.workers
        self._earlier = earlier if earlier and same else Resident(None, [])

    def sparse(self, matrix: Matrix) -> Sparse:
        bands = (matrix[i :: self._count] for i in range(self._count))
        return Sparse([[self._edges(band, i, j) for j in range(self._count)] for i, band in enumerate(bands)])

    def put(self, array: Array) -> Block:
        shards = next((shards for known, shards in self._earlier.exported if known is array), None)
        if shards and all(shard.usable for shard in shards) and self._earlier.generation < MOST_GENERATIONS:
            self.resident.generation = self._earlier.generation + 1
        else:
            parts = (np.ascontiguousarray(array[i :: self._count], self.dtype) for i in range(self._count))
            shards = [self._connection.send(i, (part, None)) for i, part in enumerate(parts)]
        return Block(shards, slice(0, array.shape[1]))

    def get(self, block: Block) -> Array:
        shards = [self._connection.run(i, tasks.exported, shard, block.columns) for i, shard in enumerate(block.data)]
        array = np.empty((self.nodes, block.width), np.float32)
        for i, shard in enumerate(shards):
            array[i :: self._count] = self._connection.fetch([shard])[0][0]
        self.resident.exported.append((array, shards))
        return array

    def each[Part, Result](self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        return [work(part) for part in parts]

    def signs(self, width: int, seed: int) -> Block:
        run = self._connection.run
        shards = [
            run(i, tasks.signs, rows, self.dtype, width, seed, i, self._count) for i, rows in enumerate(self._rows)
        ]
        return Block(shards, slice(0, width))

    def compute(
        self, total: Sum, *, over: Block | None = None, against: Sequence[Block] = (), own_gram: bool = False
    ) -> Block:
        terms = sorted(total.terms, key=lambda term: term.sparse is None)
        if edges := terms[0].sparse:
            terms.append(Term(self._from_other_shards(terms[0]), terms[0].factor))
        blocks = [term.block for term in terms] + ([total.row_weights] if total.row_weights else []) + list(against)
        columns, factors = [block.columns for block in blocks], [term.factor for term in terms]
        shards = []
        for i, rows in enumerate(self._rows):
            recipe = tasks.Recipe(rows, self.dtype, columns, factors, total.row_weights is not None, own_gram)
            tile = edges[i][i].tile if edges else None
            shards.append(self._connection.run(i, tasks.compute, recipe, tile, *(block.data[i] for block in blocks)))
        return _ComputedBlock(shards, total.width, self._connection)

    def _from_other_shards(self, term: Term) -> Block:
        """The part of a sparse product that crosses shards. It goes round a ring, one other shard at a time.

        A worker makes its next halo only when it has used the last one that it received, so halos do not pile up.
        """
        run, block, whole = self._connection.run, term.block, slice(0, term.block.width)
        totals: list[Remote] = []
        for distance in range(1, self._count):
            grown = []
            for i, rows in enumerate(self._rows):
                j = (i + distance) % self._count
                edges, so_far = term.sparse[i][j], totals[i : i + 1]
                halo = run(j, tasks.halo, block.data[j], edges.rows, block.columns, totals[j] if totals else None)
                recipe = tasks.Recipe(rows, self.dtype, [whole] * (1 + len(so_far)), [1.0] * (1 + len(so_far)))
                grown.append(run(i, tasks.compute, recipe, edges.tile, halo, *so_far))
            totals = grown
        return Block(totals, whole)

    def _edges(self, band: Matrix, i: int, j: int) -> _Edges:
        tile = band[:, j :: self._count]
        indptr = tile.indptr[: np.searchsorted(tile.indptr, tile.nnz) + 1]
        weights, indices, rows = tile.data.astype(self.dtype), tile.indices.astype(np.int32), None
        if i != j:
            used = np.bincount(indices) > 0
            rows = self._send_if_new(j, np.flatnonzero(used).astype(np.int32))
            indices = (np.cumsum(used, dtype=np.int32) - 1)[indices]
        return _Edges(self._send_if_new(i, (weights, indices, indptr)), rows)

    def _send_if_new(self, shard: int, value: Array | tuple[Array, ...]) -> Remote:
        digest = xxhash.xxh3_128(type(value).__name__.encode())
        for array in value if isinstance(value, tuple) else [value]:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(array.data)
        key = (shard, digest.digest())
        if key not in self.resident.sent:
            known = self._earlier.sent.get(key)
            self.resident.sent[key] = known if known and known.usable else self._connection.send(shard, value)
        remote: Remote = self.resident.sent[key]
        return remote
