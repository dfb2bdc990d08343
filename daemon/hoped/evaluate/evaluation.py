"""The three experiments of the HOPE paper, on one file of edges, and a comparison with other settings."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from hoped.engine.refresh import refuse_zero
from hoped.errors import HopedError
from hoped.evaluate import splits
from hoped.evaluate.comparison import compare
from hoped.evaluate.ranking import (
    Scorer,
    baselines,
    inner_products,
    mean_average_precision,
    pair_precision,
    recommended_hits,
)
from hoped.evaluate.report import Dimension, PairRanking, Recommendation, Report
from hoped.evaluate.splits import Split
from hoped.files.reading import read_edges
from hoped.graph import GraphRules
from hoped.progress import Update
from hoped.settings import Settings
from hoped_solver import Embedding, InputError, Proximity, approximation_error, hope
from hoped_solver.arrays import Flags, Rows

PAIR_KS = (10, 100, 1000, 10_000)
RECOMMENDATION_KS = (10, 50, 100)
_FEWEST_EDGES = 10


def evaluate(path: Path, settings: Settings, *, seed: int = 0, update: Update | None = None) -> Report:
    """Reconstruction, link prediction and recommendation, and their quality under other settings."""
    try:
        return _evaluate(path, settings, seed, update or (lambda text=None, fraction=None: None))
    except InputError as error:
        raise HopedError(str(error)) from None


def _evaluate(path: Path, settings: Settings, seed: int, update: Update) -> Report:
    rng, rules = np.random.default_rng(seed), GraphRules.of(settings)
    batches = list(read_edges(path, settings, lambda fraction: update(f"Reading {path}", fraction)))
    update("Building the graph", 0.0)
    target_kind = kinds.target if (kinds := settings.kinds) and kinds.source != kinds.target else None
    whole, decay, targets, _ = splits.whole_graph(batches, rules, rng, target_kind)
    edges = splits.findable(whole, targets)
    if edges.nnz < _FEWEST_EDGES:
        raise HopedError(
            f"{path} gives {edges.nnz} edges of positive weight between two nodes; evaluation needs {_FEWEST_EDGES}"
        )
    latest = splits.hide_latest(batches, rules, rng, target_kind)
    by_time, why_random = (None, latest) if isinstance(latest, str) else (latest, None)
    del batches
    if by_time and not by_time.hidden.nnz:
        raise HopedError(
            f"none of the newest edges in {path} joins two older nodes, so there is nothing to predict; "
            'for a random split, leave the times unread: skip their column in --columns, or set fields.time = ""'
        )
    widest = min(2 * settings.dim, max(settings.dim, 1024))
    dims = sorted({settings.dim, widest, *(2**power for power in range(3, 11) if 2**power < widest)})
    converged = []

    proximity = settings.chosen_proximity()

    def embed(adjacency: sp.csr_array, proximity: Proximity, dim: int) -> Embedding:
        left = by_time.decay if by_time and adjacency is by_time.seen else decay
        embedding = hope(adjacency, dim, proximity=proximity, tol=settings.tol, decay=left, cluster=settings.cluster)
        converged.append(embedding.converged)
        return embedding

    def methods(adjacency: sp.csr_array, among: Flags | None, embedding: Embedding) -> dict[str, Scorer]:
        return {"hope": inner_products(*embedding.leading(settings.dim), among)} | baselines(adjacency, among)

    update("Reconstruction", 0.1)
    refuse_zero(embedding := embed(whole, proximity, widest), settings.proximity)
    beta, errors = embedding.beta, _errors(approximation_error(whole, embedding, decay=decay), embedding, dims)
    reconstruction = _rank_pairs(methods(whole, targets, embedding), splits.sample_sources(edges, rng), edges, None)

    update("Link prediction", 0.3)
    split: Split = by_time or splits.hide_edges(whole, rules.undirected, rng, targets)
    link_share = split.hidden.nnz / edges.nnz
    embedding = embed(split.seen, proximity, widest if by_time else settings.dim)
    sources = splits.sample_sources(splits.findable(split.seen, split.targets), rng)
    link_prediction = _rank_pairs(methods(split.seen, split.targets, embedding), sources, split.hidden, split.seen)

    update("Recommendation", 0.45)
    if by_time:
        sources = splits.sample_sources(split.hidden, rng)
    else:
        split, sources = splits.hide_out_edges(whole, rules.undirected, rng, targets)
        embedding = embed(split.seen, proximity, widest)
    recommendation = _recommend(methods(split.seen, split.targets, embedding), sources, split)

    compared = compare(settings, (split, sources), embedding, dims, partial(embed, split.seen), update)
    dimensions = [
        Dimension(dim, *error, found) for dim, error, found in zip(dims, errors, compared.map_by_dim, strict=True)
    ]
    return Report(
        nodes=whole.shape[0],
        edges=whole.nnz,
        target_type=target_kind,
        dim=settings.dim,
        proximity=settings.proximity,
        beta=beta,
        seed=seed,
        converged=all(converged),
        split="time" if by_time else "random",
        split_reason=why_random,
        hidden_share=by_time.share if by_time else link_share,
        split_time=by_time.time if by_time else None,
        unscored_edges=by_time.unscored if by_time else 0,
        reconstruction=reconstruction,
        link_prediction=link_prediction,
        recommendation=recommendation,
        dimensions=dimensions,
        proximities=compared.proximities,
        trends=compared.trends,
        advice=compared.advice,
    )


def _errors(error: float, embedding: Embedding, dims: list[int]) -> list[tuple[float, float]]:
    """‖S − U Σ Vᵀ‖ at each dimension, over ‖S‖ and over the number of nodes. Each dropped σ adds σ² to its square."""
    squares = embedding.singular_values.astype(np.float64) ** 2
    total = squares.sum() / (1 - error**2)
    left = [error**2 * total + squares[dim:].sum() for dim in dims]
    return [(float(np.sqrt(square / total)), float(np.sqrt(square) / len(embedding.source))) for square in left]


def _rank_pairs(
    methods: dict[str, Scorer], sources: Rows, truth: sp.csr_array, known: sp.csr_array | None
) -> PairRanking:
    relevant = truth[sources].nnz
    ks = [k for k in PAIR_KS if k <= relevant] or [max(relevant, 1)]
    precision = {name: pair_precision(scorer, sources, truth, known, ks) for name, scorer in methods.items()}
    return PairRanking(len(sources), relevant, precision)


def _recommend(methods: dict[str, Scorer], sources: Rows, split: Split) -> Recommendation:
    relevant = np.diff(split.hidden.indptr)[sources]
    result = Recommendation(len(sources), int(relevant.sum()), {}, {})
    for name, scorer in methods.items():
        hits = recommended_hits(scorer, sources, split.hidden, split.seen, max(RECOMMENDATION_KS))
        result.map[name] = {k: mean_average_precision(hits, k) for k in RECOMMENDATION_KS}
        result.recall[name] = {
            k: float((hits[:, :k].sum(axis=1) / relevant).sum() / max(len(sources), 1)) for k in RECOMMENDATION_KS
        }
    return result
