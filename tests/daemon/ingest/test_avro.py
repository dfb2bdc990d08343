"""Avro records from Apache's own library, through the decoder of a topic."""

import base64
import json
import logging
import random
import ssl
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from hoped.errors import HopedError, UnavailableError
from hoped.ingest import limits
from hoped.kafka import registry, schemas
from hoped.kafka.decoding import TopicDecoder
from hoped.kafka.held import Records
from hoped.model.events import ADD, DELETE, ERASE, RowFlag
from hoped.settings import Settings, load_settings
from tests.support.broker import free_port
from tests.support.needs import program
from tests.support.registry import header, record, writer
from tests.support.registry_front import Front

EDGE = record("Edge", source="string", target="long")
JSON = b'{"source": "j", "target": "k"}'
MOMENT = datetime(2024, 1, 31, 9, 30, 0, 250_000, UTC)
PASSWORD = "correct-horse"
LOGIN = {"schema_registry_username": "ann", "schema_registry_password": PASSWORD}


@pytest.fixture
def front():
    with Front() as running:
        yield running


class Topic:
    def __init__(self, front=None, **settings):
        self.decoder = TopicDecoder("edges", Settings(**{"schema_registry": front and front.url} | settings))
        self._end = 0

    def read(self, *values, keys=None):
        """The edges. `batch` and `rejections` have the rest. With no values, it tries the kept records again."""
        numbers = np.zeros((len(values), 5), np.int64)
        numbers[:, 1], self._end = np.arange(len(values)) + self._end, self._end + len(values)
        fresh = Records(keys or [None] * len(values), list(values), numbers) if values else None
        self.batch, self.rejections = self.decoder.decode(fresh)
        self.reasons = [rejection.reason for rejection in self.rejections]
        return list(zip(self.batch.source.to_pylist(), self.batch.target.to_pylist(), strict=True))


def edges(write, count=3):
    return [write({"source": "a", "target": number}) for number in range(count)]


def long(number):
    return writer(0, "long")(number)[5:]


def test_versions_unions_enums_and_json_share_a_topic(front):
    ops = {"type": "enum", "name": "Op", "symbols": ["ADD", "DELETE", "ERASE"]}
    later = record("Edge", weight=["null", "float"], target=["long", "string"], source="string", op=["null", ops])
    renamed = record("Edge", who="int", target="int")
    renamed["fields"][0]["aliases"] = ["source"]
    first, second, third = map(front.writer, (EDGE, later, renamed))
    either = front.writer([EDGE, record("Erase", op=ops, node="string")])
    topic = Topic(front)
    assert topic.read(
        first({"source": "é", "target": -(2**63)}),
        JSON,
        second({"source": "a", "target": "b", "weight": 2.5, "op": "ADD"}),
        second({"source": "a", "target": 7, "weight": None, "op": None}),
        second({"source": "a", "target": "b", "weight": None, "op": "DELETE"}),
        third({"who": 1, "target": 2}),
        either({"source": "c", "target": 3}),
        either({"op": "ERASE", "node": "c"}),
    ) == [("é", str(-(2**63))), ("j", "k"), ("a", "b"), ("a", "7"), ("a", "b"), ("1", "2"), ("c", "3"), ("c", "c")]
    assert topic.batch.weight.tolist() == [1, 1, 2.5, 1, 1, 1, 1, 1]
    assert topic.batch.op.tolist() == [ADD] * 4 + [DELETE, ADD, ADD, ERASE]
    assert topic.rejections == []
    topic.read(*edges(first))
    assert len(front.requests) == 4


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, 1706693400_250),
        ({"type": "long", "logicalType": "timestamp-micros"}, 1706693400_250_000),
        ({"type": "long", "logicalType": "timestamp-nanos"}, 1706693400_250_000_000),
        ({"type": "long", "logicalType": "local-timestamp-millis"}, 1706693400_250),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 1706693400_250_000),
        ({"type": "long", "connect.name": "io.debezium.time.NanoTimestamp"}, 1706693400_250_000_000),
    ],
)
def test_a_timestamp_has_its_own_unit(front, kind, value):
    schema_id = front.register(record("E", source="int", target="int", time=["null", kind]))
    write = writer(schema_id, record("E", source="int", target="int", time=["null", "long"]))
    topic = Topic(front, fields={"time_unit": "ms"})
    topic.read(write({"source": 1, "target": 2, "time": value}), write({"source": 1, "target": 2, "time": None}))
    assert topic.batch.time.tolist() == pytest.approx([MOMENT.timestamp(), np.nan], abs=1e-5, nan_ok=True)


