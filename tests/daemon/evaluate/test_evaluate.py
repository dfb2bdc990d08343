import json

import numpy as np
import pytest
import scipy.sparse as sp

from hoped.commands.evaluate import run
from hoped.errors import HopedError
from hoped.evaluate import advice, evaluate, ranking, splits
from hoped.graph import GraphRules
from hoped.model.events import ADD, DELETE, EventBatch
from hoped.settings import Settings, load_settings
from hoped.synthetic import social_graph
from tests.support.balanced import balanced_katz, balanced_scores
from tests.support.graphs import adjacency

PAIRS = social_graph(300, 3000).pairs


def written(tmp_path, rows, header="source,target"):
    np.savetxt(path := tmp_path / "edges.csv", rows, "%d", ",", header=header, comments="")
    return path


def katz(matrix):
    scaled = 0.5 * matrix / np.linalg.norm(matrix, 2)
    return np.linalg.solve(np.eye(len(matrix)) - scaled, scaled)


def test_average_precision_by_hand():
    hits = np.array([[1, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]], bool)
    assert ranking.mean_average_precision(hits, 4) == pytest.approx(((1 + 2 / 3) / 2 + 1 / 4) / 3)
    assert ranking.mean_average_precision(hits, 2) == pytest.approx(1 / 3)


@pytest.mark.parametrize("seed", range(4))
def test_rankings_agree_with_a_full_sort(monkeypatch, seed):
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 5000)
    rng = np.random.default_rng(seed)
    scores = rng.integers(-20, 10**seed + 1, (400, 400)).astype(np.float32)
    known, truth = (sp.csr_array(rng.random((400, 400)) < 0.3) for _ in range(2))
    sources = rng.permutation(400)[:50]
    allowed = np.where(known.toarray() | np.eye(400, dtype=bool), 0, scores)[sources]
    true = truth.toarray()[sources] & (allowed > 0)

    ranked = true.ravel()[np.argsort(-allowed.ravel(), kind="stable")]
    precision = ranking.pair_precision(scores.__getitem__, sources, truth, known, (5, 100))
    assert precision == {k: ranked[:k].mean() for k in (5, 100)}
    each = np.take_along_axis(true, np.argsort(-allowed, kind="stable"), axis=1)
    assert np.array_equal(ranking.recommended_hits(scores.__getitem__, sources, truth, known, 10), each[:, :10])


def test_baselines_agree_with_their_formulas():
    a = adjacency(PAIRS).toarray()
    found = {name: scorer(np.arange(300)) for name, scorer in ranking.baselines(3 * adjacency(PAIRS)).items()}
    assert np.array_equal(found["popularity"][7], a.sum(axis=0))
    assert np.array_equal(found["common-neighbors"], a @ a)
    assert np.allclose(found["adamic-adar"], a / (a.sum(axis=0) + a.sum(axis=1)) @ a)


@pytest.mark.parametrize("undirected", [False, True])
def test_a_random_split_leaks_no_hidden_edge(undirected):
    rng = np.random.default_rng(0)
    whole = adjacency(np.vstack([PAIRS, PAIRS[:, ::-1]]) if undirected else PAIRS)
    for split in (splits.hide_edges(whole, undirected, rng), splits.hide_out_edges(whole, undirected, rng)[0]):
        assert split.seen.nnz + split.hidden.nnz == whole.nnz
        assert (split.seen + split.hidden != whole).nnz == 0
        assert 0.18 < split.hidden.nnz / whole.nnz < (0.4 if undirected else 0.23)
        assert not undirected or (split.seen != split.seen.T).nnz == 0


