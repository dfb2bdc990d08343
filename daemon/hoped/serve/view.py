"""What the HTTP API reads. The daemon and a replica each provide it; every method is safe on any thread."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from hoped.vectors import VectorTable

Rows = NDArray[np.integer]

BATCH = 4096  # so many ids are looked up without holding up ingest


class Status(Struct, kw_only=True):
    """The body of `/v1/status`. It holds no node ids."""

    nodes: int
    edges: int
    pending_events: int
    version: int
    epoch: int
    approximation_error: float | None = None
    residual: float | None = None
    converged: bool | None = None
    drift: float | None = None
    singular_values: list[float] = field(default_factory=list)
    beta: float | None = None
    dim: int | None = None
    proximity: str | None = None
    refresh_seconds: float | None = None
    refreshed_at: float | None = None
    refresh_failed: bool = False
    events: int = 0
    rejected: int = 0
    input_lag: int = 0
    offsets: dict[str, int] = field(default_factory=dict)
    publish_backlog: int = 0
    update_latency_seconds: float | None = None  # of the latest acknowledged batch
    ready: bool = False
    problems: list[str] = field(default_factory=list)


class Nodes(Protocol):
    """What queries read."""

    def status(self) -> Status: ...

    def vectors(self) -> VectorTable:
        """The current vectors, all of one epoch. A row that holds no node is zero."""

    def row(self, node: str) -> int | None: ...

    def rows(self, nodes: Sequence[str]) -> Rows:
        """-1 for an unknown node. Callers pass at most `BATCH` at a time."""

    def ids(self, rows: Rows | Sequence[int]) -> list[str | None]:
        """The node in each row, or None where the row holds none."""

    def occupied(self) -> NDArray[np.bool_]:
        """For each row, whether it holds a node."""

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


class View(Nodes, Protocol):
    def why_not_alive(self) -> list[str]:
        """The reasons for which `/healthz` fails, without node ids."""

    def why_not_ready(self) -> list[str]:
        """The reasons for which `/readyz` fails, without node ids."""

    def metrics(self) -> bytes:
        """Prometheus text."""
