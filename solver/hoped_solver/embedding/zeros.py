"""Exact zeros for the nodes that no direction covers, where the iteration leaves noise."""

import numpy as np

from hoped_solver.arrays import Array, Flags, Floats, Rows, divide, norms

NOISE = 0.02
"""A row of U or V that is shorter than this share of the tolerance says nothing."""
NOISE_BUDGET = 0.1
"""The share of the tolerance that all such rows together may take from a column."""
_ROWS_AT_ONCE = 1 << 14


def clear_uncovered(
    sides: tuple[Array, Array],
    gains: Array,
    rotation: Array,
    scales: Floats | None,
    labels: tuple[Rows, Rows],
    tol: float,
) -> None:
    """Zero rows of the source and the target, in place. `labels` are those of their components.

    S has no entry between two components, so dropping one that holds next to nothing of any direction makes no residual
    larger. Within a component, rows are dropped only as far as the residuals cannot feel it.
    """
    if not gains[0]:
        return
    component, units = np.stack(labels), np.ones((2, 1)) if scales is None else scales.T**2
    weighted, weakest = np.stack([norms(side) for side in sides]) ** 2 / units, gains[gains > 0].min()
    # Each row's sum of squares in U or V: an upper bound, but exact in a component that may be uncovered.
    squares, unturn = weighted / weakest, rotation.T * np.sqrt(divide(np.ones(len(gains)), gains))
    doubtful = (np.bincount(component.ravel(), weighted.ravel()) <= tol * gains[0])[component] & (weighted > 0)
    for side, vectors in enumerate(sides):
        rows = np.flatnonzero(doubtful[side])
        for part in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            unit = 1 if scales is None else units[side, part]
            squares[side, part] = np.square(vectors[part] @ unturn).sum(axis=1) / unit
    uncovered = _smallest(np.bincount(component.ravel(), squares.ravel()), tol, tol)[component]
    budget = (NOISE_BUDGET * tol) ** 2 * min(1, 10 * weakest / gains[0])
    uncovered |= _smallest(np.where(uncovered, 0, squares).ravel(), (NOISE * tol) ** 2, budget).reshape(2, -1)
    for vectors, flags in zip(sides, uncovered, strict=True):
        vectors[flags] = 0


def _smallest(values: Array, most: float, budget: float) -> Flags:
    """The smallest values up to `most` whose sum is within the `budget`. Equal ones stay together."""
    candidates = np.sort(values[(values > 0) & (values <= most)])
    too_many = candidates[np.cumsum(candidates) > budget]
    return values < too_many[0] if len(too_many) else values <= most
