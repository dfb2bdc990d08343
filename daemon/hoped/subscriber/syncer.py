"""The thread that reads the output topics into a mirror."""

import logging
import threading
import time

from hoped.errors import HopedError
from hoped.kafka.address import KafkaAddress
from hoped.kafka.reader import OutputReader
from hoped.model import records
from hoped.model.retry import Retry, StoppedError
from hoped.settings import KafkaSettings
from hoped.subscriber.mirror import Mirror

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class Syncer:
    def __init__(
        self, mirror: Mirror, address: KafkaAddress, kafka: KafkaSettings, *, rade: bool, ambiguity: bool
    ) -> None:
        topics = [records.EMBEDDINGS, records.REFRESHES]
        topics += [records.RADE, records.REPRESENTATIVES] if rade else []
        topics += [records.AMBIGUITY] if ambiguity else []
        self.mirror = mirror
        self.loaded = False  # has caught up in the present epoch
        self.lag = 0
        self.failure: Exception | None = None
        self.last_round = self.last_contact = time.monotonic()
        self.closing = threading.Event()
        self._reader = OutputReader(address, kafka, topics)
        self._retry = Retry("reading", self._pause)
        self._restarts = 0
        # Requests to catch up are numbered. The reader takes the first one for granted.
        self._asked = self._begun = 1
        self._reached = 0
        self._thread = threading.Thread(target=self._run, name="hoped-subscriber", daemon=True)

    @property
    def outage(self) -> str | None:
        return self._retry.outage

    def start(self) -> None:
        self._thread.start()

    def wait_until_caught_up(self, timeout: float | None) -> None:
        with self.mirror.changed:
            self._asked = request = self._asked + 1
            self.mirror.changed.wait_for(lambda: self._reached >= request or self.closing.is_set(), timeout)
            self.check()
            if self.closing.is_set():
                raise HopedError("the subscriber is closed")
            if self._reached < request:
                raise TimeoutError(f"not caught up after {timeout} s: {self.outage or f'{self.lag} records to go'}")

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
        if self._begun < self._asked:
            self._begun = self._asked
            self._reader.catch_up()
        messages = self._reader.poll(_POLL_SECONDS)
        self._retry.outage = None  # before a waiting caller is told that all is well
        if self._reader.restarts != self._restarts:
            log.warning("the output topics were created again, or unread for a day; reading them from the start")
            self._restarts, self.loaded = self._reader.restarts, False
            self.mirror.clear()
        before = self.mirror.last_refresh
        if messages:
            self.mirror.apply(messages)
        self.lag, self.last_contact = self._reader.lag, time.monotonic()
        if before and self.mirror.last_refresh and self.mirror.last_refresh.epoch > before.epoch:
            # The record that ends an epoch's first refresh can overtake its vectors.
            self.loaded = False
            self._reader.catch_up()
        elif self._reader.caught_up:
            with self.mirror.changed:
                self.loaded, self._reached = True, self._begun
                self.mirror.changed.notify_all()
