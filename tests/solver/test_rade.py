import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris

from hoped.synthetic import social_graph
from hoped_solver import InputError
from hoped_solver.rade import PAPER, Form, affinity, rade, rade_from_features, rade_from_rankings
from tests.support import graphs
from tests.support.churn import Churn
from tests.support.retrieval import labelled, mean_average_precision


def dense_affinity(rankings, length):
    w = np.zeros((len(rankings), len(rankings)))
    np.put_along_axis(w, rankings[:, :length], 1 - np.log(np.arange(1, length + 1)) / np.log(length), axis=1)
    return w


def dense_choice(a, merit, pool, dim):
    candidates, chosen = list(np.argsort(-merit)[:pool]), []
    for _ in range(dim):
        chosen.append(max(candidates, key=lambda e: merit[e] / (1 + a[e, chosen].sum())))
        candidates.remove(chosen[-1])
    return chosen


@pytest.fixture(scope="module")
def rankings():
    distances = np.random.default_rng(0).random((150, 150))
    np.fill_diagonal(distances, -1)
    return np.argsort(distances + distances.T)


def test_the_papers_form_follows_its_formulas(rankings):
    a = np.linalg.matrix_power(dense_affinity(rankings, 25), 2)
    chosen = dense_choice(a, a.diagonal(), 200, 12)
    result = rade_from_rankings(rankings, 12)
    assert result.representatives.tolist() == chosen
    assert np.allclose(result.vectors, a[:, chosen], atol=1e-5)
    assert np.array_equal(rade_from_rankings(rankings[:, 1:], 12).vectors, result.vectors)


@pytest.mark.parametrize("steps", [2, 3, 4])
@pytest.mark.parametrize("slab_items", [1, 10**6])
def test_the_default_form_follows_its_formulas_in_slabs_or_whole(rankings, monkeypatch, steps, slab_items):
    monkeypatch.setattr(affinity, "SLAB_ITEMS", slab_items)
    w = dense_affinity(rankings, 6)
    chosen = dense_choice(w @ w, (w @ w).sum(axis=0), 100, 70)
    columns = np.linalg.matrix_power(w, steps)[:, chosen]
    columns /= columns.sum(axis=0) ** (2 / 3)
    result = rade_from_rankings(rankings, 70, form=Form(length=6, pool=100, steps=steps))
    assert result.representatives.tolist() == chosen
    assert np.allclose(result.vectors**2 * columns.sum(axis=1, keepdims=True), columns, atol=1e-6)


def test_the_papers_form_gives_the_papers_figures():
    iris = load_iris()
    on_iris = mean_average_precision(rade_from_features(iris.data).vectors, np.eye(3)[iris.target], cosine=False)
    assert on_iris == pytest.approx(0.8688, abs=0.015)
    wiki, member = labelled("wiki")
    assert mean_average_precision(rade(wiki, form=PAPER).vectors, member, cosine=False) == pytest.approx(
        0.2438, abs=0.015
    )


@pytest.mark.parametrize(("name", "least"), [("wiki", 0.33), ("small-cora", 0.50)])
def test_the_default_form_retrieves_well(name, least):
    adjacency, member = labelled(name)
    assert mean_average_precision(rade(adjacency).vectors, member, cosine=True) >= least


def test_few_vectors_are_zero_on_a_large_graph():
    lengths = np.linalg.norm(rade(graphs.adjacency(graphs.edges("slashdot"))).vectors, axis=1)
    assert (lengths == 0).mean() < 0.01
    assert np.allclose(lengths[lengths > 0], 1, atol=1e-5)


