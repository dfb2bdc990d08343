"""The thread that reads the output topics into a mirror."""

import logging
import math
import threading
import time
from contextlib import closing
from typing import NamedTuple

from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import Cluster
from hoped.kafka.reader import OutputReader
from hoped.model import records
from hoped.model.records import RefreshRecord
from hoped.model.retry import Retry, StoppedError
from hoped.settings import KafkaSettings
from hoped.subscriber.mirror import Mirror

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
# Brokers compact only closed segments, and at leisure, so a reader that is so few seconds behind misses no record.
_CURRENT_WITHIN = 30.0
_LAP_EVERY = 5.0  # tells how far behind a reader is that never finds the topics empty


class _Lap(NamedTuple):
    """Reading up to the ends that the topics have at one moment. That answers what was known before it."""

    begun: float
    request: int
    refresh: RefreshRecord | None


class Syncer:
    def __init__(
        self, mirror: Mirror, address: KafkaAddress, kafka: KafkaSettings, *, rade: bool, ambiguity: bool
    ) -> None:
        topics = [records.EMBEDDINGS, records.REFRESHES]
        topics += [records.RADE, records.REPRESENTATIVES] if rade else []
        topics += [records.AMBIGUITY] if ambiguity else []
        self.mirror = mirror
        self.lag = 0
        self.failure: Exception | None = None
        self.last_round = self.last_contact = time.monotonic()
        self.closing = threading.Event()
        self._address, self._kafka = address, kafka
        self._reader = OutputReader(address, kafka, topics)
        self._retry = Retry("reading", self._pause)
        self._restarts = 0
        # Requests to catch up are numbered. The reader takes the first one for granted.
        self._asked, self._reached = 1, 0
        self._lap: _Lap | None = _Lap(time.monotonic(), self._asked, None)
        self._current_at = -math.inf  # all that was published by then has been read
        self._thread = threading.Thread(target=self._run, name="hoped-subscriber", daemon=True)

    @property
    def outage(self) -> str | None:
        return self._retry.outage

    @property
    def awaited(self) -> str:
        """What keeps the mirror from being whole and up to date."""
        arriving = self.mirror.arriving
        if self.outage:
            return self.outage
        if self.lag or self._current_at == -math.inf or (self.mirror.whole and not arriving):
            return f"catching up: {self.lag} records to go"
        if arriving:
            newest = arriving[-1]
            return f"the vectors of epoch {newest.epoch} are still arriving: the daemon has sent {newest.nodes} so far"
        return "no vectors have been published yet"

    def start(self) -> None:
        self._thread.start()

    def wait_until_caught_up(self, timeout: float | None) -> None:
        mirror, wanted = self.mirror, None

        def is_caught_up() -> bool:
            nonlocal wanted
            if self._reached < request:
                return False
            if not (mirror.whole or mirror.arriving or mirror.last_refresh):  # the daemon may have no edge yet
                return True
            # Not for series that begin later, since there may always be one.
            wanted = wanted or max((copy.series for copy in mirror.arriving), default=mirror.series)
            return mirror.whole and (mirror.series >= wanted or not mirror.arriving)

        with mirror.changed:
            self._asked = request = self._asked + 1
            in_time = mirror.changed.wait_for(lambda: self.closing.is_set() or is_caught_up(), timeout)
            self.check()
            if self.closing.is_set():
                raise HopedError("the subscriber is closed")
            if not in_time:
                raise TimeoutError(f"not caught up after {timeout} s: {self.awaited}")

    def check(self) -> None:
        if self.failure:
            raise HopedError(f"the subscriber has stopped: {self.failure}") from self.failure

    def close(self) -> None:
        self.closing.set()
        with self.mirror.changed:
            self.mirror.changed.notify_all()
        # A poll that waits for a silent broker ends by itself, and the thread then closes the reader.
        self._thread.join(timeout=2)

    def _run(self) -> None:
        try:
            while not self.closing.is_set():
                self._retry(self._read)
                self.last_round = time.monotonic()
        except StoppedError:
            pass
        except Exception as error:
            with self.mirror.changed:
                self.failure = error
                self.closing.set()
                self.mirror.changed.notify_all()
        finally:
            self._reader.close()

    def _pause(self, seconds: float) -> None:
        if self.closing.wait(seconds):
            raise StoppedError
        self.last_round = time.monotonic()

    def _read(self) -> None:
        mirror, polled_at = self.mirror, time.monotonic()
        # A refresh record can overtake its vectors, so it counts only after a lap that began later.
        is_due = mirror.unconfirmed or self._reached < self._asked or polled_at > self._current_at + _LAP_EVERY
        if is_due and self._lap is None:
            self._lap = _Lap(polled_at, self._asked, mirror.unconfirmed)
            self._reader.catch_up()
        messages = self._reader.poll(_POLL_SECONDS)
        self._retry.outage = None  # before a waiting caller is told that all is well
        if self._reader.restarts != self._restarts:
            log.warning("the output topics were created again, or unread for too long; reading them from the start")
            self._restarts, self._current_at = self._reader.restarts, -math.inf
            self._lap = _Lap(time.monotonic(), self._asked, None)
            mirror.clear()
        if messages:
            mirror.apply(messages, current=time.monotonic() < self._current_at + _CURRENT_WITHIN)
        self.lag, self.last_contact = self._reader.lag, time.monotonic()
        if self._lap and self._reader.caught_up:
            self._end_lap(self._lap)
        if self._lap is None and not self.lag:
            self._current_at = polled_at

    def _end_lap(self, lap: _Lap) -> None:
        mirror = self.mirror
        if lap.refresh or (mirror.last_refresh is None and not mirror.whole and self._refreshes_have_expired()):
            mirror.confirm(lap.refresh)
        with mirror.changed:
            self._lap, self._reached, self._current_at = None, lap.request, max(self._current_at, lap.begun)
            mirror.changed.notify_all()

    def _refreshes_have_expired(self) -> bool:
        """On a topic with a time limit, a quiet daemon's last record goes too, and there is none to wait for."""
        if not self.mirror.arriving:
            return False
        with closing(Cluster(self._address, self._kafka)) as cluster, cluster.guard():
            topics = cluster.describe([self._address.output_topic(records.REFRESHES)])
            starts = cluster.starts(topics)
            return any(starts.values()) and starts == cluster.ends(topics)
