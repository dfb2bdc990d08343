"""Reading the output back. It may be newer than the checkpoint, or all that is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from hoped.model.records import REFRESHES, REPRESENTATIVES, Message, RefreshRecord
from hoped.model.sink import IN_DOUBT
from hoped.publish.feed import Feed
from hoped.publish.slot_tables import SlotTables


@dataclass(frozen=True)
class ReadBack:
    """The newest of what the output holds past the checkpoint's position, or in all if that is of no use."""

    continues: bool = False  # the output still holds what it held at the checkpoint
    records: int = 0
    last_refresh: RefreshRecord | None = None
    needs_refresh: bool = False  # some readers may have no refresh record to tell them that their copy is whole
    version: int = 0
    vector_epoch: int = 0  # 0 without a vector
    slot_table: int = 0
    representatives: tuple[str | None, ...] = ()

    def with_ledgers(self, version: int, epoch: int, table: int, representatives: tuple[str | None, ...]) -> ReadBack:
        version = max(version, self.last_refresh.version if self.last_refresh else 0)
        return replace(self, version=version, vector_epoch=epoch, slot_table=table, representatives=representatives)


def enter_records(messages: list[Message], feeds: Sequence[Feed], tables: SlotTables, found: ReadBack) -> ReadBack:
    by_topic, newest = {feed.topic: feed for feed in feeds}, found.last_refresh
    needs_refresh = found.needs_refresh
    latest: dict[str, dict[str, bytes | None]] = {topic: {} for topic in by_topic}
    for topic, key, value in messages:
        if topic == REFRESHES:
            newest = _newer(newest, value)
            needs_refresh = value == IN_DOUBT
        elif topic == REPRESENTATIVES:
            tables.enter(key or "", value)
        elif key and topic in latest:
            if value == IN_DOUBT and latest[topic].get(key):
                by_topic[topic].read(latest[topic][key])  # some readers saw it, so its version counts
            latest[topic][key] = value
    for topic, records in latest.items():
        if records:
            by_topic[topic].read_back(records)
    return replace(found, records=found.records + len(messages), last_refresh=newest, needs_refresh=needs_refresh)


def _newer(newest: RefreshRecord | None, value: bytes | None) -> RefreshRecord | None:
    try:
        record = msgspec.json.decode(value or b"", type=RefreshRecord)
    except ValueError:
        return newest
    return record if newest is None or record.version >= newest.version else newest
