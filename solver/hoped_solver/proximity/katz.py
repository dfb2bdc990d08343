"""The Katz index: every path counts, and a longer one for less."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hoped_solver.arrays import Array, Floats, Matrix, Rows
from hoped_solver.errors import InputError
from hoped_solver.graph.adjacency import Graph
from hoped_solver.graph.spectrum import radius_reaching, spectral_norm
from hoped_solver.kernels.threads import in_parallel
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.fold_in import FoldIn, Solved, SummedRows
from hoped_solver.proximity.frame import SOURCE, TARGET
from hoped_solver.proximity.pair import MOST_PRECONDITIONER_TERMS, Operator, Pair
from hoped_solver.spaces.blocks import PANEL, Block, Space, Sum


@dataclass(frozen=True)
class Katz(Proximity):
    """S = βA + β²A² + …, so Mg = I − βA and Ml = βA. By default β = 0.5/‖A‖₂, set anew at each solve."""

    beta: float | None = None

    def __post_init__(self) -> None:
        if self.beta is not None and not 0 < self.beta < math.inf:
            raise InputError(f"beta is {self.beta}: give a positive number, or leave it out to have it chosen")

    def beta_for(self, graph: Graph, tol: float, heartbeat: Callable[[], None]) -> float:
        """0.5/‖A‖₂, or the caller's own β if the series converges with it."""
        # The solve will need the transpose, which takes one thread.
        jobs: list[Callable[[], Any]] = [
            lambda: spectral_norm(graph.matrix, graph.signed, tol, heartbeat),
            lambda: graph.transposed,
        ]
        norm: float = in_parallel(lambda job: job(), jobs)[0] * graph.unit
        if self.beta is None:
            return 0.5 / (norm or 1)
        if self.beta * norm > 0.99 and (
            radius := radius_reaching(graph.matrix, 1 / (self.beta * graph.unit), heartbeat)
        ):
            raise InputError(
                f"beta is {self.beta:g}, but on this graph the Katz series converges only below 1/ρ(A) = "
                f"{1 / (radius * graph.unit):.4g}: lower beta, or leave it out to have it chosen at each solve"
            )
        return self.beta

    def pair(self, graph: Graph, space: Space, beta: float | None) -> Pair:
        assert beta is not None
        a = Operator(space, graph.matrix, lambda: graph.transposed)
        return KatzPair(space, a, graph.row_norms, beta * graph.unit, well_conditioned=self.beta is None)

    def first_step(self, graph: Graph, beta: float | None) -> float:
        return (beta or 0.0) * graph.unit

    def fold_in(self, adjacency: Matrix, solved: Solved, decay: Matrix | None = None) -> FoldIn:
        return KatzFoldIn(solved)


class KatzPair(Pair):
    """Ml = A and N = βA, so that one sparse product gives both p and q, and one more gives Ml p − Mg q."""

    start_weights = (1.0, 1.0)

    def __init__(self, space: Space, a: Operator, row_sizes: Array, beta: float, well_conditioned: bool) -> None:
        super().__init__(space, row_sizes)
        self.a, self.scale, self.well_conditioned = a, beta, well_conditioned

    @cached_property
    def terms(self) -> int:
        """Under the caller's own β, the powers of N that a random block takes to die away."""
        if self.well_conditioned:
            return 0
        term = self.space.signs(PANEL, seed=0)
        for terms in range(MOST_PRECONDITIONER_TERMS):
            term = self.space.compute(self.n(term))
            if not term.squares.mean() > 0.003 * self.space.nodes:
                return terms
        return MOST_PRECONDITIONER_TERMS

    def p(self, x: Block) -> Sum:
        return self.a.backward @ x

    def q(self, x: Block, p: Block) -> Sum:
        return (x - p * self.scale).weighted(self.unknowns)

    def ml(self, p: Block) -> Sum:
        return self.a.forward @ p

    def difference(self, p: Sum, q: Sum, over: Block | None = None) -> Sum:
        return super().difference(p + q * self.scale, q, over)

    def n(self, x: Block) -> Sum:
        return (self.a.forward @ x) * self.scale

    def n_transposed(self, x: Block) -> Sum:
        return (self.a.backward @ x) * self.scale

    def inverse_norm(self, top: float) -> float:
        return 1 + self.scale * top


class KatzFoldIn(FoldIn):
    """s_i = β Σ_j A_ij (t_j C⁻¹ + s_j), and the same for t with the edges turned round."""

    def __init__(self, solved: Solved) -> None:
        super().__init__(solved)
        self._beta = solved.beta or 0.0
        self._first_hop = SummedRows(solved.source), SummedRows(solved.target)

    def _add(self, i: Rows, j: Rows, w: Floats, after: Floats) -> None:
        s, t = self._first_hop
        step = self._beta * w
        s.add(i, step * (t.base(j) @ self._inverse + s.base(j)))
        t.add(j, step * (s.base(i) @ self._inverse + t.base(i)))
        # The second hop gives a vector to a node whose only neighbours are new, too.
        self._vectors[SOURCE].add(i, step * (t[j] @ self._inverse + s[j]))
        self._vectors[TARGET].add(j, step * (s[i] @ self._inverse + t[i]))
