"""The chart's inputs, schema registry and logins to managed Kafka, as the installed pods load them."""

import json

import pytest

from tests.deploy.kubelet import pod_of, secret_files

WRITER, REPLICAS = "statefulset/hoped", "deployment/hoped-replicas"
ENDPOINT = {"tokenUrl": "https://login.example.org/token"}
OWN_TOKEN = {"serviceAccountToken": {"audience": "kafka"}}


def managed(mechanism, secret="", **more):
    return {"kafka": {"securityProtocol": "SASL_SSL", "sasl": {"mechanism": mechanism, "secret": secret}, **more}}


def test_several_inputs_reach_the_daemon_as_written(release, writer_settings):
    inputs = [
        {"topic": "views", "header": None},
        {"topic": "purchases", "weight": 1000000, "fields": {"target": "$(HOPED_STATE)", "weight": ""}},
        {"input": "/history/follows.csv", "name": "Old", "types": ["user", "user"], "columns": ["source", "target"]},
    ]
    given = {"inputs": inputs, "types": "user,item", "fields": {"source": "userId"}}
    given |= {"separator": "\t", "skip_bad_rows": True, "weight_scale": 1e-18}
    notes = release.install({"settings": given}, "--set", "settings.inputs[0].weight=0.5")
    settings = writer_settings()
    assert settings.input is None
    assert [(entry.input, entry.label, entry.types, entry.weight) for entry in settings.inputs] == [
        ("kafka://kafka:9092/views", "views", "user,item", 0.5),
        ("kafka://kafka:9092/purchases", "purchases", "user,item", 1e6),
        ("/history/follows.csv", "Old", "user,user", 1),
    ]
    fields = settings.inputs[1].fields
    assert (fields.source, fields.target, fields.weight) == ("userId", "$(HOPED_STATE)", "")
    file = settings.inputs[2]
    assert (file.columns, file.separator, file.skip_bad_rows, file.weight_scale) == ("source,target", "\t", True, 1e-18)
    assert all(entry.input in notes for entry in settings.inputs)

    release.install({"settings": {"inputs": [], "types": ["user", "item"]}, "kafka": {"inputTopic": "views"}})
    assert (writer_settings().input, writer_settings().types) == ("kafka://kafka:9092/views", "user,item")


def test_only_the_writer_gets_the_registry_and_its_secrets(release, settings_of):
    release.create_secret("login", {"username": "the-user", "password": "the-password"})
    release.create_secret("tls", {"ca.crt": "the-authority", "tls.crt": "the-certificate", "tls.key": "the-key"})
    tls = {"secret": "tls"}
    registry = {"url": "https://registry:8081", "secret": "login", "ca": tls, "clientCertificate": tls}
    ids = {"reject_schema_ids": [7, 20000000]}
    release.install({"schemaRegistry": registry, "settings": ids, "replicas": {"count": 1}})

    settings, files = settings_of(WRITER), secret_files(release, pod_of(release.get(WRITER)))
    assert (settings.schema_registry, settings.schema_registry_username) == (registry["url"], "the-user")
    paths = [getattr(settings, f"schema_registry_{name}_file") for name in ("password", "ca", "cert", "key")]
    assert [files[str(path)][0] for path in paths] == ["the-password", "the-authority", "the-certificate", "the-key"]
    assert settings.reject_schema_ids == (7, 20000000)
    assert "the-" not in json.dumps(release.get(WRITER))
    assert "registry" not in json.dumps(pod_of(release.get(REPLICAS))).lower()


