"""A daemon with kinds of nodes and several inputs, across restarts."""

import json

import numpy as np
import pytest

from hoped.checkpoint.folder import StateFolder
from hoped.errors import HopedError, UnavailableError
from hoped.files.source import FileSource
from hoped.model.events import DELETE, ERASE
from hoped.model.records import RejectedRecord
from hoped.service.view import DaemonView
from hoped.settings import Settings
from tests.support.graphs import weights_of
from tests.support.promises import assert_factorises
from tests.support.rig import MemoryInput, Rig, people
from tests.support.stored import as_before_format_4
from tests.support.waiting import wait_for

PAIRS = people(80, 500)
VIEWS, BUYS = PAIRS[:400], PAIRS[300:]
BOTH = [{"input": "views"}, {"input": "buys", "weight": 5}]


@pytest.fixture
def start(tmp_path):
    rigs = []

    def start(sources=None, **settings):
        sources = sources or {"views": MemoryInput("v").add(VIEWS), "buys": MemoryInput("b").add(BUYS)}
        rigs.append(Rig(tmp_path / "state", sources=sources, **{"inputs": BOTH} | settings))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.close()


def summed(views=VIEWS, buys=BUYS, weight=5, power=1):
    return {pair: ((pair in views) + weight * (pair in buys)) ** power for pair in {*views, *buys}}


def stored_weights(rig):
    rig.save()
    saved = rig.folder.load().engine
    return weights_of(saved.restore(saved.own_settings(Settings()))[0])


@pytest.mark.parametrize(("proximity", "power"), [("balanced-katz", 4), ("katz", 1)])
def test_a_weight_of_5_counts_as_5_and_a_delete_takes_only_its_own_part(start, proximity, power):
    rig = start(proximity=proximity)
    rig.settle()
    assert_factorises(rig.own(), summed(power=power), proximity=proximity)
    rig.sources["buys"].add(PAIRS[250:350], DELETE)
    rig.catch_up()
    rig.settle()
    assert_factorises(rig.own(), summed(buys=PAIRS[350:], power=power), proximity=proximity)


def test_fold_in_equals_that_of_one_input_with_the_same_masses(start, tmp_path):
    rig, weights = start(), summed(power=4)
    plain = Rig(tmp_path / "plain", MemoryInput().add(list(weights), weight=list(weights.values())))
    for one in (rig, plain):
        one.settle()
    rig.sources["buys"].add(VIEWS[:5])
    rig.catch_up()
    plain.apply(VIEWS[:5], weight=6**4)
    ours, theirs = rig.own(), plain.own()
    for source, target in VIEWS[:5]:
        scores = [nodes[source]["source"] @ nodes[target]["target"] for nodes in (ours, theirs)]
        assert scores[0] == pytest.approx(scores[1], rel=0.02)


def test_an_input_is_added_and_reweighed_by_a_restart_in_any_order(start):
    rig = start(inputs=BOTH[:1])
    rig.settle()
    rig.save()
    rig.restart(inputs=BOTH[::-1])
    rig.settle()
    assert stored_weights(rig) == summed()
    assert rig.engine.state.last_refresh.offsets == {"views/0": 400, "buys/0": 200}
    rig.restart(inputs=[BOTH[0], BOTH[1] | {"weight": 2}])
    rig.settle()
    assert_factorises(rig.own(), summed(weight=2, power=4))
    assert rig.engine.state.events == 600


def test_a_lost_state_is_rebuilt_with_an_input_more_but_not_with_one_less(start, tmp_path):
    rig = start(inputs=BOTH[:1])
    rig.settle()
    rig.folder.release()
    rig.folder = StateFolder(tmp_path / "second")
    rig.restart(inputs=BOTH[::-1])
    rig.settle()
    rig.folder.release()
    rig.folder = StateFolder(tmp_path / "renamed")
    rig.sources["empty"] = MemoryInput("e")
    rig.restart(inputs=[{"input": "empty"}, *(entry | {"name": entry["input"].upper()} for entry in BOTH)])
    rig.settle()
    rig.folder.release()
    rig.folder = StateFolder(tmp_path / "without the empty one")
    rig.restart(inputs=BOTH)
    rig.folder.release()
    rig.folder = StateFolder(tmp_path / "third")
    with pytest.raises(HopedError, match="hold another input"):
        rig.restart(inputs=BOTH[:1])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (BOTH[:1], "the edges of the input 'buys', which the settings no longer have"),
        ([BOTH[0], BOTH[1] | {"types": "user,item"}], "types of the input 'buys' was unset and is now user,item"),
    ],
)
def test_a_state_keeps_its_inputs_and_their_types(start, inputs, message):
    rig = start()
    rig.save()
    with pytest.raises(HopedError, match=message):
        rig.restart(inputs=inputs)
    rig.sources["moved"] = rig.sources["buys"]
    rig.restart(inputs=[BOTH[0], {"input": "moved", "name": "buys", "weight": 5, "types": "none"}])
    assert stored_weights(rig) == summed()


