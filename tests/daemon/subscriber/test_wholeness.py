"""A ready reader shows a whole copy of one series, whatever the daemon and the brokers do meanwhile."""

import json
import shutil

import numpy as np
import pytest

from hoped.engine import engine
from hoped.errors import UnavailableError
from hoped.model.events import DELETE, ERASE
from hoped.model.records import Message
from hoped.model.sink import IN_DOUBT
from hoped.publish import outbox
from hoped.query import queries
from hoped.subscriber import syncer
from tests.support.promises import assert_in_step, compacted
from tests.support.readers import MemoryReplica, as_shown
from tests.support.rig import MemorySink, Rig, people

PAIRS = people()
ASKERS = [f"n{number}" for number in range(0, 150, 10)]


@pytest.fixture(autouse=True)
def small_writes(monkeypatch):
    monkeypatch.setattr(outbox, "BUSY_SHARE", 20)
    monkeypatch.setattr(outbox, "QUIET_SHARE", 20)


def refreshed(folder, pairs=PAIRS, **settings):
    rig = Rig(folder, **{"proximity": "katz", "rade": False, "ambiguity": False} | settings)
    rig.apply(pairs)
    rig.refresh()
    return rig


def rescale(rig, factor):
    """Katz's beta falls as the heaviest edges grow, and every other vector shrinks."""
    rig.apply([("heavy", "load")], weight=factor)
    rig.publish(writes=1)
    rig.refresh()


def as_first_released(sink):
    released = MemorySink()
    for topic, key, value in sink.messages:
        fields = value and {name: field for name, field in json.loads(value).items() if name != "series"}
        released.messages.append(Message(topic, key, value and json.dumps(fields).encode()))
    return released


def assert_not_whole(replica):
    assert replica.why_not_ready() and not replica.status().ready
    with pytest.raises(UnavailableError):
        queries.describe(replica, "has not come")


def assert_shows_topic(replica, rig):
    assert replica.read_all().why_not_ready() == [] and not replica.arriving
    assert replica.shown() == as_shown(rig.topic())
    assert replica.last_refresh.version == rig.engine.state.version


@pytest.mark.parametrize("restart", [None, "saved", "unsaved", "lost"])
def test_a_first_fill_is_whole_only_at_its_end(tmp_path, restart):
    rig = refreshed(tmp_path)
    assert_not_whole(replica := MemoryReplica(rig.sink).read_all())
    rig.publish(writes=6)
    if restart == "saved":
        rig.save()
    elif restart == "lost":
        shutil.rmtree(tmp_path)
    if restart:
        rig.restart()
        rig.refresh()
    while len(rig.topic()) < 150:
        assert_not_whole(replica.read_all())
        assert_not_whole(MemoryReplica(rig.sink).read_all())
        rig.publish(writes=1)
    rig.publish()
    assert_shows_topic(replica, rig)


@pytest.mark.parametrize("change", ["beta", "dim", "weights", "burst"])
def test_a_replica_answers_from_the_old_vectors_until_the_new_ones_are_whole(tmp_path, monkeypatch, change):
    monkeypatch.setattr(engine, "BURST", 100)
    rig = refreshed(tmp_path, proximity="katz" if change == "beta" else "balanced-katz")
    rig.apply([("heavy", "load")])
    rig.settle()
    replica = MemoryReplica(rig.sink)
    if change == "beta":
        rescale(rig, 200)
    elif change == "dim":
        rig.restart(dim=4)
    elif change == "weights":
        rig.apply(PAIRS[::2], weight=100)
    else:
        rig.apply([(f"new-{a}", f"new-{b}") for a, b in PAIRS])
    old, answers = replica.read_all().rankings(ASKERS), []

    def ask():
        assert replica.why_not_ready() == []
        answers.append(replica.rankings(ASKERS[:3]))

    rig.refresh()
    rig.publish(writes=4)
    assert replica.read_all(ask).rankings(ASKERS) == old and replica.arriving
    with pytest.raises(queries.UnknownNodeError):
        queries.describe(replica, "nobody")
    latecomer = MemoryReplica(rig.sink)
    latecomer.reader.compact()
    assert_not_whole(latecomer.read_all())
    rig.publish()
    replica.read_all(ask)
    assert all(answer in (old[:3], replica.rankings(ASKERS[:3])) for answer in answers)
    assert_shows_topic(replica, rig)
    assert_shows_topic(latecomer, rig)


