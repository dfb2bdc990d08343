"""A writer's Avro schema, rewritten so that fastavro gives the values that events are made of.

Only the fields that the user names get their logical types. That is quicker, and a date beyond Python's range in
another column costs nothing. fastavro's own conversions would also miss nanoseconds and Debezium's times.
"""

import base64
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any
from uuid import UUID

from fastavro import parse_schema
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from hoped.ingest.columns import PARTS
from hoped.ingest.connect import MICROSECONDS, decimal_of, moment_of
from hoped.ingest.values import shown
from hoped.settings import Fields

type Convert = Callable[[Any], object]

_PRIMITIVES = "null", "boolean", "int", "long", "float", "double", "bytes", "string"
_UNITS = {"millis": 1000, "micros": 1, "nanos": 0.001}
_MICROSECONDS = {f"{zone}timestamp-{unit}": size for unit, size in _UNITS.items() for zone in ("", "local-")}
_MICROSECONDS |= {"date": 86_400_000_000}
_ANY_SCALE = "io.debezium.data.VariableScaleDecimal"


class Unfit:
    """In place of a value that its type cannot hold. No part of an event takes it, so only its event is rejected."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __repr__(self) -> str:
        return "out of range"

    def __str__(self) -> str:
        return shown(self._value)


def _converted(value: object, schema: Any, _: object = None) -> object:
    try:
        return schema["convert"](value)
    except ValueError, TypeError, LookupError, ArithmeticError:
        return Unfit(value)


# fastavro's way to add a logical type.
LOGICAL_READERS.update({f"{kind}-hoped": _converted for kind in (*_PRIMITIVES, "fixed", "record")})


class Reading:
    """With no `fields`, every value comes as it was written. Raises ValueError if the schema is not valid."""

    def __init__(self, text: str, references: Sequence[str], fields: Fields | None) -> None:
        self.field_names: set[str] = set()
        self.changes_values = False
        paths = [getattr(fields, part).split(".") for part in PARTS] if fields else []
        self._steps = {step for path in paths for step in path}
        self._leaves = [path[-1] for path in paths]
        self._weight = self._leaves[PARTS.index("weight")] if fields else None
        self._named: dict[str, dict[str, Any]] = {}  # as they were written
        self._records: dict[str, str] = {}  # what to say in place of each one's name
        self._defaults: dict[str, dict[str, object]] = {}  # of each record's fields
        self._serial = count()
        try:
            parsed: dict[str, Any] = {}
            for reference in references:
                parse_schema(self._type(json.loads(reference), "", False), parsed)
            root = self._type(json.loads(text), "", fields is not None)
            self.row_defaults = self._defaults.get(_row_name(root), {})
            # fastavro would parse anything but a record again for each value.
            self.is_boxed = not (isinstance(root, dict) and root["type"] == "record")
            box = {"type": "record", "name": self._new_name(), "fields": [{"name": "", "type": root}]}
            self.schema = parse_schema(box if self.is_boxed else root, parsed)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        except (SchemaParseException, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(shown(str(error))) from None

    def _type(self, schema: Any, space: str, is_read: bool) -> Any:
        if isinstance(schema, list):
            return [self._type(branch, space, is_read) for branch in schema]
        if isinstance(schema, str):
            schema = {"type": schema}
        kind = schema["type"]
        if kind in _PRIMITIVES:
            return self._converting({"type": kind}, _conversion(schema)) if is_read and _conversion(schema) else kind
        if kind == "array":
            # Items of no bytes would let a tiny record ask for millions. No value fits an empty union.
            items = self._type(schema["items"], space, False)
            return {"type": kind, "items": [] if items == "null" else items}
        if kind == "map":
            return {"type": kind, "values": self._type(schema["values"], space, is_read)}
        if kind in ("record", "error", "enum", "fixed"):
            name = _full_name(schema["name"], schema.get("namespace", space))
            self._named[name] = schema
        elif (name := _full_name(kind, space)) not in self._named and (name := kind) not in self._named:
            raise ValueError(f"{kind} is not defined")
        schema = self._named[name]
        # These two are written out at each use, since one use may be read and another not.
        if schema["type"] == "enum":
            return {"type": "enum", "name": self._new_name(), "symbols": schema["symbols"]}
        if schema["type"] == "fixed":
            fixed = {"type": "fixed", "name": self._new_name(), "size": schema["size"]}
            return self._converting(fixed, _conversion(schema)) if is_read else fixed
        return self._records.get(name) or self._record(name, schema)

    def _record(self, name: str, schema: dict[str, Any]) -> Any:
        self._records[name] = own_name = self._new_name()
        self._defaults[own_name] = defaults = {}
        is_decimal = bool(self._leaves) and _ANY_SCALE in (name, schema.get("connect.name"))
        fields, names = [], {field["name"] for field in schema["fields"]}
        self.field_names |= names
        for field in schema["fields"]:
            key = self._name_of(field, names)
            kind = self._type(field["type"], name.rpartition(".")[0], key in self._leaves and not is_decimal)
            if key == self._weight and isinstance(kind, list) and self._leaves.count(key) == 1:
                one = self._converting({"type": "null"}, lambda _: 1.0)  # Avro has no other way to leave it out
                kind = [one if branch == "null" else branch for branch in kind]
            if kind != "null":
                fields.append({"name": key, "type": kind})
            if field.get("default") is not None:
                defaults[key] = _default(field["default"], kind[0] if isinstance(kind, list) else kind)
        if not fields:  # so records of no bytes cannot multiply
            self._records[name] = "null"
            return "null"
        record = {"type": "record", "name": own_name, "fields": fields}
        return self._converting(record, _decimal_with_scale) if is_decimal else record

    def _name_of(self, field: dict[str, Any], taken: set[str]) -> str:
        """A field that was renamed is still found under its alias."""
        known = [name for name in field.get("aliases", ()) if name in self._steps and name not in taken]
        name: str = known[0] if known and field["name"] not in self._steps else field["name"]
        self.changes_values |= name != field["name"]
        return name

    def _converting(self, schema: dict[str, Any], convert: Convert | None) -> dict[str, Any]:
        self.changes_values = True
        return schema | {"logicalType": "hoped", "convert": convert}

    def _new_name(self) -> str:
        return f"n{next(self._serial)}"


def _conversion(schema: dict[str, Any]) -> Convert | None:
    kind, logical = schema["type"], schema.get("logicalType", "")
    if kind in ("int", "long"):
        unit = _MICROSECONDS.get(logical) or MICROSECONDS.get(schema.get("connect.name", ""))
        return partial(moment_of, unit) if unit else None
    if kind not in ("bytes", "fixed"):
        return None
    if logical == "decimal":
        return partial(decimal_of, schema.get("scale", 0))
    if schema.get("connect.name") == "org.apache.kafka.connect.data.Decimal":
        return partial(decimal_of, schema["connect.parameters"]["scale"])
    if logical == "uuid":
        return lambda value: str(UUID(bytes=value))
    return lambda value: base64.b64encode(value).decode()  # as Kafka Connect's JSON has it


def _decimal_with_scale(parts: dict[str, Any]) -> object:
    return decimal_of(parts["scale"], parts["value"])


def _default(value: object, kind: Any) -> object:
    """A schema gives bytes as the characters of the same numbers."""
    with suppress(UnicodeError):
        if isinstance(kind, dict) and "convert" in kind:
            return _converted(value.encode("latin-1") if isinstance(value, str) else value, kind)
    return value


def _full_name(name: str, space: str | None) -> str:
    return name if "." in name or not space else f"{space}.{name}"


def _row_name(kind: Any) -> str:
    """Of the record that is a table's row: the one in Debezium's envelope, or else the outermost."""
    if isinstance(kind, list):
        return _row_name(next((branch for branch in kind if branch != "null"), ""))
    if isinstance(kind, str):
        return kind
    parts = {field["name"]: field["type"] for field in kind.get("fields", ())}
    return _row_name(parts["after"]) if "op" in parts and "after" in parts else str(kind.get("name"))
