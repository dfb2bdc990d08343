from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag
from scipy.stats import rankdata, spearmanr
from sklearn.metrics import roc_auc_score

from hoped.synthetic import social_graph
from hoped_solver import InputError, RootedPageRank, hope
from hoped_solver.ambiguity import ambiguity
from hoped_solver.graph.neighborhoods import tie_breakers
from tests.support import graphs
from tests.support.churn import Churn, closed_neighborhoods
from tests.support.merging import merge, simple_edges


def embedding_of(source, target, beta):
    sigma, turn = np.linalg.eigh(source.T.astype(np.float64) @ source)
    solved = hope(sp.eye_array(len(source)), source.shape[1])
    return replace(solved, source=source, target=target, beta=beta, singular_values=sigma[::-1], rotation=turn.T[::-1])


def random_vectors(nodes, beta=0.1):
    source, target = np.random.default_rng(0).standard_normal((2, nodes, 6), np.float32)
    return embedding_of(source, target, beta)


def dense_affinities(matrix, vectors, i, sample):
    a, s, t, beta = matrix.toarray(), vectors.source, vectors.target, vectors.beta or 0
    links = closed_neighborhoods(matrix) - np.eye(len(a))
    degree = links.sum(axis=1)
    c_inverse = np.linalg.inv(s.T @ s)
    g = s + t - beta * (np.outer(a[:, i], s[i] + t[i] @ c_inverse) + np.outer(a[i], t[i] + s[i] @ c_inverse))
    g = (g / np.linalg.norm(g, axis=1, keepdims=True) * (degree > 1)[:, None])[sample]
    h = (links * (degree <= 256)[:, None] / np.sqrt(np.maximum(degree, 1)) * (np.arange(len(a)) != i))[sample]
    h /= np.maximum(np.linalg.norm(h, axis=1, keepdims=True), 1e-9)
    shared = (h @ h.T) ** 0.25 * (1 - np.eye(len(sample)))
    return g @ g.T + 2 * (links[np.ix_(sample, sample)] + shared) + np.eye(len(sample)) / 2


def gain_and_score(w, first):
    a11, a22, a12 = first @ w @ first, ~first @ w @ ~first, first @ w @ ~first
    gain = np.sqrt(a11) + np.sqrt(a22) - np.sqrt(w.sum())
    return gain, max(gain, 0) * (1 - np.clip(a12 / np.sqrt(a11 * a22), 0, 1)) ** 3


@pytest.mark.parametrize("beta", [0.1, None])
def test_each_score_is_the_dense_formula_for_its_split(beta):
    churn = Churn(0, 320, 900)
    churn.links[:3, :280] = 1  # linked hubs, which are neither scanned nor scored whole
    matrix, vectors, ties = churn.matrix(), random_vectors(320, beta), tie_breakers(churn.keys)
    result = ambiguity(matrix, vectors, keys=churn.keys)
    links = closed_neighborhoods(matrix) - np.eye(320)
    gains, best_gains = [], []
    for i in range(0, 320, 2):
        neighbors = np.flatnonzero(links[i])
        larger, smaller = result.split(i)
        assert sorted([*larger, *smaller]) == neighbors.tolist()
        assert len(larger) >= len(smaller)
        if len(neighbors) < 2:
            assert result.scores[i] == 0
            continue
        sample = neighbors[np.argsort(ties[neighbors])[:64]]
        w = dense_affinities(matrix, vectors, i, sample)
        gain, score = gain_and_score(w, np.isin(sample, larger))
        assert result.scores[i] == pytest.approx(score, abs=1e-4)
        if len(sample) <= 7:
            splits = (np.arange(1, 2 ** (len(sample) - 1))[:, None] >> np.arange(len(sample)) & 1).astype(bool)
            gains.append(gain)
            best_gains.append(max(gain_and_score(w, first)[0] for first in splits))
    assert sum(gains) > 0.95 * sum(best_gains)


@pytest.mark.parametrize("size", [6, 200])
@pytest.mark.parametrize("settings", [{}, {"proximity": RootedPageRank()}])
def test_a_node_in_two_communities_comes_first_and_is_split_between_them(size, settings):
    rng = np.random.default_rng(0)
    links = block_diag(*(rng.random((n, n)) < max(0.05, 5 / n) for n in (size + 2, size)), 0)
    links[-1, :-1] = 1
    matrix = sp.csr_array(links, dtype=np.float32)
    result = ambiguity(matrix, hope(matrix, dim=4, **settings))
    assert np.argmax(result.scores) == 2 * size + 2
    assert [group.tolist() for group in result.split(2 * size + 2)] == [
        list(range(size + 2)),
        list(range(size + 2, 2 * size + 2)),
    ]


