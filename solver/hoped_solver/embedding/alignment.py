"""The signs of a first embedding, and the rotation that keeps its coordinates meaningful in the next."""

import numpy as np

from hoped_solver.arrays import Array

_ROWS_AT_ONCE = 4096


def skewed_signs(source: Array, target: Array, lengths: Array) -> Array:
    """For each column, the sign under which its cubes have a positive sum, which no order of the rows can change.

    `lengths` keep the cubes in range. The source counts double, so that u = −v does not cancel out.
    """
    skews, units = np.zeros(len(lengths)), np.where(lengths > 1e-37, lengths, 1).astype(np.float32)
    for side, weight in ((source, 2), (target, 1)):
        for start in range(0, len(side), _ROWS_AT_ONCE):
            part = side[start : start + _ROWS_AT_ONCE] / units
            skews += weight * np.einsum("ij,ij,ij->j", part, part, part)
    return np.where(skews < 0, -1, 1).astype(np.float32)


def nearest_rotation(cross: Array) -> Array:
    """The orthogonal R that brings X R nearest to Y, given `cross` = XᵀY (orthogonal Procrustes).

    Where that leaves a choice, R is as near the identity as it can be, and columns that neither side uses stay zero.
    """
    rotation = np.eye(len(cross))
    used = np.flatnonzero(cross.any(axis=0) | cross.any(axis=1))
    if not len(used):
        return rotation
    size = used[-1] + 1
    left, values, right = np.linalg.svd(cross[:size, :size])
    rank = int((values > 1e-9 * values[0]).sum())
    rotation[:size, :size] = left[:, :rank] @ right[:rank]
    if rank < size:
        free_left, _, free_right = np.linalg.svd(left[:, rank:].T @ right[rank:].T)
        rotation[:size, :size] += left[:, rank:] @ free_left @ free_right @ right[rank:]
    return rotation
