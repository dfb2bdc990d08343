"""Records in JSON or Avro to events."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from hoped.ingest import dates, limits
from hoped.ingest.avro import HEADER, AvroSchema, Schemas, schema_of
from hoped.ingest.columns import PARTS, Column, Problems, checked, rows_of
from hoped.ingest.connect import FLATTENED, Wrapped, wrapped
from hoped.ingest.debezium import ChangeReader, is_flattened, row_of
from hoped.ingest.mapping import RawEvent, find, raw_event, unread_keys
from hoped.ingest.rejections import NULL, Fault, rejections_of
from hoped.ingest.values import listed
from hoped.model.events import ADD, DELETE, NO_ID, TABLE_ROW, EventBatch, RowFlag
from hoped.model.records import RejectedRecord
from hoped.settings import Settings

log = logging.getLogger(__name__)

_KeyAndTime = Callable[[int], tuple[bytes | None, float]]  # of a record, in a batch that may hold captured changes
_NO_ROW = b"", 0, 0, 0, 0


class Decoder:
    """Decodes each record by itself, so that no fault reaches beyond its own event."""

    def __init__(self, settings: Settings, passes_time_on: bool = False) -> None:
        self._fields, self._needs_time = fields, needs_time = settings.fields, settings.needs_time
        self._kinds, self._weight_scale = settings.kinds, settings.weight_scale
        self._doubts_dates = dates.are_doubted(fields, needs_time or passes_time_on)
        self._names = {part: getattr(fields, part) for part in PARTS}
        self._event = event = _event_type(self._names) if fields.envelope == "none" else None
        self._direct = msgspec.json.Decoder(event | list[event]).decode if event else None  # type: ignore[valid-type]
        self._changes = ChangeReader(fields)
        self._watches_times = needs_time and bool(fields.time)

    def decode(
        self,
        values: Sequence[bytes | None],
        locate: Callable[[int], dict[str, Any]],
        record_time: ArrayLike = np.nan,
        partition: ArrayLike = 0,
        keys: Sequence[bytes | None] | None = None,
        schemas: Schemas | None = None,
    ) -> tuple[EventBatch, list[RejectedRecord]]:
        """The usable events in order, and a rejection for each other.

        `record_time` and `partition` are one value, or one for each record. `locate(i)` is record i's position.
        The records whose headers are in `schemas` are Avro.
        """
        schemas = schemas or {}
        captured = self._fields.envelope == "debezium" or FLATTENED.encode() in b"".join(filter(None, values))
        captured |= any(isinstance(schema, AvroSchema) and schema.is_flattened for schema in schemas.values())
        times = np.full(len(values), record_time).tolist() if captured else []
        records, indices, faults = self._parse(
            values, (lambda record: (keys[record] if keys else None, times[record])) if captured else None, schemas
        )
        events, owner = _flatten(records)
        batch, problems = checked(
            _columns(events),
            self._names,
            time_unit=self._fields.time_unit,
            needs_time=self._needs_time,
            doubts_dates=self._doubts_dates,
            kinds=self._kinds,
            weight_scale=self._weight_scale,
            record_time=np.asarray(record_time)[owner] if np.ndim(record_time) else record_time,
            partition=np.asarray(partition)[owner] if np.ndim(partition) else partition,
        )
        if captured:
            batch = replace(batch, row=np.array([event.row or _NO_ROW for event in events], TABLE_ROW))
            problems |= {row: str(events[row].op) for row in problems if isinstance(events[row].op, ValueError)}
        if self._watches_times and keys is not None:
            timeless = np.flatnonzero((batch.op == ADD) & (np.isnan(batch.time) | captured))
            for record in np.arange(len(values))[owner][timeless[:1]].tolist():
                self._warn_of_unread_time(_loaded(values[record], schemas))
        if problems:
            rows = np.array(list(problems))
            owners = np.arange(len(values))[owner]
            within_record = rows - np.searchsorted(owners, owners[rows])
            for record, place, reason in zip(
                owners[rows].tolist(), within_record.tolist(), problems.values(), strict=True
            ):
                in_array = place if isinstance(records[record], list) else None
                faults.append((record, indices[record][place] if record in indices else in_array, reason))
            batch = _without(batch, problems)
        faults.sort(key=lambda fault: (fault[0], fault[1] or 0))
        rejections = []
        for record, group in groupby(faults, key=lambda fault: fault[0]):
            value = values[record] or b""
            rejections += rejections_of(value, _loaded(value, schemas), locate(record), list(group), self._fields)
        return batch, rejections

    def _parse(
        self, values: Sequence[Any], key_and_time: _KeyAndTime | None, schemas: Schemas
    ) -> tuple[list[Any], dict[int, list[int | None]], list[Fault]]:
        """Each record's event or list of events; for those taken apart in Python, each event's index; the faults."""
        records: list[Any] = []
        indices: dict[int, list[int | None]] = {}
        faults: list[Fault] = []
        direct, add = None if key_and_time else self._direct, records.append
        most_bytes = 3 * limits.EVENTS_IN_RECORD  # up to here, a record is within both of its limits
        for value in values:
            if direct and value and len(value) <= most_bytes:
                try:
                    if schemas and isinstance(avro := schemas.get(value[:HEADER]), AvroSchema):
                        add(self._converted(avro.read(value)))
                    else:
                        add(direct(value))
                    continue
                except ValueError, RecursionError:
                    pass
            record = len(records)
            events, indices[record] = self._take_apart(value, record, key_and_time, schemas, faults)
            add(events)
        return records, indices, faults

    def _converted(self, parsed: Any) -> Any:
        """msgspec is quick with a plain class, and would work out a union again for each call."""
        if type(parsed) is list:
            return [msgspec.convert(item, self._event) for item in parsed]
        return msgspec.convert(parsed, self._event)

    def _take_apart(
        self, value: bytes | None, record: int, key_and_time: _KeyAndTime | None, schemas: Schemas, faults: list[Fault]
    ) -> tuple[list[RawEvent], list[int | None]]:
        events: list[RawEvent] = []
        indices: list[int | None] = []
        enveloped = self._fields.envelope == "debezium"
        try:
            if (avro := schema_of(value, schemas)) and value:
                parsed = avro.read(value)
            elif enveloped and value is None:
                parsed = None
            else:
                parsed = (enveloped and value and len(value) <= limits.RECORD_BYTES and wrapped(value)) or load(value)
        except ValueError as error:
            faults.append((record, None, str(error)))
            return events, indices
        for index, item in enumerate(parsed) if isinstance(parsed, list) else [(None, parsed)]:
            try:
                if key_and_time and (enveloped or is_flattened(item, self._fields)):
                    key, time = key_and_time(record)
                    change = Wrapped(avro.row, item) if avro else item
                    found = self._changes.events(change, key if index is None else None, time, schemas)
                else:
                    found = [raw_event(item, self._fields)]
            except ValueError as error:
                faults.append((record, index, str(error)))
            else:
                events += found
                indices += [index] * len(found)
        return events, indices

    def _warn_of_unread_time(self, parsed: Any) -> None:
        fields = self._fields
        for item in parsed if isinstance(parsed, list) else [parsed]:
            row = row_of(item, fields)
            if isinstance(row, dict) and find(row, fields.time) is None:
                if others := unread_keys(list(row), fields):
                    self._watches_times = False
                    log.warning(
                        "an event has no %r, so its age goes by when it was sent; it has the keys %s: if one is "
                        "its time, set HOPED_FIELDS_TIME",
                        fields.time,
                        listed(others),
                    )
                return


def _loaded(value: bytes | None, schemas: Schemas) -> Any:
    """None if the record cannot be read."""
    with suppress(ValueError):
        return avro.read(value) if value and (avro := schema_of(value, schemas)) else load(value)
    return None


def _without(batch: EventBatch, problems: Problems) -> EventBatch:
    """A table's row that has become unusable stands for no edge any more, so its key is deleted."""
    bad = np.zeros(len(batch), bool)
    bad[list(problems)] = True
    if batch.row is None:
        return rows_of(batch, ~bad)
    flags = batch.row["flags"]
    voided = bad & ((flags & RowFlag.KEYED > 0) | ((flags > 0) & (flags & RowFlag.MAY_BE_NEW == 0)))
    flags[voided] &= RowFlag.KEYED | RowFlag.NAMED_BY_ENDS | RowFlag.ENDS_SNAPSHOT
    flags[voided] |= RowFlag.NO_ENDS | RowFlag.REJECTED
    batch.op[voided], batch.weight[voided], batch.time[voided] = DELETE, 1.0, np.nan
    source, target = (pc.if_else(voided, NO_ID, ids) for ids in (batch.source, batch.target))
    return rows_of(replace(batch, source=source, target=target), ~bad | voided)


def _event_type(names: dict[str, str]) -> Any:
    """What msgspec can decode an event straight into, where the names are plain keys."""
    keys = {part: name or f"unread {part} of hoped" for part, name in names.items()}
    if any("." in key for key in keys.values()):
        return None
    parts = [(part.name, Any, part.default) for part in msgspec.structs.fields(RawEvent) if part.name in keys]
    try:
        return msgspec.defstruct("RawEvent", parts, rename=keys, gc=False)
    except ValueError:  # two parts share a key, or a key needs escapes
        return None


def load(value: bytes | None) -> Any:
    if not value:
        raise ValueError(NULL if value is None else "the record is empty")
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
        return "not JSON: it starts with a zero byte, but not with the four bytes of an id from a schema registry"
    try:
        value.decode()
    except UnicodeDecodeError as bad:
        return f"not JSON: invalid UTF-8 at byte {bad.start + 1}"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    return "not usable JSON: a number has thousands of digits"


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
