from hoped.engine import Engine
from hoped.graph.edges import EdgeStore
from hoped.model.events import EventBatch
from hoped.settings import Settings
from tests.support.rig import Rig, people


def test_each_new_version_is_announced_before_it_can_be_seen():
    engine, announced = Engine(Settings(dim=2)), []
    for pair in people()[:3]:
        engine.apply(EventBatch.of(pair[:1], pair[1:]))
        for _ in range(2):
            engine.refresh(announce=lambda version: announced.append((version, engine.state.version)))
    assert announced == [(1, 0), (2, 1), (3, 2)]


def test_an_event_that_comes_as_a_restarted_refresh_begins_has_its_version_announced(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.apply(people())
    rig.settle()
    rig.save()
    rig.restart()
    store, announced = EdgeStore, []
    real = store.copy_buffers
    monkeypatch.setattr(store, "copy_buffers", lambda *given: (rig.apply([("a", "b")]), real(*given))[1])
    rig.engine.refresh(announce=announced.append)
    assert announced == [rig.engine.state.version] == [2]
