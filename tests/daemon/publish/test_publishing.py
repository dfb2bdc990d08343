"""What goes out, and when, under interleavings that the test chooses."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest

from hoped.engine import engine
from hoped.errors import HopedError
from hoped.model.events import DELETE, ERASE
from hoped.model.records import RejectedRecord
from hoped.publish import outbox
from hoped.service.view import DaemonView
from tests.support.promises import assert_factorises, assert_in_step, sides
from tests.support.rig import MemoryInput, MemorySink, Rig, assert_analysis_in_step, people

PAIRS = people()


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.apply(PAIRS[:800])
    rig.settle()
    return rig


@pytest.fixture
def small_writes(monkeypatch):
    monkeypatch.setattr(outbox, "BUSY_SHARE", 20)
    monkeypatch.setattr(outbox, "QUIET_SHARE", 20)


def of_topic(lines, topic="embeddings"):
    return [line for line in lines if line["topic"] == topic]


@pytest.mark.parametrize("seed", range(8))
def test_any_history_of_events_refreshes_and_crashes_ends_right_and_in_step(tmp_path, small_writes, seed):
    rng, rig = np.random.default_rng(seed), Rig(tmp_path, repeats="sum")
    log, weights = [], {}
    for step in range(40):
        if step and (chance := rng.random()) < 0.15:
            node = sorted(weights)[rng.integers(len(weights))][0]
            log.append(([(node, node)], ERASE))
            weights = {pair: weight for pair, weight in weights.items() if node not in pair}
        elif step and chance < 0.4:
            log.append(([pair for pair in weights if rng.random() < 0.2] or [PAIRS[0]], DELETE))
            weights = {pair: weight for pair, weight in weights.items() if pair not in log[-1][0]}
        else:
            log.append(([PAIRS[index] for index in rng.integers(len(PAIRS), size=40)], 0))
            for pair in log[-1][0]:
                weights[pair] = weights.get(pair, 0) + 1
        rig.apply(*log[-1])
        for action in rng.choice(["refresh", "publish", "save", "crash"], size=2, p=[0.3, 0.45, 0.13, 0.12]):
            if action == "crash":
                rig.publish(writes=1, acknowledged=False)
                rig.restart()
            elif action == "publish":
                rig.publish(writes=int(rng.integers(1, 30)))
            else:
                getattr(rig, action)()
    rig.settle()
    assert_factorises(rig.own(), weights)
    assert_in_step(rig.topic(), rig.own())
    assert_analysis_in_step(rig)
    for topic in ("embeddings", "refreshes"):
        versions = [line["value"]["version"] for line in of_topic(rig.sink.lines(), topic) if line["value"]]
        assert versions == sorted(versions)


def test_endpoints_go_out_at_once_as_provisional_and_a_new_node_even_as_zeros(rig):
    rig.apply([("n5", "fresh"), ("island", "shore")])
    sent = {line["key"]: line["value"] for line in rig.publish()}
    assert sent.keys() == {"n5", "fresh", "island", "shore"}
    assert all(record["provisional"] and record["version"] == 1 for record in sent.values())
    assert any(sent["fresh"]["target"]) and not any(sent["island"]["source"])


def test_fresh_vectors_go_ahead_of_the_backlog_and_the_refresh_record_after_it(tmp_path, small_writes):
    rig = Rig(tmp_path)
    rig.apply(PAIRS)
    rig.refresh()
    first = rig.publish(writes=1)
    rig.apply([("n140", "n149")])
    lines = first + rig.publish()
    assert [line["key"] for line in of_topic(lines)[20:22]] == ["n140", "n149"]
    assert len(of_topic(lines)) == 150
    topics = [line["topic"] for line in lines]
    assert "embeddings" not in topics[topics.index("refreshes") :]
    assert "embeddings" not in topics[topics.index("rade") :]
    assert topics.index("representatives") < topics.index("rade")


def test_an_edge_that_comes_during_a_refresh_is_in_its_result(rig):
    rig.apply(PAIRS[800:])
    rig.refresh(during=lambda: (rig.apply([("late", "n3")]), rig.publish()))
    assert rig.engine.state.events - rig.engine.state.refreshed_events == 1
    rig.publish()
    sent = [line["value"] for line in of_topic(rig.sink.lines()) if line["key"] == "late"]
    assert all(any(record["source"]) and record["provisional"] for record in sent)
    assert rig.own()["late"]["source"].any()
    assert_in_step(rig.topic(), rig.own())


def test_a_refresh_sends_only_what_moved_and_none_runs_with_nothing_new(rig):
    assert not rig.engine.refresh()
    rig.apply(PAIRS[:5])  # retries
    lines = rig.settle()
    assert [line["topic"] for line in lines] == ["refreshes"]
    assert lines[0]["value"]["moved"] == 0 and lines[0]["value"]["drift"] < 0.01


def test_a_burst_is_left_to_an_early_refresh(rig, monkeypatch):
    monkeypatch.setattr(engine, "BURST", 50)
    rig.apply(PAIRS[800:870])
    assert rig.publish() == [] and rig.engine.refresh_wanted
    rig.settle()
    assert_in_step(rig.topic(), rig.own())


def test_an_erased_representative_leaves_every_topic_and_the_checkpoint(rig):
    node = rig.engine.state.representatives[0]
    rig.apply([(node, node)], ERASE)
    assert {line["topic"] for line in rig.publish() if line["key"] == node and line["value"] is None} == {
        "embeddings",
        "rade",
        "ambiguity",
    }
    rig.settle()
    assert_analysis_in_step(rig)
    rig.save()
    saved = rig.folder.load()
    for arrays in (saved.engine.graph, saved.outbox.arrays):
        text = arrays["id_text"].tobytes()
        assert node.encode() not in [text[start:end] for start, end in pairwise(arrays["id_offsets"])]


def test_a_clean_restart_sends_nothing_and_keeps_version_and_slots(rig):
    before = rig.own(), rig.engine.state.representatives
    rig.save()
    rig.restart()
    assert of_topic(rig.settle()) == []
    assert rig.engine.state.version == 1 and rig.engine.state.representatives == before[1]
    assert all(np.array_equal(rig.own()[node]["source"], record["source"]) for node, record in before[0].items())


def test_a_restart_finishes_an_interrupted_publication(tmp_path, small_writes):
    rig = Rig(tmp_path)
    rig.apply(PAIRS)
    rig.refresh()
    rig.apply([], rejections=[RejectedRecord({}, "kept", "")])
    rig.save()
    rig.restart()
    lines = rig.settle()
    assert [line["value"]["version"] for line in of_topic(lines, "refreshes")] == [1]
    assert [line["value"]["reason"] for line in of_topic(lines, "rejected")] == ["kept"]
    assert_in_step(rig.topic(), rig.own())


def test_a_new_output_gets_everything(rig):
    rig.save()
    rig.sink, old_sink = MemorySink("another"), rig.sink
    rig.restart()
    rig.settle()
    assert rig.sink is not old_sink
    assert_in_step(rig.topic(), rig.own())
    assert_analysis_in_step(rig)


def test_without_its_state_the_daemon_aligns_to_the_output(rig, tmp_path):
    for start in range(800, 900, 25):
        rig.apply(PAIRS[start : start + 25])
        rig.settle()
    before, representatives = rig.topic(), rig.engine.state.representatives
    shutil.rmtree(tmp_path)
    rig.source = MemoryInput().add(PAIRS[::-1][:500])
    with pytest.raises(HopedError, match="up to offset 900, but it ends at 500"):
        rig.restart()
    rig.source.add(PAIRS[::-1][500:]).expired = 1
    with pytest.raises(HopedError, match=r"no longer holds its first events.*--accept-gap"):
        rig.restart()
    rig.source.expired = 0
    rig.restart()
    assert len(of_topic(rig.settle())) < 15
    assert (rig.engine.state.version, rig.engine.state.epoch) == (6, 1)
    assert rig.engine.state.representatives == representatives
    for old, new in zip(sides(before, before), sides(rig.own(), before), strict=True):
        assert np.linalg.norm(new - old) < 0.05 * np.linalg.norm(old)


@pytest.mark.parametrize("change", [{"dim": 4}, {"proximity": "adamic-adar"}])
@pytest.mark.parametrize("state_kept", [True, False])
def test_a_new_dim_or_proximity_starts_an_epoch(rig, change, state_kept):
    if state_kept:
        rig.save()
    else:
        shutil.rmtree(rig.folder.path)
    rig.restart(**change)
    rig.settle()
    assert {(record["epoch"], record["version"]) for record in rig.topic().values()} == {(2, 2)}
    assert_in_step(rig.topic(), rig.own())


def test_what_is_switched_off_leaves_its_topics(rig):
    rig.save()
    rig.restart(rade=False, ambiguity=False)
    rig.settle()
    assert rig.topic("rade") == rig.topic("representatives") == rig.topic("ambiguity") == {}
    assert rig.engine.reader().rade(0) is None


def test_an_absurd_weight_fails_the_refresh_and_spares_the_other_vectors(tmp_path):
    rig = Rig(tmp_path, proximity="katz")
    rig.apply(PAIRS[:800])
    rig.settle()
    before = rig.topic()
    rig.apply([("n1", "n2")], weight=1e14)
    with pytest.raises(HopedError, match=r"'n1' -> 'n2' weighs 1e\+14"):
        rig.refresh()
    assert {line["key"] for line in rig.publish()} == {"n1", "n2"}
    rig.apply([("n1", "n2")], weight=1)
    rig.settle()
    assert_factorises(rig.own(), dict.fromkeys([*PAIRS[:800], ("n1", "n2")], 1), proximity="katz")
    assert rig.topic().keys() == before.keys()


def test_the_default_model_takes_an_absurd_weight_and_names_it_once(tmp_path, caplog):
    rig = Rig(tmp_path)
    rig.apply(PAIRS[:800])
    rig.settle()
    for pair, weight in (("n1", "n2"), 1e14), (("n1", "new"), 1):
        rig.apply([pair], weight=weight)
        rig.settle()
    assert caplog.text.count("'n1' -> 'n2' weighs 1e+14") == 1
    assert rig.engine.state.last_refresh.version == 3


def test_rows_of_expired_nodes_are_reused(tmp_path):
    rig = Rig(tmp_path, window=3, proximity="rooted-pagerank")
    for day in range(20):
        rig.apply([(f"{a}-{day}", f"{b}-{day}") for a, b in PAIRS[:60]], time=day)
        rig.engine.expire()
        rig.settle()
    assert {node.split("-")[1] for node in rig.topic()} == {"16", "17", "18", "19"}
    assert rig.engine.size.rows <= 1.5 * rig.engine.size.nodes
    assert_in_step(rig.topic(), rig.own())


def test_an_erase_goes_out_though_every_refresh_since_the_restart_fails(rig):
    node = rig.engine.state.representatives[0]
    rig.save()
    rig.restart(beta=100)
    rig.apply([(node, node)], ERASE)
    with pytest.raises(ValueError, match="beta"):
        rig.refresh()
    assert all(line["value"] is None for line in of_topic(rig.publish()))
    assert not any(f'"{node}"' in json.dumps(rig.topic(topic)) for topic in ("embeddings", "rade", "representatives"))


def test_decay_is_not_taken_for_an_absurd_weight(tmp_path):
    rig = Rig(tmp_path, half_life="1h", proximity="katz")
    rig.apply(PAIRS[:800], time=0)
    rig.settle()
    rig.apply(PAIRS[800:803], time=86400)
    rig.settle()
    assert_factorises(
        rig.own(), dict.fromkeys(PAIRS[:800], 2**-24) | dict.fromkeys(PAIRS[800:803], 1), proximity="katz"
    )


def test_a_negative_weight_is_named_in_the_log(tmp_path, caplog):
    rig = Rig(tmp_path, proximity="adamic-adar")
    rig.apply([("a", "b"), ("b", "c")], weight=[1, -1])
    with pytest.raises(ValueError, match="egative"):
        rig.refresh()
    assert "'b' -> 'c'" in caplog.text


def test_every_refresh_record_outlasts_a_long_outage_and_a_crash_in_it(tmp_path):
    rig = Rig(tmp_path, dim=1, rade=False, ambiguity=False)
    for _ in range(1100):
        rig.apply([("a", "b")])
        rig.refresh()
    rig.save()
    rig.restart()
    assert [line["value"]["version"] for line in of_topic(rig.settle(), "refreshes")] == list(range(1, 1101))


@pytest.mark.parametrize("waiting", ["rejected", "refreshes"])
def test_a_congested_outbox_holds_the_input_back_and_says_so(rig, monkeypatch, waiting):
    monkeypatch.setattr(outbox, "MOST_NOTICES", 3)
    for number in range(4):
        rig.apply([("n1", "n2")], rejections=[RejectedRecord({}, f"{number}", "")] * (waiting == "rejected"))
        if waiting == "refreshes":
            rig.refresh()
    rig.apply([("held", "back")])
    assert rig.engine.state.events == 804
    assert DaemonView(rig.daemon).why_not_ready() == ["input is paused until 4 waiting records have been sent"]
    assert len(of_topic(rig.publish(), waiting)) == 4
    rig.daemon.intake.step()
    assert rig.engine.state.events == 805 and DaemonView(rig.daemon).why_not_ready() == []
