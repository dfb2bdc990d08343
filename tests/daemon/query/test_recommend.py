"""Trend and the popular fall-back: against counts made here, and alike on the daemon and on a copy of its output."""

import numpy as np
import pytest

from hoped.model.events import DELETE, ERASE
from hoped.model.node_kinds import Kind, NodeKinds
from hoped.query import queries
from hoped.subscriber.mirror import Mirror
from hoped.vectors import store
from hoped.vectors.table import VectorTable
from tests.support.rig import Rig, people

PAIRS, DAY = people(200, 2400), 86400
TIMES = 1.6e9 + 600 * np.arange(len(PAIRS))


def running(folder, **settings):
    """The last edges are folded in, and so is one from a node whose source stays zero."""
    rig = Rig(folder, rade=False, ambiguity=False, **settings)
    rig.apply(PAIRS[:2300], time=TIMES[:2300])
    rig.settle()
    for start in range(2300, len(PAIRS), 20):
        rig.apply(PAIRS[start : start + 20], time=TIMES[start : start + 20])
        rig.publish()
    rig.apply([("stranger", "nobody")], time=TIMES[0])
    rig.publish()
    return rig


def mirrored(rig, trend=None):
    mirror = Mirror(trend)
    for start in range(0, len(rig.sink.messages), 50):
        mirror.apply([message for message in rig.sink.messages[start : start + 50] if message.topic != "rejected"])
    return mirror


def recent_edges(half_life):
    counts = {"nobody": 2 ** ((TIMES[0] - TIMES[-1]) / half_life)}
    for (_, target), time in zip(PAIRS, TIMES, strict=True):
        counts[target] = counts.get(target, 0) + 2 ** ((time - TIMES[-1]) / half_life)
    return counts


def ranked(view, node, k=10, exclude=()):
    answer = queries.recommend(view, node, k, exclude)
    return answer.ranked_by, [match.id for match in answer.results], [match.score for match in answer.results]


def known(node):
    return {target for source, target in PAIRS if source == node} | {node, "nobody"}


def test_a_trend_multiplies_each_score_by_its_targets_recent_edges(tmp_path):
    rig, recent = running(tmp_path, trend="1d"), recent_edges(DAY)
    vectors = rig.own()
    for node in ("n3", "n50", "n199"):
        scores = {
            other: vectors[node]["source"] @ vectors[other]["target"] * (1 + 10 * recent.get(other, 0))
            for other in vectors.keys() - known(node)
        }
        best = sorted(scores, key=scores.get, reverse=True)[:10]
        assert ranked(rig.engine.reader(), node) == (
            "vectors-and-trend",
            best,
            pytest.approx([scores[n] for n in best], rel=1e-4),
        )


@pytest.mark.parametrize("trend", [None, DAY])
def test_a_zero_source_gets_the_popular_or_trending_targets(tmp_path, trend):
    rig = running(tmp_path, trend=trend)
    counts = recent_edges(trend or np.inf)
    best = sorted(counts.keys() - {"n0", "nobody"}, key=lambda node: (-counts[node], node))[:150]
    expected = "trend" if trend else "popularity", best, pytest.approx([counts[node] for node in best], abs=1e-9)
    assert ranked(rig.engine.reader(), "stranger", 150, ["n0"]) == expected
    assert ranked(mirrored(rig), "stranger", 150, ["n0", "nobody"]) == expected
    assert "source vector is zero" in queries.recommend(rig.engine.reader(), "stranger", 1).message


def test_a_copy_ranks_like_the_daemon_after_a_burst_deletes_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MERGE_AFTER", 64)
    rig = running(tmp_path, trend="1d")
    monkeypatch.setattr("hoped.engine.engine.BURST", 5)
    rig.apply([(f"n{i}", "n0") for i in range(100, 120)], time=TIMES[-1])
    rig.apply(PAIRS[:3], DELETE)
    rig.apply([("n7", "n7")], ERASE)
    rig.settle()
    rig.save()
    before = ranked(rig.engine.reader(), "stranger", 300)
    rig.restart()
    assert not rig.settle()
    own, copy = rig.engine.reader(), mirrored(rig)
    assert before == ranked(own, "stranger", 300) == ranked(copy, "stranger", 300, ["nobody"])
    for node in ("n3", "n50", "n199"):
        _, ids, scores = ranked(own, node)
        _, copied_ids, copied = ranked(copy, node, exclude=own.ids(own.out_neighbours(own.row(node))))
        assert len(set(ids) & set(copied_ids)) >= 9
        assert copied == pytest.approx(scores, rel=0.1)


def test_a_trend_sends_no_further_records(tmp_path):
    plain, trending = running(tmp_path / "plain"), running(tmp_path / "trend", trend="1d")
    for rig in (plain, trending):
        rig.apply(PAIRS[:50], time=TIMES[-1] + 30 * DAY)  # repeats, a month later
        rig.settle()
    assert [message[:2] for message in plain.sink.messages] == [message[:2] for message in trending.sink.messages]


def test_a_reader_may_leave_the_trend_out_or_insist_on_one(tmp_path):
    rig = running(tmp_path / "trend", trend="1d")
    assert ranked(mirrored(rig, 0), "n3") == ranked(mirrored(plain := running(tmp_path / "plain")), "n3")
    assert mirrored(rig, DAY).trend_problem is mirrored(rig).trend_problem is None
    assert "publishes a trend of 86400s" in mirrored(rig, 7 * DAY).trend_problem
    assert "publishes no trend" in mirrored(plain, DAY).trend_problem


