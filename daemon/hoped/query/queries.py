"""Questions about the nodes of a view, shared by the HTTP API and the Subscriber."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import get_args

import numpy as np

from hoped.errors import UnavailableError
from hoped.model.node_kinds import Kind, kind_of
from hoped.model.records import as_decimals
from hoped.query.answers import (
    AmbiguousNode,
    Match,
    Matches,
    Node,
    NodeId,
    RankedBy,
    Recommendations,
    Score,
    Scores,
    Share,
)
from hoped.query.unknown import UnknownNodeError, UnknownTypeError
from hoped.query.view import BATCH, Nodes
from hoped.vectors.ranking import Ranking
from hoped.vectors.table import Side, VectorTable
from hoped_solver.arrays import Rows

_DESCRIBED_BY = 10
_HINTS = 5
_LONGEST_HINTED = 256  # of an id that is looked up after each type
_WHY_ZERO = "it is new, or has no such edges, or lies outside the part of the graph that the dimensions cover"


def describe(view: Nodes, node: str) -> Node:
    row = row_of(view, node)
    source, target = view.vectors().read([row])
    rade = view.rade(row)
    return Node(
        id=node,
        source=as_decimals(source[0]),
        target=as_decimals(target[0]),
        rade=None if rade is None else as_decimals(rade[0]),
        described_by=described_by(view, row, _DESCRIBED_BY),
        ambiguity=view.ambiguity(row),
        split=view.split(row),
        version=view.version,
        epoch=view.epoch,
    )


def described_by(view: Nodes, row: int, count: int) -> list[Share]:
    """The representatives with the largest weights in a node's RaDE vector."""
    if (rade := view.rade(row)) is None:
        return []
    weights, names = rade
    shares: list[Share] = []
    for slot in np.argsort(-weights, kind="stable").tolist():
        if len(shares) == count or weights[slot] <= 0:
            break
        if (name := names[slot]) is not None:
            shares.append(Share(name, slot, round(float(weights[slot]), 7)))
    return shares


def recommend(
    view: Nodes, node: str, k: int, exclude: Iterable[NodeId] = (), type: str | None = None
) -> Recommendations:
    row, names, kind = row_of(view, node), list(map(str, exclude)), kind_named(view, type)
    known = view.out_neighbours(row)
    excluded = (view.rows(names[start : start + BATCH]) for start in range(0, len(names), BATCH))
    left_out = np.concatenate([[row], *excluded, *([] if known is None else [known])], dtype=np.int64)
    ranking, ranked_by = best_targets(view, row, k, left_out, kind)
    notes = []
    if ranked_by in ("popularity", "trend"):
        which = "trending" if ranked_by == "trend" else "most popular"
        notes.append(f"These are the {which} targets, since this node's source vector is zero: {_WHY_ZERO}.")
    if known is None:
        notes.append("Known edges were not left out, since a replica has no edges. Pass their targets in `exclude`.")
    return Recommendations(
        id=node,
        results=_matches(view, ranking, kind),
        message=" ".join(notes) or None,
        version=view.version,
        epoch=view.epoch,
        ranked_by=ranked_by,
        known_edges_excluded=known is not None,
    )


def best_targets(view: Nodes, row: int, k: int, left_out: Rows, kind: Kind | None = None) -> tuple[Ranking, RankedBy]:
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    table = view.vectors()
    source = table.read([row])[0][0]
    if not source.any():
        return popular_targets(view, k, left_out, kind), "trend" if table.has_trend else "popularity"
    ranking = table.top_targets(source, k, left_out, kind)
    if len(ranking.rows) < k or ranking.scores[-1] < 0:
        ranking = _with_zero_targets(view, table, ranking, k, left_out, kind)
    return ranking, "vectors-and-trend" if table.has_trend else "vectors"


def popular_targets(view: Nodes, k: int, left_out: Rows, kind: Kind | None = None) -> Ranking:
    """Equal counts are common, and go by id, since each reader has rows of its own."""
    rows, counts = view.vectors().most_popular(k, left_out, ties=BATCH, kind=kind)
    best = np.lexsort((np.array([node or "" for node in view.ids(rows)], object), -counts))[:k]
    return Ranking(rows[best], counts[best])


def similar(view: Nodes, node: str, k: int, side: Side = "both", type: str | None = None) -> Matches:
    if side not in get_args(Side):
        raise ValueError(f"side is {side!r}: give one of {get_args(Side)}")
    row, table, kind = row_of(view, node), view.vectors(), kind_named(view, type)
    (source,), (target,) = table.read([row])
    results = _matches(view, table.most_similar(source, target, k, [row], side, kind), kind)
    answer = Matches(id=node, results=results, version=view.version, epoch=view.epoch)
    if not ((side != "target" and source.any()) or (side != "source" and target.any())):
        vectors = "vectors are" if side == "both" else f"{side} vector is"
        answer.message = f"This node's {vectors} zero, so no node is similar to it: {_WHY_ZERO}."
    return answer


