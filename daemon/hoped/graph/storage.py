"""The graph as plain arrays, for a checkpoint, and back."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from hoped.graph.edges import COLUMNS, CopyBuffers
from hoped.graph.graph import Graph
from hoped.graph.ids import IdTable
from hoped.graph.rules import GraphRules

_WITNESS = np.dtype([("event", "<u8"), ("time", "<f8")])
_PARTITION = np.dtype([("partition", "<i4"), ("time", "<f8")])


def copy_buffers(graph: Graph) -> list[CopyBuffers]:
    """For `graph_to_arrays`."""
    return [own.store.copy_buffers(*COLUMNS) for own in graph.inputs]


def graph_to_arrays(graph: Graph, buffers: Sequence[CopyBuffers] = ()) -> dict[str, np.ndarray]:
    """Copies only, since ingest waits meanwhile."""
    offsets, text = graph.ids.packed(np.arange(graph.rows))
    arrays: dict[str, np.ndarray] = {"id_offsets": offsets, "id_text": text}
    for number, own in enumerate(graph.inputs):
        columns = own.to_arrays(buffers[number] if buffers else None)
        arrays |= {_prefix(number) + name: array for name, array in columns.items()}
    arrays["erased"] = graph.erasures.to_array()
    if graph.clock:
        arrays["witnesses"] = np.fromiter(graph.clock.witnesses.items(), _WITNESS)
        arrays["partition_times"] = np.fromiter(graph.clock.partitions.items(), _PARTITION)
    if graph.trend:
        arrays["trend"] = graph.trend.counts[: graph.rows].copy()
    return arrays


def graph_from_arrays(
    arrays: Mapping[str, np.ndarray], rules: GraphRules, trend: float | None = None, weights: Sequence[float] = (1.0,)
) -> Graph:
    """Every id gets its old row. The edges' slots close ranks. An input that has no arrays starts empty."""
    graph = Graph(rules, trend, weights)
    graph.erasures.load(arrays["erased"])
    prefixes = [prefix for prefix in map(_prefix, range(len(weights))) if f"{prefix}ends" in arrays]
    inputs = [
        {name.removeprefix(at): array for name, array in arrays.items() if name.startswith(at)} for at in prefixes
    ]
    graph.fill(IdTable.of(arrays["id_offsets"], arrays["id_text"]), inputs)
    if graph.trend and "trend" in arrays:
        graph.trend.counts[: graph.rows] = arrays["trend"]
    if graph.clock:
        graph.clock.witnesses = {event: min(at, time.time()) for event, at in arrays["witnesses"].tolist()}
        graph.clock.partitions = dict(arrays["partition_times"].tolist())
    return graph


def _prefix(number: int) -> str:
    return f"input{number}/" if number else ""
