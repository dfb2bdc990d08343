"""The schemas of a topic's records, fetched once each, and without holding up the thread that reads."""

import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from concurrent.futures import Future, wait
from math import inf
from typing import NamedTuple

from hoped.errors import UnavailableError
from hoped.ingest.avro import AvroSchema, Schemas, schema_id
from hoped.kafka.registry import NoSchemaError, Registry
from hoped.settings import Settings

MOST_SCHEMAS = 256  # beyond those of the batch at hand
PATIENCE = 2.0  # for a batch's values, and again for its keys
ASK_AGAIN_AFTER = 5.0  # about an id that had no schema: a replica of the registry may lag
_KINDS = {"PROTOBUF": "Protobuf", "JSON": "JSON Schema"}


class _Entry(NamedTuple):
    schema: AvroSchema | str
    expires: float = inf


class SchemaCache:
    def __init__(self, settings: Settings) -> None:
        self._fields, self._rejected = settings.fields, settings.reject_schema_ids
        self._registry = Registry(settings) if settings.schema_registry else None
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._fetch: tuple[bytes, Future[_Entry]] | None = None

    def get(self, headers: Collection[bytes]) -> Schemas:
        """Raises `UnavailableError` after `PATIENCE`. The fetch goes on, and the next call takes up its result."""
        if self._registry is None:
            reason = "Avro, but no schema registry is set; give its URL with --schema-registry"
            return {header: f"schema id {schema_id(header)} marks the record as {reason}" for header in headers}
        entries, deadline = self._entries, time.monotonic() + PATIENCE
        for header in headers:
            while header not in entries:
                self._fetch = fetched, future = self._fetch or (header, self._start(self._registry, header))
                if not wait([future], deadline - time.monotonic()).done:
                    raise UnavailableError(f"the schema registry at {self._registry.url} is slow to answer")
                self._fetch = None
                entries[fetched] = future.result()
            entries.move_to_end(header)
        return {header: entries[header].schema for header in headers}

    def tidy(self, more_records: bool) -> None:
        """Between batches only, so that each repeated `get` comes further than the last.

        More records may decide the fate of one without a schema, so its id is then asked for again.
        """
        for header, entry in list(self._entries.items()):
            is_doubted = more_records and entry.expires < inf and schema_id(header) not in self._rejected
            if is_doubted or entry.expires < time.monotonic():
                del self._entries[header]
        while len(self._entries) > MOST_SCHEMAS:
            self._entries.popitem(last=False)

    def _start(self, registry: Registry, header: bytes) -> Future[_Entry]:
        """A thread, since no timeout covers the look-up of a name; and not a pool's, which would hold up the exit."""
        future: Future[_Entry] = Future()

        def fetch() -> None:
            try:
                future.set_result(self._entry(registry, schema_id(header)))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=fetch, name="registry", daemon=True).start()
        return future

    def _entry(self, registry: Registry, number: int) -> _Entry:
        try:
            kind, text, references = registry.schema(number)
        except NoSchemaError as error:
            return _Entry(f"schema id {number} {error}", time.monotonic() + ASK_AGAIN_AFTER)
        if kind != "AVRO":
            return _Entry(f"schema id {number} is {_KINDS.get(kind, ascii(kind))}, and hoped reads Avro or plain JSON")
        try:
            return _Entry(AvroSchema(number, text, references, self._fields))
        except ValueError as error:
            return _Entry(f"schema id {number} is no valid Avro: {error}")
