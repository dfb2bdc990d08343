import logging
import subprocess
import threading
import time
from contextlib import closing

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from pydantic import ValidationError

from hoped.commands.send import send
from hoped.errors import HopedError, UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.kafka.sink import KafkaSink
from hoped.kafka.source import KafkaSource
from hoped.model.records import EMBEDDINGS, Message
from hoped.settings import KafkaSettings, Settings
from tests.support.broker import Broker, unique_name
from tests.support.needs import program
from tests.support.topics import produce
from tests.support.waiting import wait_for

PASSWORD = "correct-horse"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}
SASL = {"security_protocol": "SASL_SSL"}
OAUTH = SASL | {"sasl_mechanism": "OAUTHBEARER"}
ENDPOINT = OAUTH | {"oauth_token_url": "http://127.0.0.1/token", "oauth_client_id": "ann"}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A folder of self-signed certificates, NAME.crt, and their keys, NAME.key."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("broker", "client", "stranger"):
        command = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run([program("openssl", "install OpenSSL"), *command.split()], cwd=folder, check=True)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    return folder


@pytest.fixture(scope="module")
def secure(tmp_path_factory, pem):
    """A broker on which `ann` may do anything, and `bo` only what an ACL allows."""
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem / "client.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:ann;User:CN=client",
    }
    modules = "org.apache.kafka.common.security"
    for listener in ("listener.name.login", "listener.name.both"):
        settings[f"{listener}.plain.sasl.jaas.config"] = (
            f'{modules}.plain.PlainLoginModule required user_ann="{PASSWORD}" user_bo="{PASSWORD}";'
        )
        for bits in (256, 512):
            settings[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = f"{modules}.scram.ScramLoginModule required;"
    with Broker(tmp_path_factory.mktemp("secure"), listeners=LISTENERS, settings=settings) as broker:
        with broker.admin() as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion("ann", mechanism, PASSWORD)])
        broker.create_topic()  # by now the broker has also applied the credentials
        yield broker


@pytest.fixture
def connection(secure, pem):
    def address_and_settings(listener, name="edges", host="127.0.0.1", **given):
        protocol = LISTENERS[listener]
        settings = {"security_protocol": protocol}
        if "SSL" in protocol:
            settings["ca_file"] = "broker.crt"
        if "SASL" in protocol:
            settings |= {"sasl_mechanism": "PLAIN", "username": "ann", "password": PASSWORD}
        settings = {
            key: pem / value if value and key.endswith("_file") else value for key, value in (settings | given).items()
        }
        return KafkaAddress.parse(f"kafka://{host}:{secure.ports[listener]}/{name}"), KafkaSettings(**settings)

    return address_and_settings


def read_and_write(address, kafka):
    """Use all that the daemon uses. Returns the sources of the input topic's first events."""
    with closing(KafkaSink(address, kafka)) as sink:
        sink.open(None)
        sink.claim()
        sink.write([Message(EMBEDDINGS, "a", b"1")])
        wait_for(lambda: any(Message(EMBEDDINGS, "a", b"1") in part for part in sink.read_back()))
    with closing(KafkaSource(address, Settings(kafka=kafka))) as source:
        source.open(None)
        return wait_for(lambda: source.poll(1).events).source.to_pylist()


@pytest.mark.parametrize(
    ("listener", "given"),
    [
        ("TLS", {}),
        ("MUTUAL", {"cert_file": "client.crt", "key_file": "client.key"}),
        ("LOGIN", {}),
        ("LOGIN", {"sasl_mechanism": "scram-sha-256"}),
        ("BOTH", {"sasl_mechanism": "SCRAM-SHA-512", "password": None, "password_file": "password"}),
    ],
)
def test_sends_reads_and_writes_and_logs_no_secret(connection, pem, caplog, listener, given):
    caplog.set_level(logging.DEBUG)
    (pem / "password").write_bytes(PASSWORD.encode() + b"\r\n")
    (pem / "edges.csv").write_text("ann,bo\n")
    address, kafka = connection(listener, unique_name(), **given)
    send(pem / "edges.csv", address, Settings(kafka=kafka), None)
    assert read_and_write(address, kafka) == ["ann"]
    assert PASSWORD not in caplog.text + repr(kafka)


@pytest.mark.parametrize(
    ("listener", "given", "cause"),
    [
        ("LOGIN", {"password": "wrong-horse"}, "cannot log in.*Invalid username or password"),
        ("BOTH", {"password": "wrong-horse", "sasl_mechanism": "SCRAM-SHA-512"}, "cannot log in.*invalid credentials"),
        ("TLS", {"ca_file": "stranger.crt"}, "cannot log in.*certificate verify failed"),
        ("TLS", {"ca_file": None}, "cannot log in.*certificate verify failed"),
        ("TLS", {"host": "localhost"}, "cannot log in.*Hostname mismatch"),
        ("MUTUAL", {}, "cannot log in.*certificate"),
        ("MUTUAL", {"cert_file": "stranger.crt", "key_file": "stranger.key"}, "cannot log in.*certificate"),
        ("MUTUAL", {"cert_file": "client.crt", "key_file": "stranger.key"}, "cannot load kafka.cert_file"),
        ("TLS", {"ca_file": "absent.crt"}, "cannot load kafka.ca_file.*absent.crt"),
        ("LOGIN", {"password": None, "password_file": "absent"}, "cannot read kafka.password_file"),
        ("LOGIN", {"username": "bo"}, "denies access.*edges"),
    ],
)
@pytest.mark.parametrize("late_to", [None, "_sock_recv", "_sock_send"])
def test_a_refusal_is_final_and_names_its_cause(connection, monkeypatch, listener, given, cause, late_to):
    """A broker hangs up right after its refusal. A busy client finds both at once, on reading or on writing."""
    for transport in (KafkaTCPTransport, KafkaSSLTransport) if late_to else ():
        call = getattr(transport, late_to)
        monkeypatch.setattr(transport, late_to, lambda self, call=call: time.sleep(0.05) or call(self))
    address, kafka = connection(listener, **given)
    threads = threading.active_count()
    with pytest.raises(HopedError, match=cause) as caught:
        KafkaSource(address, Settings(kafka=kafka)).open(None)
    assert not isinstance(caught.value, UnavailableError)
    assert "horse" not in str(caught.value)
    assert threading.active_count() <= threads


