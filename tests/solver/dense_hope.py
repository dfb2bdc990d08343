"""HOPE from its definitions, with dense matrices: the truth that the solver is held to."""

import numpy as np
import scipy.sparse as sp

from hoped_solver import AdamicAdar, BalancedKatz, CommonNeighbors, Katz, RootedPageRank, approximation_error
from tests.support.balanced import balanced_katz, gains

PROXIMITIES = [Katz(), RootedPageRank(), CommonNeighbors(), AdamicAdar(), BalancedKatz()]


def proximity_matrix(adjacency, proximity, active=None):
    a = adjacency.toarray().astype(float)
    eye = np.eye(len(a))
    if isinstance(proximity, BalancedKatz):
        return balanced_katz(a)[0]
    if isinstance(proximity, Katz):
        beta = proximity.beta or (0.5 / np.linalg.norm(a, 2) if a.any() else 0)
        return np.linalg.solve(eye - beta * a, beta * a)
    if isinstance(proximity, RootedPageRank):
        out = a.sum(axis=1, keepdims=True)
        restart = (1 - proximity.alpha) * (eye if active is None else np.diag(active))
        return np.linalg.solve(eye - proximity.alpha * a / np.where(out > 0, out, 1), restart)
    total = a.sum(axis=0) + a.sum(axis=1) if isinstance(proximity, AdamicAdar) else np.ones(len(a))
    return a / np.where(total > 0, total, 1) @ a


def assert_is_hope(embedding, adjacency, tol=1e-3, active=None):
    """The embedding has the dense SVD's singular values and error, and the residuals that it claims."""
    s = proximity_matrix(adjacency, embedding.proximity, active)
    dim, sigma = len(embedding.singular_values), embedding.singular_values
    exact = np.concatenate([np.linalg.svd(s, compute_uv=False), np.zeros(dim + 1)])
    assert embedding.converged, embedding
    assert (np.diff(sigma) <= 0).all()
    for side in (embedding.source, embedding.target):
        assert (side.shape, side.dtype, side.flags.c_contiguous) == ((len(s), dim), np.float32, True)
    zero = np.where(exact[:dim] < 2e-6 * exact[0], 2e-6 * exact[0], 0)
    assert (abs(sigma - exact[:dim]) <= tol * exact[:dim] + zero).all(), (sigma, exact[:dim])
    source, target = embedding.source.astype(float), embedding.target.astype(float)
    if isinstance(embedding.proximity, BalancedKatz):
        assert abs(embedding.following - exact[dim]) <= tol * exact[dim] + 2e-6 * exact[0]
        own = gains(np.append(sigma, embedding.following), dim)
        untaper = embedding.rotation.T * np.sqrt(sigma / np.maximum(own, 1e-300)) @ embedding.rotation
        _, source_scales, target_scales = balanced_katz(adjacency.toarray().astype(float))
        source, target = source @ untaper / source_scales[:, None], target @ untaper / target_scales[:, None]
    size = np.linalg.norm(s) or 1
    best, error = np.linalg.norm(exact[dim:]) / size, np.linalg.norm(s - source @ target.T) / size
    assert error <= best * (1 + tol) + tol * exact[dim - 1] / size + 1e-5
    assert abs(approximation_error(adjacency, embedding) - error) <= 1e-3
    # float32 vectors cannot show a residual below their own rounding.
    shown = sigma > 1e-3 * sigma[0]
    u, v = ((side @ embedding.rotation.T)[:, shown] / np.sqrt(sigma[shown]) for side in (source, target))
    for difference in (s @ v - u * sigma[shown], s.T @ u - v * sigma[shown]):
        assert (np.linalg.norm(difference, axis=0) <= 1.05 * tol * sigma[shown] + 3e-7 * sigma[0]).all()


def random_graph(nodes, degree=5, seed=0):
    """A graph with a few hubs."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(nodes, size=nodes * degree)
    targets = (nodes * rng.random(nodes * degree) ** 2).astype(int)
    matrix = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(nodes, nodes))
    matrix.data[:] = 1
    return matrix


def clique(nodes):
    return sp.csr_array(1 - np.eye(nodes))


def apart(*graphs):
    return sp.block_diag(graphs, format="csr")