def test_decimals_uuids_dates_and_bytes_under_nested_names(front):
    whole = {"type": "fixed", "name": "Big", "size": 16, "logicalType": "decimal", "precision": 38}
    schema = record(
        "shop.Order",
        unread=whole,
        by=record("User", id="Big", token={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}),
        of={"type": "map", "values": {"type": "string", "logicalType": "uuid"}},
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        date={"type": "int", "logicalType": "date"},
        raw="bytes",
    )
    one, big = UUID(int=2**127 + 5), Decimal(10**30 + 1)
    order = {"unread": big, "by": {"id": big, "token": one.bytes}, "of": {"item": str(one)}, "raw": b"\xff\0"}
    value = front.writer(schema)(order | {"price": Decimal("-12.34"), "date": date(2024, 1, 31)})
    topic = Topic(front, fields={"source": "by.id", "target": "of.item", "weight": "price", "time": "date"})
    assert topic.read(value) == [(str(big), str(one))]
    assert (topic.batch.weight[0], topic.batch.time[0]) == (-12.34, datetime(2024, 1, 31, tzinfo=UTC).timestamp())
    assert Topic(front, fields={"source": "by.token", "target": "raw"}).read(value) == [(str(one), "/wA=")]


def test_a_fault_costs_only_its_own_event_and_is_shown_as_json(front):
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    written, declared = (
        {"type": "array", "items": record("E", source=text, target=["null", "int"], time=time, unread=time)}
        for text, time in (("bytes", "long"), ("string", stamp))
    )
    good = {"source": b"a", "target": 1, "time": 5, "unread": 2**63 - 1}
    events = [good, good | {"target": None}, good | {"time": 2**63 - 1}, good | {"source": b"\xff"}, good]
    topic = Topic(front, types="user,item")
    assert topic.read(writer(front.register(declared), written)(events)) == [("user:a", "item:1")] * 2
    assert [rejection.position["index"] for rejection in topic.rejections] == [1, 2, 3]
    assert topic.reasons[0] == "target is missing or null"
    assert topic.reasons[1].startswith("time is out of range, which")
    assert str(2**63 - 1) in topic.rejections[1].record
    assert topic.reasons[2] == "source is not valid UTF-8"
    assert '"target": null' in topic.rejections[0].record


def test_wrong_names_get_the_advice_that_json_gets(front):
    topic = Topic(front)
    topic.read(front.writer(record("V", user="int", item="int"))({"user": 1, "item": 2}))
    assert "the event has 'user', 'item'" in topic.reasons[0]
    assert json.loads(topic.rejections[0].record) == {"user": 1, "item": 2}


def doubling(depth):
    """A record of no bytes that holds 2^depth others."""
    return record(f"D{depth}", a=doubling(depth - 1), b=f"D{depth - 1}") if depth else record("D0", a="null")


