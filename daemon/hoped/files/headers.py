"""Which column holds which part of an event: by `--columns`, or by the names in a header."""

import logging
import re
from collections.abc import Sequence

from hoped.errors import HopedError
from hoped.ingest.columns import PARTS
from hoped.ingest.values import listed, shown
from hoped.settings import Fields

log = logging.getLogger(__name__)

PartColumns = dict[str, int]  # the column of each part that the file has

_FILLER = "(?:node|vertex|user|account|numeric|id|name|address)"
ENDS = ("source", "target")
# These also name times, texts and much else, so each stands for an end only beside its partner.
_VAGUE_PAIRS = [("start", "end"), ("head", "tail"), ("subject", "object")]
_USUAL = {
    "source": f"{_FILLER}*(?:source|src|from|origin|start|head|subject|follower|sender|citing){_FILLER}*|{_FILLER}+1",
    "target": f"{_FILLER}*(?:target|tgt|trg|dst|dest|destination|to|end|tail|object|followee|followed|following"
    f"|receiver|recipient|cited){_FILLER}*|{_FILLER}+2",
    "weight": "(?:edge)?weights?|wt|w",
    "time": "(?:unix|event)?(?:time|timestamp|ts|date|datetime)|createdat",
    "op": "op",
    "node": "node",
}
_TWO_KINDS = [("user", "item"), ("userid", "itemid"), ("userid", "movieid"), ("userid", "productid")]


def listed_columns(columns: str) -> PartColumns:
    """Read `--columns`."""
    names = [name.strip().lower() for name in columns.split(",")]
    if unknown := [name for name in names if name not in (*PARTS, "skip")]:
        raise HopedError(
            f"--columns has {shown(unknown[0])}; for each column in turn, give source, target, weight, time, op or skip"
        )
    column_of = {name: column for column, name in enumerate(names) if name != "skip"}
    if len(column_of) < len(names) - names.count("skip") or not has_ends(column_of):
        raise HopedError(f"--columns {columns} must hold source and target, and nothing but skip twice")
    return column_of


def has_ends(column_of: PartColumns) -> bool:
    return "source" in column_of and "target" in column_of


def without_time(column_of: PartColumns) -> str:
    """The `--columns` that reads the same columns, but for the time."""
    parts = {column: part for part, column in column_of.items() if part != "time"}
    return ",".join(parts.get(column, "skip") for column in range(max(column_of.values()) + 1))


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
    for part in PARTS:
        if part not in found and getattr(fields, part) == part:
            usual = [c for c, name in enumerate(plain) if c not in taken and re.fullmatch(_USUAL[part], name)]
            found |= {part: usual} if usual else {}
    for source, target in _TWO_KINDS:
        if "source" not in found and "target" not in found and source in plain and target in plain:
            found |= {"source": [plain.index(source)], "target": [plain.index(target)]}
    return found


def is_header(names: Sequence[str], fields: Fields) -> bool:
    return {"source", "target"} <= named_columns(names, fields).keys()


def header_columns(names: Sequence[str], fields: Fields) -> PartColumns:
    """The columns that a header gives. Raises ValueError where it leaves them open."""
    named = named_columns(names, fields)
    found = _without_vague_ends(names, named, fields)
    for part in PARTS:
        if fields.is_renamed(part) and part not in found and part != "node":
            own = shown(getattr(fields, part))
            raise ValueError(f"no column is named {own}, the setting fields.{part}; there are {listed(names)}")
        if len(found.get(part, ())) > 1:
            twins = listed([names[column] for column in found[part]])
            raise ValueError(f"each of {twins} could be the {part}; choose with --columns, like source,target,skip")
    column_of = {part: columns[0] for part, columns in found.items()}
    others = [column for column, name in enumerate(names) if name and column not in column_of.values()]
    if lacking := [end for end in ENDS if end not in column_of]:
        column_of |= dict(zip(lacking, others, strict=False))
        # What is left over is taken only where neither its name nor its place speaks against it.
        if (
            len(lacking) != len(others)
            or column_of["target"] < column_of["source"]
            or column_of["target"] in named.get("source", ())
        ):
            raise ValueError(
                f"none of the columns {listed(names)} is clearly the {lacking[0]}; "
                "give --columns with source, target, weight, time or skip for each column in turn"
            )
    elif others and not {"weight", "time"} <= column_of.keys():
        ignored = listed([names[column] for column in others])
        log.warning("ignoring the columns %s; if one is a weight or a time, say so with --columns", ignored)
    return column_of


def names_two_kinds(names: Sequence[str], column_of: PartColumns) -> bool:
    """Whether the ends are named as different things, like users and movies."""
    ends = {_plain(names[column_of[end]]) for end in ENDS if column_of[end] < len(names)}
    return ends in map(set, _TWO_KINDS)


def _without_vague_ends(names: Sequence[str], named: dict[str, list[int]], fields: Fields) -> dict[str, list[int]]:
    """Vague names count only as a pair, where no end has a clear name and no unknown column comes before them."""
    vague = {
        column: pair
        for side, end in enumerate(ENDS)
        for column in named.get(end, ())
        for pair in _VAGUE_PAIRS
        if re.fullmatch(f"{_FILLER}*{pair[side]}{_FILLER}*", _plain(names[column])) and not fields.is_renamed(end)
    }
    ends = {end: [column for column in named.get(end, ()) if column not in vague] for end in ENDS}
    if not any(ends.values()):
        pairs = set.intersection(*({vague[column] for column in named.get(end, ())} for end in ENDS))
        ends = {end: [column for column in named.get(end, ()) if vague[column] in pairs] for end in ENDS}
        known = {column for columns in named.values() for column in columns}
        if pairs and any(names[c] and c not in known for c in range(min(ends["source"] + ends["target"]))):
            ends = {end: [] for end in ENDS}
    return {part: columns for part, columns in (named | ends).items() if columns}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:100].casefold())
