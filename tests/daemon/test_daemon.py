"""`hoped run` as a process, between two files."""

import contextlib
import json

import pyarrow.parquet as pq
import pytest

from tests.support.daemon import Daemon, hoped, wait_for
from tests.support.promises import assert_factorises, assert_in_step, compacted, lines_of
from tests.support.rig import people

PAIRS = people()

# Makes a function of the daemon hang, or raise, for as long as a file exists.
FAULT = """
import os, time, {module}
owner, name = {owner}, {name!r}
real = getattr(owner, name)
def faulty(*arguments, **options):
    while os.path.exists({switch!r}):
        {fault}
        time.sleep(0.05)
    return real(*arguments, **options)
setattr(owner, name, faulty)
"""


class Files(Daemon):
    def __init__(self, folder, *arguments, fault=None, **options):
        self.input, self.output, self.switch = folder / "in.jsonl", folder / "out.jsonl", folder / "fault"
        self.input.touch()
        if fault:
            module, owner, name, action = fault
            options["prelude"] = FAULT.format(
                module=module, owner=owner, name=name, fault=action, switch=str(self.switch)
            )
        usual = "--input", self.input, "--output", self.output, "--dim", 8, "--refresh-every", "200ms"
        super().__init__(folder, *usual, *arguments, **options)

    def add(self, pairs, *lines):
        with self.input.open("a") as file:
            file.writelines(json.dumps({"source": source, "target": target}) + "\n" for source, target in pairs)
            file.writelines(line + "\n" for line in lines)

    def published(self, topic="embeddings"):
        return compacted(lines_of(self.output), topic)

    def own(self):
        return {node: self.node(node) for node in self.published()}

    def passes(self, probe):
        return self.get(probe).status_code == 200


def test_it_follows_a_file_rejects_bad_lines_and_resumes(tmp_path):
    with Files(tmp_path, "--repeats", "sum") as daemon:
        assert daemon.settle(0)["version"] == 0
        daemon.add(PAIRS[:500], '{"source": "x"', '{"source": 1, "target": 2, "weight": "NaN"}')
        daemon.add(PAIRS[400:700])
        before = daemon.settle(800)
        assert daemon.stop() == 0
        daemon.start()
        assert daemon.settle(800)["version"] == before["version"]
        daemon.add(PAIRS[700:])
        status = daemon.settle(1000)
        weights = dict.fromkeys(PAIRS, 1) | dict.fromkeys(PAIRS[400:500], 2)
        assert_factorises(daemon.own(), weights)
        assert_in_step(daemon.published(), daemon.own())
        assert (status["nodes"], status["edges"], status["rejected"]) == (150, 900, 2)
        rejected = [line["value"] for line in lines_of(daemon.output) if line["topic"] == "rejected"]
        assert [record["position"]["line"] for record in rejected] == [501, 502]
        assert daemon.metric("hoped_approximation_error_ratio") == status["approximation_error"]
        assert daemon.metric("hoped_solver_residual_ratio") <= 1e-3
        assert daemon.metric("hoped_update_latency_seconds_count") > 0
        assert daemon.published("rade").keys() == daemon.published("ambiguity").keys() == daemon.published().keys()


def test_export_reads_a_running_daemons_state_and_a_second_daemon_may_not(tmp_path):
    with Files(tmp_path, "--checkpoint-every", "100ms") as daemon:
        daemon.add(PAIRS)
        daemon.settle(900)
        wait_for(lambda: daemon.metric("hoped_checkpoint_age_seconds") == 0)
        assert hoped("export", daemon.state, "--out", tmp_path / "export").returncode == 0
        for row in pq.read_table(tmp_path / "export" / "nodes.parquet").to_pylist():
            assert row["source"] == pytest.approx(daemon.node(row["id"])["source"], abs=1e-6)
        second = hoped("run", "--input", daemon.input, "--state", daemon.state, "--listen", "127.0.0.1:0")
        assert second.returncode == 1 and "another hoped is using the state folder" in second.stderr


def test_a_backfill_is_loaded_once(tmp_path):
    (backfill := tmp_path / "old.csv").write_text("".join(f"{source},{target}\n" for source, target in PAIRS[:600]))
    with Files(tmp_path, "--repeats", "sum", "--backfill", backfill) as daemon:
        daemon.add(PAIRS[600:])
        daemon.settle(900)
        daemon.kill()
        backfill.unlink()
        daemon.start().settle(900)
        assert_factorises(daemon.own(), dict.fromkeys(PAIRS, 1))


def test_sigterm_in_a_long_solve_saves_the_state(tmp_path):
    endless_solve = "hoped.engine", "hoped.engine", "hope", "print('solving', flush=True); time.sleep(60)"
    with Files(tmp_path, fault=endless_solve) as daemon:
        daemon.switch.touch()
        daemon.add(PAIRS)
        wait_for(lambda: "solving" in daemon.log and daemon.status()["events"] == 900)
        assert daemon.stop() == 0
    assert hoped("export", daemon.state, "--out", tmp_path).returncode == 0
    assert json.loads((tmp_path / "summary.json").read_text())["edges"] == 900


