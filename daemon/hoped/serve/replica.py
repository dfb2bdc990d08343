"""`hoped serve`: the query API, fed by the output topics alone."""

import logging
import signal
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hoped.errors import UnavailableError
from hoped.kafka.address import KafkaAddress
from hoped.serve.server import HttpServer
from hoped.serve.view import Status
from hoped.settings import Settings
from hoped.subscriber.feed import Feed
from hoped.subscriber.mirror import Mirror

log = logging.getLogger(__name__)


def serve(address: KafkaAddress, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. A fault that reading cannot get past raises `HopedError`."""
    replica = Replica(address, settings)
    server = HttpServer(replica, settings)
    # A handler runs between any two steps of this thread, so it must take no lock.
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    replica.feed.start()
    server.start()
    log.info("serving %s at %s", address, server.url)
    try:
        while not signals:
            replica.feed.check()
            if replica.feed.loaded:
                replica.vectors().prepare()
            time.sleep(0.1)
    finally:
        server.stop()
        replica.feed.close()


class Replica(Mirror):
    """A mirror that also reports on its own state, as the HTTP server asks of a view."""

    def __init__(self, address: KafkaAddress, settings: Settings) -> None:
        super().__init__()
        self.feed = Feed(self, address, settings.kafka, rade=settings.rade, ambiguity=settings.ambiguity)
        self._stall_after = settings.stall_after
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def row(self, node: str) -> int | None:
        loaded, row = self.feed.loaded, super().row(node)
        if row is None and not loaded:
            raise UnavailableError("this replica is still loading, and cannot tell yet whether there is such a node")
        return row

    def status(self) -> Status:
        status, reasons = super().status(), self.why_not_ready()
        status.input_lag, status.ready = self.feed.lag, not reasons
        status.problems = reasons or ([self.feed.outage] if self.feed.outage else [])
        return status

    def why_not_alive(self) -> list[str]:
        silence = time.monotonic() - self.feed.last_round
        return [f"the reading loop has not come round for {silence:.0f} s"] if silence > self._stall_after else []

    def why_not_ready(self) -> list[str]:
        feed, refresh = self.feed, self.last_refresh
        if feed.outage and (not feed.loaded or time.monotonic() - feed.last_contact > self._stall_after):
            return [feed.outage]
        if not feed.loaded:
            return [f"catching up: {feed.lag} records to go"]
        if not self.vectors().dim:
            return ["no vectors have been published yet"]
        if refresh and refresh.epoch < self.epoch:
            return [f"the vectors of epoch {self.epoch} are still arriving"]
        return self.why_not_alive()

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        gauges = {
            "ready": ("1 while /readyz passes", not self.why_not_ready()),
            "input_up": ("1 while the output topics can be read", self.feed.outage is None),
            "lag_records": ("Output records not yet read", self.feed.lag),
            "nodes": ("Nodes held", self.nodes),
            "version": ("The newest version seen", self.version),
            "epoch": ("The epoch of the vectors held", self.epoch),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"hoped_replica_{name}", text, value)
        yield CounterMetricFamily("hoped_replica_records", "Output records read", self.records_read)
        yield CounterMetricFamily("hoped_replica_skipped_records", "Output records that were unusable", self.skipped)
