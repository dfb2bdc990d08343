"""`hope` against a dense SVD, cold and warm, on the graphs that trouble iterative solvers."""

import doctest

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, eigs, svds

from hoped_solver import Katz, RootedPageRank, approximation_error, hope
from hoped_solver.embedding import solve
from hoped_solver.jdgsvd import iteration
from tests.solver.dense_hope import PROXIMITIES, apart, assert_is_hope, clique, proximity_matrix, random_graph
from tests.support import graphs

each_proximity = pytest.mark.parametrize("proximity", PROXIMITIES, ids=lambda p: type(p).__name__)


def star(nodes):
    return sp.csr_array((np.ones(nodes - 1), (np.zeros(nodes - 1, int), np.arange(1, nodes))), shape=(nodes, nodes))


def reweighted(graph, weights):
    return sp.csr_array((weights(np.random.default_rng(1), graph.nnz), graph.indices, graph.indptr), graph.shape)


def spread_weights(graph):
    return reweighted(graph, lambda rng, count: 10 ** rng.uniform(-5, 5, count))


def few_heavy_edges(graph):
    return reweighted(graph, lambda rng, count: rng.permutation(np.r_[np.logspace(0, 10, 14), np.ones(count - 14)]))


HARD_GRAPHS = {
    "no nodes": lambda: sp.csr_array((0, 0)),
    "no edges": lambda: sp.csr_array((200, 200)),
    "one loop": lambda: sp.eye_array(1, format="csr"),
    "fewer nodes than dim": lambda: random_graph(7, 2),
    "about as many nodes as columns": lambda: random_graph(35, 2),
    "low rank": lambda: sp.csr_array(sp.kron(random_graph(6, 2), np.ones((40, 40)))),
    "dag": lambda: sp.triu(random_graph(300, 12), 1, format="csr"),
    "chain": lambda: sp.eye_array(300, k=1, format="csr"),
    "cycle": lambda: sp.csr_array(np.roll(np.eye(250), 1, axis=1)),
    "star out": lambda: star(300),
    "star in": lambda: star(300).T.tocsr(),
    "star both ways": lambda: star(300) + star(300).T,
    "bipartite": lambda: sp.block_array([[None, random_graph(150)], [sp.csr_array((150, 150)), None]], format="csr"),
    "bipartite both ways": lambda: sp.block_array([[None, random_graph(150)], [random_graph(150).T, None]]).tocsr(),
    "disconnected": lambda: apart(*(random_graph(60, seed=seed) for seed in range(5))),
    "equal values across dim": lambda: apart(random_graph(80), *[clique(4)] * 60),
    "ten orders of weights": lambda: spread_weights(random_graph(300)),
    "a few heavy edges": lambda: few_heavy_edges(random_graph(300)),
    "huge weights": lambda: random_graph(200) * 1e25,
    "tiny weights": lambda: random_graph(200) * 1e-25,
    "a heavy edge that leads nowhere": lambda: apart(random_graph(200), star(2) * 1e12),
}


