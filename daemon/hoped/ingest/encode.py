"""Events to JSON records that a decoder with the same `fields` reads back."""

from itertools import permutations
from typing import Any

import msgspec

from hoped.errors import HopedError
from hoped.ingest.columns import PARTS, PER_SECOND
from hoped.model.events import ADD, DELETE, ERASE, EventBatch
from hoped.settings import Fields


def check_writable(fields: Fields) -> None:
    if fields.envelope != "none":
        raise HopedError(
            f"plain events cannot be sent to a daemon that expects the {fields.envelope} envelope; give it the file "
            "as --backfill, or set HOPED_FIELDS_ENVELOPE=none for a topic of plain events"
        )
    for outer, inner in permutations(PARTS, 2):
        if getattr(fields, inner).startswith(getattr(fields, outer) + "."):
            raise HopedError(f"fields.{inner} lies within fields.{outer}, so no record can hold both")


def encode_events(batch: EventBatch, fields: Fields) -> list[bytes]:
    """One JSON object for each event. A weight or a time that `fields` leaves unread is left out."""
    names = {part: getattr(fields, part) for part in PARTS}
    for op, parts in ((ADD, ("source", "target")), (DELETE, ("source", "target", "op")), (ERASE, ("op", "node"))):
        if (unnamed := [part for part in parts if not names[part]]) and (batch.op == op).any():
            raise HopedError(f'some events cannot be written without their {unnamed[0]}, but fields.{unnamed[0]} is ""')
    renames = any(part != name for part, name in names.items())
    encode, per_second = msgspec.json.Encoder().encode, PER_SECOND[fields.time_unit]
    ids = (batch.source.to_pylist(), batch.target.to_pylist())
    encoded = []
    for source, target, op, weight, time in zip(
        *ids, batch.op.tolist(), batch.weight.tolist(), batch.time.tolist(), strict=True
    ):
        event = {"op": "erase", "node": source} if op == ERASE else {"source": source, "target": target}
        if op == DELETE:
            event["op"] = "delete"
        if weight != 1 or (op == ADD and fields.weight != "weight"):
            event["weight"] = weight
        if time == time:
            whole = round(time * per_second)
            event["time"] = whole if whole / per_second == time else time * per_second
        encoded.append(encode(_renamed(event, names) if renames else event))
    return encoded


def _renamed(event: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for part, value in event.items():
        if names[part]:
            *path, key = names[part].split(".")
            inner = record
            for step in path:
                inner = inner.setdefault(step, {})
            inner[key] = value
    return record
