import numpy as np
import pytest

from hoped_solver.graph.neighborhoods import neighborhoods
from hoped_solver.rade import DEFAULT, PAPER
from hoped_solver.rade.lists import NearestLists
from tests.support import graphs
from tests.support.churn import Churn, closed_neighborhoods


def low_cap(sizes):
    """Falls to 0 at a size that small graphs cross in both directions."""
    return (16 >> np.minimum(sizes // 3, 5)).astype(np.int32)


def dense_lists(matrix, ties, depth, nearness):
    closed = closed_neighborhoods(matrix)
    scores = closed * nearness(closed.sum(axis=0).astype(int)) @ closed
    np.fill_diagonal(scores, 0)
    order = np.lexsort((np.broadcast_to(-ties.astype(int), scores.shape), -scores))[:, :depth]
    return np.where(np.take_along_axis(scores, order, axis=1) > 0, order, -1)


def lists_of(matrix):
    return NearestLists(neighborhoods(matrix, None, None), DEFAULT.depth, DEFAULT.nearness)


def updated(lists, matrix):
    """Update the lists, check them against a fresh build, and return how many were scanned."""
    lists.update(neighborhoods(matrix, None, lists.graph))
    assert np.array_equal(lists.nodes[:, : DEFAULT.depth], lists_of(matrix).nodes[:, : DEFAULT.depth])
    return lists.scanned


def test_the_weight_halves_at_each_doubling_and_ends_at_1024():
    sizes = np.array([1, 2, 3, 4, 511, 512, 1023, 1024, 10**6])
    assert DEFAULT.nearness(sizes).tolist() == [512, 256, 256, 128, 2, 1, 1, 0, 0]


@pytest.mark.parametrize("nearness", [DEFAULT.nearness, PAPER.nearness, low_cap], ids=["default", "paper", "low cap"])
@pytest.mark.parametrize(("depth", "edges"), [(1, 100), (4, 60), (4, 400), (23, 250)])
@pytest.mark.parametrize("seed", range(3))
def test_updates_equal_the_dense_definition(seed, depth, edges, nearness):
    churn = Churn(seed, 50, edges)
    lists = NearestLists(neighborhoods(churn.matrix(), churn.keys, None), depth, nearness)
    scanned = rows = 0
    for _ in range(40):
        churn.step()
        # With the third seed, most keys are equal and the row numbers must break the ties.
        keys = churn.keys % np.uint64(3) if seed == 2 else churn.keys
        lists.update(neighborhoods(churn.matrix(), keys, lists.graph))
        assert np.array_equal(lists.nodes[:, :depth], dense_lists(churn.matrix(), lists.graph.ties, depth, nearness))
        scanned, rows = scanned + lists.scanned, rows + len(keys)
    assert scanned < rows / 2


def test_a_sliding_window_over_a_real_graph_scans_few_lists_and_a_backlog_all():
    pairs = np.random.default_rng(0).permutation(graphs.edges("wiki-vote"))
    lists = lists_of(graphs.adjacency(pairs[:80_000], 7115))
    for start in range(40, 240, 40):
        assert updated(lists, graphs.adjacency(pairs[start : 80_000 + start], 7115)) < 7115 / 10
    assert updated(lists, graphs.adjacency(pairs[3000:83_000], 7115)) == 7115


def test_a_hub_crosses_the_cap_both_ways():
    others = np.random.default_rng(0).integers(1, 1030, (1500, 2))
    spokes = np.column_stack([np.zeros(1029, int), np.arange(1, 1030)])
    lists = lists_of(graphs.adjacency(np.vstack([others, spokes[:1021]]), 1030))
    for count in 1022, 1023, 1029, 1022, 1024, 1015:
        matrix = graphs.adjacency(np.vstack([others, spokes[:count]]), 1030)
        updated(lists, matrix)
    assert np.array_equal(lists.nodes[:, :23], dense_lists(matrix, lists.graph.ties, 23, DEFAULT.nearness))


def test_two_hubs_with_a_million_neighbours_gain_and_lose_some():
    def fans(first, last):
        leaves = np.arange(first, last)
        return graphs.adjacency(np.column_stack([np.tile(leaves, 2), np.repeat([0, 1], len(leaves))]))

    assert updated(lists_of(fans(2, 1_000_002)), fans(1002, 1_001_002)) <= 2002
