"""`hope`: from an adjacency matrix to an embedding."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from hoped_solver.arrays import Array
from hoped_solver.embedding.result import Embedding
from hoped_solver.embedding.vectors import Previous, first_basis, vectors
from hoped_solver.embedding.zeros import clear_uncovered
from hoped_solver.errors import ClusterError, InputError
from hoped_solver.graph.adjacency import Graph, checked_graph
from hoped_solver.jdgsvd.iteration import Status, jdgsvd, search_width
from hoped_solver.proximity import CATALOG
from hoped_solver.proximity.base import Proximity
from hoped_solver.proximity.frame import Frame
from hoped_solver.proximity.katz import Katz
from hoped_solver.proximity.pair import Pair
from hoped_solver.spaces.blocks import Space
from hoped_solver.spaces.local import LocalSpace
from hoped_solver.spaces.precision import PrecisionError, one_blas_thread, precisions

MOST_DIM = 4096
SMALLEST_TOL = 1e-10
SECONDS_BETWEEN_REPORTS = 0.5


def hope(
    adjacency: Any,
    dim: int = 64,
    *,
    proximity: Proximity = Katz(),  # noqa: B008 (it is frozen)
    tol: float = 1e-3,
    previous: Embedding | None = None,
    active: Array | None = None,
    decay: Any = None,
    progress: Callable[[int, float], None] | None = None,
    cluster: str | None = None,
) -> Embedding:
    """Embed a directed graph by HOPE: the best rank-`dim` factorisation S ≈ source @ target.T of its proximity matrix.

    Args:
        adjacency: A square SciPy sparse matrix; entry (i, j) is the weight of the edge from i to j.
        dim: The columns in each of `source` and `target`.
        proximity: Which S to factorise.
        tol: Each triplet must have ‖S v − σu‖ ≤ tol σ.
        previous: An embedding of an earlier graph, to start from and to align to. New nodes are appended rows.
        active: False for each row that is empty and spare, and not a node.
        decay: A matrix with the share of each edge's weight that age has left, and that `adjacency` already holds.
            `BalancedKatz` needs it apart, since balancing would cancel it.
        progress: Called with the step and the residual, at least once a step. It may raise to cancel the solve.
        cluster: The address of a Dask scheduler, whose workers then hold the search space.

    Raises:
        InputError: The graph or an argument cannot be used.
        ClusterError: The cluster cannot be reached.

    >>> import scipy.sparse as sp
    >>> path = hope(sp.eye_array(3, k=1), dim=2)
    >>> round(float(path.source[0] @ path.target[2]), 3)
    0.25
    """
    _check_settings(dim, proximity, tol)
    graph = checked_graph(adjacency, active, decay)
    if previous is not None:
        _check_previous(previous, graph, dim, proximity)
    reporter = _Reporter(progress)
    with one_blas_thread(), np.errstate(all="ignore"):
        beta = proximity.beta_for(graph, tol, reporter.heartbeat)
        frame = proximity.frame(graph)

        # A function, so that a failed attempt's memory is free before the next one begins.
        def attempt(dtype: Any) -> Embedding:
            space = _space(frame.rows, dtype, reporter.heartbeat, cluster, previous)
            pair = proximity.pair(graph, space, beta)
            if pair.row_sizes.any():
                fields = _solve(pair, frame, proximity, dim, tol, previous, reporter.step)
                gains = proximity.gains(fields["singular_values"], fields["following"])
                sides = fields["source"], fields["target"]
                clear_uncovered(sides, gains, fields["rotation"], frame.scales, proximity.components(graph), tol)
            else:
                fields = _zeros(graph, dim)
            fields |= {"active": graph.active, "totals": proximity.totals(graph), "resident": space.resident}
            return Embedding(**fields, proximity=proximity, beta=beta)

        for dtype in precisions(tol, previous.singular_values if previous else None):
            with suppress(PrecisionError):
                return attempt(dtype)
    raise InputError("the proximity is too large for floating-point numbers: scale the weights down, or lower beta")


def _solve(
    pair: Pair,
    frame: Frame,
    proximity: Proximity,
    dim: int,
    tol: float,
    previous: Embedding | None,
    report: Callable[[int, float], None],
) -> dict[str, Any]:
    before = Previous(pair.space, frame, previous) if previous and previous.singular_values[0] else None
    wanted = dim + proximity.tapered
    solution = jdgsvd(pair, first_basis(pair, frame, dim, before), wanted, tol, dim if before else 0, report)
    outcome = {"converged": solution.status == Status.CONVERGED, "status": solution.status.value}
    figures = {"residual": solution.residual, "steps": solution.steps}
    return vectors(pair, frame, proximity, solution.ritz, dim, before) | outcome | figures


def _zeros(graph: Graph, dim: int) -> dict[str, Any]:
    """The fields of an embedding of S = 0."""
    widths = {"source": dim, "target": dim, "guards": search_width(dim) - dim}
    fields: dict[str, Any] = {name: np.zeros((graph.nodes, width), np.float32) for name, width in widths.items()}
    outcome = {"converged": True, "status": Status.CONVERGED.value, "residual": 0.0, "steps": 0}
    return fields | outcome | {"singular_values": np.zeros(dim), "rotation": np.eye(dim)}


def _space(
    nodes: int, dtype: Any, heartbeat: Callable[[], None], cluster: str | None, previous: Embedding | None
) -> Space:
    if cluster is None:
        return LocalSpace(nodes, dtype, heartbeat)
    try:
        from hoped_solver.spaces.cluster.space import ClusterSpace
    except ModuleNotFoundError as error:
        raise ClusterError(
            f"a cluster needs Dask, and {error.name} is missing: pip install 'dask[distributed]'"
        ) from error
    return ClusterSpace(cluster, nodes, dtype, heartbeat, previous.resident if previous else None)


def _check_settings(dim: int, proximity: Proximity, tol: float) -> None:
    if not isinstance(dim, Integral) or not 1 <= int(dim) <= MOST_DIM:
        raise InputError(f"dim is {dim!r}: give a whole number from 1 to {MOST_DIM}")
    if not isinstance(proximity, Proximity):
        *others, last = (f"{entry.class_name}()" for entry in CATALOG.values())
        raise InputError(f"proximity is {proximity!r}: give {', '.join(others)} or {last}")
    if not SMALLEST_TOL <= tol < 1:
        raise InputError(f"tol is {tol!r}: give a number from {SMALLEST_TOL:g} up to, but not including, 1")


def _check_previous(previous: Embedding, graph: Graph, dim: int, proximity: Proximity) -> None:
    if not isinstance(previous, Embedding):
        raise InputError(f"previous is a {type(previous).__name__}: give the Embedding from an earlier call")
    nodes, columns = previous.source.shape
    if columns != dim:
        raise InputError(f"previous has dim {columns}, not {dim}: leave it out to start new coordinates")
    if type(previous.proximity) is not type(proximity):
        raise InputError(f"previous used {previous.proximity}, not {proximity}: leave it out to start new coordinates")
    if nodes > graph.nodes:
        raise InputError(
            f"previous has {nodes} nodes and the graph only {graph.nodes}: keep an empty row for a node that has gone"
        )


class _Reporter:
    """Calls `progress` after each step, and within long steps too, always on the caller's thread."""

    def __init__(self, progress: Callable[[int, float], None] | None) -> None:
        self._progress = progress
        self._thread = threading.get_ident()
        self._latest, self._reported_at = (0, 1.0), time.monotonic()

    def step(self, step: int, residual: float) -> None:
        self._latest, self._reported_at = (step, residual), time.monotonic()
        if self._progress:
            self._progress(step, residual)

    def heartbeat(self) -> None:
        if time.monotonic() - self._reported_at > SECONDS_BETWEEN_REPORTS and threading.get_ident() == self._thread:
            self.step(*self._latest)
