"""Debezium's records, in its envelope or flattened, as changes of a table's rows."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_digest, xxh32_intdigest

from hoped.ingest import limits
from hoped.ingest.avro import Schemas, schema_of
from hoped.ingest.connect import FLATTENED, NO_SCHEMA, RowSchema, unwrapped, wrapped
from hoped.ingest.mapping import RawEvent, find
from hoped.ingest.values import shown
from hoped.model.events import NO_ID, RowFlag
from hoped.settings import Fields

_UNAVAILABLE = "__debezium_unavailable_value"
_STAMPS = ("ts_ns", 1), ("ts_us", 10**3), ("ts_ms", 10**6)
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class _Change(NamedTuple):
    op: object
    before: Any
    after: Any
    source: dict[str, Any]
    stamps: dict[str, Any]  # of when the connector sent it


class _Key(NamedTuple):
    digest: bytes
    schema: RowSchema
    value: Any


def is_change(item: object) -> bool:
    """Whether `item` looks like Debezium's envelope."""
    change = unwrapped(item).payload
    return isinstance(change, dict) and "op" in change and ("before" in change or "after" in change)


def is_flattened(item: object, fields: Fields) -> bool:
    """The rows of a table of events, which have an op of their own, are plain events until they are deleted."""
    row = unwrapped(item).payload
    if not (isinstance(row, dict) and FLATTENED in row):
        return False
    return _is_deleted(row) or find(item, fields.op) is None


def row_of(item: object, fields: Fields) -> object:
    """The object that `fields` names the keys of."""
    return _change(unwrapped(item).payload).after if fields.envelope == "debezium" else item


def other_keys(item: object, fields: Fields) -> list[str]:
    """The keys of an event that has neither of its ends."""
    row = row_of(item, fields)
    lacks_both = find(row, fields.source) is None and find(row, fields.target) is None
    return list(row) if isinstance(row, dict) and lacks_both else []


class ChangeReader:
    def __init__(self, fields: Fields) -> None:
        self._believes_keys, self._doubts_keys = fields.row_keys, not fields.is_set("row_keys")
        # With no envelope set, the names of a flattened row's columns start from the record's top.
        inside = "payload." if fields.envelope == "none" else ""
        *self._ends, self._weight, self._time = (
            name.removeprefix(inside) for name in (fields.source, fields.target, fields.weight, fields.time)
        )

    def events(self, item: object, raw_key: bytes | None, record_time: float, schemas: Schemas) -> list[RawEvent]:
        """The events in one value, or in None for a tombstone. Raises ValueError with the reason."""
        schema, payload = unwrapped(item)
        key = _key(raw_key, schemas) if raw_key and self._believes_keys else None
        sent = int(record_time * 1e9) if 0 < record_time < 9e9 else 0
        if payload is None:
            return [self._removal(key, self._ends_in(key), None, (0, sent, 0))] if key else []
        op, before, after, source, stamps = change = _change(payload)
        if op == "m":  # a message that is no change of a row
            return []
        is_unmarked_row = op is None and isinstance(after, dict) and (key or FLATTENED in after)
        if op not in ("c", "r", "u", "d", "t") and not is_unmarked_row:
            raise ValueError(f"no Debezium change: its op is {shown(op)}, not c, r, u, d or t")
        millis = _whole(source.get("ts_ms"))
        committed = datetime.fromtimestamp(millis / 1000, UTC) if 0 < millis < 1000 * limits.EPOCH_SECONDS else None
        table = xxh32_intdigest(ascii((source.get("db"), source.get("schema"), source.get("table"))).encode())
        place = table, _nanoseconds(stamps) or _nanoseconds(source) or sent, _whole(source.get("lsn")) or millis
        if op == "t":
            return [RawEvent(NO_ID, NO_ID, row=(b"", RowFlag.TRUNCATE | RowFlag.NO_ENDS, *place), op="delete")]
        if key and not _stands_for(key, after or before):
            key = None
        old = self._old_ends(schema, before, key)
        if op != "d":
            return self._write(change, schema, key, old, committed, place)
        if not (key or old):
            name = source.get("table")
            name = name if isinstance(name, str) and name.isidentifier() and len(name) < 200 else "…"
            raise ValueError(
                f"the delete has no row key and lacks the old {' and '.join(self._ends)}, so the table's replica "
                f"identity does not cover them; run ALTER TABLE {name} REPLICA IDENTITY FULL"
            )
        return [self._removal(key, old, committed, place)]

    def _write(
        self,
        change: _Change,
        schema: RowSchema,
        key: _Key | None,
        old: list[Any] | None,
        committed: datetime | None,
        place: tuple[int, int, int],
    ) -> list[RawEvent]:
        """A row was made, read or updated."""
        row, flags = change.after, RowFlag.MAY_BE_NEW if change.op in ("c", None) else 0
        if change.op in ("u", None) and not old:
            flags |= RowFlag.OLD_ENDS_UNKNOWN
        if change.op != "u" and key and self._doubts_keys and self._is_one_end(key, row):
            flags |= RowFlag.KEY_IN_DOUBT
        if change.op == "r" and change.source.get("snapshot") in ("last", "last_in_data_collection"):
            flags |= RowFlag.ENDS_SNAPSHOT
        try:
            *new, weight, time = [
                schema.read(name, find(row, name)) for name in (*self._ends, self._weight, self._time)
            ]
            if _UNAVAILABLE in new:
                raise ValueError("the update leaves out a long id; set the table's REPLICA IDENTITY to FULL")
        except ValueError as error:
            # The row's old edge must still go, so the fault travels with the event.
            return [RawEvent(op=error, row=_row(key, old or [], flags, place))]
        weight, time = 1.0 if weight is None else weight, committed if time is None else time
        add = RawEvent(new[0], new[1], weight, time, row=_row(key, new, flags, place))
        return [self._removal(key, old, committed, place), add] if old and old != new else [add]

    def _removal(self, key: _Key | None, ends: list[Any] | None, time: object, place: tuple[int, int, int]) -> RawEvent:
        source, target = ends or (NO_ID, NO_ID)
        row = _row(key, ends or [], 0 if ends else RowFlag.NO_ENDS, place)
        return RawEvent(source, target, time=time, op="delete", row=row)

    def _old_ends(self, schema: RowSchema, before: object, key: _Key | None) -> list[Any] | None:
        """In place of an old value that it lacks, Debezium puts null, "", 0 or the column's default."""
        if ends := self._ends_in(key):
            return ends
        raw = [find(before, name) for name in self._ends]
        with suppress(ValueError):
            ends = [schema.read(name, value) for name, value in zip(self._ends, raw, strict=True)]
            if None in ends or "" in ends or ends == [0, 0]:
                return None
            # A table with no key sends whole rows or none, so its zeros are real.
            doubted = key and any(
                (end == 0 or value == schema.defaults.get(name)) and find(key.value, name) is None
                for name, value, end in zip(self._ends, raw, ends, strict=True)
            )
            return None if doubted else ends
        return None

    def _ends_in(self, key: _Key | None) -> list[Any] | None:
        with suppress(ValueError):
            if key and None not in (ends := [key.schema.read(name, find(key.value, name)) for name in self._ends]):
                return ends
        return None

    def _is_one_end(self, key: _Key, row: object) -> bool:
        if isinstance(key.value, dict):
            return len(key.value) == 1 and next(iter(key.value)) in self._ends
        ends = [(name, end) for name in self._ends if type(end := find(row, name)) in (int, str)]
        return any(str(key.value) in (str(end), f"Struct{{{name}={end}}}") for name, end in ends)


