"""The graph store against a dictionary that replays the same events."""

from time import time as present

import numpy as np
import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.kernels import IN, OUT
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.model.events import ADD, DELETE, ERASE, EventBatch
from tests.support.graphs import weights_of

DAY = 86400.0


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


@pytest.mark.parametrize("ahead", [360, 7200, 0.99 * DAY])
@pytest.mark.parametrize("stamped", ["rightly", "ahead too", "not at all"])
def test_the_clock_does_not_outrun_the_records_or_the_present(ahead, stamped, caplog):
    graph, now = Graph(GraphRules(window=3600)), present()
    record_time = {"rightly": now, "ahead too": now + ahead, "not at all": np.nan}[stamped]
    graph.apply(chain(0, 100, now - np.linspace(3400, 0, 100), record_time=np.fmin(record_time, now)))
    graph.apply(chain(500, 3, now + ahead, record_time=record_time))
    graph.expire()
    assert graph.edges == 103
    assert "in the future" in caplog.text


def test_a_stream_in_local_time_still_expires():
    graph = Graph(GraphRules(window=3600))
    stamps = 1e9 + 60 * np.arange(400)
    graph.apply(chain(0, 400, stamps + 7200, record_time=stamps))
    graph.expire()
    assert graph.edges == 181


@pytest.mark.parametrize("timeless", [{"op": ERASE, "time": np.nan}, {"time": 1e9}])
@pytest.mark.parametrize("had_edges", [False, True])
def test_a_partition_that_tells_no_time_does_not_stop_expiry(timeless, had_edges):
    graph = Graph(GraphRules(window=10))
    if had_edges:
        graph.apply(chain(900, 1, 0, partition=1))
    for step in range(50):
        graph.apply(chain(2 * step, 1, step, partition=0))
        graph.apply(chain(800, 1, **timeless, partition=1, record_time=step))
    graph.expire({0, 1})
    assert graph.edges == 11 + ("op" not in timeless)
