"""Balanced Katz against its dense definition, and what it is for. `test_hope` has it on the hard graphs too."""

import numpy as np
import pytest
import scipy.sparse as sp

from hoped.synthetic import social_graph
from hoped_solver import BalancedKatz, InputError, Katz, approximation_error, hope
from tests.solver.dense_hope import PROXIMITIES, apart, assert_is_hope, clique, random_graph
from tests.support.balanced import balanced_katz, balanced_scores
from tests.support.graphs import adjacency
from tests.support.recall import recall, sources_of, split, top_targets

PAIRS = social_graph(400, 6000).pairs


def solved(graph, dim=16, **options):
    return hope(graph, dim, proximity=BalancedKatz(), **options)


def scores(embedding):
    return embedding.source.astype(float) @ embedding.target.T


def assert_close(found, truth, slack=3e-3):
    assert np.linalg.norm(found - truth) <= slack * np.linalg.norm(truth)


def weighted(seed, pairs=PAIRS):
    """Weights of both signs, stored zeros and loops; and a decay for each."""
    rng, graph = np.random.default_rng(seed), adjacency(np.vstack((pairs, [(3, 3), (9, 9)]))).astype(float)
    decay = graph.copy()
    graph.data = rng.lognormal(sigma=2, size=graph.nnz) * rng.choice([1, 0, -1], graph.nnz, p=[0.8, 0.1, 0.1])
    decay.data = np.exp2(-rng.exponential(2, graph.nnz))
    return graph, decay


def decayed(graph, decay):
    return sp.csr_array((graph.data * decay.data, graph.indices, graph.indptr), graph.shape)


@pytest.mark.parametrize("dim", [1, 16, 45, 100])
@pytest.mark.parametrize("unit", [1, 1e-30, 1e200])
def test_scores_equal_the_dense_ones_in_any_unit(dim, unit):
    graph, _ = weighted(dim)
    assert_close(scores(solved(graph * unit, dim)), balanced_scores(graph.toarray(), dim))


@pytest.mark.parametrize("seed", range(3))
def test_decay_reaches_the_model_apart_from_the_weights(seed):
    graph, decay = weighted(seed)
    earlier = solved(adjacency(PAIRS[:5000]))
    embedding = solved(decayed(graph, decay), decay=decay, previous=earlier)
    assert_close(scores(embedding), balanced_scores(graph.toarray(), 16, decay.toarray()))
    values = np.linalg.svdvals(balanced_katz(graph.toarray(), decay.toarray())[0])
    error = approximation_error(decayed(graph, decay), embedding, decay=decay)
    assert error == pytest.approx(np.linalg.norm(values[16:]) / np.linalg.norm(values), abs=1e-4)
    # The decay may come with other entries than the weights.
    assert_close(
        scores(solved(decayed(graph, decay), decay=decay.toarray() + (decay.toarray() == 0))), scores(embedding)
    )


@pytest.mark.parametrize("share", [0, -1, 2, np.nan])
def test_a_decay_that_is_no_share_is_refused(share):
    with pytest.raises(InputError, match=r"from row 0 to row 1 .* a decay of"):
        solved(clique(3), decay=clique(3) * share)


def test_an_old_component_fades():
    young, old = random_graph(150, 8), clique(25)
    lengths = []
    for halvings in (0, 1, 6, 12):
        decay = apart(young, old * 2.0**-halvings)
        lengths.append(np.abs(scores(solved(decay, decay=decay))[150:]).max())
    assert lengths[0] > lengths[1] > lengths[2] == lengths[3] == 0


def test_users_and_items_in_any_order_are_solved_on_shared_rows():
    rng = np.random.default_rng(0)
    places = rng.permutation(700)
    pairs = places[PAIRS % [400, 300] + [0, 400]]
    earlier = solved(adjacency(pairs[pairs.max(axis=1) < 650], 650))
    for previous in (None, earlier):
        embedding = solved(graph := adjacency(pairs, 700), previous=previous)
        assert_is_hope(embedding, graph)
        assert not embedding.source[places[400:]].any() and not embedding.target[places[:400]].any()
    assert np.linalg.norm(embedding.source[:650] - earlier.source) < 0.7 * np.linalg.norm(earlier.source)
    both = adjacency(np.vstack((pairs, pairs[:50, ::-1])), 700)
    assert_is_hope(solved(both, previous=embedding), both)


