"""Edges a second into the graph store, with text ids, by the size of a batch."""

import time

import pyarrow as pa

from hoped.graph import Graph, GraphRules
from hoped.model.events import EventBatch, as_text
from hoped.synthetic import social_graph


def rate(ids, pairs, size, inputs=1):
    batches = [
        EventBatch.of(*(ids.take(pa.array(pairs[start : start + size, side])) for side in (0, 1)))
        for start in range(0, len(pairs), size)
    ]
    graph = Graph(GraphRules(), weights=range(1, inputs + 1))
    started = time.perf_counter()
    for turn, batch in enumerate(batches):
        graph.apply(batch, turn % inputs)
    seconds = time.perf_counter() - started
    assert graph.edges == len(pairs)
    return len(pairs) / seconds


def main():
    for nodes in (100_000, 1_000_000):
        synthetic = social_graph(nodes, 10 * nodes)
        ids = as_text(synthetic.ids())
        rate(ids, synthetic.pairs[:10_000], 1000, 3)  # loads the kernels
        for size in (1000, 50_000):
            one, three = (rate(ids, synthetic.pairs, size, inputs) / 1e6 for inputs in (1, 3))
            print(
                f"{len(synthetic.pairs):>10,} edges in batches of {size:>6,}: {one:.2f} million edges/s, "
                f"and {three:.2f} from three inputs"
            )


if __name__ == "__main__":
    main()
