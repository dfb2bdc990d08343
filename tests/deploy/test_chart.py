"""The chart, rendered, installed and upgraded on a real API server."""

import json
import re
import tomllib

import pytest
import yaml

from hoped.settings import Settings, setting_names
from hoped.settings.inputs import InputSettings
from tests.deploy.cluster import CHART, PROJECT, Release
from tests.deploy.kubelet import pod_of, secret_files, secret_value, variables

APART = {"topologyKey": "example.org/rack", "labelSelector": {"matchLabels": {"team": "ml"}}}
PLACEMENT = {
    "podAnnotations": {"example.org/owner": "ml"},
    "podLabels": {"team": "ml", "app.kubernetes.io/component": "must-not-win"},
    "priorityClassName": "high",
    "nodeSelector": {"pool": "memory"},
    "tolerations": [{"key": "pool", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}},
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "extraVolumes": [{"name": "history", "persistentVolumeClaim": {"claimName": "history"}}],
    "extraVolumeMounts": [{"name": "history", "mountPath": "/history", "readOnly": True}],
}
SECURED_KAFKA = {
    "brokers": ["one:9093", "two:9093"],
    "securityProtocol": "SASL_SSL",
    "sasl": {"secret": "login"},
    "ca": {"secret": "authority"},
    "clientCertificate": {"secret": "client"},
    "options": {"max_poll_records": 2000000},
}
EVERYTHING = {
    "imagePullSecrets": [{"name": "registry"}],
    "kafka": SECURED_KAFKA,
    "schemaRegistry": {"url": "https://registry:8081", "secret": "registry", "ca": {"secret": "authority"}},
    "settings": {"inputs": [{"topic": "views"}, {"topic": "purchases", "weight": 5}]},
    "serviceAccount": {"create": True},
    "persistence": {"storageClass": "fast"},
    "writer": PLACEMENT,
    "replicas": {"count": 2, **PLACEMENT},
    "service": {"port": 80, "annotations": {"example.org/internal": "true"}},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "prometheus"}},
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "graphs"}},
    "networkPolicy": {"enabled": True},
}


def selects(selector, labels):
    return selector.items() <= labels.items()


def test_the_chart_passes_lint_and_has_the_package_version(cluster):
    cluster.helm("lint", "--strict", CHART)
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_defaults_give_one_restricted_writer_with_a_volume_and_a_token(release):
    found = release.render()
    assert set(found) == {"StatefulSet/hoped", "Service/hoped", "Service/hoped-pods", "Secret/hoped-token"}
    writer = found["StatefulSet/hoped"]
    assert writer["spec"]["replicas"] == 1
    assert [claim["metadata"]["name"] for claim in writer["spec"]["volumeClaimTemplates"]] == ["state"]
    assert pod_of(writer)["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"extraVolumes": [{"name": "host", "hostPath": {"path": "/srv"}}]}, "restricted"),
        ({"tolerations": [{"key": "pool", "operater": "Exists"}]}, "operater"),
    ],
)
def test_the_api_server_is_strict(release, fault, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        release.render({"writer": fault})


@pytest.mark.parametrize("name", ["follows", "1.0", "a-release-with-the-longest-name-that-helm-will-accept"])
def test_every_option_at_once_is_valid_and_each_selector_finds_its_own(cluster, name):
    found = Release(cluster, name).render(EVERYTHING)
    by_kind = {item["kind"]: item for item in found.values()}
    pods = [by_kind[kind]["spec"]["template"]["metadata"]["labels"] for kind in ("StatefulSet", "Deployment")]
    services = {
        item["metadata"]["labels"]["app.kubernetes.io/component"]: item
        for item in found.values()
        if item["kind"] == "Service"
    }

    reach = {role: [selects(item["spec"]["selector"], pod) for pod in pods] for role, item in services.items()}
    assert reach == {"writer": [True, False], "replica": [False, True], "metrics": [True, True]}
    monitored = by_kind["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert [role for role, item in services.items() if selects(monitored, item["metadata"]["labels"])] == ["metrics"]
    assert all(selects(by_kind["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"], pod) for pod in pods)
    # The controller labels each pod with the set's name, a dash and a hash of up to ten characters.
    assert len(by_kind["StatefulSet"]["metadata"]["name"]) + 11 <= 63


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replica": {"count": 1}}, "replica"),
        ({"kafka": {"broker": "a:1"}}, "broker"),
        ({"kafka": {"brokers": "kafka://a:1"}}, "brokers"),
        ({"kafka": {"options": {"ssl_password": "x"}}}, "in the clear"),
        ({"settings": {"dims": 8}}, "dims"),
        ({"settings": {"cluster": "http://dask:8787"}}, "cluster"),
        ({"settings": {"token": "secret"}}, "token"),
        ({"settings": {"window": "a month"}}, "window"),
        ({"replicas": {"resources": {"limits": {"memroy": "1Gi"}}}}, "memroy"),
        ({"kafka": {"securityProtocol": "SASL_SSL"}}, "need each other"),
        ({"kafka": {"sasl": {"secret": "login"}}}, "need each other"),
        ({"kafka": {"ca": {"secret": "authority"}}}, "SSL or SASL_SSL"),
        ({"prometheusRule": {"enabled": True, "disabledAlerts": ["HopedDwon"]}}, "no such alert: HopedDwon"),
    ],
)
def test_a_mistake_in_the_values_is_refused_by_name(release, values, complaint):
    with pytest.raises(RuntimeError, match=f"(?s)helm ended.*{complaint}"):
        release.render(values)


