"""What the reader of a format gives: a `Table` of raw values, which becomes a `Content` of checked events."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hoped.files.text import FileFaultError
from hoped.model.events import EventBatch

type PartColumns = dict[str, int]  # the column of each part that the file has

DIRECTION = "direction"  # the part that Gephi's column Type holds


class Rows(NamedTuple):
    columns: dict[str, pa.Array]  # by part
    numbers: NDArray[np.int64]  # each row's place in the file
    faults: Sequence[tuple[int, str]] = ()  # the rows that could not be split, and why


class Table(NamedTuple):
    format: str
    names: Sequence[str]  # the header, if there is one
    column_of: PartColumns
    rows: Iterator[Rows]
    unit: str = "line"  # what `Rows.numbers` counts
    length: int | None = None  # in rows, where the position in the file does not show the progress
    kinds: str | None = None  # the `--types` to advise, if the format says that there are two
    undirected: bool = False  # each row stands for both directions


class Run(NamedTuple):
    """Some rows as checked events."""

    batch: EventBatch
    unusable: int = 0  # rows that were left out
    fault: FileFaultError | None = None  # of the first of them
    share: float | None = None  # of the file that is read, where its position does not tell
    undirected: NDArray[np.bool_] | None = None  # the events that stand for both directions


class Content(NamedTuple):
    format: str
    columns: str  # in words. All parts of one input must have the same.
    runs: Iterator[Run]
    kinds: str | None = None
    remark: str = ""  # for the line on what was understood
    ignored: Sequence[str] = ()  # columns that could be the weight or the time
