"""`hope(cluster=…)` on real Dask processes."""

import pickle
import signal
import socket
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
import scipy.sparse as sp
from distributed.core import Status

from hoped_solver import ClusterError, hope
from hoped_solver.spaces.cluster import connection
from tests.solver.dense_hope import PROXIMITIES, apart, assert_is_hope, clique, random_graph
from tests.support.dask_cluster import DaskCluster

DIM = 4
GRAPH = random_graph(200)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), workers=3) as cluster:
        yield cluster


def with_edge(graph, source, target):
    return graph + sp.csr_array(([1.0], ([source], [target])), shape=graph.shape)


def assert_same(embedding, local):
    np.testing.assert_allclose(embedding.singular_values, local.singular_values, rtol=1e-4)
    product = local.source @ local.target.T
    assert np.linalg.norm(embedding.source @ embedding.target.T - product) < 0.02 * np.linalg.norm(product)


@pytest.mark.parametrize("proximity", PROXIMITIES, ids=lambda p: type(p).__name__)
def test_cold_and_warm_give_the_local_result(cluster, proximity):
    cold = hope(GRAPH, DIM, proximity=proximity, cluster=cluster.address)
    assert_is_hope(cold, GRAPH)
    assert_same(cold, hope(GRAPH, DIM, proximity=proximity))
    grown = with_edge(apart(GRAPH, clique(2)), 200, 0)
    warm = hope(grown, DIM, proximity=proximity, previous=cold, cluster=cluster.address)
    assert_is_hope(warm, grown)
    local = hope(grown, DIM, proximity=proximity, previous=pickle.loads(pickle.dumps(cold)))
    assert np.linalg.norm(warm.source - local.source) < 0.01 * np.linalg.norm(local.source)


def test_only_what_changed_is_sent_again_and_no_array_is_whole(cluster, monkeypatch):
    first = hope(GRAPH, DIM, previous=hope(GRAPH, DIM), cluster=cluster.address)
    sent, send, heights = [], connection.Connection.send, []
    monkeypatch.setattr(connection.Connection, "send", lambda *call: sent.append(call[2]) or send(*call))

    def tallest_block(dask_worker):
        shards = [value for value in dask_worker.data.values() if isinstance(value, tuple) and value[0].ndim == 2]
        return max((len(shard[0]) for shard in shards), default=0)

    def look(*_):
        heights.extend(cluster.client.run(tallest_block).values())

    graph = with_edge(GRAPH, 3, 6)
    assert_is_hope(hope(graph, DIM, previous=first, cluster=cluster.address, progress=look), graph)
    # One tile of the matrix, one of its transpose, and each shard's mask of rows with edges.
    assert sorted(value[0].shape[1:] for value in sent) == [(), (), (1,), (1,), (1,)]
    assert max(heights) == 67


def test_solves_leave_no_statistics_to_pile_up_on_the_scheduler(cluster):
    def statistics(dask_scheduler):
        return len(dask_scheduler.task_prefixes), len(dask_scheduler.extensions["spans"].spans_search_by_name)

    hope(GRAPH, DIM, cluster=cluster.address)
    before = cluster.client.run_on_scheduler(statistics)
    hope(GRAPH, DIM, cluster=cluster.address)
    assert cluster.client.run_on_scheduler(statistics) == before


@pytest.mark.parametrize("count", [1, 3])
def test_workers_that_stay_paused_are_an_error(cluster, monkeypatch, count):
    monkeypatch.setattr(connection, "WORKERS_TIMEOUT", 1)

    def pause_on_a_task(dask_worker):
        class Pause:
            def transition(self, key, start, finish, **_):
                if finish == "ready":
                    dask_worker.loop.add_callback(setattr, dask_worker, "status", Status.paused)

        dask_worker.plugins["pause"] = Pause()

    def resume(dask_worker):
        dask_worker.plugins.pop("pause", None)
        dask_worker.status = Status.running

    cluster.client.run(pause_on_a_task, workers=list(cluster.client.nthreads())[:count])
    try:
        with pytest.raises(ClusterError, match="paused for lack of memory"):
            hope(GRAPH, DIM, cluster=cluster.address)
    finally:
        cluster.client.run(resume)


@pytest.mark.parametrize("machine", ["scheduler", "worker"])
@pytest.mark.parametrize(("installed", "message"), [(None, "no hoped"), ("0.0.1", "hoped 0.0.1")])
def test_a_machine_without_this_version_is_named(cluster, machine, installed, message):
    def pretend():
        def version(name):
            metadata.version = real
            if installed is None:
                raise metadata.PackageNotFoundError(name)
            return installed

        real, metadata.version = metadata.version, version

    worker = max(cluster.client.nthreads())
    cluster.client.run(pretend, workers=[worker]) if machine == "worker" else cluster.client.run_on_scheduler(pretend)
    with pytest.raises(ClusterError, match=f"the (scheduler|worker {worker}) of .* has {message}") as refusal:
        hope(GRAPH, DIM, cluster=cluster.address)
    assert str(refusal.value).startswith(f"the {machine}")


def test_fewer_nodes_than_workers(cluster):
    assert_is_hope(hope(clique(2), DIM, cluster=cluster.address, tol=1e-5), clique(2))


def test_losing_a_worker_changes_nothing_and_losing_the_scheduler_is_an_error(cluster, monkeypatch):
    """The last test to use the cluster, which it takes apart."""
    before = hope(GRAPH, DIM, previous=hope(GRAPH, DIM), cluster=cluster.address)
    graph, victims = with_edge(GRAPH, 7, 0), cluster.workers[:1]
    undisturbed = hope(graph, DIM, previous=before, cluster=cluster.address)

    def kill_a_worker(step, _):
        if step and victims:
            victims.pop().kill()

    disturbed = hope(graph, DIM, previous=before, cluster=cluster.address, progress=kill_a_worker)
    assert len(cluster.client.nthreads()) == 2
    assert np.array_equal(disturbed.source, undisturbed.source)
    assert np.array_equal(disturbed.target, undisturbed.target)

    monkeypatch.setattr(connection, "SCHEDULER_TIMEOUT", 2)
    for failure in (signal.SIGSTOP, signal.SIGKILL):
        cluster.scheduler.send_signal(signal.SIGCONT)
        with pytest.raises(ClusterError, match=r"(lost the|cannot reach a) Dask scheduler"):
            hope(graph, DIM, cluster=cluster.address, progress=lambda *_, f=failure: cluster.scheduler.send_signal(f))
    assert_is_hope(hope(graph, DIM, previous=disturbed), graph)


@pytest.mark.parametrize("silent", [False, True], ids=["closed", "silent"])
def test_no_scheduler(monkeypatch, silent):
    monkeypatch.setattr(connection, "SCHEDULER_TIMEOUT", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if silent:
            unused.listen()
        with pytest.raises(ClusterError, match="cannot reach a Dask scheduler"):
            hope(GRAPH, DIM, cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_no_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "WORKERS_TIMEOUT", 0.2)
    with DaskCluster(tmp_path, workers=0) as empty, pytest.raises(ClusterError, match="no workers"):
        hope(GRAPH, DIM, cluster=empty.address)


def test_a_local_solve_imports_no_dask():
    script = "import sys, hoped_solver; hoped_solver.hope([[0, 1], [0, 0]], 1); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
