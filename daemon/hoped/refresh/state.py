"""What the engine must remember across a restart, besides its arrays."""

from typing import Any

from msgspec import Struct, field

from hoped.records import RefreshRecord


class EngineState(Struct, kw_only=True):
    position: dict[str, Any] | None = None  # in the input
    backfill: str | None = None  # the name of the file that was loaded first
    events: int = 0
    rejected: int = 0
    refreshed_events: int = 0
    revision: int = 0  # rises with anything that calls for a refresh
    refreshed_revision: int = 0
    version: int = 0
    epoch: int = 1
    last_refresh: RefreshRecord | None = None
    has_weight_outlier: bool = False
    slot_table: int = 0
    representatives: list[str | None] = field(default_factory=list)
    # Set while the output is ahead of the saved embedding:
    realign: bool = False  # the next refresh takes its coordinates from the output
    must_reach: dict[str, int] = field(default_factory=dict)  # the input offsets that the output's vectors hold

    @property
    def stale(self) -> bool:
        return self.revision != self.refreshed_revision

    @property
    def offsets(self) -> dict[str, int]:
        return dict(self.position.get("offsets", {})) if self.position else {}
