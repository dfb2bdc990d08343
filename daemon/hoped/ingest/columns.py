"""Turns raw columns, from records or from a file, into checked events.

A column of one plain type is converted whole. Any other goes value by value, which also gives the reasons.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hoped.ingest import dates, limits
from hoped.ingest.kinds import prefixed
from hoped.ingest.values import id_of, op_of, seconds_of, weight_of
from hoped.model.events import ADD, ERASE, NO_ID, EventBatch
from hoped.settings import Kinds

type Column = list[Any] | pa.Array
Floats = NDArray[np.float64]
Problems = dict[int, str]  # the reason for each unusable row
type _Ids = tuple[pa.LargeStringArray, Problems]

PARTS = ("source", "target", "weight", "time", "op", "node")
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TEXT = pa.large_string()


def checked(
    columns: Mapping[str, Column],
    names: Mapping[str, str],
    *,
    time_unit: str,
    needs_time: bool,
    doubts_dates: bool,
    kinds: Kinds | None = None,
    weight_scale: float = 1.0,
    record_time: Any = np.nan,
    partition: Any = 0,
) -> tuple[EventBatch, Problems]:
    """One event for each row, and the rows that must not be used. `names` has the user's name for each part."""
    problems: Problems = {}

    def note(part: str, found: Problems, counts: NDArray[np.bool_] | None = None) -> None:
        for row, reason in found.items():
            if row not in problems and (counts is None or counts[row]):
                problems[row] = f"{names.get(part, part)} {reason}"

    ends = [columns["source"], columns["target"]]
    op = np.zeros(len(ends[0]), np.uint8)
    erased = None
    if "op" in columns:
        op[:], found = _each(columns["op"], op_of, ADD)
        note("op", found)
        if (op == ERASE).any():
            erased, nodes = op == ERASE, _listed(columns.get("node", ends[0]))
            rows = erased.tolist()
            ends = [[n if e else v for e, n, v in zip(rows, nodes, _listed(end), strict=True)] for end in ends]
    sides = [_ids(end) for end in ends]
    if kinds:
        sides = _with_kinds(sides, kinds, erased)
    for side, part in enumerate(("source", "target")):
        ends[side], found = sides[side]
        if erased is not None:
            note("node", found, erased)
        note(part, found)

    weight: Any = 1.0
    time: Any = np.nan
    if "weight" in columns:
        weight, found = _weights(columns["weight"], weight_scale)
        note("weight", found, op == ADD)
        weight = np.where(op == ADD, weight, 1.0)
    if "time" in columns:
        time, found = _times(columns["time"], time_unit)
        note("time", found)
        if doubts_dates:
            raw = columns["time"]
            name, typed = names.get("time", ""), isinstance(raw, list)
            note("time", dates.ambiguous_rows(time, name, lambda row: _listed(raw[row : row + 1])[0], typed=typed))
    batch = EventBatch.of(*ends, op=op, weight=weight, time=time, record_time=record_time, partition=partition)
    if needs_time:
        timeless = np.flatnonzero(np.isnan(batch.time) & np.isnan(batch.record_time) & (op == ADD))
        note("time", dict.fromkeys(timeless.tolist(), "is missing, but --window and --half-life need it"))
    return batch, problems


def rows_of(batch: EventBatch, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> EventBatch:
    """The events that a slice, a mask or their numbers select."""
    source, target = (
        ids[rows] if isinstance(rows, slice) else ids.filter(rows) if rows.dtype == bool else ids.take(rows)
        for ids in (batch.source, batch.target)
    )
    numbers = (batch.op, batch.weight, batch.time, batch.record_time, batch.partition)
    row = None if batch.row is None else batch.row[rows]
    return EventBatch(source, target, *(column[rows] for column in numbers), row)  # type: ignore[arg-type, call-arg]


def number_at(column: Column, row: int) -> float:
    """NaN if it is no number."""
    return float(_each(column[row : row + 1], weight_of, np.nan)[0][0])


def id_offsets(ids: pa.LargeStringArray) -> NDArray[np.int64]:
    """Where each id starts in the array's bytes, and where the last ends."""
    return np.frombuffer(ids.buffers()[1], np.int64, len(ids) + 1, 8 * ids.offset)


def _ids(column: Column) -> _Ids:
    ids, problems = _plain_ids(column), Problems()
    if ids is None or ids.null_count:
        texts, problems = _each(column, id_of, NO_ID)
        ids = pa.array(texts, _TEXT)
    offsets = id_offsets(ids)
    sizes = offsets[1:] - offsets[:-1]
    for row in ((sizes == 0) | (sizes > limits.ID_BYTES)).nonzero()[0].tolist():
        problems[row] = f"has {sizes[row]} bytes, over the limit of {limits.ID_BYTES}" if sizes[row] else "is empty"
    return ids, problems


def _with_kinds(sides: list[_Ids], kinds: Kinds, erased: NDArray[np.bool_] | None) -> list[_Ids]:
    """An erase names its node in full, since the id alone could be of either kind.

    An edge whose ends both have their prefixes, as from `hoped send --types`, gets no second ones.
    """
    (source, _), (target, _) = sides
    is_full = np.array(pc.starts_with(source, f"{kinds.source}:"))
    if is_full.any():
        is_full &= np.asarray(pc.starts_with(target, f"{kinds.target}:"))
    bare = Problems()
    if erased is not None:
        is_full |= erased
        for row, node in zip(np.flatnonzero(erased).tolist(), source.filter(erased).to_pylist(), strict=True):
            kind, _, rest = node.partition(":")
            if not (kind in kinds.known and rest):
                forms = " or ".join(f"{one}:ID" for one in kinds.known)
                bare[row] = f"has no kind; under --types an erase names its node in full, as {forms}"
    result = []
    for (ids, found), kind in zip(sides, (kinds.source, kinds.target), strict=True):
        full = pc.if_else(is_full, ids, prefixed(kind, ids)) if is_full.any() else prefixed(kind, ids)
        result.append((full, _ids(full)[1] | bare | found))
    return result


def _plain_ids(column: Column) -> pa.LargeStringArray | None:
    with suppress(pa.ArrowException, UnicodeError):
        if not isinstance(column, list):
            kind = column.type
            whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)
            return column.cast(_TEXT) if whole or _is_text(kind) else None
        if column and type(column[0]) is str:
            return pa.array(column, _TEXT)
        if set(map(type, column)) <= {int, str}:
            return pa.array(list(map(str, column)), _TEXT)
    return None


