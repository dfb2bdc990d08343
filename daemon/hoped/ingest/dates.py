"""Numbers that pass for epoch times, but may be dates: 20240131, or a spreadsheet's day 45000."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hoped.ingest.values import is_number
from hoped.settings import Fields

SMALL = 1e8  # 1973 in epoch seconds, and above every YYYYMMDD
_DATE_NAME = re.compile(r"(?<![a-zA-Z])(date|DATE)|Date")


def are_doubted(fields: Fields, time_matters: bool) -> bool:
    """A `time_unit` that the user set says that the numbers are epoch times."""
    return time_matters and not fields.is_set("time_unit")


def ambiguous_rows(
    seconds: NDArray[np.float64], name: str, value_at: Callable[[int], object], *, typed: bool
) -> dict[int, str]:
    """The rows that are in doubt each by itself: a small number under a date's name, or, if `typed`, "20240131"."""
    if _DATE_NAME.search(name):
        rows = [row for row in np.flatnonzero((seconds > 0) & (seconds < SMALL)).tolist() if is_number(value_at(row))]
    else:
        like = np.flatnonzero(like_yyyymmdd(seconds)).tolist() if typed else []
        rows = [row for row in like if isinstance(value_at(row), str) and is_number(value_at(row))]
    return {row: doubt(seconds[row]) for row in rows}


def like_yyyymmdd(seconds: NDArray[np.float64]) -> NDArray[np.bool_]:
    like = (seconds > 1900_00_00) & (seconds < 2100_00_00)
    if like.any():
        month, day = np.divmod(seconds[like] % 1_00_00, 1_00)
        like[like] = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day % 1 == 0)
    return like


def doubt(number: float) -> str:
    return (
        f"is {number:.15g}, which could be a date or epoch seconds; write dates like 2024-01-31, "
        "or set HOPED_FIELDS_TIME_UNIT=s for seconds"
    )
