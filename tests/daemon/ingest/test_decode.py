import json
import math
import random

import msgspec
import numpy as np
import pytest

from hoped.errors import HopedError
from hoped.ingest import limits
from hoped.ingest.decode import Decoder
from hoped.ingest.encode import encode_events
from hoped.model.events import ADD, DELETE, ERASE
from hoped.settings import Fields, Settings
from tests.support.events import listed

GOOD = b'{"source": "ann", "target": "bo"}'
GOOD_EVENT = ("ann", "bo", ADD, 1, None)


def decode(*values, needs_time=False, record_time=math.nan, **fields):
    values = [json.dumps(value).encode() if isinstance(value, dict | list) else value for value in values]
    decoder = Decoder(Settings(fields=fields, window=1 if needs_time else None))
    batch, rejections = decoder.decode(values, lambda i: {"offset": i}, record_time)
    msgspec.json.encode(rejections)  # every rejection can be published
    return listed(batch), rejections


def test_the_documented_events():
    events, rejections = decode(
        GOOD,
        {"source": 17, "target": 2**64 - 1, "weight": 2.5, "time": 1700000000, "other": [1, {"a": None}]},
        [{"op": "delete", "source": "007", "target": "Zoë", "weight": None}, {"op": "ERASE", "node": 17}],
        [],
        b"\xef\xbb\xbf" + GOOD,
    )
    assert rejections == []
    assert events == [
        GOOD_EVENT,
        ("17", "18446744073709551615", ADD, 2.5, 1700000000),
        ("007", "Zoë", DELETE, 1, None),
        ("17", "17", ERASE, 1, None),
        GOOD_EVENT,
    ]
    assert decode() == ([], [])


@pytest.mark.parametrize(
    ("time", "unit"),
    [
        ("2023-11-14T22:13:20Z", "s"),
        ("2023-11-14 22:13:20", "ms"),
        ("2023-11-14 22:13:20 UTC", "s"),
        ("2023-11-15T03:43:20.000000000+0530", "s"),
        ("1700000000", "s"),
        (1700000000_000, "ms"),
        (1700000000_000_000_000, "ns"),
    ],
)
def test_forms_of_time(time, unit):
    assert decode({"source": 1, "target": 2, "time": time}, time_unit=unit)[0][0][4] == 1700000000


def edge(extra):
    return b'{"source": "x", "target": "y", ' + extra + b"}"


BAD_EVENTS = [
    (b'{"source": "x"}', "target is missing"),
    (b'{"source": null, "target": "y"}', "source is missing or null"),
    (b'{"source": "", "target": "y"}', "source is empty"),
    (b'{"source": 1.5, "target": "y"}', "text or an integer"),
    (b'{"source": true, "target": "y"}', "text or an integer"),
    (b'{"source": [[1]], "target": "y"}', "text or an integer"),
    (b'{"source": "\xff", "target": "y"}', "UTF-8"),
    (b'{"source": "\\ud800", "target": "y"}', "UTF-8"),
    (b'{"source": "' + "é".encode() * 2049 + b'", "target": "y"}', "limit of 4096"),
    (b'{"op": "erase", "source": "x"}', "node is missing"),
    (edge(b'"op": "upsert"'), "not add, delete or erase"),
    (edge(b'"op": ["\xff"]'), "not add, delete or erase"),
    (edge(b'"weight": NaN'), "finite"),
    (edge(b'"weight": "nan"'), "finite"),
    (edge(b'"weight": 1e999'), "finite"),
    (edge(b'"weight": -1e16'), "1e+15"),
    (edge(b'"weight": 1' + b"0" * 400), "finite"),
    (edge(b'"weight": null'), "null"),
    (edge(b'"weight": true'), "no number"),
    (edge(b'"weight": "heavy"'), "no number"),
    (edge(b'"time": 1700000000000'), "TIME_UNIT=ms"),
    (edge(b'"time": 1700000000000000'), "TIME_UNIT=us"),
    (edge(b'"time": NaN'), "out of range"),
    (edge(b'"time": 1e300'), "out of range"),
    (edge(b'"time": "01/02/2024"'), "ISO 8601"),
    (b"7", "JSON object"),
    (b"null", "JSON object"),
    (b'{"op": "c", "after": {}, "source": {}}', "ENVELOPE=debezium"),
]
BAD_RECORDS = [
    (None, "null"),
    (b"", "empty"),
    (GOOD[:-1], "not valid JSON"),
    (GOOD + GOOD, "not valid JSON"),
    (b"\xff\xfe", "UTF-8"),
    (b"\0\0\0\0\x07abc", "schema registry"),
    (b"[" * 100_000, "nested"),
    (edge(b'"x": ' + b"[" * 700_000 + b"]" * 700_000), "nested"),
    (edge(b'"weight": 1' + b"0" * 5000), "digits"),
    (GOOD + b" " * limits.RECORD_BYTES, "limit"),
    (b"[" + b"{}," * limits.EVENTS_IN_RECORD + b"{}]", "limit"),
]


