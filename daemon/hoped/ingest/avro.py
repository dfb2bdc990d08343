"""Records in Confluent's wire format: a zero byte, a schema's id in four bytes, and one value in Avro."""

from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from typing import Any

from fastavro import schemaless_reader

from hoped.ingest import limits
from hoped.ingest.avro_types import Reading
from hoped.ingest.connect import FLATTENED, RowSchema
from hoped.settings import Fields

HEADER = 5

type Schemas = Mapping[bytes, AvroSchema | str]  # for each header, its schema or why there is none


def schema_id(header: bytes) -> int:
    return int.from_bytes(header[1:HEADER], signed=True)


def headers_in(records: Iterable[bytes | None]) -> set[bytes]:
    """No JSON starts with a zero byte, and ids start from 1."""
    starts = {record[:HEADER] for record in records if record and not record[0]}
    return {start for start in starts if len(start) == HEADER and schema_id(start) > 0}


def schema_of(record: bytes | None, schemas: Schemas) -> AvroSchema | None:
    """None for a record that is not Avro. Raises ValueError with the reason if its schema is not to be had."""
    schema = schemas.get(record[:HEADER]) if record else None
    if isinstance(schema, str):
        raise ValueError(schema)
    return schema


class AvroSchema:
    """Reads each record by the schema that wrote it. Everything here raises ValueError with the reason."""

    def __init__(self, number: int, text: str, references: Sequence[str], fields: Fields) -> None:
        self._number = number
        self._typed, self._plain = Reading(text, references, fields), Reading(text, references, None)
        self.is_flattened = FLATTENED in self._plain.field_names
        self.row = RowSchema({}, self._typed.row_defaults)

    def read(self, record: bytes) -> Any:
        value = self._read(record, self._typed)
        if type(value) is list and len(value) > limits.EVENTS_IN_RECORD:
            raise ValueError(f"the array is over the limit of {limits.EVENTS_IN_RECORD} events")
        return value

    def read_key(self, record: bytes) -> tuple[Any, Any]:
        """The key as `read` gives it, and as it was written, which does not depend on the user's fields."""
        plain = self._read(record, self._plain)
        return self._read(record, self._typed) if self._typed.changes_values else plain, plain

    def _read(self, record: bytes, reading: Reading) -> Any:
        if len(record) > limits.RECORD_BYTES:
            raise ValueError(f"the record is over the limit of {limits.RECORD_BYTES} bytes")
        stream = BytesIO(record)
        stream.seek(HEADER)
        try:
            # Bad UTF-8 is passed on, so that it costs only the event that holds it.
            value: Any = schemaless_reader(stream, reading.schema, None, False, False, "surrogateescape")
        except EOFError:
            fault = "it ends too early"
        except RecursionError:
            fault = "it is nested too deeply"
        except IndexError:
            fault = "a union or an enum has no such choice"
        except ValueError, OverflowError:
            fault = "a number or a length is out of range"
        else:
            if not (left := len(record) - stream.tell()):
                return value[""] if reading.is_boxed else value
            fault = f"{left} of its bytes are left over"
        raise ValueError(f"the record does not fit its Avro schema, id {self._number}: {fault}")
