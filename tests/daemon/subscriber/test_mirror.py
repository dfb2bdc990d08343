import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.usearch_index import TargetIndex
from hoped.model import records
from hoped.model.records import Message
from hoped.query import queries
from hoped.subscriber import mirror as mirror_module
from hoped.subscriber.mirror import Mirror
from hoped.vectors import store
from tests.support.records import embedding, message, refresh


def drain(mirror, changes):
    while updates := mirror.take(changes, 7):
        yield from updates


@pytest.mark.parametrize("seed", range(8))
def test_a_mirror_and_its_follower_equal_the_last_record_of_each_key_in_the_newest_epoch(seed, monkeypatch):
    monkeypatch.setattr(store, "MERGE_AFTER", 5)
    monkeypatch.setattr(mirror_module, "_RESTING_ROWS", 2)
    rng, mirror, index = np.random.default_rng(seed), Mirror(), TargetIndex()
    changes, followed = mirror.follow(existing=False), {}
    vectors, scores, epoch = {}, {}, 1
    for _ in range(60):
        batch = []
        if rng.random() < 0.05:
            epoch, vectors = epoch + 1, {}
        for node in map(str, rng.integers(40, size=rng.integers(30))):
            pair = rng.normal(size=(2, 2 + epoch)).astype(np.float32)
            match rng.choice(["set", "set", "erase", "stale", "score", "unscore"]):
                case "set":
                    batch.append(embedding(node, *pair, epoch=epoch))
                    vectors[node] = pair
                case "erase" | "stale" as kind:
                    stale = embedding(node, [1], [1], epoch=epoch - 1)
                    batch.append(stale if kind == "stale" else message("embeddings", node))
                    vectors.pop(node, None)
                case "score":
                    scores[node] = int(rng.integers(1, 10**6))
                    batch.append(message("ambiguity", node, id=node, score=scores[node], version=1))
                case "unscore":
                    batch.append(message("ambiguity", node))
                    scores.pop(node, None)
        vectors["anchor"] = np.ones((2, 2 + epoch), np.float32)
        mirror.apply([*batch, embedding("anchor", *vectors["anchor"], epoch=epoch)])

        assert (mirror.nodes, mirror.epoch, set(mirror.node_ids())) == (len(vectors), epoch, set(vectors))
        best = sorted(set(vectors) - {"anchor"}, key=lambda node: -vectors[node][1].sum())[:6]
        assert [match.id for match in queries.recommend(mirror, "anchor", 6).results] == best
        ambiguous = sorted(set(scores) & set(vectors), key=lambda node: -scores[node])[:3]
        assert [node.id for node in queries.most_ambiguous(mirror, 3)] == ambiguous
        if rng.random() < 0.5:
            for update in drain(mirror, changes):
                index.apply(update)
                followed.pop(update.id, None)
                if update.source is not None:
                    followed[update.id] = update
                assert len({held.epoch for held in followed.values()}) <= 1
            assert set(followed) == set(vectors) == set(index.keys)
            assert len(index.index) == len(vectors)
            for node, pair in vectors.items():
                np.testing.assert_array_equal(followed[node][1:3], pair)
                np.testing.assert_array_equal(index.index[index.keys[node]], pair[1])


def test_rows_are_reused_as_nodes_come_and_go(monkeypatch):
    monkeypatch.setattr(mirror_module, "_RESTING_ROWS", 2)
    mirror = Mirror()
    for node in map(str, range(100)):
        mirror.apply([embedding(node, [1], [1]), message("rade", node, id=node, vector=[1], version=1, table=1)])
        mirror.apply([message("embeddings", node), message("rade", node)])
    assert len(mirror.occupied()) == 3


def test_a_rade_vector_is_named_by_its_own_slot_table_in_any_order_of_arrival():
    mirror = Mirror()
    mirror.apply([message("rade", "a", id="a", vector=[0.6, 0.8], version=1, table=9)])
    assert mirror.row("a") is None
    mirror.apply([embedding("a", [1], [1])])
    assert queries.describe(mirror, "a").rade is None
    for table, names in ((10, ["x", "z"]), (9, ["x", "y"])):
        mirror.apply([message("representatives", str(table), table=table, representatives=names, version=1)])
    assert [share.id for share in queries.describe(mirror, "a").described_by] == ["y", "x"]
    assert mirror.leading_representatives(mirror.rows(["a"])) == ["y"]
    assert mirror.representatives() == ["x", "z"]


def test_unusable_records_are_counted_and_skipped():
    mirror = Mirror()
    unusable = [
        Message("embeddings", "a", b"not json"),
        Message("rade", "a", b'{"id": "\xff"}'),
        Message("refreshes", None, b'{"x":' + b"[" * 100_000),
        embedding("b", [1, 2, 3], [1, 2, 3]),
        embedding("c", [1, 2], [1, 2])._replace(key=None),
    ]
    mirror.apply([embedding("a", [1, 2], [3, 4]), *unusable, refresh(version=4)])
    assert (mirror.node_ids(), mirror.skipped, mirror.version, mirror.last_refresh.edges) == (["a"], 5, 4, 9)


def test_clear_forgets_everything_and_tells_followers():
    mirror = Mirror()
    mirror.apply([embedding("a", [1], [1], 5, 2), message("ambiguity", "a", id="a", score=1, version=5), refresh(5, 2)])
    changes = mirror.follow(existing=False)
    mirror.clear()
    mirror.apply([embedding("a", [1, 2], [3, 4])])
    assert (mirror.version, mirror.epoch, mirror.last_refresh, mirror.ambiguity(mirror.row("a"))) == (1, 1, None, None)
    assert [update.source is None for update in drain(mirror, changes)] == [True, False]


def test_the_docs_name_every_field_of_every_record():
    page = (Path(__file__).parents[3] / "docs" / "subscribing.md").read_text(encoding="utf-8")
    fields = {field for kind in vars(records).values() for field in getattr(kind, "__struct_fields__", ())}
    assert "provisional" in fields and fields <= set(re.findall(r'[`"](\w+)[`"]', page))


def test_the_subscriber_imports_no_numba():
    code = "import sys; from hoped import Subscriber; print({'numba', 'fastapi', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
