"""Keep a USearch index of target vectors in step with the embeddings topic.

pip install usearch
python examples/usearch_index.py kafka://localhost:9092/hoped NODE
"""

import itertools
import sys
from contextlib import suppress

from usearch.index import Index

from hoped import Subscriber


class TargetIndex:
    """Approximate search by inner product. USearch takes integer keys, so each node is given one."""

    def __init__(self):
        self.index = None
        self.keys, self.nodes = {}, {}
        self.unused_keys = itertools.count()

    def apply(self, update):
        if (key := self.keys.pop(update.id, None)) is not None:
            self.index.remove(key)
            del self.nodes[key]
        if update.target is None:
            return
        # A new epoch may have a new dimension. It removes every old node first, so the index is empty by then.
        if not self.keys:
            self.index = Index(ndim=len(update.target), metric="ip", dtype="f32")
        key = next(self.unused_keys)
        self.keys[update.id], self.nodes[key] = key, update.id
        self.index.add(key, update.target)

    def recommend(self, node, source, k):
        found = (self.nodes[key] for key in self.index.search(source, k + 1).keys)
        return [other for other in found if other != node][:k]


def main(url, node):
    """Print the node's five best targets whenever they change."""
    index, source, shown = TargetIndex(), None, None
    with Subscriber(url, rade=False, ambiguity=False) as graph:
        graph.wait_until_caught_up(timeout=600)
        for update in graph.updates(existing=True):
            index.apply(update)
            if update.id == node:
                source = update.source
            if source is None or len(index.keys) != len(graph):
                continue
            if (best := index.recommend(node, source, 5)) != shown:
                print(node, "->", *best, flush=True)
                shown = best


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
