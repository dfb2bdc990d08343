"""What the state remembers of each input, and how the inputs of new settings continue those."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from hoped.errors import HopedError
from hoped.settings import InputSettings
from hoped.settings.inputs import kinds_in


class InputState(Struct, kw_only=True, frozen=True):
    """Its place among the others never changes, since its edges and its partitions are numbered by that."""

    name: str | None = None  # None in a place that is free, and for the one input of a checkpoint before format 4
    types: str | None = None
    weight: float = 1.0
    position: dict[str, Any] | None = None
    backfilled: bool = False
    events: int = 0
    rejected: int = 0

    @property
    def offsets(self) -> dict[str, int]:
        return dict(self.position.get("offsets", {})) if self.position else {}


def continued(saved: Sequence[InputState], wanted: Sequence[InputSettings]) -> tuple[InputState, ...]:
    """The saved inputs under these settings, and the new ones. One that never gave an event may be left out."""
    entries = {entry.label: entry for entry in wanted}
    used = [state for state in saved if state.events] or list(saved)
    if len(used) == len(wanted) == 1 and all(state.name not in entries for state in saved):
        # Its source can tell whether it is the same under another name.
        saved = [replace(state, name=wanted[0].label) if state is used[0] else state for state in saved]
    if lost := [state.name for state in saved if state.events and state.name not in entries]:
        raise HopedError(
            f"the stored graph holds the edges of the input {lost[0]!r}, which the settings no longer have. Nothing "
            "was changed. List it again, with that as its name in [[inputs]] if its address has changed, or give a "
            "new --state folder to rebuild the graph without it"
        )
    new = (InputState(name=label) for label in entries if all(state.name != label for state in saved))
    states = [state if state.name in entries else next(new, InputState()) for state in saved]
    states += new
    return tuple(state if state.name is None else _under(state, entries[state.name]) for state in states)


def _under(state: InputState, entry: InputSettings) -> InputState:
    types = ",".join(kinds_in(entry.types)) or None
    if state.events and types != state.types:
        raise HopedError(
            f"the stored graph was built under other settings: types of the input {state.name!r} was "
            f"{state.types or 'unset'} and is now {types or 'unset'}. Nothing was changed. Go back to those settings, "
            "or give a new --state folder to rebuild the graph from the input"
        )
    return replace(state, types=types, weight=entry.weight)
