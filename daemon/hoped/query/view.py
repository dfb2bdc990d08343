"""What the HTTP API reads. The daemon and a replica each provide it; every method is safe on any thread."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hoped.model.node_kinds import NodeKinds
from hoped.model.status import Status
from hoped.vectors.table import VectorTable
from hoped_solver.arrays import Rows

BATCH = 4096  # so many ids are looked up without holding up ingest


class Nodes(Protocol):
    """What one query reads. A row means the same node in all its calls."""

    @property
    def version(self) -> int: ...

    @property
    def epoch(self) -> int: ...

    @property
    def whole(self) -> bool:
        """False while a copy of the output is loading."""

    def vectors(self) -> VectorTable:
        """The current vectors, all of one epoch. A row that holds no node is zero."""

    def row(self, node: str) -> int | None: ...

    def rows(self, nodes: Sequence[str]) -> Rows:
        """-1 for an unknown node. Callers pass at most `BATCH` at a time."""

    def ids(self, rows: Rows) -> list[str | None]:
        """The node in each row, or None where the row holds none."""

    def occupied(self, rows: Rows | None = None) -> NDArray[np.bool_]:
        """Whether each row, or each of `rows`, holds a node."""

    def kinds(self) -> NodeKinds: ...

    def out_neighbours(self, row: int) -> Rows | None:
        """None where edges are unknown."""

    def rade(self, row: int) -> tuple[NDArray[np.float32], list[str | None]] | None:
        """The node's RaDE vector and the representative of each slot. None if off or not yet computed."""

    def leading_representatives(self, rows: Rows) -> list[str | None]:
        """For each row, the representative of the largest coordinate of its RaDE vector, if it has one."""

    def representatives(self) -> list[str | None]:
        """The newest slot table."""

    def ambiguity(self, row: int) -> float | None: ...

    def split(self, row: int) -> tuple[list[str], list[str]] | None:
        """The proposed two groups of the node's neighbours, where known."""

    def most_ambiguous(self, count: int) -> Rows:
        """Rows by falling score."""


class View(Protocol):
    def current(self) -> Nodes:
        """Taken once for each query, since the daemon may renumber its rows in between."""

    def status(self) -> Status: ...

    def why_not_alive(self) -> list[str]:
        """The reasons for which `/healthz` fails, without node ids."""

    def why_not_ready(self) -> list[str]:
        """The reasons for which `/readyz` fails, without node ids."""

    def metrics(self) -> bytes:
        """Prometheus text."""
