"""Compiles, or loads, the kernels before they are needed, by running the engine on a small graph."""

import numpy as np

from hoped.engine import Engine
from hoped.model.events import ERASE, TABLE_ROW, EventBatch, RowFlag, as_text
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
    for flag in (RowFlag.KEYED, RowFlag.TRUNCATE):
        engine.apply(EventBatch.of(ids[:1], ids[:1], time=0, row=np.array([(b"", flag, 0, 0, 0)], TABLE_ROW)))
    engine.apply(EventBatch.of(ids[:1], ids[:1], op=ERASE, time=0))