def test_a_split_by_time_sees_nothing_of_the_future():
    old = [(str(i), str(i + 1), ADD, i) for i in range(8)]
    later = [("0", "5", ADD, 20), ("0", "new", ADD, 21), ("0", "1", ADD, 22), ("1", "2", DELETE, np.nan)]
    source, target, op, time = zip(*later, *old, strict=True)
    batch = EventBatch.of(source, target, op=op, time=time)
    split = splits.hide_latest([batch], GraphRules(repeats="sum"), np.random.default_rng(0))
    assert (split.time, split.unscored, split.hidden.nnz) == (20, 1, 1)
    assert split.seen.data.tolist() == [1] * 8
    (first,), (sixth,) = split.hidden.nonzero()
    assert np.linalg.matrix_power(split.seen.toarray(), 5)[first, sixth] == 1


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (np.arange(100) // 25, 0.25),
        (np.digitize(np.arange(100), [10, 85]), 0.15),
        (np.arange(100) >= 54, "46% or 0%"),
        (np.arange(100) >= 1, "99% or 0%"),
        (np.zeros(100), "100% or 0%"),
        ([*range(99), np.nan], "missing in 1 of 100"),
    ],
)
def test_a_split_by_time_hides_about_a_fifth_or_says_why_not(times, expected):
    batch = EventBatch.of([str(i % 10) for i in range(100)], [f"t{i // 10}" for i in range(100)], time=times)
    split = splits.hide_latest([batch], GraphRules(), np.random.default_rng(0))
    if isinstance(expected, str):
        assert expected in split
    else:
        assert split.share == expected == (100 - split.seen.nnz) / 100


@pytest.mark.parametrize("proximity", ["katz", "balanced-katz"])
def test_the_report_agrees_with_a_dense_svd(tmp_path, proximity):
    path = written(tmp_path, np.column_stack([PAIRS, np.arange(3000)]), "source,target,time")
    report = evaluate(path, Settings(dim=16, tol=1e-4, proximity=proximity))
    assert (report.nodes, report.edges, report.split, report.split_time) == (300, 3000, "time", 2400)

    whole = adjacency(PAIRS).toarray()
    squares = np.linalg.svdvals(katz(whole) if proximity == "katz" else balanced_katz(whole)[0]) ** 2
    assert [row.dim for row in report.dimensions] == [8, 16, 32]
    for row in report.dimensions:
        assert row.approximation_error == pytest.approx(np.sqrt(squares[row.dim :].sum() / squares.sum()), abs=0.02)
        assert row.rmse == pytest.approx(np.sqrt(squares[row.dim :].sum()) / 300, rel=0.05)

    seen = adjacency(PAIRS[:2400]).toarray()
    hidden = adjacency(PAIRS[2400:]).toarray()[: len(seen), : len(seen)]
    u, s, vt = np.linalg.svd(katz(seen))
    for dimension in sorted(report.dimensions, key=lambda row: row.dim == 16):
        dim = dimension.dim
        scores = u[:, :dim] * s[:dim] @ vt[:dim] if proximity == "katz" else balanced_scores(seen, dim)
        scores = np.where(seen + np.eye(len(seen)), -np.inf, scores)
        hits = np.take_along_axis(hidden, np.argsort(-scores), axis=1)[hidden.any(axis=1), :10]
        averages = [np.mean((np.arange(row.sum()) + 1) / (row.nonzero()[0] + 1)) if row.any() else 0 for row in hits]
        assert dimension.map_at_10 == pytest.approx(np.mean(averages), abs=0.003)
    assert report.recommendation.map["hope"][10] == report.dimensions[1].map_at_10
    best = hidden.ravel()[np.argsort(-scores.ravel())[:100]]
    assert report.link_prediction.precision["hope"][100] == pytest.approx(best.mean(), abs=0.011)
    assert report.unscored_edges == 600 - hidden.sum()


def test_the_command_prints_a_table_or_the_same_json_each_time(tmp_path, capsys):
    outputs = []
    for as_json in (True, True, False):
        run(written(tmp_path, PAIRS), Settings(dim=8), as_json=as_json)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    report = json.loads(outputs[0])
    assert (report["split"], report["split_reason"], report["hidden_share"]) == ("random", "no edge has a time", 0.2)
    assert "since no edge has a time: 20%" in outputs[2]
    for by_k in report["recommendation"]["map"].values():
        assert by_k["10"] > 0.03
        assert f"{by_k['10']:.4f}" in outputs[2]


