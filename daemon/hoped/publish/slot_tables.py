"""The slot tables on `PREFIX.representatives`: the newest, and each older one that a published vector still uses."""

from collections.abc import Collection, Sequence

import msgspec

from hoped.model.records import REPRESENTATIVES, Message, RepresentativesRecord
from hoped.publish.nodes import OutputNodes

Table = list[str | None]

MOST_TABLES = 64  # a vector under an older table is sent again


class SlotTables:
    def __init__(self, nodes: OutputNodes) -> None:
        self._nodes = nodes
        self.published: dict[int, Table | None] = {}  # None where the topic's record is in doubt
        self.newest = 0
        self._representatives: Table | None = None  # of the newest; None before this run's first RaDE result

    def take_newest(self, number: int, representatives: Sequence[str | None]) -> None:
        self.newest, self._representatives = number, list(representatives)

    def changed_since(self, number: int) -> list[int] | None:
        """The slots whose representative differs from table `number`, or None if that table is of no more use."""
        new, old = self._representatives or [], self.published.get(number)
        if old is None or len(old) != len(new) or number <= self.newest - MOST_TABLES:
            return None
        return [slot for slot, node in enumerate(new) if node != old[slot]]

    def due(self, in_use: Collection[int] | None, version: int) -> list[Message]:
        """Bring the topic up to date. Unused tables go only once `in_use` is known."""
        wanted = {number: table for number, table in self.published.items() if in_use is None or number in in_use}
        if self._representatives is not None:
            wanted[self.newest] = self._representatives
        messages = []
        for number, table in wanted.items():
            if table is not None:
                # An erased node must leave the old tables too.
                table = wanted[number] = self._nodes.without_gone(table)
                if table != self.published.get(number):
                    record = RepresentativesRecord(number, table, version)
                    messages.append(Message(REPRESENTATIVES, str(number), msgspec.json.encode(record)))
        messages += [Message(REPRESENTATIVES, str(number), None) for number in self.published.keys() - wanted.keys()]
        return messages

    def enter(self, key: str, value: bytes | None) -> None:
        """Note a record that the topic holds."""
        if not key.isdecimal():
            return
        if value is None:
            self.published.pop(int(key), None)
            return
        try:
            self.published[int(key)] = msgspec.json.decode(value, type=RepresentativesRecord).representatives
        except ValueError:
            self.published[int(key)] = None

    def newest_published(self) -> tuple[int, tuple[str | None, ...]]:
        """The table to go on from. One that is in doubt passes its number over."""
        newest = max(self.published, default=0)
        known = [table for _, table in sorted(self.published.items()) if table is not None]
        return newest + (newest > 0 and self.published[newest] is None), tuple(known[-1] if known else ())
