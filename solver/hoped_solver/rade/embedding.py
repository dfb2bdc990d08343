"""Rank Diffusion Embedding (de Fernando, Pedronette, de Sousa, Valem and Guilherme, VISAPP 2020).

Each node lists its L nearest nodes, itself first, and w_ij = 1 − log_L(position of j in i's list). A few nodes with
high affinity and little overlap become the representatives R, and a node's vector is its row of Wᵗ[:, R].
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hoped_solver.errors import InputError
from hoped_solver.graph.adjacency import checked_graph
from hoped_solver.graph.neighborhoods import Neighborhoods, checked_keys, neighborhoods, shares, tie_breakers
from hoped_solver.kernels.diffusion import take_roots
from hoped_solver.kernels.threads import in_parallel
from hoped_solver.rade.affinity import ROWS_PER_SHARE, Affinity
from hoped_solver.rade.forms import DEFAULT, PAPER, Form
from hoped_solver.rade.lists import NearestLists
from hoped_solver.rade.rankings import others_in, rank_by_distance
from hoped_solver.rade.slots import EMPTY, fill_slots

LARGEST_DIM = 4096
# Each column is divided by its sum to this power. Undamped, a few popular representatives fill every vector.
DAMPING = 2 / 3


@dataclass(frozen=True, eq=False)
class Rade:
    vectors: NDArray[np.float32]
    """nodes × dim, read-only. Column s is the affinity to the representative in slot s."""
    representatives: NDArray[np.int64]
    """The row in each slot, or -1 for an empty slot. Read-only."""
    form: Form
    _graph: Neighborhoods | None = field(default=None, repr=False)
    _lists: list[NearestLists] = field(default_factory=list, repr=False)
    """The first call that gets this result as `previous` takes the lists away; a second one builds its own."""

    def describe(self, row: int, count: int = 5) -> list[tuple[int, float]]:
        """Up to `count` representatives that describe node `row`, as (row, coordinate), the strongest first."""
        if not 0 <= row < len(self.vectors):
            raise InputError(f"row {row} is not among the {len(self.vectors)} rows")
        vector = self.vectors[row]
        strongest = np.argsort(-vector, kind="stable")[: max(count, 0)]
        return [(int(self.representatives[slot]), float(vector[slot])) for slot in strongest if vector[slot] > 0]


def rade(
    adjacency: Any,
    dim: int = 128,
    *,
    keys: ArrayLike | None = None,
    previous: Rade | None = None,
    slots: ArrayLike | None = None,
    form: Form = DEFAULT,
) -> Rade:
    """Describe each node of a graph by its affinity to `dim` representative nodes.

    Only the pattern of `adjacency` counts, without directions or self-loops. `keys` holds an integer for each row,
    such as a hash of the node's id. It breaks ties, and a row whose key has changed since `previous` is another node.
    With `previous`, the lists are updated from the changed edges and the representatives keep their slots. Without it,
    `slots` gives the representatives of an earlier run.
    """
    table = _slot_table(dim, slots if previous is None else previous.representatives)
    old = None if previous is None else previous._graph
    graph = neighborhoods(checked_graph(adjacency).matrix, keys, old)
    if table.max() >= len(graph):
        raise InputError(f"a slot holds row {table.max()}, but the graph has only {len(graph)} rows")
    if old is not None:
        table[np.isin(table, old.reused_in(graph.keys))] = EMPTY
    lists = _take_lists(previous, form)
    if lists is None:
        lists = NearestLists(graph, form.depth, form.nearness)
    else:
        lists.update(graph)
    return replace(_embed(lists.nodes, graph.ties, table, form), _graph=graph, _lists=[lists])


def rade_from_rankings(rankings: ArrayLike, dim: int = 128, *, form: Form = PAPER) -> Rade:
    """RaDE of ranked lists: row i holds the items nearest to item i, the nearest first, padded with -1."""
    nodes = others_in(rankings, form.depth)
    return _embed(nodes, tie_breakers(checked_keys(None, len(nodes))), _slot_table(dim, None), form)


def rade_from_features(features: ArrayLike, dim: int = 128, *, form: Form = PAPER) -> Rade:
    """RaDE of the rows of `features`, ranked by Euclidean distance."""
    return rade_from_rankings(rank_by_distance(features, form.length), dim, form=form)


def _embed(nodes: NDArray[np.int32], ties: NDArray[np.uint32], slots: NDArray[np.int64], form: Form) -> Rade:
    affinity = Affinity(nodes, form.place_weights())
    reach = affinity.pushed(np.ones(len(nodes)), 2)
    # Rounding drops the noise from the order of summation, so that equal merits tie and the keys decide.
    merit = (reach if form.by_reach else affinity.returns()).round(6) * (nodes[:, 0] >= 0)
    table = fill_slots(affinity, merit, ties, form.pool, slots)
    scales = np.ones(len(table))
    if form.normalize:
        scales[table != EMPTY] = affinity.pushed(reach, form.steps - 2)[table[table != EMPTY]] ** -DAMPING
    vectors = affinity.columns(table, scales, form.steps)
    if form.normalize:
        in_parallel(lambda rows: take_roots(rows, vectors), shares(np.arange(len(nodes)), ROWS_PER_SHARE))
    vectors.flags.writeable = table.flags.writeable = False
    return Rade(vectors, table, form)


def _take_lists(previous: Rade | None, form: Form) -> NearestLists | None:
    if previous is None or previous.form != form:
        return None
    try:
        return previous._lists.pop()
    except IndexError:
        return None


def _slot_table(dim: int, slots: ArrayLike | None) -> NDArray[np.int64]:
    if not isinstance(dim, int | np.integer) or not 1 <= dim <= LARGEST_DIM:
        raise InputError(f"dim must be a whole number from 1 to {LARGEST_DIM}, not {dim!r}")
    table = np.full(dim, EMPTY) if slots is None else np.asarray(slots)
    if table.shape != (dim,):
        raise InputError(f"dim is {dim}, but previous or slots has {table.size} slots: leave it out")
    held = table[table != EMPTY]
    if table.dtype.kind not in "iu" or (held < 0).any() or len(np.unique(held)) < len(held):
        raise InputError("slots must hold distinct row numbers, and -1 for an empty slot")
    return table.astype(np.int64)
