"""Reads a text table: splits its blocks into columns."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from hoped.files.advice import SKIPPING, adjacency_list
from hoped.files.headers import ENDS, as_option
from hoped.files.layout import SEPARATOR_NAMES, SPACE, Layout, cells, layout_of
from hoped.files.rows import Rows, Table
from hoped.files.text import FileFaultError, TextBlock
from hoped.ingest.values import shown
from hoped.settings import Settings

_KONECT_KIND = re.compile(r"%\s*(sym|bip)\b")


def text_table(text: Iterator[TextBlock], suffix: str, settings: Settings) -> Table | None:
    """None if the text holds only comments and blank lines."""
    if len(sign := (settings.separator or "").encode()) > 1:  # Arrow splits at one byte
        text = (TextBlock(block.first_line, block.data.replace(sign, b"\t")) for block in text)
        settings = settings.model_copy(update={"separator": "\t"})
    for block in text:
        if layout := layout_of(block, suffix, settings):
            marks = {found[1] for remark in layout.remarks if (found := _KONECT_KIND.match(remark))}
            separator = sign.decode() or layout.separator or " "
            return Table(
                f"text split at {SEPARATOR_NAMES.get(separator, shown(separator))}",
                layout.names and [*layout.names, *(f"#{n + 1}" for n in range(len(layout.names), layout.width))],
                layout.column_of,
                _table_rows(chain([block], text), layout),
                kinds="user,item" if "bip" in marks else None,
                undirected="sym" in marks,
            )
    return None


def _table_rows(blocks: Iterator[TextBlock], layout: Layout) -> Iterator[Rows]:
    """Arrow splits a block of regular rows. One with oddities or faults goes line by line."""
    for block in blocks:
        if (above := layout.first_line - block.first_line) > 0:
            block = TextBlock(layout.first_line, block.data.split(b"\n", above)[-1])
        if not block.data:
            continue
        rows = _regular_rows(block, layout) or _odd_rows(block, blocks, layout)
        yield _without_headers(rows, layout) if layout.header_recurs else rows


def _without_headers(rows: Rows, layout: Layout) -> Rows:
    def rows_like(source: str, target: str) -> pa.BooleanArray:
        alike = pc.equal(rows.columns["source"], source)
        return pc.and_(alike, pc.equal(rows.columns["target"], target)) if alike.true_count else alike

    source, target = (layout.names[layout.column_of[end]] for end in ENDS)
    if source != target and (swapped := rows_like(target, source)).true_count:
        raise FileFaultError(
            f"line {rows.numbers[np.asarray(swapped)][0]}",
            "the header recurs with its ends swapped; join only files that have their columns in one order",
        )
    if not (repeated := rows_like(source, target)).true_count:
        return rows
    keep = ~np.asarray(repeated)
    return Rows({part: column.filter(keep) for part, column in rows.columns.items()}, rows.numbers[keep], rows.faults)


def _regular_rows(block: TextBlock, layout: Layout) -> Rows | None:
    """None unless each line is one row of the table's width."""
    table = _split_at_spaces(block.data, layout) if layout.separator is None else _split_as_csv(block.data, layout)
    if table is None:
        return None
    comment_signs = (sign for sign in "#%" if sign.encode() in block.data)
    if any(pc.starts_with(table[0], sign).true_count for sign in comment_signs):
        return None
    columns = {part: table[index] for part, index in layout.column_of.items()}
    if pc.equal(columns["source"], "").true_count:
        return None
    return Rows(columns, block.first_line + np.arange(len(table[0])))


def _split_at_spaces(data: bytes, layout: Layout) -> dict[int, pa.Array] | None:
    lines = pc.split_pattern(pa.array([data[:-1]], pa.large_string()), "\n").values
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    widths = np.diff(words.offsets)
    if (widths < layout.width if layout.open_ended else widths != layout.width).any():
        return None
    return {
        index: words.values.take(words.offsets.to_numpy()[:-1] + index) for index in {0, *layout.column_of.values()}
    }


