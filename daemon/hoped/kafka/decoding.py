"""A topic's records to events. A record that cannot be decoded yet is kept, and so is its offset."""

from hoped.ingest.decode import Decoder
from hoped.kafka.held import Records
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.settings import Settings

_NO_EVENTS = EventBatch.of([], [])


class TopicDecoder:
    def __init__(self, topic: str, settings: Settings) -> None:
        self.is_stuck = False  # the last call raised, so it wants no more records yet
        self._topic = topic
        self._decoder = Decoder(settings.fields, settings.needs_time, kinds=settings.kinds)
        self._kept: Records | None = None

    @property
    def offsets(self) -> dict[str, int]:
        """Of each partition's first record that was given and is not yet decoded."""
        places = map(self._kept.place_of, reversed(range(len(self._kept.values)))) if self._kept else ()
        return {str(place["partition"]): place["offset"] for place in places}

    def clear(self) -> None:
        self._kept, self.is_stuck = None, False

    def decode(self, fresh: Records | None) -> tuple[EventBatch, list[RejectedRecord]]:
        """Of the kept records, and then the fresh ones."""
        if (records := fresh or self._kept) is None:
            return _NO_EVENTS, []
        self._kept, self.is_stuck = records, True
        decoded = self._decoder.decode(
            records.values,
            lambda index: {"topic": self._topic, **records.place_of(index)},
            records.times,
            records.partitions,
            records.keys,
        )
        self.clear()
        return decoded