def test_in_a_change_an_erase_shows_at_once_and_a_newcomer_is_not_called_unknown(tmp_path):
    rig = refreshed(tmp_path)
    rig.publish()
    replica = MemoryReplica(rig.sink).read_all()
    rescale(rig, 200)
    rig.apply([("n9", "n9")], ERASE)
    rig.apply([("n1", "newcomer")])
    rig.publish(writes=2)
    assert replica.read_all().arriving and replica.row("n9") is None
    with pytest.raises(UnavailableError, match="still arriving"):
        queries.score(replica, "n1", "newcomer")
    assert queries.recommend(replica, "n1", 3, exclude=["newcomer"]).results
    assert replica.status().problems == []
    replica.arriving[0].begun -= 10**6
    assert replica.status().ready and "still arriving" in replica.status().problems[0]


@pytest.mark.parametrize("proximity", ["katz", "balanced-katz"])
def test_in_steady_running_nothing_is_held_back(tmp_path, proximity):
    pairs = people(600, 6000)
    rig = refreshed(tmp_path, pairs[:5700], proximity=proximity)
    rig.publish()
    replica = MemoryReplica(rig.sink).read_all()
    for start in range(5700, 6000, 60):
        rig.refresh()
        rig.apply(pairs[start : start + 60])
        rig.publish(writes=3)
        assert replica.read_all().shown() == as_shown(rig.topic())


def test_series_end_though_each_refresh_rescales_and_the_backlog_never_drains(tmp_path):
    rig = refreshed(tmp_path)
    replica, shown, versions = MemoryReplica(rig.sink), set(), {}
    for step in range(16):
        versions[rig.engine.state.version] = rig.own()
        rig.publish(writes=2)
        rescale(rig, 50 * 1.5**step)
        assert rig.outbox.backlog
        if not replica.read_all().why_not_ready():
            shown.add(version := replica.series[0])
            unfolded = replica.look_up([node for node in versions[version] if node not in ("heavy", "load")])
            assert_in_step(versions[version] | {update.id: update._asdict() for update in unfolded}, versions[version])
    assert len(shown) >= 4
    rig.publish()
    assert_shows_topic(replica, rig)
    assert_in_step(rig.topic(), rig.own())


def test_a_reader_that_fell_behind_does_not_trust_a_series_that_compaction_has_thinned(tmp_path, monkeypatch):
    rig = refreshed(tmp_path)
    rig.publish()
    replica = MemoryReplica(rig.sink).read_all()
    old = replica.rankings(ASKERS)
    rescale(rig, 200)
    rig.publish()
    rescale(rig, 2000)
    rig.publish(writes=4)
    replica.reader.compact()
    monkeypatch.setattr(syncer, "_CURRENT_WITHIN", 0)
    assert [ranking[:5] for ranking in replica.read_all().rankings(ASKERS)] == [ranking[:5] for ranking in old]
    rig.publish()
    assert_shows_topic(replica, rig)


