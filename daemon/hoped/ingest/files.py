"""Reads a whole file of edges: a text table, JSON Lines or Parquet."""

import lzma
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hoped.errors import HopedError
from hoped.events import EventBatch
from hoped.ingest.columns import checked
from hoped.ingest.decode import Decoder
from hoped.ingest.headers import header_places, listed_places
from hoped.ingest.layout import layout_of
from hoped.ingest.tables import Rows, table_rows
from hoped.ingest.text import Block, FileFaultError, blocks, decompressed, format_suffix
from hoped.records import RejectedRecord
from hoped.settings import Settings

_PARQUET_ROWS = 2**18
_PARQUET_SUFFIXES = (".parquet", ".pq")
_PARQUET_START = b"PAR1\x15"  # PAR1 alone could be an id
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


def read_edges(
    path: Path, settings: Settings, progress: Callable[[float], object] | None = None
) -> Iterator[EventBatch]:
    """Stream the file's events, in batches that are never empty. The first fault raises `HopedError`."""
    path = Path(path)
    try:
        with path.open("rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            for batch, fraction in _batches(raw, path, settings):
                if progress and size:
                    progress(fraction or (1.0 if raw.closed else raw.tell() / size))
                if len(batch):
                    yield batch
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


def _batches(raw: BufferedReader, path: Path, settings: Settings) -> Iterator[tuple[EventBatch, float | None]]:
    """Each batch, and the share that is read where the position in the file does not tell."""
    suffix = format_suffix(path)
    # pandas users give names like edges.parquet.gzip to files that are compressed only within.
    if raw.peek(5).startswith(b"PAR1" if suffix in _PARQUET_SUFFIXES else _PARQUET_START):
        yield from _parquet_batches(raw, settings)
    elif suffix in _PARQUET_SUFFIXES:
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(decompressed(raw, path), unpacked)
            yield from _parquet_batches(unpacked, settings)
    else:
        text = blocks(decompressed(raw, path))
        for first in text:
            whole = chain([first], text)
            if suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(first.data):
                yield from ((batch, None) for batch in _json_batches(whole, path, settings))
            elif layout := layout_of(first, suffix, settings):
                yield from ((_events(rows, "line", settings), None) for rows in table_rows(whole, layout))


def _json_batches(text: Iterator[Block], path: Path, settings: Settings) -> Iterator[EventBatch]:
    decoder = Decoder(settings.fields, settings.needs_time)
    for block in text:
        lines = block.data.split(b"\n")[:-1]
        # Short runs, so that a file of junk is refused at once.
        for start in range(0, len(lines), 2**16):
            batch, rejections = decode_lines(decoder, lines[start : start + 2**16], block.first_line + start, path)
            for rejection in rejections:
                position, reason = rejection.position, rejection.reason
                if reason.startswith("not valid JSON"):
                    reason += "; each line must hold one whole object or array"
                index = f", index {position['index']}" if "index" in position else ""
                raise FileFaultError(f"line {position['line']}{index}", reason)
            yield batch


def _parquet_batches(file: BinaryIO, settings: Settings) -> Iterator[tuple[EventBatch, float]]:
    parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20)
    names = [name for name in _flat(parquet.schema_arrow.empty_table()).column_names if not name.startswith("__index_")]
    try:
        places = listed_places(settings.columns) if settings.columns else header_places(names, settings.fields)
        if max(places.values()) >= len(names):
            raise ValueError(f"--columns {settings.columns} names more than the file's {len(names)} columns")
    except ValueError as error:
        raise FileFaultError("schema", str(error)) from None
    done = 0
    for batch in parquet.iter_batches(_PARQUET_ROWS, columns=sorted({names[place] for place in places.values()})):
        table = _flat(pa.table(batch))
        columns = {part: table[names[place]].combine_chunks() for part, place in places.items()}
        columns = {part: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for part, c in columns.items()}
        rows = Rows(columns, done + 1 + np.arange(len(batch)))
        done += len(batch)
        yield _events(rows, "row", settings), done / parquet.metadata.num_rows


def _flat(table: pa.Table) -> pa.Table:
    """Nested columns under dotted names."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _events(rows: Rows, unit: str, settings: Settings) -> EventBatch:
    batch, problems = checked(rows.columns, {}, time_unit=settings.fields.time_unit, needs_time=settings.needs_time)
    if problems:
        first = min(problems)
        raise FileFaultError(f"{unit} {rows.numbers[first]}", f"the {problems[first]}")
    return batch
