"""Faults inside the daemon's own process, between real topics."""

import json

import pyarrow.parquet as pq
import pytest

from tests.support.daemon import hoped
from tests.support.rig import people
from tests.support.streams import Topics
from tests.support.waiting import wait_for

PAIRS = people()


def test_export_reads_a_running_daemons_state_and_a_second_daemon_may_not(broker, tmp_path):
    with Topics(broker, tmp_path, "--checkpoint-every", "100ms") as daemon:
        daemon.add(PAIRS)
        daemon.settle(900)
        wait_for(lambda: daemon.metric("hoped_checkpoint_age_seconds") == 0)
        assert hoped("export", daemon.state, "--out", tmp_path / "export").returncode == 0
        for row in pq.read_table(tmp_path / "export" / "nodes.parquet").to_pylist():
            assert row["source"] == pytest.approx(daemon.node(row["id"])["source"], abs=1e-6)
        second = hoped("run", "--input", broker.url(daemon.topic), "--state", daemon.state, "--listen", "127.0.0.1:0")
        assert second.returncode == 1 and "another hoped is using the state folder" in second.stderr


def test_sigterm_in_a_long_solve_saves_the_state(broker, tmp_path):
    endless_solve = (
        "hoped.engine.refresh",
        "hoped.engine.refresh",
        "hope",
        "print('solving', flush=True); time.sleep(60)",
    )
    with Topics(broker, tmp_path, fault=endless_solve) as daemon:
        daemon.switch.touch()
        daemon.add(PAIRS)
        wait_for(lambda: "solving" in daemon.log and daemon.status()["events"] == 900)
        assert daemon.stop() == 0
    assert hoped("export", daemon.state, "--out", tmp_path).returncode == 0
    assert json.loads((tmp_path / "summary.json").read_text())["edges"] == 900


def test_a_failing_refresh_keeps_the_last_vectors_and_says_so(broker, tmp_path):
    with Topics(
        broker, tmp_path, fault=("hoped.engine.refresh", "hoped.engine.refresh", "hope", "raise MemoryError")
    ) as daemon:
        daemon.add(PAIRS[:899])
        version, before = daemon.settle(899)["version"], daemon.node("n3")
        daemon.switch.touch()
        daemon.add([("a", "b")])
        status = daemon.wait_until(lambda status: status["refresh_failed"])
        assert (status["version"], status["pending_events"], daemon.node("n3")) == (version, 1, before)
        assert daemon.passes("/healthz") and not daemon.passes("/readyz")
        assert daemon.metric("hoped_refresh_failing") == 1 and daemon.metric("hoped_pending_age_seconds") > 0
        daemon.switch.unlink()
        assert daemon.settle(900)["version"] == version + 1


@pytest.mark.parametrize(
    ("module", "owner", "name", "worker"),
    [
        ("hoped.graph", "hoped.graph.Graph", "apply", "ingest"),
        ("hoped.engine.refresh", "hoped.engine.refresh", "hope", "refreshing"),
        ("hoped.kafka.sink", "hoped.kafka.sink.KafkaSink", "write", "publishing"),
    ],
)
def test_a_hung_thread_fails_the_probes(broker, tmp_path, module, owner, name, worker):
    with Topics(broker, tmp_path, fault=(module, owner, name, "pass"), env={"HOPED_STALL_AFTER": "1s"}) as daemon:
        daemon.add(PAIRS[:10])
        daemon.settle(10)
        daemon.switch.touch()
        daemon.add(PAIRS[10:11])
        wait_for(lambda: f"{worker} has made no progress" in daemon.get("/healthz").text)
        assert not daemon.passes("/healthz") and not daemon.passes("/readyz") and daemon.metric("hoped_alive") == 0
        daemon.switch.unlink()
        daemon.settle(11)


def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(broker, tmp_path):
    # Every write to /dev/full fails as on a full disk.
    onto_full_disk = "arguments[0].symlink_to('/dev/full'); break"
    fault = "hoped.checkpoint.folder", "hoped.checkpoint.folder", "write_archive", onto_full_disk
    with Topics(broker, tmp_path, "--checkpoint-every", "100ms", fault=fault) as daemon:
        daemon.add(PAIRS[:500])
        daemon.settle(500)
        wait_for(lambda: daemon.metric("hoped_checkpoint_age_seconds") == 0)
        good = {path: path.read_bytes() for path in daemon.state.glob("*.zip")}
        daemon.switch.touch()
        daemon.add(PAIRS[500:])
        wait_for(lambda: daemon.metric("hoped_checkpoint_failing") == 1)
        assert "No space left on device" in daemon.settle(900)["problems"][0]
        assert daemon.stop() == 1
        assert {path: path.read_bytes() for path in daemon.state.glob("checkpoint*")} == good
        daemon.switch.unlink()
        assert daemon.start().settle(900)["edges"] == 900
