"""Each feature through each interface, on graphs of three sizes and four awkward shapes. Times are in seconds."""

import argparse
import json
import subprocess
import tempfile
import uuid
from functools import partial
from itertools import product
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.growing import chain
from benchmarks.measuring import print_row, timed
from benchmarks.queries import Client
from hoped import Subscriber
from hoped.synthetic import social_graph
from hoped_solver import AdamicAdar, CommonNeighbors, RootedPageRank, approximation_error, hope
from hoped_solver.ambiguity import ambiguity
from hoped_solver.rade import rade
from tests.support import graphs, topics
from tests.support.broker import Broker, free_port, unique_name
from tests.support.daemon import HOPED, Daemon, hoped
from tests.support.needs import data_file
from tests.support.waiting import wait_for

SIZES = {"tiny": 300, "middle": 10_000, "large": 100_000}
PATIENCE = 1800
ROUTES = {
    "node": "/v1/nodes/{}",
    "recommend": "/v1/nodes/{}/recommend",
    "similar": "/v1/nodes/{}/similar",
    "score": "/v1/score?source={0}&target={0}",
    **{name: f"/v1/{name}" for name in ("representatives", "ambiguous", "status")},
    **{name: f"/{name}" for name in ("metrics", "healthz", "readyz")},
    "page": "/",
    "page's map": "/v1/page/map",
    "page's history": "/v1/page/history",
}
OTHER_PROXIMITIES = RootedPageRank(), CommonNeighbors(), AdamicAdar()


def shaped(shape, nodes):
    """The pairs in order of arrival, and the ids."""
    rng, every = np.random.default_rng(1), np.arange(1, nodes)
    if shape == "hub":  # everyone follows one node, and two others
        pairs = np.vstack((np.column_stack((every, 0 * every)), rng.integers(nodes, size=(2 * nodes, 2))))
    elif shape == "chain":
        pairs = chain(nodes)
    elif shape == "bipartite":  # users, and a tenth as many items of very unequal popularity
        items = nodes // 10
        pairs = np.column_stack(
            (rng.integers(items, nodes, 5 * nodes), (items * rng.random(5 * nodes) ** 3).astype(int))
        )
    else:
        pairs = social_graph(nodes, 5 * nodes, seed=7).pairs
    pairs = graphs.numbered(pairs if shape in ("chain", "uuid") else rng.permutation(np.unique(pairs, axis=0)))[0]
    ids = [str(uuid.UUID(bytes=rng.bytes(16))) if shape == "uuid" else str(row) for row in range(pairs.max() + 1)]
    return pairs, np.array(ids)


def command(*arguments, **options):
    seconds, result = timed(hoped, *arguments, timeout=PATIENCE, **options)
    assert result.returncode == 0, result.stderr
    return seconds


def median_ms(call, arguments):
    return 1000 * np.median([timed(call, argument)[0] for argument in arguments])


def in_python(old, pairs):
    before, after = graphs.adjacency(old), graphs.adjacency(pairs)
    times = {}
    times["hope, cold"], cold = timed(hope, before)
    times["hope, warm"], warm = timed(hope, after, previous=cold)
    times["approximation_error"], _ = timed(approximation_error, after, warm)
    times["rade, fresh"], described = timed(rade, before)
    times["ambiguity, full"], scored = timed(ambiguity, before, cold)
    times["rade, update"], _ = timed(rade, after, previous=described)
    times["ambiguity, update"], _ = timed(ambiguity, after, warm, previous=scored)
    solved = [cold, warm]
    for proximity in OTHER_PROXIMITIES:
        times[f"hope, cold, {type(proximity).__name__}"], other = timed(hope, before, proximity=proximity)
        solved.append(other)
    assert all(embedding.converged for embedding in solved)
    return times


def readers(url, nodes, ids):
    times = {}
    with Subscriber(url) as subscriber:
        times["Subscriber, caught up"], _ = timed(subscriber.wait_until_caught_up)
        for query in (subscriber.get, subscriber.recommend, subscriber.similar):
            times[f"Subscriber.{query.__name__}, ms"] = median_ms(query, ids)
    with subprocess.Popen([HOPED, "watch", url, "--from-start"], stdout=PIPE, stderr=DEVNULL) as watch:
        times["watch, a line for each node"], _ = timed(lambda: [watch.stdout.readline() for _ in range(nodes)])
        watch.kill()
    address = f"127.0.0.1:{free_port()}"
    with subprocess.Popen([HOPED, "serve", url, "--listen", address], stderr=DEVNULL) as replica:
        times["serve, ready"], _ = timed(wait_for, lambda: answers(address, "/readyz"), timeout=PATIENCE)
        replica.kill()
    return times


