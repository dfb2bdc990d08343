"""Kafka Connect's JSON: a payload, often beside a schema that says how to read its decimals and times."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from hoped.ingest.values import shown

FLATTENED = "__deleted"  # the key by which ExtractNewRecordState tells a delete from an add
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_BYTES = 1700  # of a decimal: 4,096 digits, as in the longest id
_EXACT = Context(prec=5000, traps=[])
MICROSECONDS = {
    "io.debezium.time.Date": 86_400_000_000,
    "io.debezium.time.Timestamp": 1000,
    "io.debezium.time.MicroTimestamp": 1,
    "io.debezium.time.NanoTimestamp": 0.001,
    "org.apache.kafka.connect.data.Date": 86_400_000_000,
    "org.apache.kafka.connect.data.Timestamp": 1000,
}


class RowSchema(NamedTuple):
    readers: Mapping[str, Callable[[Any], object]]  # of the columns that are not what they look like
    defaults: Mapping[str, object]

    def read(self, column: str, value: object) -> object:
        """Raises ValueError with the reason."""
        try:
            if type(value) is dict and value.keys() == {"scale", "value"}:  # a NUMERIC with no fixed scale
                return _decimal(value["scale"], value["value"])
            return self.readers[column](value) if value is not None and column in self.readers else value
        except ValueError, TypeError, ArithmeticError:
            raise ValueError(f"{column} is {shown(value)}, which does not fit its type") from None


NO_SCHEMA = RowSchema({}, {})


class _WithSchema(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: Any


class Wrapped(NamedTuple):
    schema: RowSchema
    payload: Any


_decode_with_schema = msgspec.json.Decoder(_WithSchema).decode


def wrapped(record: bytes) -> Wrapped | None:
    """A record that starts with its schema, which is most of it and is parsed only when it is new."""
    if record.startswith(b'{"schema":'):
        with suppress(ValueError, RecursionError):
            parts = _decode_with_schema(record)
            return Wrapped(_parsed_schema(bytes(parts.schema)), parts.payload)
    return None


def unwrapped(item: object) -> Wrapped:
    """The same for any JSON value."""
    if isinstance(item, Wrapped):
        return item
    if isinstance(item, dict) and "payload" in item and ("schema" in item or len(item) == 1):
        return Wrapped(_row_schema(item.get("schema")), item["payload"])
    return Wrapped(NO_SCHEMA, item)


@lru_cache(maxsize=8)
def _parsed_schema(text: bytes) -> RowSchema:
    return _row_schema(msgspec.json.decode(text))


def _row_schema(schema: Any) -> RowSchema:
    """Of the row in an envelope, of a flattened row, or of a key."""
    try:
        columns = {column["field"]: column for column in schema["fields"]}
        if "op" in columns and "after" in columns:
            columns = {column["field"]: column for column in columns["after"]["fields"]}
        readers: dict[str, Callable[[Any], object]] = {}
        for name, column in columns.items():
            if (kind := column.get("name")) in MICROSECONDS:
                readers[name] = partial(moment_of, MICROSECONDS[kind])
            elif kind == "org.apache.kafka.connect.data.Decimal":
                readers[name] = partial(_decimal, column["parameters"]["scale"])
        return RowSchema(readers, {name: column["default"] for name, column in columns.items() if "default" in column})
    except KeyError, TypeError:
        return NO_SCHEMA


def _decimal(scale: Any, value: Any) -> object:
    """A value that is no text comes from a converter whose decimal.format is NUMERIC."""
    return decimal_of(scale, base64.b64decode(value, validate=True)) if isinstance(value, str) else value


def decimal_of(scale: Any, unscaled: bytes) -> object:
    """A whole number comes as an int, so that it can be an id."""
    if len(unscaled) > _MOST_BYTES or abs(int(scale)) > 4096:
        raise ValueError
    number = Decimal(int.from_bytes(unscaled, signed=True)).scaleb(-int(scale), _EXACT)
    return int(number) if number == number.to_integral_value() and number.adjusted() < 4096 else number


def moment_of(microseconds: float, value: Any) -> object:
    return _EPOCH + timedelta(microseconds=value * microseconds) if type(value) is int else value
