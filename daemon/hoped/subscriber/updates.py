"""What followers of a mirror are told."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from hoped_solver.arrays import Vectors


class Update(NamedTuple):
    """A node's newest vectors. Both are None once the node is gone."""

    id: str
    source: Vectors | None
    target: Vectors | None
    version: int
    epoch: int
    provisional: bool


class PendingUpdates:
    """The nodes that one follower has yet to hear of. A node that changes twice is listed once."""

    def __init__(self, nodes: Iterable[str]) -> None:
        self._changed = OrderedDict.fromkeys(nodes)
        self._dropped: OrderedDict[str, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._changed or self._dropped)

    def add(self, nodes: Iterable[str]) -> None:
        self._changed.update(dict.fromkeys(nodes))

    def end_epoch(self, held: Iterable[str]) -> None:
        """Each node that the follower may hold is to be removed before it hears of any new vector."""
        self._dropped.update(dict.fromkeys([*self._changed, *held]))
        self._changed.clear()

    def pop(self, count: int) -> tuple[list[str], bool]:
        """Up to `count` of the oldest nodes, and whether they are those of an ended epoch."""
        nodes = self._dropped or self._changed
        return [nodes.popitem(last=False)[0] for _ in range(min(count, len(nodes)))], nodes is self._dropped
