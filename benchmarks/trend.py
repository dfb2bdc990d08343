"""How well the daemon predicts the next new edge with --trend, beside recent popularity. Needs HOPED_DATA.

python -m benchmarks.trend [GRAPH ...]
"""

import argparse
from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_row
from hoped.engine import Engine
from hoped.model.events import EventBatch
from hoped.query.queries import best_targets
from hoped.settings import Settings
from tests.support import graphs

HALF_LIVES = (0.0003, 0.001, 0.003, 0.01)  # of the stream's span
REFRESHES, PREDICTED, DEPTH = 40, 200, 1000


def reciprocal_rank(scores, target, known):
    """Behind half of its equals, and 0 past `DEPTH`."""
    scores = scores.copy()
    scores[known] = -np.inf
    rank = np.count_nonzero(scores > scores[target]) + (np.count_nonzero(scores == scores[target]) + 1) / 2
    return (rank <= DEPTH) / rank


def replay(name):
    """Over the second half of the stream: a refresh, and then the next events one at a time, each predicted first."""
    rows = graphs.rows(name)
    rows = rows[np.argsort(rows[:, -1], kind="stable")]
    ids, times, span = rows[:, :2].astype(np.int64).astype(str), rows[:, -1], np.ptp(rows[:, -1])
    numbers = graphs.numbered(rows[:, :2])[0]
    engines = {
        share: Engine(Settings(rade=False, ambiguity=False, trend=share and share * span))
        for share in (None, *HALF_LIVES)
    }
    half_lives = span * np.array(HALF_LIVES)[:, None]
    recent, found, done = np.zeros((len(half_lives), numbers.max() + 1)), defaultdict(list), 0
    known = defaultdict(set)

    def advance(end):
        nonlocal done, recent
        for engine in engines.values():
            engine.apply(EventBatch.of(*ids[done:end].T, time=times[done:end]))
        recent *= np.exp2((times[max(done - 1, 0)] - times[end - 1]) / half_lives)
        np.add.at(recent.T, numbers[done:end, 1], np.exp2((times[done:end] - times[end - 1]) / half_lives).T)
        for source, target in numbers[done:end].tolist():
            known[source].add(target)
        done = end

    for start in np.linspace(len(rows) // 2, len(rows) - PREDICTED, REFRESHES).astype(int):
        advance(start)
        for engine in engines.values():
            engine.refresh()
        for event in range(start, start + PREDICTED):
            source, target = numbers[event]
            if engines[None].reader().rows(ids[event]).min() >= 0 and target not in known[source] | {source}:
                for share, engine in engines.items():
                    row, wanted = (nodes := engine.reader()).rows(ids[event])
                    ranked = best_targets(nodes, row, DEPTH, np.append(nodes.out_neighbours(row), row))[0].rows
                    found["hoped", share].append((1 / (1 + np.flatnonzero(ranked == wanted))).sum())
                for share, counts in zip(HALF_LIVES, recent, strict=True):
                    found["popularity", share].append(reciprocal_rank(counts, target, [source, *known[source]]))
            advance(event + 1)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["mathoverflow", "college", "bitcoin"])
    print_row("Stream", "Edges", "Without", "Half-life", "Recent popularity", "With --trend", "Ratio")
    for name in parser.parse_args().graphs:
        found = replay(name)
        plain = found["hoped", None]
        for share in HALF_LIVES:
            own, rival = np.array(found["hoped", share]), np.mean(found["popularity", share])
            figures = (
                f"{rival:.4f}",
                f"{own.mean():.4f} ± {own.std() / len(own) ** 0.5:.4f}",
                f"{own.mean() / rival:.2f}",
            )
            print_row(name, len(plain), f"{np.mean(plain):.4f}", f"{share:.2%}", *figures)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):  # the many small products only lose by threads
        main()
