"""Sizing of the hash tables in `kernels`."""

import secrets

import numpy as np

from hoped.graph import kernels


def random_seed() -> np.uint64:
    """A seed of this process's own, so that no input can be made to collide."""
    return np.uint64(secrets.randbits(64))


def with_room(buckets: kernels.Int64, entries: int) -> kernels.Int64:
    """`buckets`, or a larger table of the same entries, that is at most two thirds full with `entries`."""
    if 3 * entries < 2 * len(buckets):
        return buckets
    larger = np.zeros(1 << (3 * entries // 2 + 1).bit_length(), np.int64)
    kernels.insert_buckets(buckets, larger)
    return larger
