"""Several inputs against a replay of each in a dictionary."""

from dataclasses import replace

import numpy as np
import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.kernels import OUT
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.model.events import ADD, DELETE, ERASE, EventBatch
from hoped.model.popularity import IN_DEGREE
from tests.support.changes import change, decoded
from tests.support.graphs import weights_of

WEIGHTS = 1.0, 5.0, 0.25


def replayed(batches, rules):
    """For each pair, each input's weight as of its latest event, and the share of that which is left."""
    history, now = {}, 0
    for number, events in batches:
        for op, source, target, weight, time in events:
            for pair in {(source, target), (target, source)} if rules.undirected else {(source, target)}:
                if op == ADD:
                    history.setdefault((pair, number), []).append((weight, time))
                elif op == DELETE:
                    history.pop((pair, number), None)
            if op == ERASE:
                history = {key: terms for key, terms in history.items() if source not in key[0]}
            now = now if op == ERASE else time
    parts = {}
    for (pair, number), terms in history.items():
        terms = terms[-1:] if rules.repeats == "set" else terms
        if terms := [(weight, time) for weight, time in terms if time >= now - (rules.window or np.inf)]:
            latest = terms[-1][1]
            total = sum(weight * 2 ** ((time - latest) * rules.decay_rate) for weight, time in terms)
            parts.setdefault(pair, {})[number] = total, 2 ** ((latest - now) * rules.decay_rate)
    return parts


def random_batches(rng, nodes):
    step = 0
    for _ in range(60):
        events = []
        for _ in range(rng.integers(1, 30)):
            op, step = rng.choice([ADD, DELETE, ERASE], p=[0.74, 0.25, 0.01]), step + 1
            source, target = map(str, rng.integers(nodes, size=2))
            events.append((op, source, source if op == ERASE else target, float(rng.integers(-2, 9)), step))
        yield int(rng.integers(len(WEIGHTS))), events


def by_ids(graph, matrix):
    matrix = matrix.tocoo()
    return dict(zip(zip(graph.names(matrix.row), graph.names(matrix.col), strict=True), matrix.data, strict=True))


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("repeats", ["set", "sum"])
@pytest.mark.parametrize(("window", "half_life"), [(None, None), (150, None), (None, 200), (150, 60)])
def test_the_graph_is_the_weighted_sum_of_its_inputs(undirected, repeats, window, half_life):
    rules, rng = GraphRules(undirected, repeats, window, half_life, erase_margin=0), np.random.default_rng(3)
    batches, graph = list(random_batches(rng, 10)), Graph(rules, weights=WEIGHTS)
    for number, events in batches:
        op, source, target, weight, time = zip(*events, strict=True)
        graph.apply(EventBatch.of(source, target, op=op, weight=weight, record_time=time, partition=number), number)
        graph.expire()
        graph.recycle(graph.generation + 1)
        if rng.random() < 0.2:
            graph = graph.renumbered(rng.permutation(np.flatnonzero(graph.occupied())))
        if rng.random() < 0.2:
            graph = graph_from_arrays(graph_to_arrays(graph), rules, weights=WEIGHTS)

    parts = replayed(batches, rules)
    assert any(len(own) == 3 for own in parts.values())
    sums = {pair: sum(WEIGHTS[n] * w * left for n, (w, left) in own.items()) for pair, own in parts.items()}
    assert weights_of(graph) == pytest.approx(sums)
    snapshot = graph.snapshot(damps=True)
    lefts = by_ids(graph, snapshot.decay) if half_life else dict.fromkeys(parts, 1)
    for pair, weight in by_ids(graph, snapshot.model_adjacency).items():
        mass = sum(WEIGHTS[n] * np.sign(w) * abs(w) ** 0.25 * left for n, (w, left) in parts[pair].items())
        assert np.sign(weight) * abs(weight) ** 0.25 * lefts[pair] ** 0.75 == pytest.approx(mass, abs=1e-6)
        assert not mass or lefts[pair] == pytest.approx(max(left for w, left in parts[pair].values() if w))
    names = sorted({name for pair in parts for name in pair})
    assert (graph.nodes, graph.edges) == (len(names), len(parts))
    for name, row in zip(names, graph.find(names), strict=True):
        assert sorted(graph.names(graph.neighbours(row, OUT))) == sorted(b for a, b in parts if a == name)
        assert graph.popularity()[row, IN_DEGREE] == sum(b == name and w > 0 for (_, b), w in sums.items())


def test_changes_add_up_to_the_difference_between_snapshots():
    graph, matrix = Graph(GraphRules(repeats="sum"), weights=WEIGHTS), np.zeros((10, 10))
    for number, events in random_batches(np.random.default_rng(1), 10):
        op, source, target, weight, _ = zip(*events, strict=True)
        changes = graph.apply(EventBatch.of(source, target, op=op, weight=weight), number)
        np.add.at(matrix, tuple(changes.pairs.T), changes.deltas)
    assert np.array_equal(matrix, graph.snapshot().adjacency.toarray())


def test_tables_with_the_same_keys_and_a_truncate_touch_only_their_own_input():
    graph = Graph(GraphRules(), weights=(1, 10, 100))
    graph.apply(EventBatch.of(["a"], ["b"]), 2)
    for number in (0, 1):
        rows = [({"id": key}, change("c", after={"a": "a", "b": b}, sequence=1), 0) for key, b in enumerate("bc")]
        graph.apply(decoded(rows)[0], number)
    graph.apply(decoded([({"id": 1}, None, 0)])[0], 1)
    assert weights_of(graph) == {("a", "b"): 111, ("a", "c"): 1}
    graph.apply(decoded([(None, change("t", sequence=100), 0)])[0], 0)
    assert weights_of(graph) == {("a", "b"): 110}
    assert [own.table.unplaced for own in graph.inputs[:2]] == [0, 0]


ERASED_AT = 10_000
STAMPS = {
    "a topic's earlier record": ({"record_time": ERASED_AT - 1}, False),
    "a topic's later record": ({"record_time": ERASED_AT + 100}, True),
    "an earlier line": ({"time": ERASED_AT - 1}, False),
    "a later line": ({"time": ERASED_AT + 100}, True),
    "a line without a time": ({}, False),
    "a backfill": ({"time": ERASED_AT + 100, "partition": -2}, False),
}


@pytest.mark.parametrize("edge", STAMPS)
@pytest.mark.parametrize("stamp", ["record_time", "time"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_erase_reaches_another_input_whichever_is_read_first(edge, stamp, order):
    columns, stays = STAMPS[edge]
    erase = EventBatch.of(["a"], ["a"], op=ERASE, **{stamp: ERASED_AT})
    batches, graph = (
        (erase, EventBatch.of(["a"], ["b"], **{"partition": 1} | columns)),
        Graph(GraphRules(), None, (1, 1)),
    )
    for number in order:
        graph.apply(batches[number], number)
    assert graph.edges == stays


def test_a_line_that_erases_without_a_time_takes_other_inputs_history_but_not_its_own_later_lines():
    graph, edge = Graph(GraphRules(), weights=(1, 2)), EventBatch.of(["a"], ["b"])
    graph.apply(EventBatch.of(["a"], ["a"], op=ERASE), 0)
    graph.apply(replace(edge, record_time=np.array([1.7e9]), partition=np.array([1], np.int32)), 1)
    graph.apply(edge, 0)
    assert weights_of(graph) == {("a", "b"): 1}
