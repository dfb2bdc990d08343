"""Avro through a real broker and a real registry. test_debezium.py has it from a Java serialiser too."""

from contextlib import closing

import pytest

from hoped.errors import HopedError, UnavailableError
from hoped.kafka import schemas
from hoped.kafka.address import KafkaAddress
from hoped.kafka.registry import Registry
from hoped.kafka.source import KafkaSource
from hoped.settings import Settings
from tests.support.broker import unique_name
from tests.support.daemon import Daemon
from tests.support.history import saved_weights
from tests.support.registry import header, record, writer
from tests.support.topics import produce
from tests.support.waiting import wait_for

EDGE = record("Edge", source="long", target="long")


def opened(broker, topic, position=None, **settings):
    source = KafkaSource(KafkaAddress.parse(broker.url(topic)), Settings(**settings))
    source.open(position)
    return closing(source)


def drained(source):
    """The sources of the events, the reasons of the rejections, and the position."""
    sources, reasons = [], []

    def poll():
        delivery = source.poll(0.1)
        sources.extend(delivery.events.source.to_pylist())
        reasons.extend(rejection.reason for rejection in delivery.rejections)
        return delivery.caught_up and delivery.position

    return sources, reasons, wait_for(poll)


def test_references_are_followed_even_from_a_deleted_version(broker, registry):
    subjects = {name: f"{unique_name()} {name}" for name in ("Id", "User", "Item")}

    def references(*names):
        return [{"name": f"shop.{name}", "subject": subjects[name], "version": 1} for name in names]

    identity = record("shop.Id", value="string")
    registry.register(identity, subjects["Id"])
    for name in ("User", "Item"):
        registry.register(record(f"shop.{name}", id="shop.Id"), subjects[name], references=references("Id"))
    view = record("shop.View", user="shop.User", item="shop.Item")
    schema_id = registry.register(view, subject := unique_name(), references=references("User", "Item"))
    registry.client.delete(f"/subjects/{subject}/versions/1").raise_for_status()
    inline = record("shop.View", user=record("User", id=identity), item=record("Item", id="Id"))
    topic = broker.create_topic()
    produce(
        broker, topic, [writer(schema_id, inline)({"user": {"id": {"value": "u"}}, "item": {"id": {"value": "i"}}})]
    )
    fields = {"source": "user.id.value", "target": "item.id.value"}
    with opened(broker, topic, schema_registry=registry.url, fields=fields) as source:
        assert drained(source)[:2] == (["u"], [])


def test_the_registrys_own_answers_about_other_schemas(broker, registry):
    protobuf = registry.register('syntax = "proto3"; message E { int64 source = 1; }', schemaType="PROTOBUF")
    json_schema = registry.register({"$schema": "http://json-schema.org/draft-07/schema#"}, schemaType="JSON")
    topic = broker.create_topic()
    values = [header(protobuf) + b"\0\x08\x01", header(json_schema) + b"{}", header(2**31 - 1)]
    produce(broker, topic, [*values, {"source": "a", "target": "b"}])
    with opened(broker, topic, schema_registry=registry.url) as source:
        sources, reasons, _ = drained(source)
    assert sources == ["a"]
    for reason, expected in zip(reasons, ("is Protobuf", "is JSON Schema", "is unknown to the registry"), strict=True):
        assert expected in reason
    with pytest.raises(HopedError, match=r"answers 404 .* /apis/ccompat/v7"):
        Registry(Settings(schema_registry=registry.address)).schema(protobuf)


def test_a_registry_that_hangs_is_waited_for_and_each_record_comes_once(broker, registry, monkeypatch):
    topic, write = broker.create_topic(partitions=2), registry.writer(EDGE)
    for partition in range(2):
        produce(broker, topic, [write({"source": n, "target": 0}) for n in range(partition, 100, 2)], partition)
    with opened(broker, topic, schema_registry=registry.url) as source:
        with registry.frozen(), monkeypatch.context() as patch:
            patch.setattr(schemas, "PATIENCE", 0.1)
            for _ in range(3):
                with pytest.raises(UnavailableError, match="slow to answer"):
                    drained(source)
        sources, reasons, position = drained(source)
    assert (sorted(map(int, sources)), reasons) == (list(range(100)), [])
    assert position["offsets"] == {"0": 50, "1": 50}


def test_a_daemon_with_no_registry_says_so_and_loses_nothing(broker, registry, tmp_path):
    topic, write = broker.create_topic(), registry.writer(EDGE)
    values = [write({"source": n, "target": n + 1}) for n in range(1, 20)]
    produce(broker, topic, [b"\0junk, not Avro", {"source": 0, "target": 1}, values[0]])
    with Daemon(tmp_path, "--input", broker.url(topic), "--dim", 4, "--refresh-every", "300ms") as daemon:
        assert daemon.settle(1)["rejected"] == 1
        assert daemon.stop() == 0
        produce(broker, topic, values[1:])
        assert daemon.start(wait=False).ended() == 1
        assert daemon.log.count("--schema-registry") == 1 and "Traceback" not in daemon.log
        assert daemon.start("--schema-registry", registry.url).settle(20)["rejected"] == 1
        assert daemon.stop() == 0
        assert saved_weights(daemon).keys() == {(str(n), str(n + 1)) for n in range(20)}
