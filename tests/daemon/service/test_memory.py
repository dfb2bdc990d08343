from hoped.engine.engine import GraphSize
from hoped.service.memory import MemoryGuard, peak_bytes
from hoped.settings import Settings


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
