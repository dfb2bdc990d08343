"""`hoped run` as a process, between two files."""

import contextlib
import json
import re

import pytest

from tests.support.daemon import hoped
from tests.support.dask_cluster import DaskCluster
from tests.support.promises import assert_factorises, assert_in_step, lines_of
from tests.support.rig import people
from tests.support.streams import Files
from tests.support.waiting import wait_for

PAIRS = people()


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


def test_events_under_other_keys_are_a_problem_with_a_remedy(tmp_path):
    with Files(tmp_path) as daemon:
        daemon.add([], '{"src": 1, "dst": 2}')
        assert "every event so far was rejected" in str(
            daemon.wait_until(lambda status: status["rejected"])["problems"]
        )
        daemon.add(PAIRS[:10])
        assert daemon.settle(10)["problems"] == []
        assert re.search("src.*dst.*HOPED_FIELDS_SOURCE", daemon.log)


def test_a_stream_that_turns_bad_is_a_problem_until_it_is_mended(tmp_path):
    with Files(tmp_path) as daemon:
        daemon.add(PAIRS, *["junk"] * 20)
        assert daemon.settle(900)["problems"] == []
        daemon.add(PAIRS[:50], *['{"src": 1, "dst": 2}'] * 150)
        assert daemon.wait_until(lambda status: status["rejected"] == 170 and status["problems"])["problems"] == [
            "most recent events were rejected: see the log"
        ]
        daemon.add(PAIRS[:100])
        assert daemon.settle(1050)["problems"] == []
        daemon.add([], json.dumps([{"source": 1, "target": 2}] * 2000 + [{}] * 8000))
        assert "most recent" in daemon.wait_until(lambda status: status["ready"] and status["problems"])["problems"][0]


def test_a_backfill_is_loaded_once(tmp_path):
    (backfill := tmp_path / "old.csv").write_text("".join(f"{source},{target}\n" for source, target in PAIRS[:600]))
    with Files(tmp_path, "--repeats", "sum", "--backfill", backfill) as daemon:
        daemon.add(PAIRS[600:])
        daemon.settle(900)
        daemon.kill()
        backfill.unlink()
        daemon.start().settle(900)
        assert_factorises(daemon.own(), dict.fromkeys(PAIRS, 1))


def test_a_beta_that_the_graph_outgrows_says_what_to_change(tmp_path):
    with Files(tmp_path, "--beta", 0.4) as daemon:
        daemon.add([("a", "b"), ("b", "a")])
        before = daemon.settle(2)["singular_values"]
        daemon.add(PAIRS)
        status = daemon.wait_until(lambda status: status["refresh_failed"])
        assert "beta" in status["problems"][0] and status["singular_values"] == before
        assert daemon.metric("hoped_refresh_failures_total") >= 1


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


def test_embed_and_run_solve_on_a_cluster_and_outlive_its_scheduler(tmp_path):
    with (
        DaskCluster(tmp_path, workers=2) as cluster,
        Files(tmp_path, "--dim", 4, "--cluster", cluster.address) as daemon,
    ):
        daemon.add(PAIRS)
        before = daemon.settle(900)
        assert_factorises(daemon.own(), dict.fromkeys(PAIRS, 1))
        assert hoped("embed", daemon.input, "--out", tmp_path, "--dim", 4, "--cluster", cluster.address).returncode == 0
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert summary["singular_values"] == pytest.approx(before["singular_values"], rel=1e-3)
        cluster.scheduler.kill()
        daemon.add([("a", "b")])
        status = daemon.wait_until(lambda status: status["refresh_failed"])
        assert "scheduler" in status["problems"][0] and status["singular_values"] == before["singular_values"]


def test_a_memory_pause_ends_when_memory_is_free_again(tmp_path):
    plenty_used = "hoped.service.memory", "hoped.service.memory", "peak_bytes", "return 1e15"
    with Files(tmp_path, fault=plenty_used) as daemon:
        daemon.add(PAIRS[:500])
        daemon.settle(500)
        daemon.switch.touch()
        wait_for(lambda: daemon.metric("hoped_input_paused") == 1)
        daemon.add(PAIRS[500:])
        assert not daemon.passes("/readyz") and daemon.status()["events"] == 500
        daemon.switch.unlink()
        assert daemon.settle(900)["problems"] == [] and daemon.metric("hoped_input_paused") == 0
        assert_factorises(daemon.own(), dict.fromkeys(PAIRS, 1))


def test_a_spike_that_has_left_the_window_no_longer_counts_for_the_guard(tmp_path):
    def edges(pairs, time):
        return (json.dumps({"source": source, "target": target, "time": time}) for source, target in pairs)

    spike = [(f"visitor{number}", f"n{number % 97}") for number in range(150_000)]
    with Files(tmp_path, "--window", "1h", "--dim", 64, "--no-ambiguity") as daemon:
        daemon.add([], *edges(spike, 0))
        daemon.settle(150_000)
        assert daemon.metric("hoped_memory_needed_bytes") > 1.2e9
        daemon.add([], *edges(PAIRS, 1e5))
        daemon.settle(150_900)
        wait_for(lambda: daemon.metric("hoped_memory_needed_bytes") < 0.65e9)
        assert daemon.stop() == 0
        assert max(daemon.state.glob("*.zip")).stat().st_size < 1e6
        assert daemon.start("--memory-limit", "700MB").settle(150_900)["nodes"] == 150


def test_a_failed_analysis_keeps_its_last_result_and_the_vectors_go_on(tmp_path):
    broken = "hoped.engine.engine", "hoped.engine.engine", "analyse", "raise MemoryError"
    with Files(tmp_path, fault=broken) as daemon:
        daemon.add(PAIRS)
        version, before = daemon.settle(900)["version"], daemon.node("n1")["rade"]
        daemon.switch.touch()
        daemon.add([("new", "n1")])
        status = daemon.wait_until(lambda status: status["problems"])
        assert status["problems"] == ["the last analysis failed: the log says why"] and status["ready"]
        assert status["version"] > version and daemon.node("n1")["rade"] == before and not daemon.node("new")["rade"]
        wait_for(lambda: "new" in daemon.published())
        daemon.switch.unlink()
        daemon.wait_until(lambda status: not status["problems"])
        daemon.settle(901)
        assert "new" in daemon.published("rade")


def test_more_rejections_than_the_outbox_holds_do_not_stop_a_start(tmp_path):
    daemon = Files(tmp_path)
    daemon.add([], *["not JSON"] * 60_000)
    daemon.add(PAIRS)
    with daemon:
        assert daemon.settle(900)["rejected"] == 60_000
        assert sum(line["topic"] == "rejected" for line in lines_of(daemon.output)) == 60_000
