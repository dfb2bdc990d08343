"""OAuth and MSK's IAM, against a broker that checks each signature. Nothing here reaches AWS."""

import json
import logging
import os
import re
import socket
import sys
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from botocore import exceptions
from botocore.session import Session

from hoped import Subscriber
from hoped.commands.send import send
from hoped.errors import HopedError, UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster, OutageError
from hoped.kafka.logins import login_for
from hoped.kafka.sink import KafkaSink
from hoped.kafka.source import KafkaSource
from hoped.model.records import EMBEDDINGS, Message
from hoped.settings import KafkaSettings, Settings, load_settings
from tests.deploy.processes import server
from tests.support.broker import free_port, unique_name
from tests.support.daemon import HOPED, Daemon
from tests.support.managed import CLIENT, EXTENSIONS, Issuer, managed_broker
from tests.support.topics import produce
from tests.support.waiting import wait_for

FAKE_KEYS = {"AWS_ACCESS_KEY_ID": "FAKE", "AWS_SECRET_ACCESS_KEY": "fake/horse+", "AWS_SESSION_TOKEN": "fake+horse/="}
NO_ENDPOINT = {f"oauth_{name}": None for name in ("token_url", "client_id", "client_secret", "scope", "ca_file")}


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    with managed_broker(tmp_path_factory.mktemp("managed")) as broker:
        (broker.folder / "keys" / "FAKE").write_text("fake/horse+\nfake+horse/=\n")
        yield broker