@each_proximity
@pytest.mark.parametrize("name", HARD_GRAPHS)
def test_hard_graph_cold_and_warm(name, proximity):
    graph = HARD_GRAPHS[name]()
    cold = hope(graph, 16, proximity=proximity)
    assert_is_hope(cold, graph)
    earlier = graph[: graph.shape[0] * 9 // 10, : graph.shape[0] * 9 // 10]
    assert_is_hope(hope(graph, 16, proximity=proximity, previous=hope(earlier, 16, proximity=proximity)), graph)
    emptied = apart(earlier, sp.csr_array((graph.shape[0] - earlier.shape[0],) * 2))
    assert_is_hope(hope(emptied, 16, proximity=proximity, previous=cold), emptied)


@each_proximity
@pytest.mark.parametrize(("rings", "size"), [(1, 30), (5, 12), (22, 9)])
def test_rings_that_appear_apart_are_found(proximity, rings, size):
    old = random_graph(300, 3)
    # A clique adds nothing to rooted PageRank's top, but a new hub does.
    ring = star(size * 3).T + star(size * 3) if isinstance(proximity, RootedPageRank) else clique(size)
    new = apart(old, *[ring] * rings)
    assert_is_hope(hope(new, 24, proximity=proximity, previous=hope(old, 24, proximity=proximity)), new)


@pytest.mark.parametrize("seed", range(4))
def test_a_direction_just_above_the_last_is_found_in_a_large_graph(seed):
    old = random_graph(20_000, seed=seed)
    proximity = Katz(hope(old, 1).beta)
    before = hope(old, 16, proximity=proximity)
    hidden = before.singular_values[-1] * 1.01
    after = hope(apart(old, star(2) * (hidden / proximity.beta)), 16, proximity=proximity, previous=before)
    np.testing.assert_allclose(after.singular_values, np.sort([*before.singular_values, hidden])[:0:-1], rtol=1e-3)


@each_proximity
def test_the_dominant_component_is_deleted(proximity):
    rest = random_graph(200, 3)
    before = hope(apart(random_graph(150, 30) * 100, rest), 16, proximity=proximity)
    after = apart(sp.csr_array((150, 150)), rest)
    assert_is_hope(hope(after, 16, proximity=proximity, previous=before), after)


@pytest.mark.parametrize("share", [0.01, 0.9, 0.999])
def test_beta_up_to_the_radius(share):
    graph = random_graph(250)
    beta = share / np.abs(np.linalg.eigvals(graph.toarray())).max()
    cold = hope(graph, 16, proximity=Katz(beta))
    assert cold.beta == beta
    assert_is_hope(cold, graph)
    assert_is_hope(hope(graph, 16, proximity=Katz(beta * 0.99), previous=cold), graph)


@pytest.mark.parametrize("beta", [0.3, 1.0, 2.0])
def test_any_beta_suits_a_dag(beta):
    graph = sp.triu(random_graph(250, 12), 1, format="csr")
    assert_is_hope(hope(graph, 16, proximity=Katz(beta)), graph)


@pytest.mark.parametrize("alpha", [0.05, 0.85, 0.99])
def test_alpha(alpha):
    graph = random_graph(250, 2)
    assert_is_hope(hope(graph, 16, proximity=RootedPageRank(alpha)), graph)


@pytest.mark.parametrize("proximity", [PROXIMITIES[0], PROXIMITIES[2]], ids=str)
def test_negative_weights(proximity):
    graph = reweighted(random_graph(250), lambda rng, count: rng.normal(size=count))
    assert_is_hope(hope(graph, 16, proximity=proximity), graph)


@each_proximity
@pytest.mark.parametrize(("dim", "tol"), [(1, 1e-3), (5, 1e-2), (37, 1e-4), (100, 1e-3), (16, 1e-7)])
def test_other_sizes_and_tolerances(proximity, dim, tol):
    graph = random_graph(300)
    embedding = hope(graph, dim, proximity=proximity, tol=tol)
    assert embedding.residual <= tol
    assert_is_hope(embedding, graph, tol)


@each_proximity
def test_spare_rows_are_not_nodes(proximity):
    graph = apart(sp.csr_array((6, 6)), random_graph(9, 2), sp.csr_array((3, 3)))
    active = np.arange(18) >= 6
    embedding = hope(graph, 16, proximity=proximity, active=active, previous=hope(clique(18), 16, proximity=proximity))
    assert_is_hope(embedding, graph, active=active)
    assert not embedding.source[:6].any()
    assert not embedding.target[:6].any()


def changed(graph, change, rng):
    a, nodes = graph.toarray(), graph.shape[0]
    match change:
        case "add":
            a[rng.integers(nodes, size=8), rng.integers(nodes, size=8)] = rng.uniform(0.5, 3)
        case "delete":
            a *= rng.random(a.shape) > 0.1
        case "erase hub":
            hub = a.sum(axis=0).argmax()
            a[hub], a[:, hub] = 0, 0
        case "decay":
            a *= 0.01
        case "ring":
            return apart(graph, clique(rng.integers(2, 12)))
        case "grow":
            return apart(graph, random_graph(30, 2, seed=rng.integers(99)))
    return sp.csr_array(a)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(PROXIMITIES),
    st.integers(2, 150),
    st.integers(1, 24),
    st.lists(st.sampled_from(["add", "delete", "erase hub", "decay", "ring", "grow"]), min_size=1, max_size=6),
    st.integers(0, 1000),
)
def test_any_history_ends_with_the_right_embedding(proximity, nodes, dim, changes, seed):
    rng, graph = np.random.default_rng(seed), random_graph(nodes, 3, seed)
    embedding = hope(graph, dim, proximity=proximity)
    for change in changes:
        graph = changed(graph, change, rng)
        embedding = hope(graph, dim, proximity=proximity, previous=embedding)
        assert_is_hope(embedding, graph)


def test_the_papers_beta_on_cora():
    pairs = graphs.edges("cora")
    graph = graphs.adjacency(pairs).astype(float)

    def katz(a, x):
        total = 0 * x
        while abs(x := 0.1 * (a @ x)).max() > 1e-7:
            total += x
        return total

    transposed = graph.T.tocsr()
    s = LinearOperator(graph.shape, lambda x: katz(graph, x), lambda x: katz(transposed, x), dtype=float)
    exact = svds(s, 24, tol=1e-2, rng=0, return_singular_vectors=False)
    before = hope(graphs.adjacency(pairs[:-100]), 24, proximity=Katz(0.1))
    for embedding in (hope(graph, 24, proximity=Katz(0.1)), hope(graph, 24, proximity=Katz(0.1), previous=before)):
        assert embedding.converged
        np.testing.assert_allclose(embedding.singular_values, np.sort(exact)[::-1], rtol=1e-3)


