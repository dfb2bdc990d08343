"""The two numbers that bound Katz's β: the norm ‖A‖₂ and the spectral radius ρ(A)."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from hoped_solver.arrays import Array, Matrix
from hoped_solver.errors import InputError
from hoped_solver.kernels.graph import normal_product
from hoped_solver.kernels.threads import in_parallel, thread_count

CLOSELY_WATCHED_STEPS = 400
UNLUCKY = 1e-3
"""The chance that a random start hides the largest eigenvalue from a test."""
SMALLEST_BAND = 200_000
MOST_BANDS = 4
ROW_WORK = 8  # a row takes as long as this many edges
POWER_STEPS = 2000
GROWTH_STEPS = 400
MOST_GROWTH_STEPS = 20_000
DENSE_NODES = 300


def spectral_norm(matrix: Matrix, signed: bool, tol: float, heartbeat: Callable[[], None]) -> float:
    """‖A‖₂ by Lanczos on AᵀA, until the relative residual, or else the bound on the error, is well below `tol`.

    It starts from the graph alone: a vector kept from an earlier graph would miss a new component.
    """
    nodes = matrix.shape[0]
    # Without negative weights the top singular vector has none either, so ones cannot miss it.
    x = np.random.default_rng(0).standard_normal(nodes) if signed else np.ones(nodes)
    x /= np.sqrt(x @ x)
    before, length = np.zeros(nodes), 0.0
    count = min(1 + matrix.nnz // SMALLEST_BAND, thread_count(), MOST_BANDS)
    work = matrix.indptr + ROW_WORK * np.arange(nodes + 1)
    cuts = np.searchsorted(work, work[-1] * np.arange(count + 1) // count)
    bands = [matrix.indptr[first : last + 1] for first, last in pairwise(cuts)]
    others = np.empty((len(bands) - 1, nodes))
    diagonal: list[float] = []
    beside: list[float] = []
    for step in range(steps := _enough_lanczos_steps(nodes, tol / 3)):
        heartbeat()
        before *= -length
        others[:] = 0
        in_parallel(partial(_add_band, matrix, x), zip(bands, [before, *others], strict=True))
        for other in others:
            before += other
        diagonal.append(float(x @ before))
        before -= diagonal[-1] * x
        length = float(np.sqrt(before @ before))
        # Each test takes longer than the one before, so late ones are spaced out.
        if step < CLOSELY_WATCHED_STEPS or step % (step // 20) == 0 or step == steps - 1 or not length:
            top, last_entry = _top_eigenpair(diagonal, beside)
            # A small new component hardly shows at first. A slow start means a flat top, where it matters little.
            if length * abs(last_entry) <= top * (1e-12 if step < 4 else tol / 100 if step < 40 else tol / 3):
                break
        beside.append(length)
        before *= 1 / length
        x, before = before, x
    return float(np.sqrt(max(top, 0)))


def _enough_lanczos_steps(nodes: int, error: float) -> int:
    """After so many the top eigenvalue has at most this relative error, whatever the gaps (Kuczyński-Woźniakowski)."""
    return math.ceil((math.log(1.648 * math.sqrt(nodes + 1) / UNLUCKY) / math.sqrt(error) + 1) / 2)


def _add_band(matrix: Matrix, x: Array, part: tuple[Array, Array]) -> None:
    indptr, out = part
    normal_product(indptr, matrix.indices, matrix.data, x, out)


def _top_eigenpair(diagonal: list[float], beside: list[float]) -> tuple[float, float]:
    """A tridiagonal matrix's largest eigenvalue, and the last entry of its vector."""
    last = len(diagonal) - 1
    values, vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=(last, last), check_finite=False)
    return float(values[0]), float(vectors[-1, 0])


def radius_reaching(matrix: Matrix, limit: float, heartbeat: Callable[[], None]) -> float | None:
    """An estimate of ρ(A) if that is at least `limit`, and None if it is less. Raises `InputError` if neither shows."""
    cycles, component = _within_components(matrix)
    limit *= 1 - 1e-9
    radius = _perron_root(abs(cycles), component, limit, heartbeat) if cycles.nnz else 0.0
    if (radius is None or radius >= limit) and cycles.data.min() < 0:
        radius = _growth_rate(cycles, limit, heartbeat)
    if radius is None:
        raise InputError(
            "beta is so near 1/ρ(A) that the Katz series cannot be shown to converge on this graph: "
            "lower beta, or leave it out to have it chosen at each solve"
        )
    return radius if radius >= limit else None


