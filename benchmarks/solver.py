"""Times `hope()`, cold and warm, beside its peers, and checks every result independently.

python -m benchmarks.solver                                  the headline: Katz, K = 64, 0.1% new edges
python -m benchmarks.solver cora twitter --proximity adamic-adar --dim 128 --batch 1 0.01
"""

import argparse
import math
import statistics

import numpy as np

from benchmarks.growing import edge_stream
from benchmarks.measuring import median_time
from benchmarks.solver_peers import Problem, cold_peers, time_peer, warm_peers
from hoped.synthetic import social_graph
from hoped_solver import AdamicAdar, CommonNeighbors, Katz, RootedPageRank, hope
from tests.support import graphs

TOL = 1e-3
PROXIMITIES = {
    "katz": Katz(),
    "rooted-pagerank": RootedPageRank(),
    "common-neighbors": CommonNeighbors(),
    "adamic-adar": AdamicAdar(),
}
PEERS = ["ARPACK", "PROPACK", "LOBPCG", "PRIMME"]


def triplets(embedding):
    unturn = (embedding.rotation.T / np.sqrt(embedding.singular_values)).astype(np.float32)
    return embedding.source @ unturn, embedding.singular_values, embedding.target @ unturn


def earlier_solution(embedding, nodes):
    """x = Mg⁻ᵀu of the earlier graph, with zeros for new nodes: the warm peers' start."""
    u, sigma, v = triplets(embedding)
    if isinstance(embedding.proximity, Katz):
        u += v * sigma.astype(np.float32)
    x = v if isinstance(embedding.proximity, RootedPageRank) else u
    return np.pad(x, ((0, nodes - len(x)), (0, 0)))


def race(problem, peers, check, best, options):
    """Each peer's time. One that has taken 1.5 times the best so far cannot be the best, and is stopped."""
    times = {}
    for name in [name for name in peers if name in options.peers]:
        runs = peers[name]
        times[name] = time_peer(problem, runs, check, min(1.5 * best, options.cap))
        if isinstance(times[name], float):
            again = [time_peer(problem, runs, check, math.inf) for _ in range(options.repeats - 1)]
            times[name] = statistics.median([times[name], *again])
            best = min(best, times[name])
    # If every peer was stopped, the cap is a lower bound on the best.
    return times, min(best, options.cap) if "over" in times.values() else best


def compare(name, pairs, proximity, dim, options):
    """Print a line for each batch, and yield its cold and warm speed-ups."""
    graph = graphs.adjacency(pairs)
    cold_time, cold = median_time(lambda: hope(graph, dim, proximity=proximity, tol=TOL), options.repeats + 2)
    truth = Problem(graph, proximity, cold.beta, np.float64)
    problem = Problem(graph, proximity, cold.beta, np.float32)

    def check(u, sigma, v):
        right_values = np.allclose(np.sort(sigma)[::-1], cold.singular_values, rtol=4 * TOL, atol=0)
        return right_values and truth.residuals(u, sigma, v)[-1] <= 2 * TOL

    residuals = truth.residuals(*triplets(cold))
    terms = next(terms for terms, residual in enumerate(residuals) if residual <= 2 * TOL)
    cold_times, cold_best = race(problem, cold_peers(problem, dim, TOL, terms), check, math.inf, options)
    print(f"{name}, {graph.shape[0]:,} nodes, {graph.nnz:,} edges, {proximity}, K = {dim}")
    _print_line("cold", cold_time, cold, residuals[-1], cold_times, cold_best)
    for batch in options.batch:
        new = int(batch) if batch >= 1 else round(batch * len(pairs))
        before = hope(graphs.adjacency(pairs[:-new]), dim, proximity=proximity, tol=TOL)
        seconds, warm = median_time(
            lambda b=before: hope(graph, dim, proximity=proximity, tol=TOL, previous=b), options.repeats + 2
        )
        if not np.allclose(warm.singular_values, cold.singular_values, rtol=TOL, atol=0):
            raise SystemExit("the warm and the cold solve disagree")
        peers = warm_peers(problem, TOL, earlier_solution(before, graph.shape[0]), before.singular_values)
        times, best = race(problem, peers, check, cold_best, options)
        _print_line(f"warm, {new:,} new", seconds, warm, truth.residuals(*triplets(warm))[-1], times, best)
        yield cold_best / cold_time, best / seconds


def _print_line(label, seconds, embedding, residual, peer_times, best):
    if not (embedding.converged and residual <= TOL):
        raise SystemExit(f"hoped missed the tolerance: {embedding}, checked residual {residual:.2e}")
    peers = ", ".join(f"{name} {t if isinstance(t, str) else f'{t:.3f} s'}" for name, t in peer_times.items())
    ours = f"hoped {seconds:.3f} s, {embedding.steps} steps, residual {residual:.1e}"
    print(f"  {label}: {ours}; {peers}; {best / seconds:.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="*", default=["cora", "mathoverflow", "slashdot", "synthetic-1000000"])
    parser.add_argument("--proximity", nargs="+", choices=PROXIMITIES, default=["katz"])
    parser.add_argument("--dim", nargs="+", type=int, default=[64])
    parser.add_argument("--batch", nargs="+", type=float, default=[0.001], help="a share of the edges, or a count")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each peer; hoped runs two more times")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--cap", type=float, default=300, help="seconds after which any peer is stopped")
    options = parser.parse_args()
    hope(graphs.adjacency(social_graph(500, 5000).pairs))  # Loads the compiled kernels.
    speedups = []
    for name in options.graphs:
        pairs = edge_stream(name)
        for proximity in options.proximity:
            for dim in options.dim:
                speedups += compare(name, pairs, PROXIMITIES[proximity], dim, options)
    cold, warm = (statistics.geometric_mean(column) for column in zip(*speedups, strict=True))
    print(f"Geometric mean over the best peer: cold {cold:.1f}x, warm {warm:.1f}x")


if __name__ == "__main__":
    main()
