"""What the engine asks of a source of events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord

# Plain JSON, saved in the checkpoint. The key "offsets" maps each partition, as text, to the next offset to read.
Position = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Delivery:
    """What one poll brought, which may be nothing."""

    events: EventBatch
    position: Position  # just past these events and rejections; never changed afterwards
    rejections: list[RejectedRecord] = field(default_factory=list)
    lag: int = 0  # records known to be waiting; an estimate for a file
    behind: frozenset[int] = frozenset()  # the partitions in which they wait
    caught_up: bool = True  # everything that the input held at `open` or `catch_up` has been delivered


class Source(Protocol):
    """Used by one thread. No call blocks for more than about five seconds, and each raises `UnavailableError` while the
    input cannot be reached; it can then be repeated, and nothing is lost. Any other `HopedError` stops the daemon."""

    def open(self, position: Position | None) -> str | None:
        """Resume from `position`, or from the start, and return the input's id if it has one.

        A gap between `position` and the input is an error.
        """

    def catch_up(self) -> None:
        """Let deliveries say `caught_up` only once all that the input holds now has been delivered."""

    def reaches_start(self) -> bool:
        """Whether the opened input still holds its first event."""

    def poll(self, timeout: float) -> Delivery:
        """Return as soon as there are events, and with none after `timeout` seconds."""

    def close(self) -> None: ...
