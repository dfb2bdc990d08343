"""How far a topic has been read or written, and whether it can be continued from there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import TopicPartition

from hoped.kafka.cluster import Topic

# Plain JSON: {"topic_id": …, "offsets": {"0": …}, "epochs": {"0": …}}.
TopicPosition = Mapping[str, Any]

NO_EPOCH = -1


class Cursor(NamedTuple):
    offset: int  # the next one
    epoch: int = NO_EPOCH  # of the leader that wrote the record before it; brokers can tell from it if that is lost


@dataclass(frozen=True, slots=True)
class Gap:
    description: str
    expired: bool  # records were only removed from the front; otherwise the topic's history has changed
    replaced: bool = False  # it is another topic


def position_of(topic: Topic, cursors: Mapping[TopicPartition, Cursor]) -> TopicPosition:
    return {
        "topic_id": topic.id,
        "offsets": {str(part.partition): cursors[part].offset for part in topic.partitions},
        "epochs": {str(part.partition): cursors[part].epoch for part in topic.partitions},
    }


def resume(
    topic: Topic, position: TopicPosition, starts: Mapping[TopicPartition, int], ends: Mapping[TopicPartition, int]
) -> tuple[dict[TopicPartition, Cursor], Gap | None]:
    """Where reading can go on that is nearest to `position`, and what lies between the two."""
    if "topic_id" not in position or position["topic_id"] != topic.id:
        text = f"{topic.name} is not the topic that was read before: it was created again, or the address has changed"
        return {part: Cursor(starts[part]) for part in topic.partitions}, Gap(text, expired=False, replaced=True)
    cursors, expired, lost = {}, [], []
    for part in topic.partitions:
        key, start, end = str(part.partition), starts[part], ends[part]
        cursors[part] = offset, epoch = Cursor(position["offsets"].get(key, 0), position["epochs"].get(key, NO_EPOCH))
        if offset < start:
            expired.append(f"offsets {offset} to {start - 1} of {name_of(part)} were deleted before they were read")
            cursors[part] = Cursor(start)
        elif offset > end:
            lost.append(f"{name_of(part)} was read up to offset {offset}, but now ends at {end}")
            if epoch == NO_EPOCH:  # with one, the first fetch finds where the loss begins
                cursors[part] = Cursor(end)
    return cursors, Gap("; ".join(lost + expired), expired=not lost) if lost or expired else None


def name_of(partition: TopicPartition) -> str:
    return f"{partition.topic} partition {partition.partition}"