def test_a_restart_can_change_the_trend_or_end_it(tmp_path):
    rig = running(tmp_path, trend="1d")
    for trend in (7 * DAY, None):
        rig.save()
        rig.restart(trend=trend)
        rig.settle()
        assert {record["trend"]["half_life"] for record in rig.topic().values() if record["trend"]} == {trend} - {None}
        assert (rig.engine.state.epoch, mirrored(rig).last_refresh.trend) == (1, trend)


def test_a_wild_time_counts_as_its_records_and_an_erased_node_starts_anew(tmp_path):
    rig = running(tmp_path, trend="1d")
    rig.apply([("n5", "n5")], ERASE, record_time=TIMES[-1])
    rig.apply([("n1", "n5")], time=4e9, record_time=TIMES[-1] + 1)
    rig.publish()
    assert rig.topic()["n5"]["trend"] == {"count": 1, "time": TIMES[-1] + 1, "half_life": DAY}
    assert rig.topic()["n5"]["in_degree"] == 1


@pytest.mark.parametrize("merge_after", [20, 10_000])
def test_a_running_copy_turns_its_clock_back_with_the_daemon(tmp_path, monkeypatch, merge_after):
    monkeypatch.setattr(store, "MERGE_AFTER", merge_after)
    rig = running(tmp_path, trend="1d")
    before = ranked(copy := mirrored(rig), "n3"), ranked(copy, "stranger")

    def follow(change):
        sent = len(rig.sink.messages)
        change()
        rig.publish()
        copy.apply(rig.sink.messages[sent:])
        return ranked(copy, "n3"), ranked(copy, "stranger")

    assert follow(lambda: rig.apply([("x", "y")], time=TIMES[-1] + 400 * DAY)) != before
    assert follow(lambda: rig.apply([("y", "y")], ERASE)) == before
    assert ranked(rig.engine.reader(), "stranger", exclude=["nobody"]) == ranked(copy, "stranger", exclude=["nobody"])
    rig.save()
    rig.restart(trend=None)
    assert [answer[0] for answer in follow(rig.settle)] == ["vectors", "popularity"]


def test_edges_without_any_time_make_no_trend_and_a_late_start_says_so(tmp_path, caplog):
    rig = Rig(tmp_path / "untimed", trend="1d")
    rig.apply(PAIRS)
    rig.settle()
    assert ranked(rig.engine.reader(), "n3")[0] == "vectors"
    (rig := running(tmp_path / "plain")).save()
    rig.restart(trend="1d")
    assert "has no counts for --trend" in caplog.text


@pytest.mark.parametrize("rules", [{}, {"repeats": "sum"}, {"repeats": "sum", "window": 300}])
def test_only_positive_edges_make_a_node_popular(tmp_path, rules):
    rng, rig = np.random.default_rng(0), Rig(tmp_path, **rules)
    for step in range(12):
        pairs = [(f"n{a}", f"n{b}") for a, b in rng.integers(12, size=(60, 2))]
        rig.apply(pairs, op=rng.random(60) < 0.2, weight=rng.integers(-2, 3, 60), time=np.arange(60) + 60 * step)
        rig.engine.expire()
        if step == 6:
            rig.save()
            rig.restart()
    rig.settle()
    rig.save()
    graph = rig.folder.load().engine.restore(rig.engine.settings)[0]
    counts = (graph.snapshot().adjacency > 0).sum(axis=0)
    expected = dict(zip(graph.names(np.arange(graph.rows)), counts, strict=True))
    assert {node: record["in_degree"] for node, record in rig.topic().items()} == expected


def test_a_source_that_has_nearly_faded_is_still_ranked_by_its_vector(tmp_path):
    rig, faded = Rig(tmp_path, half_life="1d", dim=64), [f"old{age}" for age in range(80)]
    rig.apply(PAIRS, time=TIMES[-1])
    rig.apply([(node, "n1") for node in faded], time=TIMES[-1] - np.arange(80) * DAY / 4)
    rig.settle()
    assert 0 < np.linalg.norm(rig.own()[faded[-1]]["source"]) < 1e-6
    newest, oldest = (ranked(rig.engine.reader(), node, k=3)[:2] for node in (faded[0], faded[-1]))
    assert oldest == newest and newest[0] == "vectors"


@pytest.mark.parametrize("seed", range(4))
def test_the_early_end_of_a_scan_misses_no_trending_target(seed):
    rng, rows = np.random.default_rng(seed), 60_000

    def drawn(count, since):
        vectors = (rng.normal(size=(count, 4)) * rng.lognormal(sigma=seed / 2, size=(count, 1))).astype(np.float32)
        trend = rng.lognormal(size=count), since + rng.uniform(0, 50, count), np.full(count, 2)
        return vectors, np.column_stack((rng.integers(1, 30, count), *trend))

    target, popularity = drawn(rows, 0)
    table = VectorTable(target.copy(), target.copy(), popularity.copy())
    table.prepare()
    third = Kind("third", NodeKinds())
    third.kinds.assign_many(np.arange(rows), ["third", "rest"], np.sign(np.arange(rows) % 3))
    for kind in None, third:
        table.most_popular(5, np.zeros(0, int), 0, kind)
    newer = np.union1d(rng.choice(rows, 5000), np.argsort(popularity[:, 2])[-100:])
    target[newer], popularity[newer] = drawn(len(newer), 3)
    table.write(newer, target[newer], target[newer], popularity[newer])
    recent = popularity[:, 1] * np.exp2((popularity[:, 2] - popularity[:, 2].max()) / 2)
    query = rng.normal(size=4).astype(np.float32)
    for kind, step in (None, 1), (third, 3):
        best, popular = (step * np.argsort(-s[::step])[:50] for s in ((target @ query) * (1 + 10 * recent), recent))
        assert table.top_targets(query, 50, kind=kind).rows.tolist() == best.tolist()
        assert table.most_popular(50, np.zeros(0, int), 0, kind).rows.tolist() == popular.tolist()