def test_an_oauth_client_comes_from_a_secret(release, settings_of):
    release.create_secret("client", {"username": "the-id", "password": "the-secret", "ca.crt": "the-authority"})
    extensions = {"logicalCluster": "lkc-1", "identityPoolId": "pool-1"}
    oauth = ENDPOINT | {"scope": "a b", "audience": "kafka", "extensions": extensions, "ca": {"secret": "client"}}
    release.install(managed("OAUTHBEARER", "client", oauth=oauth) | {"replicas": {"count": 1}})
    for workload in (WRITER, REPLICAS):
        kafka, files = settings_of(workload).kafka, secret_files(release, pod_of(release.get(workload)))
        assert (kafka.oauth_token_url, kafka.oauth_client_id) == (ENDPOINT["tokenUrl"], "the-id")
        assert (kafka.oauth_scope, kafka.oauth_audience, kafka.oauth_extensions) == ("a b", "kafka", extensions)
        assert files[str(kafka.oauth_client_secret_file)][0] == "the-secret"
        assert files[str(kafka.oauth_ca_file)][0] == "the-authority"
        assert "the-" not in json.dumps(release.get(workload))


def test_the_pods_own_token_is_projected(release, writer_settings):
    values = managed("OAUTHBEARER", oauth=OWN_TOKEN) | {"serviceAccount": {"name": "ml"}, "auth": {"enabled": False}}
    assert "ServiceAccount/ml" not in release.render(values)
    release.install(values)
    pod, path = pod_of(release.get(WRITER)), writer_settings().kafka.oauth_token_file
    (mount,) = [mount for mount in pod["containers"][0]["volumeMounts"] if mount["mountPath"] == str(path.parent)]
    (volume,) = [volume for volume in pod["volumes"] if volume["name"] == mount["name"]]
    token = {"audience": "kafka", "expirationSeconds": 3600, "path": path.name}
    assert volume["projected"]["sources"] == [{"serviceAccountToken": token}]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("ml", False)


def test_msk_gets_a_service_account_with_a_role(release, settings_of):
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/hoped"}
    account = {"serviceAccount": {"create": True, "annotations": role}, "replicas": {"count": 1}}
    release.install(managed("AWS_MSK_IAM", awsRegion="eu-west-1") | account)
    for workload in (WRITER, REPLICAS):
        kafka = settings_of(workload).kafka
        assert (kafka.sasl_mechanism, kafka.aws_region) == ("AWS_MSK_IAM", "eu-west-1")
        found = release.get("serviceaccount", pod_of(release.get(workload))["serviceAccountName"])
        assert role.items() <= found["metadata"]["annotations"].items()


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"kafka": {"inputTopic": "edges"}, "settings": {"inputs": [{"topic": "views"}]}}, "not both"),
        ({"settings": {"inputs": [{"topic": "views", "wieght": 5}]}}, "wieght"),
        ({"settings": {"inputs": [{"weight": 5}]}}, "topic"),
        ({"settings": {"types": "user"}}, "types"),
        ({"settings": {"schema_registry_password": "x"}}, "schema_registry_password"),
        ({"schemaRegistry": {"url": "https://ann:x@registry"}}, "url"),
        ({"schemaRegistry": {"secret": "login"}}, "needs schemaRegistry.url"),
        ({"schemaRegistry": {"url": "http://registry", "ca": {"secret": "tls"}}}, "starts with https"),
        (managed("OAUTHBEARER", "client"), "either kafka.oauth.tokenUrl"),
        (managed("OAUTHBEARER", oauth=ENDPOINT), "kafka.sasl.secret"),
        (managed("OAUTHBEARER", oauth=OWN_TOKEN | {"scope": "a"}), "need kafka.oauth.tokenUrl"),
        (managed("PLAIN", "login", oauth=ENDPOINT), "mechanism of OAUTHBEARER"),
        (managed("AWS_MSK_IAM", "login"), "would go unused"),
        ({"kafka": {"sasl": {"mechanism": "AWS_MSK_IAM"}}}, "SASL_SSL"),
        ({"serviceAccount": {"annotations": {"a": "b"}}}, "needs serviceAccount.create"),
    ],
)
def test_a_mistake_is_refused_by_name(release, values, complaint):
    with pytest.raises(RuntimeError, match=f"(?s)helm ended.*{complaint}"):
        release.render(values)
