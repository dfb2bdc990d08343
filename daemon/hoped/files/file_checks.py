"""Checks on a file as a whole, for faults that no single event shows."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hoped.errors import HopedError
from hoped.ingest import dates
from hoped.ingest.debezium import row_of
from hoped.ingest.decode import load
from hoped.ingest.mapping import find, unread_keys
from hoped.ingest.values import listed, shown
from hoped.model.events import ADD, EventBatch
from hoped.settings import Fields, Settings

log = logging.getLogger(__name__)

_SAMPLE_LINES = 200
_SAMPLE_EDGES = 5000
_ABSENT = object()
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+(1[1-9]|[23]\d)")  # how Excel writes a whole number of 12 digits or more
_NULLS = frozenset({"NULL", "\\N"})


class JsonKeys:
    """Compares the keys in JSON Lines with the names that are read."""

    def __init__(self, path: Path, fields: Fields) -> None:
        self._path, self._fields = path, fields
        self._unseen = [part for part in ("weight", "time") if fields.is_renamed(part)]
        self._keys: list[str] | None = None  # of the first edges

    def watch(self, lines: Sequence[bytes], batch: EventBatch) -> None:
        if not (batch.op == ADD).any():
            return
        for row in self._rows(lines) if self._unseen else ():
            self._unseen = [p for p in self._unseen if find(row, getattr(self._fields, p), _ABSENT) is _ABSENT]
            if not self._unseen:
                break
        if self._keys is None:
            self._keys = list(dict.fromkeys(key for row in self._rows(lines[:_SAMPLE_LINES]) for key in row))
            self._warn_of_ignored(self._keys)

    def fault(self) -> str | None:
        """Names a field that the user set, but that no edge so far has."""
        if self._keys is None or not self._unseen:
            return None
        part = self._unseen[0]
        return (
            f"{self._path}: no event has the key {shown(getattr(self._fields, part))}, the setting fields.{part}; "
            f"the first ones have {listed(self._keys)}"
        )

    def _warn_of_ignored(self, keys: list[str]) -> None:
        lacks = any(getattr(self._fields, part) == part and part not in keys for part in ("weight", "time"))
        if lacks and (others := unread_keys(keys, self._fields)):
            log.warning(
                "ignoring the keys %s; if one is a weight or a time, set HOPED_FIELDS_WEIGHT or HOPED_FIELDS_TIME",
                listed(others),
            )

    def _rows(self, lines: Sequence[bytes]) -> Iterator[dict[str, object]]:
        for line in lines:
            with suppress(ValueError):  # the decoder reports it
                parsed = load(line)
                rows = (row_of(item, self._fields) for item in (parsed if isinstance(parsed, list) else [parsed]))
                yield from (row for row in rows if isinstance(row, dict))


def check_first_ids(path: Path, batch: EventBatch, settings: Settings) -> None:
    """Ids that the program which wrote a table has spoilt."""
    sides = [set(ids[:_SAMPLE_EDGES].to_pylist()) for ids in (batch.source, batch.target)]
    ids = sides[0] | sides[1]
    if nulls := ids & _NULLS:
        log.warning(
            "%s: %s is read as a node; if it marks a missing id, empty those cells and give --skip-bad-rows",
            path,
            shown(min(nulls)),
        )
    doubt = None
    if rounded := list(filter(_ROUNDED.fullmatch, ids)):
        doubt = f"the id {shown(min(rounded))} looks rounded by a spreadsheet, which would merge nodes"
    for whole, floats in (sides, sides[::-1]):
        if len(floats) > 1 and all(map(str.isdecimal, whole)) and all(re.fullmatch(r"\d+\.0", one) for one in floats):
            one = min(floats)
            doubt = f"one side's ids were written as floats, so {shown(one)} and {shown(one[:-2])} would be two nodes"
    if doubt and not settings.columns:
        raise HopedError(f"{path}: {doubt}; export the ids as text, or give --columns to take them as they are")
    if doubt:
        log.warning("%s: %s", path, doubt)


def check_columns_are_for_another(json_file: Path, settings: Settings) -> None:
    """`--columns` means nothing for JSON, but `run` may have been given a table as well."""
    files = {Path(given) for given in (settings.input, settings.backfill) if given and "://" not in str(given)}
    if settings.columns and len(files) < 2 and len(settings.inputs) < 2:
        raise HopedError(
            f"{json_file} holds JSON, which has no columns; leave --columns out, and name the keys with "
            "HOPED_FIELDS_SOURCE, HOPED_FIELDS_TARGET, HOPED_FIELDS_WEIGHT or HOPED_FIELDS_TIME"
        )


def check_first_times(path: Path, batch: EventBatch) -> None:
    """A clock that counts seconds passes through some numbers like 20240131, but does not keep to them."""
    times = batch.time[~np.isnan(batch.time)]
    if len(times) and dates.like_yyyymmdd(times).all():
        raise HopedError(f"{path}: the first time {dates.doubt(times[0])}")
