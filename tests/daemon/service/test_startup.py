"""Which daemon may take an output, and that one which may not leaves it and its writer alone."""

import shutil

import pytest

from hoped.engine import engine
from hoped.errors import HopedError
from hoped.model.events import ERASE
from hoped.model.records import RejectedRecord
from hoped.publish import outbox
from hoped.service import intake, memory
from tests.support.promises import assert_in_step
from tests.support.rig import MemoryInput, MemorySink, Rig, people

PAIRS = people()
STRANGERS = [(f"x{source}", f"x{target}") for source, target in people(150, 1000)]


def running(folder, name, pairs=PAIRS, sink=None, **settings):
    rig = Rig(folder, MemoryInput(name).add(pairs), sink, **settings)
    rig.settle()
    rig.save()
    return rig


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.zip")}


def assert_refused(start, sink, folder, message):
    before = len(sink.claims), len(sink.messages), files(folder)
    for _ in range(2):
        with pytest.raises(HopedError, match=message):
            start()
    assert (len(sink.claims), len(sink.messages), files(folder)) == before


@pytest.mark.parametrize("names", [("Zq1", "Zq2"), ("Zq1", None), (None, "Zq2"), (None, None)])
@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("first_fill", ["done", "under way"])
def test_a_daemon_of_another_input_is_refused_before_it_claims(tmp_path, monkeypatch, names, has_state, first_fill):
    monkeypatch.setattr(outbox, "QUIET_SHARE", 50)
    first, folder = Rig(tmp_path / "first", MemoryInput(names[0]).add(PAIRS)), tmp_path / "second"
    first.refresh()
    first.publish(writes=100 if first_fill == "done" else 1)
    if has_state:
        running(folder, names[1], STRANGERS, MemorySink("its own")).folder.release()
    source = MemoryInput(names[1]).add(STRANGERS)
    assert_refused(lambda: Rig(folder, source, first.sink), first.sink, folder, "another (graph|input)")


@pytest.mark.parametrize("accept_gap", [False, True])
def test_a_state_of_another_file_is_refused_though_it_has_the_same_nodes(tmp_path, accept_gap):
    first = running(tmp_path / "first", None)
    second = running(tmp_path / "second", None, people(seed=1), MemorySink("its own"))
    second.sink = first.sink
    assert_refused(lambda: second.restart(accept_gap=accept_gap), first.sink, second.folder.path, "another graph")


def test_a_rebuild_without_its_backfill_is_refused(tmp_path):
    (backfill := tmp_path / "old.csv").write_text("a,b\n")
    rig = running(tmp_path / "state", "Zq1", backfill=backfill)
    shutil.rmtree(rig.folder.path)
    assert_refused(lambda: rig.restart(backfill=None), rig.sink, rig.folder.path, "no --backfill")
    assert_refused(lambda: rig.restart(backfill=tmp_path / "mistyped.csv"), rig.sink, rig.folder.path, "mistyped")


def test_a_standby_of_the_same_topic_takes_over(tmp_path):
    first = running(tmp_path / "first", "Zq1")
    standby = running(tmp_path / "standby", "Zq1", sink=MemorySink("its own"))
    standby.sink = first.sink
    standby.restart()
    standby.settle()
    assert_in_step(standby.topic(), standby.own())
    assert standby.engine.state.graph_id == first.engine.state.graph_id


def test_what_the_former_writer_sent_until_the_claim_is_read(tmp_path):
    first = running(tmp_path / "first", "Zq1")
    source = MemoryInput("Zq1")
    source.log = first.source.log
    first.sink.before_claim = lambda: (first.apply([("late", "n1")]), first.settle())
    second = Rig(tmp_path / "second", source, first.sink)
    sent = [line for line in second.settle() if line["topic"] == "embeddings"]
    assert second.engine.state.version == 3 and "late" in second.own()
    assert all(line["value"] for line in sent) and len(sent) < 15