def _within_components(matrix: Matrix) -> tuple[Matrix, np.ndarray]:
    """The edges that lie on cycles, which alone decide the eigenvalues, and their nodes' strong components."""
    edges = matrix.astype(np.float64).tocoo()
    edges.eliminate_zeros()
    _, component = connected_components(edges, connection="strong")
    inside = component[edges.row] == component[edges.col]
    cycles = sp.csr_array((edges.data[inside], (edges.row[inside], edges.col[inside])), shape=matrix.shape)
    kept = np.flatnonzero(np.diff(cycles.indptr))
    kept = kept[np.argsort(component[kept], kind="stable")]
    return cycles[kept][:, kept], component[kept]


def _perron_root(cycles: Matrix, component: np.ndarray, limit: float, heartbeat: Callable[[], None]) -> float | None:
    """ρ of a non-negative matrix, or a bound on it that is below `limit`. None if the bounds stay on both sides of it.

    For any positive x, a component's root lies between its least and greatest (A x)ᵢ / xᵢ (Collatz-Wielandt).
    """
    starts = np.flatnonzero(np.diff(component, prepend=-1))
    sizes = np.diff(starts, append=len(component))
    x = np.ones(len(component))
    for _ in range(POWER_STEPS):
        heartbeat()
        y = cycles @ x
        upper, lower = (y / x).max(), np.minimum.reduceat(y / x, starts).max()
        if upper < limit:
            return float(upper)
        means = np.add.reduceat(x * y, starts) / np.add.reduceat(x * x, starts)
        if lower >= limit and upper <= 1.001 * lower:
            break
        # The shift keeps a periodic component from oscillating.
        x = y + np.repeat(means / 2, sizes) * x
        x = np.maximum(x / np.repeat(np.maximum.reduceat(x, starts), sizes), 1e-280)
    else:
        # Powers converge slowly on long cycles, which are cheap to factorise.
        if len(x) <= 10 * DENSE_NODES or cycles.nnz <= 1.5 * len(x):
            return _bisected_root(cycles, float(lower), float(upper), heartbeat)
    return float(max(means.max(), lower)) if lower >= limit else None


def _bisected_root(cycles: Matrix, lower: float, upper: float, heartbeat: Callable[[], None]) -> float:
    """ρ of a non-negative matrix: λ is above it just when (λI − A) x = 1 has a positive solution."""
    identity, ones = sp.eye_array(cycles.shape[0]), np.ones(cycles.shape[0])
    while upper - lower > 1e-10 * upper:
        heartbeat()
        middle = (lower + upper) / 2
        try:
            above = bool((splu(sp.csc_array(middle * identity - cycles)).solve(ones) > 0).all())
        except RuntimeError:  # It is singular.
            above = False
        lower, upper = (lower, middle) if above else (middle, upper)
    return upper


def _growth_rate(cycles: Matrix, limit: float, heartbeat: Callable[[], None]) -> float | None:
    """ρ of a matrix with both signs, from how fast its powers grow, or 0 once it is shown to be below `limit`.

    ‖Aᵏx‖ is at least ρᵏ times the start's share of the top left eigenvector, which is about 1.
    """
    if cycles.shape[0] <= DENSE_NODES:
        return float(np.abs(np.linalg.eigvals(cycles.toarray())).max())
    x = np.random.default_rng(0).standard_normal(cycles.shape[0])
    log_lengths = [0.0]  # of Aᵏx / limitᵏ
    for step in range(1, MOST_GROWTH_STEPS + 1):
        heartbeat()
        x = cycles @ x
        if not (length := np.sqrt(x @ x)):
            return 0.0
        x /= length
        log_lengths.append(log_lengths[-1] + math.log(length / limit))
        if log_lengths[-1] < math.log(UNLUCKY):
            return 0.0
        if step % GROWTH_STEPS == 0 and (growth := log_lengths[-1] - log_lengths[step // 2]) >= 0:
            return limit * math.exp(growth / (step // 2))
    return None
