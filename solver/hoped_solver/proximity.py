"""HOPE's four proximities, each S = Mg⁻¹ Ml (Ou, Cui, Pei, Zhang and Zhu, KDD 2016)."""

import math
from dataclasses import dataclass

from hoped_solver.errors import InputError


@dataclass(frozen=True)
class Katz:
    """S = βA + β²A² + …, so Mg = I − βA and Ml = βA. By default β = 0.5/‖A‖₂, set anew at each solve."""

    beta: float | None = None

    def __post_init__(self) -> None:
        if self.beta is not None and not 0 < self.beta < math.inf:
            raise InputError(f"beta is {self.beta}: give a positive number, or leave it out to have it chosen")


@dataclass(frozen=True)
class RootedPageRank:
    """Mg = I − αP and Ml = (1 − α) I, where P is A with each row that has an edge scaled to sum 1."""

    alpha: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise InputError(f"alpha is {self.alpha}: give a number above 0 and below 1")


@dataclass(frozen=True)
class CommonNeighbors:
    """S = A A."""


@dataclass(frozen=True)
class AdamicAdar:
    """S = A D A, where D is one over the total weight of each node's in- and out-edges."""


Proximity = Katz | RootedPageRank | CommonNeighbors | AdamicAdar
