"""What the solver, the fold-in and the ambiguity score ask of a proximity."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from hoped_solver.arrays import Array, Floats, Matrix, Rows
from hoped_solver.graph.adjacency import Graph
from hoped_solver.kernels.components import join_edges
from hoped_solver.proximity.fold_in import FoldIn, Solved
from hoped_solver.proximity.frame import Frame
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Space


class Proximity(ABC):
    takes_negative_weights: ClassVar[bool] = True
    takes_outlying_weights: ClassVar[bool] = False
    """Whether one huge weight leaves the other nodes their vectors."""
    damps_weights: ClassVar[bool] = False
    """Whether an edge counts by its mass, as in `hoped_solver.graph.balance`, and not by its weight."""
    tapered: ClassVar[bool] = False
    """Whether `gains` needs the first singular value that is left out."""
    why_zero: ClassVar[str] = "every edge has the weight 0. Check which column or field is read as the weight"
    """What a graph with edges is like, if its S is zero."""

    def beta_for(self, graph: Graph, tol: float, heartbeat: Callable[[], None]) -> float | None:
        """The β of a proximity that has one. It is found once for a solve, and kept with its result."""
        return None

    @abstractmethod
    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        """Raises `InputError` for a graph that this proximity cannot take."""

    @abstractmethod
    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        """Start to fold changes into a result that was solved for `adjacency` and `decay`. None is changed."""

    def frame(self, graph: Graph) -> Frame:
        return Frame(graph.nodes)

    def totals(self, graph: Graph) -> Floats | None:
        """Sums for each node, which a result keeps for the fold-in."""
        return None

    def gains(self, singular_values: Array, following: float) -> Array:
        """Each direction's weight in a score. `following` is the first singular value that is left out."""
        return singular_values

    def first_step(self, graph: Graph, beta: float | None) -> float:
        """If S = N (I + S), the factor that makes N of `graph.matrix`, balanced by any `totals`. Otherwise 0."""
        return 0.0

    def components(self, graph: Graph) -> tuple[Rows, Rows]:
        """A label for each row of S and for each column, such that an entry between two labels is zero."""
        nodes, matrix = np.arange(graph.nodes, dtype=np.int32), graph.matrix
        labels = nodes.copy()
        join_edges(matrix.indptr, matrix.indices, matrix.data, nodes, nodes, labels)
        return labels, labels
