"""Compiles, or loads, the kernels before they are needed, by running the engine on a small graph."""

from hoped.engine import Engine
from hoped.model.events import ERASE, EventBatch, as_text
from hoped.settings import Settings
from hoped.synthetic import social_graph


def compile_kernels(settings: Settings) -> None:
    nodes = min(max(1500, 12 * settings.dim), 3000)
    graph = social_graph(nodes, 4 * nodes)
    ids = as_text(graph.ids())
    engine = Engine(settings.model_copy(update={"beta": None, "cluster": None, "dim": min(settings.dim, 64)}))
    for pairs in (graph.pairs[:-10], graph.pairs[-10:]):
        engine.apply(EventBatch.of(ids.take(pairs[:, 0]), ids.take(pairs[:, 1]), time=0))
        engine.refresh()
        engine.analyse()
    engine.apply(EventBatch.of(ids[:1], ids[:1], op=ERASE, time=0))
