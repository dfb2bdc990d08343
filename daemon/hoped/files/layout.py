"""Learns a text table's separator, header and columns from its first lines. What is ambiguous is an error."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from hoped.files.headers import ENDS, PartColumns, header_columns, is_header, listed_columns, named_columns
from hoped.files.text import FileFaultError, TextBlock
from hoped.ingest import limits
from hoped.ingest.values import shown
from hoped.settings import Fields, Settings

SPACE = " \t\r\n\v\f"
_SAMPLE_ROWS = 200
_SEPARATORS = "\t;,|"  # commas within cells are likelier than tabs or semicolons
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_PLAIN_COMMENT = re.compile(r"[#%]+(\s|$)")
_NO_ROW = re.compile(r'[\s,;"]*|"?sep=."?')  # Excel writes bare separators, and a line that names the separator
_NAMED_SEPARATOR = re.compile(r'"?sep=([\t;,|])"?')
_KONECT_KIND = re.compile(r"%\s*(sym|bip)\b")
_ID_NAME = re.compile(r"[_ ](id|ID)$|[a-z]I[dD]$")
_UNLIKE_A_NAME = re.compile(r"[\d@]")
_WORD = re.compile(f"[^{SPACE}]+")

Line = tuple[int, str]


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None for runs of spaces and tabs
    width: int
    column_of: PartColumns
    first_line: int  # the first that may hold an edge
    names: list[str]  # the header, if there is one
    header_recurs: bool  # a row like the header is no edge, but comes from files that were joined
    numeric: bool  # the first ids are numbers
    remarks: frozenset[str]  # the comments above the first edge
    konect_kind: str | None  # "sym" or "bip"
    fields: Fields

    def is_comment(self, line: str) -> bool:
        """Tell a comment from a row whose id is like #python. Raises ValueError if it could be either."""
        if not line.startswith(("#", "%")):
            return False
        spaced = _PLAIN_COMMENT.match(line)
        if line in self.remarks or not _fits(line, self.separator, self.width) or (spaced and self.separator is None):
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
    listed = listed_columns(settings.columns) if settings.columns else None
    comments: list[Line] = []
    sample: list[Line] = []
    stated = None
    for number, line in enumerate(block.data.decode().split("\n"), block.first_line):
        stated = stated or _NAMED_SEPARATOR.fullmatch(line)
        if _NO_ROW.fullmatch(line):
            continue
        (comments if _PLAIN_COMMENT.match(line.lstrip()) else sample).append((number, line))
        if len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        return None
    for number, line in sample:
        if max(map(line.count, _SEPARATORS + " ")) >= limits.SEPARATORS_IN_LINE:
            raise FileFaultError(f"line {number}", f"over the limit of {limits.SEPARATORS_IN_LINE} separators")
    unmarked = [line for line in sample if line[1].lstrip()[0] not in "#%"] or sample
    separator = stated[1] if stated else _separator(unmarked, suffix, settings)
    rows = [cells(line, separator) for _, line in unmarked]
    (number, text), first, rest = unmarked[0], rows[0], rows[1:]
    above = sorted(line for line in comments + sample if line[0] < number)
    try:
        if not settings.header:
            _check_no_title(unmarked, rows, settings)
        remark = _unmarked_cells(above[-1][1], separator) if above else []
        names, start = [], number
        if len(remark) == len(first) and is_header(remark, settings.fields) and not is_header(first, settings.fields):
            names = remark
        elif settings.header or _first_is_header(first, rest, settings):
            names, start, rows = first, number + 1, rest
        width = len(rows[0]) if listed and settings.header and rows else len(first)
        while width > 2 and not any(row[width - 1] for row in [first, *rest] if len(row) >= width):
            width -= 1
        if width < 2:
            raise ValueError(f"{shown(text)} is one column, but an edge needs a source and a target")
        if listed and max(listed.values()) >= width:
            raise ValueError(f"--columns {settings.columns} names more than the file's {width} columns")
        column_of = listed or (
            header_columns(names[:width], settings.fields) if names else _unnamed_columns(width, rows)
        )
    except ValueError as error:
        raise FileFaultError(f"line {number}", str(error)) from None
    ends = [column_of[end] for end in ENDS]
    ids = {row[end] for row in rows if row != names for end in ends if end < len(row)}
    numeric = bool(ids) and all(map(_NUMBER.fullmatch, ids))
    if not names and not numeric:  # the first edges may be like #python,ann
        start = next((n for n, line in sample if n < start and _fits(line, separator, width)), start)
    # A row of counts may well be an edge further down, and so may node1 node2 among ids like node7.
    recurs = len(names) >= width and not any(_NUMBER.fullmatch(names[e]) or _has_kin(names[e], ids) for e in ends)
    remarks = frozenset(line.lstrip(SPACE) for n, line in above if n < start)
    kind = next((found[1] for _, line in above if (found := _KONECT_KIND.match(line))), None)
    return Layout(separator, width, column_of, start, names[:width], recurs, numeric, remarks, kind, settings.fields)


