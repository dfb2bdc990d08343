"""The fall-back to float64 asks before it takes its memory."""

import tracemalloc

import pytest

from hoped_solver import Katz, approximation_error, hope
from hoped_solver.spaces.precision import before_float64
from tests.solver.dense_hope import apart, clique, random_graph


def refuse():
    raise MemoryError


def test_every_way_into_float64_can_be_refused():
    ordinary, heavy = random_graph(1100), apart(random_graph(1100), clique(2) * 1e5)
    earlier = hope(heavy, 8)
    steep = hope(cliques := apart(*[clique(5)] * 220), 8, proximity=Katz(0.249))
    with before_float64(refuse):
        assert 0 < approximation_error(ordinary, hope(ordinary, 8)) < 1
        for work in (
            lambda: hope(heavy, 8),
            lambda: hope(heavy, 8, previous=earlier),
            lambda: hope(ordinary, 8, tol=1e-6),
            lambda: approximation_error(cliques, steep),
        ):
            with pytest.raises(MemoryError):
                work()
    assert hope(heavy, 8).converged


def test_the_attempt_in_float32_is_freed_first():
    graph, readings = apart(random_graph(10_000), clique(2) * 1e5), []
    hope(graph, 32)  # so that compiling is not traced
    tracemalloc.start()
    try:
        with before_float64(lambda: readings.append(tracemalloc.get_traced_memory())):
            hope(graph, 32)
    finally:
        tracemalloc.stop()
    ((held, peak),) = readings
    assert held < peak / 5
