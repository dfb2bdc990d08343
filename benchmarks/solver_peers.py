"""The solvers that hoped is timed against, and the independent check of everyone's residuals.

Each peer is given β for nothing, works in float32, and has several settings from loose to tight. Only the first
run that passes the check is timed.
"""

import contextlib
import importlib.util
import math
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lobpcg, svds

from hoped_solver import AdamicAdar, Katz, RootedPageRank


class OutOfTime(Exception):
    pass


class Problem:
    """S = (I − N)⁻¹ Ml from the definitions, in SciPy alone. Ml is `scale` times the product of `factors`."""

    def __init__(self, adjacency, proximity, beta, dtype):
        a = sp.csr_array(adjacency, dtype=np.float64)
        self.size, self.dtype, self.deadline = a.shape[0], dtype, math.inf
        self.katz = isinstance(proximity, Katz)
        self.scale, n, factors = 1.0, None, [a, a]
        if self.katz:
            n, factors = beta * a, [beta * a]
        elif isinstance(proximity, RootedPageRank):
            n, factors = sp.diags_array(proximity.alpha / np.maximum(a.sum(1), 1e-300)) @ a, []
            self.scale = 1 - proximity.alpha
        elif isinstance(proximity, AdamicAdar):
            factors = [a, sp.diags_array(1 / np.maximum(a.sum(0) + a.sum(1), 1e-300)) @ a]
        self.n = None if n is None else n.astype(dtype)
        self.nt = None if n is None else self.n.T.tocsr()
        self.factors = [factor.astype(dtype) for factor in factors]
        self.transposed = [factor.T.tocsr() for factor in self.factors]

    def ml(self, x):
        for factor in reversed(self.factors):
            x = factor @ x
        return x if self.factors else self.scale * x

    def mlt(self, x):
        for factor in self.transposed:
            x = factor @ x
        return x if self.factors else self.scale * x

    def mg(self, x):
        return x if self.n is None else x - self.n @ x

    def mgt(self, x):
        return x if self.n is None else x - self.nt @ x

    def series(self, x, terms, transposed=False):
        """S x or Sᵀ x, with `terms` powers of N."""
        total = first = self.mlt(x) if transposed else self.ml(x)
        for _ in range(0 if self.n is None else terms):
            total = (self.nt if transposed else self.n) @ total
            total += first
        return total

    def operator(self, apply, apply_transposed=None):
        def watched(function):
            def call(x):
                if time.perf_counter() > self.deadline:
                    raise OutOfTime
                return function(x)

            return call

        forward, backward = watched(apply), watched(apply_transposed or apply)
        return LinearOperator((self.size,) * 2, forward, backward, forward, self.dtype, backward)

    def pencil(self):
        """Ml Mlᵀ and Mg Mgᵀ, which is None for the identity."""
        gram = None if self.n is None else self.operator(lambda x: self.mg(self.mgt(x)))
        return self.operator(lambda x: self.ml(self.mlt(x))), gram

    def triplets_of(self, x):
        q, p = self.mgt(x), self.mlt(x)
        q_norms, p_norms = np.linalg.norm(q, axis=0), np.linalg.norm(p, axis=0)
        return q / q_norms, p_norms / q_norms, p / p_norms

    def residuals(self, u, sigma, v):
        """The largest of ‖S v − σu‖/σ and ‖Sᵀu − σv‖/σ with 0, 1, 2, … powers of N, up to the whole series."""

        def history(x, y, ml, n, columns):
            term = ml(np.ascontiguousarray(x[:, columns], self.dtype)) / sigma[columns].astype(self.dtype)
            rest = term - y[:, columns]
            lengths = [_longest(rest)]
            while n is not None and _longest(term) > 1e-5:
                term = n @ term
                rest += term
                lengths.append(_longest(rest))
            return lengths

        sides = ((v, u, self.ml, self.n), (u, v, self.mlt, self.nt))
        parts = [(*side, slice(first, first + 16)) for side in sides for first in range(0, len(sigma), 16)]
        with ThreadPoolExecutor(2) as pool:
            histories = list(pool.map(lambda part: history(*part), parts))
        return [max(h[min(terms, len(h) - 1)] for h in histories) for terms in range(max(map(len, histories)))]


def _longest(block):
    return math.sqrt(np.einsum("ij,ij->j", block, block, dtype=np.float64).max())


def cold_peers(problem, dim, tol, terms):
    """Each peer's runs, loosest first. `terms` is the shortest series that can come within twice the tolerance."""

    def run(solver, terms, tol):
        operator = problem.operator(lambda x: problem.series(x, terms), lambda x: problem.series(x, terms, True))
        u, sigma, vt = svds(operator, dim, tol=tol, solver=solver, rng=0)
        return u, sigma, vt.T

    # SciPy squares `tol` before it hands it to either library.
    settings = [(terms, math.sqrt(tol)), (terms + 1, math.sqrt(tol / 10)), (terms + 2, tol)]
    return {name: [lambda s=s, n=name: run(n.lower(), *s) for s in settings] for name in ("ARPACK", "PROPACK")}


def warm_peers(problem, tol, start, sigma):
    """The same for the peers that start from the earlier graph's solution, on the same pair as hoped."""
    h, b = problem.pencil()

    def run_lobpcg(tol):
        with warnings.catch_warnings(action="ignore"):
            return problem.triplets_of(lobpcg(h, start.copy(), b, tol=tol * sigma[-1] ** 2, maxiter=100)[1])

    def run_primme(tol):
        import primme

        def done(theta, _vector, residual):
            return residual <= tol * theta

        options = {"M": b, "v0": start, "which": "LA", "convtest": done, "maxBlockSize": 8}
        return problem.triplets_of(np.ascontiguousarray(primme.eigsh(h, len(sigma), **options)[1]))

    runs = {"LOBPCG": run_lobpcg} | ({"PRIMME": run_primme} if importlib.util.find_spec("primme") else {})
    return {name: [lambda r=run, t=t: r(t) for t in (tol, tol / 3, tol / 10)] for name, run in runs.items()}


def time_peer(problem, runs, check, cap):
    """The seconds of the first run that `check` accepts, "over" if a run takes more than `cap` seconds, or "missed"."""
    for run in runs:
        began = time.perf_counter()
        problem.deadline, triplets = began + cap, None
        # The libraries report a failure, and an exception from the operator, in several ways.
        with contextlib.suppress(Exception), contextlib.redirect_stderr(None):
            triplets = run()
        seconds = time.perf_counter() - began
        if seconds > cap:
            return "over"
        if triplets is not None and check(*triplets):
            return seconds
    return "missed"
