"""The two sets of settings: the paper's, and the default that also works on large sparse graphs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hoped_solver.errors import InputError

# Counting the pairs that share a larger hub would take time quadratic in its degree.
LARGEST_COUNTED_HUB = 2**14


@dataclass(frozen=True)
class Form:
    length: int = 25
    """L, the length of each node's list, the node itself included."""
    pool: int = 2048
    """k, the number of candidates. It is raised to `dim` if that is more."""
    steps: int = 4
    """t, the power of W that the vectors are taken from."""
    discount_hubs: bool = True
    """Weigh a shared neighbour by about the inverse of its degree, or else count each as 1."""
    by_reach: bool = True
    """Rate candidates by their column sum in W², or else by their diagonal entry."""
    normalize: bool = True
    """Damp the columns of popular representatives and give each vector unit length, or else leave Wᵗ as it is."""

    def __post_init__(self) -> None:
        for name, least, most in (("length", 3, 1000), ("pool", 1, 16_384), ("steps", 2, 8)):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or not least <= value <= most:
                raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")

    @property
    def depth(self) -> int:
        """How many other nodes have weight in a list: the first place is the node's own, and the last weighs 0."""
        return self.length - 2

    def place_weights(self) -> NDArray[np.float32]:
        """1 − log_L(position), from position 2."""
        return np.asarray(1 - np.log(np.arange(2, self.length)) / np.log(self.length), np.float32)

    def nearness(self, sizes: NDArray[np.int64]) -> NDArray[np.int32]:
        """c(z), from the size of N[z]. Whole numbers make a score the same in any order of summation."""
        if not self.discount_hubs:
            return (sizes < LARGEST_COUNTED_HUB).astype(np.int32)
        return _HALVED_AT_EACH_DOUBLING[np.minimum(sizes, 1024)]


_HALVED_AT_EACH_DOUBLING = np.array([1024 >> size.bit_length() for size in range(1025)], np.int32)

DEFAULT = Form()
PAPER = Form(pool=200, steps=2, discount_hubs=False, by_reach=False, normalize=False)
