"""A topic as the engine's source."""

import logging
from typing import Any

import numpy as np

from hoped.errors import HopedError
from hoped.ingest.decode import Decoder
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.kafka.follower import Follower
from hoped.kafka.positions import Gap
from hoped.model.events import EventBatch
from hoped.model.records import RejectedRecord
from hoped.model.source import Delivery, Position
from hoped.settings import Settings

log = logging.getLogger(__name__)

_NO_EVENTS = EventBatch.of([], [])


class KafkaSource:
    """Reads committed records from every partition. The offsets live in the checkpoint, so there is no group."""

    def __init__(self, address: KafkaAddress, settings: Settings) -> None:
        self._topic = address.name
        self._accept_gap = settings.accept_gap
        self._decoder = Decoder(settings.fields, settings.needs_time)
        self._cluster = Cluster(address, settings.kafka)
        self._follower = self._follow(None)

    def open(self, position: Position | None) -> str | None:
        self._follower.close()
        self._follower = self._follow(position)
        self._follower.connect()
        topic_id: str | None = self._follower.positions[self._topic]["topic_id"]
        return topic_id

    def catch_up(self) -> None:
        self._follower.catch_up()

    def reaches_start(self) -> bool:
        return not any(self._follower.starts.values())

    def poll(self, timeout: float) -> Delivery:
        follower = self._follower
        records = [record for part in follower.poll(timeout).values() for record in part]

        def locate(index: int) -> dict[str, Any]:
            return {"topic": self._topic, "partition": records[index].partition, "offset": records[index].offset}

        events = _NO_EVENTS
        rejections: list[RejectedRecord] = []
        if records:
            milliseconds = np.array([record.timestamp for record in records])
            events, rejections = self._decoder.decode(
                [record.value for record in records],
                locate,
                np.where(milliseconds < 0, np.nan, milliseconds / 1000),
                np.array([record.partition for record in records], np.int32),
            )
        return Delivery(
            events,
            follower.positions[self._topic],
            rejections,
            lag=sum(follower.waiting.values()),
            behind=frozenset(part.partition for part in follower.waiting),
            caught_up=follower.caught_up,
        )

    def close(self) -> None:
        self._follower.close()
        self._cluster.close()

    def _follow(self, position: Position | None) -> Follower:
        return Follower(self._cluster, [self._topic], {self._topic: position} if position else {}, self._on_gap)

    def _on_gap(self, gap: Gap) -> None:
        if not self._accept_gap:
            raise HopedError(
                f"there is a gap in the input: {gap.description}. The graph may lack events. "
                "To keep it and go on from what the topic holds now, start once with --accept-gap"
            )
        log.warning("going on past a gap in the input, as --accept-gap allows: %s", gap.description)
