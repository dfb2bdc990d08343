"""The real daemon and a replica, started as the chart's pods, with a real broker and a real Prometheus."""

import json
import math
import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import psutil
import pytest

from hoped.synthetic import social_graph
from tests.deploy.cluster import PROJECT, Release
from tests.deploy.image import built_image
from tests.deploy.kubelet import Pod, secret_value
from tests.deploy.processes import run, server, tool
from tests.support.broker import Broker, free_port
from tests.support.topics import expire, produce

pytestmark = pytest.mark.timeout(900)

PASSWORD = "correct-horse"
EDGES = [{"source": source, "target": target} for source, target in social_graph(600, 4000).pairs.tolist()]
FIRST_EDGES = 3000


def guarded_broker(folder):
    """A broker whose listener PODS wants both a client certificate and a password."""
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    pair = ["-newkey", "rsa:2048", "-nodes", "-keyout", "tls.key", "-out", "tls.crt"]
    run(tool("openssl"), "req", "-x509", *pair, *subject, cwd=folder)
    (folder / "both.pem").write_text((folder / "tls.key").read_text() + (folder / "tls.crt").read_text())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_hoped="{PASSWORD}";'
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "tls.crt",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.pods.ssl.client.auth": "required",
        "listener.name.pods.plain.sasl.jaas.config": login,
    }
    return Broker(folder, listeners={"PODS": "SASL_SSL"}, settings=settings)


