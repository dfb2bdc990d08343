"""The one rule for headers: usual names make a header, a row like the others is an edge, and else hoped asks."""

import re
from collections import Counter
from collections.abc import Iterable

from hoped.files.headers import ENDS, listed_columns, named_columns, named_ends
from hoped.ingest.values import shown
from hoped.settings import Settings

NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_CODE = re.compile(r"[\d@]")
_LIKE_A_NAME = re.compile(r"[^\d@]+\d?")


def first_is_header(first: list[str], rest: list[list[str]], settings: Settings) -> bool:
    """Raises ValueError if it could be either, and the settings do not say."""
    named, with_name = named_columns(first, settings.fields), named_ends(first, settings.fields)
    usual = len(with_name) == len(ENDS)
    chosen = listed_columns(settings.columns) if settings.columns else {"source": 0, "target": 1}
    ends = with_name if usual else [min(chosen[end], len(first) - 1) for end in ENDS]
    rest = [row for row in rest if len(row) > max(ends) and row != first]
    pair, ids = [first[end] for end in ends], Counter(row[end] for row in rest for end in ends)
    is_known = any(one in ids or has_kin(one, ids) for one in pair)
    measures = [column for part in ("weight", "time") for column in named.get(part, ()) if column not in ends]
    if usual and (not is_known or pair[0].lower() in (settings.fields.source.lower(), "src", "from")):
        return True
    if settings.header or (not is_known and any(_forms(rest, column) != {"word"} for column in measures)):
        return True
    if is_known:
        in_doubt = bool(measures) or (usual and not settings.columns)
    else:
        has_a_name = any(first[end][-1].isalpha() for end in with_name)
        in_doubt = has_a_name or _stands_out(first, rest) or _stands_alone(first, ids, rest, ends)
    widths = {len(row) for row in rest}
    has_counts = all(map(str.isdecimal, first)) and len(rest) > 1 and len(widths) == 1 and len(first) not in widths
    if (in_doubt or has_counts or not first[0]) and settings.header is None:
        raise ValueError(
            f"{shown(first)} could be a header or an edge; give --header for a header, or --no-header for an edge"
        )
    return False


def is_edge(rows: list[list[str]], settings: Settings) -> bool:
    """Whether the first row is one beyond doubt, whatever `--header` says."""
    try:
        return not first_is_header(rows[0], rows[1:], settings.model_copy(update={"header": None}))
    except ValueError:
        return False


def has_kin(name: str, ids: Iterable[str]) -> bool:
    """Whether the name is like node1, among ids like node27."""
    stem = name.rstrip("0123456789")
    return stem not in ("", name) and any(map(re.compile(re.escape(stem) + r"\d+").fullmatch, ids))


def _stands_out(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a cell differs in form from all below it. Above few rows it takes two, or a word above numbers."""
    forms = [(_form(cell), *_forms(rest, column)) for column, cell in enumerate(first) if cell]
    odd = [pair for pair in forms if len(pair) == len(set(pair)) == 2]
    return len(odd) > (len(rest) < 4) or ("word", "number") in odd


def _stands_alone(first: list[str], ids: Counter[str], rest: list[list[str]], ends: list[int]) -> bool:
    """Whether it is rare for a row to share no id with another. Names need less of a case than a row of counts."""
    alone = sum(all(ids[row[end]] == 1 for end in ends) for row in rest)
    names = list(filter(None, first))
    if names == list(map(str, range(len(names)))) or all(map(_LIKE_A_NAME.fullmatch, names)):  # pandas numbers them
        return len(rest) >= max(3, 20 * alone)
    return len(rest) >= 100 and not alone


def _forms(rows: list[list[str]], column: int) -> set[str]:
    return {_form(row[column]) for row in rows if column < len(row) and row[column]}


def _form(cell: str) -> str:
    return "number" if NUMBER.fullmatch(cell) else "code" if _CODE.search(cell) else "word"
