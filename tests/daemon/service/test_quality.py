"""Live quality, against ranks made here from the vectors as they were before each edge."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from hoped.model.events import DELETE, EventBatch
from hoped.service import quality
from hoped.service.view import DaemonView
from tests.support.rig import Rig, people

PAIRS = people(600, 7000)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, dim=16, rade=False, ambiguity=False)
    rig.apply(PAIRS[:6700])
    rig.settle()
    return rig


def test_each_new_edge_is_ranked_before_it_is_applied(rig, monkeypatch):
    monkeypatch.setattr(quality, "CPU_SHARE", 1e9)
    view, hits = DaemonView(rig.daemon), []
    assert view.status().next_edges is None
    assert b'hoped_next_edge_hit_ratio{method="vectors"} NaN' in view.metrics()
    rig.apply([PAIRS[0], ("n1", "n1")])
    rig.apply([("n1", "n1"), ("n1", "absent")], DELETE)
    for count, (source, target) in enumerate(PAIRS[6700:], 6700):
        vectors, degrees = (
            rig.own(),
            dict(zip(*np.unique([end for _, end in PAIRS[:count]], return_counts=True), strict=True)),
        )
        if source in vectors:
            others = sorted(vectors.keys() - {source} - {end for start, end in PAIRS[:count] if start == source})
            popular = sorted(others, key=lambda node: -degrees.get(node, 0))
            by_vectors = sorted(others, key=lambda node: -vectors[source]["source"] @ vectors[node]["target"])
            hits.append(
                [target in top[:100] for top in (by_vectors if vectors[source]["source"].any() else popular, popular)]
            )
        rig.apply([(source, target)])
    found, (vectors, popularity) = view.status().next_edges, np.mean(hits, axis=0)
    assert (found.samples, found.vectors, found.popularity) == (len(hits), vectors, popularity)
    assert vectors > popularity > 0
    assert f'hoped_next_edge_hit_ratio{{method="popularity"}} {popularity}'.encode() in view.metrics()


@pytest.mark.parametrize("types", [None, "user,item"])
def test_with_types_an_edge_is_ranked_among_its_targets_kind(tmp_path, monkeypatch, types):
    """Views of items and follows of users, in one graph."""
    monkeypatch.setattr(quality, "CPU_SHARE", 1e9)
    pairs = [(f"user:{a}", f"{'item' if place % 3 else 'user'}:{b}") for place, (a, b) in enumerate(PAIRS)]
    rig, hits = Rig(tmp_path, dim=16, rade=False, ambiguity=False, types=types), []
    rig.apply(pairs[:6700])
    rig.settle()
    vectors, meter = rig.own(), quality.QualityMeter(rig.engine, rig.daemon.metrics)
    degrees = Counter(target for _, target in pairs[:6700])
    for source, target in pairs[6700:]:
        if source in vectors and vectors[source]["source"].any():
            meter.sample(EventBatch.of([source], [target]))
            known = {source, *(end for start, end in pairs[:6700] if start == source)}
            others = sorted(node for node in vectors.keys() - known if not types or node[:4] == target[:4])
            scores = {node: vectors[source]["source"] @ vectors[node]["target"] for node in others}
            hits.append([target in sorted(others, key=lambda node: -by[node])[:100] for by in (scores, degrees)])
    assert len(hits) > 100
    assert (meter.latest.samples, meter.latest.vectors, meter.latest.popularity) == (len(hits), *np.mean(hits, axis=0))


@pytest.mark.parametrize("cost", [0.0005, 0.2])
def test_the_sample_keeps_to_its_share_of_the_time(rig, monkeypatch, cost):
    clock, meter = SimpleNamespace(wall=quality.time.monotonic(), cpu=0.0), rig.daemon.intake.quality
    monkeypatch.setattr(quality, "time", SimpleNamespace(monotonic=lambda: clock.wall, thread_time=lambda: clock.cpu))
    rank = meter._rank

    def slow_rank(*edge):
        clock.cpu += cost
        return rank(*edge)

    monkeypatch.setattr(meter, "_rank", slow_rank)
    rig.source.add(PAIRS[6700:])
    for _ in range(500):
        clock.wall += 0.1
        meter.sample(rig.source.log[-1][0])
    assert 0.01 * 50 < clock.cpu < 0.02 * 50
