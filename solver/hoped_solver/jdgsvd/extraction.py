"""Rayleigh-Ritz extraction: the best approximate triplets within a search space."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from hoped_solver.arrays import Array
from hoped_solver.jdgsvd.damping import damped_rotation
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Block, Sum
from hoped_solver.spaces.precision import PrecisionError

DEPENDENT = 1e-6
"""A direction is dropped if its squared sine to the others is below this, or near the rounding error."""
ZERO = 1e-6
"""Singular values below this share of the largest count as zero."""


@dataclass
class Ritz:
    """x and p = Mlᵀx, where q = Mgᵀx has orthonormal columns and pᵀp = diag(θ), with θ = σ² falling.

    Columns past the rank are zero.
    """

    x: Block
    p: Block
    theta: Array
    anchor: Array | None
    """The previous embedding's wanted vectors, as combinations of x."""
    skew: float
    """How far rounding may have left u and v from orthonormal, which residuals do not show where σ repeats."""

    @property
    def inverse_theta(self) -> Array:
        return 1 / np.where(self.theta > 0, self.theta, np.inf)


def extract(pair: Pair, basis: list[Block], width: int, dim: int, anchor: Array | None, budget: float) -> Ritz:
    """The `width` largest Ritz triplets in the span of `basis`, which is emptied so that its memory can go.

    With an `anchor`, given in the first `width` columns of the basis, they are held near it at a residual of `budget`.
    """
    if pair.space.dtype == np.float64 and len(basis) > 1:
        _orthogonalize(pair, basis)
    pp, qq = _projected(pair, basis)
    epsilon = float(np.finfo(pair.space.dtype).eps)
    theta, coefficients = ritz_coefficients(pp, qq, basis[0].width, width, epsilon)
    if anchor is not None:
        anchor = coefficients.T @ (qq[:, :width] @ anchor)
        rotation, theta = damped_rotation(theta, anchor, budget)
        coefficients, anchor = coefficients @ rotation, rotation.T @ anchor
    x = pair.space.compute(_combination(basis, coefficients), over=basis[0] if basis[0].width == width else None)
    basis.clear()
    # Rounding in the projected matrices grows with the cancellation in a combination.
    squares = coefficients[:, : min(dim, np.count_nonzero(theta))] ** 2
    growth = np.maximum(qq.diagonal() @ squares, pp.diagonal() @ squares / theta[: squares.shape[1]])
    return Ritz(x, pair.space.compute(pair.p(x)), theta, anchor, epsilon * float(growth.max(initial=0)))


def _orthogonalize(pair: Pair, basis: list[Block]) -> None:
    """Take the first block's directions out of the others.

    Where θ spans many orders of magnitude, leaving that to the projected matrices would cancel away the small values.
    """
    compute, x = pair.space.compute, basis[0]
    p = compute(pair.p(x))
    q = compute(pair.q(x, p), over=p, own_gram=True)
    inverse_root = _orthonormalizer(_assembled([q]), x.width, DEPENDENT)
    for i, t in enumerate(basis[1:], 1):
        p = compute(pair.p(t))
        overlap = compute(pair.q(t, p), over=p, against=[q]).gram
        basis[i] = compute(t - x @ (inverse_root @ (inverse_root.T @ overlap)), over=t)


def _projected(pair: Pair, basis: list[Block]) -> tuple[Array, Array]:
    """The matrices pᵀp and qᵀq of the basis."""
    compute = pair.space.compute
    ps: list[Block] = []
    for x in basis:
        ps.append(compute(pair.p(x), against=ps, own_gram=True))
    pp, qs = _assembled(ps), list[Block]()
    for x in basis:
        p = ps.pop(0)
        qs.append(compute(pair.q(x, p), over=p, against=qs, own_gram=True))
    return pp, _assembled(qs)


def ritz_coefficients(pp: Array, qq: Array, leading: int, width: int, epsilon: float) -> tuple[Array, Array]:
    """The `width` largest θ of pp c = θ qq c, and their c. Of dependent directions, the `leading` ones are kept."""
    if not (np.isfinite(pp).all() and np.isfinite(qq).all()):
        raise PrecisionError
    basis = _orthonormalizer(qq, leading, max(300 * epsilon, DEPENDENT))
    reduced = basis.T @ pp @ basis
    # LAPACK keeps small eigenvalues accurate if the large entries come first.
    order = np.argsort(-reduced.diagonal())
    basis = basis[:, order]
    values, vectors = np.linalg.eigh(reduced[order][:, order])
    values, vectors = values[::-1][:width], vectors[:, ::-1][:, :width]
    rank = int((values > ZERO**2 * values.max(initial=0)).sum())
    theta, coefficients = np.zeros(width), np.zeros((len(qq), width))
    theta[:rank], coefficients[:, :rank] = values[:rank], basis @ vectors[:, :rank]
    return theta, coefficients


def _combination(basis: list[Block], coefficients: Array) -> Sum:
    rows = np.split(coefficients, np.cumsum([block.width for block in basis[:-1]], dtype=int))
    first, *others = (block @ own for block, own in zip(basis, rows, strict=True))
    return sum(others, first)


def _assembled(blocks: list[Block]) -> Array:
    """The symmetric matrix whose upper block columns are the blocks' Gram matrices."""
    size = len(blocks[-1].gram)
    matrix = np.zeros((size, size))
    for block in blocks:
        end = len(block.gram)
        matrix[:end, end - block.width : end] = block.gram
    return np.triu(matrix) + np.triu(matrix, 1).T


def _orthonormalizer(gram: Array, leading: int, smallest: float) -> Array:
    """c with cᵀ gram c = I, without the directions whose squared sine to the others is below `smallest`."""
    lengths = np.sqrt(gram.diagonal())
    inverse = 1 / np.where(lengths > 0, lengths, np.inf)
    gram = gram * inverse * inverse[:, None]
    head = _inverse_cholesky(gram[:leading, :leading], smallest)
    overlap = head.T @ gram[:leading, leading:]
    tail = _inverse_cholesky(gram[leading:, leading:] - overlap.T @ overlap, smallest)
    basis = np.zeros((len(gram), head.shape[1] + tail.shape[1]))
    basis[:leading, : head.shape[1]] = head
    basis[:leading, head.shape[1] :] = -head @ (overlap @ tail)
    basis[leading:, head.shape[1] :] = tail
    return basis * inverse[:, None]


def _inverse_cholesky(gram: Array, smallest: float) -> Array:
    if gram.diagonal().max(initial=0) <= smallest:
        return np.zeros((len(gram), 0))
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=smallest)
    inverse = np.zeros((len(gram), rank))
    inverse[pivots[:rank] - 1] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    return inverse
