"""What the publisher asks of a sink."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from hoped.errors import UnavailableError
from hoped.model.records import Message

# Plain JSON, saved in the checkpoint.
SinkPosition = Mapping[str, Any]

# Stands for the value of a record that some readers hold and others do not, such as one of an aborted transaction.
IN_DOUBT = b""


class PartlyWrittenError(UnavailableError):
    """The output is slow, not away. The first `written` messages are durable, and the rest can be offered at once."""

    def __init__(self, reason: str, written: int) -> None:
        super().__init__(reason)
        self.written = written


class Sink(Protocol):
    """Used by one thread at a time. Each call raises `UnavailableError` in bounded time while the output cannot be
    reached, and can then be repeated. Any other `HopedError`, such as another writer's claim, stops the daemon."""

    def open(self, position: SinkPosition | None) -> bool:
        """Create what is missing, and check the rest. A former writer is not disturbed.

        Returns whether the output still holds what was written up to `position`: False for None, for another output,
        and for one that was deleted or created again.
        """

    def read_back(self) -> Iterator[list[Message]]:
        """Yield, in order for each key, what lies past the position if `open` returned True, and else all of it.

        Once it has been read to its end, the next call goes on from there.
        Rejected records are left out. A record that only some readers hold is followed by `IN_DOUBT` for its key.
        """

    def claim(self) -> None:
        """Become the only writer. What the former one wrote until now is then there to be read back."""

    def write(self, messages: Sequence[Message]) -> SinkPosition:
        """Return once every message is durable, with the position just past them, or raise `PartlyWrittenError`.

        With none, it reports how far the output has been read back or written, and needs no claim. Once claimed, an
        output that was deleted is an error even then.
        """

    def close(self) -> None: ...
