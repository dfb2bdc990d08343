"""A view over plain arrays, and a real HTTP server in front of it."""

from contextlib import contextmanager

import numpy as np

from hoped.http.server import HttpServer
from hoped.model.node_kinds import NodeKinds, kind_of
from hoped.model.status import Status
from hoped.settings import Settings
from hoped.vectors.table import VectorTable


class ArrayView:
    """`edges` is a CSR matrix, or None as on a replica. An id of None marks a free row."""

    def __init__(self, ids, source, target, edges=None):
        self.names = ids
        self.row_of = {name: row for row, name in enumerate(ids) if name is not None}
        self._kinds, self.whole = NodeKinds(), True
        for row, name in enumerate(ids):
            self._kinds.assign(row, kind_of(name or ""))
        self.table = VectorTable(source, target)
        self.edges = edges
        self.held = np.array([name is not None for name in ids], bool)
        self.state = Status(
            nodes=len(self.row_of),
            edges=0 if edges is None else edges.nnz,
            pending_events=0,
            version=3,
            epoch=1,
            ready=True,
        )
        self.not_alive, self.not_ready = [], []
        self.weights, self.slots = None, []
        self.scores, self.splits = np.zeros(len(ids)), {}

    version = property(lambda self: self.state.version)
    epoch = property(lambda self: self.state.epoch)

    def current(self):
        return self

    def status(self):
        return self.state

    def why_not_alive(self):
        return self.not_alive

    def why_not_ready(self):
        return self.not_ready

    def metrics(self):
        return b"hoped_nodes %d\n" % len(self.row_of)

    def vectors(self):
        return self.table

    def row(self, node):
        return self.row_of.get(node)

    def rows(self, nodes):
        return np.array([self.row_of.get(node, -1) for node in nodes], np.int64)

    def ids(self, rows):
        return [self.names[row] for row in rows]

    def occupied(self, rows=None):
        return self.held if rows is None else self.held[rows]

    def kinds(self):
        return self._kinds

    def out_neighbours(self, row):
        return None if self.edges is None else self.edges.indices[self.edges.indptr[row] : self.edges.indptr[row + 1]]

    def rade(self, row):
        return None if self.weights is None else (self.weights[row], self.slots)

    def leading_representatives(self, rows):
        return [None if self.weights is None else self.slots[self.weights[row].argmax()] for row in rows]

    def representatives(self):
        return self.slots

    def ambiguity(self, row):
        return float(self.scores[row])

    def split(self, row):
        return self.splits.get(row)

    def most_ambiguous(self, count):
        return np.argsort(-self.scores)[:count]


@contextmanager
def serving(view, **settings):
    """Yield the address of a server on a free loopback port."""
    server = HttpServer(view, Settings(**{"listen": "127.0.0.1:0"} | settings))
    server.start()
    try:
        yield server.url
    finally:
        server.stop()
