"""The nodes that the output knows of, in rows of its own. The engine is free to reuse and renumber its rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hoped.graph import Roster
from hoped.graph.ids import IdTable
from hoped.model.events import as_text
from hoped_solver.arrays import Flags, Rows, grown


class OutputNodes:
    """A node keeps its row after it has left the graph, until its tombstones are acknowledged."""

    def __init__(self) -> None:
        self.replace(IdTable())

    def __len__(self) -> int:
        return len(self.ids)

    def replace(self, ids: IdTable) -> None:
        self.ids = ids
        self.in_graph: Flags = ids.named  # until a roster says otherwise
        self._last_roster_rows = np.zeros(0, np.int32)

    def add(self, ids: pa.LargeStringArray) -> Rows:
        rows, _ = self.ids.add(ids)
        self.in_graph = grown(self.in_graph, len(self))
        self.in_graph[rows] = True
        return rows

    def rows_for(self, roster: Roster) -> Rows:
        """The row here for each row of the roster, or -1 where that holds no node. A new node is added."""
        # Few rows change hands between two rosters, so only those whose key differs are looked up.
        rows = grown(self._last_roster_rows, len(roster.keys))[: len(roster.keys)].clip(0, len(self))
        changed = np.flatnonzero(roster.occupied & (np.append(self.ids.keys, np.uint64(0))[rows] != roster.keys))
        rows[changed] = self.ids.find(roster.ids.texts(changed))
        new = changed[rows[changed] < 0]
        rows[new] = self.add(roster.ids.texts(new))
        rows[~roster.occupied] = -1
        self._last_roster_rows = rows
        return rows

    def without_gone(self, ids: Sequence[str | None]) -> list[str | None]:
        """The same list, with None for each node that is not in the graph."""
        rows = self.ids.find(as_text([node or "" for node in ids])).tolist()
        return [node if row >= 0 and self.in_graph[row] else None for node, row in zip(ids, rows, strict=True)]
