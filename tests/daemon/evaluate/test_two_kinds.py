"""`evaluate --types`, against dense matrices of users × items."""

import shlex

import numpy as np
import pytest
import scipy.sparse as sp

from hoped.commands.evaluate import run
from hoped.evaluate import evaluate, ranking, splits
from hoped.settings import Settings
from hoped.synthetic import social_graph
from tests.support.daemon import hoped

PAIRS = social_graph(200, 2500).pairs[np.random.default_rng(0).permutation(2500)]  # the same numbers on both sides


def written(tmp_path, timed, header="user_id,item_id"):
    rows = np.column_stack([PAIRS, 1_600_000_000 + 3600 * np.arange(2500)])[:, : 2 + timed]
    np.savetxt(path := tmp_path / "views.csv", rows, "%d", ",", header=header + timed * ",time", comments="")
    return path


def dense(pairs):
    return sp.coo_array((np.ones(len(pairs)), pairs.T), shape=(200, 200)).toarray()


def square(views, undirected):
    """Users, and then items."""
    return np.block([[0 * views, views], [undirected * views.T, 0 * views]])


def baseline_scores(views):
    users, items = np.maximum(views.sum(axis=1), 1), np.maximum(views.sum(axis=0), 1)
    return {
        "popularity": np.tile(views.sum(axis=0), (200, 1)),
        "common-neighbors": views @ views.T @ views,
        "adamic-adar": views / items @ views.T / users @ views,
    }


@pytest.mark.parametrize("undirected", [False, True])
def test_baselines_score_only_items_and_splits_hide_only_views(undirected):
    whole, items = sp.csr_array(square(dense(PAIRS), undirected)), np.arange(400) >= 200
    for name, scorer in ranking.baselines(whole, items).items():
        expected = np.hstack([np.zeros((200, 200)), baseline_scores(dense(PAIRS))[name]])
        np.testing.assert_allclose(scorer(np.arange(200)), expected, rtol=1e-5)
    rng = np.random.default_rng(0)
    for split in (
        splits.hide_edges(whole, undirected, rng, items),
        splits.hide_out_edges(whole, undirected, rng, items)[0],
    ):
        hidden = split.hidden.toarray()[:200, 200:]
        assert 0.18 < hidden.sum() / 2500 == split.hidden.nnz / 2500 < 0.23
        assert np.array_equal(split.seen.toarray(), square(dense(PAIRS) - hidden, undirected))


@pytest.mark.parametrize("undirected", [False, True])
def test_every_table_ranks_a_users_items(tmp_path, undirected):
    settings = Settings(types="user,item", undirected=undirected, proximity="katz", dim=16, tol=1e-4)
    report = evaluate(written(tmp_path, timed=True), settings)
    whole, seen = dense(PAIRS), dense(PAIRS[:2000])
    hidden = dense(PAIRS[2000:]) * np.outer(seen.any(axis=1), seen.any(axis=0))

    def katz(views, dim):
        scaled = 0.5 * square(views, undirected) / np.linalg.norm(views, 2)
        u, s, vt = np.linalg.svd(np.linalg.solve(np.eye(400) - scaled, scaled))
        return (u[:, :dim] * s[:dim] @ vt[:dim])[:200, 200:]

    def precision(scores, truth):
        return pytest.approx(truth.ravel()[np.argsort(-scores.ravel())[:100]].mean(), abs=0.021)

    def map_at_10(scores):
        """Counts of edges and of paths have ties, which may fall either way."""
        orders = (np.lexsort((ties * hidden, -scores * (1 - seen))) for ties in (1, -1))
        all_hits = (np.take_along_axis(hidden, order, axis=1)[hidden.any(axis=1)] > 0 for order in orders)
        worst, best = (ranking.mean_average_precision(hits, 10) for hits in all_hits)
        return pytest.approx((worst + best) / 2, abs=abs(best - worst) / 2 + 0.003)

    assert (report.target_type, report.reconstruction.relevant) == ("item", 2500)
    assert report.link_prediction.relevant == report.recommendation.relevant == hidden.sum()
    assert report.reconstruction.precision["hope"][100] == precision(katz(whole, 16), whole)
    for name, scores in (baseline_scores(seen) | {"hope": katz(seen, 16)}).items():
        assert report.recommendation.map[name][10] == map_at_10(scores), name
        assert name == "popularity" or report.link_prediction.precision[name][100] == precision(
            scores * (1 - seen), hidden
        )
    assert [row.map_at_10 for row in report.dimensions] == [map_at_10(katz(seen, dim)) for dim in (8, 16, 32)]
    assert {row.proximity: row.map_at_10 for row in report.proximities}["katz"] == map_at_10(katz(seen, 16))

    trend, ranks = report.trends[-1], []
    for place, (user, item) in enumerate(PAIRS[2000:], 2000):
        if hidden[user, item]:
            counts = np.bincount(PAIRS[:place, 1], np.exp2((np.arange(place) - place) * 3600 / trend.half_life), 200)
            counts *= (1 - seen[user]) * seen.any(axis=0)
            ranks.append(1 / (1 + np.count_nonzero(counts > counts[item])))
    assert trend.recent_popularity == pytest.approx(np.mean(ranks), abs=0.001)


def test_the_settings_to_use_work_when_pasted(tmp_path, capsys):
    run(path := written(tmp_path, timed=False), Settings(types="user,item", undirected=True, dim=8), as_json=False)
    printed = capsys.readouterr().out
    options = printed.splitlines()[-1].removeprefix("Settings to use: ")
    assert "of the type item" in printed and options.startswith("--types user,item --undirected --proximity")
    embedded = hoped("embed", path, "--out", tmp_path / "out", *shlex.split(options))
    assert embedded.returncode == 0, embedded.stderr


def test_one_kind_on_both_sides_is_ranked_as_without_types(tmp_path):
    path = written(tmp_path, timed=False, header="source,target")
    plain, typed = (evaluate(path, Settings(types=types, dim=8)) for types in ("none", "u,u"))
    assert (typed.target_type, typed.recommendation) == (None, plain.recommendation)
    assert plain.advice.options.startswith("--types none")
