"""Which node has which row in a mirror."""

from collections import deque
from collections.abc import Callable, Iterable

from hoped.model.node_kinds import NodeKinds, kind_of
from hoped_solver.arrays import Rows


class NodeRows:
    """A node keeps its row while any topic has a record of it, since the topics arrive in no common order.

    A free row waits behind `resting` others, so that a running query does not find another node in it.
    """

    def __init__(self, resting: int, in_use: Callable[[int], bool], add_row: Callable[[int], None]) -> None:
        self.row_of: dict[str, int] = {}
        self.ids: list[str | None] = []
        self.kinds = NodeKinds()
        self._resting, self._in_use, self._add_row = resting, in_use, add_row
        self._free: deque[int] = deque()

    def claim(self, node: str) -> int:
        if (row := self.row_of.get(node)) is not None:
            return row
        if len(self._free) > self._resting:
            self.ids[row := self._free.popleft()] = node
        else:
            self._add_row(row := len(self.ids))
            self.ids.append(node)
        self.kinds.assign(row, kind_of(node))
        self.row_of[node] = row
        return row

    def release(self, rows: Iterable[int]) -> None:
        """Free those of the rows in which nothing is left."""
        for row in map(int, rows):
            if (node := self.ids[row]) is not None and not self._in_use(row):
                del self.row_of[node]
                self.ids[row] = None
                self._free.append(row)

    def names(self, rows: Rows) -> list[str]:
        return [node for row in rows.tolist() if (node := self.ids[row]) is not None]