def _weights(column: Column, scale: float) -> tuple[Floats, Problems]:
    weights, problems = _plain_numbers(column), Problems()
    if weights is None:
        numbers, problems = _each(column, weight_of, 1.0)
        weights = np.array(numbers, np.float64)
    with np.errstate(over="ignore"):
        weights = weights * scale
    for row in (~(np.abs(weights) <= limits.WEIGHT)).nonzero()[0].tolist():
        problems[row] = f"is {weights[row]:g}, but must be a finite number within ±{limits.WEIGHT:g}"
    return weights, problems


def _times(column: Column, unit: str) -> tuple[Floats, Problems]:
    numbers, problems = _plain_numbers(column), Problems()
    seconds = _plain_dates(column) if numbers is None else numbers / PER_SECOND[unit]
    stamps = not isinstance(column, list) and pa.types.is_temporal(column.type)
    given: Any = np.asarray(column.is_valid()) if stamps else True  # type: ignore[union-attr]
    if seconds is None:
        times, problems = _each(column, partial(seconds_of, per_second=PER_SECOND[unit]), None)
        seconds, given = np.array(times, np.float64), np.array([time is not None for time in times], bool)
    for row in (~(np.abs(seconds) < limits.EPOCH_SECONDS) & given).nonzero()[0].tolist():
        number = float(seconds[row]) * PER_SECOND[unit]
        fits = [name for name, scale in PER_SECOND.items() if abs(number) / scale < limits.EPOCH_SECONDS]
        words = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
        problems[row] = (
            f"is {number:.0f}, which looks like {words[fits[0]]}; if so, set HOPED_FIELDS_TIME_UNIT={fits[0]}"
            if fits and fits[0] in words and not stamps
            else f"is {number:g}, which is out of range"
        )
    return seconds, problems


def _plain_numbers(column: Column) -> Floats | None:
    with suppress(pa.ArrowException, OverflowError):
        if isinstance(column, list):
            return np.array(column, np.float64) if set(map(type, column)) <= {int, float} else None
        kind = column.type
        if not column.null_count and (_is_text(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            column[:1].cast(pa.float64(), safe=False)  # Arrow is slow to fail on a whole column
            return _floats(column)
    return None


def _plain_dates(column: Column) -> Floats | None:
    """Epoch seconds, and NaN for a null."""
    if isinstance(column, list):
        return None
    if pa.types.is_timestamp(column.type):
        return _floats(column.cast(pa.int64())) / PER_SECOND[column.type.unit]
    if pa.types.is_date32(column.type):
        return _floats(column.cast(pa.int32())) * 86400
    for zone in ("UTC", None) if _is_text(column.type) and not column.null_count else ():
        with suppress(pa.ArrowException):
            _dashed(column[:1]).cast(pa.timestamp("us", zone))
            return _plain_dates(_dashed(column).cast(pa.timestamp("us", zone)))
    return None


def _dashed(dates: pa.Array) -> pa.Array:
    return pc.replace_substring(dates, "/", "-") if "/" in str(dates[:1].to_pylist()) else dates


def _floats(column: pa.Array) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False))


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), _TEXT, pa.string_view(), pa.binary(), pa.large_binary())


def _listed(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    try:
        return list(column.to_pylist())
    except ValueError, OverflowError:
        return [_value(scalar) for scalar in column]


def _value(scalar: pa.Scalar) -> object:
    """In place of a value that Python cannot hold, such as a duration in nanoseconds, its type: no part takes that."""
    try:
        return scalar.as_py()
    except ValueError, OverflowError:
        return scalar.type


def _each(column: Column, convert: Callable[[object], Any], stand_in: object) -> tuple[list[Any], Problems]:
    converted, problems = [], {}
    for row, value in enumerate(_listed(column)):
        try:
            converted.append(convert(value))
        except ValueError as error:
            converted.append(stand_in)
            problems[row] = str(error)
    return converted, problems
