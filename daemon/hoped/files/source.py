"""A file as the daemon's input."""

import logging
import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from hoped.errors import HopedError, UnavailableError
from hoped.files.digest import prefix_digest
from hoped.files.file_checks import JsonKeys, check_columns_are_for_another, check_first_times
from hoped.files.json_events import decode_lines, described
from hoped.files.parts import STANDARD_INPUT, is_pattern, parts_of
from hoped.files.reading import log_understood, read_edges
from hoped.ingest import dates, limits
from hoped.ingest.columns import id_offsets, rows_of
from hoped.ingest.decode import Decoder
from hoped.ingest.rejections import excerpt
from hoped.model.events import ADD, EventBatch
from hoped.model.records import RejectedRecord
from hoped.model.source import Delivery, Position
from hoped.settings import Settings
from hoped.settings.files import FileSettings

log = logging.getLogger(__name__)

_DELIVERY_EVENTS = 50_000
_DELIVERY_BYTES = 24 * _DELIVERY_EVENTS  # the shortest event has 24 bytes
_IDLE_SECONDS = 0.01
_NO_EVENTS = EventBatch.of([], [])


class FileSource:
    """A `Source` that follows a plain `.jsonl` file as it grows, and reads any other file, or several, once."""

    def __init__(self, path: Path, settings: Settings) -> None:
        path = Path(path)
        if path == STANDARD_INPUT:
            raise HopedError("a restart could not read standard input again; give it as --backfill, or name a file")
        is_followed = path.suffix.lower() == ".jsonl" and not path.is_dir() and not is_pattern(path)
        self._reader = (_Followed if is_followed else _ReadOnce)(path, settings)

    def open(self, position: Position | None) -> None:
        self._reader.open(position)

    def catch_up(self) -> None:
        self._reader.catch_up()

    def reaches_start(self) -> bool:
        return True

    def poll(self, timeout: float) -> Delivery:
        deadline = time.monotonic() + timeout
        while True:
            delivery = self._reader.read()
            left = deadline - time.monotonic()
            if len(delivery.events) or delivery.rejections or left <= 0:
                return delivery
            if not delivery.lag:
                time.sleep(min(left, _IDLE_SECONDS))

    def close(self) -> None:
        self._reader.close()


def _accept_gap(path: Path, settings: Settings, what: str) -> None:
    if not settings.accept_gap:
        raise HopedError(
            f"{path} {what}, so events may be missed or counted twice. Put the earlier file back, or give "
            "--accept-gap to keep the graph and read this file from its top"
        )
    log.warning("%s %s; reading it from its top, as --accept-gap allows", path, what)


def _delivery(events: EventBatch, position: Position, lag: int, caught_up: bool, **rest: Any) -> Delivery:
    return Delivery(events, position, lag=lag, behind=frozenset([0] if lag else []), caught_up=caught_up, **rest)


