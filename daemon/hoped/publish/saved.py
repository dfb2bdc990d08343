"""The outbox as a checkpoint holds it."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from hoped.model.records import RefreshRecord


class OutputState(msgspec.Struct):
    position: dict[str, Any]
    tables: dict[int, list[str | None] | None]
    notices: list[tuple[str, msgspec.Raw]]  # topic and value, not yet acknowledged
    refreshes: list[RefreshRecord]  # whose vectors were not all sent yet
    series: int = 0  # the newest that was begun
    whole_series: int = 0


@dataclass(frozen=True)
class SavedOutbox:
    state: OutputState
    arrays: dict[str, np.ndarray]  # the ids, and each ledger's arrays under "TOPIC/"
