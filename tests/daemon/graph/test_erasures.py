"""Erases across partitions, where only timestamps show the order."""

import random
from itertools import permutations

import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.model.events import ADD, ERASE, EventBatch
from tests.support.changes import interleaved
from tests.support.graphs import weights_of


def event(source, target, stamp, partition, weight=1):
    op = ERASE if target is None else ADD
    return EventBatch.of([source], [target or source], op=op, weight=weight, record_time=stamp, partition=partition)


def after(events, **rules):
    graph = Graph(GraphRules(**rules))
    for one in events:
        graph.apply(one)
        graph.recycle(1)
        graph = graph_from_arrays(graph_to_arrays(graph), graph.rules)
    return weights_of(graph)


@pytest.mark.parametrize(("margin", "kept"), [(60, ["late"]), (0, ["late", "soon"]), (600, [])])
def test_an_erase_wins_within_its_margin_in_any_order(margin, kept):
    events = [event("ann", "old", 10, 0), event("ann", None, 20, 1), event("ann", "soon", 20.5, 2)]
    for order in permutations([*events, event("ann", "late", 81, 3)]):
        assert sorted(target for _, target in after(order, erase_margin=margin)) == kept


def test_a_sum_does_not_carry_its_erased_part():
    add, erase, again = event("ann", "bo", 10, 0, 1000), event("ann", None, 11, 1), event("ann", "bo", 12, 0)
    for order in ((add, erase, again), (add, again, erase), (erase, add, again)):
        assert after(order, repeats="sum") == {}


def test_an_erase_takes_earlier_events_of_its_own_partition_whatever_their_timestamps():
    assert after([event("ann", "bo", 999, 0), event("ann", None, 20, 0)]) == {}


def test_an_erase_spares_later_events_of_its_own_partition():
    events = [event("ann", None, 5, 0), event("ann", "racing", 5, 1), event("ann", "later", 5, 0)]
    assert after(events, erase_margin=0) == after(events) == {("ann", "later"): 1}


@pytest.mark.parametrize("seed", range(10))
def test_repeated_erases_give_one_graph_in_any_order(seed):
    rng, partitions = random.Random(seed), [[], [], []]
    for stamp in range(0, 2000, 10):
        source, target = rng.sample("abcdef", 2)
        erases = rng.random() < 0.1
        partition = rng.randrange(3) if erases else (ord(source) + ord(target)) % 3
        partitions[partition].append(event(source, None if erases else target, stamp, partition))
    graphs = []
    for _ in range(4):
        graph = Graph(GraphRules())
        for one in (one for run in interleaved(partitions, rng, 15) for one in run):
            graph.apply(one)
        graphs.append(weights_of(graph))
    assert graphs[1:] == graphs[:-1]


def test_what_an_erase_leaves_or_drops_is_counted_without_naming_the_node(caplog):
    graph = Graph(GraphRules())
    for one in (event("ann", "late", 100, 0), event("ann", None, 20, 1), event("ann", "soon", 30, 2)):
        graph.apply(one)
    assert (graph.erasures.incomplete, graph.erasures.dropped) == (1, 1)
    assert "leaves 1 edges" in caplog.text
    assert "ann" not in caplog.text
