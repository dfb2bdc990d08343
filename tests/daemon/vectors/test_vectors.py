import threading

import numpy as np
import pytest

from hoped.model.node_kinds import Kind, NodeKinds
from hoped.vectors.table import VectorTable


def skewed(rng, rows, dim, skew):
    vectors = rng.normal(size=(rows, dim)) * np.exp(skew * rng.normal(size=(rows, 1)))
    return (vectors * (rng.random((rows, 1)) > 0.1)).astype(np.float32)


def overlaid_table(rng, rows, dim=6, skew=2.0):
    """A table after some writes, and the same vectors as two plain matrices."""
    base = [skewed(rng, rows, dim, skew) for _ in range(2)]
    for half in base:
        half.flags.writeable = False
    table = VectorTable(*base)
    source, target = (np.vstack([half, np.zeros((40, dim), np.float32)]) for half in base)
    for _ in range(4):
        changed = rng.choice(rows + 30, size=rng.integers(0, 20 + rows // 20), replace=False)
        source[changed], target[changed] = (skewed(rng, len(changed), dim, skew) for _ in range(2))
        table.write(changed, source[changed], target[changed])
    return table, source, target


def assert_top(ranking, scores, eligible, k, atol):
    expected = np.sort(scores[eligible])[::-1][:k]
    assert len(set(ranking.rows)) == len(expected)
    assert eligible[ranking.rows].all()
    np.testing.assert_allclose(ranking.scores, expected, rtol=1e-4, atol=atol)
    np.testing.assert_allclose(ranking.scores, scores[ranking.rows], rtol=1e-4, atol=atol)


@pytest.mark.parametrize("rows", [0, 3, 500])
def test_read_gives_the_newest_vectors_and_zeros_elsewhere(rows):
    table, source, target = overlaid_table(np.random.default_rng(rows), rows)
    np.testing.assert_array_equal(table.read(np.arange(len(source))), (source, target))
    for length in (2, len(source)):
        np.testing.assert_allclose(table.norms(length), np.linalg.norm([source, target], axis=2)[:, :length], rtol=1e-5)
    assert not np.any(table.read([10**7]))
    assert table.read([])[0].shape == (0, 6)


def test_written_lists_each_row_once():
    table = VectorTable(*np.zeros((2, 4, 2), np.float32))
    for rows in ([7, 1], [1, 2]):
        table.write(rows, *np.ones((2, 2, 2), np.float32))
    assert table.written.tolist() == [7, 1, 2]


@pytest.mark.parametrize(("rows", "skew"), [(0, 2), (5, 2), (3000, 2), (120_000, 2), (120_000, 0)])
def test_searches_equal_a_full_scan(rows, skew):
    rng = np.random.default_rng(rows + skew)
    table, source, target = overlaid_table(rng, rows, dim=32, skew=skew)
    for k in (1, 10, 1000):
        query = rng.normal(size=(2, 32)).astype(np.float32)
        scores = target.astype(np.float64) @ query[0]
        exclude = np.argsort(-scores)[:12:2]
        allowed = ~np.isin(np.arange(len(scores)), exclude)
        assert_top(table.top_targets(query[0], k, exclude), scores, allowed & target.any(axis=1), k, 1e-4)
        sides = {"source": (source, query[0]), "target": (target, query[1])}
        for side, (matrix, vector) in (sides | {"both": (np.hstack([source, target]), query.ravel())}).items():
            norms = np.linalg.norm(matrix.astype(np.float64), axis=1)
            cosines = matrix @ vector / np.maximum(norms, 1e-300) / np.linalg.norm(vector)
            assert_top(table.most_similar(*query, k, exclude, side), cosines, allowed & (norms > 0), k, 1e-5)


@pytest.mark.parametrize("skew", [0, 2])
def test_searches_of_a_common_or_a_rare_kind_equal_a_full_scan(skew):
    rng, names, kinds = np.random.default_rng(skew), ["common", "some", "rare"], NodeKinds()
    table, source, target = overlaid_table(rng, 120_000, dim=32, skew=skew)
    places = rng.choice(3, len(source), p=[0.8, 0.1995, 0.0005])
    kinds.assign_many(np.arange(len(source)), names, places)
    query = rng.normal(size=(2, 32)).astype(np.float32)
    scores, joined = target.astype(np.float64) @ query[0], np.hstack([source, target], dtype=np.float64)
    cosines = joined @ query.ravel() / np.maximum(np.linalg.norm(joined, axis=1), 1e-300) / np.linalg.norm(query)
    for place, kind in enumerate(Kind(name, kinds) for name in names):
        own = places == place
        assert_top(table.top_targets(query[0], 100, kind=kind), scores, own & target.any(axis=1), 100, 1e-4)
        assert_top(table.most_similar(*query, 100, kind=kind), cosines, own & joined.any(axis=1), 100, 1e-5)


def test_very_short_vectors_are_ranked():
    vectors = np.array([[1, 0], [3, 1], [0, 2]], np.float32) * np.float32(1e-30)
    table = VectorTable(vectors, vectors)
    ranking = table.top_targets(vectors[0], 2)
    assert ranking.rows.tolist() == [1, 0]
    np.testing.assert_allclose(ranking.scores, [3e-60, 1e-60], rtol=1e-5)
    assert table.most_similar(vectors[0], vectors[0], 3).rows.tolist() == [0, 1, 2]


def test_a_zero_query_ranks_nothing():
    table = VectorTable(*np.ones((2, 5, 3), np.float32))
    zero = np.zeros(3, np.float32)
    assert not len(table.top_targets(zero, 3).rows)
    assert not len(table.most_similar(zero, zero, 3).rows)


def test_readers_meet_each_row_once_and_whole_while_a_thread_writes():
    rows = 2000
    table = VectorTable(*np.ones((2, rows, 8), np.float32))

    def write():
        for row in np.random.default_rng(0).integers(rows, size=3000):
            table.write([row], *np.full((2, 1, 8), row + 1, np.float32))

    writer = threading.Thread(target=write)
    writer.start()
    while True:
        assert sorted(table.top_targets(np.ones(8, np.float32), 2 * rows).rows) == list(range(rows))
        np.testing.assert_array_equal(*table.read(np.arange(rows)))
        if not writer.is_alive():
            break
