"""How well merged nodes are found, and how fast: `python -m benchmarks.ambiguity quality|demo|updates [GRAPH…]`."""

import sys

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata, spearmanr
from sklearn.metrics import ndcg_score, roc_auc_score

from benchmarks.growing import edge_stream, snapshots
from benchmarks.measuring import print_row, timed
from hoped.synthetic import social_graph
from hoped_solver import BalancedKatz, hope
from hoped_solver.ambiguity import ambiguity
from tests.support import graphs
from tests.support.merging import merge, simple_edges

DIM = 64


def quality(names):
    methods = {"degree": by_degree, "normalised cut": by_normalised_cut, "hoped": by_hoped}
    table = {method: [] for method in methods}
    print_row("Graph", "Method", "AUC", "Degree-matched AUC", "NDCG", "Split ARI", "Precision in the top R")
    for name in names or ["cora", "wiki-vote", "bitcoin", "facebook", "condmat"]:
        pairs = simple_edges(name)
        many, few = merge(pairs, 0.1), [merge(pairs, 0.01, seed) for seed in (1, 2, 3)]
        for method, rank in methods.items():
            scores, groups_of = rank(many.adjacency)
            row = [
                roc_auc_score(many.is_merged, scores),
                degree_matched_auc(many, scores),
                ndcg_score([many.is_merged], [scores]),
                many.split_ari(groups_of) if groups_of else np.nan,
                np.mean([each.precision_at_top(rank(each.adjacency)[0]) for each in few]),
            ]
            table[method].append(row)
            print_row(name, method, *row)
    for method, rows in table.items():
        print_row("mean", method, *np.mean(rows, axis=0))


def by_hoped(adjacency):
    result = ambiguity(adjacency, hope(adjacency, dim=DIM, proximity=BalancedKatz()))
    return result.scores, result.split


def by_degree(adjacency):
    return np.diff((adjacency + adjacency.T).indptr), None


def by_normalised_cut(adjacency):
    """Cluster the links among each node's neighbours by MCL. A low mean normalised cut ranks first, then degree."""
    links = ((adjacency + adjacency.T) > 0).astype(np.float32)
    scores, groups = np.zeros(links.shape[0]), {}
    for node, neighbors in enumerate(np.split(links.indices, links.indptr[1:-1])):
        ego = links[neighbors][:, neighbors].toarray() if len(neighbors) > 1 else np.zeros((len(neighbors),) * 2)
        labels = markov_clusters(ego) if ego.any() else np.arange(len(neighbors))
        member = labels[:, None] == np.unique(labels)
        groups[node] = [neighbors[column] for column in member.T]
        if member.shape[1] > 1:
            volumes = ego.sum(axis=0) @ member
            cuts = volumes - (ego @ member * member).sum(axis=0)
            scores[node] = 2 - np.mean(cuts / np.maximum(volumes, 1))
    return scores + 1e-9 * by_degree(adjacency)[0], groups.get


def markov_clusters(ego):
    flow = ego + np.eye(len(ego), dtype=np.float32)
    flow /= flow.sum(axis=0)
    for _ in range(50):
        before, flow = flow, (flow @ flow) ** 2
        flow /= flow.sum(axis=0)
        flow[flow < 1e-7] = 0
        if np.abs(flow - before).max() < 1e-4:
            break
    return connected_components(flow > 1e-3, directed=False)[1]


def degree_matched_auc(merged, scores):
    """The chance that a merged node outranks an unmerged one of the same degree."""
    degrees, wins = by_degree(merged.adjacency)[0], []
    for node in np.flatnonzero(merged.is_merged):
        peers = scores[(degrees == degrees[node]) & ~merged.is_merged]
        if len(peers):
            wins.append((np.sign(scores[node] - peers).mean() + 1) / 2)
    return np.mean(wins)


def demo(_):
    for seed in range(3):
        graph = social_graph(10_000, 100_000, seed)
        adjacency = graphs.adjacency(graph.pairs)
        for method, rank in ("hoped", by_hoped), ("degree", by_degree):
            ranks = rankdata(-rank(adjacency)[0])[graph.merged]
            print_row(
                seed, method, f"{(ranks <= 20).sum()} of {len(ranks)} in the top 20", f"median {np.median(ranks)}"
            )


def updates(names):
    print_row("Graph", "Full pass, ms", "Update, ms", "ratio", "Rescored", "Spearman after 1% at once", "in ten steps")
    for name in names or ["cora", "mathoverflow", "slashdot", "synthetic-100000"]:
        matrices, embeddings = snapshots(edge_stream(name), 0.001, 10), [None]
        for matrix in matrices:
            embeddings.append(hope(matrix, dim=DIM, proximity=BalancedKatz(), previous=embeddings[-1]))
        states = list(zip(matrices, embeddings[1:], strict=True))
        # No result outlives its timing, so no timing finds the undirected graph ready made.
        full = np.median([timed(ambiguity, *state)[0] for state in states[-5:]])
        first = result = ambiguity(*states[0])
        times = []
        for state in states[1:]:
            seconds, result = timed(ambiguity, *state, previous=result)
            times.append(seconds)
        truth, at_once = ambiguity(*states[-1]), ambiguity(*states[-1], previous=first)
        agreement = [f"{spearmanr(each.scores, truth.scores).statistic:.4f}" for each in (at_once, result)]
        update, share = np.median(times), result.rescored / len(result.scores)
        print_row(
            name, f"{1000 * full:.1f}", f"{1000 * update:.1f}", f"{full / update:.1f}", f"{share:.1%}", *agreement
        )


if __name__ == "__main__":
    {"quality": quality, "demo": demo, "updates": updates}[sys.argv[1]](sys.argv[2:])
