"""The faults of inputs without types: one node for user 7 and item 7, and an erase of 7 that misses user:7."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from hoped.engine import Engine
from hoped.ingest.kinds import TwoKinds, kinds_named, starts_with_person
from hoped.model.events import ERASE, EventBatch
from hoped.model.records import RejectedRecord
from hoped.service.inputs import Input
from hoped.settings.inputs import kinds_in

_SPARE_IDS = 100_000


class KindsGuard:
    """It looks at events before they are applied."""

    def __init__(self, engine: Engine, inputs: Sequence[Input]) -> None:
        self._engine = engine
        self._advice = {
            one: types
            for one in inputs
            if one.settings.types is None
            and (types := kinds_named(one.settings.fields.source, one.settings.fields.target))
        }
        self._seen: TwoKinds | None = None  # people as sources and things as targets, from all those inputs
        self._kinds = sorted({kind for one in inputs for kind in kinds_in(one.settings.types)})

    def check(self, one: Input, events: EventBatch) -> None:
        """Raises `HopedError` if fields that are named as two kinds share an id."""
        if not (len(events) and (types := self._advice.get(one))):
            return
        # Under a window the ids that were seen would grow without end.
        if self._seen is None or len(self._seen) > 2 * self._engine.size.nodes + _SPARE_IDS:
            self._seen = self._from_the_graph()
        if not starts_with_person(types):
            events = replace(events, source=events.target, target=events.source)
        self._seen.check(events, one.name, types, " and a new --state folder")

    def missed_erases(self, one: Input, events: EventBatch) -> list[RejectedRecord]:
        """An input without types cannot refuse a bare id, since it may have made that node."""
        if one.settings.kinds or not (self._kinds and ERASE in events.op):
            return []
        rows, nodes = self._engine.reader().rows, events.source.filter(events.op == ERASE).to_pylist()
        strangers = [node for node, row in zip(nodes, rows(nodes), strict=True) if row < 0]
        meant = {
            node: kind
            for kind in self._kinds
            for node, row in zip(strangers, rows([f"{kind}:{node}" for node in strangers]), strict=True)
            if row >= 0
        }
        return [
            RejectedRecord(
                {"input": one.name},
                f"no node has this id, but one has it after {kind}:, and stays; an erase names its node in full",
                msgspec.json.encode({"op": "erase", "node": node}).decode(),
            )
            for node, kind in meant.items()
        ]

    def _from_the_graph(self) -> TwoKinds:
        seen = TwoKinds()
        if not self._engine.settings.undirected:  # where the graph tells the sides no more
            for one, types in self._advice.items():
                seen.note(*self._engine.ends_of(one.number)[:: 1 if starts_with_person(types) else -1])
        return seen
