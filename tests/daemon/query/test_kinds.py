"""`type=` on the daemon and on a replica, against a ranking of every node's vectors made here."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoped.errors import UnavailableError
from hoped.graph.ids import IdTable
from hoped.model.events import ERASE
from hoped.model.node_kinds import REMEMBERED_KINDS
from hoped.query import queries
from hoped.query.unknown import UnknownNodeError, UnknownTypeError
from hoped.subscriber import mirror as mirror_module
from hoped.subscriber.mirror import Mirror
from hoped.vectors import store
from tests.support.readers import MemoryReplica
from tests.support.records import message
from tests.support.rig import Rig

KINDS = ["user", "item", "items", "é", "https"]
IDS = [f"{kind}:{rest}" for kind in KINDS for rest in ("", "7", "item:7", "//a:80/b")] + ["item", "7", ":7"]
VECTOR = st.lists(st.integers(-2, 2), min_size=2, max_size=2)
CHANGE = st.tuples(st.sampled_from(IDS), st.none() | st.tuples(VECTOR, VECTOR, st.integers(0, 3)))


def expected_rankings(nodes, node, kind, known):
    """`nodes` has each id's source, target and in-degree. Gives the score of each candidate, for each query."""
    others = {other: values for other, values in nodes.items() if other.startswith(f"{kind}:") and other != node}
    source, target, _ = nodes[node]
    scores = {other: np.dot(source, values[1]) if any(source) else values[2] for other, values in others.items()}
    yield None, {other: score for other, score in scores.items() if other not in known and (any(source) or score)}
    for side, halves in ("source", slice(1)), ("target", slice(1, 2)), ("both", slice(2)):
        own = np.concatenate((source, target)[halves], dtype=float)
        joined = {other: np.concatenate(values[halves], dtype=float) for other, values in others.items()}
        lengths = {other: np.linalg.norm(own) * np.linalg.norm(vector) for other, vector in joined.items()}
        yield side, {other: own @ joined[other] / length for other, length in lengths.items() if length}


def assert_exact(view, nodes, node, kind, k, known=()):
    def ask(side):
        return queries.similar(view, node, k, side, kind) if side else queries.recommend(view, node, k, type=kind)

    for side, scores in expected_rankings(nodes, node, kind, known):
        if not any(other.startswith(f"{kind}:") for other in nodes):
            with pytest.raises(UnknownTypeError):
                ask(side)
            continue
        found = {match.id: match.score for match in ask(side).results}
        assert list(found.values()) == pytest.approx(sorted(scores.values(), reverse=True)[:k], abs=1e-4)
        assert found == pytest.approx({other: scores[other] for other in found}, abs=1e-4)


def record(node, values):
    if values is None:
        return message("embeddings", node)
    fields = dict(zip(("source", "target", "in_degree"), values, strict=True))
    return message("embeddings", node, id=node, **fields, version=1, epoch=1, provisional=False)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.lists(CHANGE, min_size=4, max_size=25), max_size=6), st.sampled_from([0, 6, 99]), st.integers(1, 5))
def test_a_mirror_is_exact_while_its_rows_go_from_kind_to_kind(batches, merge_after, k):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "MERGE_AFTER", merge_after)
        patch.setattr(mirror_module, "_RESTING_ROWS", 0)
        mirror, nodes = Mirror(), {}
        for changes in batches:
            mirror.apply([record(*change) for change in changes])
            mirror.confirm(None)
            nodes = {node: values for node, values in (nodes | dict(changes)).items() if values}
            for node in list(nodes)[:2]:
                for kind in KINDS:
                    assert_exact(mirror, nodes, node, kind, k)


