"""Hiding edges of the public graphs, and the recall at which scores find them again."""

import numpy as np
import scipy.sparse as sp

from tests.support import graphs
from tests.support.needs import data_file

UNDIRECTED = {"facebook", "condmat"}


def split(name, seed=0):
    """The seen and the hidden edges: a random fifth, or for Gowalla the published split."""
    if name == "gowalla":
        parts = [sp.coo_array(sp.load_npz(data_file(f"gowalla_{part}.npz"))) for part in ("train", "test")]
        users, places = parts[0].shape
        return [graphs.adjacency(np.column_stack((part.row, part.col + users)), users + places) for part in parts]
    pairs, both_ways = graphs.edges(name), name in UNDIRECTED
    nodes, pairs = pairs.max() + 1, pairs[pairs[:, 0] != pairs[:, 1]]
    pairs = np.unique(np.sort(pairs) if both_ways else pairs, axis=0)
    hidden = np.random.default_rng(seed).random(len(pairs)) < 0.2
    parts = pairs[~hidden], pairs[hidden]
    return [graphs.adjacency(np.vstack((part, part[:, ::-1])) if both_ways else part, nodes) for part in parts]


def sources_of(hidden, most=None):
    return np.random.default_rng(0).permutation(np.flatnonzero(np.diff(hidden.indptr)))[:most]


def top_targets(source, target, seen, sources, k):
    """Each source's k best targets but itself and those that it has. A zero source gets the most popular ones."""
    popularity = np.bincount(seen.indices, minlength=seen.shape[0])
    candidates = np.flatnonzero(target.any(axis=1) | (popularity > 0))
    known, targets = (seen + sp.eye_array(seen.shape[0]))[:, candidates], target[candidates].T.astype(np.float32)
    tops = []
    for rows in np.array_split(sources, len(sources) // 256 + 1):
        scores = source[rows].astype(np.float32) @ targets
        scores[~source[rows].any(axis=1)] = popularity[candidates]
        scores[known[rows].nonzero()] = -np.inf
        tops.append(candidates[np.argpartition(scores, -k)[:, -k:]])
    return np.vstack(tops)


def recall(source, target, seen, hidden, sources, k=20):
    """The mean share of a source's hidden edges that lie in its top k."""
    top = top_targets(source, target, seen, sources, k)
    hits = hidden[sources.repeat(k), top.ravel()].reshape(-1, k).sum(axis=1)
    return float((hits / np.diff(hidden.indptr)[sources]).mean())