class _Followed:
    """The offset counts bytes. The file is opened anew for each read, so that a replaced one is noticed."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        check_columns_are_for_another(path, settings)
        self._decoder = Decoder(settings)
        self._keys: JsonKeys | None = JsonKeys(path, settings.fields)  # until the first edges are read
        self._position = self._top()
        self._first_size = 0
        self._exhausted: tuple[int, ...] | None = None  # the file's state when it had no further whole line

    @staticmethod
    def _top() -> Position:
        return {"offsets": {"0": 0}, "lines": 0, "mark": "", "in_long_line": False}

    def open(self, position: Position | None) -> None:
        with self._opened() as file:
            if position is not None and "mark" not in position:
                _accept_gap(self._path, self._settings, "is not the input that the saved state was read from")
                position = None
            self._position, self._exhausted = position or self._top(), None
            self._check(file)
            self._first_size = os.fstat(file.fileno()).st_size

    def catch_up(self) -> None:
        with self._opened() as file:
            self._first_size = os.fstat(file.fileno()).st_size

    def read(self) -> Delivery:
        with self._opened() as file:
            status = os.fstat(file.fileno())
            state = (status.st_ino, status.st_size, status.st_ctime_ns)
            if state == self._exhausted:
                return Delivery(_NO_EVENTS, self._position)
            self._check(file)
            start, line = self._position["offsets"]["0"], self._position["lines"] + 1
            file.seek(start)
            data = file.read(_DELIVERY_BYTES)
            if b"\n" not in data:
                data += file.readline(limits.RECORD_BYTES + 1 - len(data))
            *lines, rest = data.split(b"\n", _DELIVERY_EVENTS)
            end = start + len(data) - len(rest)
            in_long_line = self._position["in_long_line"]
            if in_long_line and lines:
                lines[0], in_long_line = b"", False
            events, rejections = decode_lines(self._decoder, lines, line, self._path)
            self._check_first(lines, events, start)
            if not lines and (in_long_line or len(rest) > limits.RECORD_BYTES):
                if not in_long_line:
                    reason = f"the line is over the limit of {limits.RECORD_BYTES} bytes"
                    rejections.append(RejectedRecord({"file": str(self._path), "line": line}, reason, excerpt(rest)))
                end, in_long_line = start + len(rest), True
            self._position = {
                "offsets": {"0": end},
                "lines": line - 1 + len(lines),
                "mark": prefix_digest(file.fileno(), end),
                "in_long_line": in_long_line,
            }
        if start + len(data) >= status.st_size and b"\n" not in rest:
            if rest.strip() and self._first_size and not in_long_line:
                log.warning("%s: line %d is read once it has its line end", self._path, line + len(lines))
            self._exhausted, self._first_size = state, 0
            return Delivery(events, self._position, rejections)
        lag = max(1, (status.st_size - end) * len(lines) // max(end - start, 1))
        return _delivery(events, self._position, lag, end >= self._first_size, rejections=rejections)

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _check_first(self, lines: list[bytes], events: EventBatch, offset: int) -> None:
        if not offset and dates.are_doubted(self._settings.fields, self._settings.needs_time):
            check_first_times(self._path, events)
        if self._keys and (events.op == ADD).any():
            if not offset:
                log_understood(self._path, described(self._settings.fields), events)
            self._keys.watch(lines, events)
            if fault := self._keys.fault():  # only a warning, since later lines may have the key
                log.warning("%s", fault)
            self._keys = None

    def _opened(self) -> BinaryIO:
        try:
            return self._path.open("rb")
        except (IsADirectoryError, PermissionError) as error:
            raise HopedError(f"cannot read {self._path}: {error.strerror}") from None
        except OSError as error:
            raise UnavailableError(f"cannot read {self._path}: {error.strerror}") from None

    def _check(self, file: BinaryIO) -> None:
        offset = self._position["offsets"]["0"]
        if offset and prefix_digest(file.fileno(), offset) != self._position["mark"]:
            _accept_gap(self._path, self._settings, f"was truncated or replaced after {offset} bytes of it were read")
            self._position = self._top()


class _ReadOnce:
    """The offset counts events. A restart reads them again, and goes on only if they have the same digest.

    So a file whose later rows were mended or added resumes, and one that is now read differently does not.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._position: Position = {}
        self._deliveries: Generator[Delivery] | None = None

    def open(self, position: Position | None) -> None:
        self.close()
        if position is not None and "digest" not in position:
            _accept_gap(self._path, self._settings, "is not the input that the saved state was read from")
            position = None
        self._position = position or _Digest().position()
        stamp = self._stamp()
        self._deliveries = None if self._position.get("finished") == stamp else self._read(stamp)

    def catch_up(self) -> None:
        """It is caught up only at the end of the file."""

    def read(self) -> Delivery:
        delivery = next(self._deliveries, None) if self._deliveries else None
        return delivery or Delivery(_NO_EVENTS, self._position)

    def close(self) -> None:
        if self._deliveries:
            self._deliveries.close()

    def _stamp(self) -> str:
        """Differs if the file, or the way to read it, may have changed."""
        settings, parts = self._settings, parts_of(self._path)
        try:
            statuses = [part.stat() for part in parts]
        except OSError as error:
            raise HopedError(f"cannot read {error.filename}: {error.strerror}") from None
        # Saved states hold these stamps. So one file, read with no option but these three, must keep its own.
        first = {"columns", "header", "fields"}
        way = settings.model_copy(update={"header": bool(settings.header)}).model_dump_json(include=first)
        if later := settings.model_dump(include={"types", *FileSettings.model_fields} - first, exclude_defaults=True):
            way += str(sorted(later.items()))
        if parts != [self._path]:
            way += str([(part.name, status.st_size) for part, status in zip(parts, statuses, strict=True)])
        size, changed = sum(status.st_size for status in statuses), max(status.st_ctime_ns for status in statuses)
        return f"{size} {changed} {xxhash.xxh3_64_hexdigest(way.encode())}"

    def _read(self, stamp: str) -> Generator[Delivery]:
        digest, fractions = _Digest(), [0.0]
        known, seen, differs = self._position["offsets"]["0"], 0, False
        for batch in read_edges(self._path, self._settings, fractions.append):
            seen += len(batch)
            total = max(seen, int(seen / (fractions[-1] or 1)))
            if digest.events < known:
                again = known - digest.events
                digest.update(rows_of(batch, slice(again)))
                batch = rows_of(batch, slice(again, None))
                if differs := digest.events == known and digest.position()["digest"] != self._position["digest"]:
                    break
                yield _delivery(_NO_EVENTS, self._position, max(1, total - known), False)
            for start in range(0, len(batch), _DELIVERY_EVENTS):
                events = rows_of(batch, slice(start, start + _DELIVERY_EVENTS))
                digest.update(events)
                self._position = digest.position()
                yield _delivery(events, self._position, max(1, total - digest.events), False)
        if differs or digest.events < known:
            _accept_gap(self._path, self._settings, f"has changed within the {known} events that were read from it")
            self._position = _Digest().position()
            yield from self._read(stamp)
        elif not self._path.is_fifo() and self._stamp() != stamp:
            raise HopedError(f"{self._path} changed while it was read; start again once it is complete")
        else:
            self._position = {**self._position, "finished": stamp}


class _Digest:
    """A digest of events that does not depend on how they were cut into batches."""

    def __init__(self) -> None:
        self.events = 0
        self._hashes = [xxhash.xxh3_64() for _ in range(7)]

    def update(self, batch: EventBatch) -> None:
        parts: list[Any] = [batch.op, batch.weight, batch.time]
        for ids in (batch.source, batch.target):
            offsets = id_offsets(ids)
            parts += [np.diff(offsets), memoryview(ids.buffers()[2])[offsets[0] : offsets[-1]]]
        for running, part in zip(self._hashes, parts, strict=True):
            running.update(part)
        self.events += len(batch)

    def position(self) -> Position:
        digest = xxhash.xxh3_64_hexdigest(b"".join(running.digest() for running in self._hashes))
        return {"offsets": {"0": self.events}, "digest": digest}
