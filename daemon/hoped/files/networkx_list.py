"""Reads what NetworkX's `write_edgelist` writes: two ids and a Python dictionary, as in `a b {'weight': 3}`."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hoped.files.headers import ENDS, listed_columns
from hoped.files.rows import Rows, Table
from hoped.files.text import TextBlock
from hoped.ingest.values import shown
from hoped.settings import Settings

_START = re.compile(rb"(?:(?:#.*)?\n)*+.+?(, |[ ,;|\t])\{(?:'.*)?\}[ \t]*\n")


def networkx_table(first: TextBlock, text: Iterator[TextBlock], settings: Settings) -> Table | None:
    """None unless the first row has that form."""
    if not (start := _START.match(first.data[: 2**16])):
        return None
    sign = re.escape(start[1].decode())
    row = rf"^(?P<first>[^{sign}]+){sign}(?P<second>[^{sign}]+){sign}(?P<data>\{{.*\}})$"
    chosen = listed_columns(settings.columns or "source,target,weight")
    if not re.match(row, start[0].decode().splitlines()[-1].strip()) or {chosen[end] for end in ENDS} != {0, 1}:
        return None
    keys = {"weight": settings.fields.weight, "time": settings.fields.time}
    read = [part for part, key in keys.items() if key and (part in chosen or settings.fields.is_renamed(part))]
    column_of = {end: chosen[end] for end in ENDS} | {part: 2 + index for index, part in enumerate(read)}
    names = ["first id", "second id", *(keys[part] for part in read)]

    def rows() -> Iterator[Rows]:
        for block in text:
            lines = pc.split_pattern(pa.array([block.data[:-1]], pa.large_string()), "\n").values
            found = pc.extract_regex(pc.ascii_trim_whitespace(lines), row)
            is_comment = np.asarray(pc.match_substring_regex(lines, r"^\s*(#\s|$)"))
            is_edge = np.asarray(found.is_valid()) & ~is_comment
            others = np.flatnonzero(~is_edge & ~is_comment & ~np.asarray(pc.starts_with(lines, "#"))).tolist()
            found = found.filter(is_edge)
            columns = {end: found.field(chosen[end]) for end in ENDS}
            columns |= {part: _attribute(found.field("data"), keys[part], "1" * (part == "weight")) for part in read}
            faults = [
                (block.first_line + index, f"{shown(lines[index].as_py())} is not two ids and a dictionary")
                for index in others
            ]
            yield Rows(columns, block.first_line + np.flatnonzero(is_edge), faults)

    return Table("a NetworkX edge list", names, column_of, rows())


def _attribute(dictionaries: pa.Array, key: str, default: str) -> pa.Array:
    """NumPy's numbers are written like np.float64(3.0)."""
    pattern = rf"(?:^\{{|, )'{re.escape(key)}': (?:np\.\w+\()?'?(?P<value>[^',)}}]*)"
    return pc.struct_field(pc.extract_regex(dictionaries, pattern), "value").fill_null(default)