def test_the_schema_has_every_setting_that_the_chart_does_not_make_itself():
    whole = json.loads((CHART / "values.schema.json").read_text())
    assert set(whole["definitions"]["input"]["properties"]) == {"topic", *InputSettings.model_fields}
    schema = whole["properties"]["settings"]["properties"]
    offered = {f"fields.{name}" for name in schema.pop("fields")["properties"]} | set(schema)
    the_charts_own = {"input", "output", "state", "listen", "auth", "token", "token_file", "memory_limit"}
    assert (
        offered
        == {name for name in setting_names() if not name.startswith(("kafka.", "schema_registry"))} - the_charts_own
    )
    for name, described in Settings.model_json_schema()["properties"].items():
        if "enum" in described:
            assert schema[name]["enum"] == [*described["enum"], None]


def test_settings_reach_the_daemon_as_written(release, writer_settings):
    given = {
        "dim": 128,
        "weight_gap": 20000000,
        "rade": False,
        "window": "30d",
        "columns": ["source", "skip", "target"],
        "fields": {"source": "$(NUMBA_CACHE_DIR)", "target": 'a "b": $$c'},
        "cluster": "tcp://dask-scheduler:8786",
    }
    release.install({"settings": given}, "--set", "settings.tol=0.0001")
    settings = writer_settings()
    assert (settings.dim, settings.weight_gap, settings.tol, settings.rade) == (128, 2e7, 1e-4, False)
    assert (settings.window, settings.columns) == (30 * 86400, "source,skip,target")
    assert (settings.fields.source, settings.fields.target) == tuple(given["fields"].values())
    assert settings.cluster == "tcp://dask-scheduler:8786"
    assert (settings.input, settings.output) == ("kafka://kafka:9092/edges", "kafka://kafka:9092/hoped")


def test_the_runbooks_settings_can_be_taken_back(release, writer_settings):
    release.install({"settings": {"accept_gap": True, "cluster": "tcp://dask-scheduler:8786"}})
    undo = ["--set", "settings.accept_gap=false,settings.cluster=,settings.dim=null"]
    release.cluster.helm("upgrade", "hoped", CHART, "--namespace", release.namespace, "--reuse-values", *undo)
    settings = writer_settings()
    assert (settings.accept_gap, settings.dim, settings.cluster) == (False, 64, None)


def test_a_list_or_map_that_is_left_blank_counts_as_empty(release):
    blank = {"enabled": True, "labels": None}
    values = {
        "settings": None,
        "writer": dict.fromkeys([*PLACEMENT, "resources"]),
        "serviceMonitor": blank,
        "prometheusRule": blank | {"disabledAlerts": None},
    }
    assert "PrometheusRule/hoped" in release.render(values)


def test_credentials_come_from_secrets_and_stand_in_no_manifest(release, writer_settings):
    release.create_secret("login", {"username": "the-user", "password": "the-password"})
    release.create_secret("authority", {"ca.crt": "the-authority"})
    release.create_secret("client", {"tls.crt": "the-certificate", "tls.key": "the-key"})
    release.create_secret("api", {"bearer": "the-token"})
    notes = release.install({"kafka": SECURED_KAFKA, "auth": {"secret": "api", "key": "bearer"}})

    writer, settings = release.get("statefulset", "hoped"), writer_settings()
    files, kafka = secret_files(release, pod_of(writer)), settings.kafka
    paths = [settings.token_file, kafka.password_file, kafka.ca_file, kafka.cert_file, kafka.key_file]
    texts = ["the-token", "the-password", "the-authority", "the-certificate", "the-key"]
    assert [files[str(path)] for path in paths] == [(text, 0o440) for text in texts]
    assert (kafka.username, kafka.security_protocol, kafka.sasl_mechanism) == ("the-user", "SASL_SSL", "SCRAM-SHA-512")
    assert settings.input == "kafka://one:9093,two:9093/edges"
    assert repr(kafka.options) == "{'max_poll_records': 2000000}"
    assert not [text for text in texts if text in json.dumps(writer) + notes]
    assert release.get("secret", "hoped-token") is None


