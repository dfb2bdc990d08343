"""The graph as plain arrays, for a checkpoint, and back."""

from collections.abc import Mapping

import numpy as np

from hoped.graph.edges import COLUMNS, Blanks
from hoped.graph.graph import Graph
from hoped.graph.ids import IdTable
from hoped.graph.rules import GraphRules

_WITNESS = np.dtype([("event", "<u8"), ("time", "<f8")])
_PARTITION = np.dtype([("partition", "<i4"), ("time", "<f8")])
_ERASED = np.dtype([("key", "<u8"), ("erase", [("record_time", "<f8"), ("partition", "<i4")])])
_CHUNK = 1 << 18


def graph_to_arrays(graph: Graph, blanks: Blanks | None = None) -> dict[str, np.ndarray]:
    """Copies only, since ingest waits meanwhile. Free slots stay in, with -1 for both ends."""
    store = graph.store
    offsets, text = graph.ids.packed(np.arange(graph.rows))
    arrays: dict[str, np.ndarray] = {"id_offsets": offsets, "id_text": text}
    arrays |= {column: store.copy(column, blanks) for column in COLUMNS}
    arrays["erased"] = np.fromiter(graph.erased.items(), _ERASED, len(graph.erased))
    if graph.clock:
        arrays["witnesses"] = np.fromiter(graph.clock.witnesses.items(), _WITNESS)
        arrays["partition_times"] = np.fromiter(graph.clock.partitions.items(), _PARTITION)
    if graph.terms is not None:
        arrays["terms"] = graph.terms.log.copy()
    return arrays


def graph_from_arrays(arrays: Mapping[str, np.ndarray], rules: GraphRules) -> Graph:
    """Every id gets its old row. The edges' slots close ranks."""
    graph = Graph(rules)
    graph.ids = IdTable.of(arrays["id_offsets"], arrays["id_text"])
    graph.erased = dict(arrays["erased"].tolist())
    graph.admit(np.arange(graph.rows))
    store = graph.store
    held = arrays["ends"][:, 0] >= 0
    kept = np.flatnonzero(held)
    store.reserve(len(kept))
    for start in range(0, len(kept), _CHUNK):
        old = kept[start : start + _CHUNK]
        times = arrays["time"][old] if graph.clock else np.zeros(len(old))
        slots = store.change(arrays["ends"][old], np.ones(len(old), np.bool_), arrays["weight"][old], times).slots
        store.record_time[slots], store.partition[slots] = arrays["record_time"][old], arrays["partition"][old]
    if graph.clock:
        graph.clock.witnesses = dict(arrays["witnesses"].tolist())
        graph.clock.partitions = dict(arrays["partition_times"].tolist())
    if graph.terms is not None:
        terms, new_slot = arrays["terms"][held[arrays["terms"]["slot"]]], np.cumsum(held, dtype=np.int32) - 1
        graph.terms.append(new_slot[terms["slot"]], terms["first"], terms["weight"], terms["time"])
    return graph
