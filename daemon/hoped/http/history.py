"""The recent past of the status, so that the page's charts are filled when it loads."""

import time
from collections import deque

from msgspec import Struct

from hoped.model.status import NextEdges, Status

SAMPLE_SECONDS = 1


class Sample(Struct, gc=False):
    time: float
    nodes: int
    edges: int
    events: int
    input_lag: int
    publish_backlog: int
    update_latency_seconds: float | None
    next_edges: NextEdges | None


class Refresh(Struct):
    time: float
    version: int
    approximation_error: float | None
    drift: float | None
    singular_values: list[float]


class Recent(Struct):
    """The status now, a sample for each second of the last hour, and the last refreshes. Times are epoch seconds."""

    status: Status
    samples: list[Sample]
    refreshes: list[Refresh]


class History:
    def __init__(self) -> None:
        self._samples: deque[Sample] = deque(maxlen=3600 // SAMPLE_SECONDS)
        self._refreshes: deque[Refresh] = deque(maxlen=240)

    def record(self, status: Status) -> None:
        now = time.time()
        counts = (status.nodes, status.edges, status.events, status.input_lag, status.publish_backlog)
        if status.singular_values and not (self._refreshes and self._refreshes[-1].version == status.version):
            spectrum = [float(f"{value:.4g}") for value in status.singular_values]
            self._refreshes.append(Refresh(now, status.version, status.approximation_error, status.drift, spectrum))
        self._samples.append(Sample(now, *counts, status.update_latency_seconds, status.next_edges))

    def since(self, after: float, status: Status) -> Recent:
        # The samples are copied first, so that no refresh is older than the last of them and yet left out.
        samples = [sample for sample in self._samples.copy() if sample.time > after]
        until = samples[-1].time if samples else after
        return Recent(status, samples, [refresh for refresh in self._refreshes.copy() if after < refresh.time <= until])
