"""`hoped serve`: the query API, fed by the output topics alone."""

import logging
import signal
import time

from hoped.http.server import HttpServer
from hoped.kafka.address import KafkaAddress
from hoped.service.replica import Replica
from hoped.settings import Settings

log = logging.getLogger(__name__)


def serve(address: KafkaAddress, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. A fault that reading cannot get past raises `HopedError`."""
    replica = Replica(address, settings)
    server = HttpServer(replica, settings)
    # A handler runs between any two steps of this thread, so it must take no lock.
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    replica.syncer.start()
    server.start()
    log.info("serving %s at %s", address, server.url)
    try:
        while not signals:
            replica.syncer.check()
            if replica.whole:
                replica.vectors().prepare()
            time.sleep(0.1)
    finally:
        server.stop()
        replica.syncer.close()
