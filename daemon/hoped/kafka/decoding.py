"""A topic's records to events. A record that cannot be decoded yet is kept, and so is its offset."""

import logging

import numpy as np

from hoped.errors import HopedError
from hoped.ingest.avro import HEADER, AvroSchema, Schemas, headers_in, schema_id
from hoped.ingest.decode import Decoder
from hoped.kafka.held import Records
from hoped.kafka.schemas import SchemaCache
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.settings import Settings

log = logging.getLogger(__name__)

NO_ACCIDENT = 3  # so many different records with one schema id are not junk that happens to start with a zero
_MOST_DOUBTED = 100
_MOST_IDS = 10_000
_NO_EVENTS = EventBatch.of([], [])


class TopicDecoder:
    """A record whose schema is not to be had may be junk, or the first of many that a wrong setting would lose.

    So it waits for the next records. A readable one has it rejected, and more of its schema stop the reading.
    """

    def __init__(self, topic: str, settings: Settings) -> None:
        self.is_stuck = False  # the last call raised, so it wants no more records yet
        self._topic, self._settings = topic, settings
        self._decoder = Decoder(settings)
        self._schemas = SchemaCache(settings)
        self._kept: Records | None = None
        self._unreadable: dict[bytes, set[int]] = {}  # for each header, the hashes of its records
        self._has_warned = False

    @property
    def offsets(self) -> dict[str, int]:
        """Of each partition's first record that was given and is not yet decoded."""
        places = map(self._kept.place_of, reversed(range(len(self._kept.values)))) if self._kept else ()
        return {str(place["partition"]): place["offset"] for place in places}

    def clear(self) -> None:
        self._kept, self.is_stuck = None, False

    def decode(self, fresh: Records | None) -> tuple[EventBatch, list[RejectedRecord]]:
        """Of the kept records, and then the fresh ones."""
        if (records := _joined(self._kept, fresh)) is None:
            return _NO_EVENTS, []
        if not self.is_stuck:
            self._schemas.tidy(more_records=fresh is not None)
        self._kept, self.is_stuck = records, True
        schemas = self._schemas.get(headers_in(records.values))
        keys = self._row_keys(records, schemas)
        schemas = {**schemas, **self._schemas.get(headers_in(keys))}
        count = self._count_decided(records, keys, schemas)
        decided = records.part(slice(count))
        decoded: tuple[EventBatch, list[RejectedRecord]] = _NO_EVENTS, []
        if count:
            decoded = self._decoder.decode(
                decided.values,
                lambda index: {"topic": self._topic, **decided.place_of(index)},
                decided.times,
                decided.partitions,
                decided.keys,
                schemas,
            )
        self._kept, self.is_stuck = records.part(slice(count, None)) if count < len(records.values) else None, False
        return decoded

    def _row_keys(self, records: Records, schemas: Schemas) -> list[bytes | None]:
        """The keys, if they name a table's rows and may be Avro. Other keys are never read."""
        fields = self._settings.fields
        is_flattened = any(isinstance(schema, AvroSchema) and schema.is_flattened for schema in schemas.values())
        if not (fields.row_keys and (fields.envelope == "debezium" or is_flattened)):
            return []
        if self._settings.schema_registry:
            return records.keys
        return [key if value is None else None for key, value in zip(records.keys, records.values, strict=True)]

    def _count_decided(self, records: Records, keys: list[bytes | None], schemas: Schemas) -> int:
        """How many records come before those that wait. Raises if a schema that is not to be had is in real use."""
        count, rejected = len(records.values), self._settings.reject_schema_ids
        reasons = {head: why for head, why in schemas.items() if type(why) is str and schema_id(head) not in rejected}
        if not reasons:
            return count
        if len(self._unreadable) > _MOST_IDS:
            self._unreadable.clear()
        doubted: dict[int, bytes] = {}
        for index, value in enumerate(records.values):
            for data in (value, keys[index] if keys else None):
                if data and (header := data[:HEADER]) in reasons:
                    doubted.setdefault(index, header)
                    (seen := self._unreadable.setdefault(header, set())).add(hash(data))
                    if len(seen) >= NO_ACCIDENT:
                        raise HopedError(
                            f"cannot read {self._place(records, index)} and others like it: {reasons[header]}. "
                            f"To drop such records instead, set HOPED_REJECT_SCHEMA_IDS={schema_id(header)}"
                        )
        for index in reversed(range(max(count - _MOST_DOUBTED, 0), count)):
            if index in doubted:
                count = index
            elif records.values[index] is not None:
                break
        if count in doubted and not self._has_warned:
            self._has_warned = True
            log.warning("%s waits for the next records: %s", self._place(records, count), reasons[doubted[count]])
        return count

    def _place(self, records: Records, index: int) -> str:
        place = records.place_of(index)
        return f"the record at offset {place['offset']} in partition {place['partition']} of {self._topic}"


def _joined(first: Records | None, second: Records | None) -> Records | None:
    if first is None or second is None:
        return first or second
    return Records(first.keys + second.keys, first.values + second.values, np.vstack((first.numbers, second.numbers)))
