"""What the engine must remember across a restart, besides its arrays."""

import uuid

from msgspec import Struct
from msgspec.structs import replace

from hoped.engine.inputs import InputState
from hoped.engine.results import Precedent
from hoped.model.records import BACKFILL, RefreshRecord
from hoped.model.source import Position


class EngineState(Struct, kw_only=True, frozen=True):
    """The engine replaces it as a whole, so that any thread can read a consistent one without a lock."""

    graph_id: str | None = None  # as in a refresh record; None in a state of checkpoint format 1
    by_input: tuple[InputState, ...] = ()
    inputs: tuple[str, ...] = ()  # as in a refresh record
    events: int = 0
    rejected: int = 0
    refreshed_events: int = 0
    revision: int = 0  # rises with anything that calls for a refresh
    refreshed_revision: int = 0
    version: int = 0
    epoch: int = 1
    last_refresh: RefreshRecord | None = None
    outlying_weight: float = 0  # one that the log has named
    has_erased: bool = False
    slot_table: int = 0
    representatives: tuple[str | None, ...] = ()
    realign: bool = False  # the output is ahead of the embedding, so the next refresh takes its coordinates

    @property
    def stale(self) -> bool:
        return self.revision != self.refreshed_revision

    @property
    def has_read(self) -> bool:
        """Whether it holds a position in any input."""
        return any(one.position is not None for one in self.by_input)

    @property
    def weights(self) -> list[float]:
        return [one.weight for one in self.by_input]

    @property
    def offsets(self) -> dict[str, int]:
        """By partition; where there are several inputs, by the input's name, a slash and the partition."""
        named = [one for one in self.by_input if one.name is not None] or self.by_input
        if len(named) == 1:
            return named[0].offsets
        return {f"{one.name}/{part}": offset for one in named for part, offset in one.offsets.items()}

    def after_events(self, number: int, count: int) -> EngineState:
        """Of the input with this number, as below."""
        state = self._with_input(number, events=self.by_input[number].events + count)
        return replace(state, events=self.events + count, revision=self.revision + 1)

    def after_delivery(self, number: int, position: Position, rejected: int) -> EngineState:
        """One of several topics counts as an origin only once it has given events, so that it can be dropped."""
        own = self.by_input[number]
        state = self._with_input(number, position=dict(position), rejected=own.rejected + rejected)
        origin = position.get("topic_id") if own.events or len(self.by_input) == 1 else None
        return replace(state, rejected=self.rejected + rejected)._with_origin(origin)

    def after_backfill(self, number: int) -> EngineState:
        return self._with_input(number, backfilled=True)._with_origin(BACKFILL)

    def continuing(self, precedent: Precedent) -> EngineState:
        """Versions, epochs and slot tables never fall. An epoch goes on only if it is known to fit."""
        state = replace(self, graph_id=precedent.graph_id or self.graph_id or uuid.uuid4().hex)
        if precedent.epoch >= self.epoch:
            state = replace(state, epoch=precedent.epoch + (not precedent.fits))
        if precedent.slot_table > self.slot_table:
            state = replace(state, slot_table=precedent.slot_table, representatives=precedent.representatives)
        if precedent.version > self.version or precedent.has_vectors:
            state = replace(
                state, version=max(self.version, precedent.version), revision=self.revision + 1, realign=True
            )
        return state

    def _with_input(self, number: int, **changes: object) -> EngineState:
        before = self.by_input
        return replace(self, by_input=(*before[:number], replace(before[number], **changes), *before[number + 1 :]))

    def _with_origin(self, name: str | None) -> EngineState:
        return replace(self, inputs=(*self.inputs, name)) if name and name not in self.inputs else self
