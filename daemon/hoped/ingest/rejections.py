"""What a user is told about a record's unusable events."""

import json
from typing import Any

from hoped.ingest import limits
from hoped.ingest.debezium import is_change, other_keys
from hoped.ingest.values import listed
from hoped.model.records import RejectedRecord
from hoped.settings import Fields

NULL = "the record's value is null"

# A record's number, the index within its array if the fault is one item's, and the reason.
Fault = tuple[int, int | None, str]


def excerpt(value: bytes) -> str:
    """The start of a record, for its rejection."""
    start = value[: limits.REJECTED_TEXT_BYTES]
    if start.startswith(b"\0"):  # binary, so it is shown with escapes
        return repr(start)[2:-1][: limits.REJECTED_TEXT_BYTES]
    return start.decode(errors="replace")


def rejections_of(
    value: bytes, parsed: Any, position: dict[str, Any], faults: list[Fault], fields: Fields
) -> list[RejectedRecord]:
    """`parsed` is None if the record could not be read. Avro that could be read is shown as JSON."""
    if parsed is not None and value.startswith(b"\0"):
        value = _written(parsed) or value
    rejections = []
    for _, index, reason in faults[: limits.REJECTIONS_OF_RECORD]:
        item, text = parsed, value
        if index is not None and parsed is not None:
            item, text = parsed[index], _written(parsed[index]) or value
        if fields.envelope == "none" and is_change(item):
            reason = "this looks like a Debezium change; if so, set HOPED_FIELDS_ENVELOPE=debezium"
        elif reason == NULL:
            reason += "; if it is Debezium's tombstone for a deleted row, set HOPED_FIELDS_ENVELOPE=debezium"
        elif reason.startswith(f"{fields.source} is missing") and (keys := other_keys(item, fields)):
            reason += f"; the event has {listed(keys)}: name its ends with HOPED_FIELDS_SOURCE and HOPED_FIELDS_TARGET"
        place = position if index is None else position | {"index": index}
        rejections.append(RejectedRecord(place, reason, excerpt(text)))
    if unlisted := len(faults) - len(rejections):
        reason = f"{unlisted} more events of this record are unusable"
        rejections.append(RejectedRecord(position, reason, excerpt(value), unlisted))
    return rejections


def _written(item: object) -> bytes | None:
    try:
        return json.dumps(item, default=str).encode()
    except RecursionError:
        return None
