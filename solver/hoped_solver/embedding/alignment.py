"""The rotation that keeps coordinates meaningful from one embedding to the next."""

import numpy as np

from hoped_solver.arrays import Array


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