def test_an_input_that_never_gave_an_event_can_be_replaced(start):
    sources = {"typo": MemoryInput("t"), "views": MemoryInput("v").add(VIEWS), "buys": MemoryInput("b").add(BUYS)}
    rig = start(sources, inputs=[{"input": "typo", "weight": 9}, BOTH[0]])
    rig.save()
    rig.restart(inputs=BOTH[:1])
    assert stored_weights(rig) == summed(buys=[])
    rig.restart(inputs=BOTH)
    assert stored_weights(rig) == summed()


def test_an_input_that_is_down_or_rejected_is_named_and_holds_up_no_other(start):
    rig = start()
    views, buys, view = rig.sources["views"], rig.sources["buys"], DaemonView(rig.daemon)
    views.add([], rejections=[RejectedRecord({}, "junk", "")] * 100)
    rig.catch_up()
    buys.add(PAIRS * 10)
    rig.catch_up()
    assert view.status().problems[-1] == "views: most recent events were rejected: see the log"

    def fail(timeout):
        raise UnavailableError("buys cannot be reached")

    buys.poll = fail
    wait_for(lambda: rig.daemon.intake.step() and "buys cannot be reached" in view.why_not_ready())
    rig.refresh()
    rig.daemon.inputs.each[1].lag = 10**6
    views.add([("late", "n1")])
    wait_for(lambda: rig.daemon.intake.step() and rig.engine.reader().rows(["late"])[0] >= 0)
    assert rig.own()["late"]["source"].any()
    inputs = {one.name: (one.events, one.rejected, one.up) for one in view.status().inputs}
    assert inputs == {"views": (401, 100, True), "buys": (5200, 0, False)}
    assert b'hoped_by_input_rejected_total{input="views"} 100' in view.metrics()


def test_the_window_waits_for_the_slower_input_and_then_expires_both(start):
    sources = {"views": MemoryInput("v"), "buys": MemoryInput("b").add(BUYS, time=0)}
    rig = start(sources, window=100)
    sources["views"].add(VIEWS, time=np.arange(400))
    rig.catch_up()
    rig.engine.expire(rig.daemon.intake.active_partitions())
    assert rig.engine.size.edges == 500
    sources["buys"].add(BUYS[:1], time=399)
    rig.catch_up()
    rig.engine.expire(rig.daemon.intake.active_partitions())
    assert stored_weights(rig) == summed(VIEWS[299:], BUYS[:1])


def write_lines(path, pairs, keys=("source", "target")):
    with path.open("a") as file:
        file.writelines(json.dumps(dict(zip(keys, pair, strict=True))) + "\n" for pair in pairs)
    return str(path)


def file_sources(inputs, **settings):
    settings = Settings(inputs=inputs, **settings)
    return {entry.input: FileSource(entry.input, settings.for_input(entry)) for entry in settings.inputs}


@pytest.mark.parametrize("suffix", [".jsonl", ".ndjson"])
def test_a_state_from_before_names_finds_its_input_among_several(start, tmp_path, suffix):
    old, new = (write_lines(tmp_path / f"{name}{suffix}", pairs) for name, pairs in (("old", VIEWS), ("new", BUYS)))
    inputs = [{"input": new, "weight": 5}, {"input": old}]
    rig = start(file_sources(inputs), inputs=inputs[1:], repeats="sum")
    rig.save()
    as_before_format_4(rig.folder.path)
    write_lines(tmp_path / f"copy{suffix}", VIEWS)
    twins = [inputs[1], {"input": str(tmp_path / f"copy{suffix}")}]
    rig.sources = file_sources(twins)
    with pytest.raises(HopedError, match="Start once with that input alone"):
        rig.restart(inputs=twins)
    rig.sources = file_sources(inputs)
    rig.restart(inputs=inputs)
    assert stored_weights(rig) == summed()