def compile_the_updates(site):
    """Before Prometheus watches: beside another worker, the first ones are slow enough to stir an alert."""

    def has_published(events):
        status = site.writer.get("/v1/status", site.token).json()
        return (status["events"], status["pending_events"], status["publish_backlog"]) == (events, 0, 0)

    for events, edge in enumerate(EDGES[-2:], FIRST_EDGES + 1):
        produce(site.broker, "edges", [edge])
        site.writer.server.wait_until(lambda events=events: has_published(events))


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        broker = stack.enter_context(guarded_broker(folder))
        produce(broker, broker.create_topic("edges"), [EDGES[:FIRST_EDGES]])
        release = Release(cluster)
        release.create_secret("login", {"username": "hoped", "password": PASSWORD})
        release.create_secret("tls", {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")})
        kafka = {
            "brokers": f"127.0.0.1:{broker.ports['PODS']}",
            "securityProtocol": "SASL_SSL",
            "sasl": {"mechanism": "PLAIN", "secret": "login"},
            "ca": {"secret": "tls", "key": "tls.crt"},
            "clientCertificate": {"secret": "tls"},
        }
        settings = {"dim": 8, "rade_dim": 8, "refresh_every": "1s", "checkpoint_every": "2s"}
        on = {"enabled": True}
        release.install(
            {"kafka": kafka, "settings": settings, "replicas": {"count": 1}, "serviceMonitor": on, "prometheusRule": on}
        )
        site = SimpleNamespace(broker=broker, release=release, token=secret_value(release, "hoped-token", "token"))
        for name, workload in {"writer": "statefulset/hoped", "replica": "deployment/hoped-replicas"}.items():
            pod = Pod(built_image(), release, release.get(workload)["spec"]["template"]["spec"])
            pod.server = stack.enter_context(pod.running(folder / f"{name}.log"))
            pod.server.wait_until(lambda pod=pod: pod.passes("startup") and pod.passes("readiness"), seconds=400)
            setattr(site, name, pod)
        compile_the_updates(site)
        yield site


@pytest.fixture
def prometheus(site, tmp_path):
    """Its API, scraping both pods as the operator would for the ServiceMonitor, with the PrometheusRule loaded."""
    release = site.release
    (endpoint,) = release.get("servicemonitor", "hoped")["spec"]["endpoints"]
    job = {
        "job_name": "from-the-operator",
        "metrics_path": endpoint["path"],
        "static_configs": [
            {"targets": [pod.address], "labels": {"namespace": release.namespace, "__meta_kubernetes_pod_name": name}}
            for name, pod in {"hoped-0": site.writer, "hoped-replicas-a": site.replica}.items()
        ],
        "relabel_configs": [
            {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in step.items()}
            for step in endpoint["relabelings"]
        ],
    }
    often = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    (tmp_path / "rules.yml").write_text(json.dumps(release.get("prometheusrule", "hoped")["spec"]))
    (tmp_path / "config.yml").write_text(
        json.dumps({"global": often, "rule_files": ["rules.yml"], "scrape_configs": [job]})
    )
    address = f"127.0.0.1:{free_port()}"
    command = [tool("prometheus"), "--config.file=config.yml", "--storage.tsdb.path=data"]

    def ask(route, **parameters):
        answer = httpx.get(f"http://{address}/api/v1/{route}", params=parameters, trust_env=False, timeout=30)
        assert answer.status_code != 400, answer.text
        return answer.json()["data"] if answer.is_success else None

    with server([*command, f"--web.listen-address={address}"], tmp_path / "log", cwd=tmp_path) as running:
        running.wait_until(lambda: (found := ask("query", query="up == 1")) and len(found["result"]) == 2)
        yield ask


@pytest.mark.parametrize("name", ["writer", "replica"])
def test_a_pod_runs_unprivileged_passes_its_probes_and_guards_its_data(site, name):
    pod = getattr(site, name)
    assert psutil.Process(pod.server.process.pid).uids().effective != 0
    assert all(map(pod.passes, ["startup", "readiness", "liveness"]))
    route = f"/v1/nodes/{EDGES[0]['source']}"
    assert pod.get(route).status_code == 401
    assert len(pod.server.wait_until(lambda: pod.get(route, site.token).json().get("source"))) == 8
    assert pod.get("/").is_success
    assert not [secret for secret in (PASSWORD, site.token) if secret in pod.server.log.read_text()]


@pytest.mark.parametrize("name", ["writer", "replica"])
def test_promtool_accepts_a_pods_metrics(site, name):
    metrics = getattr(site, name).get("/metrics").text
    assert "hoped_" in metrics
    run(tool("promtool"), "check", "metrics", input=metrics)


def test_every_panel_has_data_and_no_alert_stirs(site, prometheus):
    filled_in = {"$namespace": site.release.namespace, "$instance": "hoped-0", "$__rate_interval": "1m"}
    boards = [json.loads(path.read_text()) for path in (PROJECT / "monitoring" / "dashboards").iterdir()]
    blank = {target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]}

    def fill(text):
        return re.sub(r"\$\w+", lambda match: filled_in[match[0]], text)

    def has_data(query):
        series = prometheus("query", query=fill(query))["result"]
        return series and all(math.isfinite(float(one["value"][1])) for one in series)

    for edge in EDGES[FIRST_EDGES : FIRST_EDGES + 300]:
        produce(site.broker, "edges", [edge])
        if not (blank := {query for query in blank if not has_data(query)}):
            break
        time.sleep(0.3)
    assert not blank

    for variable in (variable for board in boards for variable in board["templating"]["list"][1:]):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", fill(variable["query"])).groups()
        assert prometheus(f"label/{label}/values", **{"match[]": selector}) == [filled_in[f"${variable['name']}"]]
    (group,) = prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert [rule["name"] for rule in group["rules"] if prometheus("query", query=rule["query"])["result"]] == []
    assert float(prometheus("query", query="hoped_memory_limit_bytes")["result"][0]["value"][1]) == 4 * 2**30


def test_a_replaced_writer_finds_its_graph_on_the_volume(site, tmp_path):
    """It ends the module's writer, so it comes last."""
    writer = site.writer
    before = writer.get("/v1/status", site.token).json()
    writer.server.process.terminate()
    assert writer.server.process.wait(60) == 0
    expire(site.broker, "edges", before=1)
    with writer.running(tmp_path / "log") as again:
        again.wait_until(lambda: writer.passes("readiness"))
        after = writer.get("/v1/status", site.token).json()
    assert after["edges"] >= before["edges"] >= FIRST_EDGES
    assert after["epoch"] == before["epoch"]
