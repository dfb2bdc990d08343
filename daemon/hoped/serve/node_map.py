"""A sample of the nodes with each one's nearest neighbours in it. The page lays that graph out in two dimensions."""

import threading
import time
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from hoped.serve.view import Nodes
from hoped.vectors import Matrix, Rows, VectorTable
from hoped_solver.movement import noise_floor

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


class PlaceRequest(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(max_length=1000)]


class Places(Struct):
    """For each id, the nearest node of the map; null for an unknown node or a zero vector."""

    nearest: list[str | None]


class _Drawn(NamedTuple):
    time: float
    rows: NDArray[np.integer]
    map: NodeMap


class Mapper:
    """Works only when asked, and once for all the pages that are open."""

    def __init__(self, view: Nodes) -> None:
        self._view = view
        self._lock = threading.Lock()
        self._drawn: _Drawn | None = None

    def map(self) -> NodeMap:
        return self._current().map

    def place(self, ids: list[str]) -> Places:
        drawn, table = self._current(), self._view.vectors()
        rows = {node: row for node, row in zip(ids, self._view.rows(ids).tolist(), strict=True) if row >= 0}
        nearest = {}
        if rows and drawn.map.nodes:
            cosines = _directions(table, list(rows.values())) @ _directions(table, drawn.rows).T
            nearest = {
                node: drawn.map.nodes[row.argmax()].id for node, row in zip(rows, cosines, strict=True) if row.any()
            }
        return Places([nearest.get(node) for node in ids])

    def _current(self) -> _Drawn:
        with self._lock:
            if self._drawn is None or time.monotonic() > self._drawn.time + _CACHE_SECONDS:
                self._drawn = self._draw()
            return self._drawn

    def _draw(self) -> _Drawn:
        view, table = self._view, self._view.vectors()
        occupied = view.occupied()
        norms = np.hypot(*table.norms(len(occupied))) * occupied
        norms[norms <= noise_floor(view.status().singular_values)] = 0
        rows = _sample(norms)
        held = {row: node for row, node in zip(rows.tolist(), view.ids(rows), strict=True) if node is not None}
        rows = np.array(list(held), np.int64)
        lengths = [float(f"{norm:.3g}") for norm in norms[rows]]
        columns = held.values(), lengths, view.leading_representatives(rows), _nearest(_directions(table, rows))
        nodes = list(map(MapNode, *columns))
        return _Drawn(time.monotonic(), rows, NodeMap(nodes))


def _sample(norms: Matrix) -> NDArray[np.integer]:
    """The longest vectors, and the rows of smallest hash: a node stays in the sample until a newcomer displaces it."""
    rows = np.flatnonzero(norms)
    if len(rows) <= SAMPLED + LONGEST:
        return rows
    hashes = rows.astype(np.uint32) * np.uint32(2654435769)
    chosen = np.union1d(np.argpartition(hashes, SAMPLED)[:SAMPLED], np.argpartition(-norms[rows], LONGEST)[:LONGEST])
    return rows[chosen]


def _directions(table: VectorTable, rows: Rows) -> Matrix:
    """Source plus target, which puts a node near both those whom it follows and those who follow it."""
    source, target = table.read(rows)
    sums = source.astype(np.float64) + target
    units: Matrix = (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)).astype(np.float32)
    return units


def _nearest(units: Matrix) -> list[list[int]]:
    count = min(NEIGHBOURS, len(units) - 1)
    if count < 1:
        return [[] for _ in units]
    distances = -(units @ units.T)
    np.fill_diagonal(distances, np.inf)
    near = np.argpartition(distances, count - 1, axis=1)[:, :count]
    ordered: list[list[int]] = np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(1), 1).tolist()
    return ordered
