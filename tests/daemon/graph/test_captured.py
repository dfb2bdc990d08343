"""The graph of a captured table against the table itself, in any order that Kafka allows."""

import random

import numpy as np
import pytest

from hoped.graph import Graph, GraphRules
from hoped.graph.storage import graph_from_arrays, graph_to_arrays
from hoped.model.events import DELETE, ERASE, EventBatch
from tests.support.changes import START, Table, change, decoded, interleaved
from tests.support.graphs import weights_of


def apply(graph, *records, **fields):
    batch, rejections = decoded([(*record, 0)[:3] for record in records], **fields)
    assert rejections == []
    return graph.apply(batch)


def row(number, a, b, **others):
    return {"id": number, "a": a, "b": b} | others


def filled(rng, steps=900, **options):
    table = Table(rng, **options)
    for _ in range(steps):
        table.step()
    return table


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(("repeats", "keyed"), [("set", True), ("sum", True), ("set", False)])
@pytest.mark.parametrize(("window", "half_life"), [(None, None), (50, None), (50, 30)])
@pytest.mark.parametrize("seed", range(3))
def test_any_order_with_restarts_equals_the_table(undirected, repeats, keyed, window, half_life, seed):
    rng, rules = random.Random(seed), GraphRules(undirected, repeats, window, half_life)
    table, graph = filled(rng, keyed=keyed), Graph(rules)
    for records in interleaved(table.partitions, rng):
        apply(graph, *records)
        graph.expire()
        graph.recycle(graph.generation + 1)
        if rng.random() < 0.2:
            graph = graph.renumbered(np.flatnonzero(graph.occupied())[::-1])
        if rng.random() < 0.3:
            graph = graph_from_arrays(graph_to_arrays(graph), rules)
    expected = table.weights(rules, START + 99)
    assert expected
    assert weights_of(graph) == pytest.approx(expected)
    assert (graph.edges, graph.inputs[0].table.edges_without_entry, graph.inputs[0].table.unplaced) == (
        len(expected),
        0,
        0,
    )
    targets = [target for _, target in expected]
    assert graph.store.positive_in_degrees(graph.find(targets)).tolist() == [targets.count(one) for one in targets]


@pytest.mark.parametrize("repeats", ["set", "sum"])
def test_changes_add_up_and_a_replay_changes_nothing(repeats):
    rng, graph = random.Random(5), Graph(GraphRules(repeats=repeats))
    graph.rows_for([*map(str, range(8)), "?"])
    runs, matrix = list(interleaved(filled(rng).partitions, rng)), np.zeros((9, 9))
    for records in runs:
        changes = apply(graph, *records)
        np.add.at(matrix, tuple(changes.pairs.T), changes.deltas)
    assert np.array_equal(matrix, graph.snapshot().adjacency.toarray())
    assert len(apply(graph, *(record for run in runs for record in run if record[0]))) == 0


def test_after_compaction_a_tombstone_alone_deletes():
    rng, graph = random.Random(1), Graph(GraphRules())
    table = filled(rng)
    read = [len(records) for records in table.partitions]
    apply(graph, *(record for records in table.partitions for record in records))
    for _ in range(100):
        table.step()
    for records, start in zip(table.partitions, read, strict=True):
        apply(graph, *{str(record[0]): record for record in records[start:]}.values())
    assert weights_of(graph) == table.weights(graph.rules)


def test_a_truncate_leaves_other_tables_of_the_topic():
    graph = Graph(GraphRules())
    for number, name in enumerate(("east", "west")):
        apply(graph, ({"id": number}, change("c", None, row(number, name, "x"), table=name)))
    apply(graph, (None, change("t", sequence=9, table="east")))
    assert weights_of(graph) == {("west", "x"): 1}


def test_a_row_that_becomes_unusable_loses_its_edge():
    graph = Graph(GraphRules())
    apply(graph, ({"id": 1}, change("c", None, row(1, 5, 6))))
    batch, [rejection] = decoded([({"id": 1}, change("u", None, row(1, 5, None)), 0)])
    graph.apply(batch)
    assert (rejection.reason, graph.edges) == ("b is missing or null", 0)


@pytest.mark.parametrize(("op", "target"), [(DELETE, "6"), (ERASE, "5")])
def test_an_edge_that_goes_by_other_means_frees_its_rows(op, target):
    graph = Graph(GraphRules())
    apply(graph, ({"id": 1}, change("c", None, row(1, 5, 6))))
    graph.apply(EventBatch.of(["5", "7"], [target, "8"], op=[op, 0]))
    apply(graph, ({"id": 1}, None))
    assert weights_of(graph) == {("7", "8"): 1}


def without_keys():
    """As a checkpoint of format 1, or a backfill, leaves it."""
    graph = Graph(GraphRules())
    graph.apply(EventBatch.of(["1", "3", "5", "5"], ["2", "4", "6", "0"]))
    return graph


@pytest.mark.parametrize(
    "records",
    [
        [({"id": 1}, change("d", row(1, 1, 2))), ({"id": 1}, None)],
        [({"a": 1, "b": 2}, None)],
        [({"id": 1}, change("u", None, row(1, 1, 2))), ({"id": 1}, None)],
    ],
)
def test_an_edge_without_a_key_is_deleted_by_its_ends(records):
    graph = without_keys()
    for record in records:
        apply(graph, record)
    assert (graph.edges, ("1", "2") in weights_of(graph), graph.inputs[0].table.unplaced) == (3, False, 0)


