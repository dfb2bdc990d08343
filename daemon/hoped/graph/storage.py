"""The graph as plain arrays, for a checkpoint, and back."""

import time
from collections.abc import Mapping

import numpy as np

from hoped.graph.edges import COLUMNS, CopyBuffers
from hoped.graph.graph import Graph
from hoped.graph.ids import IdTable
from hoped.graph.rules import GraphRules

_WITNESS = np.dtype([("event", "<u8"), ("time", "<f8")])
_PARTITION = np.dtype([("partition", "<i4"), ("time", "<f8")])


def graph_to_arrays(graph: Graph, buffers: CopyBuffers | None = None) -> dict[str, np.ndarray]:
    """Copies only, since ingest waits meanwhile. Free slots stay in, with -1 for both ends."""
    store = graph.store
    offsets, text = graph.ids.packed(np.arange(graph.rows))
    arrays: dict[str, np.ndarray] = {"id_offsets": offsets, "id_text": text}
    arrays |= {column: store.copy(column, buffers) for column in COLUMNS}
    arrays["erased"] = graph.erasures.to_array()
    if graph.clock:
        arrays["witnesses"] = np.fromiter(graph.clock.witnesses.items(), _WITNESS)
        arrays["partition_times"] = np.fromiter(graph.clock.partitions.items(), _PARTITION)
    if graph.terms is not None:
        arrays["terms"] = graph.terms.pool.copy()
    if graph.table is not None:
        arrays |= graph.table.to_arrays()
    if graph.trend:
        arrays["trend"] = graph.trend.counts[: graph.rows].copy()
    return arrays


def graph_from_arrays(arrays: Mapping[str, np.ndarray], rules: GraphRules, trend: float | None = None) -> Graph:
    """Every id gets its old row. The edges' slots close ranks."""
    graph = Graph(rules, trend)
    graph.erasures.load(arrays["erased"])
    graph.fill(IdTable.of(arrays["id_offsets"], arrays["id_text"]), arrays)
    if graph.trend and "trend" in arrays:
        graph.trend.counts[: graph.rows] = arrays["trend"]
    if graph.clock:
        graph.clock.witnesses = {event: min(at, time.time()) for event, at in arrays["witnesses"].tolist()}
        graph.clock.partitions = dict(arrays["partition_times"].tolist())
    return graph