@pytest.mark.parametrize(("bad", "reason"), BAD_EVENTS + BAD_RECORDS, ids=lambda value: repr(value)[:40])
def test_a_bad_record_is_rejected_alone(bad, reason):
    events, [rejection] = decode(GOOD, bad, GOOD)
    assert events == [GOOD_EVENT] * 2
    assert rejection.position == {"offset": 1}
    assert reason in rejection.reason
    assert len(rejection.record) <= limits.REJECTED_TEXT_BYTES
    assert decode(bad)[1][0].reason == rejection.reason


@pytest.mark.parametrize(("bad", "reason"), BAD_EVENTS, ids=lambda value: repr(value)[:40])
def test_a_bad_event_in_an_array_is_rejected_alone(bad, reason):
    events, [rejection] = decode(GOOD, b"[%b, %b, %b]" % (GOOD, bad, GOOD))
    assert events == [GOOD_EVENT] * 3
    assert rejection.position == {"offset": 1, "index": 1}
    assert reason in rejection.reason
    assert "ann" not in rejection.record


def test_two_halves_do_not_join():
    events, rejections = decode(b'{"source": "ann"', b'"target": "bo"}')
    assert (events, len(rejections)) == ([], 2)


def test_one_record_makes_a_bounded_number_of_rejections():
    events, rejections = decode(b"[" + b"{}," * 5000 + GOOD + b"]")
    assert events == [GOOD_EVENT]
    assert len(rejections) == limits.REJECTIONS_OF_RECORD + 1
    assert rejections[-1].reason.startswith("4000 more")


def test_each_event_gets_its_records_time_and_partition():
    values = [GOOD, b"[%b, 1, %b]" % (GOOD, GOOD), None, b"{}", GOOD]
    batch, _ = Decoder(Settings()).decode(values, lambda i: {}, [1.0, 2.0, 3.0, 4.0, 5.0], np.arange(5))
    assert batch.record_time.tolist() == [1, 2, 2, 5]
    assert batch.partition.tolist() == [0, 1, 1, 4]


def test_a_window_needs_one_of_the_two_times():
    events, [rejection] = decode(GOOD, edge(b'"time": 5'), edge(b'"op": "delete"'), needs_time=True)
    assert len(events) == 2
    assert "--window" in rejection.reason
    assert decode(GOOD, needs_time=True, record_time=5.0) == ([GOOD_EVENT], [])


def test_field_names_are_mapped():
    assert decode({"from": 1, "to": 2, "weight": "x"}, source="from", target="to", weight="")[0] == [
        ("1", "2", ADD, 1, None)
    ]
    events, [rejection] = decode(
        {"user": {"id": 1}, "post": {"by": {"id": 2}}, "meta": {"w": 3}},
        {"user.id": 4, "post": {"by": {"id": 5}}, "meta": None},
        {"user": 7, "post": {"by": {"id": 5}}},
        source="user.id",
        target="post.by.id",
        weight="meta.w",
    )
    assert events == [("1", "2", ADD, 3, None), ("4", "5", ADD, 1, None)]
    assert rejection.reason == "user.id is missing or null"
    assert decode({"op": "erase", "id": 1}, source="id", node="id")[0] == [("1", "1", ERASE, 1, None)]


def change(op, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"table": "follows", "ts_ms": 9500}, "ts_ms": 1}


def test_debezium_changes():
    row, moved = {"a": 1, "b": 2, "weight": None}, {"a": 1, "b": 3, "weight": "2.50", "time": 7_000_000}
    events, rejections = decode(
        change("r", after=row),
        {"schema": {"type": "struct"}, "payload": change("u", row, moved)},
        change("u", None, moved),
        change("d", moved),
        None,
        {"schema": None, "payload": None},
        envelope="debezium",
        source="a",
        target="b",
        time_unit="us",
    )
    assert rejections == []
    assert events == [
        ("1", "2", ADD, 1, 9.5),
        ("1", "2", DELETE, 1, 9.5),
        ("1", "3", ADD, 2.5, 7),
        ("1", "3", ADD, 2.5, 7),
        ("1", "3", DELETE, 1, 9.5),
    ]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        *(
            (change("d", before), "ALTER TABLE follows REPLICA IDENTITY FULL")
            for before in (None, {"id": 4}, {"source": "", "target": ""}, {"source": 0, "target": 0})
        ),
        (change("c", after={"source": 1}), "target is missing"),
        (GOOD, "no Debezium change"),
    ],
)
def test_unusable_debezium_changes(value, reason):
    events, [rejection] = decode(value, envelope="debezium")
    assert events == []
    assert reason in rejection.reason
    assert rejection.position == {"offset": 0}


