"""A cursor that goes round the rows, to compare each with what was sent."""

import numpy as np
from numpy.typing import NDArray

Cursor = tuple[int, int]  # lap and row


class Sweep:
    """A row is read only when the cursor gets to it, so a node that moves twice while it waits is sent once.
    A new request never sets the cursor back, so no row starves."""

    def __init__(self) -> None:
        self.at: Cursor = (0, 0)
        self._goal: Cursor = (0, 0)

    @property
    def done(self) -> bool:
        return self.at >= self._goal

    def request(self) -> Cursor:
        """Ask for one full round from here. Every row has been visited once `at` reaches the cursor returned."""
        self._goal = (self.at[0] + 1, self.at[1])
        return self._goal

    def rewind(self) -> None:
        """Go to the start of the next lap. Only for a sweep that is done, when the rows are renumbered."""
        self.at = self._goal = (self.at[0] + 1, 0)

    def remaining(self, rows: int) -> int:
        (lap, row), (last_lap, last_row) = self.at, self._goal
        return max(0, (last_lap - lap) * rows + last_row - row)

    def ahead(self, rows: int, most: int) -> NDArray[np.int64]:
        """The next rows to visit, up to the last row."""
        start = self.at[1]
        return np.arange(start, min(rows, start + min(most, self.remaining(rows))), dtype=np.int64)

    def behind(self, goal: Cursor, rows: int) -> NDArray[np.int64]:
        """The rows that have been visited in the round that ends at `goal`."""
        (lap, row), (last_lap, first_row) = self.at, goal
        visited = min(rows, (lap - last_lap + 1) * rows + row - first_row)
        return np.arange(first_row, first_row + visited, dtype=np.int64) % max(rows, 1)

    def advance(self, count: int, rows: int) -> None:
        lap, row = self.at
        self.at = (lap, row + count) if row + count < rows else (lap + 1, 0)
