"""Learns a text table's separator, header and columns from its first lines. What is ambiguous is an error."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from hoped.files.advice import ask_for_columns, refuse_matrix
from hoped.files.first_row import NUMBER, first_is_header, has_kin, is_edge
from hoped.files.headers import ENDS, as_option, columns_of, is_header, listed_columns
from hoped.files.rows import PartColumns
from hoped.files.text import FileFaultError, TextBlock
from hoped.ingest import limits
from hoped.ingest.values import shown
from hoped.settings import Fields, Settings

SPACE = " \t\r\n\v\f"
SEPARATOR_NAMES = {"\t": "tab", " ": "space"}
_HEADER_ROWS, _SEPARATOR_ROWS, _TITLE_ROWS = 5000, 200, 20
_SEPARATORS = "\t;,| "
_PLAIN_COMMENT = re.compile(r"[#%]+(\s|$)")
_NO_ROW = re.compile(r'[\s,;"]*|"?sep=."?')  # Excel writes bare separators, and a line that names the separator
_NAMED_SEPARATOR = re.compile(r'"?sep=([\t;,|])"?')
_TORN = re.compile(r'.*[,;]|.*\t.*|[^"]*"[^"]*')  # a cell that was cut at the wrong sign
_WORD = re.compile(f"[^{SPACE}]+")


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None for runs of spaces and tabs
    width: int
    open_ended: bool  # a row may have further cells
    column_of: PartColumns
    first_line: int  # the first that may hold an edge
    names: list[str]  # the header, if there is one
    header_recurs: bool  # a row like the header is no edge, but comes from files that were joined
    numeric: bool  # the first ids are numbers
    remarks: frozenset[str]  # the comments above the first edge
    fields: Fields

    def is_comment(self, line: str) -> bool:
        """Tell a comment from a row whose id is like #python. Raises ValueError if it could be either."""
        if not line.startswith(("#", "%")):
            return False
        spaced = _PLAIN_COMMENT.match(line)
        fits = self.fits(cells(line, self.separator))
        if line in self.remarks or not fits or (spaced and self.separator is None):
            return True
        if self.separator is not None and not spaced and not self.numeric:
            return False
        if is_header(_unmarked_cells(line, self.separator), self.fields):
            return True
        remedy = (
            f"put a space after a comment's {line[0]}, or separate the columns by commas"
            if self.separator is None
            else "remove it if it is a comment, or else put its first cell in double quotes"
        )
        raise ValueError(f"{shown(line)} could be a comment or an edge; {remedy}")

    def fits(self, row: list[str]) -> bool:
        return _fits(row[: self.width] if self.open_ended else row, self.width)


def cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return _WORD.findall(line)
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # the reader of rows reports it, with its line
        row = line.split(separator)
    return [cell.strip(SPACE) for cell in row]


def layout_of(block: TextBlock, suffix: str, settings: Settings) -> Layout | None:
    """None if the block holds only comments and blank lines."""
    lines: dict[int, str] = {}
    sample: dict[int, str] = {}  # those that are not plainly comments
    stated = settings.separator
    for number, line in enumerate(block.data.decode().split("\n"), block.first_line):
        if not stated and (named := _NAMED_SEPARATOR.fullmatch(line)):
            stated = named[1]
        if not _NO_ROW.fullmatch(line):
            lines[number] = line
            sample |= {} if _PLAIN_COMMENT.match(line.lstrip()) else {number: line}
        if len(sample) <= _SEPARATOR_ROWS and max(map(line.count, _SEPARATORS)) >= limits.SEPARATORS_IN_LINE:
            raise FileFaultError(f"line {number}", f"over the limit of {limits.SEPARATORS_IN_LINE} separators")
        if len(sample) == _HEADER_ROWS:
            break
    if not sample:
        return None
    unmarked = {number: line for number, line in sample.items() if line.lstrip()[0] not in "#%"} or sample
    start, texts = min(unmarked), list(unmarked.values())
    above = [line for number, line in lines.items() if number < start]
    try:
        separator: str | None = stated or _separator(texts[:_SEPARATOR_ROWS], suffix, settings)
        separator = None if separator == " " and not texts[0].startswith('"') else separator
        rows = [cells(text, separator) for text in texts]
        if not settings.columns:
            refuse_matrix(rows, separator)
        names = _unmarked_cells(above[-1], separator) if above else []
        if len(names) != len(rows[0]) or not is_header(names, settings.fields) or is_header(rows[0], settings.fields):
            _check_top(dict(zip(unmarked, rows[:_TITLE_ROWS], strict=False)), settings)
            # A line like #Drug,Gene above edges of text is the first row, though it looks like a comment.
            marked = cells(above[-1], separator) if above and not _PLAIN_COMMENT.match(above[-1]) else []
            if len(marked) == len(rows[0]) and not NUMBER.fullmatch(rows[0][0]) and is_edge(rows, settings):
                names = names if first_is_header(marked, rows, settings) else []
            else:
                names = rows.pop(0) if first_is_header(rows[0], rows[1:], settings) else []
                start += bool(names)
        width, open_ended, column_of = _columns(names, rows, separator, settings)
    except ValueError as error:
        raise FileFaultError(f"line {min(unmarked)}", str(error)) from None
    ends = [column_of[end] for end in ENDS]
    ids = {row[end] for row in rows[:_SEPARATOR_ROWS] if row != names for end in ends if end < len(row)}
    numeric = bool(ids) and all(map(NUMBER.fullmatch, ids))
    if not names and not numeric:  # the first edges may be like #python,ann
        start = next((n for n, line in sample.items() if n < start and _fits(cells(line, separator), width)), start)
    # A row of counts may well be an edge further down, and so may node1 node2 among ids like node7.
    recurs = len(names) > max(ends) and not any(NUMBER.fullmatch(names[e]) or has_kin(names[e], ids) for e in ends)
    remarks = frozenset(line.lstrip(SPACE) for number, line in lines.items() if number < start)
    return Layout(separator, width, open_ended, column_of, start, names, recurs, numeric, remarks, settings.fields)


