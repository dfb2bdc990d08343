"""The HOPE paper's recommendation on Twitter and approximation error on Cora. Needs HOPED_DATA."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, svds

from hoped.evaluate import evaluate
from hoped.settings import Settings
from hoped_solver import Katz, hope
from tests.support import graphs
from tests.support.needs import data_file

SEEDS = 3


def twitter():
    path = data_file(graphs.FILES["twitter"])
    reports = [evaluate(path, Settings(proximity="katz"), seed=seed) for seed in range(SEEDS)]
    assert all(report.converged for report in reports)
    print(f"Twitter, beta {reports[0].beta:.4f}: mean and range of MAP@10, 50 and 100 over {SEEDS} splits")
    for method in reports[0].recommendation.map:
        figures = np.array([list(report.recommendation.map[method].values()) for report in reports]).T
        print(
            f"  {method:<17}", *(f"{row.mean():.4f} ({row.min():.3f}-{row.max():.3f})" for row in figures), flush=True
        )
    by_dim = np.mean([[row.map_at_10 for row in report.dimensions] for report in reports], axis=0)
    print(
        "  MAP@10 by dim:", *(f"{row.dim}: {mean:.4f}" for row, mean in zip(reports[0].dimensions, by_dim, strict=True))
    )


def katz_times(scaled, block):
    total, term = np.zeros_like(block), block
    while np.abs(term := scaled @ term).max() > 1e-9:
        total += term
    return total


def cora(dim=100, beta=0.1):
    report = evaluate(data_file(graphs.FILES["cora"]), Settings(dim=dim, beta=beta))
    assert report.converged
    print(f"Cora, beta {beta}, RMSE by dim:", *(f"{row.dim}: {row.rmse:.3g}" for row in report.dimensions))

    # The same figure from the vectors themselves, with the series summed here.
    adjacency = graphs.adjacency(graphs.edges("cora"))
    embedding = hope(adjacency, dim, proximity=Katz(beta))
    probes = np.random.default_rng(0).normal(size=(adjacency.shape[0], 200))
    scaled = beta * sp.csr_array(adjacency, dtype=np.float64)
    exact = katz_times(scaled, probes)
    left = exact - embedding.source @ (embedding.target.T @ probes)
    for name, block in (("HOPE's vectors", left), ("vectors of zeros", exact)):
        print(f"  RMSE of {name}, from 200 other probes: {np.sqrt((block**2).sum() / 200) / len(probes):.3g}")
    katz = LinearOperator(scaled.shape, partial(katz_times, scaled), partial(katz_times, scaled.T), dtype=np.float64)
    values = svds(katz, dim, tol=1e-4, return_singular_vectors=False, rng=0)
    gap = np.abs(embedding.singular_values / np.sort(values)[::-1] - 1).max()
    print(f"  largest relative difference from the singular values of svds: {gap:.1e}", flush=True)


def main():
    cora()
    twitter()


if __name__ == "__main__":
    main()
