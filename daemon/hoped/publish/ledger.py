"""What a compacted topic holds for each row."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hoped_solver.arrays import Rows, grown

ABSENT, HELD, DOUBTFUL = 0, 1, 2  # a row is doubtful from being sent until it is acknowledged


class Ledger:
    """Values are kept as bfloat16, which halves the memory and is right to 0.4%. A tag says how to read a value."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.state = np.zeros(0, np.uint8)
        self.tags = np.zeros(0, np.int64)
        self._values = np.zeros((0, width), np.uint16)

    def reserve(self, rows: int) -> None:
        self.state, self.tags, self._values = grown(self.state, rows), grown(self.tags, rows), grown(self._values, rows)

    def values(self, rows: Rows | slice) -> NDArray[np.float32]:
        return np.left_shift(self._values[rows], 16, dtype=np.uint32).view(np.float32)

    def hold(self, rows: Rows, values: NDArray[np.float32], tags: NDArray[np.int64]) -> None:
        self._values[rows] = (values.view(np.uint32) + np.uint32(0x8000)) >> 16
        self.tags[rows], self.state[rows] = tags, HELD

    def keep(self, rows: Rows) -> None:
        self.state, self.tags, self._values = self.state[rows], self.tags[rows], self._values[rows]

    def to_arrays(self, rows: int) -> dict[str, np.ndarray]:
        """The values are not copied. Any that change while they are written out are also on the topic past the saved
        position, and so are read back at a restart."""
        self.reserve(rows)
        return {"state": self.state[:rows].copy(), "tags": self.tags[:rows].copy(), "values": self._values[:rows]}

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.state, self.tags, self._values = arrays["state"], arrays["tags"], arrays["values"]
        if self._values.shape[1] != self.width:
            self._values = np.zeros((len(self.state), self.width), np.uint16)
            self.state[self.state == HELD] = DOUBTFUL
        self.reserve(len(self.state) + 1)  # or the first new node would wait for the copy
