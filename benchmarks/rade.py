"""RaDE's quality, slots and speed: `python -m benchmarks.rade quality|stability|speed|large`."""

import sys
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_iris

from benchmarks.growing import edge_stream, snapshots
from benchmarks.measuring import print_row, timed
from hoped.synthetic import social_graph
from hoped_solver import hope
from hoped_solver.ambiguity import ambiguity
from hoped_solver.graph.neighborhoods import neighborhoods
from hoped_solver.rade import DEFAULT, PAPER, rade, rade_from_features
from hoped_solver.rade.lists import NearestLists
from tests.support import graphs
from tests.support.retrieval import labelled, mean_average_precision

GRAPHS = ["cora", "mathoverflow", "slashdot", "twitter", "synthetic-100000"]


def quality():
    iris = load_iris()
    kinds = np.eye(3)[iris.target]
    print_row("Iris", "raw", mean_average_precision(iris.data, kinds, cosine=False))
    print_row(
        "Iris", "paper's form", mean_average_precision(rade_from_features(iris.data).vectors, kinds, cosine=False)
    )
    for name in "wiki", "small-cora", "blogcatalog":
        adjacency, member = labelled(name)
        embedding = hope(adjacency, dim=64)
        both = np.hstack([embedding.source, embedding.target])
        for method, vectors, cosine in [
            ("paper's form", rade(adjacency, form=PAPER).vectors, False),
            ("default form", rade(adjacency).vectors, True),
            ("HOPE, Euclidean", both, False),
            ("HOPE, cosine", both, True),
            ("random", np.random.default_rng(0).random((len(member), 4)), False),
        ]:
            print_row(name, method, f"{mean_average_precision(vectors, member, cosine=cosine):.4f}")


def stability():
    print_row(
        "Graph", "Replacements per 1%", "Steps of 1% with any", "Without incumbents", "Zero vectors", "Paper's form"
    )
    for name in GRAPHS:
        first, *later = snapshots(edge_stream(name), 0.01, 40)
        result, replaced = rade(first), []
        for matrix in later:
            held, result = result.representatives, rade(matrix, previous=result)
            replaced.append(int((held != result.representatives).sum()))
        fresh = [rade(matrix).representatives for matrix in later[-4:]]
        memoryless = [len(np.setdiff1d(after, before)) for before, after in pairwise(fresh)]
        zeros = [f"{1 - each.vectors.any(axis=1).mean():.2%}" for each in (result, rade(later[-1], form=PAPER))]
        print_row(name, np.mean(replaced), np.count_nonzero(replaced), np.mean(memoryless), *zeros)


def speed():
    def update(lists, matrix):
        lists.update(neighborhoods(matrix, None, lists.graph))

    def build(matrix):
        return NearestLists(neighborhoods(matrix, None, None), DEFAULT.depth, DEFAULT.nearness)

    print_row("Graph", "Lists: build", "update", "ratio", "after deletions", "Whole call: fresh", "update", "Moved")
    for name in GRAPHS:
        matrices = snapshots(edge_stream(name), 0.001, 5)
        # No result outlives its timing, so no timing finds the undirected graph ready made.
        built = np.median([timed(build, matrix)[0] for matrix in matrices[1:]])
        fresh = np.median([timed(rade, matrix)[0] for matrix in matrices[1:]])
        lists = build(matrices[0])
        updated = np.median([timed(update, lists, matrix)[0] for matrix in matrices[1:]])
        padded = [graphs.adjacency(np.column_stack(matrix.nonzero()), len(lists.graph)) for matrix in matrices[-2::-1]]
        deleted = np.median([timed(update, lists, matrix)[0] for matrix in padded])
        result, whole, moved = rade(matrices[0]), [], []
        for before, matrix in pairwise(matrices):
            old = result.vectors
            seconds, result = timed(rade, matrix, previous=result)
            whole.append(seconds)
            moved.append((np.linalg.norm(result.vectors[: before.shape[0]] - old, axis=1) > 0.05).mean())
        milliseconds = [f"{1000 * seconds:.1f}" for seconds in (built, updated, deleted, fresh, np.median(whole))]
        print_row(name, *milliseconds[:2], f"{built / updated:.1f}", *milliseconds[2:], f"{np.median(moved):.1%}")


def large():
    """Both outputs at 1 million nodes and 10 million edges, and with one node linked to all the others."""
    pairs = social_graph(1_000_000, 10_000_000).pairs
    hub = np.column_stack([np.arange(1, 1_000_000), np.zeros(999_999, int)])
    with_hub = np.vstack([hub, pairs])
    print_row("Graph", "Call", "RaDE, s", "Ambiguity, s", "Kept, MB", "Peak, MB")
    for name, edges in ("synthetic", pairs), ("with a hub", with_hub):
        matrices = snapshots(edges, 0.001, 2)
        embedding = hope(matrices[-1], dim=64, tol=0.1)
        vectors = scores = None
        tracemalloc.start()
        for call, matrix in zip(["fresh", "update", "update"], matrices, strict=True):
            rows = matrix.shape[0]
            part = replace(embedding, source=embedding.source[:rows], target=embedding.target[:rows])
            tracemalloc.reset_peak()
            rade_seconds, vectors = timed(rade, matrix, previous=vectors)
            score_seconds, scores = timed(ambiguity, matrix, part, previous=scores)
            print_row(
                name, call, rade_seconds, score_seconds, *(size // 10**6 for size in tracemalloc.get_traced_memory())
            )
        tracemalloc.stop()


if __name__ == "__main__":
    {"quality": quality, "stability": stability, "speed": speed, "large": large}[sys.argv[1]]()
