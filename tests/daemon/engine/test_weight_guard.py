"""Absurd weights never turn the other vectors to zero in silence, and the verdict depends on the graph alone."""

import numpy as np
import pytest

from hoped.errors import HopedError
from hoped.model.events import DELETE
from tests.support.rig import MemoryInput, Rig, people

PAIRS = list(dict.fromkeys(people()))
ORDINARY, EXTRA = PAIRS[:-40], PAIRS[-40:]
PAYMENTS = 50 * np.random.default_rng(0).lognormal(0, 2, len(ORDINARY))
TIMESTAMP = 1.7e9


def running(folder, weight=1.0, **settings):
    rig = Rig(folder, MemoryInput("topic"), **{"proximity": "katz", "rade": False, "ambiguity": False} | settings)
    rig.apply(ORDINARY, weight=weight)
    rig.settle()
    return rig


def zero_share(rig):
    return np.mean([not any(record["source"] + record["target"]) for record in rig.topic().values()])


@pytest.mark.parametrize(
    ("ordinary", "heavy", "settings"),
    [
        (1, [TIMESTAMP], {}),
        (1, [TIMESTAMP, 5e4], {}),
        (1, [TIMESTAMP] + [5e4] * 20, {"dim": 32}),
        (1, [TIMESTAMP] * 30, {}),
        (1, np.geomspace(1e14, 10, 40), {"dim": 48}),
        (1, [-TIMESTAMP, 5e4], {}),
        (PAYMENTS, [TIMESTAMP] * 8, {}),
        (1, [TIMESTAMP, 5e4], {"half_life": "1h"}),
        (1, [5e4], {"proximity": "common-neighbors", "undirected": True}),
        (1, [TIMESTAMP, 5e4], {"proximity": "adamic-adar", "undirected": True}),
    ],
)
def test_weights_that_would_zero_the_others_fail_the_refresh_until_they_go(tmp_path, ordinary, heavy, settings):
    rig = Rig(tmp_path, **{"proximity": "katz", "rade": False, "ambiguity": False} | settings)
    rig.apply(ORDINARY, weight=ordinary, time=0)
    rig.settle()
    before, pairs = rig.own(), EXTRA[: len(heavy)]
    rig.apply(pairs, weight=heavy, time=0)
    with pytest.raises(HopedError, match=r"the edge 'n\d+' -> 'n\d+' weighs"):
        rig.refresh()
    rig.publish()
    assert zero_share(rig) < 0.05
    rig.apply(pairs, DELETE, time=0)
    rig.settle()
    assert rig.engine.state.epoch == 1
    after = rig.own()
    old, new = (np.array([vectors[node]["source"] for node in before]) for vectors in (before, after))
    assert np.linalg.norm(new - old) < 0.02 * np.linalg.norm(old)


def test_a_weight_that_grows_a_little_at_each_refresh_is_refused_before_it_does_harm(tmp_path):
    rig = running(tmp_path)
    with pytest.raises(HopedError, match="weighs"):
        for weight in np.geomspace(100, 1e12, 11):
            rig.apply(EXTRA[:2], weight=[weight, np.sqrt(weight)])
            rig.settle()
            assert zero_share(rig) < 0.05


def test_a_restart_a_rebuild_and_a_first_fill_judge_as_the_live_daemon_did(tmp_path):
    live = running(tmp_path / "live")
    live.apply(EXTRA[:1], weight=TIMESTAMP)
    live.save()
    live.restart()
    settings = {"proximity": "katz", "rade": False, "ambiguity": False}
    rebuilt = Rig(tmp_path / "rebuilt", live.source, live.sink, **settings)
    first = Rig(tmp_path / "first", live.source, **settings)
    for rig in (live, rebuilt, first):
        with pytest.raises(HopedError, match="'{}' -> '{}' weighs 1.7e".format(*EXTRA[0])):
            rig.refresh()
    rebuilt.publish()
    assert zero_share(rebuilt) == 0


@pytest.mark.parametrize(
    "weights",
    [
        50 * np.random.default_rng(1).lognormal(0, 5, len(ORDINARY)),
        1 + np.random.default_rng(2).pareto(0.7, len(ORDINARY)),
        np.r_[5e4, np.ones(len(ORDINARY) - 1)],
    ],
)
@pytest.mark.parametrize("dim", [8, 160])
def test_honest_heavy_tails_are_kept(tmp_path, weights, dim):
    assert running(tmp_path, weights, dim=dim).engine.state.version == 1


def test_a_few_large_weights_that_take_every_direction_are_named(tmp_path, caplog):
    rig = running(tmp_path)
    rig.apply(EXTRA[:12], weight=5e5)
    rig.settle()
    assert "weighs 500000" in caplog.text and "next to zero" in caplog.text


@pytest.mark.parametrize("proximity", ["rooted-pagerank", "adamic-adar"])
def test_an_absurd_weight_that_does_no_harm_is_only_named(tmp_path, caplog, proximity):
    rig = running(tmp_path, proximity=proximity)
    rig.apply(EXTRA[:1], weight=TIMESTAMP)
    rig.settle()
    assert zero_share(rig) < 0.05 and "weighs 1.7e+09" in caplog.text


def test_an_absurd_weight_that_has_decayed_is_forgiven(tmp_path, caplog):
    rig = Rig(tmp_path, proximity="katz", half_life=1, rade=False, ambiguity=False)
    rig.apply(EXTRA[:1], weight=TIMESTAMP, time=0)
    rig.apply(ORDINARY, time=40)
    rig.settle()
    assert "weighs" not in caplog.text
