import tracemalloc

import numpy as np
import pytest

from hoped.engine.engine import GraphSize
from hoped.model.events import DELETE
from hoped.service import memory
from hoped.service.memory import MemoryGuard, cgroup_limits, peak_bytes
from hoped.service.view import DaemonView
from hoped.settings import Settings
from hoped_solver import hope
from hoped_solver.embedding import solve
from tests.solver.dense_hope import random_graph
from tests.support.rig import Rig, people

V1 = "36 27 0:36 {} /sys/fs/cgroup/memory rw,relatime shared:9 - cgroup cgroup rw,cpu,memory\n"
V2 = "46 27 0:42 {} /sys/fs/cgroup rw,relatime - cgroup2 cgroup2 rw\n"
UNLIMITED = 9223372036854771712
CGROUPS = {
    "a systemd service": ("0::/a/b", V2.format("/"), {"a/b/memory.max": 900, "a/memory.max": "max"}),
    "a tighter slice": ("0::/a/b", V2.format("/"), {"a/b/memory.max": 2000, "a/memory.max": 900, "c/memory.max": 1}),
    "no controller of its own": ("0::/a/b", V2.format("/"), {"a/memory.max": 900}),
    "a container": ("0::/", V2.format("/"), {"memory.max": 900, "child/memory.max": 1}),
    "an escaped name": ("0::/a\\x2db/c:d", V2.format("/a\\134x2db"), {"c:d/memory.max": 900}),
    "version 1 beside 2": (
        "5:pids:/c\n4:cpu,memory:/a/b\n0::/",
        V1.format("/") + V2.format("/"),
        {
            "memory/a/b/memory.limit_in_bytes": UNLIMITED,
            "memory/a/memory.limit_in_bytes": 900,
            "memory/c/memory.limit_in_bytes": 1,
        },
    ),
    "a version 1 container": ("4:memory:/pod/a", V1.format("/pod/a"), {"memory/memory.limit_in_bytes": 900}),
    "a parent out of sight": (
        "4:memory:/pod/a",
        V1.format("/pod/a"),
        {"memory/memory.limit_in_bytes": UNLIMITED, "memory/memory.stat": "rss 1\nhierarchical_memory_limit 900"},
    ),
}


def machine(root, own, mounts, files):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": own, "proc/self/mountinfo": mounts}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def objection(graph, **settings):
    return MemoryGuard(lambda: Settings(**settings)).objection(graph)


def test_a_cluster_lets_a_larger_graph_past_the_guard():
    graph = GraphSize(200_000, 200_000, 200_000)
    limit = int(peak_bytes(graph.nodes, graph.edges, Settings(dim=1024)))
    assert "input is paused" in objection(graph, dim=1024, memory_limit=limit)
    assert objection(graph, dim=1024, memory_limit=limit, cluster="tcp://127.0.0.1:1") is None


def test_a_daemon_that_keeps_katz_is_not_held_to_the_default_models_needs():
    graph = GraphSize(nodes=100_000, edges=100_000_000, rows=100_000)
    settings = Settings(memory_limit=int(peak_bytes(graph.nodes, graph.edges, Settings())))
    guard = MemoryGuard(lambda: settings)
    assert "input is paused" in guard.objection(graph)
    settings = settings.with_model("katz")
    assert guard.objection(graph) is None


@pytest.mark.parametrize("name", CGROUPS)
def test_the_limit_is_the_tightest_from_the_own_cgroup_up(tmp_path, monkeypatch, name):
    monkeypatch.setattr(memory, "cgroup_limits", lambda: cgroup_limits(machine(tmp_path, *CGROUPS[name])))
    assert MemoryGuard(Settings).limit == 900


def test_other_cgroups_and_systems_without_any_set_no_limit(tmp_path):
    assert cgroup_limits(tmp_path) == []
    assert cgroup_limits(machine(tmp_path, "0::/a", V2.format("/b"), {"memory.max": 1})) == []
    assert cgroup_limits(machine(tmp_path, "0::/../a", V2.format("/"), {"memory.max": 1})) == []


def test_the_forecast_covers_what_float64_adds(monkeypatch):
    graph, settings = random_graph(100_000, 3), Settings(dim=16)
    peaks = []
    for dtype in (np.float32, np.float64):
        monkeypatch.setattr(solve, "precisions", lambda *_, dtype=dtype: [dtype])
        hope(random_graph(300), 16)  # so that compiling is not traced
        tracemalloc.start()
        hope(graph, 16, tol=1e-2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    single, double = (peak_bytes(100_000, graph.nnz, settings, float64) for float64 in (False, True))
    assert (double - single) / 3 < peaks[1] - peaks[0] < double - single


def test_a_tolerance_that_needs_float64_pauses_the_input_sooner():
    graph = GraphSize(10_000_000, 10_000_000, 10_000_000)
    limit = int(1.1 * peak_bytes(graph.nodes, graph.edges, Settings()))
    assert objection(graph, memory_limit=limit) is None
    assert "input is paused" in objection(graph, memory_limit=limit, tol=1e-6)


def test_a_fall_back_that_would_not_fit_fails_the_refresh_and_lets_the_cure_in(tmp_path, monkeypatch):
    monkeypatch.setattr(MemoryGuard, "resident", 0)
    monkeypatch.setattr(memory, "_SAFE_SHARE", 1)
    rig = Rig(tmp_path, proximity="katz", weight_gap=float("inf"))
    daemon, view = rig.daemon, DaemonView(rig.daemon)
    guard, refresh = daemon.intake.memory, daemon.refresher._refresh
    rig.apply(people())
    guard.limit = int(guard.needed(rig.engine.size)) + 50_000
    refresh()
    assert (view.status().version, view.status().problems) == (1, [])

    rig.apply([("a", "b")], weight=[1e5])
    refresh()
    (problem,) = view.why_not_ready()
    assert "needs float64" in problem
    assert view.status().version == 1
    assert guard.needed(rig.engine.size) > guard.limit

    rig.apply([("a", "b")], DELETE)
    refresh()
    assert (view.status().version, view.status().problems) == (2, [])
    assert guard.needed(rig.engine.size) < guard.limit

    guard.limit *= 2
    rig.apply([("a", "b")], weight=[1e5])
    refresh()
    assert (view.status().version, view.status().converged) == (3, True)
