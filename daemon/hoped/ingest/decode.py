"""JSON records to events."""

import json
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hoped.ingest import dates, limits
from hoped.ingest.columns import PARTS, Column, checked, rows_of
from hoped.ingest.mapping import RawEvent, is_change, other_keys, raw_events
from hoped.ingest.values import listed
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.settings import Fields

# A record's number, the index within its array if the fault is one item's, and the reason.
_Fault = tuple[int, int | None, str]


class Decoder:
    """Decodes each record by itself, so that no fault reaches beyond its own event."""

    def __init__(self, fields: Fields, needs_time: bool = False, passes_time_on: bool = False) -> None:
        self._fields, self._needs_time = fields, needs_time
        self._doubts_dates = dates.are_doubted(fields, needs_time or passes_time_on)
        self._names = {part: getattr(fields, part) for part in PARTS}
        self._direct = _direct_decoder(self._names) if fields.envelope == "none" else None

    def decode(
        self,
        values: Sequence[bytes | None],
        locate: Callable[[int], dict[str, Any]],
        record_time: ArrayLike = np.nan,
        partition: ArrayLike = 0,
    ) -> tuple[EventBatch, list[RejectedRecord]]:
        """The usable events in order, and a rejection for each other.

        `record_time` and `partition` are one value, or one for each record. `locate(i)` is record i's position.
        """
        records, indices, faults = self._parse(values)
        events, owner = _flatten(records)
        batch, problems = checked(
            _columns(events),
            self._names,
            time_unit=self._fields.time_unit,
            needs_time=self._needs_time,
            doubts_dates=self._doubts_dates,
            record_time=np.asarray(record_time)[owner] if np.ndim(record_time) else record_time,
            partition=np.asarray(partition)[owner] if np.ndim(partition) else partition,
        )
        if problems:
            rows = np.array(list(problems))
            owners = np.arange(len(values))[owner]
            within_record = rows - np.searchsorted(owners, owners[rows])
            for record, place, reason in zip(
                owners[rows].tolist(), within_record.tolist(), problems.values(), strict=True
            ):
                in_array = place if isinstance(records[record], list) else None
                faults.append((record, indices[record][place] if record in indices else in_array, reason))
            usable = np.ones(len(events), bool)
            usable[rows] = False
            batch = rows_of(batch, usable)
        faults.sort(key=lambda fault: (fault[0], fault[1] or 0))
        rejections = []
        for record, group in groupby(faults, key=lambda fault: fault[0]):
            rejections += self._rejections(values[record] or b"", locate(record), list(group))
        return batch, rejections

    def _parse(self, values: Sequence[Any]) -> tuple[list[Any], dict[int, list[int | None]], list[_Fault]]:
        """Each record's event or list of events; for those taken apart in Python, each event's index; the faults."""
        records: list[Any] = []
        indices: dict[int, list[int | None]] = {}
        faults: list[_Fault] = []
        direct, add = self._direct, records.append
        most_bytes = 3 * limits.EVENTS_IN_RECORD  # up to here, a record is within both of its limits
        for value in values:
            if direct and value and len(value) <= most_bytes:
                try:
                    add(direct(value))
                    continue
                except ValueError, RecursionError:
                    pass
            record = len(records)
            events, indices[record] = self._take_apart(value, record, faults)
            add(events)
        return records, indices, faults

    def _take_apart(
        self, value: bytes | None, record: int, faults: list[_Fault]
    ) -> tuple[list[RawEvent], list[int | None]]:
        events: list[RawEvent] = []
        indices: list[int | None] = []
        if value is None and self._fields.envelope == "debezium":
            return events, indices
        try:
            parsed = load(value)
        except ValueError as error:
            faults.append((record, None, str(error)))
            return events, indices
        for index, item in enumerate(parsed) if isinstance(parsed, list) else [(None, parsed)]:
            try:
                found = raw_events(item, self._fields)
            except ValueError as error:
                faults.append((record, index, str(error)))
            else:
                events += found
                indices += [index] * len(found)
        return events, indices

    def _rejections(self, value: bytes, position: dict[str, Any], faults: list[_Fault]) -> list[RejectedRecord]:
        try:
            parsed = load(value)
        except ValueError:
            parsed = None
        rejections = []
        for _, index, reason in faults[: limits.REJECTIONS_OF_RECORD]:
            item, text = parsed, value
            if index is not None and parsed is not None:
                item, text = parsed[index], _written(parsed[index]) or value
            if self._fields.envelope == "none" and is_change(item):
                reason = "this looks like a Debezium change; if so, set HOPED_FIELDS_ENVELOPE=debezium"
            elif reason.startswith(f"{self._fields.source} is missing") and (keys := other_keys(item, self._fields)):
                reason += (
                    f"; the event has {listed(keys)}: name its ends with HOPED_FIELDS_SOURCE and HOPED_FIELDS_TARGET"
                )
            place = position if index is None else position | {"index": index}
            rejections.append(RejectedRecord(place, reason, excerpt(text)))
        if unlisted := len(faults) - len(rejections):
            reason = f"{unlisted} more events of this record are unusable"
            rejections.append(RejectedRecord(position, reason, excerpt(value)))
        return rejections


