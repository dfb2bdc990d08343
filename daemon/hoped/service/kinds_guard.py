"""The faults of an input without types: one node for user 7 and item 7, and an erase of 7 that misses user:7."""

import msgspec

from hoped.engine import Engine
from hoped.ingest.kinds import TwoKinds, kinds_named
from hoped.model.events import ERASE, EventBatch
from hoped.model.records import RejectedRecord
from hoped.service.inputs import Input
from hoped.settings.inputs import kinds_in

_SPARE_IDS = 100_000


class KindsGuard:
    def __init__(self, engine: Engine, one: Input) -> None:
        self._engine, self._input, fields = engine, one, one.settings.fields
        self._advice = kinds_named(fields.source, fields.target) if one.settings.types is None else None
        self._seen: TwoKinds | None = None
        others = () if one.settings.kinds else engine.settings.inputs
        self._kinds_elsewhere = sorted({kind for entry in others for kind in kinds_in(entry.types)})

    def check(self, events: EventBatch) -> None:
        """Before they are applied. Raises `HopedError` if fields that are named as two kinds share an id."""
        if not (self._advice and len(events)):
            return
        # Under a window the ids that were seen would grow without end.
        if self._seen is None or len(self._seen) > 2 * self._engine.size.nodes + _SPARE_IDS:
            self._seen = TwoKinds(self._input.name, self._advice, " and a new --state folder")
            if not self._engine.settings.undirected:  # where the graph tells the sides no more
                self._seen.note(*self._engine.ends_of(self._input.number))
        self._seen.check(events)

    def missed_erases(self, events: EventBatch) -> list[RejectedRecord]:
        """Before they are applied. A bare id cannot be refused here, since this input may have made its node."""
        if not (self._kinds_elsewhere and ERASE in events.op):
            return []
        rows, nodes = self._engine.reader().rows, events.source.filter(events.op == ERASE).to_pylist()
        strangers = [node for node, row in zip(nodes, rows(nodes), strict=True) if row < 0]
        meant = {
            node: kind
            for kind in self._kinds_elsewhere
            for node, row in zip(strangers, rows([f"{kind}:{node}" for node in strangers]), strict=True)
            if row >= 0
        }
        return [
            RejectedRecord(
                {"input": self._input.name},
                f"no node has this id, but one has it after {kind}:, and stays; an erase names its node in full",
                msgspec.json.encode({"op": "erase", "node": node}).decode(),
            )
            for node, kind in meant.items()
        ]