def _unmarked_cells(comment: str, separator: str | None) -> list[str]:
    return cells(comment.lstrip(SPACE + "#%"), separator)


def _fits(line: str, separator: str | None, width: int) -> bool:
    row = cells(line, separator)
    return len(row) >= width and not any(row[width:])


def _has_kin(name: str, ids: set[str]) -> bool:
    """Whether the name ends in a digit, and some id differs from it only in that number."""
    return name[-1:].isdigit() and any(map(re.compile(re.escape(name[:-1]) + r"\d+").fullmatch, ids))


def _separator(lines: list[Line], suffix: str, settings: Settings) -> str | None:
    texts = [line for _, line in lines]
    words = [_WORD.findall(text) for text in texts]
    if _has_empty_tab_cells(texts, suffix):
        return "\t"
    body = words[1:] or words
    if all(len(row) > 1 and all(map(_NUMBER.fullmatch, row)) for row in body) and (
        len(words[0]) == len(body[0]) or "\t" not in texts[0]
    ):
        return None

    def evenness(separator: str) -> int:
        widths = Counter(len(cells(text, separator)) for text in texts)
        return max((count for width, count in widths.items() if width > 1), default=0)

    usual = {".csv": ",", ".tsv": "\t"}.get(suffix, "")
    best = max(usual + _SEPARATORS, key=evenness)
    even = evenness(best)
    if even and len(tied := [separator for separator in "\t;," if evenness(separator) == even]) > 1:
        best = _likeliest(tied, lines, settings)
    rows = [cells(text, best) for text in texts]
    if is_header(rows[0], settings.fields):
        mixed = best == "\t" and any("\t" not in text for text in texts)
        return None if mixed and all(len(row) == len(words[0]) for row in words) else best
    alike = all(len(row) == len(words[0]) > 1 for row in words)
    if alike and is_header(words[0], settings.fields):
        return " " if texts[0].startswith('"') else None
    if not even or (best != usual and (2 * even < len(rows) or (alike and even < len(rows)))):
        return " " if texts[0].startswith('"') else None
    if alike and not usual and all(any(" " in cell for cell in row) for row in rows):
        named = settings.columns.count(",") + 1 if settings.columns else 0
        if named == len(words[0]) != len(rows[0]):
            return None
        if named != len(rows[0]):
            raise FileFaultError(
                f"line {lines[0][0]}",
                f"the columns could be {shown(rows[0])} or {shown(words[0])}; say which with --columns",
            )
    return best


