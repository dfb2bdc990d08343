"""A topic as the engine's source."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from kafka import TopicPartition
from numpy.typing import NDArray

from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.kafka.decoding import TopicDecoder
from hoped.kafka.erase_order import EraseOrder
from hoped.kafka.follower import Follower
from hoped.kafka.held import HeldRecords, Records
from hoped.kafka.positions import NO_EPOCH, Gap
from hoped.model.events import ERASE
from hoped.model.source import Delivery, Position
from hoped.settings import Settings

log = logging.getLogger(__name__)

_ASK_OTHERS_EVERY = 0.01
_CAPTURED_LEAD = 600.0  # well within the time for which the graph remembers a deleted row


class KafkaSource:
    """Reads committed records from every partition. The offsets live in the checkpoint, so there is no group."""

    def __init__(self, address: KafkaAddress, settings: Settings, order: EraseOrder | None = None) -> None:
        """`order` is shared by the daemon's topics, if it has several and they add up."""
        self._topic = address.name
        self._accept_gap = settings.accept_gap
        self._decoder = TopicDecoder(address.name, settings)
        self._cluster = Cluster(address, settings.kafka)
        self._follower = self._follow(None)
        # A sum cannot be split when its erase comes late. Under `set`, the partitions' order makes no difference.
        captured_lead = _CAPTURED_LEAD if settings.fields.envelope == "debezium" else None
        self._lead = settings.erase_margin / 2 if settings.repeats == "sum" else captured_lead
        self._order = order or EraseOrder()
        self._number = self._order.join()
        self._find_erases = partial(_erases, TopicDecoder(address.name, settings)) if order else None
        self._held = HeldRecords(self._lead, self._find_erases)
        self._owed: set[TopicPartition] | None = None  # the partitions whose held records count for `caught_up`

    def open(self, position: Position | None) -> str | None:
        self._follower.close()
        self._follower = self._follow(position)
        self._held, self._owed = HeldRecords(self._lead, self._find_erases), None
        self._decoder.clear()
        self._follower.connect()
        topic_id: str | None = self._follower.positions[self._topic]["topic_id"]
        return topic_id

    def catch_up(self) -> None:
        self._follower.catch_up()
        self._owed = None

    def reaches_start(self) -> bool:
        return not any(self._follower.starts.values())

    def poll(self, timeout: float) -> Delivery:
        follower, held = self._follower, self._held
        records = None
        if not self._decoder.is_stuck and (records := self._take()) is None:
            waits_for_others = self._find_erases and len(held)
            held.add(follower.poll(min(timeout, _ASK_OTHERS_EVERY) if waits_for_others else timeout, held.cursors))
            records = self._take()
        events, rejections = self._decoder.decode(records)
        if follower.caught_up:
            self._owed = set(held.cursors) if self._owed is None else self._owed & held.cursors.keys()
        return Delivery(
            events,
            self._position(),
            rejections,
            lag=sum(follower.waiting.values()) + len(held),
            behind=frozenset(part.partition for part in (*follower.waiting, *held.cursors)),
            caught_up=self._owed == set(),
        )

    def close(self) -> None:
        self._follower.close()
        self._cluster.close()

    def _take(self) -> Records | None:
        unread = self._follower.waiting
        if self._find_erases:
            self._order.tell(self._number, self._held.clear_until(unread))
        return self._held.take(unread, self._order.others_clear_until(self._number))

    def _position(self) -> Position:
        position, cursors = self._follower.positions[self._topic], self._held.cursors.items()
        offsets = position["offsets"] | {str(part.partition): cursor.offset for part, cursor in cursors}
        epochs = position["epochs"] | {str(part.partition): cursor.epoch for part, cursor in cursors}
        kept = self._decoder.offsets
        return {**position, "offsets": offsets | kept, "epochs": epochs | dict.fromkeys(kept, NO_EPOCH)}

    def _follow(self, position: Position | None) -> Follower:
        return Follower(self._cluster, [self._topic], {self._topic: position} if position else {}, self._on_gap)

    def _on_gap(self, gap: Gap) -> None:
        if not self._accept_gap:
            raise HopedError(
                f"there is a gap in the input: {gap.description}. The graph may lack events. "
                "To keep it and go on from what the topic holds now, start once with --accept-gap"
            )
        log.warning("going on past a gap in the input, as --accept-gap allows: %s", gap.description)
        if gap.replaced:  # the held records' offsets mean nothing in the new topic
            self._held.clear()
            self._decoder.clear()


def _erases(
    decoder: TopicDecoder, fetched: Mapping[TopicPartition, Records]
) -> dict[TopicPartition, NDArray[np.bool_]]:
    """Which records may hold an erase, in the partitions where that can be told now."""
    found = {}
    with suppress(HopedError):  # it is raised again when the records are delivered
        for part, records in fetched.items():
            decoder.clear()
            events, _ = decoder.decode(records)
            found[part] = np.isin(records.times, events.record_time[events.op == ERASE])
    return found
