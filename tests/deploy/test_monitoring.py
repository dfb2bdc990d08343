"""The alerts, the Compose file and the manual's tables, with no daemon running."""

import json
import os
import re
import shutil
import socket
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from hoped.kafka.address import KafkaAddress
from hoped.metrics import Metrics
from hoped.service.replica import Replica
from hoped.settings import Settings, load_settings
from tests.deploy.cluster import CHART, PROJECT
from tests.deploy.processes import run, tool

MONITORING = PROJECT / "monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def exported():
    """The type of each metric of the writer and of a replica, which is never started."""
    replica = Replica(KafkaAddress.parse("kafka://127.0.0.1:1/unused"), Settings())
    text = (generate_latest(Metrics().registry) + replica.metrics()).decode()
    return dict(re.findall(r"^# TYPE (hoped_\w+) (\w+)$", text, re.MULTILINE))


def test_the_alerts_pass_their_promtool_tests():
    run(tool("promtool"), "check", "rules", "--lint-fatal", MONITORING / "alerts.yaml")
    run(tool("promtool"), "test", "rules", MONITORING / "alerts.test.yaml")


def test_each_alert_fires_in_a_test_and_has_a_runbook_entry():
    cases = yaml.safe_load((MONITORING / "alerts.test.yaml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check}
    entries = re.findall(r"^### (Hoped\w+)$", (PROJECT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert entries == [rule["alert"] for rule in RULES]
    assert fired == set(entries)
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert rule["for"]
        assert rule["labels"]["severity"] in ("warning", "critical")


@pytest.mark.parametrize("path", ["monitoring/alerts.yaml", "docs/runbook.md", "docs/kubernetes.md"])
def test_only_metrics_that_exist_are_named(exported, path):
    named = re.findall(r"\b(hoped_\w+?)(?:_bucket)?\b", (PROJECT / path).read_text())
    assert named
    assert set(named) <= set(exported)


def test_the_manual_lists_every_metric_with_its_type(exported):
    manual = (PROJECT / "docs" / "monitoring.md").read_text()
    assert dict(re.findall(r"^\| `(hoped_\w+)\S*` \| (\w+) \|", manual, re.MULTILINE)) == exported


def test_the_monitoring_folder_and_the_chart_share_their_files():
    shared = [MONITORING / "alerts.yaml", *(MONITORING / "dashboards").iterdir()]
    assert {path.resolve() for path in shared} == {path.resolve() for path in (CHART / "files").rglob("*.*")}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """The services, as Compose reads them. It needs no engine, and its address for one is a socket of this test."""
    with socket.create_server(("127.0.0.1", 0)) as engine:
        own = {"HOME": tmp_path_factory.mktemp("compose"), "DOCKER_HOST": f"tcp://127.0.0.1:{engine.getsockname()[1]}"}
        arguments = ["--file", MONITORING / "compose.yaml", "config", "--format=json"]
        return json.loads(run(tool("docker-compose"), *arguments, env=own, timeout=60))["services"]


def test_the_trial_keeps_to_loopback_and_mounts_files_that_exist(trial):
    assert set(trial) == {"kafka", "hoped", "prometheus", "grafana"}
    assert {port["host_ip"] for service in trial.values() for port in service["ports"]} == {"127.0.0.1"}
    assert all(Path(mount["source"]).exists() for service in trial.values() for mount in service.get("volumes", []))
    assert (Path(trial["hoped"]["build"]["context"]) / "Dockerfile").exists()


def test_the_trials_daemon_and_prometheus_accept_their_settings(trial, tmp_path, monkeypatch):
    for mount in trial["prometheus"]["volumes"]:
        shutil.copy(mount["source"], tmp_path / Path(mount["target"]).name)
    assert f"{len(RULES)} rules found" in run(tool("promtool"), "check", "config", tmp_path / "prometheus.yml")

    monkeypatch.setattr(os, "environ", trial["hoped"]["environment"])
    (broker,) = KafkaAddress.parse(load_settings().input).servers
    assert f"://{broker}" in trial["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