def test_the_daemon_is_exact_through_fold_ins_bursts_reused_rows_renumbering_and_a_restart(tmp_path, monkeypatch):
    rng, rig, edges = np.random.default_rng(0), Rig(tmp_path, rade=False, ambiguity=False), set()
    kinds_by_row = set()

    def add(count, kinds):
        ends = zip(rng.choice(kinds, 2 * count), rng.integers(60, size=2 * count), strict=True)
        ids = [f"{kind}:{number}" for kind, number in ends]
        rig.apply(pairs := list(zip(ids[:count], ids[count:], strict=True)))
        edges.update(pairs)

    def erase(gone):
        rig.apply([(node, node) for node in gone], ERASE)
        edges.difference_update([edge for edge in edges if not set(edge).isdisjoint(gone)])

    def check():
        view, own = rig.engine.reader(), rig.own()
        degrees = dict(zip(*np.unique([target for _, target in edges], return_counts=True), strict=True))
        nodes = {node: (one["source"], one["target"], degrees.get(node, 0)) for node, one in own.items()}
        kinds_by_row.update((view.row(node), node.split(":")[0]) for node in nodes)
        for node in rng.choice([node for node in nodes if own[node]["source"].any()], 2):
            for kind, k in ("user", 5), ("item", 500), ("shop", 3), ("tag", 70):
                assert_exact(view, nodes, node, kind, k, {target for source, target in edges if source == node})
        return len(view.occupied())

    add(900, ["user", "item", "shop"])
    for leaving, coming in ("shop", "tag"), ("tag", "shop"), ("item", "tag"):
        rig.settle()
        check()
        add(50, ["user", coming])
        check()
        erase([f"{leaving}:{number}" for number in range(60)])
        check()
        rig.settle()
        with monkeypatch.context() as patch:
            patch.setattr("hoped.engine.engine.BURST", 5)
            rig.apply(pairs := [(f"{coming}:new{leaving}{number}", "sink") for number in range(30)])
            edges.update(pairs)
        check()
    assert len(kinds_by_row) > len(dict(kinds_by_row))
    rig.apply([(f"https://{number}", f"{number}:x") for number in range(700)])
    rig.settle()
    before = len(rig.engine.reader().occupied())
    erase([f"https://{number}" for number in range(700)] + ["user:0"])
    rig.refresh(lambda: add(20, ["user", "item"]))
    assert check() < before - 1000
    rig.save()
    rig.restart()
    rig.settle()
    check()


def test_errors_name_what_may_have_been_meant_and_nothing_that_has_gone(tmp_path):
    rig = Rig(tmp_path)
    rig.apply([("user:7", "item:7"), ("user:8", "item:7"), ("user:8", "gone:7")])
    rig.settle()
    replica = MemoryReplica(rig.sink).read_all()
    assert queries.recommend(rig.engine.reader(), "user:7", 1, type="gone").results
    rig.apply([("gone:7", "gone:7")], ERASE)
    rig.settle()
    for view in rig.engine.reader(), replica.read_all():
        with pytest.raises(UnknownNodeError, match=r"no node '7'; .* as in '(user|item):7', '(user|item):7'$"):
            queries.describe(view, "7")
        with pytest.raises(UnknownNodeError, match=r"no node '9'$"):
            queries.score(view, "user:7", "9")
        for typo in "items", "item:", "Item", "":
            with pytest.raises(UnknownTypeError, match=r"the nearest are '(item|user)', '(item|user)'$"):
                queries.recommend(view, "user:7", 5, type=typo)
        assert queries.recommend(view, "user:8", 5, ["item:7"], "item").results == []


def test_a_copy_that_is_loading_calls_no_type_unknown():
    (mirror := Mirror()).apply([record("user:1", ([1, 0], [1, 0], 1))])
    with pytest.raises(UnavailableError, match="still loading"):
        queries.recommend(mirror, "user:1", 5, type="item")


def test_a_prefix_for_every_id_leaves_no_list_of_them():
    ids = IdTable()
    ids.add(pa.array([f"é{number}:x" for number in range(70_000)], pa.large_string()))
    kinds = ids.kinds
    ids.add(pa.array(["plain", "é69999:y"], pa.large_string()))
    assert [kinds.rows_of(f"é{number}").tolist() for number in range(600)] == [[number] for number in range(600)]
    assert kinds.rows_of("é69999").tolist() == [69_999, 70_001] and not len(kinds.rows_of("plain"))
    assert len(kinds.names) == REMEMBERED_KINDS >= len(kinds._members)
