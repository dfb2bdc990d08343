"""The graph store against a dictionary that replays the same events."""

import numpy as np
import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.kernels import IN, OUT
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.model.events import ADD, DELETE, ERASE, EventBatch

DAY = 86400.0


def weights_of(graph):
    matrix = graph.snapshot().adjacency.tocoo()
    return dict(zip(zip(graph.names(matrix.row), graph.names(matrix.col), strict=True), matrix.data, strict=True))


def replayed(events, rules):
    history = {}
    for op, source, target, weight, time in events:
        for pair in {(source, target), (target, source)} if rules.undirected else {(source, target)}:
            if op == ADD:
                history.setdefault(pair, []).append((weight, time))
            elif op == DELETE:
                history.pop(pair, None)
        if op == ERASE:
            history = {pair: terms for pair, terms in history.items() if source not in pair}
    now = max(time for op, *_, time in events if op != ERASE)
    expected = {}
    for pair, terms in history.items():
        if rules.repeats == "set":
            terms = [(terms[-1][0], max(time for _, time in terms))]
        terms = [(weight, time) for weight, time in terms if time >= now - (rules.window or np.inf)]
        if terms:
            expected[pair] = sum(weight * 2 ** ((time - now) * rules.decay_rate) for weight, time in terms)
    return expected


def batch_of(events, **columns):
    op, source, target, weight, time = zip(*events, strict=True)
    return EventBatch.of(source, target, op=op, weight=weight, time=time, **columns)


def random_events(rng, count, nodes):
    names = [f"né/{number}" * (1 + number % 3) for number in range(nodes)]
    events = []
    for step in range(count):
        op = rng.choice([ADD, DELETE, ERASE], p=[0.7, 0.28, 0.02])
        source, target = (names[number] for number in rng.integers(nodes, size=2))
        time = step + float(rng.integers(-20, 1))
        events.append((op, source, source if op == ERASE else target, float(rng.integers(-2, 9)), time))
    return events


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("repeats", ["set", "sum"])
@pytest.mark.parametrize(("window", "half_life"), [(None, None), (150, None), (None, 200), (150, 60)])
@pytest.mark.parametrize("nodes", [12, 300])
def test_any_batching_with_restarts_equals_a_replay(undirected, repeats, window, half_life, nodes):
    rules = GraphRules(undirected, repeats, window, half_life)
    rng = np.random.default_rng(nodes)
    events = random_events(rng, 1200, nodes)
    graph, start = Graph(rules), 0
    while start < len(events):
        size = int(rng.integers(1, 120))
        graph.apply(batch_of(events[start : start + size]))
        start += size
        graph.expire()
        graph.recycle(graph.generation + 1)
        if rng.random() < 0.2:
            graph = graph.renumbered(rng.permutation(np.flatnonzero(graph.occupied())))
        if rng.random() < 0.3:
            graph = graph_from_arrays(graph_to_arrays(graph), rules)
    expected = replayed(events, rules)
    assert weights_of(graph) == pytest.approx(expected)
    assert graph.edges == len(expected)
    names = sorted({name for pair in expected for name in pair})
    assert graph.nodes == len(names)
    for name, row in zip(names, graph.find(names), strict=True):
        assert sorted(graph.names(graph.neighbours(row, OUT))) == sorted(b for a, b in expected if a == name)
        assert sorted(graph.names(graph.neighbours(row, IN))) == sorted(a for a, b in expected if b == name)


@pytest.mark.parametrize("repeats", ["set", "sum"])
def test_changes_add_up_to_the_difference_between_snapshots(repeats):
    events = random_events(np.random.default_rng(1), 600, 15)
    graph = Graph(GraphRules(repeats=repeats))
    graph.apply(batch_of(events[:300]))
    snapshot = graph.snapshot()
    changes = graph.apply(batch_of(events[300:]))
    matrix = snapshot.adjacency.toarray()  # built only now, and still the old graph
    np.add.at(matrix, tuple(changes.pairs.T), changes.deltas)
    assert np.array_equal(matrix, graph.snapshot().adjacency.toarray())