def _likeliest(separators: list[str], lines: list[Line], settings: Settings) -> str:
    """Choose among separators that split the lines equally evenly."""
    rows = {separator: [cells(text, separator) for _, text in lines] for separator in separators}
    last = settings.columns.count(",") if settings.columns else 1
    signs: list[Callable[[str], bool]] = [
        lambda separator: is_header(rows[separator][0], settings.fields),
        lambda separator: any(any(row[last:]) for row in rows[separator]),
        lambda separator: not any(cell.count('"') % 2 for row in rows[separator] for cell in row),
        lambda separator: separator != "\t" or not all(row[0].endswith((",", ";")) for row in rows[separator]),
        lambda separator: separator == "\t",
    ]
    for sign in signs:
        separators = list(filter(sign, separators)) or separators
    if len(separators) > 1:
        one, other = (shown(rows[separator][0]) for separator in separators)
        raise FileFaultError(
            f"line {lines[0][0]}",
            f"the columns could be {one} or {other}; start the file with a header, or with the line sep=; or sep=,",
        )
    return separators[0]


def _has_empty_tab_cells(texts: list[str], suffix: str) -> bool:
    """Whether two tabs in a row may stand for an empty cell. Taking them as one would shift the later columns."""
    rows = [text.split("\t") for text in texts]
    if any(len(row) != len(rows[0]) or len(row) == 1 for row in rows) or any(
        " " in text for text in texts[1:] or texts
    ):
        return False
    return suffix == ".tsv" or any(any(column) and not all(column) for column in zip(*rows, strict=True))


def _check_no_title(lines: list[Line], rows: list[list[str]], settings: Settings) -> None:
    if is_header(rows[0], settings.fields):
        return
    for (number, _), row in islice(zip(lines, rows, strict=True), 1, 20):
        if is_header(row, settings.fields) and not any(cell[-1:].isdigit() for cell in row) and not settings.columns:
            raise ValueError(
                f"this stands above line {number}, which looks like the header; remove the rows above the header "
                "or start them with '# '. If all rows are edges, give --columns"
            )


def _first_is_header(first: list[str], rest: list[list[str]], settings: Settings) -> bool:
    found = named_columns(first, settings.fields)
    if any(column > 1 for part in ("weight", "time") for column in found.get(part, ())):
        return True
    if "source" in found and "target" in found:
        name = first[found["source"][0]]
        ids = {cell for row in rest if row != first for cell in row[:2] if cell}
        # node1 node2 is in doubt above rows like node2 node7, and so is start end above start middle.
        kin = _has_kin(name, ids) if name[-1].isdigit() else not ids.isdisjoint(first[:2])
        if not kin or name.lower() in (settings.fields.source.lower(), "src", "from"):
            return True
        in_doubt = True
    elif (
        rest
        and not any(map(_NUMBER.fullmatch, first))
        and all(_NUMBER.fullmatch(cell) for row in rest for cell in row[:2])
    ):
        raise ValueError(
            f"{shown(first)} stands above numbers, like a header; give --header, or if it is an edge, "
            "put a header above it"
        )
    else:
        one_end = [first[column] for part in ("source", "target") for column in found.get(part, ())]
        in_doubt = any(not name[-1].isdigit() for name in one_end) or all(map(_ID_NAME.search, first[:2]))
        in_doubt |= _stands_out(first, rest)
    if in_doubt and not settings.columns:
        raise ValueError(
            f"{shown(first)} could be a header or an edge; give --header for a header, or --columns alone for an edge"
        )
    return False


def _stands_out(first: list[str], rest: list[list[str]]) -> bool:
    """Whether plain words stand above many ids that all have a digit or an @."""
    below = (cell for row in rest for cell in row[:2])
    return len(rest) >= 10 and not any(map(_UNLIKE_A_NAME.search, first[:2])) and all(map(_UNLIKE_A_NAME.search, below))


def _unnamed_columns(width: int, rows: list[list[str]]) -> PartColumns:
    if width == 2:
        return {"source": 0, "target": 1}
    if width == 3:
        raise ValueError(
            f"the third column ({shown(rows[0][2])}) has no header, and could be a weight or a time; add "
            "--columns source,target,weight or --columns source,target,time or --columns source,target,skip"
        )
    raise ValueError(
        f"{width} columns have no header, so the third and later ones could be a weight or a time; say what each "
        f"holds, like --columns source,target,weight,time{',skip' * min(width - 4, 10)}"
    )
