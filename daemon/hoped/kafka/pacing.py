"""How much to send at once, so that it is through in good time at whatever rate the brokers allow."""

from collections.abc import Sequence

from hoped.kafka.cluster import BATCH_BYTES, PATIENCE
from hoped.model.records import Message

_FEWEST_BYTES = 1 << 10
_RECORD_OVERHEAD = 32
_AIM = PATIENCE / 2  # seconds


class Pace:
    """A round follows when the one before is acknowledged. It fits one request, since a quota holds back the next."""

    def __init__(self) -> None:
        self._bytes: float = BATCH_BYTES

    def next_round(self, messages: Sequence[Message], start: int) -> Sequence[Message]:
        """At least one message."""
        room = self._bytes
        for stop in range(start, len(messages)):
            _, key, value = messages[stop]
            room -= len(key or "") + len(value or b"") + _RECORD_OVERHEAD
            if room < 0:
                return messages[start : max(stop, start + 1)]
        return messages[start:]

    def note(self, seconds: float) -> None:
        """What a round has cost, with the wait that it brought about."""
        self._bytes = min(max(self._bytes * _AIM / max(seconds, _AIM / 2), _FEWEST_BYTES), BATCH_BYTES)