@pytest.mark.parametrize("seed", range(8))
def test_any_history_shows_only_what_the_topic_held_when_a_series_was_whole(tmp_path, seed):
    """Each shown vector was sent in the shown series or before, and none is older than that series' refresh record."""
    rng, rig = np.random.default_rng(seed), refreshed(tmp_path, PAIRS[:700])
    replicas = [MemoryReplica(rig.sink, seed)]
    changes, followed = replicas[0].follow(existing=False), {}
    lines = []

    def check(replica):
        if replica.why_not_ready():
            return
        lines.extend(rig.sink.lines(len(lines)))
        series = replica.series[0]
        ends = (
            at for at, line in enumerate(lines) if line["topic"] == "refreshes" and line["value"]["series"] >= series
        )
        end = next(ends)
        before = [line for line in lines[:end] if not line["value"] or line["value"]["series"] <= series]
        allowed = {node: {vectors} for node, vectors in as_shown(compacted(before, "embeddings")).items()}
        needed = set(allowed)
        for line in lines[end:]:
            if line["topic"] == "embeddings" and not line["value"]:
                needed.discard(line["key"])
            elif line["topic"] == "embeddings" and line["value"]["series"] <= series:
                allowed.setdefault(line["key"], set()).update(as_shown({"": line["value"]}).values())
        shown = replica.shown()
        assert needed <= shown.keys() and all(vectors in allowed[node] for node, vectors in shown.items())

    actions = ["add", "delete", "erase", "rescale", "refresh", "publish", "save", "crash", "epoch", "join"]
    for action in rng.choice(actions, size=45, p=[0.1, 0.04, 0.04, 0.14, 0.08, 0.4, 0.05, 0.05, 0.03, 0.07]):
        some = [PAIRS[index] for index in rng.integers(len(PAIRS), size=15)]
        match action:
            case "add" | "delete":
                rig.apply(some, DELETE if action == "delete" else 0)
            case "erase":
                rig.apply([(some[0][0],) * 2], ERASE)
            case "rescale":
                rescale(rig, rng.choice([1, 40, 90, 300]))
            case "publish":
                rig.publish(writes=int(rng.integers(1, 7)))
            case "crash" | "epoch":
                rig.publish(writes=1, acknowledged=False)
                rig.restart(dim=12 - rig.engine.settings.dim if action == "epoch" else rig.engine.settings.dim)
                rig.refresh()
            case "join":
                replicas[1:] = [MemoryReplica(rig.sink, rng.integers(1000))]
                replicas[1].reader.compact()
            case _:
                getattr(rig, action)()
        for replica in replicas:
            for _ in range(rng.integers(8)):
                replica.read_once()
            check(replica)
    rig.settle()
    assert_in_step(rig.topic(), rig.own())
    for replica in replicas:
        assert_shows_topic(replica, rig)
    while updates := replicas[0].take(changes, 50):
        followed |= {
            update.id: update.source is not None and (update.epoch, *update[1], *update[2]) for update in updates
        }
    assert {node: vectors for node, vectors in followed.items() if vectors} == replicas[0].shown()


def test_a_new_output_of_a_quiet_daemon_becomes_whole(tmp_path):
    rig = refreshed(tmp_path)
    rig.publish()
    rig.save()
    rig.sink = MemorySink("another")
    rig.restart()
    rig.refresh()
    rig.publish(writes=3)
    assert_not_whole(replica := MemoryReplica(rig.sink).read_all())
    rig.publish()
    assert_shows_topic(replica, rig)


def test_an_unsent_refresh_record_does_not_vouch_for_another_output(tmp_path):
    rig = refreshed(tmp_path)
    rig.publish(writes=8)
    assert [message.topic for message in rig.outbox.pack().messages()] == ["refreshes"]
    rig.save()
    rig.sink = MemorySink("another")
    rig.restart()
    assert rig.publish() == []
    assert [line["topic"] for line in rig.settle()][150:] == ["refreshes"] * 2


def test_an_aborted_refresh_record_is_followed_by_another(tmp_path):
    rig = refreshed(tmp_path)
    rig.publish(writes=8)
    rig.save()
    rig.publish()
    rig.sink.messages.append(Message("refreshes", None, IN_DOUBT))
    rig.restart()
    assert [line["value"]["series"] for line in rig.settle() if line["topic"] == "refreshes"] == [1]


def test_an_empty_graph_is_whole(tmp_path):
    rig = refreshed(tmp_path, PAIRS[:5])
    rig.publish()
    rig.apply(PAIRS[:5], DELETE)
    rig.settle()
    replica = MemoryReplica(rig.sink)
    replica.reader.compact()
    assert replica.read_all().whole and replica.row("n0") is None
    rig.apply(PAIRS)
    rig.settle()
    assert_shows_topic(replica, rig)


def test_topics_of_the_first_release_are_whole_at_each_epochs_refresh_record(tmp_path):
    rig, released = refreshed(tmp_path), MemorySink()
    replica = MemoryReplica(released)

    def publish(**options):
        rig.publish(**options)
        released.messages = as_first_released(rig.sink).messages
        return replica.read_all()

    assert_not_whole(publish(writes=4))
    old = publish().shown()
    rig.restart(dim=4)
    rig.refresh()
    assert publish(writes=4).shown() == old and replica.why_not_ready() == []
    assert_shows_topic(publish(), rig)


def test_a_refresh_that_undoes_a_rescale_while_it_is_on_its_way_begins_another_series(tmp_path):
    rig = refreshed(tmp_path)
    rig.settle()
    rescale(rig, 300)
    shipment = rig.outbox.pack()
    rig.apply([("heavy", "load")], DELETE)
    rig.refresh()
    rig.outbox.settle(shipment, rig.sink.write(list(shipment.messages())))
    rig.settle()
    rescaled, undone = [line["value"]["series"] for line in rig.sink.lines() if line["topic"] == "refreshes"][-2:]
    assert 1 < rescaled < undone
