"""Kinds of nodes, such as users and items: their prefixes, and the fault of leaving them out."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hoped.errors import HopedError
from hoped.graph.ids import IdTable
from hoped.ingest.values import shown
from hoped.model.events import ADD, ERASE, EventBatch, as_text
from hoped.settings.inputs import ONE_KIND
from hoped_solver.arrays import grown

_PEOPLE = "user|customer|member|visitor|client|buyer|shopper|viewer|reader|listener|reviewer|student|player|person"
_THINGS = (
    "item|movie|film|product|sku|book|song|track|album|artist|video|article|post|story|page|game|course|recipe"
    "|business|merchant|shop|store|venue|listing|job|ad|content|tag"
)
_AS_ID = re.compile(rf"(?:(?P<person>{_PEOPLE})|(?P<thing>{_THINGS}))_?(?:id|idx|key|uuid|no|name)?")
_SIDES = 1, 2  # as bits


def kinds_named(source: str, target: str) -> str | None:
    """The `--types` that the names of the two ends suggest, if they are plainly of different things."""
    first, second = (_AS_ID.fullmatch(re.sub(r"\W", "", _last_step(name))) for name in (source, target))
    if first and second and first.lastgroup != second.lastgroup:
        return f"{first[first.lastgroup or 0]},{second[second.lastgroup or 0]}"
    return None


def starts_with_person(types: str) -> bool:
    """For what `kinds_named` gives."""
    return types.partition(",")[0] in _PEOPLE.split("|")


def _last_step(name: str) -> str:
    """`user` for `payload.user.id`."""
    return re.sub(r"\.id$", "", name[-100:].casefold()).rpartition(".")[2]


class TwoKinds:
    """Watches an input of, say, users and movies without `--types`, where user 1 and movie 1 would become one node."""

    def __init__(self) -> None:
        self._ids, self._sides = IdTable(), np.zeros(0, np.uint8)

    def __len__(self) -> int:
        return len(self._ids)

    def check(self, batch: EventBatch, place: str, types: str, afterwards: str = "") -> None:
        """Raises `HopedError` at the first id that is on both sides, and advises these `types`."""
        if ERASE in batch.op:
            rows = self._ids.find(batch.source.filter(batch.op == ERASE))
            self._ids.forget(np.unique(rows[rows >= 0]))
        ends, adds = (batch.source, batch.target), batch.op == ADD
        rows = self.note(*(ends if adds.all() else (ids.filter(adds) for ids in ends)))
        if len(both := rows[self._sides[rows] == sum(_SIDES)]):
            raise HopedError(
                f"{place}: the sources and the targets are different kinds of things, but "
                f"{shown(self._ids.texts(both[:1])[0].as_py())} is on both sides and would be one node. "
                f"To keep the kinds apart, give --types {types}{afterwards}. "
                f"If an id means the same on both sides, give --types {ONE_KIND}"
            )

    def note(self, sources: pa.LargeStringArray, targets: pa.LargeStringArray) -> np.ndarray:
        """Count these ids as seen on their sides, and return their rows."""
        rows = [self._ids.add(ids)[0] for ids in (sources, targets)]
        self._sides = grown(self._sides, len(self._ids))
        for side, bit in zip(rows, _SIDES, strict=True):
            self._sides[side] |= bit
        return np.concatenate(rows)


def prefixed(kind: str, ids: pa.LargeStringArray) -> pa.LargeStringArray:
    return pc.binary_join_element_wise(as_text([kind])[0], ids, as_text([":"])[0])