def score(view: Nodes, source: str, target: str) -> Score:
    answer = scores(view, [(source, target)])
    if answer.scores[0] is None:
        row_of(view, answer.unknown[0])  # a replica may know that the node is on its way
        raise UnknownNodeError(answer.unknown[0])
    return Score(source, target, answer.scores[0], answer.version, answer.epoch)


def scores(view: Nodes, pairs: Sequence[tuple[NodeId, NodeId]]) -> Scores:
    table = view.vectors()
    answer = Scores([], [], view.version, view.epoch)
    unknown: dict[str, None] = {}
    for start in range(0, len(pairs), BATCH // 2):
        names = [str(name) for source, target in pairs[start : start + BATCH // 2] for name in (source, target)]
        found = view.rows(names)
        unknown |= {names[index]: None for index in np.flatnonzero(found < 0)}
        rows = found.reshape(-1, 2)
        known = (rows >= 0).all(axis=1)
        products = np.full(len(rows), None)
        sources, targets = table.read(rows[known, 0])[0], table.read(rows[known, 1])[1]
        products[known] = np.einsum("ij,ij->i", sources, targets, dtype=np.float64)
        answer.scores += products.tolist()
    answer.unknown = list(unknown)
    return answer


def most_ambiguous(view: Nodes, k: int) -> list[AmbiguousNode]:
    rows = view.most_ambiguous(max(k, 0))
    return [
        AmbiguousNode(node, value, view.split(row))
        for row, node in zip(rows.tolist(), view.ids(rows), strict=True)
        if node is not None and (value := view.ambiguity(row))
    ]


def row_of(view: Nodes, node: str) -> int:
    if (row := view.row(node)) is None:
        raise unknown_node(view, node)
    return row


def unknown_node(view: Nodes, node: str) -> UnknownNodeError:
    in_full = [f"{kind}:{node}" for kind in view.kinds().names] if len(node) <= _LONGEST_HINTED else []
    return UnknownNodeError(node, [in_full[place] for place in np.flatnonzero(view.rows(in_full) >= 0)[:_HINTS]])


def kind_named(view: Nodes, type: str | None) -> Kind | None:
    if type == "":
        raise _unknown_type(view, type)
    return None if type is None else Kind(type, view.kinds())


def _unknown_type(view: Nodes, type: str) -> UnknownTypeError:
    kinds = view.kinds()
    nearest = get_close_matches(type[:100], kinds.names, _HINTS, cutoff=0)
    return UnknownTypeError(type, [name for name in nearest if _has_nodes(view, Kind(name, kinds))])


def _has_nodes(view: Nodes, kind: Kind) -> bool:
    return any(map(len, _rows_of_nodes(view, kind)))


def _rows_of_nodes(view: Nodes, kind: Kind | None) -> Iterator[Rows]:
    """A few at a time, since the first are usually enough."""
    rows = np.flatnonzero(view.occupied()) if kind is None else kind.rows()
    for start in range(0, len(rows), BATCH):
        part = rows[start : start + BATCH]
        yield part if kind is None else part[kind.has(part) & view.occupied(part)]


def _with_zero_targets(
    view: Nodes, table: VectorTable, ranking: Ranking, k: int, left_out: Rows, kind: Kind | None
) -> Ranking:
    """The table passes over zero targets, but their score of 0 beats a negative one."""
    zero = np.zeros(0, np.int64)
    for rows in _rows_of_nodes(view, kind):
        zero = np.append(zero, rows[table.has_zero_target(rows)])
        if len(zero) >= 2 * k + len(left_out):
            break
    zero = zero[~np.isin(zero, np.append(left_out, ranking.rows))][:k]
    rows, values = np.concatenate((ranking.rows, zero)), np.concatenate((ranking.scores, np.zeros(len(zero))))
    best = np.argsort(-values, kind="stable")[:k]
    return Ranking(rows[best], values[best])


def _matches(view: Nodes, ranking: Ranking, kind: Kind | None) -> list[Match]:
    """A node may have gone during the search, and its row to another kind."""
    named = zip(view.ids(ranking.rows), ranking.scores.tolist(), strict=True)
    matches = [Match(node, value) for node, value in named if node and (kind is None or kind_of(node) == kind.name)]
    if kind is not None and not matches and not _has_nodes(view, kind):
        if not view.whole:
            raise UnavailableError("the copy is still loading, and cannot tell yet whether any node has that type")
        raise _unknown_type(view, kind.name)
    return sorted(matches, key=lambda match: (-match.score, match.id))
