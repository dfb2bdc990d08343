"""What the default vectors are worth on public graphs. Needs HOPED_DATA, and `recall` needs `pip install implicit`.

python -m benchmarks.quality recall | gowalla | labels | robustness
"""

import argparse

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_row, timed
from hoped.settings import Settings
from hoped_solver import Katz, hope
from tests.support import graphs, retrieval
from tests.support.recall import recall, sources_of, split, top_targets

GRAPHS = ("wiki-vote", "bitcoin", "mathoverflow", "slashdot", "cora", "facebook", "gowalla")
SOURCES = 4000
ALS_SETTINGS = ((1, 0.01), (3, 5), (10, 10), (10, 50), (30, 30), (30, 100))  # alpha and regularization
DEFAULT = Settings().chosen_proximity()


def embedded(adjacency, dim=64, proximity=DEFAULT):
    embedding = hope(adjacency, dim, proximity=proximity)
    assert embedding.converged
    return embedding.source, embedding.target


def als(adjacency, alpha, regularization):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as its manual asks; it uses every core by itself
        model = AlternatingLeastSquares(64, regularization, alpha, iterations=15, random_state=0)
        model.fit(sp.csr_matrix(adjacency), show_progress=False)
    return model.user_factors, model.item_factors


def recalls(options):
    """ALS gets the best of its settings on each graph, chosen on the hidden edges themselves."""
    print_row("Graph", "Popularity", "Katz", "ALS", "hoped", "ALS's settings", "ALS, s", "hoped, s")
    table = []
    for name in options.graphs:
        seen, hidden = split(name, options.seed)
        task = seen, hidden, sources_of(hidden, SOURCES)
        katz, _ = embedded(seen, proximity=Katz()), embedded(seen, 1)  # which also loads the kernels
        seconds, own = timed(embedded, seen)
        fits = ((setting, *timed(als, seen, *setting)) for setting in ALS_SETTINGS)
        best, setting, als_seconds = max((recall(*vectors, *task), setting, took) for setting, took, vectors in fits)
        table.append([recall(*np.zeros((2, seen.shape[0], 1)), *task), recall(*katz, *task), best, recall(*own, *task)])
        print_row(name, *table[-1], setting, f"{als_seconds:.2f}", f"{seconds:.2f}")
    means = np.exp(np.log(table).mean(axis=0))
    print_row("Geometric mean", *means)
    print_row("hoped over it", *(means[-1] / means))


def gowalla(options):
    seen, hidden = split("gowalla")
    embedded(seen, 1)
    seconds, vectors = timed(embedded, seen, options.dim)
    ranking, found = timed(recall, *vectors, seen, hidden, sources := sources_of(hidden))
    print(f"dim {options.dim}: recall@20 {found:.4f} for {len(sources):,} users")
    print(f"{seconds:.1f} s to solve, and {ranking:.1f} s to rank every place for every user")


def labels(options):
    """As in the DeepWalk paper: one logistic regression for each label, and each node's number of labels is known."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    adjacency, member = retrieval.labelled("blogcatalog")
    member = member[:, member.any(axis=0)]
    for name, proximity in (("Katz", Katz()), ("Balanced Katz", DEFAULT)):
        for dim in (64, 128):
            features, scores = np.hstack(embedded(adjacency, dim, proximity)), []
            features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)
            for seed in range(10):
                train, test = np.array_split(np.random.default_rng(seed).permutation(len(member)), 2)
                model = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(features[train], member[train])
                places = np.argsort(np.argsort(-model.decision_function(features[test])))
                scores.append(member[test][places < member[test].sum(axis=1, keepdims=True)].mean())
            print(f"{name}, dim {dim}: Micro-F1 {np.mean(scores):.4f} ± {np.std(scores):.4f}", flush=True)


def disconnected_additions():
    hub = graphs.adjacency(np.column_stack((np.arange(1, 150_001), np.zeros(150_000, int))))
    payment = sp.csr_array([[0, 50_000], [0, 0]])
    return {
        "payment of 50,000": payment,
        "hub of 150,000": hub * 20,
        "ring of 100": sp.csr_array(20 - 20 * np.eye(100)),
    }


def robustness(options):
    rng, (seen, hidden) = np.random.default_rng(options.seed), split("wiki-vote", options.seed)
    task, weighted = (seen, hidden, sources_of(hidden)), seen.astype(np.float64)
    weighted.data = rng.lognormal(sigma=2, size=seen.nnz)
    proximities = {"Katz": Katz(), "Balanced Katz": DEFAULT}
    for name, proximity in proximities.items():
        plain, skewed = (recall(*embedded(graph, proximity=proximity), *task) for graph in (seen, weighted))
        print(f"{name}: recall@20 {plain:.3f}, and {skewed:.3f} with log-normal weights ({skewed / plain - 1:+.1%})")
    print_row("Graph", "Proximity", "Added", "Top 10 kept", "Scores within 10%", "Median change")
    for graph_name in ("college", "wiki-vote"):
        graph = graphs.adjacency(graphs.edges(graph_name)).astype(np.float64)
        graph.data, nodes = rng.uniform(5, 50, graph.nnz), graph.shape[0]
        for name, proximity in proximities.items():
            before = embedded(graph, proximity=proximity)
            sources = np.flatnonzero(before[0].any(axis=1))
            top = top_targets(*before, graph, sources, 10)
            for added, addition in disconnected_additions().items():
                after = [side[:nodes] for side in embedded(sp.block_diag((graph, addition)), proximity=proximity)]
                kept = (top[:, :, None] == top_targets(*after, graph, sources, 10)[:, None]).any(axis=2).mean()
                old, new = (np.einsum("ik,ijk->ij", source[sources], target[top]) for source, target in (before, after))
                change = np.abs(new / old - 1)
                shares = kept, np.mean(change <= 0.1), np.median(change)
                print_row(graph_name, name, added, *(f"{share:.1%}" for share in shares))


def main():
    parts = {"recall": recalls, "gowalla": gowalla, "labels": labels, "robustness": robustness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--dim", type=int, default=768, help="for gowalla")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
