"""The forms that Debezium's records take. tests/kafka/test_debezium.py has them from a real connector."""

import base64
import json

import pytest

from hoped.ingest.decode import Decoder
from hoped.model.events import ADD, DELETE, ERASE, RowFlag
from hoped.settings import Settings
from tests.support.changes import change, decoded

DECIMAL = "org.apache.kafka.connect.data.Decimal"


def packed(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def with_schema(payload, **columns):
    fields = [{"field": name} | column for name, column in columns.items()]
    if "op" in payload:
        fields = [{"field": "after", "fields": fields}, {"field": "op"}]
    return {"schema": {"fields": fields}, "payload": payload}


def decimal(scale):
    return {"name": DECIMAL, "parameters": {"scale": str(scale)}}


@pytest.mark.parametrize("flattened", [False, True])
@pytest.mark.parametrize("schema_first", [False, True])
@pytest.mark.parametrize(
    ("kind", "time"),
    [
        ("io.debezium.time.Date", 19675),
        ("io.debezium.time.Timestamp", 1699920000 * 10**3),
        ("io.debezium.time.MicroTimestamp", 1699920000 * 10**6),
        ("io.debezium.time.NanoTimestamp", 1699920000 * 10**9),
        ("io.debezium.time.ZonedTimestamp", "2023-11-14T00:00:00.000000Z"),
        ("org.apache.kafka.connect.data.Timestamp", 1699920000 * 10**3),
    ],
)
def test_the_schema_says_how_to_read_decimals_and_times(flattened, schema_first, kind, time):
    row = {"a": packed(10**37 + 1), "b": {"scale": 2, "value": packed(700)}, "w": packed(-250), "t": time}
    value = with_schema(row if flattened else change("c", after=row), a=decimal(0), w=decimal(2), t={"name": kind})
    batch, rejections = decoded([({"id": 1}, value if schema_first else dict(reversed(value.items())), 0)])
    assert rejections == []
    assert (batch.source[0].as_py(), batch.target[0].as_py()) == (str(10**37 + 1), "7")
    assert (batch.weight[0], batch.time[0]) == (-2.5, 1699920000)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"a": "not base64"}, "a is 'not base64', which does not fit its type"),
        ({"a": packed(15)}, "an id is text or an integer"),
        ({"a": packed(10**4200)}, "does not fit its type"),
        ({"b": {"scale": -(10**9), "value": "AQ=="}}, "does not fit its type"),
        ({"t": 2**63 - 1}, "does not fit its type"),
        ({"b": "__debezium_unavailable_value"}, "REPLICA IDENTITY to FULL"),
    ],
)
def test_an_unusable_row_is_rejected_and_its_key_deleted(row, reason):
    value = change("u", after={"a": packed(10), "b": 2} | row)
    value = with_schema(value, a=decimal(1), t={"name": "io.debezium.time.MicroTimestamp"})
    batch, [rejection] = decoded([({"id": 1}, value, 0)])
    assert reason in rejection.reason
    assert (batch.op.tolist(), batch.stand_ins) == ([DELETE], 1)


@pytest.mark.parametrize("envelope", ["none", "debezium"])
@pytest.mark.parametrize("key", [None, {"id": 1}])
@pytest.mark.parametrize("prefix", ["", "payload."])
def test_a_flattened_delete_is_a_delete(envelope, key, prefix):
    rows = [{"id": 1, "a": 5, "b": 6, "__deleted": deleted} for deleted in ("false", "true", True)]
    names = {"source": f"{prefix}a", "target": f"{prefix}b"} if envelope == "none" else {}
    records = [(key, with_schema(row) if prefix else row, 0) for row in rows]
    batch, rejections = decoded(records, envelope=envelope, **names)
    assert (batch.op.tolist(), batch.target.to_pylist(), rejections) == ([ADD, DELETE, DELETE], ["6"] * 3, [])
    assert len(set(batch.row["key"])) == 1


def test_a_key_is_the_same_with_and_without_its_schema():
    keys = {"a": 1, "id": 2}, with_schema({"id": 2, "a": 1}), {"a": 2, "id": 1}
    first, second, other = decoded([(key, None, 0) for key in keys])[0].row["key"]
    assert first == second != other


@pytest.mark.parametrize(("key", "counts"), [(b"Struct{id=7}", True), (7, True), (b"u-1", True), (b"follows", False)])
def test_a_bare_key_counts_if_it_comes_from_the_row(key, counts):
    batch, _ = decoded([(key, change("c", after={"id": 7, "uuid": "u-1", "a": 1, "b": 2}), 0)])
    assert bool(batch.row["flags"][0] & RowFlag.KEYED) == counts


def test_a_column_s_default_is_not_taken_for_an_old_end():
    value = with_schema(change("d", {"id": 1, "a": 5, "b": 9}), b={"default": 9})
    assert decoded([({"id": 1}, value, 0)])[0].row["flags"][0] & RowFlag.NO_ENDS


@pytest.mark.parametrize(
    ("event", "fields", "warns"),
    [
        ({"source": 1, "target": 2, "created_at": 5}, {}, True),
        ([{"source": 1, "target": 2, "time": 5}, {"source": 1, "target": 2, "created_at": 5}], {}, True),
        ({"source": 1, "target": 2, "created_at": 5}, {"time": "created"}, True),
        (change("c", after={"source": 1, "target": 2, "created_at": 5}), {"envelope": "debezium"}, True),
        ({"source": 1, "target": 2, "created_at": 5}, {"time": "created_at"}, False),
        ({"source": 1, "target": 2, "created_at": 5}, {"time": ""}, False),
        ({"source": 1, "target": 2, "weight": 5}, {}, False),
    ],
)
def test_under_a_window_an_unread_time_is_logged_once(event, fields, warns, caplog):
    decoder = Decoder(Settings(fields=fields, window=1))
    for value in ({"source": 1, "target": 2}, event, event):
        decoder.decode([json.dumps(value).encode()], lambda _: {}, 1e9, 0, [None])
    assert caplog.text.count("'created_at': if one is its time, set HOPED_FIELDS_TIME") == warns


def test_a_flattened_table_of_events_keeps_its_ops():
    rows = [{"op": op, "a": 1, "b": 2, "node": 1, "__deleted": "false"} for op in ("add", "delete", "erase")]
    batch, _ = decoded([({"id": number}, row, 0) for number, row in enumerate(rows)], envelope="none")
    assert (batch.op.tolist(), batch.row["flags"].any()) == ([ADD, DELETE, ERASE], False)