def _fits(row: list[str], width: int) -> bool:
    return len(row) >= width and not any(row[width:])


def _unmarked_cells(comment: str, separator: str | None) -> list[str]:
    return cells(comment.lstrip(SPACE + "#%"), separator)


def _separator(lines: list[str], suffix: str, settings: Settings) -> str:
    """The one that makes the best table. A space stands for runs of spaces and tabs."""
    tables = {sign: [cells(line, sign) for line in lines] for sign in _SEPARATORS}
    if suffix == ".csv" and len(tables[","][0]) > 1:
        del tables[" "]
    elif not lines[0].startswith('"'):
        tables[" "] = [cells(line, None) for line in lines]
    columns = settings.columns or "source,target"
    wanted, count = listed_columns(columns).values(), columns.count(",") + 1

    def merit(rows: list[list[str]]) -> tuple[int, ...]:
        every_cell = [cell for row in rows for cell in row if cell]
        headed = is_header([cell for cell in rows[0] if not re.search("[\t;,|]", cell)], settings.fields)
        return (
            headed,
            max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0),
            (headed and not settings.columns) or (len(rows[0]) >= count and all(rows[0][column] for column in wanted)),
            all(map(NUMBER.fullmatch, every_cell)),
            not any(map(_TORN.fullmatch, every_cell)),
        )

    merits = {one: merit(rows) for one, rows in tables.items()}
    best = [one for one in tables if merits[one] == max(merits.values())]
    rows, spaced = tables[best[0]], " " in best[1:]
    if spaced and rows == tables[" "] and all(NUMBER.fullmatch(cell) for row in rows[1:] or rows for cell in row):
        return " "  # lists of numbers mix tabs and spaces further down
    is_named = suffix in (".csv", ".tsv") or is_header(rows[0], settings.fields)
    if spaced and (is_named or not all(" " in "".join(row) for row in rows)):
        best.remove(" ")
    elif spaced and settings.columns and (len(rows[0]) == count or best[0] == "\t"):
        best = [one for one in best if len(tables[one][0]) == count][:1] or best
    if len(best) > 1 and len(rows[0]) > 1 and (best[0] != "\t" or " " in best):
        ways = (f"{shown(tables[one][0])} with --separator {SEPARATOR_NAMES.get(one, repr(one))}" for one in best)
        raise ValueError(f"the columns could be {', or '.join(ways)}; say which")
    return best[0]


def _check_top(rows: dict[int, list[str]], settings: Settings) -> None:
    (_, first), *rest = rows.items()
    if is_header(first, settings.fields) or settings.header is False or (settings.header and settings.columns):
        return
    for number, row in rest:
        if is_header(row, settings.fields) and not any(cell[-1:].isdigit() for cell in row):
            raise ValueError(
                f"this stands above line {number}, which looks like the header; remove the rows above the header "
                "or start them with '# '. If all rows are edges, give --no-header"
            )


def _columns(
    names: list[str], rows: list[list[str]], separator: str | None, settings: Settings
) -> tuple[int, bool, PartColumns]:
    """The table's width, whether a row may be longer, and the column of each part."""
    first = names or rows[0]
    is_named = not all(map(str.isdecimal, names))  # unlike a row of counts, or pandas' 0,1,2
    width = len(rows[0]) if rows and (not is_named or (settings.columns and settings.header)) else len(first)
    while width > 2 and not any(row[width - 1] for row in [names, *rows] if len(row) >= width):
        width -= 1
    if width < 2:
        raise ValueError(
            f"{shown(first[0])} is one column, but an edge needs a source and a target; "
            "if another sign separates them, name it, as in --separator ::"
        )
    if not is_named and not settings.columns:
        if width > 2 and rows:
            raise ValueError(ask_for_columns(rows, width, separator))
        return width, False, {"source": 0, "target": 1}
    longer = bool(names and rows) and all(any(row[len(names) :]) for row in rows)
    width = min(map(len, rows)) if longer else width
    column_of = columns_of(names, width, settings)
    if longer and not settings.columns and width == len(names) + 1:
        shifted = {part: column + 1 for part, column in column_of.items()}
        raise ValueError(
            f"the rows have one more cell than the header; give {as_option(shifted)} if the first is a row's name, "
            f"as R writes it, or {as_option(column_of)} if the last is the extra one"
        )
    ends_unread = max(column_of.values()) < len(names) - 1
    if ends_unread and (longer or settings.columns):
        return min(width, len(names)), True, column_of
    return width, False, column_of
