"""Keeps the edge of the spectrum from turning more than the tolerance requires.

σ_K and σ_K+1 often lie within a fraction of a percent. A small change to the graph then turns their vectors into each
other by a large angle, and since only one of them is in the embedding, no alignment can undo it: most nodes move. For
the same reason, not turning costs little: a residual of the angle times the gap. So part of the tolerance goes on
staying near the previous subspace. The residuals are measured afterwards, as ever.
"""

import numpy as np

from hoped_solver.blocks import Array

HELD_COLUMNS = 8


def held(theta: Array, anchor: Array, budget: float) -> tuple[Array, Array]:
    """A rotation of the Ritz vectors, and their new θ, that brings the wanted ones nearer the span of `anchor`.

    `anchor` holds the previous wanted vectors in the Ritz basis. No relative residual gains more than `budget`.
    """
    width, dim = anchor.shape
    first = max(dim - HELD_COLUMNS, 0)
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
        basis = np.linalg.qr(basis)[0]
        for side in (basis[:, :count], basis[:, count:]):
            side[:] = side @ np.linalg.eigh(side.T * edge @ side)[1][:, ::-1]
        quotients = edge @ basis**2
        if np.linalg.norm(basis * (edge[:, None] / quotients - 1), axis=0)[:count].max() <= 1.1 * budget:
            rotation[first:, first:], values[first:] = basis, quotients
            break
    return rotation, values
