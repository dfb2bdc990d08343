"""Which proximity a daemon uses when its settings name none."""

import pytest

from hoped.settings import Settings, load_settings
from tests.support.promises import assert_factorises
from tests.support.rig import Rig, people

PAIRS = people()


def started(folder, **settings):
    rig = Rig(folder, **settings)
    rig.apply(PAIRS[:-20])
    rig.settle()
    rig.save()
    rig.folder.release()
    return rig


def model_of(rig):
    rig.apply(PAIRS[-20:])
    rig.settle()
    last = rig.engine.state.last_refresh
    assert {record["epoch"] for record in rig.topic().values()} == {last.epoch}
    return last.proximity, last.epoch


def test_the_default_and_beta_alone(monkeypatch):
    assert (Settings().proximity, Settings(beta=0.01).proximity) == ("balanced-katz", "katz")
    monkeypatch.setenv("HOPED_BETA", "0.01")
    assert load_settings().proximity == "katz"
    with pytest.raises(ValueError, match="beta belongs to the proximity katz"):
        Settings(beta=0.01, proximity="balanced-katz")


@pytest.mark.parametrize("state", ["old", "lost"])
def test_the_model_of_the_state_or_of_the_output_is_kept(tmp_path, caplog, state):
    old = started(tmp_path / "old", proximity="katz")
    rig = Rig(tmp_path / state, old.source, old.sink)
    assert model_of(rig) == ("katz", 1)
    assert_factorises(rig.own(), dict.fromkeys(PAIRS, 1), proximity="katz")
    assert caplog.text.count("give --proximity balanced-katz") == 1
    rig.restart()  # after a crash
    assert model_of(rig) == ("katz", 1)
    caplog.clear()
    rig.restart(proximity="balanced-katz")
    assert model_of(rig) == ("balanced-katz", 2)
    assert "give --proximity" not in caplog.text


def test_the_parameter_is_kept_with_it(tmp_path):
    old = started(tmp_path, proximity="rooted-pagerank", alpha=0.7)
    assert Rig(tmp_path, old.source, old.sink).engine.settings.chosen_proximity().alpha == 0.7


def test_a_switch_that_was_saved_and_not_yet_published_stands(tmp_path):
    old = started(tmp_path, proximity="katz")
    Rig(tmp_path, old.source, old.sink, proximity="balanced-katz").folder.release()
    assert model_of(Rig(tmp_path, old.source, old.sink)) == ("balanced-katz", 2)
