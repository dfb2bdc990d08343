"""Balanced Katz from its definition in docs/vectors.md, with dense matrices and none of the project's code."""

import numpy as np


def balanced_katz(weights, decay=1.0):
    """S, and the row scales of the sources and the targets. `weights` are as given, before their decay."""
    counts = (weights != 0) * decay
    returned = np.minimum(counts, counts.T).sum(axis=1) - counts.diagonal()
    replies = (2 * returned / (counts.sum(axis=1) + 1) * np.maximum(counts - counts.T, 0).T).astype(float)
    roots = np.sign(weights) * np.abs(weights) ** 0.25
    b, counts = roots * counts + roots.T * replies, counts + replies
    n, m = counts.sum(axis=1), counts.sum(axis=0)
    out, into = (np.abs(b).sum(axis) / np.maximum(size, 1e-300) * (size + 20) for axis, size in ((1, n), (0, m)))
    half = 0.5 * b / np.sqrt(np.where(out > 0, out, 1))[:, None] / np.sqrt(np.where(into > 0, into, 1))
    return np.linalg.solve(np.eye(len(b)) - half, half), np.sqrt(n + 20), np.sqrt(m + 20)


def gains(values, dim):
    """From all singular values."""
    values = np.concatenate((values, np.zeros(dim + 1)))[: dim + 1]
    cut, sigma = values[-min(1 + dim // 20, 4) :].mean(), values[:dim]
    taper = 1 - np.minimum(cut / np.maximum(sigma, 1e-300), 1) ** (6 * max(1, dim / 64))
    return np.maximum(sigma**3 / (sigma**3 + 0.18**3) * taper, sigma / 1000)


def balanced_scores(weights, dim, decay=1.0):
    s, source_scales, target_scales = balanced_katz(weights, decay)
    u, values, vt = np.linalg.svd(s)
    kept = min(dim, len(values))
    return source_scales[:, None] * (u[:, :kept] * gains(values, dim)[:kept] @ vt[:kept]) * target_scales
