"""HOPE by a plain block Jacobi-Davidson GSVD in float64."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from hoped_solver.errors import InputError
from hoped_solver.proximity import AdamicAdar, Katz, Proximity, RootedPageRank


@dataclass(frozen=True, eq=False)
class Embedding:
    source: Any
    target: Any
    singular_values: Any
    converged: bool
    residual: float
    steps: int
    status: str
    proximity: Proximity
    beta: float | None
    guard: Any

    def aligned_to(self, source: Any, target: Any) -> "Embedding":
        rows = min(len(source), len(self.source))
        cross = self.source[:rows].T.astype(float) @ source[:rows] + self.target[:rows].T.astype(float) @ target[:rows]
        left, _, right = np.linalg.svd(cross + 1e-9 * (np.abs(cross).max(initial=0) or 1) * np.eye(len(cross)))
        turn = (left @ right).astype(np.float32)
        return replace(self, source=self.source @ turn, target=self.target @ turn)

    def to_arrays(self) -> dict[str, Any]:
        names = ["source", "target", "singular_values", "converged", "residual", "steps", "status", "guard"]
        return {name: np.asarray(getattr(self, name)) for name in names} | {"beta": np.asarray(self.beta or 0.0)}

    @classmethod
    def from_arrays(cls, arrays: Any, proximity: Proximity) -> "Embedding":
        scalars = [arrays[name].item() for name in ("converged", "residual", "steps", "status")]
        vectors = [arrays[name] for name in ("source", "target", "singular_values")]
        return cls(*vectors, *scalars, proximity, float(arrays["beta"]) or None, arrays["guard"])  # type: ignore


def _pair(a: Any, proximity: Proximity, active: Any, beta: Any) -> Any:
    """N, L1 and L2, where Mg = I - N and Ml = L1 L2."""
    eye = sp.diags_array(active.astype(float)).tocsr()
    if isinstance(proximity, Katz):
        return beta * a, beta * a, eye
    if (a.data < 0).any() and isinstance(proximity, RootedPageRank | AdamicAdar):
        raise InputError("this proximity cannot take negative weights: use Katz or common neighbours")
    if isinstance(proximity, RootedPageRank):
        out = a.sum(1)
        return sp.diags_array(proximity.alpha / np.where(out > 0, out, 1)) @ a, (1 - proximity.alpha) * eye, eye
    total = a.sum(0) + a.sum(1) if isinstance(proximity, AdamicAdar) else np.ones(a.shape[0])
    return 0 * eye, a, sp.diags_array(1 / np.where(total > 0, total, 1)) @ a


def _series(n: Any, x: Any) -> Any:
    total = x.copy()
    for _ in range(2000):
        x = n @ x
        total += x
        if np.abs(x).max(initial=0) <= 1e-6 * np.abs(total).max(initial=0):
            return total
        if np.abs(x).max() > 1e100:
            break
    raise InputError("beta is at or above 1/ρ(A), so the Katz series diverges: lower it, or leave it out")


def hope(
    adjacency: Any,
    dim: int = 64,
    *,
    proximity: Proximity = Katz(),  # noqa: B008
    tol: float = 1e-3,
    previous: Embedding | None = None,
    active: Any = None,
    progress: Callable[[int, float], None] | None = None,
    cluster: str | None = None,
) -> Embedding:
    a = sp.csr_array(adjacency, dtype=np.float64)
    size = a.shape[0]
    if a.shape[1] != size or not np.isfinite(a.data).all():
        raise InputError("the adjacency matrix must be square, with finite weights")
    if previous is not None and (previous.source.shape[1] != dim or len(previous.source) > size):
        raise InputError("previous has another dim, or more nodes than the graph: leave it out")
    rng = np.random.default_rng(0)
    beta = None
    if isinstance(proximity, Katz):
        x = rng.random(size)
        for _ in range(100):
            x = a.T @ (a @ (x / (np.linalg.norm(x) or 1)))
        beta = proximity.beta or 0.5 / float(np.sqrt(np.linalg.norm(x)) or 1)
    n, l1, l2 = _pair(a, proximity, np.ones(size, bool) if active is None else active, beta)
    _series(n, np.ones((size, 1)))
    width = dim + 16
    x = np.eye(size) if size <= 3 * width else rng.standard_normal((size, 2 * width))
    if previous is not None and size > 3 * width:
        x[: len(previous.guard), : previous.guard.shape[1]] = previous.guard
    for step in range(1, 200):
        x = x / np.maximum(np.linalg.norm(x, axis=0), 1e-300)
        p, q = l2.T @ (l1.T @ x), x - n.T @ x
        values, vectors = np.linalg.eigh(q.T @ q)
        keep = values > 1e-12 * values.max(initial=0)
        basis = vectors[:, keep] / np.sqrt(values[keep])
        theta, vectors = np.linalg.eigh(basis.T @ (p.T @ p) @ basis)
        turn, theta = (basis @ vectors)[:, ::-1][:, :width], np.maximum(theta[::-1][:width], 0)
        theta[theta < 1e-12 * theta.max(initial=0)] = 0
        x, p, q = x @ turn, p @ turn, q @ turn
        g = q - n @ q
        r = l1 @ (l2 @ p) - g * theta
        errors = np.linalg.norm(_series(n, r), axis=0) / np.where(theta > 0, theta, np.inf)
        residual = float(errors[:dim].max(initial=0))
        if progress:
            progress(step, residual)
        if residual <= tol:
            break
        t, r = np.zeros_like(r), r - g @ (x.T @ r)
        d, rr = r.copy(), (r * r).sum(0)
        for _ in range(4):
            e = d - x @ (g.T @ d)
            f = e - n.T @ e
            f = (f - n @ f) * theta - l1 @ (l2 @ (l2.T @ (l1.T @ e)))
            f -= g @ (x.T @ f)
            curvature = (d * f).sum(0)
            length = rr / np.where(curvature != 0, curvature, np.inf)
            t, r = t + e * length, r - f * length
            rr, old = (r * r).sum(0), rr
            d = r + d * (rr / np.where(old > 0, old, np.inf))
        x = np.hstack([x, t])
    sigma = np.zeros(dim)
    source, target = np.zeros((2, size, dim), np.float32)
    k = int((theta[:dim] > 0).sum())
    sigma[:k] = np.sqrt(theta[:k])
    source[:, :k], target[:, :k] = q[:, :k] * np.sqrt(sigma[:k]), p[:, :k] / np.sqrt(sigma[:k])
    if not isinstance(proximity, RootedPageRank):
        source[abs(a).sum(1) == 0] = 0
    if active is not None:
        source[~active] = target[~active] = 0
    status = "converged" if residual <= tol else "step limit"
    guard = x[:, :width].astype(np.float32)
    result = Embedding(source, target, sigma, residual <= tol, residual, step, status, proximity, beta, guard)
    return result if previous is None else result.aligned_to(previous.source, previous.target)


def approximation_error(adjacency: Any, embedding: Embedding) -> float:
    a = sp.csr_array(adjacency, dtype=np.float64)
    size = a.shape[0]
    n, l1, l2 = _pair(a, embedding.proximity, np.ones(size, bool), embedding.beta)
    z = np.eye(size) if size <= 256 else np.random.default_rng(0).choice([-0.25, 0.25], (size, 16))
    tail = ((_series(n, l1 @ (l2 @ z)) - embedding.source @ (embedding.target.T @ z)) ** 2).sum()
    return float(np.sqrt(tail / ((tail + (embedding.singular_values**2).sum()) or 1)))
