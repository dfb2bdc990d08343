"""Which column holds which part of an event: by `--columns`, or by the names in a header."""

import logging
import re
from collections.abc import Sequence

from hoped.errors import HopedError
from hoped.ingest.columns import PARTS
from hoped.ingest.fields import Fields
from hoped.ingest.values import shown

log = logging.getLogger(__name__)

Places = dict[str, int]  # the column of each part that the file has

_FILLER = "(?:node|vertex|user|account|numeric|id|name|address)"
_USUAL = {
    "source": f"{_FILLER}*(?:source|src|from|origin|start|head|subject|follower|sender|citing){_FILLER}*|{_FILLER}+1",
    "target": f"{_FILLER}*(?:target|tgt|trg|dst|dest|destination|to|end|tail|object|followee|followed|following"
    f"|receiver|recipient|cited){_FILLER}*|{_FILLER}+2",
    "weight": "(?:edge)?weights?|wt|w",
    "time": "(?:unix|event)?(?:time|timestamp|ts|date|datetime)|createdat",
    "op": "op",
    "node": "node",
}
_PAIRS = [("user", "item"), ("userid", "itemid"), ("userid", "movieid"), ("userid", "productid")]
_DEFAULT = Fields()


def listed_places(columns: str) -> Places:
    """Read `--columns`."""
    names = [name.strip().lower() for name in columns.split(",")]
    if unknown := [name for name in names if name not in (*PARTS, "skip")]:
        raise HopedError(
            f"--columns has {shown(unknown[0])}; for each column in turn, give source, target, weight, time, op or skip"
        )
    places = {name: column for column, name in enumerate(names) if name != "skip"}
    if len(places) < len(names) - names.count("skip") or not has_ends(places):
        raise HopedError(f"--columns {columns} must hold source and target, and nothing but skip twice")
    return places


def has_ends(places: Places) -> bool:
    return "source" in places and "target" in places


def named_places(names: Sequence[str], fields: Fields) -> dict[str, list[int]]:
    """For each part, the columns that are named like it. The name in `fields` goes before the usual ones."""
    plain = [_plain(name) for name in names]
    found: dict[str, list[int]] = {}
    for part in PARTS:
        own = getattr(fields, part)
        if exact := [column for column, name in enumerate(plain) if own and name == _plain(own)]:
            found[part] = exact
    taken = {column for columns in found.values() for column in columns}
    for part in PARTS:
        if part not in found and getattr(fields, part) == getattr(_DEFAULT, part):
            usual = [c for c, name in enumerate(plain) if c not in taken and re.fullmatch(_USUAL[part], name)]
            found |= {part: usual} if usual else {}
    for source, target in _PAIRS:
        if "source" not in found and "target" not in found and source in plain and target in plain:
            found |= {"source": [plain.index(source)], "target": [plain.index(target)]}
    return found


def is_header(names: Sequence[str], fields: Fields) -> bool:
    return {"source", "target"} <= named_places(names, fields).keys()


def header_places(names: Sequence[str], fields: Fields) -> Places:
    """The places that a header gives. Raises ValueError where it leaves them open."""
    found = named_places(names, fields)
    for part in PARTS:
        own = getattr(fields, part)
        if own and own != getattr(_DEFAULT, part) and part not in found and part != "node":
            raise ValueError(f"no column is named {shown(own)}, the setting fields.{part}; there are {_listed(names)}")
        if len(found.get(part, ())) > 1:
            twins = _listed([names[column] for column in found[part]])
            raise ValueError(f"each of {twins} could be the {part}; choose with --columns")
    places = {part: columns[0] for part, columns in found.items()}
    others = [column for column, name in enumerate(names) if name and column not in places.values()]
    lacking = [part for part in ("source", "target") if part not in places]
    if len(lacking) == len(others):
        return places | dict(zip(lacking, others, strict=True))
    if lacking:
        raise ValueError(
            f"none of the columns {_listed(names)} is named like the {lacking[0]}; "
            "say what each holds, like --columns source,target,skip"
        )
    if others and not {"weight", "time"} <= places.keys():
        ignored = _listed([names[column] for column in others])
        log.warning("ignoring the columns %s; if one is a weight or a time, say so with --columns", ignored)
    return places


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:100].casefold())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:20])) or "none"