@pytest.mark.parametrize("form", [Form(length=8, pool=20), PAPER])
@pytest.mark.parametrize("seed", range(3))
def test_an_update_equals_a_restart_and_survivors_keep_their_slots(seed, form):
    churn = Churn(seed, 80, 200)
    result = rade(churn.matrix(), 8, keys=churn.keys, form=form)
    for _ in range(25):
        before, old_keys, old_vectors = result, churn.keys.copy(), result.vectors.copy()
        churn.step()
        result = rade(churn.matrix(), 8, keys=churn.keys, previous=before, form=form)
        held = before.representatives
        slots = np.where(churn.keys[held] == old_keys[held], held, -1)
        stayed = np.isin(slots, result.representatives)
        assert np.array_equal(result.representatives[stayed], slots[stayed])
        assert np.array_equal(before.vectors, old_vectors)
        for start in {"slots": slots}, {"slots": result.representatives}, {"previous": before}:
            again = rade(churn.matrix(), 8, keys=churn.keys, form=form, **start)
            assert np.array_equal(again.representatives, result.representatives)
            assert np.array_equal(again.vectors, result.vectors)


def test_the_order_of_the_rows_does_not_matter():
    churn = Churn(0, 300, 700)
    order = churn.rng.permutation(300)
    result = rade(churn.matrix(), 16, keys=churn.keys)
    shuffled = rade(churn.matrix()[order][:, order], 16, keys=churn.keys[order])
    assert np.array_equal(order[shuffled.representatives], result.representatives)
    assert np.allclose(shuffled.vectors, result.vectors[order], atol=1e-6)


def test_growth_replaces_few_representatives():
    pairs = social_graph(10_000, 100_000).pairs
    result, replaced = rade(graphs.adjacency(pairs[:85_000])), 0
    for step in range(1, 16):
        before, result = result, rade(graphs.adjacency(pairs[: round(85_000 * 1.01**step)]), previous=result)
        replaced += (before.representatives != result.representatives).sum()
    assert replaced <= 15


def test_a_new_community_earns_a_slot():
    cliques = [np.ones((size, size)) for size in (3, 3, 30)]
    first = rade(sp.block_diag([sp.csr_array(clique) for clique in cliques[:2]]), 2)
    later = rade(sp.block_diag([sp.csr_array(clique) for clique in cliques]), 2, previous=first)
    assert later.describe(20, 1)[0][0] >= 8


def test_nodes_without_neighbours_get_zeros_and_no_slot():
    result = rade(graphs.adjacency(np.array([[0, 1], [1, 2], [3, 3]]), 6), 5, slots=[4, -1, -1, -1, 1])
    assert sorted(result.representatives) == [-1, -1, 0, 1, 2]
    assert result.representatives[4] == 1
    assert not result.vectors[3:].any()
    assert not result.vectors[:, result.representatives < 0].any()
    assert result.describe(3) == []
    described = result.describe(0, 10)
    assert sorted(row for row, _ in described) == [0, 1, 2]
    assert [value for _, value in described] == sorted(result.vectors[0], reverse=True)[:3]


def test_a_stream_can_start_empty():
    empty = rade(sp.csr_array((0, 0)), 4)
    assert empty.vectors.shape == (0, 4)
    assert sorted(rade(sp.eye_array(2, k=1), 4, previous=empty).representatives) == [-1, -1, 0, 1]


def test_fewer_features_than_the_list_length_and_duplicates():
    assert rade_from_features([[0.0], [0.0], [5.0]], 3).vectors.all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: rade(a.tocsr()[:2]), "shape"),
        (lambda a: rade(a, 0), "dim must be"),
        (lambda a: rade(a, 2, slots=[0, 0]), "distinct"),
        (lambda a: rade(a, 2, slots=[0, 3]), "only 3 rows"),
        (lambda a: rade(a, 2, previous=rade(a, 3)), "3 slots"),
        (lambda a: rade(a).describe(-1), "row -1"),
        (lambda a: Form(length=2), "length"),
        (lambda a: rade_from_rankings([[0, 1], [1, 2]]), "row 1 of rankings names an item outside"),
        (lambda a: rade_from_rankings([[1, 1], [1, 0]]), "row 0 of rankings names an item twice"),
        (lambda a: rade_from_features([[np.nan]]), "finite"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call(sp.eye_array(3, k=1))