@pytest.mark.parametrize(
    ("record", "added"),
    [
        (({"id": 3}, change("d", row(3, 0, 0))), []),
        (({"id": 3}, None), []),
        (({"id": 3, "a": 5}, change("d", row(3, 5, 0))), []),
        (({"id": 3}, change("u", None, row(3, 5, 7))), [row(3, 5, 7)]),
    ],
)
def test_a_change_that_cannot_be_placed_counts_until_a_snapshot_mends_it(record, added):
    graph = without_keys()
    apply(graph, record)
    graph = graph_from_arrays(graph_to_arrays(graph), graph.rules)
    assert (graph.edges, graph.inputs[0].table.unplaced) == (4 + len(added), 1)
    rows = [*added, row(1, 1, 2), row(2, 3, 4), row(4, 5, 0)]
    for one in rows:
        apply(graph, ({"id": one["id"]}, change("r", None, one, snapshot="last" if one is rows[-1] else "true")))
    assert weights_of(graph) == {(str(one["a"]), str(one["b"])): 1 for one in rows}
    assert graph.inputs[0].table.unplaced == 0


def test_a_first_snapshot_keeps_a_backfill():
    graph = without_keys()
    apply(graph, ({"id": 1}, change("r", None, row(1, 8, 9), snapshot="last")))
    assert graph.edges == 5


def test_a_key_that_rows_share_is_noticed_and_can_be_ignored():
    records = [({"a": 1}, change("c", None, row(number, 1, number))) for number in range(2, 6)]
    believing, ignoring = Graph(GraphRules()), Graph(GraphRules())
    apply(believing, *records)
    apply(ignoring, *records, row_keys=False)
    assert (believing.inputs[0].table.displaced, ignoring.inputs[0].table.displaced, ignoring.edges) == (3, 0, 4)


def test_deleted_rows_are_forgotten():
    graph, numbers = Graph(GraphRules()), np.arange(4000)
    [template] = decoded([({"id": 0}, change("c", None, row(0, 1, 2)), 0)])[0].row
    for hour in range(30):
        rows = np.repeat(template, len(numbers))
        rows["key"], rows["sent"] = numbers + hour * len(numbers), hour * 3600 * 10**9
        for op in (0, DELETE):
            graph.apply(EventBatch.of(numbers.astype(str), ["hub"] * len(numbers), op=op, row=rows))
    assert graph.edges == 0
    assert len(graph_to_arrays(graph)["row_entries"]) < 25_000


def test_rows_from_a_file_are_deleted_by_the_keyed_changes_that_follow():
    graph = Graph(GraphRules())
    apply(graph, *((None, change("r", None, row(number, number, 9))) for number in range(1, 5)))
    graph = graph_from_arrays(graph_to_arrays(graph), graph.rules)
    apply(graph, ({"id": 1}, change("d", row(1, 1, 9))), ({"a": 2, "b": 9}, None), ({"id": 3}, None))
    assert (weights_of(graph).keys(), graph.inputs[0].table.unplaced) == ({("3", "9"), ("4", "9")}, 1)


@pytest.mark.parametrize("key", [{"a": 1}, 1, b"Struct{a=1}"])
@pytest.mark.parametrize(("fields", "displaced"), [({}, 3), ({"row_keys": True}, 0)])
def test_flattened_rows_that_share_a_key_stay_noticed_after_a_restart(key, fields, displaced):
    graph = Graph(GraphRules())
    apply(graph, *((key, row(number, 1, number, __deleted="false")) for number in range(2, 6)), **fields)
    assert graph_from_arrays(graph_to_arrays(graph), graph.rules).inputs[0].table.displaced == displaced


def test_a_new_row_adds_to_a_sum_that_has_no_keys_until_a_snapshot_replaces_it():
    graph = Graph(GraphRules(repeats="sum"))
    graph.apply(EventBatch.of(["1"], ["2"], weight=1000))
    apply(graph, ({"id": 7}, change("c", None, row(7, 1, 2))), ({"id": 8}, change("c", None, row(8, 3, 4))))
    assert weights_of(graph) == {("1", "2"): 1001, ("3", "4"): 1}
    apply(graph, ({"id": 7}, None))
    assert graph.inputs[0].table.unplaced == 1
    apply(graph, ({"id": 1}, change("r", None, row(1, 1, 2, w=1000), snapshot="last")))
    assert (weights_of(graph), graph.inputs[0].table.unplaced) == ({("1", "2"): 1000, ("3", "4"): 1}, 0)


def test_deletions_do_not_move_the_clock_past_a_replay_of_old_rows():
    graph = Graph(GraphRules(window=3600))
    apply(graph, *(({"a": a, "b": 0}, change("r", None, row(a, a, 0, t=10**9 + a))) for a in range(1, 50)))
    apply(graph, *(({"a": a, "b": 0}, value) for a in range(1, 4) for value in (change("d", row(a, a, 0)), None)))
    graph.expire()
    assert graph.edges == 46


def test_a_row_without_a_key_that_becomes_unusable_loses_its_edge():
    graph = Graph(GraphRules())
    apply(graph, (None, change("c", None, row(1, 5, 6))))
    graph.apply(decoded([(None, change("u", row(1, 5, 6), row(1, 5, 6, w="NaN")), 0)])[0])
    assert graph.edges == 0