@pytest.mark.parametrize(
    ("schema", "body", "reason"),
    [
        (EDGE, b"", "ends too early"),
        (EDGE, b"\x02a", "ends too early"),
        (EDGE, b"\x02a\x02xyz", "3 of its bytes are left over"),
        (EDGE, long(2**62) + b"abc", "ends too early"),
        (EDGE, long(-5) + b"abc", "does not fit"),
        (EDGE, b"\xff" * 1_000_000, "does not fit"),
        (EDGE, b"\0" * limits.RECORD_BYTES, "over the limit"),
        (["null", EDGE], b"\x08", "no such choice"),
        ({"type": "array", "items": EDGE}, long(2**62) + b"\x02a\x02", "ends too early"),
        ({"type": "array", "items": "int"}, long(500_001) + b"\0" * 500_002, "over the limit of 500000 events"),
        ({"type": "array", "items": "null"}, long(9_000_000) + b"\0", "does not fit"),
        ({"type": "array", "items": doubling(60)}, long(9_000_000) + b"\0", "does not fit"),
        ({"type": "map", "values": "null"}, long(2**62), "ends too early"),
        (record("Link", next=["null", "Link"]), b"\x02" * 1_000_000, "nested too deeply"),
        (record("Loop", next="Loop"), b"", "nested too deeply"),
        ('"string"', b"\x02a", "not 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_record_is_rejected_alone(front, schema, body, reason):
    topic, good = Topic(front), edges(front.writer(EDGE), 2)
    assert topic.read(good[0], header(front.register(schema)) + body, good[1]) == [("a", "0"), ("a", "1")]
    [rejection] = topic.rejections
    assert reason in rejection.reason
    assert rejection.position["offset"] == 1
    assert rejection.record.isprintable() and len(rejection.record) <= limits.REJECTED_TEXT_BYTES


@pytest.mark.parametrize("envelope", ["none", "debezium"])
def test_each_damaged_record_is_an_event_or_a_rejection(front, envelope):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day, tags = {"type": "int", "logicalType": "date"}, {"type": "map", "values": {"type": "array", "items": "double"}}
    write = front.writer(record("E", source=["long", "string"], target="bytes", weight=price, time=day, tags=tags))
    whole = write(
        {"source": "a", "target": b"b", "weight": Decimal("1.50"), "time": MOMENT.date(), "tags": {"x": [1.0]}}
    )
    rng, values = random.Random(0), []
    for _ in range(2000):
        cut = rng.randrange(5, len(whole))
        values.append(whole[:cut] + rng.randbytes(rng.randrange(3)) + whole[cut + rng.randrange(3) :])
    topic = Topic(front, fields={"envelope": envelope})
    assert len(topic.read(*values)) + len(topic.rejections) == len(values)
    topic.read(*[whole] * len(values), keys=values)
    assert all(reason.startswith("the key is unreadable") for reason in topic.reasons)


def test_a_row_has_one_key_in_json_and_in_each_version_of_its_schema(front):
    number = {"type": "bytes", "logicalType": "decimal", "precision": 9}
    keys = [front.writer(record(name, source=number, target="string")) for name in ("Key", "Later")]
    keys = [write({"source": Decimal(300), "target": "b"}) for write in keys]
    keys.append(json.dumps({"target": "b", "source": base64.b64encode((300).to_bytes(2)).decode()}).encode())
    topic = Topic(front, fields={"envelope": "debezium"})
    assert topic.read(None, None, None, keys=keys)[:2] == [("300", "b")] * 2
    assert len({bytes(row[0]) for row in topic.batch.row.tolist()}) == 1
    assert topic.batch.op.tolist() == [DELETE] * 3


def test_a_columns_default_in_a_delete_is_not_believed(front):
    row = record("Value", id="int", source="int", target="int")
    row["fields"][1]["default"] = 7
    write = front.writer(record("Envelope", before=["null", row], after=["null", "Value"], op="string"))
    deletes = [write({"op": "d", "after": None, "before": {"id": 1, "source": end, "target": 2}}) for end in (7, 8)]
    topic = Topic(front, fields={"envelope": "debezium"})
    topic.read(*deletes, keys=[front.writer(record("Key", id="int"))({"id": 1})] * 2)
    assert [bool(flags & RowFlag.NO_ENDS) for flags in topic.batch.row["flags"]] == [True, False]


def test_flattened_rows_need_no_envelope_and_other_keys_are_not_read(front):
    write = front.writer(record("Value", source="int", target="int", __deleted=["null", "string"]))
    topic = Topic(front)
    topic.read(*(write({"source": 1, "target": 2, "__deleted": flag}) for flag in ("false", "true")))
    assert topic.batch.op.tolist() == [ADD, DELETE]
    assert len(topic.read(*edges(front.writer(EDGE)), keys=[header(99) + bytes([n]) for n in range(3)])) == 3
    assert len(front.requests) == 2


UNREADABLE = {
    "no schema registry is set; give its URL with --schema-registry": None,
    "is unknown to the registry at http://127.0.0.1": {},
    "is Protobuf": {"schema": "message E {}", "schemaType": "PROTOBUF"},
    "is JSON Schema": {"schema": "{}", "schemaType": "JSON"},
    "is no valid Avro: 'Other is not defined'": {"schema": json.dumps(record("E", a="Other"))},
    "is no valid Avro": {"schema": "[" * 100_000},
    "is over the limit": {"schema": " " * registry.MOST_BYTES},
    "version 2 of 'a/b', which is gone": {"schema": '"X"', "references": [{"subject": "a/b", "version": 2}]},
}


@pytest.mark.parametrize("reason", UNREADABLE)
def test_a_schema_that_is_not_to_be_had_stops_the_reading_but_junk_does_not(front, reason, caplog):
    front.answers["/schemas/ids/7"] = answer = UNREADABLE[reason]
    url, values = None if answer is None else front, edges(writer(7, EDGE))

    trickle = Topic(url)
    assert trickle.read(JSON, values[0]) == [("j", "k")]
    assert (trickle.read(), trickle.read(values[1]), trickle.rejections) == ([], [], [])
    assert trickle.decoder.offsets == {"0": 1}
    [warning] = caplog.messages
    assert reason in warning
    with pytest.raises(HopedError, match="HOPED_REJECT_SCHEMA_IDS=7") as stop:
        trickle.read(values[2])
    assert reason in str(stop.value) and not isinstance(stop.value, UnavailableError)
    assert trickle.decoder.offsets == {"0": 1}

    junk = Topic(url)
    junk.read(values[0])
    assert junk.read(JSON, values[0], values[0], b"\0", b"\0" * 9, JSON) == [("j", "k")] * 2
    assert [rejection.position["offset"] for rejection in junk.rejections] == [0, 2, 3, 4, 5]
    assert reason in junk.reasons[0] and junk.decoder.offsets == {}

    told = Topic(url, reject_schema_ids="7")
    assert (told.read(*values), len(told.rejections), told.decoder.offsets) == ([], 3, {})


def test_tombstones_with_avro_keys_are_not_lost_for_want_of_a_registry():
    with pytest.raises(HopedError, match="--schema-registry"):
        Topic(fields={"envelope": "debezium"}).read(None, None, None, keys=edges(writer(7, EDGE)))


def test_an_id_that_the_registry_learns_later_is_read(front, monkeypatch):
    monkeypatch.setattr(schemas, "ASK_AGAIN_AFTER", -1)
    topic = Topic(front)
    assert topic.read(*edges(writer(1, EDGE), 1)) == []
    front.register(EDGE)
    assert topic.read() == [("a", "0")]


def test_the_cache_is_bounded_and_a_batch_may_exceed_it(front, monkeypatch):
    monkeypatch.setattr(schemas, "MOST_SCHEMAS", 2)
    topic, values = Topic(front), [edges(front.writer(EDGE))[0] for _ in range(5)]
    assert len(topic.read(*values)) == len(front.requests) == 5
    assert len(topic.read(*values)) == 5
    assert len(front.requests) == 8


OUTAGES = [(500, '{"error_code": 50001}'), (503, "<html>"), (429, ""), (408, ""), (200, "<html>"), (200, '{"sch')]
MISFITS = [(401, PASSWORD), (403, '{"error_code": 40301}'), (404, '{"error_code": 404}'), (404, "<html>"), (307, "")]


@pytest.mark.parametrize(("status", "body"), OUTAGES + MISFITS)
def test_no_fault_of_the_registry_costs_a_record(front, status, body):
    with Front() as elsewhere:
        front.fault = fault = status, body, {"Location": f"{elsewhere.url}/schemas/ids/1"}
        topic = Topic(front, **LOGIN)
        with pytest.raises(HopedError, match=f"{front.url} answers {status}") as first:
            topic.read(JSON, *edges(front.writer(EDGE)))
        assert isinstance(first.value, UnavailableError) == ((status, body) in OUTAGES)
        assert PASSWORD not in str(first.value) and topic.decoder.offsets == {"0": 0}
        front.fault = None
        assert (len(topic.read()), topic.rejections) == (4, [])
        front.fault = fault
        with pytest.raises(UnavailableError):
            topic.read(*edges(front.writer(EDGE)))
        assert elsewhere.requests == []


def test_a_refused_connection_is_an_outage_that_json_does_not_wait_for():
    topic = Topic(schema_registry=f"http://127.0.0.1:{free_port()}")
    assert topic.read(JSON) == [("j", "k")]
    with pytest.raises(UnavailableError, match="cannot reach the schema registry"):
        topic.read(*edges(writer(1, EDGE)))


def test_tls_a_client_certificate_and_a_renewed_password(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    for name in ("server", "client"):
        command = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run([program("openssl", "install OpenSSL"), *command.split()], cwd=tmp_path, check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "client.crt")
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ca": "server.crt", "cert": "client.crt", "key": "client.key", "password": "password"}
    files = {f"schema_registry_{name}_file": tmp_path / file for name, file in files.items()}
    with Front(tls) as front:
        with pytest.raises(HopedError, match=r"^cannot read schema_registry_password_file"):
            Topic(front, schema_registry_username="ann", **files)
        with pytest.raises(HopedError, match="check schema_registry_ca_file"):
            Topic(front, **LOGIN).read(*edges(front.writer(EDGE)))
        with pytest.raises(UnavailableError):
            Topic(front, schema_registry_ca_file=tmp_path / "server.crt").read(*edges(front.writer(EDGE)))
        (tmp_path / "password").write_text("old\n")
        topic = Topic(front, schema_registry_username="ann", **files)
        assert len(topic.read(*edges(front.writer(EDGE)))) == 3
        (tmp_path / "password").write_text(PASSWORD)
        assert len(topic.read(*edges(front.writer(EDGE)))) == 3
    logins = [base64.b64decode(login.removeprefix("Basic ")).decode() for _, login in front.requests]
    assert logins == ["ann:old", f"ann:{PASSWORD}"]
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"": f"https://ann:{PASSWORD}@registry"}, "keep the login out of the URL"),
        ({"": f"https://ann:{PASSWORD}/#@registry"}, "keep the login out of the URL"),
        ({"": f"https://registry?key={PASSWORD}"}, "no query"),
        ({"": "registry:8081"}, "like http://registry:8081"),
        ({"": "http://a:8081,http://b:8081"}, "one URL"),
        ({"": "file:///schemas"}, "one URL"),
        ({"_username": "ann"}, "needs schema_registry"),
        ({"": "http://registry", "_password": PASSWORD}, "a login needs schema_registry_username"),
        ({"": "http://registry", "_ca_file": "ca.pem"}, "https://"),
        ({"": "https://registry", "_key_file": "key.pem"}, "needs schema_registry_cert_file"),
        ({"": "https://registry", "_password": PASSWORD, "_password_file": "file"}, "not both"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_their_secrets(settings, reason, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"HOPED_SCHEMA_REGISTRY{name.upper()}", value)
    with pytest.raises(HopedError, match=reason) as refusal:
        load_settings()
    assert PASSWORD not in str(refusal.value)


def test_the_registry_client_loads_no_numba():
    subprocess.run(
        [sys.executable, "-c", "import sys, hoped.kafka.registry; assert 'numba' not in sys.modules"], check=True
    )


def test_a_registry_that_has_answered_one_input_is_waited_for_by_another(front):
    records = edges(front.writer(EDGE))
    assert Topic(front).read(*records)
    front.fault = 401, "", {}
    with pytest.raises(UnavailableError):
        Topic(front).read(*records)


def test_an_id_that_was_unknown_a_moment_ago_is_asked_for_again_before_its_records_stop_the_input(front):
    topic, (first, *others) = Topic(front), edges(writer(1, EDGE), 6)
    assert topic.read(first) == []
    front.register(EDGE)
    assert len(topic.read(*others)) == 6
