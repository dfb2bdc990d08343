"""What `hope` accepts, and how it refuses the rest."""

import numpy as np
import pytest
import scipy.sparse as sp

from hoped_solver import AdamicAdar, CommonNeighbors, InputError, Katz, RootedPageRank, approximation_error, hope
from tests.solver.dense_hope import apart, assert_is_hope, clique, random_graph

GRAPH = random_graph(60)


def with_weight(value):
    graph = GRAPH.tolil()
    graph[3, 7] = value
    return graph.tocsr()


def split_and_shuffled():
    """Each edge as two halves, with the columns out of order."""
    indices = np.concatenate([np.tile(row[::-1], 2) for row in np.split(GRAPH.indices, GRAPH.indptr[1:-1])])
    return sp.csr_array((np.full(len(indices), 0.5), indices, 2 * GRAPH.indptr), GRAPH.shape)


def read_only():
    graph = GRAPH.astype(np.float32)
    for array in (graph.data, graph.indices, graph.indptr):
        array.flags.writeable = False
    return graph


FORMS = {
    "coo": GRAPH.tocoo,
    "csc": GRAPH.tocsc,
    "lil": GRAPH.tolil,
    "dok": GRAPH.todok,
    "matrix": lambda: sp.csr_matrix(GRAPH),
    "dense": GRAPH.toarray,
    "bool": lambda: GRAPH.astype(bool),
    "bool twice": lambda: sp.coo_array((np.ones(2 * GRAPH.nnz, bool), tuple(np.tile(GRAPH.nonzero(), 2))), GRAPH.shape),
    "int8": lambda: GRAPH.astype(np.int8),
    "int64": lambda: GRAPH.astype(np.int64),
    "duplicates": split_and_shuffled,
    "read only": read_only,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_matrix(form):
    embedding = hope(FORMS[form](), 8)
    assert_is_hope(embedding, GRAPH)
    assert approximation_error(FORMS[form](), embedding) == pytest.approx(approximation_error(GRAPH, embedding))


@pytest.mark.parametrize("proximity", [Katz(), Katz(1e-4), RootedPageRank(), CommonNeighbors(), AdamicAdar()], ids=str)
@pytest.mark.parametrize("make", [split_and_shuffled, lambda: with_weight(1000.0)])
def test_the_arguments_are_not_changed(make, proximity):
    graph, previous = make(), hope(GRAPH, 8, proximity=proximity)
    arrays = [graph.data, graph.indices, graph.indptr, *previous.to_arrays().values()]
    copies = [array.copy() for array in arrays]
    approximation_error(graph, hope(graph, 8, proximity=proximity, previous=previous))
    assert all(map(np.array_equal, arrays, copies, strict=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hope(GRAPH[:10]), r"shape \(10, 60\)"),
        (lambda: hope(with_weight(np.nan)), "row 3 to row 7 has weight nan"),
        (lambda: hope(with_weight(-np.inf)), "weight -inf"),
        (lambda: hope(GRAPH * 1j), "real numbers"),
        (lambda: hope(sp.csr_array(([1.0], [9], [0, 1, 1]), shape=(2, 2))), "malformed"),
        (lambda: hope(with_weight(-200), proximity=RootedPageRank()), "row 3 to row 7 has weight -200: use balanced"),
        (lambda: hope(with_weight(-1), proximity=AdamicAdar()), "Adamic-Adar cannot take negative"),
        (lambda: hope(GRAPH * 1e60, proximity=CommonNeighbors()), "scale the weights down"),
        (lambda: hope(GRAPH, 0), "dim is 0"),
        (lambda: hope(GRAPH, 2.5), "dim is 2.5"),
        (lambda: hope(GRAPH, tol=0), "tol is 0"),
        (lambda: hope(GRAPH, tol=np.nan), "tol is nan"),
        (lambda: hope(GRAPH, proximity="katz"), r"give BalancedKatz\(\), Katz\(\)"),
        (lambda: Katz(-1), "beta is -1"),
        (lambda: RootedPageRank(1), "alpha is 1"),
        (lambda: hope(GRAPH, active=np.ones(5, bool)), "one bool for each of the 60"),
        (lambda: hope(GRAPH, active=np.arange(60) > 0), "not active"),
        (lambda: hope(GRAPH, 8, previous=hope(GRAPH, 4)), "previous has dim 4"),
        (lambda: hope(clique(3), 4, previous=hope(GRAPH, 4)), "previous has 60 nodes"),
        (lambda: hope(GRAPH, 4, proximity=AdamicAdar(), previous=hope(GRAPH, 4)), "previous used Katz"),
        (lambda: approximation_error(clique(3), hope(GRAPH, 4)), "60 nodes"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def signed(nodes):
    graph = random_graph(nodes)
    graph.data = np.random.default_rng(0).choice([-1.0, 1.0], graph.nnz)
    return graph


@pytest.mark.parametrize(
    "graph",
    [
        GRAPH * 1000,
        sp.csr_array(np.roll(np.diag(np.arange(1.0, 8)), 1, axis=1)),
        apart(sp.triu(random_graph(100, 20), 1), clique(3)),
        sp.block_array([[None, GRAPH], [GRAPH.T, None]]).tocsr(),
        signed(100),
        signed(500),
    ],
    ids=["weighted", "cycle", "small cycle beside a dag", "bipartite", "signed", "signed and large"],
)
def test_beta_is_held_to_the_spectral_radius(graph):
    limit = 1 / np.abs(np.linalg.eigvals(graph.toarray())).max()
    for share in (1.0 if graph.min() >= 0 else 1.02, 1.1, 50):
        with pytest.raises(InputError, match="lower beta") as refusal:
            hope(graph, 4, proximity=Katz(share * limit))
        assert float(str(refusal.value).split("= ")[1].split(":")[0]) == pytest.approx(limit, rel=0.02)
    assert_is_hope(hope(graph, 4, proximity=Katz(0.95 * limit)), graph)


def test_the_radius_of_a_long_weighted_cycle():
    weights = np.random.default_rng(0).uniform(0.5, 2, 225)
    graph, limit = sp.csr_array(np.roll(np.diag(weights), 1, axis=1)), np.exp(-np.log(weights).mean())
    with pytest.raises(InputError, match=f"{limit:.4g}"):
        hope(graph, 4, proximity=Katz(1.001 * limit))
    assert_is_hope(hope(graph, 4, proximity=Katz(0.9 * limit)), graph)


@pytest.mark.parametrize("graph", [GRAPH, signed(200), apart(random_graph(1000), clique(13))], ids=range(3))
def test_the_default_beta(graph):
    assert hope(graph, 4).beta == pytest.approx(0.5 / np.linalg.norm(graph.toarray(), 2), rel=1e-5)
