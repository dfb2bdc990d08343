"""Provisional vectors under balanced Katz. With s and t the vectors without their row scales, a solution obeys

    √(mean mass in row i) source_i = β Σ_j B_ij (t_j Σ⁻¹ + s_j) / √in_j,

and the same for a target with the edges turned round. The taper commutes with Σ, so it need not be undone.
"""

from itertools import repeat

import numpy as np

from hoped_solver.arrays import Flags, Floats, Matrix, Rows, divide, grown
from hoped_solver.graph.balance import entry_factors, masses_of, packed, reply_shares, root_mean_masses, row_scales
from hoped_solver.kernels.balance import COLUMNS, COUNT, MASS, RETURNED, SENT, look_up, sum_unreturned
from hoped_solver.proximity.fold_in import FoldIn, Solved, SummedRows
from hoped_solver.proximity.frame import SOURCE, TARGET

SAMPLED_EDGES = 64  # of a node whose reply share has changed
_ROOT, _LEFT = 0, 1


class BalancedFoldIn(FoldIn):
    """Replies keep the share that they had at the solve, but in the target of the node whose share has changed."""

    def __init__(self, adjacency: Matrix, decay: Matrix | None, solved: Solved) -> None:
        super().__init__(solved)
        assert solved.totals is not None
        self._solved, self._beta = solved, solved.beta or 0.0
        self._edges = _Edges(adjacency, decay)
        self._totals = SummedRows(solved.totals)
        self._unscale = (entry_factors(solved.totals)[:, :1] / row_scales(solved.totals)).astype(np.float32)
        nothing = solved.source[:0]
        # What the changes add to the right-hand sides, after one hop and after two.
        self._first_hop, self._second_hop = ((SummedRows(nothing), SummedRows(nothing)) for _ in range(2))
        self._replies = SummedRows(nothing)  # what they add to a target for each unit of its node's share

    def prepare(self) -> None:
        first = np.zeros(1, np.int64)
        look_up(self._edges.solved, first, first)
        self._solved_replies(first)
        self._totals.add(first, np.zeros((1, COLUMNS)))

    def zero_sides(self, has_edges: Flags) -> Flags:
        """With replies, an edge in either direction can give a node both vectors."""
        return np.broadcast_to(~has_edges.any(axis=1, keepdims=True), has_edges.shape)

    def _add(self, i: Rows, j: Rows, w: Floats, after: Floats) -> None:
        i, j, old, new = self._edges.change(i, j, after)
        shares = reply_shares(self._totals.base(j))
        (mass, reply), change = np.zeros((2, len(i), 1)), np.zeros((len(i), 4))
        for sign, (edge, back) in ((-1, old), (1, new)):
            unreturned = np.maximum(back[:, _LEFT] - edge[:, _LEFT], 0)
            entry = edge[:, _ROOT] * edge[:, _LEFT] + shares * back[:, _ROOT] * unreturned
            mass[:, 0] += sign * entry
            reply[:, 0] += sign * back[:, _ROOT] * unreturned
            returned = np.minimum(edge[:, _LEFT], back[:, _LEFT]) * (i != j)
            change += sign * np.column_stack(
                (edge[:, _LEFT] + shares * unreturned, abs(entry), edge[:, _LEFT], returned)
            )
        sums = np.zeros((2, len(i), COLUMNS))
        sums[SOURCE][:, [COUNT, MASS, SENT, RETURNED]] = change
        sums[TARGET][:, [COUNT + 1, MASS + 1]] = change[:, :2]
        self._totals.add(np.concatenate((i, j)), np.concatenate(sums))

        rows, places = np.unique(np.concatenate((i, j)), return_inverse=True)
        at_i, at_j = np.split(places, 2)
        source, target = (side.base(rows) for side in self._vectors)
        ahead, behind = self._terms(source, target, self._totals.base(rows))
        self._first_hop[SOURCE].add(i, mass * ahead[at_j])
        self._first_hop[TARGET].add(j, mass * behind[at_i])
        self._replies.add(j, reply * behind[at_i])
        # The second hop gives a vector to a node whose only neighbours are new, too.
        ahead, behind = self._terms(
            *self._with_sums(rows, *(side[rows] for side in self._first_hop)), self._totals[rows]
        )
        self._second_hop[SOURCE].add(i, mass * ahead[at_j])
        self._second_hop[TARGET].add(j, mass * behind[at_i])

    def _read(self, rows: Rows) -> tuple[Floats, Floats]:
        source, target = (side[rows] for side in self._second_hop)
        shift = reply_shares(self._totals[rows]) - reply_shares(self._totals.base(rows))
        if len(shifted := np.flatnonzero(shift)):
            replies = self._replies[rows[shifted]] + self._solved_replies(rows[shifted])
            target[shifted] += shift[shifted, None] * replies
        return self._with_sums(rows, source, target)

    def _longest(self, rows: Rows) -> Floats:
        return self._top_length * row_scales(self._totals[rows]).T[:, :, None]

    def _terms(self, source: Floats, target: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """What a unit of mass to each node adds to the source at its other end, and one from it to the target."""
        scales, factors = row_scales(totals), self._beta * entry_factors(totals)
        s, t = source / scales[:, :1], target / scales[:, 1:]
        return (t @ self._inverse + s) * factors[:, 1:], (s @ self._inverse + t) * factors[:, :1]

    def _with_sums(self, rows: Rows, *sums: Floats) -> tuple[Floats, Floats]:
        """The solved vectors, with `sums` added to the right-hand sides of their equations."""
        old, new = self._totals.base(rows), self._totals[rows]
        new[np.abs(new) < 1e-6 * old] = 0  # what rounding leaves of a row that was emptied
        before, now = root_mean_masses(old), root_mean_masses(new)
        source, target = (
            divide(before[:, side, None] * self._vectors[side].base(rows) + sums[side], now[:, side, None])
            for side in (SOURCE, TARGET)
        )
        return source, target

    def _solved_replies(self, rows: Rows) -> Floats:
        """What the edges that were unreturned at the solve add to each target, for each unit of its node's share."""
        solved, known = self._solved, rows < len(self._unscale)
        s, t = sum_unreturned(
            self._edges.solved, rows[known], SAMPLED_EDGES, self._unscale, solved.source, solved.target
        )
        sums = np.zeros((len(rows), len(self._inverse)))
        sums[known] = self._beta * (s @ self._inverse + t)
        return sums


class _Edges:
    """Each edge's root and decay: as they were at the solve, under those that have changed since."""

    def __init__(self, adjacency: Matrix, decay: Matrix | None) -> None:
        self.solved = packed(adjacency, None if decay is None else decay.data)
        self._slots: dict[int, int] = {}
        self._changed = np.zeros((0, 2))

    def change(self, i: Rows, j: Rows, after: Floats) -> tuple[Rows, Rows, Floats, Floats]:
        """Returns the pairs that are touched, each way round, with their edges and reverse edges before and after."""
        given = i.astype(np.int64) << 32 | j
        keys = np.union1d(given, j.astype(np.int64) << 32 | i)
        i, j = keys >> 32, keys & 0xFFFFFFFF
        listed = keys.tolist()
        slots = np.fromiter(map(self._slots.get, listed, repeat(-1)), np.int64, len(keys))
        unseen = np.flatnonzero(slots < 0)
        slots[unseen] = len(self._slots) + np.arange(len(unseen))
        self._slots.update(zip(keys[unseen].tolist(), slots[unseen].tolist(), strict=True))
        self._changed = grown(self._changed, len(self._slots))
        self._changed[slots[unseen]] = look_up(self.solved, i[unseen], j[unseen])
        both_ways = np.stack((slots, slots[np.searchsorted(keys, j << 32 | i)]))
        old = self._changed[both_ways]
        weights, left = after.T
        roots = masses_of(divide(weights, left))
        # An edge that is newer than the solve counts as one, like the newest in it.
        self._changed[slots[np.searchsorted(keys, given)]] = np.column_stack(
            (roots, np.minimum(left, 1) * (roots != 0))
        )
        return i, j, old, self._changed[both_ways]
