"""Reads edges from a file, a folder or a pattern, in whichever format they are."""

import logging
import lzma
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hoped.errors import HopedError
from hoped.files.advice import FILE
from hoped.files.file_checks import check_first_times
from hoped.files.json_events import json_content
from hoped.files.matrices import matrix_market_table, npz_table
from hoped.files.networkx_list import networkx_table
from hoped.files.other_formats import refuse_other_format
from hoped.files.parquet import parquet_table
from hoped.files.parts import STANDARD_INPUT, parts_of
from hoped.files.rows import Content, Run, Table
from hoped.files.table_events import table_content
from hoped.files.tables import text_table
from hoped.files.text import FileFaultError, blocks, decompressed, format_suffix
from hoped.ingest import dates
from hoped.ingest.columns import rows_of
from hoped.ingest.kinds import TwoKinds
from hoped.ingest.values import listed, shown
from hoped.model.events import ADD, EventBatch
from hoped.settings import Settings

log = logging.getLogger(__name__)

_PARQUET_SUFFIXES = (".parquet", ".pq")
_PARQUET_START = b"PAR1\x15"  # PAR1 alone could be an id
_ZIP_START = b"PK\x03\x04"
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


def read_edges(
    path: Path, settings: Settings, progress: Callable[[float], object] | None = None, *, passes_time_on: bool = False
) -> Iterator[EventBatch]:
    """Stream the events, in batches that are never empty. The first fault raises `HopedError`, and so does no event.

    `passes_time_on` says that the times must be right even though `settings` has no use for them.
    """
    parts = parts_of(path)
    sizes = [part.stat().st_size if part.is_file() else 0 for part in parts]
    whole, done, total = _Input(path, len(parts), settings, passes_time_on), 0, sum(sizes)
    for part, size in zip(parts, sizes, strict=True):
        with _opened(part) as raw, ExitStack() as stack:
            content = _content(raw, part, stack, settings, passes_time_on)
            for run in whole.runs_of(content, part) if content else ():
                assert content
                batch = whole.accept(run, content, part)
                if progress and size:
                    progress((done + size * (run.share or (1.0 if raw.closed else raw.tell() / size))) / total)
                if len(batch):
                    yield batch
        done += size
    whole.finish()


def log_understood(name: object, description: str, batch: EventBatch, remark: str = "") -> None:
    row = int(np.argmax(batch.op == ADD))
    edge = f"{shown(batch.source[row].as_py())} -> {shown(batch.target[row].as_py())}, weight {batch.weight[row]:g}"
    if not np.isnan(batch.time[row]):
        edge += f", at {np.datetime64(int(batch.time[row]), 's')}Z"
    first = f"the first edge is {edge}" if batch.op[row] == ADD else "it starts with deletions"
    log.info("%s: %s; %s%s", name, description, first, remark)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedReader]:
    """Gives each fault in the file its name."""
    is_piped = path == STANDARD_INPUT
    try:
        with open(0 if is_piped else path, "rb", closefd=not is_piped) as raw:
            yield raw
    except FileFaultError as fault:
        is_plain = not is_piped and format_suffix(path) == path.suffix.lower()
        file = shlex.quote(str(path)) if is_plain else "UNPACKED_FILE"
        raise HopedError(f"{_named(path)}, {fault}".replace(FILE, file)) from None
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({str(error).strip()})"
        raise HopedError(f"cannot read {_named(path)}: {cause}") from None


