import numpy as np
import pytest

from hoped.synthetic import social_graph
from tests.support.graphs import adjacency, numbered


@pytest.mark.parametrize(("nodes", "edges"), [(50, 100), (50, 250), (300, 600), (300, 9000), (5000, 50_000)])
@pytest.mark.parametrize("seed", range(3))
def test_the_size_is_exact_and_nodes_are_numbered_by_arrival(nodes, edges, seed):
    graph = social_graph(nodes, edges, seed)
    assert len(np.unique(graph.pairs, axis=0)) == len(graph.pairs) == edges
    assert len(np.unique(graph.pairs)) == len(graph.community) == len(set(graph.ids())) == nodes
    assert np.array_equal(numbered(graph.pairs)[0], graph.pairs)


def test_the_seed_decides_the_graph():
    assert np.array_equal(social_graph(200, 900, 1).pairs, social_graph(200, 900, 1).pairs)
    assert not np.array_equal(social_graph(200, 900, 1).pairs, social_graph(200, 900, 2).pairs)


def test_it_has_the_traits_of_a_social_graph():
    graph = social_graph(10_000, 100_000)
    matrix = adjacency(graph.pairs)
    source, target = graph.pairs.T
    assert matrix.sum(axis=0).max() > 50 * 10
    assert (matrix.sum(axis=1) > 0).mean() > 0.99
    assert 0.1 < matrix.multiply(matrix.T).nnz / matrix.nnz < 0.4
    assert matrix.multiply(matrix @ matrix).nnz / matrix.nnz > 0.15
    assert 0.5 < (graph.community[source] == graph.community[target]).mean() < 0.9
    assert graph.pairs[-1000:].max() > graph.pairs[:-1000].max()

    assert matrix[graph.ring][:, graph.ring].nnz > 0.7 * len(graph.ring) ** 2
    when = np.flatnonzero(np.isin(source, graph.ring)) / len(source)
    assert 0.55 < when.min() < when.max() < 0.75

    neighbours = (matrix + matrix.T).tocsr()
    second_share = [
        np.sort(np.bincount(around := graph.community[neighbours[[node]].indices]))[-2] / len(around)
        for node in graph.merged
    ]
    assert np.median(second_share) > 0.2


def test_an_impossible_size_is_refused():
    with pytest.raises(ValueError, match="edges"):
        social_graph(100, 50)
