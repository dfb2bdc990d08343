"""Folded vectors against the solve that follows them."""

import numpy as np
import pytest

from hoped.synthetic import social_graph
from hoped_solver import AdamicAdar, BalancedKatz, CommonNeighbors, Katz, RootedPageRank, hope
from tests.support.graphs import adjacency

PROXIMITIES = [Katz(), RootedPageRank(), CommonNeighbors(), AdamicAdar(), BalancedKatz()]
NODES = 1500


@pytest.fixture(scope="module")
def pairs():
    return np.random.default_rng(0).permutation(social_graph(NODES, 20 * NODES).pairs)


def changed(count, delta, weight):
    return np.full(count, float(delta)), np.tile([float(weight), 1], (count, 1))


def relative_gaps(vectors, truth):
    return np.linalg.norm(vectors - truth, axis=1) / np.linalg.norm(truth, axis=1).clip(1e-12)


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
@pytest.mark.parametrize("sign", [1, -1], ids=["added", "deleted"])
def test_folding_removes_most_of_the_endpoints_error(pairs, proximity, sign):
    before, after = (adjacency(pairs[:-40], NODES), adjacency(pairs, NODES))[::sign]
    old = hope(before, 10, proximity=proximity)
    new = hope(after, 10, proximity=proximity, previous=old)
    folded = old.proximity.fold_in(before, old).add(pairs[-40:], *changed(40, sign, sign > 0))
    stale = fresh = 0
    for side, name in enumerate(("source", "target")):
        rows = np.unique(pairs[-40:, side])
        truth = getattr(new, name)[rows]
        stale += np.linalg.norm(getattr(old, name)[rows] - truth)
        fresh += np.linalg.norm(getattr(folded, name)[np.searchsorted(folded.rows, rows)] - truth)
    assert fresh < 0.6 * stale


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
def test_a_new_node_gets_nearly_its_solved_vectors(pairs, proximity):
    before = adjacency(pairs, NODES)
    links = np.array([(NODES, node) for node in range(20, 30)] + [(node, NODES) for node in range(40, 50)])
    old = hope(before, 16, proximity=proximity)
    new = hope(adjacency(np.vstack((pairs, links))), 16, proximity=proximity, previous=old)
    folder = old.proximity.fold_in(before, old)
    for link in links:
        folded = folder.add(link[None], *changed(1, 1, 1))
    assert relative_gaps(folded.source[-1:], new.source[-1:]) < 0.15
    assert relative_gaps(folded.target[-1:], new.target[-1:]) < 0.15


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
@pytest.mark.parametrize("weight", [1, 1e15])
def test_a_dense_ring_that_arrives_edge_by_edge_stays_bounded(pairs, proximity, weight):
    before = adjacency(pairs, NODES)
    old = hope(before, 16, proximity=proximity)
    ring = range(NODES, NODES + 40)
    anchors = [pair for node in ring for pair in ((node, 3), (3, node))]
    folder = old.proximity.fold_in(before, old)
    for pair in anchors + [(a, b) for a in ring for b in ring if a != b]:
        folded = folder.add(np.array([pair]), *changed(1, weight, weight))
        longest = np.linalg.norm(np.vstack((folded.source, folded.target)).astype(float), axis=1).max()
        scale = np.sqrt(NODES) if proximity.tapered else 1
        assert longest <= 1.051 * scale * np.sqrt(old.gains[0])


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
def test_the_type_of_the_weights_changes_nothing(pairs, proximity):
    wide = adjacency(pairs, NODES).astype(np.float64)
    wide.data[wide.indptr[1] - 1] = 2.0**24  # in float32, adding 1 to this does nothing
    link = np.array([[0, wide.indices[wide.indptr[1] - 1]]])
    old = hope(wide, 8, proximity=proximity)
    first, second = (
        old.proximity.fold_in(one, old).add(link, *changed(1, -(2.0**24), 0)) for one in (wide, wide.astype(np.float32))
    )
    np.testing.assert_array_equal(first.source, second.source)
    np.testing.assert_array_equal(first.target, second.target)


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
def test_folding_into_an_empty_embedding_gives_zeros(proximity):
    empty = adjacency(np.zeros((0, 2), int))
    folded = proximity.fold_in(empty, hope(empty, 4, proximity=proximity)).add(np.array([[0, 1]]), *changed(1, 1, 1))
    assert folded.rows.tolist() == [0, 1]
    assert not folded.source.any() and not folded.target.any()
