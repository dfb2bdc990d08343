"""Turns a table of any format into checked events."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hoped.files.advice import SKIPPING
from hoped.files.file_checks import check_first_ids
from hoped.files.headers import ENDS, as_option, kinds_in_header
from hoped.files.rows import DIRECTION, Content, Rows, Run, Table
from hoped.files.text import FileFaultError
from hoped.ingest import limits
from hoped.ingest.columns import PARTS, Problems, checked, number_at, rows_of
from hoped.ingest.values import shown
from hoped.settings import Settings


def table_content(table: Table, path: Path, settings: Settings, doubts_dates: bool) -> Content:
    column_of, names = table.column_of, dict(enumerate(table.names))
    name_of = {part: names.get(column_of[part], "") for part in PARTS if part in column_of}
    columns = (f"{part} {shown(name) if name else f'column {column_of[part] + 1}'}" for part, name in name_of.items())
    is_complete = settings.columns or table.unit == "entry" or {"weight", "time"} <= column_of.keys()
    unsaid = not table.names and not table.kinds and not table.undirected and settings.types is None
    return Content(
        table.format,
        ", ".join(columns),
        _runs(table, path, settings, name_of.get("time") or "time", doubts_dates),
        table.kinds or kinds_in_header(*(name_of[end] for end in ENDS)),
        "; an id is the same node on both sides (for users and items, give --types user,item)" * unsaid,
        [] if is_complete else [name for column, name in names.items() if name and column not in column_of.values()],
    )


def _runs(table: Table, path: Path, settings: Settings, time_name: str, doubts_dates: bool) -> Iterator[Run]:
    done = 0
    for rows in table.rows:
        batch, problems = checked(
            rows.columns,
            {"time": time_name},
            time_unit=settings.fields.time_unit,
            needs_time=settings.needs_time,
            doubts_dates=doubts_dates,
            kinds=settings.kinds,
            weight_scale=settings.weight_scale,
        )
        faults, usable = list(rows.faults[:1]), np.ones(len(batch), bool)
        if problems:
            _refuse_heavy_weights(problems, rows, table.unit)
            faults.append((rows.numbers[min(problems)], _explained(problems, rows, table, time_name, settings)))
            usable[list(problems)] = False
            batch = rows_of(batch, usable)
        if not done and not (faults and not settings.skip_bad_rows):
            check_first_ids(path, batch, settings)
        done += len(usable)
        number, reason = min(faults, default=(0, ""))
        yield Run(
            batch,
            len(problems) + len(rows.faults),
            FileFaultError(f"{table.unit} {number}", reason) if faults else None,
            done / table.length if table.length else None,
            _undirected(table, rows)[usable],
        )


def _refuse_heavy_weights(problems: Problems, rows: Rows, unit: str) -> None:
    """Their unit is at fault. Skipping them would leave out the edges that count most."""
    for row, reason in problems.items():
        if reason.startswith("weight ") and limits.WEIGHT < abs(number_at(rows.columns["weight"], row)) < np.inf:
            raise FileFaultError(
                f"{unit} {rows.numbers[row]}",
                f"the {reason}; scale all weights down, as --weight-scale 1e-18 does from wei to ether",
            )


def _explained(problems: Problems, rows: Rows, table: Table, time_name: str, settings: Settings) -> str:
    """The first problem, with its way out. Skipping is none for a fault of the whole column."""
    reason = f"the {problems[min(problems)]}"
    if "time" in table.column_of and reason.startswith(f"the {time_name} ") and not settings.needs_time:
        reason += f"; to leave the times unread, give {as_option(table.column_of, without='time')}"
    return f"{reason}; {SKIPPING}" if 2 * len(problems) <= len(rows.numbers) else reason


def _undirected(table: Table, rows: Rows) -> NDArray[np.bool_]:
    kind = rows.columns.get(DIRECTION)
    if kind is None or kind.type not in (pa.string(), pa.large_string()):
        return np.full(len(rows.numbers), table.undirected)
    return np.asarray(pc.equal(pc.ascii_lower(kind), "undirected").fill_null(False)) | table.undirected
