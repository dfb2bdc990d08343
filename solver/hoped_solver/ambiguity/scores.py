"""FONDUE-NDA (Mel, Kang, Lijffijt and De Bie, Applied Sciences 2021) adapted to HOPE.

How much better would node i fit its neighbours if it were two nodes? Over a sample of them, take the affinities

    W = GGᵀ + 2 (E + H) + I/2.

Row j of G is the direction of s_j + t_j less i's own Katz contribution: the gradient of a cosine loss. E is 1 where two
neighbours are linked. H is the fourth root of the cosine between their own neighbour sets, less i, with each member
weighted by 1/degree. If a split gives W the block sums a11, a22 and a12, then

    gain = √a11 + √a22 − √(a11 + a22 + 2 a12),    score = gain · (1 − a12/√(a11 a22))³.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped_solver.ambiguity.groups import sample_codes, two_groups
from hoped_solver.arrays import Rows
from hoped_solver.embedding.result import Embedding
from hoped_solver.errors import InputError
from hoped_solver.graph.adjacency import Graph, checked_graph
from hoped_solver.graph.balance import balancing, packed, row_scales
from hoped_solver.graph.neighborhoods import NeighborhoodDiff, Neighborhoods, neighborhoods, shares
from hoped_solver.kernels.patterns import LOW_HALF
from hoped_solver.kernels.splitting import score_nodes
from hoped_solver.kernels.threads import in_parallel

# The rows take turns to be rescored, so that all have been by the time this share of the edges has changed.
SWEEP_WITHIN = 0.05
TURNS = 200
# New weights move the vectors too, and do not show in the pattern.
LEAST_TURNS = 2


@dataclass(frozen=True, eq=False)
class Ambiguity:
    """It never changes, and holds neither the matrix nor the embedding."""

    scores: NDArray[np.float32]
    """One for each row, read-only. Higher is more ambiguous; a node with fewer than two neighbours has 0."""
    rescored: int
    """How many of the scores were computed in this call."""
    _graph: Neighborhoods = field(repr=False)
    _sides: NDArray[np.int64] = field(repr=False)
    _cutoffs: NDArray[np.int64] = field(repr=False)
    _turn: int = field(repr=False)

    def split(self, row: int) -> tuple[Rows, Rows]:
        """All neighbours of node `row` in the two proposed groups, the larger first."""
        if not 0 <= row < len(self.scores):
            raise InputError(f"row {row} is not among the {len(self.scores)} rows")
        return two_groups(self._graph, row, int(self._sides[row]))


def ambiguity(
    adjacency: Any,
    embedding: Embedding,
    *,
    keys: ArrayLike | None = None,
    previous: Ambiguity | None = None,
    decay: Any = None,
) -> Ambiguity:
    """Score each node by how cleanly its neighbours fall into two unrelated groups.

    `embedding` is what `hope` gave for `adjacency` and `decay`. `keys` holds an integer for each row, such as a hash of
    the node's id. It picks the sample of a hub's neighbours, and a row whose key has changed since `previous` is
    another node. With `previous`, only the nodes whose sample changed are rescored, and the others in rotation.
    """
    weighted = checked_graph(adjacency, decay=decay)
    size = weighted.nodes
    if len(embedding.source) != size:
        raise InputError(f"the embedding has {len(embedding.source)} rows and the graph {size}: embed this graph first")
    graph = neighborhoods(weighted.matrix, keys, None if previous is None else previous._graph)
    changes = None if previous is None else graph.changes_since(previous._graph)
    if previous is None or changes is None:
        rows, turn = np.arange(size), 0
        scores, sides, cutoffs = np.empty(size, np.float32), np.empty(size, np.int64), np.empty(size, np.int64)
    else:
        rows, turn = _due(graph, changes, previous)
        appended = (0, size - len(previous.scores))
        scores = np.pad(previous.scores, appended)
        sides, cutoffs = np.pad(previous._sides, appended), np.pad(previous._cutoffs, appended)
    _score(rows, graph, weighted, embedding, (scores, sides, cutoffs))
    scores.flags.writeable = False
    return Ambiguity(scores, len(rows), graph, sides, cutoffs, turn)


def _due(graph: Neighborhoods, changes: NeighborhoodDiff, previous: Ambiguity) -> tuple[NDArray[np.int64], int]:
    """The rows to score, and the turn that the next call starts from."""
    due = np.zeros(len(graph), np.bool_)
    known = len(previous.scores)
    due[known:] = True
    for links, ties in ((changes.added, graph.ties), (changes.removed, previous._graph.ties)):
        old_links = links[links >> 32 < known]
        rows, neighbors = old_links >> 32, old_links & LOW_HALF
        due[rows[sample_codes(ties, neighbors) <= previous._cutoffs[rows]]] = True
    due[graph.closed.entries(changes.reused) & LOW_HALF] = True
    changed_share = changes.edges / max(len(graph.directed.members), 1)
    turns = min(max(math.ceil(TURNS * changed_share / SWEEP_WITHIN), LEAST_TURNS), TURNS)
    for turn in range(previous._turn, previous._turn + turns):
        due[turn % TURNS :: TURNS] = True
    return np.flatnonzero(due), (previous._turn + turns) % TURNS


def _score(
    rows: NDArray[np.int64], graph: Neighborhoods, weighted: Graph, embedding: Embedding, results: tuple[Any, Any, Any]
) -> None:
    source, target = _read_only(embedding.source), _read_only(embedding.target)
    # Only the two kinds of Katz have a known contribution of each node to its neighbours.
    beta, totals = embedding.proximity.first_step(weighted, embedding.beta), embedding.totals
    # An update reads few entries of the balanced matrix, so each is made from the totals when it is needed.
    scales = np.ones((len(source), 2)) if totals is None else row_scales(totals)
    nodes = np.zeros((0, 3)) if totals is None else balancing(totals)
    starts, targets, values, decay = packed(weighted.matrix, weighted.decay)
    c_inverse = np.ascontiguousarray(embedding.inverse_gram(), np.float32)
    rarity = 1 / np.maximum(np.diff(graph.closed.starts) - 1, 1).astype(np.float32)
    links = graph.closed.starts, graph.closed.members, graph.ties, rarity
    edges = starts, targets.astype(np.int32, copy=False).view(np.uint32)
    vectors = source, target, _read_only(scales), c_inverse
    weights: tuple[Any, Any, Any, float] = _read_only(values), decay, nodes, beta
    in_parallel(lambda part: score_nodes(part, *links, *edges, *weights, *vectors, *results), shares(rows, 64))


def _read_only(array: NDArray[Any]) -> NDArray[np.float32]:
    """One array type for the kernel, which would otherwise be compiled again for each."""
    view = np.ascontiguousarray(array, np.float32).view()
    view.flags.writeable = False
    return view
