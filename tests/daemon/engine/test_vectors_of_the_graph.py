"""The engine's vectors under the default model: decay, the order of events, zeros, and a proximity that is zero."""

import numpy as np
import pytest

from hoped.model.events import DELETE
from hoped_solver import InputError
from tests.support.promises import assert_factorises, sides
from tests.support.rig import Rig, people

PAIRS, DAY = people(), 86400


@pytest.mark.parametrize("repeats", ["set", "sum"])
def test_under_a_half_life_they_equal_the_dense_model_and_an_old_group_fades(tmp_path, repeats):
    rng, ring = np.random.default_rng(0), [(f"r{a}", f"r{b}") for a in range(20) for b in range(20) if a != b]
    rig = Rig(tmp_path, half_life="1d", repeats=repeats)
    rig.apply(ring, time=0)
    rig.settle()
    assert rig.own()["r0"]["source"] @ rig.own()["r1"]["target"] > 1
    weights, times = rng.lognormal(size=len(PAIRS)), np.linspace(7 * DAY, 10 * DAY, len(PAIRS))
    for part in (slice(-5), slice(-5, None)):
        rig.apply(PAIRS[part], weight=weights[part], time=times[part])
        folded = rig.own()
        rig.settle()
    decay = dict.fromkeys(ring, 2.0**-10) | dict(zip(PAIRS, np.exp2(times / DAY - 10), strict=True))
    assert_factorises(rig.own(), dict.fromkeys(ring, 1) | dict(zip(PAIRS, weights, strict=True)), decay=decay)
    assert not any(rig.topic()["r0"]["source"])
    ends = [source for source, _ in PAIRS[-5:]]
    provisional, truth = next(sides(folded, ends)), next(sides(rig.own(), ends))
    assert np.linalg.norm(provisional - truth) < 0.15 * np.linalg.norm(truth)


@pytest.mark.parametrize("proximity", ["balanced-katz", "katz", "rooted-pagerank"])
def test_the_order_of_the_events_changes_no_coordinate_even_among_equal_values(tmp_path, proximity):
    equal_cliques = [(f"c{c}.{a}", f"c{c}.{b}") for c in range(12) for a in range(15) for b in range(15) if a != b]
    pairs, found = PAIRS + equal_cliques, []
    for seed in range(2):
        rig = Rig(tmp_path / str(seed), proximity=proximity)
        rig.apply([pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))])
        rig.settle()
        found.append(np.hstack(list(sides(rig.own(), sorted(rig.own())))))
    np.testing.assert_array_equal(*found)


def test_uncovered_nodes_are_sent_as_zeros_and_counted(tmp_path):
    rig = Rig(tmp_path)
    rig.apply([*PAIRS, ("a", "b"), ("b", "c"), ("a", "n1")])
    rig.settle()
    assert any(rig.topic()["a"]["source"])
    rig.apply([("a", "n1")], DELETE)
    rig.settle()
    zero = {node for node, record in rig.topic().items() if not any(record["source"] + record["target"])}
    assert zero == {"a", "b", "c"}
    assert rig.engine.state.last_refresh.zero_vectors == 3


@pytest.mark.parametrize(
    ("proximity", "weight", "why"),
    [
        ("adamic-adar", 1, "paths of two edges"),
        ("common-neighbors", 1, "paths of two edges"),
        ("balanced-katz", 0, "every edge has the weight 0"),
        ("katz", 0, "every edge has the weight 0"),
    ],
)
def test_a_proximity_that_is_zero_fails_the_refresh_until_the_graph_mends_it(tmp_path, proximity, weight, why):
    rig = Rig(tmp_path, proximity=proximity)
    rig.apply([(source, f"item-{target}") for source, target in PAIRS], weight=weight)
    with pytest.raises(InputError, match=f"{proximity} is zero for this graph: .*{why}"):
        rig.refresh()
    assert not rig.publish()
    rig.apply(PAIRS)
    assert rig.settle()
