"""Scores of pairs, and the quality of the rankings that they give."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped.evaluate.splits import findable
from hoped_solver.arrays import Flags, Floats, Rows

Scores = NDArray[np.float32]
Scorer = Callable[[Rows], Scores]  # a new array with each given source's score for every target
Hits = NDArray[np.bool_]

_SCORES_AT_ONCE = 2**25
_GROUP = 32


def inner_products(source: Scores, target: Scores, targets: Flags | None) -> Scorer:
    """A node that is not among `targets` scores 0, and so is never proposed."""
    proposed = target if targets is None else target * targets[:, None]
    return lambda rows: source[rows] @ proposed.T


def baselines(adjacency: sp.csr_array, targets: Flags | None = None) -> dict[str, Scorer]:
    """In-degree, and the exact A A and A D A, on the edges without their weights.

    No path of two edges joins two kinds, so there the last two are A Aᵀ A and A D Aᵀ D A, on the edges to `targets`.
    """
    edges = findable(adjacency, targets)
    in_degree = np.asarray(edges.sum(axis=0), np.float32)
    rarity = sp.diags_array(1 / np.maximum(in_degree + edges.sum(axis=1), 1), dtype=np.float32)

    def paths(onward: sp.csr_array, back: sp.csr_array | None) -> Scorer:
        if back is None:
            return lambda rows: (edges[rows] @ onward).toarray()
        # After two steps most sources are reached, so the third is quicker on a dense block.
        return lambda rows: np.ascontiguousarray((edges[rows] @ back).toarray() @ onward)

    back = None if targets is None else sp.csr_array(edges.T)
    return {
        "popularity": lambda rows: np.tile(in_degree, (len(rows), 1)),
        "common-neighbors": paths(edges, back),
        "adamic-adar": paths(rarity @ edges, None if back is None else rarity @ back),
    }


def pair_precision(
    scorer: Scorer, sources: Rows, truth: sp.csr_array, known: sp.csr_array | None, ks: Sequence[int]
) -> dict[int, float]:
    """The share of true edges among the k best of all pairs that start at `sources` and are not `known`."""
    best_scores, best_hits = np.zeros(0, np.float32), np.zeros(0, bool)
    for rows, scores in scored(scorer, sources, truth.shape[1], known):
        top = _top(scores.ravel(), max(ks))
        hits = _holds(truth, rows[top // scores.shape[1]], top % scores.shape[1])
        best_scores, best_hits = np.append(best_scores, scores.ravel()[top]), np.append(best_hits, hits)
        kept = _top(best_scores, max(ks))
        best_scores, best_hits = best_scores[kept], best_hits[kept]
    return {k: float(best_hits[:k].sum() / k) for k in ks}


def recommended_hits(scorer: Scorer, sources: Rows, truth: sp.csr_array, known: sp.csr_array, k: int) -> Hits:
    """For each source, which of its k best targets that are not `known` are true."""
    hits = np.zeros((len(sources), k), bool)
    each = (
        pair
        for rows, scores in scored(scorer, sources, truth.shape[1], known)
        for pair in zip(rows, scores, strict=True)
    )
    for place, (source, scores) in enumerate(each):
        top = _top(scores, k)
        hits[place, : len(top)] = np.isin(top, truth.indices[truth.indptr[source] : truth.indptr[source + 1]])
    return hits


def average_precisions(hits: Hits, k: int) -> Floats:
    """As in the HOPE paper, a source's precisions at its hits are divided by its hits in the top k; 0 without one."""
    hits = hits[:, :k]
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    averages: Floats = (precisions * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1)
    return averages


def mean_average_precision(hits: Hits, k: int) -> float:
    return mean(average_precisions(hits, k))


def mean(figures: Floats) -> float:
    """0 of none."""
    return float(figures.sum() / max(len(figures), 1))


def scored(scorer: Scorer, sources: Rows, nodes: int, known: sp.csr_array | None) -> Iterator[tuple[Rows, Scores]]:
    step = max(1, _SCORES_AT_ONCE // nodes)
    for start in range(0, len(sources), step):
        rows = sources[start : start + step]
        scores = scorer(rows)
        scores[np.arange(len(rows)), rows] = 0
        if known is not None:
            edges = known[rows].tocoo()
            scores[edges.row, edges.col] = 0
        yield rows, scores


def _top(scores: Scores, k: int) -> Rows:
    """The indices of the k largest positive scores, best first, and the earlier of two equal ones first."""
    floor = 0.0
    if (groups := len(scores) // _GROUP) > k:
        # k groups have a score this large, so nothing smaller is needed. Finding it takes one vectorised pass.
        floor = np.partition(scores[: groups * _GROUP].reshape(_GROUP, groups).max(axis=0), -k)[-k]
    indices = np.flatnonzero(scores >= floor if floor > 0 else scores > 0)
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def _holds(matrix: sp.csr_array, sources: Rows, targets: Rows) -> Hits:
    return np.asarray(matrix[sources, targets]) != 0 if len(sources) else np.zeros(0, bool)