def edge_to_subscriber(broker, topic, prefix, targets):
    """From producing a new node's first edge to holding its vectors."""
    with Subscriber(prefix) as subscriber, topics.producer(broker) as producer:
        subscriber.wait_until_caught_up()
        updates = subscriber.updates(timeout=PATIENCE)

        def follow(source):
            producer.send(topic, topics.encoded({"source": source, "target": targets[0]}))
            next(update for update in updates if update.id == source)

        return median_ms(follow, (f"newcomer-{number}" for number in range(15)))


def answers(address, path):
    try:
        return Client(address)(path)
    except OSError, AssertionError:
        return None


def through_kafka(folder, broker, edges, count, new, sample):
    topic, prefix = unique_name(), broker.url(unique_name())
    times = {"send": command("send", edges, broker.url(topic))}
    daemon = Daemon(folder, "--input", broker.url(topic), "--output", prefix, "--refresh-every", "100ms")

    def start():
        return daemon.start().wait_until(lambda status: status["ready"], PATIENCE)

    try:
        times["run, ready"], _ = timed(start)
        times["run, then all published"], status = timed(daemon.settle, count, PATIENCE)
        topics.produce(broker, topic, [[{"source": source, "target": target} for source, target in new.tolist()]])
        times["run, 0.1% more all published"], _ = timed(daemon.settle, count + len(new), PATIENCE)
        ask = Client(daemon.url)
        for name, path in ROUTES.items():
            times[f"HTTP {name}, ms"] = median_ms(ask, map(path.format, sample))
        pairs, exclude = json.dumps({"pairs": list(product(sample, sample))}), json.dumps({"exclude": sample})
        times["HTTP POST score, 225 pairs, ms"] = median_ms(partial(ask, "/v1/score"), [pairs] * 5)
        times["HTTP POST recommend, ms"] = median_ms(
            partial(ask, body=exclude), map(ROUTES["recommend"].format, sample)
        )
        times["an edge to a Subscriber, ms"] = edge_to_subscriber(broker, topic, prefix, sample)
        daemon.settle(timeout=PATIENCE)
        times["run, checkpoint and stop"], _ = timed(daemon.stop)
        times["run, restart to ready"], _ = timed(start)
    finally:
        daemon.kill()
    times["export"] = command("export", daemon.state, "--out", folder / "export")
    return times | readers(prefix, status["nodes"], sample)


def measure(folder, broker, shape, nodes):
    pairs, ids = shaped(shape, nodes)
    old, new = np.split(pairs, [len(pairs) - len(pairs) // 1000 - 1])
    edges = folder / "edges.csv"
    pyarrow.csv.write_csv(pa.table({"source": ids[old[:, 0]], "target": ids[old[:, 1]]}), edges)
    times = in_python(old, pairs)
    times["embed"] = command("embed", edges, "--out", folder / "embed")
    times["evaluate"] = command("evaluate", edges)
    sample = ids[np.random.default_rng(0).choice(old[:, 0], 15)].tolist()
    return times | through_kafka(folder, broker, edges, len(old), ids[new], sample)


def start_up(folder):
    embed_cora = "embed", data_file(graphs.FILES["cora"]), "--out", folder
    cache = {"NUMBA_CACHE_DIR": str(folder / "numba")}
    print(f"embed of Cora, with compiling: {command(*embed_cora, env=cache):.1f}")
    print(f"embed of Cora, repeated: {np.median([command(*embed_cora, env=cache) for _ in range(3)]):.2f}")
    print(f"--help: {np.median([command('--help') for _ in range(5)]):.2f}")
    print(f"demo, less its 1 s of running: {command('demo', '--duration', '1s', '--listen', '127.0.0.1:0') - 1:.1f}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--shapes", nargs="+", default=["hub", "chain", "bipartite", "uuid"])
    parser.add_argument("--no-start-up", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "broker") as broker:
        if not options.no_start_up:
            start_up(Path(name))
        pairs = shaped("uuid", 3000)[0]
        in_python(pairs[:-5], pairs)  # loads the kernels
        for size in options.sizes:
            columns = [
                measure(Path(tempfile.mkdtemp(dir=name)), broker, shape, SIZES[size]) for shape in options.shapes
            ]
            print_row(f"{SIZES[size]:,} nodes", *options.shapes)
            for feature in columns[0]:
                print_row(feature, *(column[feature] for column in columns))


if __name__ == "__main__":
    main()
