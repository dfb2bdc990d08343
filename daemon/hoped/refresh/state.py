"""What the engine must remember across a restart, besides its arrays."""

from typing import Any

from msgspec import Struct, field

from hoped.records import RefreshRecord

BACKFILL = "backfill"


class EngineState(Struct, kw_only=True):
    position: dict[str, Any] | None = None  # in the input
    inputs: tuple[str, ...] = ()  # as in a refresh record
    events: int = 0
    rejected: int = 0
    refreshed_events: int = 0
    revision: int = 0  # rises with anything that calls for a refresh
    refreshed_revision: int = 0
    version: int = 0
    epoch: int = 1
    last_refresh: RefreshRecord | None = None
    outlying_weight: float = 0  # one that a refresh has accepted
    has_erased: bool = False
    slot_table: int = 0
    representatives: list[str | None] = field(default_factory=list)
    realign: bool = False  # the output is ahead of the embedding, so the next refresh takes its coordinates

    @property
    def stale(self) -> bool:
        return self.revision != self.refreshed_revision

    @property
    def offsets(self) -> dict[str, int]:
        return dict(self.position.get("offsets", {})) if self.position else {}
