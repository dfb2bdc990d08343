"""From an embedding's vectors to a search space, and from Ritz triplets back to vectors."""

from typing import Any

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.embedding.alignment import nearest_rotation
from hoped_solver.embedding.result import Embedding
from hoped_solver.jdgsvd.extraction import Ritz
from hoped_solver.jdgsvd.iteration import search_width
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Block, Space, padded
from hoped_solver.spaces.precision import PrecisionError

LARGEST_SINGULAR_VALUE = 1e74
"""Vectors are about its root long, and must fit float32."""


class Previous:
    """An earlier embedding, in a space."""

    def __init__(self, space: Space, embedding: Embedding) -> None:
        self.source, self.target = space.put(embedding.source), space.put(embedding.target)
        self.guards = space.put(embedding.guards)
        self.sigma, self.rotation = embedding.singular_values, embedding.rotation


def first_basis(pair: Pair, dim: int, before: Previous | None) -> list[Block]:
    """The previous search space, rebuilt from its vectors, and random columns if that falls short."""
    width = search_width(dim)
    if before is None:
        return [_random_start(pair, width)]
    # u and σv are source and target, turned back and scaled. Each x is brought to about unit length.
    (a, b), sigma = pair.start_weights, np.where(before.sigma > 0, before.sigma, np.nan)
    total = before.guards @ np.eye(before.guards.width, width, dim)
    for block, weight, lengths in ((before.source, a, sigma**-0.5), (before.target, b, sigma**0.5)):
        if weight:
            unturn = before.rotation.T * np.nan_to_num(weight * lengths / (a + b * sigma))
            total += block @ np.pad(unturn, ((0, 0), (0, width - dim)))
    x = pair.space.compute(total.weighted(pair.unknowns))
    return [x] if x.squares.all() else [x, _random_start(pair, width)]


def vectors(pair: Pair, ritz: Ritz, dim: int, before: Previous | None) -> dict[str, Any]:
    """An embedding's arrays, aligned to `before`. `ritz` is used up, so that they can take its memory."""
    space, wanted = pair.space, slice(0, padded(dim))
    # Rounding can put equal values out of order.
    sigma = pair.scale * np.sqrt(np.minimum.accumulate(ritz.theta[:dim]))
    if not sigma[0] < LARGEST_SINGULAR_VALUE:
        raise PrecisionError
    # source = q diag(left) R and target = p diag(right) R.
    left, right = np.sqrt(sigma), np.sqrt(sigma * ritz.inverse_theta[:dim])
    guards = space.get(ritz.x[dim : ritz.x.width])
    q = space.compute(pair.q(ritz.x[wanted], ritz.p[wanted]), against=[before.source] if before else [])
    del ritz.x
    p = space.compute(ritz.p[wanted], against=[before.target] if before else [])
    del ritz.p
    rotation = nearest_rotation((q.gram[:, :dim] * left + p.gram[:, :dim] * right).T) if before else np.eye(dim)

    def turned(block: Block, lengths: Array) -> Array:
        small = np.pad(lengths[:, None] * rotation, (0, block.width - dim))
        return space.get(space.compute(block @ small, over=block)[0:dim])

    sides = {"source": turned(q, left), "target": turned(p, right)}
    return sides | {"singular_values": sigma, "rotation": rotation, "guards": guards}


def _random_start(pair: Pair, width: int) -> Block:
    """Random signs, larger on heavy rows. The heaviest are level, so that the columns stay independent."""
    sizes = pair.row_sizes
    level = np.partition(sizes, -width)[-width] if len(sizes) > width else 0
    weights = np.minimum(sizes / level, 1) if level else sizes > 0
    signs = pair.space.signs(width, seed=0)
    return pair.space.compute(signs.weighted(pair.space.put(weights[:, None])), over=signs)
