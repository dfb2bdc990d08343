"""A sample of the nodes with each one's nearest neighbours in it. The page lays that graph out in two dimensions."""

import threading
import time
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from hoped.query.view import View
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Rows, Vectors

SAMPLED = 1000
LONGEST = 200  # a small dense group, such as a spam ring, has long vectors, and a sample alone would miss it
NEIGHBOURS = 10
_CACHE_SECONDS = 1.5


class MapNode(Struct):
    id: str
    norm: float
    representative: str | None
    near: list[int]


class NodeMap(Struct):
    """Each node has its leading representative, and the positions in this list of its nearest nodes by cosine."""

    nodes: list[MapNode]


class NearestRequest(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(max_length=1000)]


class Nearest(Struct):
    """For each id, the nearest node of the map; null for an unknown node or a zero vector."""

    nearest: list[str | None]


class _Drawn(NamedTuple):
    time: float
    directions: Vectors
    map: NodeMap


class Mapper:
    """Works only when asked, and once for all the pages that are open."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._lock = threading.Lock()
        self._drawn: _Drawn | None = None

    def map(self) -> NodeMap:
        return self._current().map

    def nearest(self, ids: list[str]) -> Nearest:
        drawn, view = self._current(), self._view.current()
        rows = {node: row for node, row in zip(ids, view.rows(ids).tolist(), strict=True) if row >= 0}
        nearest = {}
        if rows and drawn.map.nodes:
            cosines = _directions(view.vectors(), np.array(list(rows.values()))) @ drawn.directions.T
            nearest = {
                node: drawn.map.nodes[row.argmax()].id for node, row in zip(rows, cosines, strict=True) if row.any()
            }
        return Nearest([nearest.get(node) for node in ids])

    def _current(self) -> _Drawn:
        with self._lock:
            if self._drawn is None or time.monotonic() > self._drawn.time + _CACHE_SECONDS:
                self._drawn = self._draw()
            return self._drawn

    def _draw(self) -> _Drawn:
        view = self._view.current()
        table, occupied = view.vectors(), view.occupied()
        norms = np.hypot(*table.norms(len(occupied))) * occupied
        rows = _sample(norms)
        held = {row: node for row, node in zip(rows.tolist(), view.ids(rows), strict=True) if node is not None}
        rows = np.array(list(held), np.int64)
        lengths = [float(f"{norm:.3g}") for norm in norms[rows]]
        directions = _directions(table, rows)
        columns = held.values(), lengths, view.leading_representatives(rows), _nearest(directions)
        nodes = list(map(MapNode, *columns, strict=True))
        return _Drawn(time.monotonic(), directions, NodeMap(nodes))


def _sample(norms: Vectors) -> NDArray[np.integer]:
    """The longest vectors, and the rows of smallest hash: a node stays in the sample until a newcomer displaces it."""
    rows = np.flatnonzero(norms)
    if len(rows) <= SAMPLED + LONGEST:
        return rows
    hashes = rows.astype(np.uint32) * np.uint32(2654435769)
    chosen = np.union1d(np.argpartition(hashes, SAMPLED)[:SAMPLED], np.argpartition(-norms[rows], LONGEST)[:LONGEST])
    return rows[chosen]


def _directions(table: VectorTable, rows: Rows) -> Vectors:
    """Source plus target, which puts a node near both those whom it follows and those who follow it."""
    source, target = table.read(rows)
    sums = source.astype(np.float64) + target
    units: Vectors = (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)).astype(np.float32)
    return units


def _nearest(units: Vectors) -> list[list[int]]:
    count = min(NEIGHBOURS, len(units) - 1)
    if count < 1:
        return [[] for _ in units]
    distances = -(units @ units.T)
    np.fill_diagonal(distances, np.inf)
    near = np.argpartition(distances, count - 1, axis=1)[:, :count]
    ordered: list[list[int]] = np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(1), 1).tolist()
    return ordered
