"""Divides a graph into the edges that a method sees and those that it must find.

In a graph of two kinds, `targets` marks the nodes of the target's kind, and only edges to them are to be found.
Otherwise it is None.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hoped.graph import Graph, GraphRules
from hoped.ingest.columns import rows_of
from hoped.model.events import ADD, EventBatch
from hoped_solver.arrays import Flags, Floats, Rows

HIDDEN_SHARE = 0.2
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.3  # that a split by time may hide, where tied times keep it from the usual share
SOURCES = 1000


class Shuffled(NamedTuple):
    """A graph with its nodes in random order, so that the order of the file breaks no ties between scores."""

    weights: sp.csr_array
    decay: sp.csr_array | None
    targets: Flags | None
    place: Rows  # of each of the graph's rows, or -1


@dataclass(frozen=True)
class Split:
    seen: sp.csr_array
    hidden: sp.csr_array  # 1 for each edge to be found
    targets: Flags | None


@dataclass(frozen=True)
class TimeSplit(Split):
    time: float
    unscored: int
    share: float
    decay: sp.csr_array | None  # of the seen edges
    arrivals: Rows  # every edge, seen or hidden, in the order of its first appearance; -1 for a node that is not seen
    arrival_times: Floats


def whole_graph(
    batches: Sequence[EventBatch], rules: GraphRules, rng: np.random.Generator, target_kind: str | None = None
) -> Shuffled:
    return _shuffled(Graph(rules), batches, rng, target_kind)


def findable(adjacency: sp.csr_array, targets: Flags | None = None) -> sp.csr_array:
    """1 for each edge that is worth proposing: no loop, of positive weight, and to one of `targets`."""
    edges = adjacency.tocoo()
    good = (edges.data > 0) & (edges.row != edges.col) & (True if targets is None else targets[edges.col])
    return _pattern(edges.row[good], edges.col[good], adjacency.shape[0])


def sample_sources(edges: sp.csr_array, rng: np.random.Generator, least_degree: int = 1) -> Rows:
    able = np.flatnonzero(np.diff(edges.indptr) >= least_degree)
    return rng.permutation(able)[:SOURCES]


def hide_edges(
    adjacency: sp.csr_array, undirected: bool, rng: np.random.Generator, targets: Flags | None = None
) -> Split:
    """Hide a random share of all edges."""
    pairs = np.column_stack(findable(adjacency).nonzero()).astype(np.int64)
    if undirected:
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    chosen = rng.choice(len(pairs), round(HIDDEN_SHARE * len(pairs)), replace=False)
    return _hiding(adjacency, pairs[chosen], undirected, targets)


def hide_out_edges(
    adjacency: sp.csr_array, undirected: bool, rng: np.random.Generator, targets: Flags | None = None
) -> tuple[Split, Rows]:
    """Hide a random share, and at least one, of the out-edges of some sampled nodes. Also returns those nodes."""
    edges = findable(adjacency, targets)
    sources = sample_sources(edges, rng, least_degree=2)
    pairs = []
    for source in sources:
        own = rng.permutation(edges.indices[edges.indptr[source] : edges.indptr[source + 1]])
        pairs += [(source, target) for target in own[: max(1, round(HIDDEN_SHARE * len(own)))]]
    return _hiding(adjacency, np.array(pairs, np.int64).reshape(-1, 2), undirected, targets), sources


def hide_latest(
    batches: Sequence[EventBatch], rules: GraphRules, rng: np.random.Generator, target_kind: str | None = None
) -> TimeSplit | str:
    """The graph as it stood before the newest share of its edges first appeared, or why the times cannot divide it."""
    times, op, weights = (np.concatenate([getattr(b, part) for b in batches]) for part in ("time", "op", "weight"))
    timeless = np.isnan(times[op == ADD])
    if timeless.all():
        return "no edge has a time"
    if timeless.any():
        return f"the time is missing in {timeless.sum():,} of {len(timeless):,} edges"
    # A delete or an erase without a time happens with the event before it.
    times = times[np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))]
    graph = Graph(rules)
    pairs = np.vstack([np.column_stack((graph.rows_for(b.source), graph.rows_for(b.target))) for b in batches])
    adds = np.flatnonzero((op == ADD) & (weights > 0) & (pairs[:, 0] != pairs[:, 1]))
    adds = adds[np.argsort(times[adds], kind="stable")]
    ends = (np.sort(pairs[adds]) if rules.undirected else pairs[adds]).astype(np.int64)
    firsts = adds[np.sort(np.unique(ends[:, 0] * graph.rows + ends[:, 1], return_index=True)[1])]
    arrivals = times[firsts]
    usual = arrivals[int((1 - HIDDEN_SHARE) * len(firsts))]
    # Edges of one time stay together: all hidden, or else all seen.
    share, rest = float((arrivals >= usual).mean()), float((arrivals > usual).mean())
    if share <= _MOST_SHARE:
        cut = usual
    elif rest >= _LEAST_SHARE:
        cut, share = arrivals[arrivals > usual][0], rest
    else:
        return f"so many edges share a time that a split by time would hide {share:.0%} or {rest:.0%} of them"
    early = np.split(times < cut, np.cumsum([len(batch) for batch in batches[:-1]], dtype=np.int64))
    before = [rows_of(batch, keep) for batch, keep in zip(batches, early, strict=True)]
    seen, decay, targets, row = _shuffled(graph, before, rng, target_kind)
    later = row[pairs[firsts[arrivals >= cut]]]
    scored = (later >= 0).all(axis=1)
    hidden = _hiding(seen, later[scored], rules.undirected, targets).hidden
    return TimeSplit(
        seen, hidden, targets, float(cut), int((~scored).sum()), share, decay, row[pairs[firsts]], arrivals
    )


def _shuffled(
    graph: Graph, batches: Sequence[EventBatch], rng: np.random.Generator, target_kind: str | None
) -> Shuffled:
    for batch in batches:
        graph.apply(batch)
    graph.expire()
    snapshot = graph.snapshot()
    order = rng.permutation(np.flatnonzero(snapshot.active))
    place = np.full(len(snapshot.active), -1)
    place[order] = np.arange(len(order))

    def placed(matrix: sp.csr_array) -> sp.csr_array:
        edges = matrix.tocoo()
        return sp.csr_array((edges.data, (place[edges.row], place[edges.col])), shape=(len(order),) * 2)

    targets = graph.ids.kinds.have(target_kind, order) if target_kind else None
    return Shuffled(
        placed(snapshot.adjacency), None if snapshot.decay is None else placed(snapshot.decay), targets, place
    )


def _hiding(adjacency: sp.csr_array, pairs: Rows, undirected: bool, targets: Flags | None) -> Split:
    if undirected:
        pairs = np.vstack([pairs, pairs[:, ::-1]])
    hidden = _pattern(pairs[:, 0], pairs[:, 1], adjacency.shape[0])
    return Split(sp.csr_array(adjacency - adjacency.multiply(hidden)), findable(hidden, targets), targets)


def _pattern(sources: NDArray[np.integer], targets: NDArray[np.integer], nodes: int) -> sp.csr_array:
    matrix = sp.csr_array((np.ones(len(sources), np.float32), (sources, targets)), shape=(nodes, nodes))
    matrix.data[:] = 1
    return matrix
