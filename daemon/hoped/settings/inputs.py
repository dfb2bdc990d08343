"""One of several inputs: an `[[inputs]]` table. And the kinds of nodes that an input joins."""

import re
from pathlib import Path, PurePath
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, ConfigDict, Field

from hoped.settings.fields import Fields
from hoped.settings.files import FileSettings, joined

MOST_INPUTS = 64
ONE_KIND = "none"  # says that an id means the same on both sides, whatever the fields' names suggest
_KIND = re.compile(r"[\w.-]{1,64}")


def _types(value: object) -> str | None:
    if value is None:
        return None
    kinds = [kind.strip() for kind in str(joined(value)).split(",")]
    if len(kinds) == 1 and kinds[0].lower() == ONE_KIND:
        return ONE_KIND
    if len(kinds) != 2 or not all(map(_KIND.fullmatch, kinds)):
        raise ValueError(
            "give the kinds of source and target, like user,item or user,user, each of up to 64 letters, digits, "
            f"'_', '.' and '-'; or {ONE_KIND}"
        )
    return ",".join(kinds)


Types = Annotated[str | None, BeforeValidator(_types)]


def kinds_in(types: str | None) -> list[str]:
    """The source's kind and the target's, or nothing."""
    return [] if types in (None, ONE_KIND) else str(types).split(",")


class Kinds(NamedTuple):
    """What an input puts before its ids, with a colon."""

    source: str
    target: str
    known: tuple[str, ...]  # of all inputs; an erase may name a node of any


class InputSettings(FileSettings):
    """What it leaves unset comes from the top of the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    input: str = Field(min_length=1)
    name: str | None = Field(None, min_length=1)
    backfill: Path | None = None
    fields: Fields = Fields()
    types: Types = None
    weight: float = Field(1.0, ge=1e-6, le=1e6)

    @property
    def label(self) -> str:
        """Its `name`, or else the topic's name or the file's path. A saved state knows it by this."""
        address = self.input.strip()
        return self.name or (PurePath(address).name if "://" in address else str(PurePath(address)))
