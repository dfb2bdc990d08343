"""What the workers run. Each task is pure, so Dask can repeat it after losing a worker."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from hoped_solver.arrays import Array
from hoped_solver.spaces.blocks import Block, Sum, Term
from hoped_solver.spaces.local import LocalSpace

Shard = tuple[Array, Array | None]
"""One worker's rows of a block. If it was computed, also their squared column norms above their Gram matrix."""

Tile = tuple[Array, Array, Array]
"""The CSR weights, indices and row pointers of the edges between two shards, without trailing empty rows."""


class Recipe(NamedTuple):
    """A sum without its blocks. They follow it: the terms', the row weights if any, and those `against`."""

    rows: int
    dtype: np.dtype[Any]
    columns: list[slice]
    factors: list[Any]
    weighted: bool = False
    own_gram: bool = False


def compute(recipe: Recipe, tile: Tile | None, *shards: Shard) -> Shard:
    """One shard of a sum. `tile`, if given, multiplies the first term."""
    space = LocalSpace(recipe.rows, recipe.dtype, reuse=False)
    blocks = [space.put(array)[columns] for (array, _), columns in zip(shards, recipe.columns, strict=True)]
    terms = [Term(block, factor) for block, factor in zip(blocks, recipe.factors, strict=False)]
    if tile is not None:
        weights, indices, indptr = tile
        indptr = np.pad(indptr, (0, recipe.rows + 1 - len(indptr)), mode="edge")
        matrix = sp.csr_array((weights, indices, indptr), shape=(recipe.rows, len(shards[0][0])))
        terms[0] = terms[0]._replace(sparse=space.sparse(matrix).data)
    others: list[Block] = blocks[len(terms) :]
    total = Sum(terms, others.pop(0) if recipe.weighted else None)
    result = space.compute(total, against=others, own_gram=recipe.own_gram)
    return result.data.array, np.vstack([result.squares, result.gram])


def halo(shard: Shard, rows: Array, columns: slice, _after: object) -> Shard:
    """The rows of a shard that another shard's edges lead to. `_after` only delays the task."""
    return shard[0][rows, columns], None


def signs(rows: int, dtype: np.dtype[Any], width: int, seed: int, shard: int, shards: int) -> Shard:
    return LocalSpace(rows, dtype, reuse=False).signs(width, seed, shard, shards).data.array, None


def exported(shard: Shard, columns: slice) -> Shard:
    return np.ascontiguousarray(shard[0][:, columns], np.float32), None


def sums(shard: Shard) -> Array | None:
    return shard[1]