@pytest.mark.parametrize("name", ["Zq1", None])
def test_after_a_rebuild_both_the_new_state_and_a_backup_belong(tmp_path, name):
    rig = running(tmp_path / "state", name)
    rig.folder.path.rename(tmp_path / "backup")
    for _ in range(2):
        rig.restart()
        rig.apply(PAIRS[:1])
        rig.settle()
    restored = Rig(tmp_path / "backup", rig.source, rig.sink)
    restored.settle()
    assert_in_step(restored.topic(), restored.own())
    assert restored.engine.state.epoch == 1


def test_a_state_still_belongs_after_it_has_gone_on_to_another_topic(tmp_path):
    rig = running(tmp_path, "Zq1")
    rig.source = MemoryInput("Zq2").add(STRANGERS)
    for _ in range(2):
        rig.restart()
        rig.settle()
    assert rig.engine.state.inputs == ("Zq1", "Zq2") and len(rig.topic()) == 300


def test_an_accepted_replacement_survives_a_crash_and_shuts_the_old_state_out(tmp_path):
    old = running(tmp_path / "old", "Zq1")
    new = Rig(tmp_path / "new", MemoryInput("Zq2").add(STRANGERS), old.sink, accept_gap=True)
    new.restart(accept_gap=False)
    new.settle()
    assert_in_step(new.topic(), new.own())
    assert_refused(old.restart, old.sink, old.folder.path, "another graph")


def test_neither_many_rejections_nor_a_window_let_a_stranger_in(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_NOTICES", 2)
    first, folder = running(tmp_path / "first", None), tmp_path / "second"
    source = MemoryInput().add([], rejections=[RejectedRecord({}, "bad", "")] * 3).add(STRANGERS, time=0)
    assert_refused(lambda: Rig(folder, source, first.sink, window=10), first.sink, folder, "another graph")


@pytest.mark.parametrize("names", [("Zq1", "Zq2"), (None, None)])
@pytest.mark.parametrize("writes", [1, 100])
def test_a_writer_that_begins_during_the_catching_up_is_left_alone(tmp_path, monkeypatch, names, writes):
    monkeypatch.setattr(outbox, "QUIET_SHARE", 50)
    first, source = Rig(tmp_path / "first", MemoryInput(names[0]).add(PAIRS)), MemoryInput(names[1]).add(STRANGERS)
    source.before_poll = [lambda: (first.refresh(), first.publish(writes))]
    for _ in range(2):
        with pytest.raises(HopedError, match=r"another (graph|input)"):
            Rig(tmp_path / "second", source, first.sink)
    assert len(first.sink.claims) == 1


def test_refresh_records_that_wait_in_a_checkpoint_do_not_block_the_start(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    for pair in PAIRS[:6]:
        rig.apply([pair])
        rig.refresh()
    rig.save()
    monkeypatch.setattr(outbox, "MOST_NOTICES", 5)
    rig.restart()
    assert [line["value"]["version"] for line in rig.settle() if line["topic"] == "refreshes"] == [1, 2, 3, 4, 5, 6]


def test_a_memory_pause_during_the_start_ends_if_enough_has_expired(tmp_path, monkeypatch):
    rig = Rig(tmp_path, window=10)
    rig.apply([(f"from{number}", f"to{number}") for number in range(2000)], time=0)
    rig.engine.expire()
    rig.save()
    rig.source.add(PAIRS[:100], time=100).add(PAIRS[100:], time=100)
    monkeypatch.setattr(intake, "_TIDY_EVERY", 0)
    monkeypatch.setattr(memory, "peak_bytes", lambda nodes, *_: 1e15 * (nodes > 4010))
    rig.restart()
    assert rig.engine.size[:2] == (150, 900)


def test_an_erase_that_is_read_at_the_start_goes_out_though_the_analysis_fails(tmp_path, monkeypatch):
    rig = running(tmp_path, None)
    node = rig.engine.state.representatives[0]
    rig.source.add([(node, node)], ERASE)
    rig.restart()
    monkeypatch.setattr(engine, "analyse", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.refresh()
    rig.publish()
    assert node not in rig.topic("rade") | rig.topic("ambiguity")
    assert f"'{node}'" not in str(rig.topic("representatives"))
