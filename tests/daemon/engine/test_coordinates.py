"""Within an epoch, coordinates keep their meaning. Where they cannot, the epoch changes."""

import numpy as np
import pytest

from hoped.graph.ids import IdTable
from hoped.model.events import DELETE, ERASE, as_text
from hoped_solver.proximity import CATALOG
from tests.support.needs import data_file
from tests.support.rig import MemoryInput, Rig, people

PAIRS = list(dict.fromkeys(people()))
ORDINARY, EXTRA = PAIRS[:-6], PAIRS[-6:]
STRANGERS = [(f"x{source}", f"x{target}") for source, target in people(seed=1)]
SETTINGS = {"rade": False, "ambiguity": False}


def running(folder, **settings):
    rig = Rig(folder, MemoryInput("topic"), **SETTINGS | settings)
    change(rig, ORDINARY)
    return rig


def change(rig, *event, **columns):
    rig.apply(*event, **columns)
    rig.settle()


def epochs(rig):
    last = [line["value"] for line in rig.sink.lines() if line["topic"] == "refreshes"][-1]
    return {record["epoch"] for record in rig.topic().values()} | {last["epoch"], rig.engine.reader().epoch}


def assert_restored(rig, before):
    old, new = (np.array([[*v[node]["source"], *v[node]["target"]] for node in before]) for v in (before, rig.own()))
    assert epochs(rig) == {1}
    assert np.linalg.norm(new - old) < 0.05 * np.linalg.norm(old)


@pytest.mark.parametrize("proximity", CATALOG)
@pytest.mark.parametrize("left", [0, 12])
def test_a_graph_that_is_emptied_and_filled_again_gets_its_coordinates_back(tmp_path, proximity, left):
    rig = running(tmp_path, proximity=proximity)
    change(rig, EXTRA)  # so that the coordinates are not those of a first solve
    before, kept = rig.own(), [pair for pair in PAIRS if "n1" in pair][:left]
    change(rig, [pair for pair in PAIRS if pair not in kept], DELETE)
    rig.save()
    rig.restart()
    change(rig, PAIRS[::-1])
    assert_restored(rig, before)


@pytest.mark.parametrize("weights", [[5e4, 1.7e9], [1e7], [5e4] * 3, [5e4] * 6])
def test_after_heavy_edges_the_coordinates_are_restored_or_the_epoch_is_new(tmp_path, weights):
    rig = running(tmp_path, proximity="katz", weight_gap=np.inf)
    before, pairs = rig.own(), EXTRA[: len(weights)]
    change(rig, pairs, weight=weights)
    change(rig, pairs, DELETE)
    if 1 in epochs(rig):
        assert_restored(rig, before)


@pytest.mark.parametrize("proximity", CATALOG)
@pytest.mark.parametrize("empty_between", [False, True])
def test_other_nodes_altogether_start_an_epoch(tmp_path, proximity, empty_between):
    rig = running(tmp_path, proximity=proximity)
    rig.apply(ORDINARY, DELETE)
    if empty_between:
        rig.settle()
    change(rig, STRANGERS)
    assert epochs(rig) == {2}
    change(rig, [("x1", "new")])
    assert epochs(rig) == {2}


def test_old_nodes_that_decay_to_nothing_beside_new_ones_start_an_epoch(tmp_path):
    rig = Rig(tmp_path, proximity="katz", half_life=1, **SETTINGS)
    change(rig, ORDINARY, time=0)
    change(rig, STRANGERS, time=100)
    assert epochs(rig) == {2}


@pytest.mark.parametrize("empty_between", [False, True])
def test_a_rebuild_that_finds_nothing_to_align_to_starts_an_epoch(tmp_path, empty_between):
    lost = running(tmp_path / "lost")
    lost.apply(ORDINARY, DELETE)
    if empty_between:
        lost.settle()
    lost.apply(STRANGERS)
    rebuilt = Rig(tmp_path / "new", lost.source, lost.sink, **SETTINGS)
    rebuilt.settle()
    assert epochs(rebuilt) == {2}


def test_a_new_epoch_outlasts_a_crash_before_its_checkpoint(tmp_path):
    rig = running(tmp_path)
    rig.save()
    rig.apply(ORDINARY, DELETE)
    change(rig, STRANGERS)
    rig.restart()
    rig.settle()
    assert epochs(rig) == {2}


@pytest.mark.parametrize("proximity", CATALOG)
def test_growth_keeps_the_epoch(tmp_path, proximity):
    rig, pairs = Rig(tmp_path, proximity=proximity, **SETTINGS), people(1000, 6000)
    for end in (50, 100, 400, 1500, 3000, 6000):
        change(rig, pairs[:end])
    assert epochs(rig) == {1}


def test_an_erased_node_is_not_saved_as_a_landmark(tmp_path):
    rig = running(tmp_path)
    change(rig, ORDINARY, DELETE)
    rig.apply([("n1", "n1")], ERASE, record_time=1)
    rig.save()
    ids = IdTable()
    ids.add(as_text(["n1", "n2"]))
    saved = rig.folder.load().engine.embedding["landmarks/0/keys"]
    assert np.isin(ids.keys[:2], saved).tolist() == [False, True]


@pytest.mark.parametrize(("first", "then"), [(3000, 15_000), (2000, 30_000)])
def test_a_leap_in_growth_keeps_the_epoch(tmp_path, first, then):
    lines = data_file("out.subelj_cora_cora").read_text().splitlines()
    pairs = [tuple(line.split()) for line in lines if not line.startswith("%")]
    rig = Rig(tmp_path, dim=64, **SETTINGS)
    for part in (pairs[:first], pairs[first:then]):
        rig.apply(part)
        rig.refresh()
    assert (rig.engine.state.version, rig.engine.state.epoch) == (2, 1)
