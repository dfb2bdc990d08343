"""The slot tables on `PREFIX.representatives`: the newest, and each older one that a published vector still uses."""

from collections.abc import Collection

import msgspec

from hoped.engine import Engine
from hoped.records import REPRESENTATIVES, Message, RepresentativesRecord

Table = list[str | None]

MOST_TABLES = 64  # a vector under an older table is sent again


class SlotTables:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.published: dict[int, Table | None] = {}  # None where the topic's record is in doubt

    def changed_since(self, number: int) -> list[int] | None:
        """The slots whose representative differs from table `number`, or None if that table is of no more use."""
        state, old = self._engine.state, self.published.get(number)
        if old is None or len(old) != len(state.representatives) or number <= state.slot_table - MOST_TABLES:
            return None
        return [slot for slot, node in enumerate(state.representatives) if node != old[slot]]

    def due(self, in_use: Collection[int] | None) -> list[Message]:
        """Bring the topic up to date. Unused tables go only once `in_use` is known."""
        state, graph = self._engine.state, self._engine.graph
        wanted = {number: table for number, table in self.published.items() if in_use is None or number in in_use}
        if self._engine.settings.rade and self._engine.analysis:
            wanted[state.slot_table] = state.representatives
        messages = []
        for number, table in wanted.items():
            if table is not None:
                # An erased node must leave the old tables too.
                table = wanted[number] = graph.names(graph.find([node or "" for node in table]))
                if table != self.published.get(number):
                    record = RepresentativesRecord(number, table, state.version)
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

    def continue_from_topic(self) -> None:
        """Take over the topic's newest table, if the engine's own is older."""
        state, newest = self._engine.state, max(self.published, default=0)
        if newest > state.slot_table:
            known = [table for _, table in sorted(self.published.items()) if table is not None]
            state.representatives = known[-1] if known else []
            state.slot_table = newest + (self.published[newest] is None)
