"""The fused block kernel against NumPy, and the threads that run it."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from hoped_solver import hope
from hoped_solver.kernels.threads import in_parallel, thread_count
from hoped_solver.spaces import precision
from hoped_solver.spaces.local import LocalSpace
from tests.solver.dense_hope import random_graph


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    nodes=st.integers(1, 100) | st.integers(3000, 5000),
    width=st.sampled_from([16, 32, 48, 64, 80, 96, 176]),
    other_width=st.integers(1, 40),
    share_of_rows=st.floats(0, 1),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_a_sum_of_every_kind_of_term(nodes, width, other_width, share_of_rows, dtype):
    rng, space = np.random.default_rng(nodes), LocalSpace(nodes, dtype)
    a = sp.random_array((nodes, nodes), density=min(1, 4 / nodes), format="csr", rng=rng)
    x, y, weights = rng.random((nodes, width + 16)), rng.random((nodes, width)), rng.random((nodes, 1))
    short = rng.random((int(nodes * share_of_rows), other_width))
    scales, small, z = rng.random(width), rng.random((other_width, width)), space.put(short)
    own = space.compute(space.put(y))
    total = own * scales + space.sparse(a) @ space.put(x)[16 : width + 16] - z @ small
    result = space.compute(total.weighted(space.put(weights)), over=own, against=[z], own_gram=True)
    whole = np.pad(short, ((0, nodes - len(short)), (0, 0)))
    expected = weights * (y * scales + a @ x[:, 16:] - whole @ small)
    tol = 100 * np.finfo(dtype).eps * 40
    np.testing.assert_allclose(space.get(result), expected, atol=1e-4)
    np.testing.assert_allclose(result.squares, (expected**2).sum(axis=0), rtol=tol, atol=tol)
    np.testing.assert_allclose(result.gram[:other_width], whole.T @ expected, atol=tol * nodes)
    np.testing.assert_allclose(np.triu(result.gram[other_width:]), np.triu(expected.T @ expected), atol=tol * nodes * 9)


@pytest.mark.parametrize("width", [16, 96])
@pytest.mark.parametrize("edges", [511, 512, 513, 1024, 50_000])
def test_a_long_row_is_summed_with_little_rounding(width, edges):
    space, x = LocalSpace(edges, np.float32), np.full((edges, width), 0.1, np.float32)
    a = sp.csr_array((np.ones(edges), (np.full(edges, 40), np.arange(edges))), shape=(edges, edges)) + sp.eye_array(
        edges
    )
    product = space.get(space.compute((space.sparse(a) @ space.put(x)) * 2.0))
    np.testing.assert_allclose(product, 2 * (a @ x), rtol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_short_empty_and_long_rows_in_any_order(seed):
    rng, space = np.random.default_rng(seed), LocalSpace(700, np.float32)
    degrees = rng.choice([0, 1, 3, 40, 500], 700, p=rng.dirichlet([2, 1, 1, 0.3, 0.05]))
    a = sp.csr_array(rng.integers(1, 5, (700, 700)) * (rng.permuted(np.arange(700) < degrees[:, None], axis=1)))
    x = space.signs(16, seed)
    assert np.array_equal(space.get(space.compute((space.sparse(a) @ x) * 2.0)), 2 * (a @ space.get(x)))


def test_the_sums_of_a_wide_gram_matrix_take_memory_for_each_thread_alone():
    space = LocalSpace(2000, np.float32)
    x = space.compute(space.signs(1024, 0))
    tracemalloc.start()
    gram = space.compute(x, over=x, own_gram=True).gram
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (gram.diagonal() == 2000).all()
    assert peak < 2 * (thread_count() + 1) * gram.nbytes


def test_sums_that_would_leave_their_arrays_are_refused():
    space = LocalSpace(50, np.float32)
    a, x, short = space.sparse(random_graph(50)), space.signs(16, 0), space.put(np.ones((10, 16)))
    for total, over in [(a @ short, None), (a @ x, x), (x + space.signs(32, 0), None), (x[0:32], None), (x[0:5], None)]:
        with pytest.raises(ValueError, match=r"sum|block|columns"):
            space.compute(total, over=over)


def test_random_signs_are_balanced_and_independent():
    space = LocalSpace(20_000, np.float32)
    signs = np.hstack([space.get(space.signs(32, seed)) for seed in range(2)] + [np.ones((20_000, 1))])
    assert np.abs(signs.T @ signs / 20_000 - np.eye(65)).max() < 0.04


def test_in_parallel_keeps_order_nests_and_raises():
    assert in_parallel(lambda n: sum(in_parallel(abs, range(n))), range(20)) == [sum(range(n)) for n in range(20)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / n, [3, 2, 0, 1])


def test_the_blas_limit_is_lifted_by_the_last_caller_to_leave(monkeypatch):
    monkeypatch.setattr(precision, "_ONE_BLAS_THREAD", precision._OneBlasThread())
    blas = precision._blas().select(user_api="blas")
    with blas.limit(limits=2):
        first, second = precision.one_blas_thread(), precision.one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert {library["num_threads"] for library in blas.info()} == {1}
        assert {library["num_threads"] for library in blas.info()} == {2}


def test_solves_on_several_threads_do_not_disturb_each_other():
    graph = random_graph(8000)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: hope(graph, 16).source, range(3))
    assert all(np.array_equal(first, other) for other in others)
