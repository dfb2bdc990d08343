"""The nodes that the output knows of, in rows of its own. The engine is free to reuse and renumber its rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hoped.engine.results import Roster
from hoped.graph.ids import IdTable
from hoped.model.events import as_text
from hoped_solver.arrays import Flags, Rows, grown, inverted, mapped


class OutputNodes:
    """A node keeps its row after it has left the graph, until its tombstones are acknowledged."""

    def __init__(self) -> None:
        self.replace(IdTable())

    def __len__(self) -> int:
        return len(self.ids)

    def replace(self, ids: IdTable) -> None:
        self.ids = ids
        self.in_graph: Flags = ids.named  # until a roster says otherwise
        self.engine_rows: Rows = np.zeros(0, np.int32)  # as of the last roster, or -1

    def add(self, ids: pa.LargeStringArray) -> Rows:
        rows, _ = self.ids.add(ids)
        self.in_graph = grown(self.in_graph, len(self))
        self.in_graph[rows] = True
        return rows

    def take(self, roster: Roster) -> Rows:
        """Note the engine's rows, and return the nodes that the roster shows to be gone."""
        rows, gone = self.add(roster.ids), np.zeros(0, np.int64)
        if roster.complete:
            gone = np.flatnonzero(self.in_graph[: len(self)] & (inverted(rows, len(self)) < 0))
        self.engine_rows = np.pad(self.engine_rows, (0, len(self) - len(self.engine_rows)), constant_values=-1)
        self.engine_rows[rows] = roster.rows
        return gone

    def drop(self, rows: Rows) -> None:
        self.in_graph[rows] = False
        self.engine_rows[rows[rows < len(self.engine_rows)]] = -1

    def keep(self, rows: Rows) -> None:
        """Renumber: row i is what was rows[i]."""
        in_graph, engine_rows = self.in_graph[rows], mapped(self.engine_rows, rows)
        self.replace(IdTable.of(*self.ids.packed(rows)))
        self.in_graph, self.engine_rows = in_graph, engine_rows

    def without_gone(self, ids: Sequence[str | None]) -> list[str | None]:
        """The same list, with None for each node that is not in the graph."""
        rows = self.ids.find(as_text([node or "" for node in ids])).tolist()
        return [node if row >= 0 and self.in_graph[row] else None for node, row in zip(ids, rows, strict=True)]
