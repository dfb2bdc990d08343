"""What a solve leaves to the graph alone: the signs of its directions, and exact zeros."""

import numpy as np
import pytest
import scipy.sparse as sp

from hoped_solver import CommonNeighbors, RootedPageRank, hope
from tests.solver.dense_hope import PROXIMITIES, apart, assert_is_hope, clique, proximity_matrix, random_graph

each_proximity = pytest.mark.parametrize("proximity", PROXIMITIES, ids=lambda p: type(p).__name__)


@each_proximity
@pytest.mark.parametrize("undirected", [False, True])
def test_the_order_of_the_rows_flips_no_sign(proximity, undirected):
    graph, order = random_graph(500, 6), np.random.default_rng(0).permutation(500)
    graph = graph + graph.T if undirected else graph
    first, second = (hope(one, 16, proximity=proximity, tol=1e-5) for one in (graph, graph[order][:, order]))
    for name in ("source", "target"):
        assert np.linalg.norm(getattr(first, name)[order] - getattr(second, name)) < 0.01 * np.linalg.norm(first.source)


@pytest.mark.parametrize("proximity", [p for p in PROXIMITIES if p != RootedPageRank()], ids=repr)
@pytest.mark.parametrize("warm", [False, True])
def test_components_that_no_direction_covers_are_exactly_zero(proximity, warm):
    """Under rooted PageRank a small component is as strong as a large one, and so is covered."""
    small = [sp.eye_array(3, k=1), clique(2), clique(3), sp.eye_array(1)] * 40
    graph = apart(random_graph(300, 12), *small)
    previous = hope(apart(sp.csr_array((300, 300)), *small), 8, proximity=proximity) if warm else None
    embedding = hope(graph, 8, proximity=proximity, previous=previous)
    assert_is_hope(embedding, graph)
    u, _, vt = np.linalg.svd(proximity_matrix(graph, proximity))
    covered = np.stack((np.linalg.norm(u[:, :8], axis=1), np.linalg.norm(vt[:8], axis=0))) > 1e-9
    assert not covered[:, 300:].any()
    assert np.array_equal(embedding.lengths > 0, covered)


def test_two_step_proximities_have_more_components_than_the_graph():
    """Between users and items that point back, a path of two edges never changes sides."""
    graph = sp.block_array([[None, random_graph(150, 10)], [random_graph(150, 10, seed=1), None]])
    sources = hope(graph, 1, proximity=CommonNeighbors()).source
    assert sources[:150].any() != sources[150:].any()


def test_a_direction_that_many_equal_components_share_is_kept():
    embedding = hope(sp.kron(sp.eye_array(100_000), [[0, 1], [0, 0]]), 4)
    np.testing.assert_allclose(np.square(embedding.lengths).sum(axis=1), embedding.singular_values.sum(), rtol=1e-3)
