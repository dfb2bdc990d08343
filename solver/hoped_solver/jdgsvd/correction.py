"""The Jacobi-Davidson correction equation, solved in part by conjugate gradients.

For a Ritz value θ with residual r = Ml p − θ Mg q, the correction t solves

    (θ Mg Mgᵀ − Ml (I − V Vᵀ) Mlᵀ) t = r,

where V holds all the right Ritz vectors. Hochstenbach's equation has a projector on each side of the operator. The one
in its middle costs half as much, and deflates the largest singular values exactly however rough their vectors are.
The operator is positive definite just when no direction outside V has a larger σ² than θ, so the same iteration also
checks that nothing has been missed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.jdgsvd.extraction import Ritz
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import PANEL, Block, Sum


class Correction(NamedTuple):
    t: Block
    solved: bool
    """Whether every column reached its goal."""


class Probe(NamedTuple):
    missed: Block | None = None
    """A block with a direction that the search space lacks."""
    proven: bool = False
    """Whether it was shown that there is none. A probe that runs out of steps has neither."""


def correction(pair: Pair, ritz: Ritz, residual: Block, shifts: Array, goals: Array, steps: int) -> Correction:
    """Corrections for one panel, to residual norms of `goals`. `residual`, which is r / θ, is overwritten."""
    compute, solver = pair.space.compute, _ConjugateGradients(pair, ritz, residual, shifts, goals)
    t, solved, definite = None, False, True
    for _ in range(steps):
        indefinite = solver.turn()
        definite &= not indefinite.any()
        # An indefinite direction is worth more than the correction so far.
        gain = solver.d * np.where(indefinite, 1.0, solver.length)
        gain = t * ~indefinite + gain if t else gain
        if solver.going.any():
            solver.advance()
            solved = bool((solver.squares <= (2 * goals) ** 2)[solver.going].all())
        if solved:
            # Most of what is left lies where the operator is near 1, so adding it is a free step that about halves it.
            gain += solver.preconditioned() * solver.going
        t = compute(gain, over=t)
        if solved or not solver.going.any():
            break
    assert t is not None
    return Correction(t, solved and definite)


def missed_directions(pair: Pair, ritz: Ritz, shift: float, seed: int, steps: int) -> Probe:
    """Look for a direction outside V whose σ² is above `shift`.

    Such a direction has a share of at least 1, in the mean square, in each column of Ml z / √shift for random signs z.
    While every curvature is positive, no combination of the residuals so far can shrink that share. So once the least
    such combination has a mean square below 1/4, there is none, except with a probability of about 1/1000.
    """
    compute = pair.space.compute
    z = pair.space.signs(PANEL, seed)
    z = compute(z * shift**-0.5, over=z, against=[ritz.p])
    start = compute(pair.ml(compute(_outside(ritz, z), over=z)))
    if start.squares.mean() * pair.inverse_norm(float(np.sqrt(ritz.theta[0]))) ** 2 < 0.25:
        return Probe(proven=True)
    solver = _ConjugateGradients(pair, ritz, start, np.full(PANEL, shift), np.full(PANEL, 0.5))
    inverse_least = np.zeros(PANEL)
    for _ in range(steps):
        if solver.turn().any():
            return Probe(missed=solver.d)
        solver.advance()
        inverse_least += 1 / np.maximum(solver.squares, 1e-30)
        if (1 / inverse_least).mean() < 0.25:
            return Probe(proven=True)
    return Probe()


def truncated_inverse(pair: Pair, x: Block, power: Callable[[Block], Sum]) -> Block:
    """(I + N + … + Nᵐ) x, where `power` applies N or its transpose."""
    total = x
    for _ in range(pair.terms):
        total = pair.space.compute((power(total) + x).weighted(pair.unknowns))
    return total


def _outside(ritz: Ritz, p: Block) -> Sum:
    """(I − V Vᵀ) p, for a block that was computed against the Ritz vectors' p."""
    return p - ritz.p @ (p.gram * ritz.inverse_theta[:, None])


class _ConjugateGradients:
    """One iteration for each column of `r`, on the equation divided by its shift.

    A truncated series for (Mg Mgᵀ)⁻¹ preconditions it. `turn` and `advance` alternate.
    """

    def __init__(self, pair: Pair, ritz: Ritz, r: Block, shifts: Array, goals: Array) -> None:
        self._pair, self._ritz, self._r, self._shifts = pair, ritz, r, shifts
        self._negligible = 1e-6 * goals**2
        self._half = truncated_inverse(pair, r, pair.n)
        self._before = np.full(r.width, np.inf)
        self._work: tuple[Block, Block, Block] | None = None
        self.going = np.ones(r.width, bool)
        self.length = np.zeros(r.width)

    @property
    def squares(self) -> Array:
        """The residuals' squared norms, as the preconditioner measures them."""
        return self._half.squares

    @property
    def d(self) -> Block:
        """The present direction."""
        assert self._work
        return self._work[0]

    def preconditioned(self) -> Block:
        return truncated_inverse(self._pair, self._half, self._pair.n_transposed)

    def turn(self) -> Array:
        """Find the next direction and step length. Return the columns whose direction has a σ² above their shift."""
        pair, ritz, compute = self._pair, self._ritz, self._pair.space.compute
        d, p, q = self._work or (None, None, None)
        self.going &= self.squares > self._negligible
        z = self.preconditioned()
        d = compute(z + d * (self.going * self.squares / self._before) if d else z, over=d)
        p = compute(pair.p(d), over=p, against=[ritz.p])
        q = compute(pair.q(d, p), over=q)
        self._work, self._before = (d, p, q), np.where(self.going, self.squares, np.inf)
        curvature = q.squares - (p.squares - ritz.inverse_theta @ p.gram**2) / self._shifts
        indefinite: Array = self.going & (curvature <= 0)
        self.going &= ~indefinite
        self.length = self.squares / np.where(self.going, curvature, np.inf)
        return indefinite

    def advance(self) -> None:
        """Take the step, in the residual."""
        assert self._work
        pair, (_, p, q) = self._pair, self._work
        change = pair.difference(_outside(self._ritz, p) * (self.length / self._shifts), q * self.length, over=p)
        self._r = pair.space.compute(self._r + change, over=self._r)
        self._half = truncated_inverse(pair, self._r, pair.n)
