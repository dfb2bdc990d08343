"""What the solver and the fold-in ask of a proximity."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from hoped_solver.arrays import Matrix
from hoped_solver.graph.adjacency import Graph
from hoped_solver.proximity.fold_in import FoldIn, Solved
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Space


class Proximity(ABC):
    takes_negative_weights: ClassVar[bool] = True

    def beta_for(self, graph: Graph, tol: float, heartbeat: Callable[[], None]) -> float | None:
        """The β of a proximity that has one. It is found once for a solve, and kept with its result."""
        return None

    @abstractmethod
    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        """Raises `InputError` for a graph that this proximity cannot take."""

    @abstractmethod
    def fold_in(self, adjacency: Matrix, solved: Solved) -> FoldIn:
        """Start to fold changes into a result that was solved for `adjacency`. Neither is changed."""
