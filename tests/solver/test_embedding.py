"""Coordinates that continue from one embedding to the next, and across a checkpoint."""

import io

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

from hoped_solver import Embedding, InputError, Katz, hope
from hoped_solver.jdgsvd import iteration
from tests.solver.dense_hope import PROXIMITIES, apart, assert_is_hope, clique, random_graph

GRAPH = random_graph(400)
GROWN = apart(GRAPH, sp.csr_array((3, 3))) + sp.csr_array(([1.0, 1.0], ([5, 401], [300, 77])), shape=(403, 403))


def stacked(embedding, rows=400):
    return np.vstack([embedding.source[:rows], embedding.target[:rows]])


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=str)
def test_a_warm_start_is_as_near_the_previous_vectors_as_a_rotation_can_bring_it(proximity):
    before = hope(GRAPH, 20, proximity=proximity)
    after = hope(GROWN, 20, proximity=proximity, previous=before)
    np.testing.assert_allclose(orthogonal_procrustes(stacked(after), stacked(before))[0], np.eye(20), atol=1e-4)


def test_nothing_moves_when_nothing_changes_or_all_weights_decay():
    first = embedding = hope(GRAPH, 20)
    for decay in np.geomspace(1, 1e-9, 20):
        embedding = hope(GRAPH * decay, 20, previous=embedding)
        assert embedding.steps == 1
    np.testing.assert_allclose(stacked(embedding), stacked(first), atol=1e-5)


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=str)
@pytest.mark.parametrize("cliques", [40, 200])
def test_the_choice_among_equal_singular_values_is_kept(proximity, cliques):
    graph = apart(*[clique(5)] * cliques)
    first = embedding = hope(graph, 32, proximity=proximity)
    for _ in range(4):
        embedding = hope(graph, 32, proximity=proximity, previous=embedding)
    np.testing.assert_allclose(stacked(embedding), stacked(first), atol=2e-3)


def test_a_cold_solve_has_its_columns_in_order():
    embedding = hope(GRAPH, 20)
    np.testing.assert_allclose((embedding.source**2).sum(axis=0), embedding.singular_values, rtol=1e-4)


def test_unused_columns_stay_zero_as_the_rank_grows():
    embedding = None
    for nodes in range(2, 7):
        embedding = hope(clique(nodes), 8, previous=embedding)
        assert np.count_nonzero(embedding.singular_values) == nodes
        assert not stacked(embedding)[:, nodes:].any()


def test_a_crossing_within_the_tolerance_does_not_swap_the_last_direction(monkeypatch):
    def two_edges(second):
        return apart(GRAPH * 0.01, sp.csr_array([[0, 1.0], [0, 0]]), sp.csr_array([[0, second], [0, 0]]))

    # A weak tie between them turns the top vector as the second gains on the first.
    tie = sp.csr_array(([1e-4], ([400], [403])), shape=(404, 404))
    before, graph = hope(two_edges(0.99) + tie, 1, proximity=Katz(0.5)), two_edges(0.9999) + tie
    after = hope(graph, 1, proximity=Katz(0.5), previous=before)
    assert_is_hope(after, graph)
    assert np.abs(after.source - before.source).max() < 0.001
    monkeypatch.setattr(iteration, "DAMPING_SHARE", 0)
    assert np.abs(hope(graph, 1, proximity=Katz(0.5), previous=before).source - before.source).max() > 0.1


def test_aligned_to_recovers_a_rotation_and_later_solves_continue_it():
    embedding, turn = hope(GRAPH, 20), ortho_group.rvs(20, random_state=0)
    source, target = embedding.source[:300] @ turn, embedding.target[:300] @ turn
    source[::3] = target[::3] = 0
    aligned = embedding.aligned_to(source, target)
    np.testing.assert_allclose(stacked(aligned), stacked(embedding) @ turn, atol=1e-5)
    later = hope(GRAPH, 20, previous=aligned)
    assert later.steps == 1
    np.testing.assert_allclose(stacked(later), stacked(aligned), atol=1e-4)
    with pytest.raises(InputError, match="20 columns"):
        embedding.aligned_to(source[:, :5], target[:, :5])


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=str)
def test_a_checkpoint_continues_exactly(proximity):
    embedding, file = hope(GROWN, 20, proximity=proximity, active=np.arange(403) != 402), io.BytesIO()
    np.savez(file, allow_pickle=False, **embedding.to_arrays())
    restored = Embedding.from_arrays(np.load(io.BytesIO(file.getvalue())), proximity)
    assert repr(restored) == repr(embedding)
    graph = GROWN + sp.eye_array(403)
    first, second = (hope(graph, 20, proximity=proximity, previous=start) for start in (embedding, restored))
    assert np.array_equal(stacked(first), stacked(second))


def test_a_damaged_checkpoint_is_refused():
    arrays = hope(GRAPH, 4).to_arrays()
    with pytest.raises(InputError, match="target is not"):
        Embedding.from_arrays(arrays | {"target": arrays["target"][:-1]}, Katz())
    with pytest.raises(InputError, match="lacks source"):
        Embedding.from_arrays({name: array for name, array in arrays.items() if name != "source"}, Katz())


def test_the_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        hope(GRAPH, 4).source[0] = 1
