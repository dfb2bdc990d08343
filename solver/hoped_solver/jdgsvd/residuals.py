"""How far each Ritz triplet is from a true one.

With ‖q‖ = 1 and r = Ml p − θ Mg q, the error ‖S v − σu‖/σ is ‖Mg⁻¹r‖/θ, and ‖Sᵀu − σv‖ is zero by construction.
"""

from dataclasses import dataclass

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.jdgsvd.correction import truncated_inverse
from hoped_solver.jdgsvd.extraction import Ritz
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Block, panels
from hoped_solver.spaces.precision import PrecisionError

MOST_SERIES_TERMS = 20_000


@dataclass
class Residuals:
    blocks: dict[int, Block]
    """r/θ, by panel."""
    estimates: Array
    """Their norms as the preconditioner measures them."""
    errors: Array
    """The same, but true upper bounds for the wanted columns once all their estimates are within the tolerance."""
    allowed: Array

    @property
    def unconverged(self) -> Array:
        return self.errors > self.allowed


def residuals_of(pair: Pair, ritz: Ritz, dim: int, tol: float) -> Residuals:
    compute, groups, inverse = pair.space.compute, panels(ritz.x.width), ritz.inverse_theta

    def residual(columns: slice) -> tuple[Block, Array]:
        q = compute(pair.q(ritz.x[columns], ritz.p[columns]))
        r = compute(pair.difference(ritz.p[columns] * inverse[columns], q), over=q)
        return r, truncated_inverse(pair, r, pair.n).squares

    blocks, squares = zip(*pair.space.each(residual, groups), strict=True)
    estimates = np.sqrt(np.concatenate(squares))
    if not np.isfinite(estimates).all():
        raise PrecisionError
    errors = estimates.copy()
    if errors[:dim].max() <= tol:
        growth = pair.inverse_norm(float(np.sqrt(ritz.theta[0])))
        for columns, r in zip(groups, blocks, strict=True):
            if wanted := len(errors[:dim][columns]):
                errors[:dim][columns] = _error_bounds(pair, r, wanted, growth, tol)
    return Residuals(dict(enumerate(blocks)), estimates, errors, _allowed_errors(ritz, dim, tol))


def _allowed_errors(ritz: Ritz, dim: int, tol: float) -> Array:
    theta, inverse = ritz.theta, ritz.inverse_theta
    # A guard need only be sure of its place below the wanted columns.
    allowed: Array = np.maximum(2 * tol + (theta[dim - 1] * inverse - 1) / 2, tol)
    # The error of a triplet far above the rest would outweigh all that the embedding leaves out.
    allowed[:dim] = np.clip(30 * tol * np.sqrt(theta[dim] * inverse[:dim]), min(tol, 1e-6), tol)
    return allowed


def _error_bounds(pair: Pair, r: Block, wanted: int, growth: float, tol: float) -> Array:
    """Upper bounds on ‖Mg⁻¹r‖, where ‖Mg⁻¹‖ ≤ `growth`, from as many terms of the series as settle the test."""
    total = term = r
    bounds: Array = growth * np.sqrt(r.squares[:wanted])
    for _ in range(MOST_SERIES_TERMS if growth > 1 else 0):
        if bounds.max() <= tol:
            break
        term = pair.space.compute(pair.n(term))
        rest = growth * np.sqrt(term.squares[:wanted])
        bounds = np.fmin(bounds, np.sqrt(total.squares[:wanted]) + rest)
        if bounds.max() <= tol or not rest.max() > 0.02 * bounds.max():
            break
        total = pair.space.compute(total + term, over=None if total is r else total)
    return bounds