@pytest.mark.parametrize("graph", [sp.eye_array(300, k=1), apart(*[clique(4)] * 60)], ids=["chain", "equal cliques"])
def test_a_flat_spectrum_gives_vectors(graph):
    assert np.linalg.matrix_rank(solved(graph).source) == 16


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=repr)
@pytest.mark.parametrize("dim", [3, 24])
def test_leading_vectors_are_those_of_a_smaller_solve(proximity, dim):
    graph = adjacency(PAIRS)
    turned = hope(graph, 48, proximity=proximity, tol=1e-5, previous=hope(graph.T, 48, proximity=proximity))
    source, target = turned.leading(dim)
    assert_close(source @ target.T, scores(hope(graph, dim, proximity=proximity, tol=1e-5)))


@pytest.mark.parametrize(
    "addition",
    [sp.csr_array([[0, 1e9], [0, 0]]), adjacency(np.arange(1, 30_001)[:, None] * [1, 0]), clique(100)],
    ids=["payment", "hub", "ring"],
)
def test_a_disconnected_addition_leaves_the_others_alone(addition):
    graph, _ = split("college")
    before, after, nodes = solved(graph, 64), solved(apart(graph, addition), 64), graph.shape[0]
    sources = np.flatnonzero(before.lengths[0])
    old, new = (top_targets(e.source[:nodes], e.target[:nodes], graph, sources, 10) for e in (before, after))
    assert (old[:, :, None] == new[:, None]).any(axis=2).mean() > 0.95
    old, new = (np.einsum("ik,ijk->ij", e.source[sources], e.target[old]) for e in (before, after))
    assert np.mean(np.abs(new / old - 1) <= 0.1) > 0.99


@pytest.mark.parametrize("name", ["wiki-vote", "bitcoin", "college"])
def test_it_beats_popularity_and_katz_and_stands_skewed_weights(name):
    seen, hidden = split(name)
    task, skewed = (seen, hidden, sources_of(hidden, 1500)), seen.astype(float)
    skewed.data = np.random.default_rng(0).lognormal(sigma=2, size=seen.nnz)
    embeddings = solved(seen, 64), solved(skewed, 64), hope(seen, proximity=Katz())
    own, with_weights, katz = (recall(e.source, e.target, *task) for e in embeddings)
    assert own > max(katz, recall(*np.zeros((2, seen.shape[0], 1)), *task))
    assert with_weights > 0.85 * own


@pytest.mark.parametrize("seed", range(3))
def test_folding_follows_new_weights_replies_and_deletes(seed):
    rng, edges = np.random.default_rng(seed), social_graph(3000, 45_000).pairs
    graph, decay = weighted(seed, edges)
    graph = abs(graph) * 1e6
    old = solved(decayed(graph, decay), decay=decay)
    known = edges[rng.choice(len(edges), 12, replace=False)]
    pairs = np.vstack((known[:4], known[4:8, ::-1], known[8:]))
    weights = 1e6 * np.concatenate((rng.lognormal(sigma=2, size=8), np.zeros(4)))
    after, fresh = decayed(graph, decay).toarray(), decay.toarray()
    folder = BalancedKatz().fold_in(decayed(graph, decay), old, decay)
    folder.prepare()
    folded = folder.add(pairs, weights - after[*pairs.T], np.column_stack((weights, np.ones(12))))
    after[*pairs.T], fresh[*pairs.T] = weights, 1
    new = solved(after, decay=fresh, previous=old)
    for name in ("source", "target"):
        truth = getattr(new, name)[folded.rows]
        assert np.linalg.norm(getattr(folded, name) - truth) < 0.5 * np.linalg.norm(
            getattr(old, name)[folded.rows] - truth
        )


def test_a_returned_edge_gives_weight_to_the_replies_to_all_the_others():
    """The node has 100 edges and gets its first answer, which is then only a third of its target."""
    graph = adjacency(np.vstack((PAIRS, np.column_stack((np.full(100, 400), np.arange(100, 200))))))
    old = solved(graph)
    folded = BalancedKatz().fold_in(graph, old).add(np.array([[150, 400]]), np.ones(1), np.ones((1, 2)))
    new = solved(graph + adjacency(np.array([[150, 400]])), previous=old)
    assert not old.target[400].any()
    assert_close(folded.target[-1], new.target[400], 0.2)