def excerpt(value: bytes) -> str:
    """The start of a record, for its rejection."""
    return value[: limits.REJECTED_TEXT_BYTES].decode(errors="replace")


def _direct_decoder(names: dict[str, str]) -> Callable[[bytes], Any] | None:
    """Decodes straight into events, where the names are plain keys."""
    keys = {part: name or f"unread {part} of hoped" for part, name in names.items()}
    if any("." in key for key in keys.values()):
        return None
    parts = [(part.name, Any, part.default) for part in msgspec.structs.fields(RawEvent)]
    try:
        event: Any = msgspec.defstruct("RawEvent", parts, rename=keys, gc=False)
    except ValueError:  # two parts share a key, or a key needs escapes
        return None
    return msgspec.json.Decoder(event | list[event]).decode


def load(value: bytes | None) -> Any:
    if not value:
        raise ValueError("the record's value is null" if value is None else "the record is empty")
    if len(value) > limits.RECORD_BYTES:
        raise ValueError(f"the record is over the limit of {limits.RECORD_BYTES} bytes")
    try:
        try:
            parsed = msgspec.json.decode(value)
        except ValueError:
            # This parser passes NaN, overflow and bad UTF-8 on, so that they cost only the event that holds them.
            parsed = json.loads(value.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(_why_no_json(value, error)) from None
    if isinstance(parsed, list) and len(parsed) > limits.EVENTS_IN_RECORD:
        raise ValueError(f"the array is over the limit of {limits.EVENTS_IN_RECORD} events")
    return parsed


def _why_no_json(value: bytes, error: ValueError) -> str:
    if value.startswith(b"\0"):
        return "not JSON: it starts with a zero byte, as records for a schema registry do"
    try:
        value.decode()
    except UnicodeDecodeError as bad:
        return f"not JSON: invalid UTF-8 at byte {bad.start + 1}"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    return "not usable JSON: a number has thousands of digits"


def _written(item: object) -> bytes | None:
    try:
        return json.dumps(item).encode()
    except RecursionError:
        return None


def _flatten(records: list[Any]) -> tuple[list[RawEvent], Any]:
    """All events, and an index that takes a value for each record to one for each event."""
    if list not in set(map(type, records)):
        return records, slice(None)
    groups = [record if type(record) is list else (record,) for record in records]
    return [event for group in groups for event in group], np.repeat(np.arange(len(groups)), list(map(len, groups)))


def _columns(events: list[RawEvent]) -> dict[str, Column]:
    columns = {
        "source": [event.source for event in events],
        "target": [event.target for event in events],
        "weight": [event.weight for event in events],
    }
    if (times := [event.time for event in events]).count(None) < len(events):
        columns["time"] = times
    if (ops := [event.op for event in events]).count(None) < len(events):
        columns |= {"op": ops, "node": [event.node for event in events]}
    return columns