@each_proximity
def test_a_small_batch_takes_fewer_steps_and_the_same_input_gives_the_same_output(proximity):
    pairs = graphs.edges("mathoverflow")
    before, graph = hope(graphs.adjacency(pairs[:-300]), 32, proximity=proximity), graphs.adjacency(pairs)
    first, second = (hope(graph, 32, proximity=proximity, previous=before) for _ in range(2))
    assert first.converged
    assert first.steps <= 3 < before.steps
    assert np.array_equal(first.source, second.source)
    assert np.array_equal(first.target, second.target)


@each_proximity
def test_the_estimated_error_of_a_larger_graph(proximity):
    graph = random_graph(1100)
    embedding, s = hope(graph, 32, proximity=proximity), proximity_matrix(graph, proximity)
    exact = np.linalg.norm(np.linalg.svdvals(s)[32:]) / np.linalg.norm(s)
    assert approximation_error(graph, embedding) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("nodes", [400, 1100])
@pytest.mark.parametrize("share", [0.97, 0.99999])
def test_the_error_where_the_series_is_slow(nodes, share):
    graph = random_graph(nodes)
    proximity = Katz(share / abs(eigs(graph, 1, v0=np.ones(nodes))[0][0]))
    embedding, s = hope(graph, 16, proximity=proximity), proximity_matrix(graph, proximity)
    exact = np.linalg.norm(s - embedding.source.astype(float) @ embedding.target.T) / np.linalg.norm(s)
    assert approximation_error(graph, embedding) == pytest.approx(exact, rel=0.03, abs=2e-4)


def test_the_estimated_error_when_one_direction_is_left_out():
    graph = apart(*(sp.csr_array(np.full((50, 50), weight)) for weight in (1.0, 0.95)), sp.csr_array((1000, 1000)))
    first, second = np.linalg.svd(proximity_matrix(graph[:100, :100], Katz()), compute_uv=False)[:2]
    assert approximation_error(graph, hope(graph, 1)) == pytest.approx(second / np.hypot(first, second), abs=0.02)


def path(nodes):
    return (sp.eye_array(nodes, k=1) + sp.eye_array(nodes, k=-1)).tocsr()


def test_a_direction_just_above_a_flat_spectrum_is_found():
    before = hope(path(5000), 4, proximity=Katz(0.25))
    after = hope(apart(path(5000), sp.csr_array([[2.004]])), 4, proximity=Katz(0.25), previous=before)
    assert after.singular_values[0] == pytest.approx(0.501 / 0.499, rel=1e-3)


def test_a_huge_hub_needs_no_second_solve_in_float64():
    nodes, steps = 100_000, []
    hub = sp.csr_array((np.ones(nodes), (np.arange(nodes), np.zeros(nodes, int))), shape=(nodes, nodes))
    graph = hub + sp.random_array((nodes, nodes), density=2 / nodes, rng=0).astype(bool)
    assert hope(graph, 16, progress=lambda step, _: steps.append(step)).converged
    assert [step for step in steps if step] == sorted(step for step in steps if step)


def test_a_grid():
    line = 2 * np.cos(np.pi * np.arange(1, 101) / 101)
    values = np.sort(np.add.outer(line, line).ravel())[:-33:-1] / (4 * line[0])
    embedding = hope(sp.kronsum(path(100), path(100)), 32)
    assert embedding.converged
    np.testing.assert_allclose(embedding.singular_values, values / (1 - values), rtol=1e-3)


def test_a_solve_that_runs_out_of_steps_says_so_and_can_be_continued(monkeypatch):
    graph = random_graph(300)
    with monkeypatch.context() as patch:
        patch.setattr(iteration, "MOST_STEPS", 2)
        early = hope(graph, 16)
    assert (early.converged, early.status, early.steps) == (False, "step limit", 2)
    assert early.residual > 1e-3
    assert_is_hope(hope(graph, 16, previous=early), graph)


def test_progress_is_reported_within_steps_and_can_cancel(monkeypatch):
    monkeypatch.setattr(solve, "SECONDS_BETWEEN_REPORTS", 0)
    graph, reports = random_graph(300), []
    embedding = hope(graph, 16, progress=lambda *report: reports.append(report))
    assert reports[-1] == (embedding.steps, embedding.residual)
    assert len(reports) > 5 * embedding.steps
    with pytest.raises(ZeroDivisionError):
        hope(graph, 16, progress=lambda step, _: 1 / (step - 2))


def test_the_example_in_the_docstring():
    assert doctest.testmod(solve) == (0, 3)
