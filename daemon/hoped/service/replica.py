"""A read replica: the query API, fed by the output topics alone."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hoped.errors import UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.model.status import Status
from hoped.settings import Settings
from hoped.subscriber.mirror import Mirror
from hoped.subscriber.syncer import Syncer

_LOADING = "this replica is still loading, and cannot tell yet whether there is such a node"


class Replica(Mirror):
    """A mirror that also reports on its own state, as the HTTP server asks of a view."""

    def __init__(self, address: KafkaAddress, settings: Settings) -> None:
        super().__init__(settings.trend)
        self.syncer = Syncer(self, address, settings.kafka, rade=settings.rade, ambiguity=settings.ambiguity)
        self._stall_after = settings.stall_after
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def row(self, node: str) -> int | None:
        # In this order, since the node may be shown at any moment.
        whole, held_back, row = self.whole, self.is_held_back(node), super().row(node)
        if row is None and not whole:
            raise UnavailableError(_LOADING)
        if row is None and held_back:
            raise UnavailableError("this node comes with a refresh whose vectors are still arriving")
        return row

    def rows(self, nodes: Sequence[str]) -> NDArray[np.int64]:
        whole, rows = self.whole, super().rows(nodes)
        if not whole and (rows < 0).any():
            raise UnavailableError(_LOADING)
        return rows

    def current(self) -> Mirror:
        return self

    def status(self) -> Status:
        reasons, arriving = self.why_not_ready(), self.arriving
        overdue = arriving and time.monotonic() - arriving[0].begun > self._stall_after
        return Status.of(
            self.last_refresh,
            nodes=self.nodes,
            pending_events=0,
            version=self.version,
            epoch=self.epoch,
            dim=self.vectors().dim or None,
            rejected=self.skipped,
            input_lag=self.syncer.lag,
            ready=not reasons,
            problems=reasons or ([self.syncer.awaited] if self.syncer.outage or overdue else []),
        )

    def why_not_alive(self) -> list[str]:
        silence = time.monotonic() - self.syncer.last_round
        return [f"the reading loop has not come round for {silence:.0f} s"] if silence > self._stall_after else []

    def why_not_ready(self) -> list[str]:
        syncer = self.syncer
        if not self.whole or (syncer.outage and time.monotonic() - syncer.last_contact > self._stall_after):
            return [syncer.awaited]
        if not self.vectors().dim:
            return ["no vectors have been published yet"]
        return [self.trend_problem] if self.trend_problem else self.why_not_alive()

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        gauges = {
            "ready": ("1 while /readyz passes", not self.why_not_ready()),
            "input_up": ("1 while the output topics can be read", self.syncer.outage is None),
            "lag_records": ("Output records not yet read", self.syncer.lag),
            "nodes": ("Nodes held", self.nodes),
            "version": ("The newest version seen", self.version),
            "epoch": ("The epoch of the vectors held", self.epoch),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"hoped_replica_{name}", text, value)
        yield CounterMetricFamily("hoped_replica_records", "Output records read", self.records_read)
        yield CounterMetricFamily("hoped_replica_skipped_records", "Output records that were unusable", self.skipped)
