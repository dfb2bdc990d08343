"""How much of the proximity matrix an embedding leaves out."""

import math
from typing import Any

import numpy as np

from hoped_solver.blocks import PANEL, Block, padded
from hoped_solver.embedding import Embedding
from hoped_solver.errors import InputError
from hoped_solver.graph import checked_graph
from hoped_solver.local import LocalSpace
from hoped_solver.pairs import Pair, pair_for
from hoped_solver.precision import SINGLE_PRECISION_SPREAD, one_blas_thread

EXACT_NODES = 1024
MOST_TERMS = 20_000


def approximation_error(adjacency: Any, embedding: Embedding) -> float:
    """‖S − source targetᵀ‖_F / ‖S‖_F for the graph that `embedding` was solved on, and 0 if S is zero.

    It is exact up to 1,024 nodes. Above that, the numerator is estimated from 16 columns of random signs. They are the
    same at each call, so the trend over a changing graph is smooth.
    """
    if (shape := np.shape(adjacency)) != (len(embedding.source),) * 2:
        raise InputError(f"the matrix has shape {shape}, but the embedding has {len(embedding.source)} nodes")
    graph = checked_graph(adjacency, embedding.active)
    sigma = embedding.singular_values
    if not sigma[0]:
        return 0.0
    exact = graph.nodes <= EXACT_NODES
    single = not exact and sigma[0] < SINGLE_PRECISION_SPREAD * sigma[-1] and 1e-12 < sigma[0] < 1e12
    with one_blas_thread():
        space = LocalSpace(graph.nodes, np.float32 if single else np.float64)
        pair = pair_for(embedding.proximity, embedding.beta, graph, space)
        probes = space.put(np.eye(graph.nodes, padded(graph.nodes))) if exact else space.signs(PANEL, seed=0)
        probes = space.compute(probes, against=[space.put(embedding.target)])
        # In units of σ₁, so that no square leaves the range of float32.
        whole = _times_proximity(pair, probes, pair.scale / sigma[0], 1e-7 if exact else 1e-4)
        rest = space.compute(whole - space.put(embedding.source) @ (probes.gram / sigma[0]), over=whole)
    tail = float(rest.squares.sum() if exact else rest.squares.mean())
    return math.sqrt(tail / (tail + float(((sigma / sigma[0]) ** 2).sum())))


def _times_proximity(pair: Pair, block: Block, factor: float, accuracy: float) -> Block:
    """factor Mg⁻¹ Ml block, by the series of Mg⁻¹."""
    compute = pair.space.compute
    term = compute(pair.ml(block) * factor)
    total = compute(term)
    for _ in range(MOST_TERMS):
        term = compute(pair.n(term))
        if not term.squares.sum() > accuracy**2 * total.squares.sum():
            break
        total = compute(total + term, over=total)
    return total
