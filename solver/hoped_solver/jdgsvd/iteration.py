"""Block Jacobi-Davidson for the largest generalised singular triplets of the pair (Mlᵀ, Mgᵀ).

After Hochstenbach, "A Jacobi-Davidson type method for the generalized singular value problem" (2009). With p = Mlᵀx
and q = Mgᵀx, a solution has Ml p = θ Mg q, and then u = q/‖q‖, v = p/‖p‖ and σ = √θ = ‖p‖/‖q‖ are a triplet of Mg⁻¹Ml.

It departs from the paper in that all columns are corrected together, the search space restarts at each step, the
correction equation is deflated in its middle, and a result is accepted only after a probe for missed directions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.jdgsvd.correction import Correction, Probe, correction, missed_directions
from hoped_solver.jdgsvd.extraction import ZERO, Ritz, extract
from hoped_solver.jdgsvd.residuals import Residuals, residuals_of
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Block, padded, panels
from hoped_solver.spaces.precision import PrecisionError, fits_single_precision

DAMPING_SHARE = 0.5
"""The share of the tolerance that a warm start may spend on staying near the previous subspace."""
DAMPING_STEPS = 3
MOST_STEPS = 300
PATIENCE = 10
MOST_INNER_STEPS = 50
SEARCH_STEPS = 400
"""For a probe along the way, which need prove nothing."""
PROOF_STEPS = 10_000
"""For the probe that a result rests on. A flat spectrum takes about 4/√tol."""
NEAR = 0.1
"""Below this residual, the correction equation is a good model of the problem."""


class Status(StrEnum):
    CONVERGED = "converged"
    STALLED = "stalled"
    STEP_LIMIT = "step limit"
    UNPROVEN = "unproven"


@dataclass
class Solution:
    ritz: Ritz
    status: Status
    residual: float
    steps: int


def search_width(dim: int) -> int:
    """The wanted columns, and some more that guard the edge of the spectrum."""
    return padded(dim + max(12, dim // 6))


def jdgsvd(
    pair: Pair, basis: list[Block], dim: int, tol: float, held: int, report: Callable[[int, float], None]
) -> Solution:
    """Iterate from the span of `basis`, which is used up, until ‖S v − σu‖ ≤ tol σ for the first `dim` triplets.

    The first `held` columns of the basis are the previous embedding's vectors. In float32 it raises `PrecisionError`
    as soon as rounding is in the way.
    """
    width, watch, probing, step = basis[0].width, _StallWatch(tol, pair.space.dtype), False, 0
    anchor = np.eye(width, held) if held else None
    while True:
        step += 1
        ritz = extract(pair, basis, width, dim, anchor, DAMPING_SHARE * tol)
        anchor = ritz.anchor if step < DAMPING_STEPS else None
        residuals = residuals_of(pair, ritz, dim, tol)
        residual = max(float(residuals.errors[:dim].max()), ritz.skew)
        report(step, residual)
        settled = residual <= tol and not residuals.unconverged.any()
        stalled = watch.stalled(ritz.theta[:dim], residual, settled)
        settled |= stalled and residual <= tol
        probe = Probe()
        if probing or settled or not ritz.theta[dim - 1]:
            shift = _probe_shift(ritz.theta, dim, tol)
            probe = missed_directions(pair, ritz, shift, seed=step, steps=PROOF_STEPS if settled else SEARCH_STEPS)
            probing = probe.missed is not None
        if settled and not probing:
            return Solution(ritz, Status.CONVERGED if probe.proven else Status.UNPROVEN, residual, step)
        if stalled or step == MOST_STEPS:
            return Solution(ritz, Status.STALLED if stalled else Status.STEP_LIMIT, residual, step)
        basis = _next_basis(pair, ritz, residuals, dim, step, trusted=watch.improving and not probing)
        basis += [probe.missed] if probe.missed else []
        del ritz


def _next_basis(pair: Pair, ritz: Ritz, residuals: Residuals, dim: int, step: int, trusted: bool) -> list[Block]:
    """[x, t], with corrections t for each panel that has an unconverged column, or just x + t if they are accurate."""
    theta, estimates = ritz.theta, residuals.estimates
    worst = float(estimates[:dim].max())
    # A Ritz value is too low by about its squared residual over the gap. A shift that is too low makes the equation
    # indefinite, and so would a guard's own value.
    shifts = np.maximum(theta * (1 + np.minimum(4 * estimates**2, estimates.clip(0, 1))), max(theta[dim - 1], 1e-300))
    # Aim lower after a poor step, and where the preconditioner flatters a residual, but no lower than the equation's
    # own error allows.
    goals = (
        (0.6 if trusted else 0.3)
        * residuals.allowed
        * np.clip(estimates / np.maximum(residuals.errors, 1e-300), 0.01, 1)
    )
    goals = np.maximum(goals, estimates * min(0.1, 0.2 * worst))
    # Many steps mean a flat spectrum, where one long inner solve gains more than several short ones.
    steps = min(max(step + 8, step**2 // 2) if worst < NEAR else step + 3, MOST_INNER_STEPS)
    groups = panels(len(theta))

    def correct(panel: int) -> Correction:
        return correction(pair, ritz, residuals.blocks.pop(panel), shifts[groups[panel]], goals[groups[panel]], steps)

    # The last wanted panels take the most steps, so they start first.
    needed = [panel for panel, columns in enumerate(groups) if residuals.unconverged[columns].any()]
    needed.sort(key=lambda panel: abs(groups[panel].stop - dim))
    corrections = dict(zip(needed, pair.space.each(correct, needed), strict=True))
    residuals.blocks.clear()
    if not (trusted and worst < NEAR and theta.all() and all(c.solved for c in corrections.values())):
        return [ritz.x, *(c.t for c in corrections.values())]
    place = np.eye(len(theta))
    total = sum((c.t @ place[groups[panel]] for panel, c in corrections.items()), start=ritz.x * 1.0)
    return [pair.space.compute(total, over=ritz.x)]


def _probe_shift(theta: Array, dim: int, tol: float) -> float:
    """The σ² above which a missed direction would put the last singular value out by more than the tolerance."""
    return float(max(theta[dim - 1] * (1 + 2 * tol), theta[0] * ZERO**2 * 2)) or 1e-200


class _StallWatch:
    """Tells when more steps will not help. In float32 it asks for more precision instead."""

    def __init__(self, tol: float, dtype: np.dtype[Any]) -> None:
        self._single = dtype == np.float32
        self._least_gain = max(tol / 100, 30 * float(np.finfo(dtype).eps))
        self._residual, self._theta, self._idle, self._steps = np.inf, np.zeros(1), 0, 0
        self.improving = True
        """Whether the last step halved the residual."""

    def stalled(self, theta: Array, residual: float, settled: bool) -> bool:
        self._steps += 1
        self.improving = residual < self._residual / 2
        gained = (theta > self._theta * (1 + self._least_gain)).any()
        self._idle = 0 if gained or residual < 0.9 * self._residual else self._idle + 1
        self._residual = residual if gained else min(residual, self._residual)
        self._theta = np.maximum(theta, self._theta)
        # The first steps from a random start say little about the spread.
        spread = (settled or self._steps > 3) and not fits_single_precision(theta)
        if self._single and (spread or self._idle >= 3 or self._steps == MOST_STEPS):
            raise PrecisionError
        return self._idle >= PATIENCE
