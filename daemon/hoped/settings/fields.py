"""Where an event's parts lie in a record: the `[fields]` table, or `HOPED_FIELDS_*`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Fields(BaseModel):
    """A dot in a name steps into a nested object. An empty name leaves that part unread."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    envelope: Literal["none", "debezium"] = "none"
    row_keys: bool = True  # whether a Debezium record's key stands for one row
    source: str = "source"
    target: str = "target"
    weight: str = "weight"
    time: str = "time"
    time_unit: Literal["s", "ms", "us", "ns"] = "s"  # of a time that is a number
    op: str = "op"
    node: str = "node"

    def is_renamed(self, part: str) -> bool:
        """Whether the part has a name, and not its default one."""
        return getattr(self, part) not in ("", part)

    def is_set(self, key: str) -> bool:
        """Whether the user gave this key, even as its default."""
        return key in self.model_fields_set
