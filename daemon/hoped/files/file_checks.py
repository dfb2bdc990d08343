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


class TwoKinds:
    """Watches a file of, say, users and movies, where user 1 and movie 1 would become one node."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._only_warns = path, bool(settings.columns)
        self._sides: list[set[str]] = [set(), set()]

    def check(self, batch: EventBatch) -> None:
        if not self._sides:
            return
        sources, targets = (
            set(np.asarray(ids.filter(batch.op == ADD).unique())) - known
            for ids, known in zip((batch.source, batch.target), self._sides, strict=True)
        )
        self._sides[0] |= sources
        self._sides[1] |= targets
        if both := sources & self._sides[1] or targets & self._sides[0]:
            message = (
                f"{self._path}: the sources and the targets are different kinds of things, but {shown(min(both))} is "
                "on both sides and would be one node; give one side's ids a prefix, as in u1 and m1"
            )
            if not self._only_warns:
                raise HopedError(f"{message}, or give --columns if an id means the same on both sides")
            log.warning("%s", message)
            self._sides = []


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
        log.warning("%s: %s is read as a node; if it marks a missing id, drop those rows", path, shown(min(nulls)))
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
    if settings.columns and not files > {json_file}:
        raise HopedError(
            f"{json_file} holds JSON, which has no columns; leave --columns out, and name the keys with "
            "HOPED_FIELDS_SOURCE, HOPED_FIELDS_TARGET, HOPED_FIELDS_WEIGHT or HOPED_FIELDS_TIME"
        )


def check_first_times(path: Path, batch: EventBatch) -> None:
    """A clock that counts seconds passes through some numbers like 20240131, but does not keep to them."""
    times = batch.time[~np.isnan(batch.time)]
    if len(times) and dates.like_yyyymmdd(times).all():
        raise HopedError(f"{path}: the first time {dates.doubt(times[0])}")
