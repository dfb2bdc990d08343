from hoped.engine.engine import GraphSize
from hoped.service.memory import MemoryGuard, peak_bytes
from hoped.settings import Settings


def test_a_cluster_lets_a_larger_graph_past_the_guard():
    graph = GraphSize(200_000, 200_000, 200_000)
    limit = int(peak_bytes(graph.nodes, graph.edges, Settings(dim=1024)))
    assert "input is paused" in MemoryGuard(Settings(dim=1024, memory_limit=limit)).objection(graph)
    assert MemoryGuard(Settings(dim=1024, memory_limit=limit, cluster="tcp://127.0.0.1:1")).objection(graph) is None
