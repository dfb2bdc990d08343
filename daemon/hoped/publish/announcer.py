"""When refresh records go out, and which series of vectors they declare whole."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from hoped.model.records import RefreshRecord
from hoped.publish.sweep import Cursor


class _Announcement(NamedTuple):
    after: Cursor
    swept_before: int
    record: RefreshRecord


class Announcer:
    """A refresh record goes out once the sweep has sent every vector that the refresh moved.

    Vectors that do not go with the ones before them begin a series, which is whole after one round of the sweep.
    """

    def __init__(self) -> None:
        self.series = self.whole_series = 0  # the newest that was begun, and that was sent in full
        self.series_end: Cursor | None = None  # while this run is sending one
        self.unswept: list[RefreshRecord] = []  # whose round has not begun
        self._sweeping: deque[_Announcement] = deque()

    def __len__(self) -> int:
        return len(self._sweeping) + len(self.unswept)

    @property
    def records(self) -> list[RefreshRecord]:
        return [announcement.record for announcement in self._sweeping] + self.unswept

    def continue_from(self, series: int, whole_series: int) -> None:
        self.series, self.whole_series = max(self.series, series, whole_series), max(self.whole_series, whole_series)

    def begin_round(self, version: int, end: Cursor, swept: int, clashes: bool) -> None:
        """The sweep sends the vectors of `version` until `end`. With `clashes`, they do not go with those before."""
        interrupted = self.series > self.whole_series and self.series_end is None
        # Without a record to end it, readers would wait for the series for ever.
        if interrupted or (clashes and self.unswept and self.series_end is None):
            self.series, self.series_end = max(self.series, version), end
        self._sweeping.extend(_Announcement(end, swept, record) for record in self.unswept)
        self.unswept = []

    def due(self, reached: Cursor, swept: int) -> Iterator[RefreshRecord]:
        """Take the records that may go out, now that all that the sweep found before `reached` is acknowledged."""
        if self.series_end is not None and self.series_end <= reached:
            self.whole_series, self.series_end = self.series, None
        while self._sweeping and self._sweeping[0].after <= reached:
            _, swept_before, record = self._sweeping.popleft()
            yield replace(record, moved=swept - swept_before, series=self.whole_series)
