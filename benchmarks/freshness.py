"""How well live vectors predict MathOverflow's next new edge, beside stale vectors and popularity. Needs HOPED_DATA."""

from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from hoped.engine import Engine
from hoped.model.events import EventBatch
from hoped.settings import Settings
from tests.support import graphs

DAY = 86400
EPOCH = 1.4e9  # near the data's times, so that the powers of two stay in range
WEEKS = 52
BATCH = 10
PREDICT_EVERY = 2  # batches
REBUILT_EVERY = (1, 4, 13, 52)  # weeks


def rank(scores, target, excluded):
    """The target's place among all nodes but the excluded, behind half of its equals. Infinite without a score."""
    if target >= len(scores) or scores[target] <= 0:
        return np.inf
    scores[excluded[excluded < len(scores)]] = 0
    return np.count_nonzero(scores > scores[target]) + (np.count_nonzero(scores == scores[target]) + 1) / 2


def scores_of(vectors, source):
    sources, targets = vectors
    return targets @ sources[source] if source < len(sources) else np.zeros(0)


class Replay:
    def __init__(self):
        self.engine = Engine(Settings(rade=False, ambiguity=False))
        self.ranks = defaultdict(list)
        self.ages = []  # of each predicted edge's source, in days
        self._born = {}
        self._recent = np.zeros(0)  # the events that each node has received, halved each week
        self._edges, self._in_degree = set(), np.zeros(0, np.float32)
        self._rebuilt = {}

    def apply(self, rows):
        source, target = ([str(node) for node in column] for column in rows[:, :2].T)
        self.engine.apply(EventBatch.of(source, target))
        more = (0, self.engine.size.rows - len(self._recent))
        self._recent, self._in_degree = np.pad(self._recent, more), np.pad(self._in_degree, more)
        targets = self.engine.reader().rows(target)
        np.add.at(self._recent, targets, np.exp2((rows[:, 2] - EPOCH) / (7 * DAY)))
        new = set(zip(source, targets.tolist(), strict=True)) - self._edges
        self._edges |= new
        np.add.at(self._in_degree, [row for _, row in new], 1)
        for pair, time in zip(zip(source, target, strict=True), rows[:, 2], strict=True):
            for node in pair:
                self._born.setdefault(node, time)

    def refresh(self, week):
        self.engine.refresh()
        vectors = self.engine.reader().vectors().read(np.arange(self.engine.size.rows))
        self._rebuilt |= {weeks: vectors for weeks in REBUILT_EVERY if week % weeks == 0}

    def predict(self, rows):
        """Rank the target of each edge that is new and joins two nodes of the graph."""
        table = (nodes := self.engine.reader()).vectors()
        for first, second, time in rows:
            source, target = nodes.rows([str(first), str(second)])
            if min(source, target) < 0 or target in (known := np.append(nodes.out_neighbours(source), source)):
                continue
            self.ages.append((time - self._born[str(first)]) / DAY)
            live, folded = np.zeros(self.engine.size.rows, np.float32), table.written
            query, targets = table.read(np.array([source]))[0][0], self._rebuilt[1][1]
            live[: len(targets)] = targets @ query
            live[folded] = table.read(folded)[1] @ query
            methods = {"live": live}
            methods |= {
                f"rebuilt every {weeks} weeks": scores_of(kept, source) for weeks, kept in self._rebuilt.items()
            }
            methods["popularity"] = self._in_degree.copy()
            methods["recent popularity"] = self._recent.copy()
            for name, scores in methods.items():
                self.ranks[name].append(rank(scores, target, known))


def main():
    rows = graphs.rows("mathoverflow").astype(np.int64)
    rows = rows[np.argsort(rows[:, 2], kind="stable")]
    past, *weeks = np.split(rows, np.searchsorted(rows[:, 2], rows[-1, 2] - 7 * DAY * np.arange(WEEKS, 0, -1)))
    replay = Replay()
    replay.apply(past)
    for week, events in enumerate(weeks):
        replay.refresh(week)
        for start in range(0, len(events), BATCH):
            if start % (PREDICT_EVERY * BATCH) == 0:
                replay.predict(events[start : start + BATCH])
            replay.apply(events[start : start + BATCH])

    young = np.array(replay.ages) < 7
    for title, chosen in (("All sources", np.ones_like(young)), ("Sources under a week old", young)):
        print(f"{title}: {chosen.sum():,} new edges; mean reciprocal rank ± standard error, top 10, top 100")
        for name, ranks in replay.ranks.items():
            ranks = np.array(ranks)[chosen]
            mean, error = np.mean(1 / ranks), np.std(1 / ranks) / np.sqrt(len(ranks))
            print(f"  {name:<24}{mean:.4f} ± {error:.4f}  {np.mean(ranks <= 10):6.1%}  {np.mean(ranks <= 100):6.1%}")


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):  # the many small products only lose by threads
        main()
