"""Keeps several topics in step under `--repeats sum`, where a sum cannot be split when its erase comes late."""

import numpy as np


class EraseOrder:
    """No topic is delivered further than just past the next erase of another. Times are Kafka's, in milliseconds.

    The sources' threads share it, and each writes only its own entry.
    """

    def __init__(self) -> None:
        self._clear_until: list[float] = []

    def join(self) -> int:
        """The number of a new source, which holds the others back until it has told how far it is."""
        self._clear_until.append(-np.inf)
        return len(self._clear_until) - 1

    def tell(self, source: int, clear_until: float) -> None:
        """Every erase of this source from before that time has been applied."""
        self._clear_until[source] = clear_until

    def others_clear_until(self, source: int) -> float:
        return min((at for other, at in enumerate(self._clear_until) if other != source), default=np.inf)
