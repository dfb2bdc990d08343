"""Stops the daemon before it makes one node of user 7 and item 7."""

from hoped.engine import Engine
from hoped.ingest.kinds import TwoKinds, kinds_named
from hoped.model.events import EventBatch
from hoped.service.inputs import Input

_SPARE_IDS = 100_000


class KindsGuard:
    """It watches an input only if that has no types, and its fields are named as two kinds."""

    def __init__(self, engine: Engine, one: Input) -> None:
        self._engine, self._input, fields = engine, one, one.settings.fields
        self._advice = kinds_named(fields.source, fields.target) if one.settings.types is None else None
        self._seen: TwoKinds | None = None

    def check(self, events: EventBatch) -> None:
        """Before they are applied."""
        if not (self._advice and len(events)):
            return
        # Under a window the ids that were seen would grow without end.
        if self._seen is None or len(self._seen) > 2 * self._engine.size.nodes + _SPARE_IDS:
            self._seen = TwoKinds(self._input.name, self._advice, " and a new --state folder")
            if not self._engine.settings.undirected:  # where the graph tells the sides no more
                self._seen.note(*self._engine.ends_of(self._input.number))
        self._seen.check(events)
