"""Reads a whole file of edges: a text table, JSON Lines or Parquet."""

import logging
import lzma
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hoped.errors import HopedError
from hoped.files.file_checks import (
    JsonKeys,
    TwoKinds,
    check_columns_are_for_another,
    check_first_ids,
    check_first_times,
)
from hoped.files.headers import PartColumns, header_columns, listed_columns, names_two_kinds, without_time
from hoped.files.layout import Layout, layout_of
from hoped.files.tables import TableRows, table_rows
from hoped.files.text import FileFaultError, TextBlock, blocks, decompressed, format_suffix
from hoped.ingest import dates
from hoped.ingest.columns import checked
from hoped.ingest.decode import Decoder
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.settings import Settings

log = logging.getLogger(__name__)

_PARQUET_ROWS = 2**18
_PARQUET_SUFFIXES = (".parquet", ".pq")
_PARQUET_START = b"PAR1\x15"  # PAR1 alone could be an id
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


def read_edges(
    path: Path, settings: Settings, progress: Callable[[float], object] | None = None, *, passes_time_on: bool = False
) -> Iterator[EventBatch]:
    """Stream the file's events, in batches that are never empty. The first fault raises `HopedError`.

    `passes_time_on` says that the times must be right even though `settings` has no use for them.
    """
    path = Path(path)
    reader = _Reader(path, settings, passes_time_on)
    checks_times = reader.doubts_dates
    try:
        with path.open("rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            for batch, fraction in reader.batches(raw):
                if progress and size:
                    progress(fraction or (1.0 if raw.closed else raw.tell() / size))
                if len(batch):
                    if checks_times:
                        check_first_times(path, batch)
                        checks_times = False
                    yield batch
    except IsADirectoryError:
        raise HopedError(
            f"{path} is a folder, but one file is needed; join the parts of a Parquet data set into one file, as "
            "pyarrow.parquet.write_table(pyarrow.parquet.read_table(FOLDER), FILE) does"
        ) from None
    except FileFaultError as fault:
        raise HopedError(f"{path}, {fault}") from None
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({str(error).strip()})"
        raise HopedError(f"cannot read {path}: {cause}") from None


def decode_lines(
    decoder: Decoder, lines: list[bytes], first_line: int, path: Path
) -> tuple[EventBatch, list[RejectedRecord]]:
    """Decode JSON Lines, passing over blank ones."""
    filled = [index for index, line in enumerate(lines) if line and not line.isspace()]
    values = lines if len(filled) == len(lines) else [lines[index] for index in filled]
    return decoder.decode(values, lambda index: {"file": str(path), "line": first_line + filled[index]})


class _Reader:
    """One pass over one file."""

    def __init__(self, path: Path, settings: Settings, passes_time_on: bool) -> None:
        self._path, self._settings, self._passes_time_on = path, settings, passes_time_on
        self.doubts_dates = dates.are_doubted(settings.fields, settings.needs_time or passes_time_on)

    def batches(self, raw: BufferedReader) -> Iterator[tuple[EventBatch, float | None]]:
        """Each batch, and the share that is read where the position in the file does not tell."""
        suffix = format_suffix(self._path)
        # pandas users give names like edges.parquet.gzip to files that are compressed only within.
        if raw.peek(5).startswith(b"PAR1" if suffix in _PARQUET_SUFFIXES else _PARQUET_START):
            yield from self._parquet(raw)
        elif suffix in _PARQUET_SUFFIXES:
            with tempfile.TemporaryFile() as unpacked:
                shutil.copyfileobj(decompressed(raw, self._path), unpacked)
                yield from self._parquet(unpacked)
        else:
            text = blocks(decompressed(raw, self._path))
            for first in text:
                whole = chain([first], text)
                if suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(first.data):
                    yield from ((batch, None) for batch in self._json(whole))
                elif layout := layout_of(first, suffix, self._settings):
                    yield from ((batch, None) for batch in self._table(whole, layout))

    def _table(self, text: Iterator[TextBlock], layout: Layout) -> Iterator[EventBatch]:
        if layout.konect_kind == "sym" and not self._settings.undirected:
            log.warning("%s is marked as undirected (%% sym); add --undirected to get both directions", self._path)
        return self._events(
            table_rows(text, layout), "line", layout.names, layout.column_of, layout.konect_kind == "bip"
        )

    def _json(self, text: Iterator[TextBlock]) -> Iterator[EventBatch]:
        path, fields = self._path, self._settings.fields
        check_columns_are_for_another(path, self._settings)
        decoder, keys = (
            Decoder(fields, self._settings.needs_time, self._passes_time_on, self._settings.kinds),
            JsonKeys(path, fields),
        )
        held: list[EventBatch] = []  # while a key is missing, so that a small file fails before any of it is used
        for block in text:
            lines = block.data.split(b"\n")[:-1]
            # Short runs, so that a file of junk is refused at once.
            for start in range(0, len(lines), 2**16):
                run = lines[start : start + 2**16]
                batch, rejections = decode_lines(decoder, run, block.first_line + start, path)
                if rejections:
                    raise self._json_fault(rejections[0])
                keys.watch(run, batch)
                held.append(batch)
                while len(held) > bool(keys.fault()):
                    yield held.pop(0)
        if fault := keys.fault():
            raise HopedError(fault)

    def _json_fault(self, rejection: RejectedRecord) -> FileFaultError:
        position, reason = rejection.position, rejection.reason
        if reason.startswith("not valid JSON"):
            reason += "; each line must hold one whole object or array"
        elif reason.startswith(f"{self._settings.fields.time} is ") and not self._settings.needs_time:
            reason += '; to leave the times unread, set fields.time = ""'
        index = f", index {position['index']}" if "index" in position else ""
        return FileFaultError(f"line {position['line']}{index}", reason)

    def _parquet(self, file: BinaryIO) -> Iterator[tuple[EventBatch, float]]:
        # Spark's INT96 timestamps would wrap around as nanoseconds.
        parquet = pq.ParquetFile(
            file, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit="us"
        )
        names = _flat(parquet.schema_arrow.empty_table()).column_names
        names, chosen = [name for name in names if not name.startswith("__index_")], self._settings.columns
        try:
            column_of = listed_columns(chosen) if chosen else header_columns(names, self._settings.fields)
            if max(column_of.values()) >= len(names):
                raise ValueError(f"--columns {chosen} names more than the file's {len(names)} columns")
        except ValueError as error:
            raise FileFaultError("schema", str(error)) from None
        done = 0
        for batch in self._events(_parquet_rows(parquet, names, column_of), "row", names, column_of):
            done += len(batch)
            yield batch, done / parquet.metadata.num_rows

    def _events(
        self,
        table: Iterator[TableRows],
        unit: str,
        names: Sequence[str],
        column_of: PartColumns,
        bipartite: bool = False,
    ) -> Iterator[EventBatch]:
        settings = self._settings
        two_kinds = TwoKinds(self._path, settings) if bipartite or names_two_kinds(names, column_of) else None
        time_name = dict(enumerate(names)).get(column_of.get("time", -1)) or "time"
        for number, rows in enumerate(table):
            batch, problems = checked(
                rows.columns,
                {"time": time_name},
                time_unit=settings.fields.time_unit,
                needs_time=settings.needs_time,
                doubts_dates=self.doubts_dates,
                kinds=settings.kinds,
            )
            if problems:
                reason = problems[first := min(problems)]
                if "time" in column_of and reason.startswith(f"{time_name} is ") and not settings.needs_time:
                    reason += f"; to leave the times unread, give --columns {without_time(column_of)}"
                raise FileFaultError(f"{unit} {rows.numbers[first]}", f"the {reason}")
            if number == 0:
                check_first_ids(self._path, batch, settings)
            if two_kinds:
                two_kinds.check(batch)
            yield batch


def _parquet_rows(parquet: pq.ParquetFile, names: Sequence[str], column_of: PartColumns) -> Iterator[TableRows]:
    done = 0
    for batch in parquet.iter_batches(_PARQUET_ROWS, columns=sorted({names[index] for index in column_of.values()})):
        table = _flat(pa.table(batch))
        columns = {part: table[names[index]].combine_chunks() for part, index in column_of.items()}
        columns = {part: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for part, c in columns.items()}
        yield TableRows(columns, done + 1 + np.arange(len(batch)))
        done += len(batch)


def _flat(table: pa.Table) -> pa.Table:
    """Nested columns under dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
