"""Splits the blocks of a text table into columns."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from hoped.files.headers import ENDS
from hoped.files.layout import SPACE, Layout, cells
from hoped.files.text import FileFaultError, TextBlock
from hoped.ingest.values import shown


class TableRows(NamedTuple):
    columns: dict[str, pa.Array]  # by part
    numbers: NDArray[np.int64]  # each row's line in the file


def table_rows(blocks: Iterator[TextBlock], layout: Layout) -> Iterator[TableRows]:
    """Arrow splits a block of regular rows. One with oddities or faults goes line by line."""
    for block in blocks:
        if (above := layout.first_line - block.first_line) > 0:
            block = TextBlock(layout.first_line, block.data.split(b"\n", above)[-1])
        if not block.data:
            continue
        rows = _regular_rows(block, layout) or _odd_rows(block, blocks, layout)
        yield _without_headers(rows, layout) if layout.header_recurs else rows


def _without_headers(rows: TableRows, layout: Layout) -> TableRows:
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
    return TableRows({part: column.filter(keep) for part, column in rows.columns.items()}, rows.numbers[keep])


def _regular_rows(block: TextBlock, layout: Layout) -> TableRows | None:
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
    return TableRows(columns, block.first_line + np.arange(len(table[0])))


def _split_at_spaces(data: bytes, layout: Layout) -> dict[int, pa.Array] | None:
    lines = pc.split_pattern(pa.array([data[:-1]], pa.large_string()), "\n").values
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    if (np.diff(words.offsets) != layout.width).any():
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
    surplus = table.columns[layout.width :]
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


def _odd_rows(block: TextBlock, later: Iterator[TextBlock], layout: Layout) -> TableRows:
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

    def next_row() -> list[str]:
        if layout.separator is None:
            return cells(next(lines), None)
        line, before = waiting[-1], number
        try:
            row = next(reader)
        except csv.Error as error:
            if number > before + 1 or layout.separator == " " or "expected after" not in str(error):
                raise
            row = _cells_as_spelled(line, layout.separator)
        return [cell.strip(SPACE) for cell in row]

    columns: dict[int, list[str]] = {index: [] for index in layout.column_of.values()}
    numbers = []
    while waiting:
        line, start = waiting[-1], number + 1
        try:
            if layout.is_comment(line.lstrip(SPACE)):
                next(lines)
                continue
            row = next_row()
            if not any(row):
                continue
            if len(row) < layout.width or any(row[layout.width :]):
                short = "; is the file cut short?" if len(row) < layout.width and not waiting else ""
                raise ValueError(f"{shown(line)} has {len(row)} columns, but the table has {layout.width}{short}")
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
    return TableRows(arrays, np.array(numbers, np.int64))


def _last_line_first(block: TextBlock) -> list[str]:
    return block.data.decode().split("\n")[-2::-1]