def _named(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _content(
    raw: BufferedReader, path: Path, stack: ExitStack, settings: Settings, passes_time_on: bool
) -> Content | None:
    """None for a file without a row."""
    suffix, start = format_suffix(path), raw.peek(5)
    # pandas users give names like edges.parquet.gzip to files that are compressed only within.
    is_parquet = start.startswith(b"PAR1" if suffix in _PARQUET_SUFFIXES else _PARQUET_START)
    stream = raw if is_parquet else decompressed(raw, path)
    table: Table | None
    if is_parquet or suffix in _PARQUET_SUFFIXES:
        table = parquet_table(_seekable(stream, raw, stack), settings)
    elif suffix == ".npz" or (path == STANDARD_INPUT and start.startswith(_ZIP_START)):
        table = npz_table(_seekable(stream, raw, stack), settings)
    else:
        later = blocks(stream)
        if (first := next(later, None)) is None:
            return None
        text = chain([first], later)
        refuse_other_format(first, suffix)
        if suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(first.data):
            return json_content(first, text, path, settings, passes_time_on)
        table = matrix_market_table(first, later, settings) or networkx_table(first, text, settings)
        if not table and suffix == ".mtx" and settings.header is None:
            raise FileFaultError(
                "line 1", "%%MatrixMarket is missing; give --header if a size line comes first, or else --no-header"
            )
        table = table or text_table(text, suffix, settings)
    doubts_dates = dates.are_doubted(settings.fields, settings.needs_time or passes_time_on)
    return table and table_content(table, path, settings, doubts_dates)


def _seekable(stream: BinaryIO, raw: BufferedReader, stack: ExitStack) -> BinaryIO:
    if stream is raw and raw.seekable():
        return raw
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


class _Input:
    """What holds across all parts: the same columns, the two kinds of nodes, and the count of skipped rows."""

    def __init__(self, path: Path, parts: int, settings: Settings, passes_time_on: bool) -> None:
        self._path, self._parts, self._settings = path, parts, settings
        self._doubts_dates = dates.are_doubted(settings.fields, settings.needs_time or passes_time_on)
        self._first: tuple[Path, str] | None = None  # the first part, and its columns
        self._has_events = False
        self._two_kinds = TwoKinds()
        self._skipped, self._first_skipped = 0, ""

    def runs_of(self, content: Content, part: Path) -> Iterator[Run]:
        """A part without rows counts too, since it may hold the header of the others."""
        self._first = first, columns = self._first or (part, content.columns)
        if content.columns != columns:
            raise HopedError(
                f"{part} has {content.columns}, but {first} has {columns}; choose files that are alike with a "
                "pattern. If only one has the header, join them with cat, that one first, and give - as the file"
            )
        return content.runs

    def accept(self, run: Run, content: Content, part: Path) -> EventBatch:
        if run.fault and not self._settings.skip_bad_rows:
            raise run.fault
        if run.fault and not self._skipped:
            self._first_skipped = f"{_named(part)}, {str(run.fault).partition('; ')[0]}"  # without its advice
        self._skipped += run.unusable
        if not len(run.batch):
            return run.batch
        if not self._has_events:
            self._start(run, content, part)
        if content.kinds and self._settings.types is None:
            self._two_kinds.check(run.batch, _named(self._path), content.kinds)
        if run.undirected is None or self._settings.undirected or not run.undirected.any():
            return run.batch
        return _both_ways(run.batch, run.undirected)

    def finish(self) -> None:
        skipped = f"{self._skipped:,} unusable row{'s' * (self._skipped > 1)}; the first is {self._first_skipped}"
        if not self._has_events:
            raise HopedError(f"{_named(self._path)} holds no edges" + f", but {skipped}" * bool(self._skipped))
        if self._skipped:
            log.warning("skipped %s", skipped)

    def _start(self, run: Run, content: Content, part: Path) -> None:
        self._has_events, name = True, _named(self._path)
        files = f"{self._parts:,} files of " * (self._parts > 1)
        remark = content.remark
        if run.undirected is not None and run.undirected.any():
            remark += "; edges that the file calls undirected go both ways"
        log_understood(name, f"{files}{content.format}, with {content.columns}", run.batch, remark)
        if content.ignored:
            log.warning(
                "ignoring the columns %s; if one is a weight or a time, say so with --columns", listed(content.ignored)
            )
        if self._doubts_dates:
            check_first_times(part, run.batch)


def _both_ways(batch: EventBatch, undirected: NDArray[np.bool_]) -> EventBatch:
    """Each undirected event is followed by its reverse. A loop or an erase has none."""
    rows = np.repeat(np.arange(len(batch)), 1 + (undirected & np.asarray(pc.not_equal(batch.source, batch.target))))
    twice, is_reverse = rows_of(batch, rows), np.diff(rows, prepend=-1) == 0
    ends = twice.source, twice.target
    return replace(twice, source=pc.if_else(is_reverse, *ends[::-1]), target=pc.if_else(is_reverse, *ends))