def _is_deleted(row: dict[str, Any]) -> bool:
    return row.get(FLATTENED) in ("true", True)


def _change(payload: Any) -> _Change:
    if not isinstance(payload, dict):
        return _Change(None, None, None, {}, {})
    source = payload.get("source")
    if "op" in payload and ("before" in payload or "after" in payload or isinstance(source, dict)):
        source = source if isinstance(source, dict) else {}
        return _Change(payload["op"], payload.get("before"), payload.get("after"), source, payload)
    # ExtractNewRecordState adds some of the envelope's fields to the row, as __op or __source_ts_ms.
    added = {name[2:]: value for name, value in payload.items() if name.startswith("__")}
    source = {name: added.get(f"source_{name}", added.get(name)) for name in ("db", "schema", "table", "lsn")}
    source["ts_ms"] = added.get("source_ts_ms")
    op = "d" if _is_deleted(payload) else added.get("op")
    return _Change(op, payload if op == "d" else None, payload, source, added)


def _key(raw: bytes, schemas: Schemas) -> _Key:
    """Its digest is the same in Avro and in JSON, with and without a schema, so a table may change its converter."""
    try:
        if avro := schema_of(raw, schemas):
            value, written = avro.read_key(raw)
            return _Key(xxh3_128_digest(_sorted_json(written)), NO_SCHEMA, value)
    except ValueError as error:
        raise ValueError(f"the key is unreadable: {error}") from None
    try:
        schema, value = wrapped(raw) or unwrapped(msgspec.json.decode(raw))
        return _Key(xxh3_128_digest(_sorted_json(value)), schema, value)
    except ValueError, RecursionError:
        return _Key(xxh3_128_digest(raw), NO_SCHEMA, raw.decode(errors="replace"))


def _stands_for(key: _Key, row: object) -> bool:
    """Debezium's key is a structure. A bare one counts only if it was taken from the row."""
    if isinstance(key.value, dict) or (text := str(key.value)).startswith("Struct{"):
        return True
    return isinstance(row, dict) and any(type(value) in (int, str) and str(value) == text for value in row.values())


def _row(key: _Key | None, ends: list[Any], flags: int, place: tuple[int, int, int]) -> tuple[Any, ...]:
    """An entry of `model.events.TABLE_ROW`."""
    if key:
        return key.digest, flags | RowFlag.KEYED, *place
    texts = [str(end) if type(end) in (int, str) else "" for end in ends]
    return xxh3_128_digest(ascii(texts).encode()), flags | RowFlag.NAMED_BY_ENDS, *place


def _whole(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**63 else 0


def _nanoseconds(stamps: dict[str, Any]) -> int:
    for name, scale in _STAMPS:
        if stamp := _whole(_whole(stamps.get(name)) * scale):
            return stamp
    return 0