def test_neither_a_rotation_nor_the_order_of_the_rows_matters():
    churn, vectors = Churn(1, 300, 3000), random_vectors(300)
    order, turn = churn.rng.permutation(300), np.linalg.qr(churn.rng.standard_normal((6, 6)))[0]
    turned = embedding_of(vectors.source[order] @ turn, vectors.target[order] @ turn, 0.1)
    shuffled = ambiguity(churn.matrix()[order][:, order], turned, keys=churn.keys[order])
    assert np.allclose(shuffled.scores, ambiguity(churn.matrix(), vectors, keys=churn.keys).scores[order], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_node_is_rescored_whenever_its_sample_changes(seed):
    def samples():
        ties, links = tie_breakers(churn.keys), closed_neighborhoods(churn.matrix()) - np.eye(len(churn.keys))
        return [(churn.keys[i], sorted((ties[j], j) for j in np.flatnonzero(row))[:64]) for i, row in enumerate(links)]

    churn = Churn(seed, 200, 4000)
    result = ambiguity(churn.matrix(), random_vectors(200), keys=churn.keys)
    for _ in range(15):
        before, old_samples, old_scores = result, samples(), result.scores.copy()
        churn.step()
        vectors = random_vectors(len(churn.keys))
        result = ambiguity(churn.matrix(), vectors, keys=churn.keys, previous=before)
        full = ambiguity(churn.matrix(), vectors, keys=churn.keys)
        assert np.array_equal(before.scores, old_scores)
        for i, sample in enumerate(samples()):
            if i >= len(old_samples) or sample != old_samples[i]:
                assert result.scores[i] == full.scores[i]
                assert np.array_equal(result.split(i)[0], full.split(i)[0])


def test_the_rotation_reaches_every_node_even_if_no_edge_changes():
    matrix = Churn(0, 500, 3000).matrix()
    result, vectors = ambiguity(matrix, random_vectors(500)), random_vectors(500, beta=0.4)
    for _ in range(100):
        result = ambiguity(matrix, vectors, previous=result)
        assert result.rescored <= 6
    assert np.array_equal(result.scores, ambiguity(matrix, vectors).scores)


def test_the_demos_merged_accounts_come_out_near_the_top_as_the_graph_grows():
    graph = social_graph(10_000, 100_000)
    embedding = result = None
    for edges in 99_000, 100_000:
        matrix = graphs.adjacency(graph.pairs[:edges])
        embedding = hope(matrix, dim=32, previous=embedding)
        result = ambiguity(matrix, embedding, previous=result)
    assert result.rescored < 4000
    assert spearmanr(result.scores, ambiguity(matrix, embedding).scores).statistic >= 0.99
    ranks = rankdata(-result.scores)[graph.merged]
    assert (ranks <= 20).sum() >= 6
    assert np.median(ranks) <= 100


def test_merged_nodes_are_found_and_split_in_a_real_graph():
    merged = merge(simple_edges("facebook"), 0.1)
    result = ambiguity(merged.adjacency, hope(merged.adjacency, dim=32))
    assert roc_auc_score(merged.is_merged, result.scores) > 0.93
    assert merged.split_ari(result.split) > 0.75


@pytest.mark.parametrize("scale", [0, 1e-25, 1e15])
def test_scores_are_finite_at_any_scale_of_the_vectors(scale):
    vectors = random_vectors(100)
    vectors = replace(vectors, source=vectors.source * scale, target=vectors.target * scale)
    scores = ambiguity(Churn(0, 100, 500).matrix(), vectors).scores
    assert np.isfinite(scores).all()
    assert scores.max() > 0


def test_the_scale_of_the_weights_does_not_matter():
    matrix = Churn(0, 100, 500).matrix().astype(np.float64)
    plain = ambiguity(matrix, hope(matrix, dim=8, tol=1e-4)).scores
    for scale in 1e-60, 1e60:
        assert np.allclose(ambiguity(scale * matrix, hope(scale * matrix, dim=8, tol=1e-4)).scores, plain, atol=0.02)


def test_a_stream_can_start_empty():
    empty = ambiguity(sp.csr_array((0, 0)), random_vectors(0))
    path = ambiguity(sp.eye_array(3, k=1), random_vectors(3), previous=empty)
    assert (path.scores > 0).tolist() == [False, True, False]


def test_bad_input_names_the_cause():
    matrix, vectors = sp.eye_array(3, k=1), random_vectors(3)
    with pytest.raises(InputError, match="embed this graph"):
        ambiguity(matrix, random_vectors(2))
    with pytest.raises(InputError, match="row 3"):
        ambiguity(matrix, vectors).split(3)
