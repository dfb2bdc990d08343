"""A growing synthetic social graph, for the demo and the benchmarks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Rows

_WITHIN_COMMUNITY = 0.75
_FOLLOW_BACK = 0.12
_FRIEND_OF_FRIEND = 0.18
_DENSIFICATION = 0.85  # nodes grow as edges to this power
_ROUNDS = 200  # an edge can answer only those of earlier rounds
_RING_SPAN = (0.6, 0.7)


@dataclass(frozen=True)
class SocialGraph:
    """Nodes are numbered by first appearance, so each prefix of `pairs` is an earlier state of the graph."""

    pairs: Rows  # distinct (source, target) rows, in order of arrival
    community: Rows  # for each node; the ring is the last community, and a merged account has its first person's
    merged: Rows  # accounts that are each two people from different communities
    ring: Rows  # spam accounts that follow each other, from 60% to 70% of the stream

    def ids(self) -> list[str]:
        """Each node's text id."""
        return [f"user-{row:06d}" for row in range(len(self.community))]


def social_graph(nodes: int, edges: int, seed: int = 0) -> SocialGraph:
    """Exactly `nodes` nodes and `edges` edges, with heavy-tailed degrees, communities, follow-backs and triangles."""
    if nodes < 50 or not 2 * nodes <= edges <= nodes**2 // 10:
        raise ValueError("a synthetic graph needs 50 nodes or more, and from 2·nodes to nodes²/10 edges")
    rng = np.random.default_rng(seed)
    ring_size = max(5, round((edges / 100) ** 0.5))
    merges = int(np.clip(nodes // 500, 2, 20))
    people = _People(nodes - ring_size + merges, rng)
    kept, absorbed = people.namesakes(merges)
    account = np.arange(people.count)
    account[absorbed] = kept
    spam = _ring_edges(people, account, ring_size, rng)
    ordinary = _distinct_follows(people, account, edges - len(spam), rng)
    slots = np.sort(rng.uniform(*_RING_SPAN, len(spam)) * len(ordinary)).astype(np.int64)
    pairs = np.insert(ordinary, slots, spam, axis=0)

    first_seen = np.full(people.count + ring_size, pairs.size)
    np.minimum.at(first_seen, pairs.ravel(), np.arange(pairs.size))
    by_arrival = np.argsort(first_seen)
    row = np.argsort(by_arrival)
    community = np.append(people.community, np.full(ring_size, people.community[-1] + 1))
    return SocialGraph(row[pairs], community[by_arrival[:nodes]], np.sort(row[kept]), np.sort(row[people.count :]))


class _People:
    """People, laid out by community. The members of each community join at an even pace from time 0 to 1."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.count, self._rng = count, rng
        shares = np.arange(1, max(3, round(count**0.5 / 6)) + 1) ** -0.6
        bounds = np.round(np.append(0, shares.cumsum()) / shares.sum() * count).astype(np.int64)
        self._start, self._size = bounds[:-1], np.diff(bounds)
        self.community = np.repeat(np.arange(len(shares)), self._size)
        seniority = np.arange(count) - self._start[self.community]
        self.joins = (seniority + rng.random(count)) / self._size[self.community]
        self._fame = np.minimum(1 + rng.pareto(1.3, count), count**0.6)
        self._zeal = np.minimum((1 + rng.pareto(2.0, count)) * self._fame**0.4, count**0.45)
        self.followers, self.followed = _lottery(self._zeal), _lottery(self._fame)

    def any_community(self, size: int) -> Rows:
        return self.community[self._rng.integers(self.count, size=size)]

    def draw(self, lottery: tuple[Rows, Rows], community: Rows, time: NDArray[np.float64]) -> Rows:
        """One member of each given community who has joined by the given time."""
        holder, first_ticket = lottery
        start = self._start[community]
        present = np.maximum((time * self._size[community]).astype(np.int64), 1)
        low, high = first_ticket[start], first_ticket[start + present]
        tickets: Rows = low + (self._rng.random(len(low)) * (high - low)).astype(np.int64)
        return holder[tickets]

    def namesakes(self, count: int) -> tuple[Rows, Rows]:
        """Pairs of early, well-connected people from different communities."""
        standing = np.minimum(self._fame, self._zeal) * (self.joins < 0.3)
        known = np.sort(np.argsort(-standing)[: max(10 * count, self.count // 100)])
        cut = int(self._start[self.community[known[len(known) // 2]]]) or int(self._start[1])
        below, above = np.argsort(-standing[:cut]), cut + np.argsort(-standing[cut:])
        pool = max(count, len(known) // 4)
        return self._rng.permutation(below[:pool])[:count], self._rng.permutation(above[:pool])[:count]


def _lottery(weights: NDArray[np.float64]) -> tuple[Rows, Rows]:
    """Each ticket's holder and each person's first ticket, so that a weighted draw is one look-up."""
    tickets = (2 * weights).astype(np.int64)
    return np.repeat(np.arange(len(weights)), tickets), np.append(0, tickets.cumsum())


def _ring_edges(people: _People, account: Rows, size: int, rng: np.random.Generator) -> Rows:
    """Most edges among the ring, and one from each member to an ordinary account as cover."""
    inner = np.argwhere((rng.random((size, size)) < 0.85) & ~np.eye(size, dtype=bool)) + people.count
    cover = people.draw(people.followed, people.any_community(size), np.full(size, _RING_SPAN[0]))
    return rng.permutation(np.vstack([inner, np.column_stack([people.count + np.arange(size), account[cover]])]))


def _distinct_follows(people: _People, account: Rows, count: int, rng: np.random.Generator) -> Rows:
    """Draw more edges than needed, and drop loops, repeats and then a random surplus."""
    attempts = int(1.2 * count)
    while True:
        pairs, is_join = _follows(people, attempts, rng)
        pairs = account[pairs]
        keys = pairs[:, 0] * people.count + pairs[:, 1]
        order = np.argsort(keys)
        keep = np.zeros(attempts, bool)
        keep[np.minimum.reduceat(order, np.flatnonzero(np.diff(keys[order], prepend=-1)))] = True
        keep &= pairs[:, 0] != pairs[:, 1]
        surplus = int(keep.sum()) - count
        if surplus >= 0:
            first_out = np.full(people.count, attempts)
            np.minimum.at(first_out, pairs[keep, 0], np.flatnonzero(keep))
            spare = keep & ~is_join & (first_out[pairs[:, 0]] != np.arange(attempts))
            keep[rng.choice(np.flatnonzero(spare), surplus, replace=False)] = False
            return pairs.compress(keep, axis=0)
        attempts = int(1.5 * attempts)


def _follows(people: _People, count: int, rng: np.random.Generator) -> tuple[Rows, NDArray[np.bool_]]:
    """`count` follows in time order, and which of them is a newcomer's first."""
    newcomers = np.argsort(people.joins)
    spacing = people.joins[newcomers] ** (1 / _DENSIFICATION) * (count - people.count)
    joiner = np.full(count, -1)
    joiner[spacing.astype(np.int64) + np.arange(people.count)] = newcomers
    pairs = np.empty((count, 2), np.int64)
    last_followed = np.arange(people.count)
    bounds = np.unique(np.linspace(0, count, _ROUNDS + 1).astype(np.int64))
    for low, high in pairwise(bounds):
        size, joins = high - low, joiner[low:high] >= 0
        time = (np.arange(low, high) / count) ** _DENSIFICATION
        source = np.where(joins, joiner[low:high], people.draw(people.followers, people.any_community(size), time))
        aim = np.where(rng.random(size) < _WITHIN_COMMUNITY, people.community[source], people.any_community(size))
        target = people.draw(people.followed, aim, time)
        if low:
            kind = np.where(joins, 1, rng.random(size))
            answers = np.flatnonzero(kind < _FOLLOW_BACK + _FRIEND_OF_FRIEND)
            fan, idol = pairs[rng.integers(low // 2, low, len(answers))].T
            back = kind[answers] < _FOLLOW_BACK
            source[answers] = np.where(back, idol, fan)
            target[answers] = np.where(back, fan, last_followed[idol])
        # A newcomer's first follow is never a loop, which would be dropped and could leave the node out.
        stuck = joins & (source == target)
        target[stuck] = (source[stuck] + 1) % people.count
        pairs[low:high, 0], pairs[low:high, 1] = source, target
        last_followed[source] = target
    return pairs, joiner >= 0
