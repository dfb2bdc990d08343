"""Ranked lists that come from the caller or from feature vectors, as in the paper."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped_solver.errors import InputError
from hoped_solver.kernels.threads import thread_count


def others_in(rankings: ArrayLike, depth: int) -> NDArray[np.int32]:
    """The first `depth` entries of each list other than the item itself, padded with -1."""
    lists = np.asarray(rankings)
    if lists.ndim != 2 or lists.dtype.kind not in "iu":
        raise InputError(f"rankings must be a 2-d array of row numbers, but is {lists.dtype} of shape {lists.shape}")
    lists = lists[:, : depth + 1].astype(np.int64)
    ordered = np.sort(lists, axis=1)
    _refuse_rows((lists < -1) | (lists >= len(lists)), f"names an item outside 0 to {len(lists) - 1}")
    _refuse_rows((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0), "names an item twice")
    lists[lists == np.arange(len(lists))[:, None]] = -1
    lists = np.pad(lists, ((0, 0), (0, depth + 1 - lists.shape[1])), constant_values=-1)
    return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable")[:, :depth], axis=1).astype(np.int32)


def rank_by_distance(features: ArrayLike, length: int) -> NDArray[np.int64]:
    """The `length` rows nearest to each row, padded with -1."""
    from scipy.spatial import KDTree  # slow to import, and the daemon never needs it

    points = np.asarray(features, np.float64)
    if points.ndim != 2 or not points.shape[1] or not np.isfinite(points).all():
        raise InputError("features must be a 2-d array of finite numbers, with a row for each item")
    nearest = KDTree(points).query(points, length, workers=thread_count())[1]
    return np.where(nearest < len(points), nearest, -1)


def _refuse_rows(faulty: NDArray[np.bool_], fault: str) -> None:
    if faulty.any():
        raise InputError(f"row {np.argwhere(faulty)[0, 0]} of rankings {fault}")
