from hoped.events import EventBatch
from hoped.graph import Graph, GraphRules
from hoped.service.memory import MemoryGuard, peak_bytes
from hoped.settings import Settings


def test_a_cluster_lets_a_larger_graph_past_the_guard():
    ids, local = list(map(str, range(200_000))), Settings(dim=1024)
    graph = Graph(GraphRules.of(local))
    graph.apply(EventBatch.of(ids[:-1], ids[1:]))
    limit = int(peak_bytes(graph.nodes, graph.edges, local))
    assert "input is paused" in MemoryGuard(Settings(dim=1024, memory_limit=limit)).objection(graph)
    assert MemoryGuard(Settings(dim=1024, memory_limit=limit, cluster="tcp://127.0.0.1:1")).objection(graph) is None
