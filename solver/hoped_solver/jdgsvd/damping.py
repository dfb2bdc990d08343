"""Keeps the edge of the spectrum from turning more than the tolerance requires.

σ_K and σ_K+1 often lie within a fraction of a percent. A small change to the graph then turns their vectors into each
other by a large angle, and since only one of them is in the embedding, no alignment can undo it: most nodes move. For
the same reason, not turning costs little: a residual of the angle times the gap. So part of the tolerance goes on
staying near the previous subspace. The residuals are measured afterwards, as ever.
"""

import numpy as np

from hoped_solver.arrays import Array

DAMPED_COLUMNS = 8


def damped_rotation(theta: Array, anchor: Array, budget: float) -> tuple[Array, Array]:
    """A rotation of the Ritz vectors, and their new θ, that brings the wanted ones nearer the span of `anchor`.

    `anchor` holds the previous wanted vectors in the Ritz basis. A relative residual gains about `budget` at most.
    """
    ties, theta = _ties_settled(theta, anchor, budget)
    if not theta.all():
        return ties, theta
    leaning, theta = _leaning(theta, ties.T @ anchor, budget)
    return ties @ leaning, theta


def _ties_settled(theta: Array, anchor: Array, budget: float) -> tuple[Array, Array]:
    """Where equal values straddle the edge, any choice among them is right: take the previous one."""
    rotation, values, dim = np.eye(len(theta)), theta.copy(), anchor.shape[1]
    tied = np.flatnonzero(abs(theta - theta[dim - 1]) < budget / 4 * theta[dim - 1])
    if len(tied) and tied[-1] >= dim:
        span = slice(tied[0], tied[-1] + 1)
        basis = np.linalg.svd(anchor[span])[0]
        rotation[span, span], values[span] = _diagonalized(basis, theta[span], dim - tied[0])
    return rotation, values


def _leaning(theta: Array, anchor: Array, budget: float) -> tuple[Array, Array]:
    """Lean the last wanted vectors towards the guards, as far back to the anchor as the budget allows."""
    width, dim = anchor.shape
    first = max(dim - DAMPED_COLUMNS, 0)
    # The previous subspace is spanned by each wanted vector plus these amounts of the guards.
    leans = np.linalg.solve(anchor[:dim] @ anchor[:dim].T + 1e-6 * np.eye(dim), anchor[:dim] @ anchor[dim:].T)[first:]
    gaps = 1 - theta[dim:] / theta[first:dim, None]
    # Of the leans within the budget, the nearest to those is found by ridge regression.
    ridges = np.concatenate([[0], np.geomspace(1e2, 1e12, 100)])[:, None, None]
    candidates = leans / (1 + ridges * gaps**2)
    affordable = np.linalg.norm(candidates * gaps, axis=2) <= budget
    leans = candidates[affordable.argmax(axis=0), np.arange(dim - first)] * affordable.any(axis=0)[:, None]
    rotation, values = np.eye(width), theta.copy()
    edge, count = theta[first:], dim - first
    for share in (1, 0.7, 0.4):
        basis = np.eye(len(edge))
        basis[count:, :count], basis[:count, count:] = share * leans.T, -share * leans
        basis, quotients = _diagonalized(np.linalg.qr(basis)[0], edge, count)
        if np.linalg.norm(basis * (edge[:, None] / quotients - 1), axis=0)[:count].max() <= 1.1 * budget:
            rotation[first:, first:], values[first:] = basis, quotients
            break
    return rotation, values


def _diagonalized(basis: Array, theta: Array, wanted: int) -> tuple[Array, Array]:
    """Ritz vectors and values within the span of the first `wanted` columns, and within that of the others."""
    for side in (basis[:, :wanted], basis[:, wanted:]):
        side[:] = side @ np.linalg.eigh(side.T * theta @ side)[1][:, ::-1]
    return basis, theta @ basis**2
