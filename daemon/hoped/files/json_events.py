"""Reads events in JSON: a record on each line, or one array over many lines."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from hoped.errors import HopedError
from hoped.files.advice import SKIPPING
from hoped.files.file_checks import JsonKeys, check_columns_are_for_another
from hoped.files.rows import Content, Run
from hoped.files.text import FileFaultError, TextBlock
from hoped.ingest import limits
from hoped.ingest.decode import Decoder
from hoped.ingest.kinds import kinds_named
from hoped.ingest.values import shown
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.settings import Fields, Settings

_RUN = 2**16  # short, so that a file of junk is refused at once
_OPEN_ARRAY = re.compile(rb"\s*\[[ \t]*(\{.*)?(?<=[\[{,])[ \t]*\n")

type _Records = Iterator[tuple[int, list[bytes]]]  # the number of the first, and some records


def json_content(
    first: TextBlock, text: Iterator[TextBlock], path: Path, settings: Settings, passes_time_on: bool
) -> Content:
    fields = settings.fields
    check_columns_are_for_another(path, settings)
    decoder = Decoder(settings, passes_time_on)
    if _OPEN_ARRAY.match(first.data):
        runs = _runs(_items(text), "item", decoder, path, settings)
    else:
        runs = _runs(((b.first_line, b.data.split(b"\n")[:-1]) for b in text), "line", decoder, path, settings)
    return Content("JSON", described(fields), runs, kinds_named(fields.source, fields.target))


def described(fields: Fields) -> str:
    parts = ("source", "target", "weight", "time")
    return ", ".join(f"{part} {shown(name)}" for part in parts if (name := getattr(fields, part)))


def decode_lines(
    decoder: Decoder, lines: list[bytes], first_line: int, path: Path
) -> tuple[EventBatch, list[RejectedRecord]]:
    """Decode JSON Lines, passing over blank ones."""
    filled = [index for index, line in enumerate(lines) if line and not line.isspace()]
    values = lines if len(filled) == len(lines) else [lines[index] for index in filled]
    return decoder.decode(values, lambda index: {"file": str(path), "line": first_line + filled[index]})


def _items(text: Iterator[TextBlock]) -> _Records:
    whole = bytearray()
    for block in text:
        whole += block.data
        if len(whole) > limits.ARRAY_FILE_BYTES:
            raise FileFaultError("as one array", f"over the limit of {limits.ARRAY_FILE_BYTES} bytes; write JSON Lines")
    try:
        items = msgspec.json.decode(whole, type=list[msgspec.Raw])
    except (ValueError, RecursionError) as error:
        raise FileFaultError("as one array", str(error)) from None
    yield 1, list(map(bytes, items))


def _runs(records: _Records, unit: str, decoder: Decoder, path: Path, settings: Settings) -> Iterator[Run]:
    keys = JsonKeys(path, settings.fields)
    held: list[Run] = []  # while a key is missing, so that a small file fails before any of it is used
    for number, lines in records:
        for start in range(0, len(lines), _RUN):
            run = lines[start : start + _RUN]
            batch, rejections = decode_lines(decoder, run, number + start, path)
            fault = _fault(rejections, len(batch), unit, settings) if rejections else None
            if fault and not settings.skip_bad_rows:
                raise fault
            keys.watch(run, batch)
            held.append(Run(batch, sum(rejection.events for rejection in rejections), fault))
            while len(held) > bool(keys.fault()):
                yield held.pop(0)
    if missing := keys.fault():
        raise HopedError(missing)


def _fault(rejections: list[RejectedRecord], usable: int, unit: str, settings: Settings) -> FileFaultError:
    position, reason = rejections[0].position, rejections[0].reason
    if reason.startswith(f"{settings.fields.time} is ") and not settings.needs_time:
        reason += '; to leave the times unread, set fields.time = ""'
    if len(rejections) <= usable:
        reason += f"; {SKIPPING}"
    elif reason.startswith("not valid JSON"):
        reason += "; each line must hold one whole object or array"
    index = f", index {position['index']}" if "index" in position else ""
    return FileFaultError(f"{unit} {position['line']}{index}", reason)