def test_a_retry_changes_nothing():
    graph = Graph(GraphRules())
    batch = EventBatch.of(["a", "007"], ["7", "a"])
    assert len(graph.apply(batch)) == 2
    assert len(graph.apply(batch)) == 0
    assert graph.nodes == 3


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (2, 0, 1), (0, 2, 1), (1, 2, 0)])
def test_an_erase_goes_by_record_time_across_partitions_and_restarts(order):
    batches = [
        EventBatch.of(["ann"], ["old"], record_time=10, partition=0),
        EventBatch.of(["ann"], ["ann"], op=ERASE, record_time=20, partition=1),
        EventBatch.of(["new"], ["ann"], record_time=30, partition=2),
    ]
    graph = Graph(GraphRules())
    for index in order:
        graph.apply(batches[index])
        graph.recycle(1)
        graph = graph_from_arrays(graph_to_arrays(graph), graph.rules)
    assert weights_of(graph) == {("new", "ann"): 1}


def test_an_erase_takes_earlier_events_of_its_own_partition_whatever_their_timestamps():
    graph = Graph(GraphRules())
    graph.apply(EventBatch.of(["ann", "ann"], ["bo", "ann"], op=[ADD, ERASE], record_time=[99, 20]))
    assert graph.edges == 0


def chain(first, count, time, **columns):
    numbers = range(first, first + count)
    return EventBatch.of([str(n) for n in numbers], [str(n + 1) for n in numbers], time=time, **columns)


@pytest.mark.parametrize("wild_first", [False, True])
@pytest.mark.parametrize("ahead", [0.9 * DAY, 5e8])
def test_one_wild_timestamp_expires_nothing_even_when_retried(wild_first, ahead):
    graph = Graph(GraphRules(window=DAY))
    batches = [chain(0, 10, 1e9 - np.linspace(0, 0.5 * DAY, 10)), *[chain(50, 1, 1e9 + ahead)] * 4]
    for batch in reversed(batches) if wild_first else batches:
        graph.apply(batch)
        graph.expire()
    assert graph.edges == 11


def test_times_far_ahead_of_their_records_never_move_the_clock():
    graph = Graph(GraphRules(window=DAY))
    graph.apply(chain(0, 10, 1e9, record_time=1e9))
    graph.apply(chain(50, 10, 1e9 + 30 * DAY, record_time=1e9))
    graph.expire()
    assert graph.edges == 20


def test_a_real_leap_in_time_expires_the_graph():
    graph = Graph(GraphRules(window=DAY))
    graph.apply(chain(0, 10, 1e9))
    graph.apply(chain(50, 3, 1.5e9))
    graph.expire()
    assert graph.edges == 3


def test_expiry_follows_the_slowest_active_partition():
    graph = Graph(GraphRules(window=DAY))
    graph.apply(chain(0, 5, 1e9, partition=0))
    graph.apply(chain(50, 5, 1e9 + 5 * DAY, partition=1))
    assert len(graph.expire({0, 1})) == 0
    assert len(graph.expire({1, 2})) == 0  # partition 2 has unread events and no clock yet
    assert len(graph.expire({1})) == 5


def test_rows_are_reused_only_when_no_vectors_use_them():
    graph = Graph(GraphRules())
    graph.apply(chain(0, 1, 0))
    first = graph.snapshot().generation
    graph.apply(chain(0, 1, 0, op=DELETE))
    graph.recycle(first)
    graph.apply(chain(10, 1, 0))
    assert graph.rows == 4
    graph.recycle(graph.snapshot().generation)
    graph.apply(chain(20, 1, 0))
    assert graph.rows == 4
    assert sorted(weights_of(graph)) == [("10", "11"), ("20", "21")]


def test_under_a_window_the_arrays_level_off():
    graph = Graph(GraphRules(repeats="sum", window=10))
    sizes = []
    for step in range(120):
        graph.apply(chain(100 * step, 50, step))
        graph.expire()
        graph.recycle(graph.snapshot().generation)
        sizes.append(sum(array.nbytes for array in graph_to_arrays(graph).values()))
    assert sizes[-1] < 1.1 * sizes[30]


def test_a_partition_with_one_repeated_edge_does_not_stop_expiry():
    graph = Graph(GraphRules(window=10))
    for step in range(50):
        graph.apply(chain(0, 1, step, partition=0))
        graph.apply(chain(100 + 2 * step, 1, step, partition=1))
    graph.expire({0, 1})
    assert graph.edges == 12


def test_an_erase_wins_a_tie_with_another_partition_but_not_with_its_own():
    graph = Graph(GraphRules())
    ends = ["ann", "ann", "ann"], ["ann", "racing", "later"]
    graph.apply(EventBatch.of(*ends, op=[ERASE, ADD, ADD], record_time=5, partition=[0, 1, 0]))
    assert weights_of(graph) == {("ann", "later"): 1}
