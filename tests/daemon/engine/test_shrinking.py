"""After a spike, the rows, the solve and the checkpoint follow the graph that is left."""

import numpy as np
import pytest

from hoped.engine import engine
from hoped.model.events import ADD, DELETE, ERASE
from tests.support.promises import assert_factorises, assert_in_step, sides
from tests.support.rig import Rig, assert_analysis_in_step, people

PAIRS = people()
SPIKE = [(f"from{number}", f"to{number}") for number in range(2000)]


@pytest.fixture
def rig(tmp_path):
    """The spike came first, so that every row of the others changes. It has just been deleted."""
    rig = Rig(tmp_path)
    rig.apply(SPIKE, weight=0.1)
    rig.apply(PAIRS)
    rig.settle()
    rig.apply(SPIKE, DELETE)
    return rig


def rows_saved(rig):
    rig.save()
    saved = rig.folder.load()
    tall = saved.engine.graph["id_offsets"][1:], saved.engine.embedding["source"], saved.outbox.arrays["rade/values"]
    return [*map(len, tall), len(saved.engine.graph["ends"])]


@pytest.mark.parametrize("restart", [False, True])
def test_rows_are_given_back_and_the_coordinates_stay(rig, restart):
    before = {node: record for node, record in rig.topic().items() if node.startswith("n")}
    representatives = {node for node in rig.engine.state.representatives if node.startswith("n")}
    if restart:
        rig.save()
        rig.restart()
    assert rig.engine.size.rows == 150
    sent = [line for line in rig.settle() if line["topic"] == "embeddings" and line["value"]]
    assert rows_saved(rig) == [150, 150, 150, 900] and len(sent) < 15
    assert rig.engine.state.last_refresh.warm and representatives <= set(rig.engine.state.representatives)
    assert_factorises(rig.own(), dict.fromkeys(PAIRS, 1))
    assert_in_step(rig.topic(), rig.own())
    assert_analysis_in_step(rig)
    for old, new in zip(sides(before, before), sides(rig.own(), before), strict=True):
        assert np.linalg.norm(new - old) < 0.02 * np.linalg.norm(old)


def test_what_comes_and_goes_during_that_refresh_is_kept(rig):
    def meanwhile():
        rig.apply([("late", "n3"), ("from7", "n4"), ("brief", "n5")])
        rig.apply([("brief", "brief"), ("n9", "n9")], ERASE)

    rig.refresh(during=meanwhile)
    rig.publish()
    assert rig.own()["late"]["source"].any() and rig.own()["from7"]["source"].any()
    assert_in_step(rig.topic(), rig.own())
    rig.settle()
    left = [pair for pair in PAIRS if "n9" not in pair]
    assert_factorises(rig.own(), dict.fromkeys([*left, ("late", "n3"), ("from7", "n4")], 1))
    assert_analysis_in_step(rig)


def description(nodes):
    row = nodes.row("n1")
    return nodes.rade(row)[0].tolist(), nodes.ambiguity(row), nodes.split(row), nodes.ids(nodes.most_ambiguous(5))


def test_queries_are_right_across_the_renumbering(rig):
    early = rig.engine.reader()
    row, before = early.row("n1"), description(early)
    rig.engine.refresh()
    assert rig.engine.reader().row("n1") != row and early.ids(np.array([row])) == ["n1"]
    assert description(rig.engine.reader()) == before


def test_an_analysis_that_the_renumbering_overtakes_still_names_the_right_nodes(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.apply(SPIKE, weight=0.1)
    rig.apply(PAIRS)
    rig.engine.refresh()
    real, found = engine.analyse, []

    def overtaken(*arguments):
        found.append(real(*arguments))
        if len(found) == 1:
            rig.apply(SPIKE, DELETE)
            rig.engine.refresh()
        return found[-1]

    monkeypatch.setattr(engine, "analyse", overtaken)
    row = rig.engine.reader().row("n1")
    rig.engine.analyse()
    rig.publish()
    assert description(rig.engine.reader())[1] == found[0].ambiguity.scores[row] > 0
    assert_analysis_in_step(rig)
    rig.settle()
    assert_analysis_in_step(rig)


@pytest.mark.parametrize("restart", [False, True])
def test_a_graph_that_is_replaced_whole_goes_on(rig, restart):
    others = [(f"x{source}", f"x{target}") for source, target in PAIRS]
    rig.apply(PAIRS, DELETE)
    if restart:
        rig.save()
        rig.restart()
    rig.apply(others)
    rig.settle()
    assert_factorises(rig.own(), dict.fromkeys(others, 1))
    assert_in_step(rig.topic(), rig.own())
    rig.apply(SPIKE)
    rig.settle()
    rig.apply(SPIKE + others, DELETE)
    rig.settle()
    assert rig.topic() == {} and rows_saved(rig) == [0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_spikes_late_analyses_and_crashes_ends_in_step(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(engine, "BURST", 700)
    rng, rig, edges = np.random.default_rng(seed), Rig(tmp_path), set()

    def change():
        pairs = SPIKE[: rng.integers(600, 1200)] if rng.random() < 0.5 else PAIRS[rng.integers(800) :][:200]
        adding = rng.random() < 0.5
        rig.apply(pairs, ADD if adding else DELETE, weight=0.1)
        (edges.update if adding else edges.difference_update)(pairs)

    def refresh():
        calls = [change]
        rig.engine.refresh(lambda *_: calls and calls.pop()())

    actions = [change, change, refresh, refresh, lambda: rig.engine.analyse(), rig.publish, lambda: rig.publish(1)]
    for index in rng.integers(len(actions) + 1, size=40):
        (actions[index] if index < len(actions) else rng.choice([rig.save, rig.restart]))()
    rig.apply(PAIRS)
    rig.settle()
    assert rig.own().keys() == {node for pair in [*edges, *PAIRS] for node in pair}
    assert_in_step(rig.topic(), rig.own())
    assert_analysis_in_step(rig)
