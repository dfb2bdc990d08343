"""How much of the proximity matrix an embedding leaves out."""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lgmres

from hoped_solver.arrays import Array, divide
from hoped_solver.embedding.result import Embedding
from hoped_solver.errors import InputError
from hoped_solver.graph.adjacency import Graph, checked_graph
from hoped_solver.proximity.frame import SOURCE, TARGET, Frame
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import PANEL, Block, padded
from hoped_solver.spaces.local import LocalSpace
from hoped_solver.spaces.precision import SINGLE_PRECISION_SPREAD, checked_float64, one_blas_thread

EXACT_NODES = 1024
STANDARD_ERROR = 0.004
MOST_PANELS = math.ceil(2 / 27 / STANDARD_ERROR**2 / PANEL)
"""Enough for any graph: one probe's variance is at most 2 tail², which is at most 2/27 in the error."""
SERIES_TERMS = 100
KRYLOV_RESTARTS = 100


def approximation_error(adjacency: Any, embedding: Embedding, *, decay: Any = None) -> float:
    """‖S − source targetᵀ‖_F / ‖S‖_F for the graph that `embedding` was solved on, and 0 if S is zero.

    Under `BalancedKatz` it is the error of U Σ Vᵀ, before the row scales and the taper.
    It is exact up to 1,024 nodes. Above that it is estimated from columns of random signs, to a standard error of about
    0.004. They are the same at each call, so the trend over a changing graph is smooth.
    It is NaN where Mg⁻¹ cannot be applied accurately enough, as on a long cycle with a β or an α near its limit.
    """
    shape = np.shape(adjacency.matrix if isinstance(adjacency, Graph) else adjacency)
    if shape != (len(embedding.source),) * 2:
        raise InputError(f"the matrix has shape {shape}, but the embedding has {len(embedding.source)} nodes")
    graph = checked_graph(adjacency, embedding.active, decay)
    sigma = embedding.singular_values
    if not sigma[0]:
        return 0.0
    exact = graph.nodes <= EXACT_NODES
    single = sigma[0] < SINGLE_PRECISION_SPREAD * sigma[-1] and 1e-12 < sigma[0] < (30 if embedding.beta else 1e12)
    with one_blas_thread():
        frame = embedding.proximity.frame(graph)
        space = LocalSpace(frame.rows, np.float64 if exact else np.float32 if single else checked_float64())
        pair = embedding.proximity.pair(graph, space, embedding.beta)
        kept = float(((sigma / sigma[0]) ** 2).sum())
        if exact:
            identity = space.put(np.eye(space.nodes, padded(space.nodes)))
            tail = float(_left_out(pair, frame, embedding, identity, exact).sum())
        else:
            tail = _estimated_tail(pair, frame, embedding, kept)
    return math.sqrt(tail / (tail + kept))


def _estimated_tail(pair: Pair, frame: Frame, embedding: Embedding, kept: float) -> float:
    """One panel of probes is enough unless a few directions make up most of what is left out."""
    samples = np.zeros(0)
    for seed in range(MOST_PANELS):
        samples = np.append(samples, _left_out(pair, frame, embedding, pair.space.signs(PANEL, seed), exact=False))
        tail, spread = samples.mean(), samples.std(ddof=1) / math.sqrt(len(samples))
        if not math.isfinite(tail):
            return math.nan
        if math.sqrt((tail + spread) / (tail + spread + kept)) - math.sqrt(tail / (tail + kept)) <= STANDARD_ERROR:
            break
    return float(tail)


def _left_out(pair: Pair, frame: Frame, embedding: Embedding, probes: Block, exact: bool) -> Array:
    """‖(S − U Σ Vᵀ) z‖² for each probe z, in units of σ₁² so that it stays in the range of float32."""
    space, top, turn = pair.space, embedding.singular_values[0], embedding.rotation
    source, target = frame.put(space, SOURCE, embedding.source), frame.put(space, TARGET, embedding.target)
    along = space.compute(frame.scaled(space, TARGET, probes, -1), against=[target]).gram
    along = turn.T * divide(embedding.singular_values, embedding.gains) @ turn @ along
    start = space.compute(pair.ml(probes) * (pair.scale / top))
    whole = _solved_densely(pair, start) if exact else _solved(pair, start, 2e-4 / pair.inverse_norm(top / pair.scale))
    if whole is None:
        return np.full(probes.width, np.nan)
    return space.compute(whole - space.compute(frame.scaled(space, SOURCE, source @ (along / top), -1))).squares


def _solved_densely(pair: Pair, block: Block) -> Block:
    """Mg⁻¹ block, on a small graph."""
    space = pair.space
    identity = space.put(np.eye(space.nodes, block.width))
    mg = space.compute(identity - pair.n(identity))
    return space.put(np.linalg.solve(mg.data.array[:, : space.nodes], block.data.array))


def _solved(pair: Pair, block: Block, accuracy: float) -> Block | None:
    """Mg⁻¹ block, by its series or else by a Krylov method. None if both miss a relative residual of `accuracy`."""
    space, shape = pair.space, block.data.array.shape
    term, total = block, space.compute(block)
    for _ in range(SERIES_TERMS):
        term = space.compute(pair.n(term))
        if not term.squares.sum() > accuracy**2 * total.squares.sum():
            return total
        total = space.compute(total + term, over=total)

    def mg(flat: Array) -> Array:
        x = space.put(flat.reshape(shape))
        product = space.compute(x - pair.n(x))
        return np.array(product.data.array).ravel()

    operator = LinearOperator((math.prod(shape),) * 2, mg, dtype=space.dtype)
    rtol = max(accuracy, 100 * float(np.finfo(space.dtype).eps))
    given = block.data.array.ravel()
    flat, failed = lgmres(operator, given, total.data.array.ravel(), rtol=rtol, maxiter=KRYLOV_RESTARTS, inner_m=10)
    # Its test is relative to the block. The series' test, relative to the solution, is easier and is enough.
    if failed and not np.linalg.norm(given - mg(flat)) <= accuracy * np.linalg.norm(flat):
        return None
    return space.put(flat.reshape(shape))
