"""Kill the daemon again and again under a stream of events, and hold it against a model of the graph."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.broker import Broker
from tests.support.history import MOMENTS, History, assert_not_turned

KILLS_BETWEEN_CHECKS = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    moments = Counter()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "broker") as broker:
        history = History(broker, arguments.seed)
        history.send(3000)
        with history.daemon(folder) as daemon:
            history.check(daemon)
            history.check_saved(daemon)
            vectors = history.vectors()
            for kill in range(1, arguments.kills + 1):
                moment = history.random.choice(["at random", *MOMENTS])
                history.kill_once(daemon, moment)
                moments[moment] += 1
                assert_not_turned(vectors, vectors := history.vectors())
                if kill % KILLS_BETWEEN_CHECKS == 0:
                    history.check(daemon.start())
                    history.check_saved(daemon)
                    print(f"{kill} kills, {history.events:,} events: every check holds", flush=True)
            history.check(daemon.start())
            history.compact()
            history.check(daemon)
            history.check_saved(daemon)
    print(f"After compaction every check holds. Kills: {dict(moments)}")


if __name__ == "__main__":
    main()
