import numpy as np
import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.edges import COLUMNS
from hoped.graph.storage import copy_buffers, graph_to_arrays
from hoped.model.events import EventBatch


def add_chain(graph, start, end):
    numbers = np.arange(start, end)
    graph.apply(EventBatch.of(list(map(str, numbers)), list(map(str, numbers + 1)), weight=numbers + 2, time=numbers))


@pytest.mark.parametrize("window", [None, 1e6])
@pytest.mark.parametrize("edges_meanwhile", [0, 3, 5000])
def test_copies_are_whole_however_many_edges_came_after_their_buffers(window, edges_meanwhile):
    graph = Graph(GraphRules(window=window))
    add_chain(graph, 0, 100)
    for_snapshot, for_checkpoint = graph.store.copy_buffers("ends", "weight"), copy_buffers(graph)
    add_chain(graph, 100, 100 + edges_meanwhile)
    expected = graph.snapshot().adjacency, graph_to_arrays(graph)
    snapshot, arrays = graph.snapshot(for_snapshot), graph_to_arrays(graph, for_checkpoint)
    graph.apply(EventBatch.of(["0"], ["1"], weight=99, time=50))

    assert (snapshot.adjacency != expected[0]).nnz == 0
    for column in COLUMNS:
        np.testing.assert_array_equal(arrays[column], expected[1][column], strict=True)
