"""From an embedding's vectors to a search space, and from Ritz triplets back to vectors."""

from typing import Any

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.embedding.alignment import nearest_rotation, skewed_signs
from hoped_solver.embedding.result import Embedding
from hoped_solver.jdgsvd.extraction import Ritz
from hoped_solver.jdgsvd.iteration import search_width
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.frame import SOURCE, TARGET, Frame
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Block, Space, Sum, padded
from hoped_solver.spaces.precision import PrecisionError

LARGEST_SINGULAR_VALUE = 1e74
"""Vectors are about its root long, and must fit float32."""


class Previous:
    """An earlier embedding, in a space."""

    def __init__(self, space: Space, frame: Frame, embedding: Embedding) -> None:
        self.sides = frame.put(space, SOURCE, embedding.source), frame.put(space, TARGET, embedding.target)
        self.guards = frame.put(space, SOURCE, embedding.guards)
        self.sigma, self.gains, self.rotation = embedding.singular_values, embedding.gains, embedding.rotation


def first_basis(pair: Pair, frame: Frame, dim: int, before: Previous | None) -> list[Block]:
    """The previous search space, rebuilt from its vectors, and random columns if that falls short."""
    space, width = pair.space, search_width(dim)
    if before is None:
        return [_random_start(pair, width)]
    # u and σv are source and target, turned back and scaled. Each x is brought to about unit length.
    (a, b), sigma = pair.start_weights, np.where(before.sigma > 0, before.sigma, np.nan)
    total = before.guards @ np.eye(before.guards.width, width, dim)
    for side, weight in ((SOURCE, a), (TARGET, b * sigma)):
        if pair.start_weights[side]:
            unturn = before.rotation.T * np.nan_to_num(weight / np.sqrt(before.gains) / (a + b * sigma))
            # Today's scales serve better than those that the vectors had: an edge shrinks its ends' rows of U and V.
            term = frame.scaled(space, side, before.sides[side] @ np.pad(unturn, ((0, 0), (0, width - dim))), -1)
            total += space.compute(term) if term.row_weights else term
    x = space.compute(total.weighted(pair.unknowns))
    return [x] if x.squares.all() else [x, _random_start(pair, width)]


def vectors(
    pair: Pair, frame: Frame, proximity: Proximity, ritz: Ritz, dim: int, before: Previous | None
) -> dict[str, Any]:
    """An embedding's arrays, aligned to `before`. `ritz` is used up, so that they can take its memory."""
    space, wanted = pair.space, slice(0, padded(dim))
    # Rounding can put equal values out of order.
    values = pair.scale * np.sqrt(np.minimum.accumulate(ritz.theta[: dim + 1]))
    sigma, following = values[:dim], float(values[dim]) if proximity.tapered else 0.0
    if not sigma[0] < LARGEST_SINGULAR_VALUE:
        raise PrecisionError
    # source = q diag(left) R and target = p diag(right) R.
    gains = proximity.gains(sigma, following)
    left, right = np.sqrt(gains), np.sqrt(gains * ritz.inverse_theta[:dim])

    def scaled(side: int, total: Sum) -> Block:
        return space.compute(frame.scaled(space, side, total), against=[before.sides[side]] if before else [])

    def turned(side: int, block: Block, lengths: Array) -> Array:
        small = np.pad(lengths[:, None] * rotation, (0, block.width - dim))
        return frame.get(space, side, space.compute(block @ small, over=block)[0:dim])

    guards = frame.get(space, SOURCE, ritz.x[dim : ritz.x.width])
    q = scaled(SOURCE, pair.q(ritz.x[wanted], ritz.p[wanted]))
    del ritz.x
    p = scaled(TARGET, ritz.p[wanted])
    del ritz.p
    rotation = nearest_rotation((q.gram[:, :dim] * left + p.gram[:, :dim] * right).T) if before else np.eye(dim)
    source, target = turned(SOURCE, q, left), turned(TARGET, p, right)
    if not before:
        signs = skewed_signs(source, target, left)
        # As new views, since a cluster knows its copies of the arrays by identity.
        source, target = (np.multiply(side, signs, out=side).view() for side in (source, target))
        rotation *= signs
    spectrum = {"singular_values": sigma, "following": following}
    return spectrum | {"source": source, "target": target, "rotation": rotation, "guards": guards}


def _random_start(pair: Pair, width: int) -> Block:
    """Random signs, larger on heavy rows. The heaviest are level, so that the columns stay independent."""
    sizes = pair.row_sizes
    level = np.partition(sizes, -width)[-width] if len(sizes) > width else 0
    weights = np.minimum(sizes / level, 1) if level else sizes > 0
    signs = pair.space.signs(width, seed=0)
    return pair.space.compute(signs.weighted(pair.space.put(weights[:, None])), over=signs)