@pytest.mark.parametrize("proximity", ["katz", "balanced-katz"])
@pytest.mark.parametrize("rows", [[(0, i) for i in range(1, 12)], [(i, i + 20) for i in range(12)]])
def test_degenerate_graphs_give_finite_figures(tmp_path, capsys, rows, proximity):
    run(written(tmp_path, rows), Settings(dim=4, proximity=proximity), as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert all(0 <= row["approximation_error"] <= 1 and row["map_at_10"] == 0 for row in report["dimensions"])


@pytest.mark.parametrize(
    ("rows", "header", "settings", "message"),
    [
        (np.zeros((0, 2)), "source,target", {}, "holds no edges"),
        ([(i, i + 1, i) for i in range(20)], "source,target,time", {}, "nothing to predict"),
        (PAIRS + np.array([0, 300]), "source,target", {"proximity": "adamic-adar"}, "is zero for this graph"),
        (PAIRS, "source,target", {"beta": 5, "dim": 4}, "beta"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(tmp_path, rows, header, settings, message):
    with pytest.raises(HopedError, match=message):
        evaluate(written(tmp_path, rows, header), Settings(**settings))


def test_each_proximity_has_the_figure_of_its_own_report_or_a_reason(tmp_path):
    path = written(tmp_path, np.column_stack([PAIRS, np.where(np.arange(3000) % 50, 1, -1)]), "source,target,weight")
    found = {row.proximity: row for row in evaluate(path, Settings(dim=8)).proximities}
    for name in ("balanced-katz", "katz", "common-neighbors"):
        own = evaluate(path, Settings(dim=8, proximity=name)).recommendation.map["hope"][10]
        assert found[name].map_at_10 == pytest.approx(own, abs=0.003)
    assert all("negative weights" in found[name].problem for name in ("rooted-pagerank", "adamic-adar"))


def test_advice_changes_a_setting_only_for_a_clear_gain():
    base = np.random.default_rng(0).random(400)
    lucky, better = np.append(base[1:], 2), base + 0.05
    assert advice.best_or("own", {"own": base, "other": lucky}) == "own"
    assert advice.best_or("own", {"own": base, "other": better}) == "other"
    assert advice.least_dim(64, {16: base / 2, 32: base * 0.99, 64: base, 128: lucky}) == 32
    assert advice.least_dim(64, {16: base / 2, 32: base * 0.99, 64: base, 128: better}) == 128
    assert advice.least_dim(64, {32: base * 0, 64: base * 0}) == 64


def test_a_stream_of_fashions_ends_with_settings_that_have_a_trend(tmp_path, capsys):
    rng, hours = np.random.default_rng(0), np.arange(4000)
    fashions = rng.integers(300, size=(100, 4))[hours // 40, rng.integers(4, size=4000)]
    rows = np.column_stack([rng.integers(300, size=4000), fashions, 1_600_000_000 + 3600 * hours])
    report = evaluate(path := written(tmp_path, rows, "source,target,time"), Settings(dim=8))
    plain, *tried = report.trends
    assert max(row.vectors for row in tried) > 2 * plain.vectors

    firsts = rows[np.sort(np.unique(rows[:, :2], axis=0, return_index=True)[1])]
    firsts = firsts[firsts[:, 0] != firsts[:, 1]]
    seen, ranks = firsts[firsts[:, 2] < report.split_time], []
    for source, target, time in firsts[len(seen) :]:
        before = firsts[firsts[:, 2] < time]
        counts = np.bincount(before[:, 1], np.exp2((before[:, 2] - time) / tried[2].half_life), 300)
        counts[[source, *seen[seen[:, 0] == source, 1]]] = 0
        ranks.append(bool(counts[target]) / (1 + np.count_nonzero(counts > counts[target])))
    assert tried[2].recent_popularity == pytest.approx(np.mean(ranks), abs=0.002)

    run(path, Settings(dim=8), as_json=False)
    words = capsys.readouterr().out.splitlines()[-1].removeprefix("Settings to use: ").split()
    advised = load_settings(
        **{name.removeprefix("--"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    )
    assert (advised.proximity, advised.dim, advised.trend) == (
        report.advice.proximity,
        report.advice.dim,
        report.advice.trend,
    )
    assert advised.trend


def test_a_trend_that_harms_is_not_advised_and_a_better_rival_is_named(tmp_path):
    rng, times = np.random.default_rng(0), 1_600_000_000 + 3600 * np.arange(4000)
    sources = rng.integers(600, size=4000)
    loyal = np.column_stack([sources, sources // 30 * 30 + rng.integers(30, size=4000), times])
    report = evaluate(written(tmp_path, loyal, "source,target,time"), Settings(dim=32, trend="1h"))
    assert report.trends[1].vectors < report.trends[0].vectors and report.advice.trend != 3600
    assert "recent-popularity" not in report.advice.behind
    fickle = np.column_stack([sources, rng.permutation(600)[np.arange(4000) // 4 % 600], times])
    assert (
        "recent-popularity" in evaluate(written(tmp_path, fickle, "source,target,time"), Settings(dim=8)).advice.behind
    )