@pytest.mark.parametrize(
    ("resources", "threads"),
    [({"limits": {"cpu": "2500m"}}, "3"), ({"limits": {"cpu": None}, "requests": {"cpu": "100m"}}, "1")],
)
def test_threads_and_the_memory_guard_follow_the_resources(release, writer_settings, resources, threads):
    release.install({"writer": {"resources": resources}}, "--set", "writer.resources.limits.memory=6Gi")
    found = variables(release, pod_of(release.get("statefulset", "hoped")))
    assert found["NUMBA_NUM_THREADS"] == found["OPENBLAS_NUM_THREADS"] == threads
    assert writer_settings().memory_limit == 6 * 2**30


def test_an_upgrade_keeps_the_token_and_changes_the_pod_only_with_its_settings(release):
    notes = release.install()
    token = secret_value(release, "hoped-token", "token")
    assert len(token) >= 32
    template = re.search(r"get secret hoped-token --output go-template='(.*)'", notes)[1]
    assert release.kubectl("get", "secret", "hoped-token", f"--output=go-template={template}") == token
    before = pod_of(release.get("statefulset", "hoped"))

    release.install({"replicas": {"count": 2}, "serviceMonitor": {"enabled": True}})
    assert pod_of(release.get("statefulset", "hoped")) == before
    release.install({"settings": {"dim": 32}, "auth": {"key": "renamed"}})
    assert pod_of(release.get("statefulset", "hoped")) != before
    assert secret_value(release, "hoped-token", "renamed") == token


def test_the_token_can_be_switched_off_and_the_claim_and_ids_left_to_the_platform(release, writer_settings):
    no_ids = dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"])
    values = {"auth": {"enabled": False}, "persistence": {"existingClaim": "graph"}, "podSecurityContext": no_ids}
    writer = release.render(values)["StatefulSet/hoped"]
    assert {"name": "state", "persistentVolumeClaim": {"claimName": "graph"}} in pod_of(writer)["volumes"]
    assert "volumeClaimTemplates" not in writer["spec"]
    assert "runAsUser" not in pod_of(writer)["securityContext"]
    assert "auth.enabled is false" in release.install(values)
    assert (writer_settings().auth, writer_settings().token_file) == (False, None)


def test_a_network_policy_with_no_peers_lets_nobody_in(release):
    policy = release.render({"networkPolicy": {"enabled": True, "from": []}})["NetworkPolicy/hoped"]["spec"]
    assert policy["policyTypes"] == ["Ingress"]
    assert "ingress" not in policy


@pytest.mark.parametrize("feature", ["false", "true"])
def test_an_unready_writer_is_listed_for_scraping_and_an_upgrade_replaces_it(release, feature):
    def dim_of_the_pod():
        pod = release.get("pod", "hoped-0")
        return pod and {entry["name"]: entry.get("value") for entry in pod["spec"]["containers"][0]["env"]}["HOPED_DIM"]

    def scraped():
        slices = release.get("endpointslices", "--selector=kubernetes.io/service-name=hoped-pods") or {"items": []}
        return [endpoint for part in slices["items"] for endpoint in part["endpoints"] or []]

    with release.cluster.controllers(f"--feature-gates=MaxUnavailableStatefulSet={feature}") as controllers:
        release.install({"settings": {"dim": 8}})
        controllers.wait_until(lambda: dim_of_the_pod() == "8")
        unready = {"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "False"}]}
        release.kubectl("patch", "pod", "hoped-0", "--subresource=status", "--patch", json.dumps({"status": unready}))
        (endpoint,) = controllers.wait_until(scraped, seconds=60)
        assert endpoint["conditions"] == {"ready": True, "serving": False, "terminating": False}

        release.install({"settings": {"dim": 16}})
        controllers.wait_until(lambda: dim_of_the_pod() == "16", seconds=60)
    release.cluster.helm("uninstall", "hoped", "--namespace", release.namespace)
    assert release.get("persistentvolumeclaim", "state-hoped-0")


def test_the_chart_ships_the_dashboards_and_alerts_of_the_monitoring_folder(release):
    quiet = {"enabled": True, "disabledAlerts": ["HopedSlowUpdates"]}
    found = release.render({"dashboards": {"enabled": True}, "prometheusRule": quiet})
    boards = {path.name: path.read_text() for path in (PROJECT / "monitoring" / "dashboards").iterdir()}
    assert found["ConfigMap/hoped-dashboards"]["data"] == boards

    (shipped,) = found["PrometheusRule/hoped"]["spec"]["groups"]
    (source,) = yaml.safe_load((PROJECT / "monitoring" / "alerts.yaml").read_text())["groups"]
    wanted = [rule for rule in source["rules"] if rule["alert"] != "HopedSlowUpdates"]
    scope = f'{{namespace="{release.namespace}",job="hoped"}}'
    for rule, original in zip(shipped["rules"], wanted, strict=True):
        expression = rule.pop("expr").replace(",method=", "}{method=")
        assert set(re.findall(r"\b(?:hoped_\w+|process_\w+|up)\b(\{.*?\})?", expression)) == {scope}
        assert expression.replace(scope, "") == re.sub(r"\{job.*?\}", "", original.pop("expr"))
        assert rule == original
