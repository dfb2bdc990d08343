"""An iteration that runs out of steps has shown nothing, and must not pass for one that has."""

import math

import numpy as np
import pytest
import scipy.sparse as sp

from hoped_solver import InputError, Katz, RootedPageRank, approximation_error, hope
from hoped_solver.embedding import approximation
from hoped_solver.graph import spectrum
from hoped_solver.jdgsvd import iteration
from tests.solver.dense_hope import apart, proximity_matrix, random_graph

TOL = 2e-6


def path(nodes):
    return (sp.eye_array(nodes, k=1) + sp.eye_array(nodes, k=-1)).tocsr()


def beside_a_flat_spectrum(last):
    """A warm solve that starts with no residual, at σ = 1. New are many values just below that, and `last`."""

    def solve(values, previous=None):
        loops = sp.diags_array(values / (1 + values))  # whose Katz index is diag(values)
        return hope(loops, 2, proximity=Katz(1), tol=TOL, previous=previous)

    return solve(np.r_[np.ones(16), 1 - np.geomspace(1e-7, 0.9, 2000), last], solve(np.ones(16)))


def test_the_probe_takes_as_many_steps_as_its_proof_needs():
    embedding = beside_a_flat_spectrum(0.5)
    assert embedding.converged
    np.testing.assert_allclose(embedding.singular_values, 1, rtol=TOL)


def test_a_direction_that_shows_only_late_in_the_probe_is_found(monkeypatch):
    monkeypatch.setattr(iteration, "MOST_STEPS", 8)
    assert beside_a_flat_spectrum(1 + 2 * TOL).singular_values[0] == pytest.approx(1 + 2 * TOL, rel=TOL)


def test_a_probe_that_runs_out_of_steps_leaves_the_result_unproven(monkeypatch):
    monkeypatch.setattr(iteration, "PROOF_STEPS", 400)
    embedding = beside_a_flat_spectrum(1 + 2 * TOL)
    assert embedding.singular_values[0] < 1 + TOL, "it has missed the largest direction"
    assert (embedding.converged, embedding.status) == (False, "unproven")
    assert embedding.residual <= TOL


@pytest.mark.parametrize("proximity", [Katz(0.999), RootedPageRank(0.999)], ids=str)
def test_an_error_that_cannot_be_estimated_is_nan(monkeypatch, proximity):
    monkeypatch.setattr(iteration, "MOST_STEPS", 2)
    graph = sp.eye_array(1100, k=1) + sp.eye_array(1100, k=-1099)
    assert math.isnan(approximation_error(graph, hope(graph, 4, proximity=proximity)))


def test_the_error_reaches_its_standard_error_when_one_direction_is_all_that_is_left(monkeypatch):
    block = apart(*(sp.csr_array(np.full((50, 50), weight)) for weight in (1.0, 0.83)))
    graph = apart(block, sp.csr_array((1000, 1000)))
    first, second = np.linalg.svdvals(proximity_matrix(block, Katz()))[:2]
    samples, left_out = [], approximation._left_out
    monkeypatch.setattr(approximation, "_left_out", lambda *a, **k: samples.append(left_out(*a, **k)) or samples[-1])
    error = second / np.hypot(first, second)
    assert approximation_error(graph, hope(graph, 1)) == pytest.approx(error, abs=3 * 0.004)
    tails = np.concatenate(samples)
    assert error * (1 - error**2) / 2 * tails.std() / tails.mean() / math.sqrt(len(tails)) < 0.0044


def test_the_norm_of_a_long_path_meets_a_small_tolerance():
    norm = spectrum.spectral_norm(path(3000), False, 1e-9, lambda: None)
    assert norm == pytest.approx(2 * math.cos(math.pi / 3001), rel=1e-9)


def test_a_beta_that_power_iteration_cannot_place_is_refused():
    just_past_the_limit = 1.000001 / (2 * math.cos(math.pi / 5001))
    with pytest.raises(InputError, match="cannot be shown to converge"):
        hope(path(5000), 2, proximity=Katz(just_past_the_limit))


def test_the_limit_of_beta_with_weights_of_both_signs(monkeypatch):
    graph = random_graph(600)
    graph.data = np.random.default_rng(0).normal(size=graph.nnz)
    radius = abs(np.linalg.eigvals(graph.toarray())).max()

    def reaching(share):
        return spectrum.radius_reaching(graph, radius / share, lambda: None)

    assert [reaching(share) for share in (0.5, 0.998, 1.002)] == [None, None, pytest.approx(radius, rel=2e-3)]
    monkeypatch.setattr(spectrum, "MOST_GROWTH_STEPS", 400)
    with pytest.raises(InputError, match="cannot be shown to converge"):
        reaching(0.998)