def _split_as_csv(data: bytes, layout: Layout) -> dict[int, pa.Array] | None:
    if b'"' in data and not _quotes_enclose_cells(data, layout.separator or " "):
        return None
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(autogenerate_column_names=True, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types={f"f{index}": pa.large_string() for index in range(layout.width)}, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    surplus = [] if layout.open_ended else table.columns[layout.width :]
    if table.num_columns < layout.width or any(column.null_count < len(column) for column in surplus):
        return None
    if b'"' in data and table.num_rows != data.count(b"\n"):
        return None
    return {index: pc.ascii_trim_whitespace(table[index].chunk(0)) for index in {0, *layout.column_of.values()}}


def _quotes_enclose_cells(data: bytes, separator: str) -> bool:
    """Arrow passes a quote that never ends, takes one after a space for text, and drops those of `"Al" Y`."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    # Before the block's first byte comes, by wrapping around, its last: a line end.
    beside = text[quotes[::2] - 1].tobytes() + text[quotes[1::2] + 1].tobytes()
    return len(quotes) % 2 == 0 and not beside.translate(None, f'"\n{separator}'.encode())


def _cells_as_spelled(line: str, separator: str) -> list[str]:
    """Splits a line in which text follows a closing quote. Quotes that do not enclose their cell are part of it."""
    sign = re.escape(separator)
    found = re.findall(f' *+(?:"((?:[^"]|"")*+)" *|([^{sign}]*)){sign}', line + separator)
    return [bare or quoted.replace('""', '"') for quoted, bare in found]


def _odd_rows(block: TextBlock, later: Iterator[TextBlock], layout: Layout) -> Rows:
    """Also takes blocks from `later`, if a quoted cell goes on there."""
    waiting = _last_line_first(block)
    number = block.first_line - 1

    def following_lines() -> Iterator[str]:
        nonlocal number
        while True:
            while waiting:
                number += 1
                yield waiting.pop() + "\n"
            if (more := next(later, None)) is None:
                return
            waiting.extend(_last_line_first(more))

    lines = following_lines()
    reader = csv.reader(lines, delimiter=layout.separator or " ", skipinitialspace=True, strict=True)

    open_quote = f'(^|{re.escape(layout.separator or " ")}) *"([^"]|"")*+$'

    def next_row() -> list[str]:
        if layout.separator is None:
            return cells(next(lines), None)
        line, before = waiting[-1], number
        try:
            row = next(reader)
        except csv.Error:
            if number > before + 1 or layout.separator == " " or re.search(open_quote, line):
                raise
            row = _cells_as_spelled(line, layout.separator)
        return [cell.strip(SPACE) for cell in row]

    columns: dict[int, list[str]] = {index: [] for index in layout.column_of.values()}
    numbers, faults = [], []
    while waiting:
        line, start = waiting[-1], number + 1
        try:
            if layout.is_comment(line.lstrip(SPACE)):
                next(lines)
                continue
            row = next_row()
            if not any(row):
                continue
            if not layout.fits(row):
                faults.append((start, _misfit(line, len(row), layout, is_last=not waiting)))
                continue
            if number > start and any("\n" in row[layout.column_of[end]] for end in ENDS):
                raise ValueError("an id holds a line break; is there a stray quote?")
        except ValueError as error:
            raise FileFaultError(f"line {start}", str(error)) from None
        except csv.Error as error:
            raise FileFaultError(f"line {start}", f"a stray quote or an oversized cell ({error})") from None
        numbers.append(start)
        for index, values in columns.items():
            values.append(row[index])
    arrays = {part: pa.array(columns[index], pa.large_string()) for part, index in layout.column_of.items()}
    return Rows(arrays, np.array(numbers, np.int64), faults)


def _misfit(line: str, width: int, layout: Layout, is_last: bool) -> str:
    reason = f"{shown(line)} has {width} columns, but the table has {layout.width}"
    if width < layout.width and is_last:
        reason += "; is the file cut short? If not"
    elif width > layout.width and max(layout.column_of.values()) < len(layout.names) - 1:
        return f"{reason}; if the extra cells belong to the last column, give {as_option(layout.column_of)}"
    elif not layout.names:
        reason += f"; if each row lists a node and its neighbours, it is {adjacency_list(layout.separator)}\nIf not"
    else:
        reason += "; put a cell that holds the separator in double quotes. Or"
    return f"{reason}, {SKIPPING}"


def _last_line_first(block: TextBlock) -> list[str]:
    return block.data.decode().split("\n")[-2::-1]