def test_a_backfill_can_come_with_an_added_input(start, tmp_path):
    rig = start({"views": MemoryInput("v").add(VIEWS), "buys": MemoryInput("b").add(BUYS[:9], DELETE)}, inputs=BOTH[:1])
    rig.save()
    for _ in range(2):
        rig.restart(inputs=[BOTH[0], BOTH[1] | {"backfill": write_lines(tmp_path / "old.jsonl", BUYS)}])
        assert stored_weights(rig) == summed(buys=BUYS[9:])


@pytest.mark.parametrize("restarts", [False, True])
def test_users_and_items_are_not_merged_unless_asked(start, tmp_path, restarts):
    path, keys = tmp_path / "views.jsonl", ("user_id", "item_id")
    inputs = [{"input": write_lines(path, [(1, 10), (2, 10)], keys), "fields": {"source": keys[0], "target": keys[1]}}]
    rig = start(file_sources(inputs), inputs=inputs)
    if restarts:
        rig.save()
        rig.restart()
    write_lines(path, [(10, 11)], keys)
    with pytest.raises(HopedError, match=r"'10' is on both sides.* --types user,item and a new --state"):
        rig.catch_up()
    assert rig.engine.size.nodes == 3
    rig.save()
    for types, folder, nodes in (("none", "state", 4), ("user,item", "new", 5)):
        inputs[0]["types"] = types
        rig.folder.release()
        rig.sources, rig.folder = file_sources(inputs), StateFolder(tmp_path / folder)
        rig.restart()
        assert rig.engine.size.nodes == nodes


def test_a_bare_erase_on_an_input_without_types_is_reported_if_it_misses(start):
    sources = {"views": MemoryInput("v").add([("user:7", "item:8"), ("user:8", "item:8")]), "other": MemoryInput("o")}
    rig = start(sources, inputs=[{"input": "views", "types": "user,item"}, {"input": "other"}])
    sources["other"].add([("8", "x")]).add([(node, node) for node in ("7", "8", "9", "user:8")], ERASE)
    rig.catch_up()
    (rejected,) = (line["value"] for line in rig.settle() if line["topic"] == "rejected")
    assert json.loads(rejected["record"])["node"] == "7" and "after user:" in rejected["reason"]
    assert rig.own().keys() == {"user:7", "item:8"}


@pytest.mark.parametrize("keys", [("user_id", "item_id"), ("item_id", "user_id")])
def test_users_and_items_are_not_merged_across_inputs(start, tmp_path, keys):
    fields = [{"source": "user_id", "target": "item_id"}, {"source": keys[0], "target": keys[1]}]
    paths = [write_lines(tmp_path / name, [(1, 10)], ("user_id", "item_id")) for name in ("a.jsonl", "b.jsonl")]
    inputs = [{"input": path, "fields": own} for path, own in zip(paths, fields, strict=True)]
    rig = start(file_sources(inputs), inputs=inputs)
    write_lines(tmp_path / "a.jsonl", [(2, 20)], ("user_id", "item_id"))
    rig.catch_up()
    write_lines(tmp_path / "b.jsonl", [(20, 30)], ("user_id", "item_id"))
    with pytest.raises(HopedError, match=r"b\.jsonl: .* '20' is on both sides"):
        rig.catch_up()


@pytest.mark.parametrize("step", [1, -1])
def test_an_erase_in_one_backfill_reaches_another(start, tmp_path, step):
    edges = write_lines(tmp_path / "edges.jsonl", [("x", "y"), ("y", "z")])
    erase = write_lines(tmp_path / "erase.jsonl", [("erase", "x")], ("op", "node"))
    inputs = [{"input": "a", "backfill": edges}, {"input": "b", "backfill": erase}][::step]
    assert stored_weights(start({"a": MemoryInput("a"), "b": MemoryInput("b")}, inputs=inputs)) == {("y", "z"): 1}