def random_event(rng):
    ends = {"source": rng.choice([rng.randrange(9), "é\n", '"']), "target": str(rng.randrange(9))}
    extras = [{}, {"weight": rng.uniform(-9, 9)}, {"time": rng.uniform(0, 2e9)}, {"time": "2024-01-31"}]
    return rng.choice([ends, ends | {"op": "delete"}, {"op": "erase", "node": 3}]) | rng.choice(extras)


def damaged(rng, value):
    junk = [b"", b"null", b"[", b"]", b"{", b"}", b",", b'"', b"\\", b"\xff", b"NaN", b"1e999", b"-", b"true", b"0"]
    start = rng.randrange(len(value))
    return value[:start] + rng.choice([*junk, rng.randbytes(2)]) + value[start + rng.randrange(6) :]


@pytest.mark.parametrize("envelope", ["none", "debezium"])
@pytest.mark.parametrize("seed", range(8))
def test_fuzzed_records_decode_alike_together_alone_and_on_either_path(seed, envelope):
    rng = random.Random(seed)
    values = []
    for _ in range(300):
        items = [random_event(rng) for _ in range(rng.randint(1, 3))]
        if envelope == "debezium":
            items = [change(rng.choice("cud"), random_event(rng), item) for item in items]
        value = json.dumps(items if len(items) > 1 else items[0]).encode()
        values.append(damaged(rng, value) if rng.random() < 0.6 else value)
    events, rejections = decode(*values, envelope=envelope)
    alone = [decode(value, envelope=envelope) for value in values]
    assert events == [event for found, _ in alone for event in found]
    assert [r.reason for r in rejections] == [r.reason for _, found in alone for r in found]
    assert all(source and target and abs(weight) <= limits.WEIGHT for source, target, _, weight, _ in events)
    if envelope == "none":
        assert all(found or rejected for found, rejected in alone)
        # A nested name that no record has sends every record the general way.
        nodeless = decode(*values, node="absent")[0]
        assert decode(*values, node="absent.too")[0] == nodeless


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"time_unit": "ms", "source": "target", "target": "source", "weight": "amount"},
        {"time_unit": "ns", "source": "by.user.id", "target": "by.repo", "time": "at", "op": "do", "node": "who"},
    ],
)
def test_encoding_is_the_inverse(fields):
    rng = random.Random(0)
    batch, _ = Decoder(Settings()).decode([json.dumps(random_event(rng)).encode() for _ in range(200)], dict)
    events, rejections = decode(*encode_events(batch, Fields(**fields)), **fields)
    assert events == [(*event[:4], event[4] and pytest.approx(event[4], rel=1e-15)) for event in listed(batch)]
    assert (len(batch), rejections) == (200, [])


def test_a_delete_is_never_encoded_as_an_add():
    batch, _ = Decoder(Settings()).decode([b'{"source": 1, "target": 2, "op": "delete"}'], dict)
    with pytest.raises(HopedError, match=r"fields\.op"):
        encode_events(batch, Fields(op=""))


def test_types_prefix_each_id_once_and_an_erase_needs_a_full_one():
    settings = Settings(inputs=[{"input": "a", "types": "user,item"}, {"input": "b", "types": "item,shop"}])
    ends = [(7, 7), ("user:7", "item:7"), ("user:7", 7), ("item:7", "user:7"), ("", 7), ("x" * limits.ID_BYTES, 7)]
    values = [{"source": source, "target": target} for source, target in ends]
    values += [{"op": "erase", "node": node} for node in ("user:7", "shop:a:b", 7, "user:", "urn:7")]
    decoder = Decoder(settings.for_input(settings.inputs[0]))
    batch, rejections = decoder.decode([json.dumps(value).encode() for value in values], lambda i: {"offset": i})
    assert [event[:2] for event in listed(batch)] == [
        ("user:7", "item:7"),
        ("user:7", "item:7"),
        ("user:user:7", "item:7"),
        ("user:item:7", "item:user:7"),
        ("user:7", "user:7"),
        ("shop:a:b", "shop:a:b"),
    ]
    assert [rejection.position["offset"] for rejection in rejections] == [4, 5, 8, 9, 10]
    assert rejections[-1].reason.endswith("as user:ID or item:ID or shop:ID")


def test_a_records_weight_is_scaled_before_its_limit_holds():
    value = b'{"source": 1, "target": 2, "weight": 30000000000000000000}'
    assert listed(Decoder(Settings(weight_scale=1e-18)).decode([value], dict)[0])[0][3] == pytest.approx(30)
