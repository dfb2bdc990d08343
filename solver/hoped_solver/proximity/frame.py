"""How the rows of a solve's U and V become those of the source and target vectors."""

from dataclasses import dataclass

import numpy as np

from hoped_solver.arrays import Array, Floats, Rows
from hoped_solver.spaces.blocks import Block, Space, Sum

SOURCE, TARGET = 0, 1


@dataclass(frozen=True)
class Frame:
    """By default a row of the solve is a node, and is not scaled."""

    nodes: int
    scales: Floats | None = None
    """For each node, the factors of its source and its target."""
    sides: tuple[Rows, Rows] | None = None
    """The nodes of U's rows and of V's. Where no node is in both, they can share the rows of a smaller solve."""

    @property
    def rows(self) -> int:
        return self.nodes if self.sides is None else max(map(len, self.sides))

    def put(self, space: Space, side: int, vectors: Array) -> Block:
        """`vectors` may lack the last nodes."""
        if self.sides is None:
            return space.put(vectors)
        nodes = self.sides[side]
        return space.put(vectors[nodes[: np.searchsorted(nodes, len(vectors))]])

    def get(self, space: Space, side: int, block: Block) -> Array:
        if self.sides is None:
            return space.get(block)
        vectors = np.zeros((self.nodes, block.width), np.float32)
        vectors[self.sides[side]] = space.get(block)[: len(self.sides[side])]
        return vectors

    def scaled(self, space: Space, side: int, total: Sum, power: int = 1) -> Sum:
        """Each row of `total`, times this power of its scale."""
        if self.scales is None:
            return total
        if total.row_weights:
            total = space.compute(total)
        weights = self.scales[self.sides[side] if self.sides else slice(None), side, None] ** power
        return total.weighted(space.put(np.pad(weights, ((0, self.rows - len(weights)), (0, 0)))))
