"""Which column holds which part of an event: by `--columns`, or by the names in a header."""

import re
from collections.abc import Sequence

from hoped.errors import HopedError
from hoped.files.rows import DIRECTION, PartColumns
from hoped.ingest.columns import PARTS
from hoped.ingest.kinds import kinds_named
from hoped.ingest.values import listed, shown
from hoped.settings import Fields, Settings

ENDS = ("source", "target")
_FILLER = "(?:node|vertex|user|account|numeric|id|name|address)"
_USUAL = {
    "source": f"{_FILLER}*(?:source|src|from|origin|follower|sender|citing){_FILLER}*|{_FILLER}+1",
    "target": f"{_FILLER}*(?:target|tgt|trg|dst|dest|destination|to|followee|followed|following|receiver|recipient"
    f"|cited){_FILLER}*|{_FILLER}+2",
    "weight": "(?:edge)?weights?|wt|w",
    "time": "(?:unix|event)?(?:time|timestamp|ts|date|datetime)|createdat",
    "op": "op",
    "node": "node",
}
# These also name times, texts and much else, so each stands for an end only beside its partner.
_VAGUE = [
    (f"{_FILLER}*{source}{_FILLER}*", f"{_FILLER}*{target}{_FILLER}*")
    for source, target in (("start", "end"), ("head", "tail"), ("subject", "object"))
]
_USERS_AND_ITEMS = [("user", "item"), ("userid", "itemid"), ("userid", "movieid"), ("userid", "productid")]
_NEO4J_END = re.compile(r".*:(START|END)_ID(?:\((.+)\))?(?:\{.*\})?")
_PROPERTY_TYPE = re.compile(r":(byte|short|int|long|float|double|string|token|(local)?date(time)?)(\(single\))?$")


def columns_of(names: Sequence[str], width: int, settings: Settings) -> PartColumns:
    """Raises ValueError where neither `--columns` nor the names decide."""
    column_of = listed_columns(settings.columns) if settings.columns else _header_columns(names, settings.fields)
    if max(column_of.values()) >= width:
        raise ValueError(f"--columns {settings.columns} names more than the file's {width} columns")
    unread = {_plain(name): column for column, name in enumerate(names[:width]) if column not in column_of.values()}
    return column_of | ({DIRECTION: unread["type"]} if "type" in unread else {})


def listed_columns(columns: str) -> PartColumns:
    """Read `--columns`."""
    names = [name.strip().lower() for name in columns.split(",")]
    if unknown := [name for name in names if name not in (*PARTS, "skip")]:
        raise HopedError(
            f"--columns has {shown(unknown[0])}; for each column in turn, give source, target, weight, time, op or skip"
        )
    column_of = {name: column for column, name in enumerate(names) if name != "skip"}
    if len(column_of) < len(names) - names.count("skip") or not set(ENDS) <= column_of.keys():
        raise HopedError(f"--columns {columns} must hold source and target, and nothing but skip twice")
    return column_of


def as_option(column_of: PartColumns, without: str = "") -> str:
    """The `--columns` that reads these columns."""
    parts = {column: part for part, column in column_of.items() if part not in (without, DIRECTION)}
    return "--columns " + ",".join(parts.get(column, "skip") for column in range(max(parts) + 1))


def named_columns(names: Sequence[str], fields: Fields) -> dict[str, list[int]]:
    """For each part, the columns that are named like it.

    A name that the user set goes before the usual ones, and so does the pair of `source` and `target`.
    """
    plain = [_plain(name) for name in names]
    own = {part: _plain(name) for part in PARTS if (name := getattr(fields, part))}
    exact = {part: [column for column, name in enumerate(plain) if name == own[part]] for part in own}
    paired = all(exact.get(end) for end in ENDS)
    found = {part: exact[part] for part in own if exact[part] and (fields.is_set(part) or (paired and part in ENDS))}
    taken = {column for columns in found.values() for column in columns}
    free = ["" if column in taken else name for column, name in enumerate(plain)]
    for part in PARTS:
        if part not in found and getattr(fields, part) == part and (usual := _like(_USUAL[part], free)):
            found[part] = usual
    for pair in _VAGUE + _USERS_AND_ITEMS:
        if found.keys().isdisjoint(ENDS) and all(ends := [_like(name, free) for name in pair]):
            earlier = {column for column in range(min(map(min, ends))) if names[column]}
            if pair not in _VAGUE or earlier.issubset(column for columns in found.values() for column in columns):
                found |= dict(zip(ENDS, ends, strict=True))
    return found


def named_ends(names: Sequence[str], fields: Fields) -> list[int]:
    """The column of each end that has a name, be it a vague one."""
    found = named_columns(names, fields)
    vague = (_like("|".join(side), list(map(_plain, names))) for side in zip(*_VAGUE, strict=True))
    return [columns[0] for end, other in zip(ENDS, vague, strict=True) if (columns := found.get(end, other))]


def is_header(names: Sequence[str], fields: Fields) -> bool:
    return len(named_ends(names, fields)) == len(ENDS)


def kinds_in_header(source: str, target: str) -> str | None:
    """The `--types` that the names of the ends suggest. neo4j names the space of an end's ids in brackets."""
    spaces = [(found := _NEO4J_END.fullmatch(name)) and found[2] for name in (source, target)]
    if spaces[0] != spaces[1] and all(map(_NEO4J_END.fullmatch, (source, target))):
        return ",".join(re.sub(r"[^\w.-]", "_", space or "node")[:64] for space in spaces)
    return kinds_named(*(_PROPERTY_TYPE.sub("", name[:100].casefold()) for name in (source, target)))


def _header_columns(names: Sequence[str], fields: Fields) -> PartColumns:
    found = named_columns(names, fields)
    for part in PARTS:
        if fields.is_renamed(part) and part not in found and part != "node":
            own = shown(getattr(fields, part))
            raise ValueError(f"no column is named {own}, the setting fields.{part}; there are {listed(names)}")
        if len(found.get(part, ())) > 1:
            twins = listed([names[column] for column in found[part]])
            raise ValueError(f"each of {twins} could be the {part}; {_ask_for_columns(names)}")
    column_of = {part: columns[0] for part, columns in found.items()}
    if lacking := [end for end in ENDS if end not in column_of]:
        others = [column for column, name in enumerate(names) if name and column not in column_of.values()]
        column_of |= dict(zip(lacking, others, strict=False))
        # What is left over is taken only where neither its place nor its name speaks against it.
        if (
            len(lacking) != len(others)
            or column_of["target"] < column_of["source"]
            or any(re.fullmatch(source, _plain(names[column_of["target"]])) for source, _ in _VAGUE)
        ):
            raise ValueError(f"no column is clearly the {lacking[0]}; {_ask_for_columns(names)}")
    return column_of


def _ask_for_columns(names: Sequence[str]) -> str:
    return f"give --columns with source, target, weight, time or skip for each of {listed(names)} in turn"


def _like(pattern: str, plain: list[str]) -> list[int]:
    return [column for column, name in enumerate(plain) if re.fullmatch(pattern, name)]


def _plain(name: str) -> str:
    """A brace stays, so that `{'weight':` from a row's dictionary is no name."""
    if end := _NEO4J_END.fullmatch(name[:100]):
        return ENDS[end[1] == "END"]
    return re.sub(r"[^\w{]|_", "", _PROPERTY_TYPE.sub("", name[:100].casefold()))
