"""Finds an event's parts in a JSON object, by the user's field names or in Debezium's envelope."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from hoped.ingest import limits
from hoped.ingest.values import shown
from hoped.settings import Fields


class RawEvent(Struct, gc=False):
    """An event's parts as they came, not yet checked."""

    source: Any = None
    target: Any = None
    weight: Any = 1.0
    time: Any = None
    op: Any = None
    node: Any = None


def raw_events(item: object, fields: Fields) -> list[RawEvent]:
    """The events in one JSON value. Raises ValueError with the reason if it cannot hold any."""
    if fields.envelope == "debezium":
        return _changes(item, fields)
    if not isinstance(item, dict):
        raise ValueError(f"an event is a JSON object, not {'null' if item is None else shown(item)}")
    return [
        RawEvent(
            find(item, fields.source),
            find(item, fields.target),
            find(item, fields.weight, 1.0),
            find(item, fields.time),
            find(item, fields.op),
            find(item, fields.node),
        )
    ]


def is_change(item: object) -> bool:
    """Whether `item` looks like Debezium's envelope."""
    change = _payload(item)
    return isinstance(change, dict) and "op" in change and ("before" in change or "after" in change)


def row_of(item: object, fields: Fields) -> object:
    """The object that `fields` names the keys of."""
    return find(_payload(item), "after") if fields.envelope == "debezium" else item


def other_keys(item: object, fields: Fields) -> list[str]:
    """The keys of an event that has neither of its ends."""
    row = row_of(item, fields)
    lacks_both = find(row, fields.source) is None and find(row, fields.target) is None
    return list(row) if isinstance(row, dict) and lacks_both else []


def find(item: Any, name: str, absent: object = None) -> Any:
    while name and isinstance(item, dict):
        if name in item:
            return item[name]
        outer, _, name = name.partition(".")
        item = item.get(outer)
    return absent


def _payload(item: object) -> Any:
    return find(item, "payload", item)


def _changes(item: object, fields: Fields) -> list[RawEvent]:
    change = _payload(item)
    op = find(change, "op")
    if change is None or op == "m":  # a tombstone, or a message that is no change of a row
        return []
    if op == "t":
        raise ValueError("the table was truncated, but its edges stay in the graph; remove rows with DELETE")
    if op not in ("c", "r", "u", "d"):
        raise ValueError(f"no Debezium change: its op is {shown(op)}, not c, r, u or d")
    millis = find(change, "source.ts_ms")
    known = type(millis) is int and 0 < millis < 1000 * limits.EPOCH_SECONDS
    committed = datetime.fromtimestamp(millis / 1000, UTC) if known else None
    before, after = change.get("before"), change.get("after")
    old = (find(before, fields.source), find(before, fields.target))
    # In place of an old value that it lacks, Debezium puts null or, in a NOT NULL column, "" or 0.
    has_old = None not in old and "" not in old and old != (0, 0)
    delete = RawEvent(*old, time=committed, op="delete")
    if op == "d":
        if not has_old:
            table = find(change, "source.table")
            table = table if isinstance(table, str) and table.isidentifier() and len(table) < 200 else "…"
            raise ValueError(
                f"the delete lacks the old {fields.source} and {fields.target}, so the table's replica identity "
                f"does not cover them; run ALTER TABLE {table} REPLICA IDENTITY FULL"
            )
        return [delete]
    new = (find(after, fields.source), find(after, fields.target))
    weight, time = find(after, fields.weight), find(after, fields.time)
    add = RawEvent(*new, 1.0 if weight is None else weight, committed if time is None else time)
    return [delete, add] if op == "u" and has_old and old != new else [add]