@pytest.fixture(autouse=True)
def fake_aws(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), str(tmp_path / "aws"))
    for name, value in (FAKE_KEYS | files | {"AWS_DEFAULT_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def issuer(managed):
    (running := Issuer(managed.folder)).start()
    yield running
    running.stop()


@pytest.fixture
def connection(managed, issuer):
    def address_and_settings(listener, name="edges", **given):
        settings = {"security_protocol": "SASL_SSL", "ca_file": managed.folder / "own.crt"}
        if listener == "IAM":
            settings["sasl_mechanism"] = "AWS_MSK_IAM"
        else:
            settings |= {
                "sasl_mechanism": "OAUTHBEARER",
                "oauth_token_url": issuer.url,
                "oauth_client_id": CLIENT[0],
                "oauth_client_secret": CLIENT[1],
                "oauth_scope": "kafka",
                "oauth_ca_file": managed.folder / "own.crt",
                "oauth_extensions": EXTENSIONS,
            }
        address = KafkaAddress.parse(f"kafka://127.0.0.1:{managed.ports[listener]}/{name}")
        return address, KafkaSettings(**settings | given)

    return address_and_settings


def ask(cluster):
    """Over a new connection."""
    with cluster.guard(), closing(cluster):
        return cluster.find(["absent"])


def as_variables(kafka):
    given = kafka.model_dump(mode="json", exclude_defaults=True)
    if kafka.oauth_client_secret:
        given["oauth_client_secret"] = kafka.oauth_client_secret.get_secret_value()
    return {
        f"HOPED_KAFKA_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
    }


def stream_until(done, managed, address, kafka):
    """Read and write all the while. Any outage raises, and connections must last by logging in again."""

    def sockets():
        port = int(address.servers[0].rpartition(":")[2])
        return {one.laddr for one in psutil.Process().net_connections() if one.raddr and one.raddr.port == port}

    def round_trip(number):
        sink.write([Message(EMBEDDINGS, str(number), b"1")])
        produce(managed, address.name, [{"source": f"n{number}", "target": "bo"}])
        assert wait_for(lambda: source.poll(0.1).events).source.to_pylist() == [f"n{number}"]

    with closing(KafkaSink(address, kafka)) as sink, closing(KafkaSource(address, Settings(kafka=kafka))) as source:
        sink.open(None)
        sink.claim()
        source.open(None)
        round_trip(number := 0)
        first = sockets()
        while not done():
            round_trip(number := number + 1)
        assert first & sockets()  # not all: a consumer that is not polled as its session ends connects anew


@pytest.mark.parametrize("listener", ["OAUTH", "IAM"])
def test_every_command_and_the_subscriber_log_in(connection, issuer, listener, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    address, kafka = connection(listener, unique_name())
    for name, value in as_variables(kafka).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "edges.csv").write_text("source,target\nann,bo\nbo,cy\ncy,ann\n")
    send(tmp_path / "edges.csv", address, load_settings(), None)
    url, listen = str(address), f"127.0.0.1:{free_port()}"
    with (
        Daemon(tmp_path, "--input", url, "--output", url, "--dim", 2) as daemon,
        server([HOPED, "watch", url, "--from-start"], tmp_path / "watch.log") as watch,
        server([HOPED, "serve", url, "--listen", listen], tmp_path / "serve.log") as serve,
    ):
        daemon.settle(3)
        with Subscriber(url) as graph:
            graph.wait_until_caught_up(60)
            assert graph["ann"].source.tolist() == pytest.approx(daemon.node("ann")["source"], abs=1e-3)
        watch.wait_until(lambda: '"ann"' in watch.log.read_text())
        serve.wait_until(lambda: httpx.get(f"http://{listen}/v1/nodes/ann", trust_env=False).is_success)
        shown = caplog.text + daemon.log + watch.log.read_text() + serve.log.read_text() + json.dumps(daemon.status())
    assert not [secret for secret in ["horse", *issuer.issued] if secret in shown + repr(kafka)]


def test_one_token_serves_every_connection(connection, issuer):
    cluster = Cluster(*connection("OAUTH"))
    assert ask(cluster) == ask(cluster) == {}
    assert issuer.requests == 1


def test_connections_outlive_their_tokens(managed, connection, issuer):
    issuer.lifetime = 5
    address, kafka = connection("OAUTH", managed.create_topic())
    # The source and the sink each get a third token only after their first has expired.
    stream_until(lambda: len(issuer.issued) >= 6, managed, address, kafka)


def test_a_token_file_is_read_for_each_login(connection, issuer, tmp_path):
    (file := tmp_path / "token").write_text(issuer.token(3600) + "\n")
    cluster = Cluster(*connection("OAUTH", **NO_ENDPOINT, oauth_token_file=file))
    assert ask(cluster) == {}
    file.write_text(issuer.token(-5))
    with pytest.raises(HopedError, match=r"cannot log in.*invalid_token"):
        ask(cluster)
    file.write_text(issuer.token(3600))
    assert ask(cluster) == {}
    file.write_text(json.dumps({"access_token": "horse"}))
    with pytest.raises(HopedError, match=r"must hold a bearer token, and no more$"):
        ask(cluster)


def test_a_held_token_that_is_refused_is_replaced(connection, issuer):
    issuer.key = "stranger.key"
    cluster = Cluster(*connection("OAUTH"))
    with pytest.raises(HopedError, match=r"cannot log in.*invalid_token"):
        ask(cluster)
    issuer.key = "own.key"
    assert ask(cluster) == {}
    assert issuer.requests == 2


def test_a_held_token_bridges_an_outage_of_the_endpoint(connection, issuer, monkeypatch):
    login, now = login_for(connection("OAUTH")[1]), time.time()
    token = login.credentials()
    issuer.answer = 503, {}, ""
    monkeypatch.setattr(time, "time", lambda: now + 3000)
    assert login.credentials() == login.credentials() == token
    assert issuer.requests == 2
    monkeypatch.setattr(time, "time", lambda: now + 3700)
    with pytest.raises(UnavailableError, match="status 503"):
        login.credentials()


def test_the_daemon_waits_for_the_endpoint_at_its_start_and_later(managed, connection, issuer, tmp_path):
    issuer.lifetime = 3
    address, kafka = connection("OAUTH", managed.create_topic())
    issuer.stop()
    with Daemon(tmp_path, "--input", address, "--output", address, "--dim", 2, env=as_variables(kafka)) as daemon:
        for events in (1, 2):
            wait_for(lambda: not daemon.get("/readyz").is_success)
            wait_for(lambda: "token endpoint" in daemon.log.rpartition("goes on")[2], lambda: daemon.log)
            produce(managed, address.name, [{"source": f"n{events}", "target": "bo"}])
            assert daemon.get("/healthz").is_success
            issuer.start()
            daemon.settle(events)
            issuer.stop()
        assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize(
    ("given", "answer", "cause"),
    [
        ({"oauth_client_secret": "wrong-horse"}, None, "hoped app with status 401: invalid_client.*client  or secret"),
        ({"oauth_scope": "mail"}, None, "status 400: invalid_scope"),
        ({"oauth_audience": "mail"}, None, "cannot log in.*invalid_token"),
        ({"oauth_extensions": {"logicalCluster": "lkc-2"}}, None, "cannot log in.*no such cluster or pool"),
        ({"oauth_ca_file": None}, None, "cannot trust the token endpoint.*oauth_ca_file"),
        ({"oauth_ca_file": "absent"}, None, "cannot load kafka.oauth_ca_file"),
        ({"oauth_client_secret": None, "oauth_client_secret_file": "absent"}, None, "cannot read kafka.oauth_client_s"),
        ({}, (404, {}, "<html>"), "status 404; check kafka.oauth_token_url"),
        ({}, (302, {"Location": "/elsewhere"}, ""), "status 302"),
        ({}, (400, {}, {"error": f"bad secret {CLIENT[1]}"}), "bad secret …"),
        ({}, (200, {}, "<html>"), "gives no token"),
        ({}, (200, {}, {"id_token": "horse"}), "gives no token.*access_token"),
        ({}, (200, {}, {"access_token": "horse\x01a=b"}), "gives no token.*access_token"),
    ],
)
def test_a_wrong_oauth_login_is_final_and_names_its_cause(connection, issuer, given, answer, cause):
    issuer.answer = answer
    with pytest.raises(HopedError, match=cause) as caught:
        ask(Cluster(*connection("OAUTH", **given)))
    assert not isinstance(caught.value, UnavailableError)
    assert "horse" not in str(caught.value)
    assert issuer.requests <= 1


@pytest.mark.parametrize("answer", [(503, {}, "<html>"), (429, {}, ""), (200, {"Content-Length": 99}, "{"), None])
def test_an_endpoint_in_trouble_is_an_outage(connection, issuer, answer, monkeypatch):
    cluster = Cluster(*connection("OAUTH"))
    issuer.answer = 200, {}, {"access_token": issuer.token(3600), "expires_in": "0"}
    assert ask(cluster) == {}
    issuer.answer = answer
    with ExitStack() as stack:
        if answer is None:  # it takes connections, and keeps silent
            monkeypatch.setattr("hoped.kafka.logins.oauth.LOGIN_PATIENCE", 0.2)
            issuer.stop()
            stack.enter_context(socket.create_server(("127.0.0.1", issuer.port)))
        with pytest.raises(OutageError, match=f"the token endpoint {re.escape(issuer.url)}"):
            ask(cluster)


def test_iam_connections_log_in_again_with_renewed_keys(managed, connection, monkeypatch, tmp_path):
    def renew(key):
        (managed.folder / "keys" / key).write_text(f"{key}-horse\n")
        soon = (datetime.now(UTC) + timedelta(seconds=30)).isoformat()  # so soon that botocore renews them each time
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": f"{key}-horse", "Expiration": soon}
        (tmp_path / "new").write_text(json.dumps(keys))
        (tmp_path / "new").rename(tmp_path / "keys.json")

    def logins_with_the_second():
        if not (managed.folder / "keys" / "SECOND").exists():
            renew("SECOND")
        return (managed.folder / "accepted").read_text().split().count("SECOND")

    renew("FIRST")
    (tmp_path / "aws").write_text(f"[default]\ncredential_process = cat {tmp_path / 'keys.json'}\n")
    for name in FAKE_KEYS:
        monkeypatch.delenv(name)
    stream_until(lambda: logins_with_the_second() >= 10, managed, *connection("IAM", managed.create_topic()))


def test_the_setting_for_the_region_wins(connection, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    assert ask(Cluster(*connection("IAM", aws_region="eu-west-1"))) == {}


@pytest.mark.parametrize("wrong", [*FAKE_KEYS, "AWS_DEFAULT_REGION"])
def test_a_wrong_iam_login_is_final(connection, monkeypatch, wrong):
    monkeypatch.setenv(wrong, "wrong")
    with pytest.raises(HopedError, match=r"cannot log in.*Access denied") as caught:
        ask(Cluster(*connection("IAM")))
    assert not isinstance(caught.value, UnavailableError)


def test_a_limit_on_logins_is_an_outage(managed, connection):
    cluster = Cluster(*connection("IAM", options={"bootstrap_timeout_ms": 1500}))
    with ExitStack() as stack, pytest.raises(UnavailableError, match="Too many connects"):
        (managed.folder / "busy").touch()
        stack.callback((managed.folder / "busy").unlink)
        ask(cluster)
    assert ask(cluster) == {}


def refusal(status, code):
    answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return exceptions.ClientError(answer, "AssumeRoleWithWebIdentity")


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        (None, HopedError, "finds no AWS credentials"),
        (refusal(403, "AccessDenied"), HopedError, "AccessDenied"),
        (FileNotFoundError("the token"), HopedError, "the token"),
        (refusal(400, "Throttling"), UnavailableError, "Throttling"),
        (refusal(503, "ServiceUnavailable"), UnavailableError, "ServiceUnavailable"),
        (exceptions.ReadTimeoutError(endpoint_url="sts"), UnavailableError, "timeout"),
        (exceptions.EndpointConnectionError(endpoint_url="sts"), UnavailableError, "connect"),
    ],
)
def test_a_failure_of_botocore_is_final_or_an_outage(connection, monkeypatch, fault, kind, cause):
    def fail(_):
        if fault:
            raise fault

    monkeypatch.setattr(Session, "get_credentials", fail)
    with pytest.raises(HopedError, match=cause) as caught:
        ask(Cluster(*connection("IAM")))
    assert type(caught.value) is kind


def test_iam_without_botocore_names_the_extra(connection, monkeypatch):
    monkeypatch.delitem(sys.modules, "hoped.kafka.logins.aws", raising=False)
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(HopedError, match="aws extra"):
        Cluster(*connection("IAM"))