@pytest.mark.parametrize("listener", ["TLS", "LOGIN"])
def test_the_wrong_protocol_gets_a_hint(connection, listener):
    settings = Settings(kafka={"options": {"bootstrap_timeout_ms": 1500}})
    with pytest.raises(UnavailableError, match="check that its listener speaks PLAINTEXT"):
        KafkaSource(connection(listener)[0], settings).open(None)


def test_a_handshake_with_a_frozen_broker_ends(secure, connection):
    address, kafka = connection("TLS", options={"bootstrap_timeout_ms": 500})
    with secure.outage("freeze"), pytest.raises(UnavailableError, match="no answer"):
        KafkaSource(address, Settings(kafka=kafka)).open(None)


def test_the_documented_acls_suffice(secure, connection):
    name = secure.create_topic()
    produce(secure, name, [{"source": "ann", "target": "bo"}])
    outputs = ResourcePattern(ResourceType.TOPIC, f"{name}.", ACLResourcePatternType.PREFIXED)
    grants = [
        (ResourcePattern(ResourceType.TOPIC, name), ACLOperation.READ),
        (ResourcePattern(ResourceType.TRANSACTIONAL_ID, f"hoped.{name}"), ACLOperation.WRITE),
        *((outputs, ACLOperation[operation]) for operation in ("CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS")),
    ]
    with secure.admin() as admin:
        admin.create_acls([ACL("User:bo", "*", operation, ACLPermissionType.ALLOW, on) for on, operation in grants])
    secure.create_topic()
    assert read_and_write(*connection("LOGIN", name, username="bo")) == ["ann"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ca_file": "ca.crt"}, "ca_file needs security_protocol SSL"),
        ({"security_protocol": "SSL", "password": PASSWORD}, "password needs security_protocol SASL_SSL"),
        ({"security_protocol": "sasl_ssl", "username": "ann"}, "SASL_SSL needs sasl_mechanism"),
        (SASL | {"sasl_mechanism": "plain", "username": "ann"}, "PLAIN needs password or password_file"),
        (SASL | {"sasl_mechanism": "plain", "oauth_scope": "a"}, "oauth_scope needs sasl_mechanism OAUTHBEARER"),
        (OAUTH, "OAUTHBEARER needs oauth_token_url or oauth_token_file"),
        (OAUTH | {"password": PASSWORD}, "password needs sasl_mechanism PLAIN"),
        (OAUTH | {"aws_region": "eu-west-1"}, "aws_region needs sasl_mechanism AWS_MSK_IAM"),
        (OAUTH | {"oauth_token_file": "a", "oauth_client_secret": PASSWORD}, "secret needs oauth_token_url"),
        (ENDPOINT, "needs oauth_client_secret or oauth_client_secret_file"),
        (ENDPOINT | {"oauth_token_file": "a"}, "give oauth_token_url or oauth_token_file, not both"),
        (ENDPOINT | {"oauth_ca_file": "a"}, "oauth_ca_file needs an https:// oauth_token_url"),
        (ENDPOINT | {"oauth_token_url": "login/token"}, "give an address like"),
        (ENDPOINT | {"oauth_token_url": f"https://ann:{PASSWORD}@127.0.0.1/"}, "keep credentials out"),
        (ENDPOINT | {"oauth_extensions": {"logical_cluster": "a"}}, "'logical_cluster' cannot name an extension"),
        (ENDPOINT | {"oauth_extensions": {"a": "b\x01c=d"}}, "the value of a must be printable"),
        (
            {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "aws_msk_iam"},
            "IAM needs security_protocol SASL_SSL",
        ),
        ({"security_protocol": "SSL", "key_file": "a.key"}, "key_file needs cert_file"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(given, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        KafkaSettings(**given)
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"linger": 5}, "no option linger; did you mean linger_ms"),
        ({"isolation.level": "read_uncommitted"}, "hoped sets isolation.level itself"),
        ({"sasl_plain_password": PASSWORD}, "set kafka.password instead"),
        ({"linger_ms": "soon"}, "linger_ms: .*integer"),
    ],
)
def test_options_are_checked_before_connecting(options, cause):
    with pytest.raises(HopedError, match=cause) as caught:
        Cluster(KafkaAddress.parse("kafka://127.0.0.1:1/edges"), KafkaSettings(options=options))
    assert PASSWORD not in str(caught.value)


def test_options_reach_the_clients_that_know_them(secure):
    kafka = KafkaSettings(options={"compression.type": "zstd", "client_id": "mine", "fetch-max-bytes": "12345"})
    cluster = Cluster(KafkaAddress.parse(secure.url("edges")), kafka)
    with cluster.producer() as producer, cluster.consumer() as consumer:
        assert (producer.config["compression_type"], producer.config["client_id"]) == ("zstd", "mine")
        assert (consumer.config["fetch_max_bytes"], consumer.config["client_id"]) == (12345, "mine")