def test_a_failing_refresh_keeps_the_last_vectors_and_says_so(tmp_path):
    with Files(tmp_path, fault=("hoped.engine", "hoped.engine", "hope", "raise MemoryError")) as daemon:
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


def test_a_beta_that_the_graph_outgrows_says_what_to_change(tmp_path):
    with Files(tmp_path, "--beta", 0.4) as daemon:
        daemon.add([("a", "b"), ("b", "a")])
        before = daemon.settle(2)["singular_values"]
        daemon.add(PAIRS)
        status = daemon.wait_until(lambda status: status["refresh_failed"])
        assert "beta" in status["problems"][0] and status["singular_values"] == before
        assert daemon.metric("hoped_refresh_failures_total") >= 1


@pytest.mark.parametrize(
    ("module", "owner", "name", "worker"),
    [
        ("hoped.graph", "hoped.graph.Graph", "apply", "ingest"),
        ("hoped.engine", "hoped.engine", "hope", "refreshing"),
        ("hoped.publish.file_sink", "hoped.publish.file_sink.FileSink", "write", "publishing"),
    ],
)
def test_a_hung_thread_fails_the_probes(tmp_path, module, owner, name, worker):
    with Files(tmp_path, fault=(module, owner, name, "pass"), env={"HOPED_STALL_AFTER": "1s"}) as daemon:
        daemon.add(PAIRS[:10])
        daemon.settle(10)
        daemon.switch.touch()
        daemon.add(PAIRS[10:11])
        wait_for(lambda: f"{worker} has made no progress" in daemon.get("/healthz").text)
        assert not daemon.passes("/healthz") and not daemon.passes("/readyz") and daemon.metric("hoped_alive") == 0
        daemon.switch.unlink()
        daemon.settle(11)


def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(tmp_path):
    # Every write to /dev/full fails as on a full disk.
    onto_full_disk = "arguments[0].symlink_to('/dev/full'); break"
    fault = "hoped.checkpoint.folder", "hoped.checkpoint.folder", "write_archive", onto_full_disk
    with Files(tmp_path, "--checkpoint-every", "100ms", fault=fault) as daemon:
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


def test_near_its_memory_limit_it_pauses_input_and_says_why(tmp_path):
    with Files(tmp_path, "--memory-limit", "100MB") as daemon:
        daemon.add(PAIRS)
        wait_for(lambda: daemon.metric("hoped_input_paused") == 1)
        assert "near the limit of 100 MB" in daemon.get("/readyz").text
        assert daemon.passes("/healthz") and daemon.status()["events"] == 0


def test_an_erased_id_leaves_the_disk_on_a_quiet_stream(tmp_path):
    def holds_id():
        with contextlib.suppress(FileNotFoundError):
            return any(b"forget-me" in path.read_bytes() for path in daemon.state.glob("*.zip"))

    with Files(tmp_path, "--checkpoint-every", "300ms") as daemon:
        daemon.add([*PAIRS[:20], ("forget-me", "n1")])
        wait_for(holds_id)
        daemon.add([], '{"op": "erase", "node": "forget-me"}')
        wait_for(lambda: holds_id() is False)


def test_with_no_output_a_crash_keeps_the_coordinates_and_the_version(tmp_path):
    daemon = Files(tmp_path)
    daemon.arguments = "--input", daemon.input, "--dim", 4, "--refresh-every", "100ms"
    daemon.add(PAIRS[:890])
    with daemon:
        daemon.settle(890)
        wait_for((daemon.state / "checkpoint-000000002.zip").exists)
        for count in range(891, 894):
            daemon.add(PAIRS[count - 1 : count])
            version = daemon.settle(count)["version"]
        before = daemon.node("n1")["target"]
        daemon.kill()
        assert daemon.start().settle(893)["version"] > version
        assert daemon.node("n1")["target"] == pytest.approx(before, abs=0.01)


def test_export_applies_the_window_to_events_that_were_not_refreshed(tmp_path):
    with Files(tmp_path, "--window", "1d", "--refresh-every", "1h") as daemon:
        daemon.add([], *(json.dumps({"source": a, "target": b, "time": 0}) for a, b in PAIRS))
        daemon.settle(900)
        daemon.add([], *(json.dumps({"source": a, "target": b, "time": 1e6}) for a, b in PAIRS[:4]))
        daemon.wait_until(lambda status: status["events"] == 904)
        assert daemon.stop() == 0
    assert hoped("export", daemon.state, "--out", tmp_path).returncode == 0
    assert json.loads((tmp_path / "summary.json").read_text())["edges"] == 4
