"""Each node's nearest nodes in a graph, kept exact as edges come and go.

The score of a pair is s(i, j) = Σ c(z) over z in N[i] ∩ N[j]. It changes only when some c(z) does, or when i or j joins
or leaves some N[z]. An update revises those scores and no others. Each list has a few spare entries and a floor that
bounds every node outside it, so it is scanned anew only when a place that counts has sunk to the floor.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hoped_solver.graph.neighborhoods import NeighborhoodDiff, Neighborhoods, Pattern, shares, union
from hoped_solver.kernels import ranking
from hoped_solver.kernels.patterns import LOW_HALF, Codes
from hoped_solver.kernels.threads import in_parallel

SPARE_PLACES = 5
# Scoring one pair takes about as long as this many steps of a two-hop scan.
STEPS_PER_PAIR = 60
# A backlog of more pairs is rebuilt, which needs no memory for them; one of fewer is too quick to be worth weighing.
MOST_PAIRS = 20_000_000
FEW_PAIRS = 10_000

Nearness = Callable[[NDArray[np.int64]], NDArray[np.int32]]
"""Gives c(z) from the size of N[z]. It must not rise with the size, and must fit 16 bits."""


class NearestLists:
    """The lists of one graph. `update` moves them on to a later graph, in place."""

    def __init__(self, graph: Neighborhoods, depth: int, nearness: Nearness) -> None:
        self.graph = graph
        self._depth = depth
        self._nearness = nearness
        self._weights = nearness(np.diff(graph.closed.starts))
        self._nodes = np.empty((len(graph), depth + SPARE_PLACES), np.int32)
        self._scores = np.empty_like(self._nodes)
        self._floors = np.empty(len(graph), np.int64)
        self.scanned = 0
        """How many lists the last build or update made by a two-hop scan."""
        self._scan(np.arange(len(graph)))

    @property
    def nodes(self) -> NDArray[np.int32]:
        """Row x holds the nodes nearest to x, padded with -1. Only its first `depth` entries are certain."""
        return self._nodes[: len(self.graph)]

    def update(self, graph: Neighborhoods) -> None:
        changes = graph.changes_since(self.graph)
        old, old_weights = self.graph.closed, self._weights
        self._grow(len(graph))
        self.graph, self._weights = graph, self._nearness(np.diff(graph.closed.starts))
        self._scan(np.arange(len(graph)) if changes is None else self._revise(changes, old, old_weights))

    def _revise(self, changes: NeighborhoodDiff, old: Pattern, old_weights: NDArray[np.int32]) -> NDArray[np.int64]:
        """Apply `changes`, and return the rows that still need a scan."""
        new, weights = self.graph.closed, self._weights
        # A reused row has a new tie-breaker, so it must be offered again wherever it has a score.
        joined = union(changes.added, new.entries(changes.reused))
        joined = joined[weights[joined & LOW_HALF] > 0]
        left = changes.removed[old_weights[changes.removed & LOW_HALF] > 0]
        pairs = new.sizes(joined & LOW_HALF).sum() + old.sizes(left & LOW_HALF).sum()
        if pairs > FEW_PAIRS and pairs > min(MOST_PAIRS, self._scan_steps() / STEPS_PER_PAIR):
            return np.arange(len(new))

        seen = np.zeros(len(new), np.bool_)
        lists = self._nodes, self._scores, self._floors
        moved = np.flatnonzero(weights[: len(old)] != old_weights)
        steps = (weights[moved] - old_weights[moved]).astype(np.int64)
        # Taking N[z] from the graph where c(z) is larger is right for the nodes that stayed in it, and whoever joined
        # or left it there is scored anew below.
        for chosen, pattern in ((steps < 0, old.padded(len(new))), (steps > 0, new)):
            ranking.reweigh(moved[chosen], steps[chosen], pattern.starts, pattern.members, *lists, seen)
        jobs = [(part, via) for links, via in ((joined, new), (left, old)) for part in shares(links, 64) if len(part)]
        for scored, scores in in_parallel(lambda job: self._score(*job), jobs):
            ranking.offer_pairs(scored, scores, self.graph.ties, *lists, seen)
        return np.concatenate(in_parallel(self._sort, shares(np.flatnonzero(seen), 4096)))

    def _score(self, links: Codes, via: Pattern) -> tuple[Codes, NDArray[np.int32]]:
        closed, room = self.graph.closed, via.sizes(links & LOW_HALF).sum()
        pairs, scores = np.empty(room, np.int64), np.empty(room, np.int32)
        count = ranking.score_pairs(
            links, via.starts, via.members, closed.starts, closed.members, self._weights, pairs, scores
        )
        return pairs[:count], scores[:count]

    def _sort(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        sure = np.empty(len(rows), np.bool_)
        ranking.sort_lists(rows, self._depth, self.graph.ties, self._nodes, self._scores, self._floors, sure)
        return rows[~sure]

    def _scan(self, rows: NDArray[np.int64]) -> None:
        closed, ties = self.graph.closed, self.graph.ties
        arrays = closed.starts, closed.members, self._weights, ties, self._nodes, self._scores, self._floors
        in_parallel(lambda part: ranking.build_lists(part, *arrays), shares(rows, 64))
        self.scanned = len(rows)

    def _scan_steps(self) -> int:
        """What a scan of all lists costs."""
        sizes = np.diff(self.graph.closed.starts)
        return int((sizes[self._weights > 0] ** 2).sum()) + 4 * STEPS_PER_PAIR * len(sizes)

    def _grow(self, size: int) -> None:
        """Append empty lists. Room is made ahead, so that a growing graph seldom pays for a copy."""
        used = len(self.graph)
        if size > len(self._floors):
            room = size + size // 8
            self._nodes = _with_room(self._nodes[:used], room)
            self._scores = _with_room(self._scores[:used], room)
            self._floors = _with_room(self._floors[:used], room)
        self._nodes[used:size], self._scores[used:size], self._floors[used:size] = -1, 0, ranking.NO_FLOOR


def _with_room[Whole: np.integer](array: NDArray[Whole], rows: int) -> NDArray[Whole]:
    larger = np.empty((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
