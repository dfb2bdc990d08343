"""A refresh that the solver cannot vouch for is used, and says so."""

from hoped.service.view import DaemonView
from hoped_solver.jdgsvd import iteration
from tests.support.rig import Rig, people


def test_an_unproven_refresh_is_a_problem_until_a_later_one_is_proven(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.apply(people())
    with monkeypatch.context() as patch:
        patch.setattr(iteration, "PROOF_STEPS", 0)
        rig.settle()
    status = DaemonView(rig.daemon).status()
    assert (status.ready, status.converged, len(rig.topic())) == (True, False, status.nodes)
    assert "larger directions may be missing" in status.problems[0]
    rig.settle()
    assert DaemonView(rig.daemon).status().problems == []


def test_an_unknown_error_is_published_as_null_and_outlasts_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(iteration, "MOST_STEPS", 2)
    rig = Rig(tmp_path, proximity="katz", beta=0.999)
    rig.apply([(f"n{node}", f"n{(node + 1) % 1100}") for node in range(1100)])
    (record,) = (line["value"] for line in rig.settle() if line["topic"] == "refreshes")
    assert record["approximation_error"] is None
    rig.save()
    rig.restart()
    view = DaemonView(rig.daemon)
    assert (view.status().version, view.status().approximation_error) == (1, None)
    assert "error is unknown" in view.status().problems[-1]
    assert b"hoped_approximation_error_ratio NaN" in view.metrics()
