"""Finds an event's parts in a JSON object, by the user's field names."""

from typing import Any

from msgspec import Struct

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
    row: Any = None  # an entry of `model.events.TABLE_ROW`


def raw_event(item: object, fields: Fields) -> RawEvent:
    """Raises ValueError with the reason if `item` cannot be an event."""
    if not isinstance(item, dict):
        raise ValueError(f"an event is a JSON object, not {'null' if item is None else shown(item)}")
    return RawEvent(
        find(item, fields.source),
        find(item, fields.target),
        find(item, fields.weight, 1.0),
        find(item, fields.time),
        find(item, fields.op),
        find(item, fields.node),
    )


def unread_keys(keys: list[str], fields: Fields) -> list[str]:
    names = fields.source, fields.target, fields.weight, fields.time, fields.op, fields.node
    read = {key for name in names for key in (name, name.partition(".")[0])}
    return [key for key in keys if key not in read]


def find(item: Any, name: str, absent: object = None) -> Any:
    while name and isinstance(item, dict):
        if name in item:
            return item[name]
        outer, _, name = name.partition(".")
        item = item.get(outer)
    return absent
